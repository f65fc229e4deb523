//! One layer's part of x, laid out for the products. It is made once for all images that see this x.

use std::sync::OnceLock;

use bilevel_host::processor::widely;

use super::product::{Padded, Real};

/// The inputs that are transposed at a time, so that they stay in the nearest cache.
const GROUP: usize = 16;

pub(super) struct Weights<T> {
    /// A row for each input.
    pub(super) kernel: Padded<T>,
    pub(super) biases: Vec<T>,
    transposed: OnceLock<Vec<Padded<T>>>,
}

impl<T: Real> Weights<T> {
    pub(super) fn new(x: &[f64], (inputs, outputs): (usize, usize)) -> Self {
        let (weights, biases) = x.split_at(inputs * outputs);
        let mut kernel = Padded::zeros(inputs, outputs.max(1));
        widely(
            #[inline(always)]
            || {
                for (row, own) in kernel.rows_mut().zip(weights.chunks(outputs.max(1))) {
                    row.iter_mut().zip(own).for_each(|(entry, &own)| *entry = T::of(own));
                }
            },
        );
        let biases = biases.iter().copied().map(T::of).collect();
        Self { kernel, biases, transposed: OnceLock::new() }
    }

    /// The weights of each run of so many inputs, with a row for each output.
    pub(super) fn transposed(&self, run: usize) -> &[Padded<T>] {
        let Padded { values, stride, .. } = &self.kernel;
        let of_run = |weights: &[T]| {
            let mut own = Padded::zeros(self.biases.len(), run);
            for (first, some) in (0..).step_by(GROUP).zip(weights.chunks(GROUP * stride)) {
                for (output, row) in own.rows_mut().enumerate() {
                    let entries =
                        row[first..].iter_mut().zip(some[output..].iter().step_by(*stride));
                    entries.for_each(|(own, &weight)| *own = weight);
                }
            }
            own
        };
        self.transposed.get_or_init(|| values.chunks(run * stride).map(of_run).collect())
    }
}
