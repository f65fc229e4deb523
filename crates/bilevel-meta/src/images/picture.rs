//! From an image of any size and colour mode to the bytes of one shape.

use std::io::{self, Cursor};
use std::path::Path;

use bilevel::limits::check_memory;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult, Rgb, RgbImage};
use rayon::prelude::*;

use super::Shape;
use crate::settings::{MAX_PIXEL_BYTES, check_limit};
use crate::{Error, Result};

/// The bytes of one image for each source. If several fail, the error is the first one's.
pub(crate) fn collect<T: Sync>(
    sources: &[T],
    shape: Shape,
    load: impl Fn(&T) -> Result<DynamicImage> + Sync,
) -> Result<Vec<u8>> {
    check_limit("bytes of images", &[sources.len(), shape.size()], MAX_PIXEL_BYTES)?;
    check_memory(sources.len() * shape.size(), || format!("{} images of {shape}", sources.len()))?;
    let mut pixels = vec![0; sources.len() * shape.size()];
    let failure =
        pixels.par_chunks_mut(shape.size()).zip(sources).find_map_first(|(bytes, source)| {
            load(source).map(|picture| write(picture, shape, bytes)).err()
        });
    failure.map_or(Ok(pixels), Err)
}

/// The picture as a viewer shows it: upright, and on white where it is transparent.
pub(crate) fn open(path: &Path) -> Result<DynamicImage> {
    let decode = || -> ImageResult<DynamicImage> {
        let bytes = std::fs::read(path)?;
        if is_cut_jpeg(&bytes) {
            return Err(
                io::Error::new(io::ErrorKind::UnexpectedEof, "the JPEG is truncated").into()
            );
        }
        let mut decoder =
            ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        Ok(picture)
    };
    let picture = decode().map_err(|cause| Error::unreadable(path, cause))?;
    if !picture.has_alpha() {
        return Ok(picture);
    }
    let layer = picture.into_rgba8();
    let on_white = |x, y| {
        let [colour @ .., alpha] = layer[(x, y)].0.map(u32::from);
        Rgb(colour.map(|shade| (255 - (255 - shade) * alpha / 255) as u8))
    };
    Ok(RgbImage::from_fn(layer.width(), layer.height(), on_white).into())
}

/// The decoder would fill the rest with grey. Segments that give their lengths lead up to the pixels,
/// and a marker must end those.
fn is_cut_jpeg(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let Some(mut rest) = bytes.strip_prefix(&[0xff, 0xd8]) else { return false };
    while let &[0xff, marker @ ..=0xfe, high, low, ..] = rest
        && marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    !rest.array_windows().any(|pair| *pair == [0xff, 0xd9])
}

pub(super) fn from_bytes(bytes: &[u8], Shape { height, width, channels }: Shape) -> DynamicImage {
    let pixel = |x: u32, y: u32| {
        let first = (y as usize * width + x as usize) * channels;
        Rgb([0, 1, 2].map(|channel| bytes[first + channel % channels]))
    };
    RgbImage::from_fn(width as u32, height as u32, pixel).into()
}

fn write(picture: DynamicImage, shape: Shape, bytes: &mut [u8]) {
    let (width, height) = (shape.width as u32, shape.height as u32);
    // A thumbnail's pixel is the mean of those that it covers.
    let resized = if picture.width() > width && picture.height() > height {
        picture.thumbnail_exact(width, height)
    } else {
        picture.resize_exact(width, height, FilterType::Triangle)
    };
    for (pixel, Rgb(colour)) in bytes.chunks_mut(shape.channels).zip(resized.into_rgb8().pixels()) {
        match pixel {
            [grey] => *grey = (colour.map(u16::from).iter().sum::<u16>() / 3) as u8,
            _ => pixel.copy_from_slice(colour),
        }
    }
}
