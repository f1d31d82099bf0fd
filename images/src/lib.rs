//! Images for models. Each is decoded whole, so that no provider is the first to find it broken,
//! and comes out as a PNG or JPEG that every provider takes.

use std::{
    fs::File,
    io::{Cursor, Read},
    path::Path,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Rgb, RgbImage,
    codecs::jpeg::JpegEncoder, imageops::FilterType,
};
use simplex_schemas::{event::Image, text};

const MAX_FILE_BYTES: usize = 20 << 20;
const MAX_PIXELS: u64 = 100_000_000;
/// Providers scale anything larger down themselves.
const LONGEST_SIDE: u32 = 1568;
/// Every request carries every image, and a request has to stay under 20 MB.
const MAX_STORED_BYTES: usize = 600 << 10;

const FORMATS: [ImageFormat; 4] =
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];
const NO_IMAGE: &str = "it is not a PNG, JPEG, GIF or WebP image";
const TOO_LARGE: &str = "it is over the limit of 20 MiB or 100 megapixels";

/// Whether a file with this name and these first bytes is meant as an image.
pub fn is_image(path: &Path, start: &[u8]) -> bool {
    let formats = [ImageFormat::from_path(path), image::guess_format(start)];
    formats.iter().flatten().any(|format| FORMATS.contains(format))
}

/// An error completes "Cannot use the image: …".
pub fn from_file(path: &Path, name: &str) -> Result<Image, String> {
    let mut bytes = Vec::new();
    let read = |file: File| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
    File::open(path).and_then(read).map_err(|error| error.to_string())?;
    prepare(&bytes, name)
}

/// `data` may be a `data:` URL, or be wrapped into lines.
pub fn from_base64(data: &str, name: &str) -> Result<Image, String> {
    let data = data.split_once(";base64,").map_or(data, |(_, data)| data);
    let data: Vec<_> = data.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
    prepare(&BASE64_STANDARD.decode(data).map_err(|_| "its data is not base64")?, name)
}

/// The same picture, to be answered for instead of shown.
pub fn with_question(image: Image, question: String) -> Image {
    Image {
        id: id(format!("{}{question}", image.id).as_bytes()),
        question: Some(question),
        ..image
    }
}

fn id(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

fn prepare(bytes: &[u8], name: &str) -> Result<Image, String> {
    let format = image::guess_format(bytes).ok().filter(|format| FORMATS.contains(format));
    let format = format.ok_or(NO_IMAGE)?;
    let (picture, has_exif) = decode(bytes, format)?;
    let is_small = picture.width().max(picture.height()) <= LONGEST_SIDE;
    // EXIF can tell where a photo was taken.
    // Our decoder forgives a JPEG that lacks its end, and not every other does.
    let is_whole = format != ImageFormat::Jpeg || bytes.ends_with(b"\xff\xd9");
    let is_fit = is_small && is_whole && bytes.len() <= MAX_STORED_BYTES && !has_exif;
    let (picture, format, bytes) = match format {
        ImageFormat::Png | ImageFormat::Jpeg if is_fit => (picture, format, bytes.to_vec()),
        _ => encode(picture, format != ImageFormat::Jpeg).map_err(|error| error.to_string())?,
    };
    Ok(Image {
        id: id(&bytes),
        name: text::one_line(name, 200),
        media_type: format.to_mime_type().into(),
        width: picture.width(),
        height: picture.height(),
        data: BASE64_STANDARD.encode(bytes).into(),
        question: None,
    })
}

/// Upright, and whether it has EXIF data.
fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, bool), String> {
    let damaged = |error| match error {
        ImageError::Limits(_) => TOO_LARGE.to_owned(),
        error => format!("it is damaged ({})", text::one_line(&error.to_string(), 200)),
    };
    let reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    match u64::from(width) * u64::from(height) {
        0 => return Err("it has no pixels".into()),
        pixels if pixels > MAX_PIXELS || bytes.len() > MAX_FILE_BYTES => {
            return Err(TOO_LARGE.into());
        }
        _ => {}
    }
    let has_exif = decoder.exif_metadata().map_err(damaged)?.is_some();
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    picture.apply_orientation(orientation);
    Ok((picture, has_exif))
}

/// Screenshots stay lossless where they fit.
fn encode(
    picture: DynamicImage,
    is_lossless: bool,
) -> Result<(DynamicImage, ImageFormat, Vec<u8>), ImageError> {
    let picture = match picture.width().max(picture.height()) {
        side if side > 2 * LONGEST_SIDE => picture.thumbnail(LONGEST_SIDE, LONGEST_SIDE),
        side if side > LONGEST_SIDE => {
            picture.resize(LONGEST_SIDE, LONGEST_SIDE, FilterType::Triangle)
        }
        _ => picture,
    };
    let (picture, mut bytes) = (DynamicImage::from(picture.into_rgba8()), Vec::new());
    if is_lossless {
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() <= MAX_STORED_BYTES {
            return Ok((picture, ImageFormat::Png, bytes));
        }
    }
    let opaque = on_white(&picture);
    for quality in [85, 70, 50, 25, 10] {
        bytes.clear();
        JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(&opaque)?;
        if bytes.len() <= MAX_STORED_BYTES {
            break;
        }
    }
    Ok((picture, ImageFormat::Jpeg, bytes))
}

fn on_white(picture: &DynamicImage) -> RgbImage {
    let picture = picture.to_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [colour @ .., alpha] = picture.get_pixel(x, y).0.map(u16::from);
        Rgb(colour.map(|part| (255 - (255 - part) * alpha / 255) as u8))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_refused_or_comes_out_as_a_whole_image() {
        let mut rng = fastrand::Rng::with_seed(12);
        let picture = RgbImage::from_fn(40, 30, |_, _| Rgb([rng.u8(..), 0, 9]));
        for format in FORMATS {
            let mut clean = Vec::new();
            picture.write_to(&mut Cursor::new(&mut clean), format).unwrap();
            let image = prepare(&clean, "a").unwrap();
            assert_eq!((image.width, image.height), (40, 30));
            let mut refused = 0;
            for _ in 0..60 {
                let mut bytes = clean[..clean.len() - rng.usize(..2) * rng.usize(..300)].to_vec();
                let at = rng.usize(30..bytes.len());
                bytes[at] = rng.u8(..);
                match prepare(&bytes, "a") {
                    Ok(image) => assert_eq!(from_base64(&image.data, "a"), Ok(image)),
                    Err(_) => refused += 1,
                }
            }
            assert!(refused > 0, "{format:?}");
        }
    }
}
