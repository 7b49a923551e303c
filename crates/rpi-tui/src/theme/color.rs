//! Colours, and their spellings in theme files.

use palette::{FromColor, Okhsl, Oklch, Srgb};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Color {
    /// The terminal's own.
    Default,
    Indexed(u8),
    Rgb(u8, u8, u8),
}

impl Color {
    pub const fn hex(rgb: u32) -> Self {
        let [_, red, green, blue] = rgb.to_be_bytes();
        Self::Rgb(red, green, blue)
    }

    /// Reads `#rgb`, `#rrggbb`, `oklch(L C H)`, `okhsl(H S L)`, an index or the empty string.
    pub fn parse(text: &str) -> Option<Self> {
        let text = &*text.trim().to_ascii_lowercase();
        let rgb: Srgb<u8> = if text.is_empty() {
            return Some(Self::Default);
        } else if let Ok(index) = text.parse() {
            return Some(Self::Indexed(index));
        } else if text.starts_with('#') && text.is_ascii() {
            text.parse().ok()?
        } else if let Some([lightness, chroma, hue]) = arguments(text, "oklch") {
            Srgb::from_color(Oklch::new(lightness, chroma, hue)).into_format()
        } else {
            let [hue, saturation, lightness] = arguments(text, "okhsl")?;
            Srgb::from_color(Okhsl::new(hue, saturation, lightness)).into_format()
        };
        Some(Self::Rgb(rgb.red, rgb.green, rgb.blue))
    }

    /// The nearest of the 256 indexed colours. A tint stays a tint, or a diff's green and red would be one grey.
    pub fn indexed(self) -> Self {
        const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
        let Self::Rgb(red, green, blue) = self else { return self };
        let (low, high) = (red.min(green).min(blue), red.max(green).max(blue));
        if high - low < 20 {
            return Self::Indexed(232 + (low.midpoint(high).saturating_sub(3) / 10).min(23));
        }
        let nearest = |value: u8| (0..6).min_by_key(|level| LEVELS[*level as usize].abs_diff(value)).unwrap_or(0_u8);
        let (floor, flat) = (nearest(low).min(4), nearest(low) == nearest(high));
        let level = |value: u8| if flat { floor + u8::from(value == high) } else { nearest(value) };
        Self::Indexed(16 + 36 * level(red) + 6 * level(green) + level(blue))
    }
}

/// The three numbers in `function(a b c)`.
fn arguments(text: &str, function: &str) -> Option<[f32; 3]> {
    let inner = text.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')')?;
    let number = |word: &str| match word.strip_suffix('%') {
        Some(percent) => percent.parse::<f32>().ok().map(|percent| percent / 100.0),
        None => word.trim_end_matches("deg").parse().ok(),
    };
    let words = inner.split([' ', ',']).filter(|word| !word.is_empty());
    words.map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read() {
        assert_eq!(Color::parse("#f80"), Some(Color::hex(0xff8800)));
        assert_eq!(Color::parse(" 244 "), Some(Color::Indexed(244)));
        assert_eq!(Color::parse("#12AB9f"), Some(Color::hex(0x12ab9f)));
        assert_eq!(Color::parse("oklch(62.8% 0.2577 29.23)"), Some(Color::hex(0xff0000)));
        assert_eq!(Color::parse("okhsl(0 0% 100%)"), Some(Color::hex(0xffffff)));
        assert_eq!(["#12", "#é1", "red", "oklch(1 2)"].map(Color::parse), [None; 4]);
    }

    #[test]
    fn tints_keep_their_hue_among_256_colours() {
        let indices = [0x1b3324, 0x3d2125, 0xe2f7e5, 0xfde9e9, 0x303030].map(|rgb| Color::hex(rgb).indexed());
        assert_eq!(indices, [22, 52, 194, 224, 236].map(Color::Indexed));
    }
}
