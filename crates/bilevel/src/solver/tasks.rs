//! Batches of whole tasks, for a problem whose y has a block for each.
//!
//! The problem sees only the blocks of a call's tasks. A solver may hold just those too, or all of y.

use std::collections::VecDeque;

use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::problem::{Hints, ProblemError, Query, Terms};
use crate::random::{Purpose, stream};
use crate::stack::rows_per_task;
use crate::{Batch, Stack};

/// Scoring reads the tasks of this many batches, the latest. The blocks of the others are out of date.
const SCORED_BATCHES: usize = 16;

/// Which tasks a call reads.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Batch,
    Recent,
    All,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Tasks {
    seed: u64,
    block: usize,
    /// This epoch's shuffle of all tasks, of which `drawn` have had their turn.
    order: Vec<usize>,
    drawn: usize,
    epoch: u64,
    /// In ascending order.
    batch: Vec<usize>,
    recent: VecDeque<usize>,
    /// The tasks of the latest call, and their blocks of y and v.
    asked: Vec<usize>,
    blocks: [Stack; 2],
}

impl Tasks {
    /// `None` for a problem without tasks.
    pub(super) fn new(hints: Hints, y: &Stack, batch: Option<Batch>, seed: u64) -> Option<Self> {
        let (count, size) = (hints.tasks, hints.tasks_in_batch(batch));
        (count > 0).then(|| Self {
            seed,
            block: y.row(0).len() / count,
            order: (0..count).collect(),
            drawn: count,
            epoch: 0,
            batch: (0..size).collect(),
            recent: (0..count.min(SCORED_BATCHES * size)).collect(),
            asked: Vec::new(),
            blocks: [(); 2].map(|()| y.with_width(0)),
        })
    }

    /// Moves on to the next batch. All agents draw the same one.
    pub(super) fn draw(&mut self) {
        let size = self.batch.len();
        if self.drawn + size > self.order.len() {
            self.order.sort_unstable();
            self.order.shuffle(&mut stream(self.seed, Purpose::Tasks, 0, self.epoch));
            (self.drawn, self.epoch) = (0, self.epoch + 1);
        }
        self.batch.copy_from_slice(&self.order[self.drawn..][..size]);
        self.batch.sort_unstable();
        self.drawn += size;
        self.recent.drain(..size);
        self.recent.extend(&self.batch);
    }

    pub(super) fn batch(&self) -> &[usize] {
        &self.batch
    }

    /// Puts a query to the problem by `ask`. If it holds all of y, so will the terms, with zeros for
    /// the tasks that were left out.
    pub(super) fn narrow(
        &mut self,
        scope: Scope,
        query: Query<'_>,
        terms: &mut [Terms],
        ask: impl FnOnce(&Query<'_>, &mut [Terms]) -> Result<(), ProblemError>,
    ) -> Result<(), ProblemError> {
        let Self { block, order, batch, recent, asked, blocks: [y, v], .. } = self;
        asked.clear();
        match scope {
            Scope::Batch => asked.extend(&*batch),
            Scope::Recent => asked.extend(&*recent),
            Scope::All => asked.extend(0..order.len()),
        }
        asked.sort_unstable();
        asked.dedup();
        let (narrow, given) = (asked.len() * *block, query.y.row(0).len());
        terms.iter_mut().for_each(|terms| terms.resize_y(narrow));
        if narrow == given {
            return ask(&Query { tasks: asked, ..query }, terms);
        }

        gather(y, query.y, asked, *block);
        gather(v, query.v, asked, *block);
        ask(&Query { y, v, tasks: asked, ..query }, terms)?;
        terms.par_iter_mut().with_min_len(rows_per_task(given)).for_each(|terms| {
            let Terms { inner_gradient, hessian_product, outer_gradient_y, .. } = terms;
            for term in [inner_gradient, hessian_product, outer_gradient_y] {
                spread(term, given, asked, *block);
            }
        });
        Ok(())
    }
}

/// Makes `part` the tasks' blocks of `whole`.
pub(super) fn gather(part: &mut Stack, whole: &Stack, tasks: &[usize], block: usize) {
    for (part, whole) in part.rows_mut().iter_mut().zip(whole.rows()) {
        part.clear();
        tasks.iter().for_each(|task| part.extend(&whole[task * block..][..block]));
    }
}

/// The reverse of [`gather`].
pub(super) fn scatter(part: &Stack, whole: &mut Stack, tasks: &[usize], block: usize) {
    for (part, whole) in part.rows().iter().zip(whole.rows_mut()) {
        for (slot, task) in tasks.iter().enumerate() {
            whole[task * block..][..block].copy_from_slice(&part[slot * block..][..block]);
        }
    }
}

/// Lengthens a row of the tasks' blocks, so that each is in its place among zeros.
fn spread(row: &mut Vec<f64>, length: usize, tasks: &[usize], block: usize) {
    row.resize(length, 0.0);
    for (slot, &task) in tasks.iter().enumerate().rev().filter(|&(slot, &task)| slot != task) {
        let from = slot * block..(slot + 1) * block;
        row.copy_within(from.clone(), task * block);
        row[from].fill(0.0);
    }
}
