//! The weights and sums that a pass works in. A thread uses its own again for one agent after another, so they stay
//! in its cache.

use std::sync::{Mutex, PoisonError};

use super::columns::Columns;
use super::pass::Chunk;
use crate::real::Real;

pub(super) struct Scratch<T> {
    pub(super) weights: Columns<T>,
    pub(super) chunks: Vec<Chunk<T>>,
}

pub(super) struct Scratches<T>(Vec<Spare<T>>);

/// A thread that waits for one pass may begin another, and so needs several. Each has its own lines of cache.
#[repr(align(128))]
struct Spare<T>(Mutex<Vec<Scratch<T>>>);

impl<T: Real> Scratches<T> {
    /// For so many passes at a time. Any threads beyond that number share.
    pub(super) fn new(passes: usize) -> Self {
        let count = rayon::current_num_threads().min(passes).max(1);
        Self((0..count).map(|_| Spare(Mutex::default())).collect())
    }

    pub(super) fn lend<R>(&self, work: impl FnOnce(&mut Scratch<T>) -> R) -> R {
        let Spare(own) = &self.0[rayon::current_thread_index().unwrap_or(0) % self.0.len()];
        let spare = || own.lock().unwrap_or_else(PoisonError::into_inner);
        let mut scratch = spare()
            .pop()
            .unwrap_or_else(|| Scratch { weights: Columns::new(0), chunks: Vec::new() });
        let result = work(&mut scratch);
        spare().push(scratch);
        result
    }
}
