//! The checks on a prompt of ordered text and images. They run in a fixed order, and the first failure is the reply.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::png::PngDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use rpi_protocol::{Block, Error, Image};
use serde_json::{Map, Value, json};

use super::invalid;

const MAX_BLOCKS: usize = 64;
const MAX_PROMPT_BYTES: usize = 768 << 10;
const MAX_TEXT_BYTES: usize = 32 << 10;
const MAX_IMAGES: usize = 4;
const MAX_IMAGE_BYTES: usize = 256 << 10;
const MAX_TOTAL_IMAGE_BYTES: usize = 512 << 10;
const MAX_SIDE: u32 = 2000;
const DECODE_BUDGET: u64 = 32 << 20;
const MIME_TYPES: [&str; 2] = ["image/png", "image/jpeg"];

pub(super) fn capability(frame_bytes: usize) -> Value {
    json!({
        "contentBlocksVersion": 1, "image": true, "imageMimeTypes": MIME_TYPES, "maxImages": MAX_IMAGES,
        "maxImageBytes": MAX_IMAGE_BYTES, "maxTotalImageBytes": MAX_TOTAL_IMAGE_BYTES,
        "maxImageBase64Bytes": MAX_IMAGE_BYTES.div_ceil(3) * 4, "maxPromptBytes": MAX_PROMPT_BYTES,
        "maxTextBytes": MAX_TEXT_BYTES, "maxContentBlocks": MAX_BLOCKS, "maxImageSide": MAX_SIDE,
        "maxImagePixels": MAX_SIDE * MAX_SIDE, "imageDecodeAllocBudgetBytes": DECODE_BUDGET, "frameBytes": frame_bytes,
    })
}

/// The checks on the command as a whole.
pub(super) fn check_envelope(command: &Map<String, Value>) -> Result<(), Error> {
    let Some(blocks) = command.get("contentBlocks") else { return Ok(()) };
    let problem = if command.contains_key("images") {
        "prompt `images` is unsupported; use ordered `contentBlocks`".to_owned()
    } else if ["message", "content", "prompt"].iter().any(|key| command.contains_key(*key)) {
        "contentBlocks cannot be combined with message/content/prompt".to_owned()
    } else if !blocks.as_array().is_some_and(|blocks| (1..=MAX_BLOCKS).contains(&blocks.len())) {
        format!("contentBlocks must contain 1..{MAX_BLOCKS} blocks")
    } else if json!(command).to_string().len() >= MAX_PROMPT_BYTES {
        format!("serialized contentBlocks command plus LF exceeds {MAX_PROMPT_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(invalid(problem))
}

/// The blocks, unchanged. No image is decoded until every block has passed the cheap checks.
pub(super) fn check_blocks(values: &[Value]) -> Result<Vec<Block>, Error> {
    let at = |index: usize| move |problem: String| invalid(format!("contentBlocks[{index}]: {problem}"));
    let mut totals = Totals::default();
    let blocks = values.iter().enumerate().map(|(index, value)| totals.admit(value).map_err(at(index)));
    let blocks: Vec<_> = blocks.collect::<Result<_, _>>()?;
    for (index, (block, bytes)) in blocks.iter().enumerate() {
        if let Block::Image(image) = block {
            decode(&image.mime_type, bytes).map_err(str::to_owned).map_err(at(index))?;
        }
    }
    Ok(blocks.into_iter().map(|(block, _)| block).collect())
}

#[derive(Default)]
struct Totals {
    text_bytes: usize,
    images: usize,
    image_bytes: usize,
}

impl Totals {
    /// The block, and an image's bytes.
    fn admit(&mut self, value: &Value) -> Result<(Block, Vec<u8>), String> {
        let keys = value.as_object().map_or(0, Map::len);
        match value["type"].as_str() {
            Some("text") => {
                let text =
                    value["text"].as_str().filter(|_| keys == 2).ok_or("text block permits only type and text")?;
                self.text_bytes += text.len();
                require(
                    self.text_bytes <= MAX_TEXT_BYTES,
                    format!("aggregate text exceeds {MAX_TEXT_BYTES} UTF-8 bytes"),
                )?;
                Ok((Block::text(text), Vec::new()))
            }
            Some("image") => {
                let fields = value["mimeType"].as_str().zip(value["data"].as_str()).filter(|_| keys == 3);
                let (mime_type, data) = fields.ok_or("image block permits only type, mimeType and data")?;
                require(MIME_TYPES.contains(&mime_type), "image MIME must be image/png or image/jpeg".to_owned())?;
                self.images += 1;
                require(self.images <= MAX_IMAGES, format!("prompt exceeds {MAX_IMAGES} images"))?;
                let bytes = BASE64_STANDARD.decode(data).map_err(|_| "image data must be canonical standard base64")?;
                let fits = (1..=MAX_IMAGE_BYTES).contains(&bytes.len());
                require(fits, format!("image data must contain 1..{MAX_IMAGE_BYTES} decoded bytes"))?;
                self.image_bytes += bytes.len();
                let all_fit = self.image_bytes <= MAX_TOTAL_IMAGE_BYTES;
                require(all_fit, format!("aggregate image data exceeds {MAX_TOTAL_IMAGE_BYTES} decoded bytes"))?;
                Ok((Block::Image(Image { data: data.to_owned(), mime_type: mime_type.to_owned() }), bytes))
            }
            _ => Err("block type must be text or image".to_owned()),
        }
    }
}

fn decode(mime_type: &str, bytes: &[u8]) -> Result<(), &'static str> {
    const BAD_HEADER: &str = "image header is invalid or exceeds decoder limits";
    const BAD_BODY: &str = "image body is invalid or exceeds decoder limits";
    let mut limits = Limits::default();
    (limits.max_image_width, limits.max_image_height, limits.max_alloc) =
        (Some(MAX_SIDE), Some(MAX_SIDE), Some(DECODE_BUDGET));
    let is_animated =
        || PngDecoder::with_limits(Cursor::new(bytes), limits.clone()).and_then(|png| png.is_apng()).unwrap_or(false);
    let format = image::guess_format(bytes).ok().filter(|format| format.to_mime_type() == mime_type);
    let format = format.filter(|format| *format != ImageFormat::Png || !is_animated());
    let mut reader =
        ImageReader::with_format(Cursor::new(bytes), format.ok_or("image signature does not match the declared MIME")?);
    reader.limits(limits);
    let mut decoder = reader.into_decoder().map_err(|_| BAD_HEADER)?;
    let upright = decoder.orientation().map_err(|_| BAD_HEADER)? == Orientation::NoTransforms;
    require(upright, "image requires orientation transforms; normalize it on the client first")?;
    DynamicImage::from_decoder(decoder).map(drop).map_err(|_| BAD_BODY)
}

fn require<E>(condition: bool, error: E) -> Result<(), E> {
    if condition { Ok(()) } else { Err(error) }
}
