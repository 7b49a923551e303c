//! Finds the one place that an edit means, or tells the model enough to get it right next time.

use std::cell::OnceCell;
use std::ops::Range;

use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};
use memchr::memmem::Finder;
use rpi_agent::Secrets;

use crate::fold::{Fold, Folded};
use crate::output::{clip, count_newlines};

const MAX_PLACES: usize = 5;
const MAX_SHOWN_LINES: usize = 60;
const MAX_SHOWN_LINE_BYTES: usize = 500;

pub struct Haystack<'a> {
    original: &'a [u8],
    exact: Folded<'a>,
    loose: OnceCell<Folded<'a>>,
    secrets: &'a Secrets,
}

impl<'a> Haystack<'a> {
    pub fn new(original: &'a [u8], secrets: &'a Secrets) -> Self {
        Self { original, exact: Folded::new(original, Fold::LineEnds), loose: OnceCell::new(), secrets }
    }

    /// The original bytes that `wanted` matches: exactly but for line ends, or failing that loosely. An error goes on
    /// from the words "oldText".
    pub fn locate(&self, wanted: &str) -> Result<Range<usize>, String> {
        if wanted.is_empty() {
            return Err("is empty. To insert, match a neighbouring line and repeat it in newText.".to_owned());
        }
        let mut places = matches(&self.exact, wanted, Fold::LineEnds);
        if places.is_empty() && !wanted.trim().is_empty() {
            places = matches(self.loose.get_or_init(|| Folded::new(self.original, Fold::Loose)), wanted, Fold::Loose);
        }
        match &places[..] {
            [place] => Ok(place.clone()),
            [] => Err(self.describe_miss(wanted)),
            places => Err(self.describe_places(places)),
        }
    }

    fn describe_places(&self, places: &[Range<usize>]) -> String {
        let count = if places.len() > MAX_PLACES { format!("over {MAX_PLACES}") } else { places.len().to_string() };
        let mut text = format!("matches {count} places. Include more lines around the one that you mean.");
        for place in places.iter().take(MAX_PLACES) {
            let line = count_newlines(Folded::new(&self.original[..place.start], Fold::LineEnds).text());
            text += &format!("\n\nAt line {}:\n{}", line + 1, self.excerpt(line.saturating_sub(1)..line + 2));
        }
        text
    }

    fn describe_miss(&self, wanted: &str) -> String {
        match closest_lines(self.exact.text(), wanted) {
            Some(lines) => {
                let (first, last) = (lines.start + 1, lines.end.min(lines.start + MAX_SHOWN_LINES));
                let excerpt = self.excerpt(lines.start..last);
                format!("was not found; whitespace must match too. Closest are lines {first}-{last}:\n{excerpt}")
            }
            None => "was not found, nor anything like it. Read the file again.".to_owned(),
        }
    }

    /// Lines as they stand, so that the model can copy them.
    fn excerpt(&self, lines: Range<usize>) -> String {
        let lines = split(self.exact.text()).skip(lines.start).take(lines.len());
        lines.map(|line| clip(line, MAX_SHOWN_LINE_BYTES, self.secrets)).collect::<Vec<_>>().join("\n")
    }
}

/// The first few matches, overlapping ones too, as ranges of the original.
fn matches(haystack: &Folded, wanted: &str, fold: Fold) -> Vec<Range<usize>> {
    let wanted = Folded::new(wanted.as_bytes(), fold);
    let (finder, text, length) = (Finder::new(wanted.text()), haystack.text(), wanted.text().len());
    let next = |from: usize| Some(from + finder.find(&text[from..])?);
    // `e` must not match the start of a decomposed `é`.
    let splits_accent = |end: usize| {
        let following =
            text[end..text.len().min(end + 4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        let category = following.map(|character| CodePointMapData::<GeneralCategory>::new().get(character));
        fold == Fold::Loose && category.is_some_and(|category| GeneralCategoryGroup::Mark.contains(category))
    };
    std::iter::successors(next(0), |start| next(start + 1))
        .filter(|start| !splits_accent(start + length))
        .filter_map(|start| Some(haystack.original_offset(start)?..haystack.original_offset(start + length)?))
        .take(MAX_PLACES + 1)
        .collect()
}

fn split(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.strip_suffix(b"\n").unwrap_or(text).split(|byte| *byte == b'\n')
}

/// The run of lines, as long as `wanted`, that shares most of its three-byte sequences. This takes linear time.
fn closest_lines(text: &[u8], wanted: &str) -> Option<Range<usize>> {
    fn trigrams(line: &[u8]) -> impl Iterator<Item = usize> {
        let hash = |bytes: &[u8]| u32::from_le_bytes([bytes[0], bytes[1], bytes[2], 0]).wrapping_mul(0x9e37_79b1) >> 16;
        line.trim_ascii().windows(3).map(move |bytes| hash(bytes) as usize)
    }
    // How many more of each sequence the window could use. Below zero, it has too many.
    let mut lacking = vec![0_i64; 1 << 16];
    let wanted_size = split(wanted.as_bytes()).flat_map(trigrams).inspect(|trigram| lacking[*trigram] += 1).count();
    let height = split(wanted.as_bytes()).count();

    let (mut shared, mut size, mut leaving, mut best) = (0, 0, split(text), None);
    for (index, line) in split(text).enumerate() {
        for trigram in (index >= height).then(|| leaving.next()).flatten().into_iter().flat_map(trigrams) {
            lacking[trigram] += 1;
            (shared, size) = (shared - usize::from(lacking[trigram] > 0), size - 1);
        }
        for trigram in trigrams(line) {
            (shared, size) = (shared + usize::from(lacking[trigram] > 0), size + 1);
            lacking[trigram] -= 1;
        }
        // Surplus counts for little, since `wanted` may be a small part of a line.
        let score = shared as f64 / (wanted_size + (size - shared) / 8 + 1) as f64;
        if score > best.map_or(0.2, |(best, _)| best) {
            best = Some((score, index + 1));
        }
    }
    // A line more on each side, since the file may have gained some.
    let count = split(text).count();
    best.map(|(_, end)| end.saturating_sub(height + 1)..count.min(end + 1))
}
