//! One vector per hosted agent, with the arithmetic that recursions are written in.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, is_finite, norm, widely};

/// The fewest rows of this width that are worth handing to another thread.
pub(crate) fn rows_per_task(width: usize) -> usize {
    const NUMBERS_PER_TASK: usize = 7_000;
    NUMBERS_PER_TASK.div_ceil(width.max(1))
}

type VisitBoth<'a> = dyn Fn(usize, &mut [f64], &mut [f64]) + Sync + 'a;

/// A variable of a decentralized method: one row for each agent that this process hosts.
///
/// Rows meet only through the [`Network`](crate::Network), which never sends a private stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    name: String,
    private: bool,
    rows: Vec<Vec<f64>>,
}

impl Stack {
    /// A stack that may be sent, with a row for each hosted agent. Messages call it by the name.
    pub fn new(name: &str, rows: Vec<Vec<f64>>) -> Self {
        Self { name: name.to_owned(), private: false, rows }
    }

    /// A stack whose rows are one number each.
    pub(crate) fn scalars(name: &str, agents: usize, value: f64) -> Self {
        Self::new(name, vec![vec![value]; agents])
    }

    pub(crate) fn with_privacy(self, private: bool) -> Self {
        Self { private, ..self }
    }

    /// Zeros of the same shape. Privacy is inherited, so a tracker of a private x is private too.
    pub fn zeros_like(&self, name: &str) -> Self {
        let rows = self.rows.iter().map(|row| vec![0.0; row.len()]).collect();
        Self::new(name, rows).with_privacy(self.private)
    }

    /// Zeros under the same name, in rows of another length.
    pub(crate) fn with_width(&self, width: usize) -> Self {
        Self::new(&self.name, vec![vec![0.0; width]; self.rows.len()])
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Whether it stays with its agents, as a private x does.
    pub fn is_private(&self) -> bool {
        self.private
    }

    /// The hosted agents' rows, in order of their ids.
    pub fn rows(&self) -> &[Vec<f64>] {
        &self.rows
    }

    /// The row of the `index`-th hosted agent.
    pub fn row(&self, index: usize) -> &[f64] {
        &self.rows[index]
    }

    /// The rows, to change their numbers.
    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.rows.iter_mut().map(Vec::as_mut_slice)
    }

    pub(crate) fn rows_mut(&mut self) -> &mut [Vec<f64>] {
        &mut self.rows
    }

    /// The number that the `index`-th hosted agent holds in a stack of scalars.
    pub(crate) fn scalar(&self, index: usize) -> f64 {
        self.rows[index][0]
    }

    /// Calls `visit` with each row and its index, on several threads if the rows are long.
    pub(crate) fn for_each_row(&mut self, visit: &(dyn Fn(usize, &mut [f64]) + Sync)) {
        let per_task = rows_per_task(self.rows.first().map_or(0, Vec::len));
        let rows = self.rows.par_iter_mut().enumerate().with_min_len(per_task);
        rows.for_each(|(index, row)| visit(index, row));
    }

    /// Like [`for_each_row`](Self::for_each_row), with the same agent's row of a second stack.
    pub(crate) fn for_each_row_with(&mut self, second: &mut Stack, visit: &VisitBoth<'_>) {
        let per_task = rows_per_task(self.rows.first().map_or(0, Vec::len));
        let rows =
            self.rows.par_iter_mut().zip(&mut second.rows).enumerate().with_min_len(per_task);
        rows.for_each(|(index, (first, second))| visit(index, first, second));
    }

    pub(crate) fn copy_from(&mut self, other: &Stack) {
        self.for_each_row(&|index, row| row.copy_from_slice(&other.rows[index]));
    }

    pub(crate) fn fill(&mut self, value: f64) {
        self.for_each_row(&|_, row| row.fill(value));
    }

    /// Gives every agent the same row.
    pub(crate) fn fill_rows(&mut self, common: &[f64]) {
        self.for_each_row(&|_, row| row.copy_from_slice(common));
    }

    /// Exchanges the numbers of two stacks of one shape, without copying. Each keeps its name.
    pub(crate) fn swap(&mut self, other: &mut Stack) {
        std::mem::swap(&mut self.rows, &mut other.rows);
    }

    /// Replaces each number by a formula of itself and of those in its place in other stacks.
    pub(crate) fn update<const N: usize>(
        &mut self,
        others: [&Stack; N],
        formula: impl Fn(f64, [f64; N]) -> f64 + Sync,
    ) {
        self.for_each_row(&|index, row| {
            let others = others.map(|other| &other.rows[index][..row.len()]);
            widely(
                #[inline(always)]
                || {
                    for (at, entry) in row.iter_mut().enumerate() {
                        *entry = formula(*entry, std::array::from_fn(|other| others[other][at]));
                    }
                },
            );
        });
    }

    /// Like [`update`](Self::update), for a formula that changes two stacks at once.
    pub(crate) fn update_with<const N: usize>(
        &mut self,
        second: &mut Stack,
        others: [&Stack; N],
        formula: impl Fn(&mut f64, &mut f64, [f64; N]) + Sync,
    ) {
        self.for_each_row_with(second, &|index, first, second| {
            let others = others.map(|other| &other.rows[index][..first.len()]);
            widely(
                #[inline(always)]
                || {
                    for (at, (first, second)) in first.iter_mut().zip(second).enumerate() {
                        formula(first, second, std::array::from_fn(|other| others[other][at]));
                    }
                },
            );
        });
    }

    /// A moving average: `self = (1 - weight) self + weight newest`.
    pub(crate) fn blend(&mut self, newest: &Stack, weight: f64) {
        self.update([newest], |entry, [newest]| (1.0 - weight) * entry + weight * newest);
    }

    /// `row -= step(index) * direction`: a step whose length each agent chooses for itself.
    pub fn descend(&mut self, direction: &Stack, step: impl Fn(usize) -> f64 + Sync) {
        self.for_each_row(&|index, row| {
            direction
                .rows
                .get(index)
                .into_iter()
                .for_each(|along| add_scaled(row, -step(index), along));
        });
    }

    /// Projects each row onto the ball of this radius.
    pub(crate) fn project(&mut self, radius: f64) {
        if radius.is_finite() {
            self.for_each_row(&|_, row| {
                let shrink = (radius / norm(row)).min(1.0);
                row.iter_mut().for_each(|value| *value *= shrink);
            });
        }
    }

    /// The index of the first row that holds a NaN or an infinity.
    pub(crate) fn first_non_finite(&self) -> Option<usize> {
        let per_task = rows_per_task(self.rows.first().map_or(0, Vec::len));
        self.rows.par_iter().with_min_len(per_task).position_first(|row| !is_finite(row))
    }
}
