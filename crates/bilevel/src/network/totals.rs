//! Sums, means and maxima for set-up and scoring, which are masked if the network is.

use super::agree::{Content, check_length};
use super::masked::Width;
use super::{Network, NetworkError};
use crate::Stack;
use crate::vector::{add_scaled, is_finite};

impl Network {
    /// The sum of one row from every agent, entry by entry. `kind` says what they hold, for a
    /// [`Ledger`](super::Ledger) and for errors. All processes must make this call together.
    pub fn total(
        &mut self,
        kind: &'static str,
        rows: Vec<Vec<f64>>,
    ) -> Result<Vec<f64>, NetworkError> {
        match self.is_masked() {
            true => self.masked_total(kind, &rows, 0, Width::Wide),
            false => self.merge_entries_openly(kind, rows, |sum, more| *sum += more),
        }
    }

    /// The same for a few numbers.
    pub(crate) fn sum<const N: usize>(
        &mut self,
        kind: &'static str,
        values: impl IntoIterator<Item = [f64; N]>,
    ) -> Result<[f64; N], NetworkError> {
        let sums = self.total(kind, values.into_iter().map(Vec::from).collect())?;
        Ok(std::array::from_fn(|at| sums[at]))
    }

    /// The greatest of all agents' values, none of which is negative. Under masks it is rounded up to
    /// three significant bits.
    pub(crate) fn largest<const N: usize>(
        &mut self,
        kind: &'static str,
        values: impl IntoIterator<Item = [f64; N]>,
    ) -> Result<[f64; N], NetworkError> {
        let rows: Vec<_> = values.into_iter().map(Vec::from).collect();
        let largest = match self.is_masked() {
            true => self.masked_total(kind, &rows, N, Width::Usual),
            false => self.merge_entries_openly(kind, rows, |most, other| *most = most.max(other)),
        }?;
        Ok(std::array::from_fn(|at| largest[at]))
    }

    /// The mean over all agents of their rows.
    pub(crate) fn mean(
        &mut self,
        kind: &'static str,
        rows: &[Vec<f64>],
    ) -> Result<Vec<f64>, NetworkError> {
        if !self.is_masked() {
            return self.total(kind, self.shares(rows.iter().map(Vec::as_slice)));
        }
        let (sums, agents) =
            (self.masked_total(kind, rows, 0, Width::Usual)?, self.graph().agents());
        Ok(sums.into_iter().map(|sum| sum / agents as f64).collect())
    }

    /// The same for rows that all agents know to be finite, so that any other is refused.
    pub(crate) fn mean_of_finite(
        &mut self,
        kind: &'static str,
        stack: &Stack,
    ) -> Result<Vec<f64>, NetworkError> {
        /// Within one process long rows go in pieces, which spares a copy of them all.
        const PIECE: usize = 1 << 14;
        if self.is_masked() {
            return self.mean(kind, stack.rows());
        }
        let check = |peer, held: &Vec<f64>, row: &Vec<f64>| {
            check_length(peer, held.len(), row.len())?;
            is_finite(row).then_some(()).ok_or(NetworkError::NotFinite { peer })
        };
        let add = |sum: &mut Vec<f64>, more: Vec<f64>| add_scaled(sum, 1.0, &more);
        let (width, mut mean) = (stack.width(), Vec::with_capacity(stack.width()));
        let step = if self.is_local() { PIECE } else { width.max(1) };
        for start in (0..width.max(1)).step_by(step) {
            let shares = self.shares(stack.iter().map(|row| &row[start..width.min(start + step)]));
            mean.extend(self.agree_checking(Content::Numbers(kind), shares, check, &add)?);
        }
        Ok(mean)
    }

    /// Dividing before summing keeps the mean of finite rows finite.
    fn shares<'a>(&self, rows: impl Iterator<Item = &'a [f64]>) -> Vec<Vec<f64>> {
        let agents = self.graph().agents() as f64;
        rows.map(|row| row.iter().map(|value| value / agents).collect()).collect()
    }
}
