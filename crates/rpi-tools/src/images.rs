//! Makes images acceptable to every provider, since one bad image fails every later request.

use std::io::Cursor;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, Limits, RgbImage, RgbaImage};
use image_webp::WebPDecoder;
use rpi_agent::ToolError;
use rpi_protocol::Image;

const MAX_SIDE: u32 = 2000;
/// What 4.5 MB of base64 holds.
const MAX_BYTES: usize = 4_500_000 / 4 * 3;
/// Enough for a photo of 100 megapixels.
const MAX_DECODED_BYTES: u64 = 512 << 20;

/// Gives an image its true media type, and scales it only if providers need that. This may take a second.
pub fn fit_image(image: Image) -> Result<Image, ToolError> {
    let bytes = BASE64_STANDARD.decode(&image.data).map_err(|error| format!("The image is not base64: {error}"))?;
    Ok(fit(&bytes)?.image)
}

pub struct Fitted {
    pub image: Image,
    /// Such as `image/png, 4000x3000, shown at 2000x1500`.
    pub description: String,
}

/// The format of a file that starts with `head`, if it is an image that can be read.
pub fn format_of(head: &[u8]) -> Option<ImageFormat> {
    // Text may well start with `BM` or `GIF89a`, but holds no NUL, and every real header does.
    let is_readable = |format: &ImageFormat| format.reading_enabled() || *format == ImageFormat::WebP;
    image::guess_format(head).ok().filter(|format| is_readable(format) && head.contains(&0))
}

pub fn fit(bytes: &[u8]) -> Result<Fitted, ToolError> {
    let format = format_of(bytes).ok_or("This is not a PNG, JPEG, GIF, WebP or BMP image.")?;
    // Even an image that fits is decoded, so that a damaged one is refused here and not by the provider.
    let pixels = decode(bytes, format).map_err(|error| format!("The image cannot be read: {error}"))?;
    let (width, height) = (pixels.width(), pixels.height());
    let mut description = format!("{}, {width}x{height}", format.to_mime_type());
    let image = |bytes: &[u8], format: ImageFormat| Image {
        data: BASE64_STANDARD.encode(bytes),
        mime_type: format.to_mime_type().to_owned(),
    };
    if width.max(height) <= MAX_SIDE && bytes.len() <= MAX_BYTES && format != ImageFormat::Bmp {
        return Ok(Fitted { image: image(bytes, format), description });
    }

    let mut side = width.max(height).min(MAX_SIDE);
    loop {
        let scaled = pixels.thumbnail(side, side);
        // PNG keeps text sharp, so it comes first for anything but a photo.
        let formats = [ImageFormat::Png, ImageFormat::Jpeg];
        for format in formats.into_iter().skip(usize::from(format == ImageFormat::Jpeg)) {
            let bytes = encode(&scaled, format)?;
            if bytes.len() <= MAX_BYTES {
                if side < width.max(height) {
                    description += &format!(", shown at {}x{}", scaled.width(), scaled.height());
                }
                return Ok(Fitted { image: image(&bytes, format), description });
            }
        }
        side = side * 3 / 4;
    }
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<DynamicImage, ToolError> {
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let (orientation, mut pixels) = if format == ImageFormat::WebP {
        decode_webp(bytes, limits)?
    } else {
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
        limits.reserve(decoder.total_bytes())?;
        (decoder.orientation()?, DynamicImage::from_decoder(decoder)?)
    };
    pixels.apply_orientation(orientation);
    Ok(pixels)
}

/// As a feature of `image`, this decoder would be in the executable twice more, for the clipboard's library.
fn decode_webp(bytes: &[u8], mut limits: Limits) -> Result<(Orientation, DynamicImage), ToolError> {
    let mut decoder = WebPDecoder::new(Cursor::new(bytes))?;
    limits.reserve_usize(decoder.output_buffer_size().unwrap_or(usize::MAX))?;
    let (width, height) = decoder.dimensions();
    let pixels = if decoder.has_alpha() {
        let mut pixels = RgbaImage::new(width, height);
        decoder.read_image(&mut pixels).map(|()| pixels.into())?
    } else {
        let mut pixels = RgbImage::new(width, height);
        decoder.read_image(&mut pixels).map(|()| pixels.into())?
    };
    let orientation = decoder.exif_metadata()?.and_then(|exif| Orientation::from_exif_chunk(&exif));
    Ok((orientation.unwrap_or(Orientation::NoTransforms), pixels))
}

fn encode(pixels: &DynamicImage, format: ImageFormat) -> ImageResult<Vec<u8>> {
    let mut bytes = Vec::new();
    if format == ImageFormat::Jpeg {
        pixels.to_rgb8().write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 85))?;
    } else {
        pixels.write_with_encoder(image::codecs::png::PngEncoder::new(&mut bytes))?;
    }
    Ok(bytes)
}
