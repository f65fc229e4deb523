//! One vector per hosted agent, with the arithmetic that recursions are written in.

pub(crate) mod card;
mod rows;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::vector::{add_scaled, copy, dot, is_finite, norm, widely};
use card::Operation;
use rows::Rows;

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
    rows: Rows,
}

impl Stack {
    /// A stack that may be sent, with a row for each hosted agent. Messages call it by the name.
    pub fn new(name: &str, rows: Vec<Vec<f64>>) -> Self {
        Self { name: name.to_owned(), private: false, rows: Rows::new(rows) }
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
        let rows = match self.rows.common() {
            Some(row) => Rows::repeated(vec![0.0; row.len()], self.agents()),
            None => Rows::new(self.iter().map(|row| vec![0.0; row.len()]).collect()),
        };
        Self { name: name.to_owned(), private: self.private, rows }
    }

    /// Saves the memory of rows that are long and equal.
    pub(crate) fn share_if_equal(&mut self) {
        self.rows.share_if_equal();
    }

    /// Whether it keeps one row for all agents.
    pub(crate) fn is_common(&self) -> bool {
        self.rows.common().is_some()
    }

    /// The number of hosted agents.
    pub(crate) fn agents(&self) -> usize {
        self.rows.agents()
    }

    /// The length of the first row.
    pub(crate) fn width(&self) -> usize {
        match self.rows.held() {
            Some(held) => held.shape().width,
            None => self.iter().next().map_or(0, <[f64]>::len),
        }
    }

    /// Like [`rows`](Self::rows), but it makes no copies of a common row.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &[f64]> {
        self.rows.iter()
    }

    /// Zeros under the same name, in rows of another length.
    pub(crate) fn with_width(&self, width: usize) -> Self {
        Self::new(&self.name, vec![vec![0.0; width]; self.agents()])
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
        self.rows.each()
    }

    /// The row of the `index`-th hosted agent.
    #[inline]
    pub fn row(&self, index: usize) -> &[f64] {
        self.rows.row(index)
    }

    /// The rows, to change their numbers.
    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.rows_mut().iter_mut().map(Vec::as_mut_slice)
    }

    pub(crate) fn rows_mut(&mut self) -> &mut [Vec<f64>] {
        self.rows.each_mut()
    }

    /// The number that the `index`-th hosted agent holds in a stack of scalars.
    pub(crate) fn scalar(&self, index: usize) -> f64 {
        self.row(index)[0]
    }

    /// Calls `visit` with each row and its index, on several threads if the rows are long.
    pub(crate) fn for_each_row(&mut self, visit: &(dyn Fn(usize, &mut [f64]) + Sync)) {
        let per_task = rows_per_task(self.width());
        let rows = self.rows_mut().par_iter_mut().enumerate().with_min_len(per_task);
        rows.for_each(|(index, row)| visit(index, row));
    }

    /// Like [`for_each_row`](Self::for_each_row), with the same agent's row of a second stack.
    pub(crate) fn for_each_row_with(&mut self, second: &mut Stack, visit: &VisitBoth<'_>) {
        let per_task = rows_per_task(self.width());
        let rows = self
            .rows_mut()
            .par_iter_mut()
            .zip(second.rows_mut())
            .enumerate()
            .with_min_len(per_task);
        rows.for_each(|(index, (first, second))| visit(index, first, second));
    }

    pub(crate) fn copy_from(&mut self, other: &Stack) {
        if let Some(common) = other.rows.common() {
            self.fill_rows(common);
        } else if !Self::on_card(|| Operation::Copy, [self], &[other]) {
            self.for_each_row(&|index, row| copy(row, other.row(index)));
        }
    }

    pub(crate) fn fill(&mut self, value: f64) {
        self.for_each_row(&|_, row| row.fill(value));
    }

    /// Gives every agent the same row.
    pub(crate) fn fill_rows(&mut self, common: &[f64]) {
        if !self.rows.share(common) {
            self.for_each_row(&|_, row| copy(row, common));
        }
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
            let others = others.map(|other| &other.row(index)[..row.len()]);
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
            let others = others.map(|other| &other.row(index)[..first.len()]);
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

    /// Like [`update`](Self::update), for a formula that is linear, and so can run on a card.
    pub(crate) fn combine<const N: usize>(
        &mut self,
        others: [&Stack; N],
        formula: impl Fn(f64, [f64; N]) -> f64 + Sync,
    ) {
        let factors = || card::factors(|own, _, others| *own = formula(*own, others));
        if !Self::on_card(factors, [self], &others) {
            self.update(others, formula);
        }
    }

    /// Likewise for [`update_with`](Self::update_with).
    pub(crate) fn combine_with<const N: usize>(
        &mut self,
        second: &mut Stack,
        others: [&Stack; N],
        formula: impl Fn(&mut f64, &mut f64, [f64; N]) + Sync,
    ) {
        if !Self::on_card(|| card::factors(&formula), [self, second], &others) {
            self.update_with(second, others, formula);
        }
    }

    /// A moving average: `self = (1 - weight) self + weight newest`.
    pub(crate) fn blend(&mut self, newest: &Stack, weight: f64) {
        self.combine([newest], |entry, [newest]| (1.0 - weight) * entry + weight * newest);
    }

    /// `row -= step(index) * direction`: a step whose length each agent chooses for itself.
    pub fn descend(&mut self, direction: &Stack, step: impl Fn(usize) -> f64 + Sync) {
        self.for_each_row(&|index, row| {
            if index < direction.agents() {
                add_scaled(row, -step(index), direction.row(index));
            }
        });
    }

    /// `row -= step * direction`.
    pub(crate) fn descend_by(&mut self, direction: &Stack, step: f64) {
        self.combine([direction], |entry, [along]| entry - step * along);
    }

    /// `row -= gamma direction / (m max(a, b))`, from each agent's scalars. Without an m, that is 1.
    pub(crate) fn descend_adaptively(
        &mut self,
        direction: &Stack,
        gamma: f64,
        m: Option<&Stack>,
        [a, b]: [&Stack; 2],
    ) {
        let sources = [direction, a, b, m.unwrap_or(a)];
        let sources = &sources[..3 + usize::from(m.is_some())];
        if !Self::on_card(|| Operation::Descend { gamma }, [self], sources) {
            let divisor = |i| m.map_or(1.0, |m| m.scalar(i)) * a.scalar(i).max(b.scalar(i));
            self.descend(direction, |i| gamma / divisor(i));
        }
    }

    /// For a stack of scalars, `m = sqrt(m^2 + |direction|^2)`.
    pub(crate) fn accumulate(&mut self, direction: &Stack) {
        if !Self::on_card(|| Operation::Accumulate, [self], &[direction]) {
            let agents = self.rows_mut().par_iter_mut().zip(direction.rows());
            agents
                .with_min_len(rows_per_task(direction.width()))
                .for_each(|(m, g)| m[0] = (m[0] * m[0] + dot(g, g)).sqrt());
        }
    }

    /// Projects each row onto the ball of this radius.
    pub(crate) fn project(&mut self, radius: f64) {
        if radius.is_finite() && !Self::on_card(|| Operation::Project { radius }, [self], &[]) {
            self.for_each_row(&|_, row| {
                let shrink = (radius / norm(row)).min(1.0);
                row.iter_mut().for_each(|value| *value *= shrink);
            });
        }
    }

    /// The index of the first row that holds a NaN or an infinity.
    pub(crate) fn first_non_finite(&self) -> Option<usize> {
        let distinct = (0..if self.is_common() { 1 } else { self.agents() }).into_par_iter();
        let distinct = distinct.with_min_len(rows_per_task(self.width()));
        distinct.position_first(|index| !is_finite(self.row(index)))
    }
}
