//! How images lie in memory: channels last, and inside any border of zeros that their reader needs.
//!
//! The border before a line also follows the line before, and that above an image is below the one before.

use aligned_vec::AVec;
use bilevel_host::processor::{CACHE_LINE, widely};

use super::product::Real;
use crate::Shape;

/// Some framed images.
pub(super) type Values<T> = AVec<T>;

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub(super) shape: Shape,
    /// In pixels.
    pub(super) border: usize,
}

impl Frame {
    /// For rows of so many numbers.
    pub(super) fn flat(channels: usize) -> Self {
        Self { shape: Shape { height: 1, width: 1, channels }, border: 0 }
    }

    /// The numbers from one line to the next.
    pub(super) fn pitch(self) -> usize {
        (self.shape.width + self.border) * self.shape.channels
    }

    /// And from one image to the next.
    pub(super) fn size(self) -> usize {
        (self.shape.height + self.border) * self.pitch()
    }

    /// Those before the first pixel. As many follow the last image.
    fn margin(self) -> usize {
        self.border * (self.pitch() + self.shape.channels)
    }

    pub(super) fn length(self, images: usize) -> usize {
        images * self.size() + self.margin()
    }

    pub(super) fn images_in<T>(self, values: &[T]) -> usize {
        (values.len() - self.margin()) / self.size()
    }

    /// No images yet, and room for so many.
    pub(super) fn room<T: Real>(self, images: usize) -> Values<T> {
        let mut values = AVec::with_capacity(CACHE_LINE, self.length(images));
        self.grow(&mut values, 0);
        values
    }

    pub(super) fn blank<T: Real>(self, images: usize) -> Values<T> {
        let mut values = self.room(images);
        self.grow(&mut values, images);
        values
    }

    /// Adds blank images, up to so many in all.
    pub(super) fn grow<T: Real>(self, values: &mut Values<T>, images: usize) {
        widely(
            #[inline(always)]
            || values.resize(self.length(images), T::zero()),
        );
    }

    /// Where each pixel of so many images starts.
    pub(super) fn pixels(self, images: usize) -> Vec<usize> {
        let Shape { height, width, channels } = self.shape;
        grid(&[(images, self.size()), (height, self.pitch()), (width, channels)], self.margin())
    }

    /// From images that lie end to end.
    pub(super) fn enclose<T: Real, P: Copy>(
        self,
        bare: &[P],
        convert: impl Fn(P) -> T,
    ) -> Values<T> {
        let (images, line) =
            (bare.len() / self.shape.size(), self.shape.width * self.shape.channels);
        let mut values = self.blank(images);
        let starts =
            grid(&[(images, self.size()), (self.shape.height, self.pitch())], self.margin());
        for (line, start) in bare.chunks(line).zip(starts) {
            values[start..].iter_mut().zip(line).for_each(|(value, &own)| *value = convert(own));
        }
        values
    }
}

/// The offsets of a grid's points, given each axis's count and step. The last axis runs fastest.
pub(super) fn grid(axes: &[(usize, usize)], origin: usize) -> Vec<usize> {
    axes.iter().fold(vec![origin], |starts, &(count, step)| {
        let mut more = Vec::with_capacity(starts.len() * count);
        starts.iter().for_each(|start| more.extend((0..count).map(|at| start + at * step)));
        more
    })
}
