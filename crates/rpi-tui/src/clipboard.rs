//! The clipboard, and images that are dropped on the window.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder, ImageFormat};
use rpi_protocol::Image;

use crate::editor::Part;

/// A larger file is not attached, and its path stays text.
const IMAGE_BYTES: u64 = 32 << 20;

/// The system's clipboard, opened on first use. On X11 a copy lasts only while it stays open.
#[derive(Default)]
pub struct Clipboard(Option<arboard::Clipboard>);

pub enum Contents {
    Image(Image),
    Text(String),
}

impl Clipboard {
    pub fn read(&mut self) -> Result<Contents, arboard::Error> {
        let clipboard = self.open()?;
        let Ok(pixels) = clipboard.get_image() else { return clipboard.get_text().map(Contents::Text) };
        let mut png = Vec::new();
        PngEncoder::new(&mut png)
            .write_image(&pixels.bytes, pixels.width as u32, pixels.height as u32, ExtendedColorType::Rgba8)
            .map_err(|_| arboard::Error::ConversionFailure)?;
        Ok(Contents::Image(encode(&png, ImageFormat::Png)))
    }

    pub fn write(&mut self, text: &str) -> Result<(), arboard::Error> {
        self.open()?.set_text(text)
    }

    fn open(&mut self) -> Result<&mut arboard::Clipboard, arboard::Error> {
        let clipboard = self.0.take().map_or_else(arboard::Clipboard::new, Ok)?;
        Ok(self.0.insert(clipboard))
    }
}

/// The sequence that has the terminal itself copy `text`, which also works over SSH.
pub fn copy_sequence(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))
}

/// The images that a paste names, if it is nothing but their paths. That is how terminals report dropped files.
pub fn dropped_images(paste: &str) -> Option<Vec<Part>> {
    let paste = Some(paste.trim()).filter(|paste| (1..=8_192).contains(&paste.len()))?;
    let whole = image_at(paste.trim_matches('"')).map(|part| vec![part]);
    whole.or_else(|| shlex::split(paste).filter(|paths| !paths.is_empty())?.iter().map(|path| image_at(path)).collect())
}

fn image_at(name: &str) -> Option<Part> {
    let path = match name.strip_prefix("file://") {
        Some(url) => percent_encoding::percent_decode_str(url).decode_utf8().ok()?,
        None => name.into(),
    };
    let file = Path::new(&*path);
    ImageFormat::from_path(file).ok().filter(|_| file.is_absolute())?;
    fs::metadata(file).ok().filter(|file| file.is_file() && file.len() <= IMAGE_BYTES)?;
    let bytes = fs::read(file).ok()?;
    let format = image::guess_format(&bytes).ok()?;
    let known = matches!(format, ImageFormat::Png | ImageFormat::Jpeg | ImageFormat::Gif | ImageFormat::WebP);
    known.then(|| Part::Image { image: encode(&bytes, format), path: Some(path.into_owned()) })
}

fn encode(bytes: &[u8], format: ImageFormat) -> Image {
    Image { data: BASE64_STANDARD.encode(bytes), mime_type: format.to_mime_type().to_owned() }
}
