//! A solver's view of the problem: it draws the batches, owns the buffers and counts the rows.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::start::Start;
use super::tasks::{Scope, Tasks};
use super::{Context, Shape, Triple};
use crate::problem::{Hints, Problem, ProblemError, Query, Sample, Terms, Wanted, check_length};
use crate::vector::{add_scaled, in_pieces, widely};
use crate::{Batch, Network, Stack};

/// The batch of the AdaSDBO paper's experiments.
const DEFAULT_BATCH: Batch = Batch::Rows(NonZeroUsize::new(1_000).unwrap());

pub(crate) struct Oracle<'a> {
    pub(crate) problem: &'a mut dyn Problem,
    /// Those of all agents together.
    hints: Hints,
    first_agent: usize,
    terms: Vec<Terms>,
    seed: u64,
    /// Whether the solver may change the batch, because the user gave none.
    is_batch_free: bool,
    /// Whether the directions may be left on a card, which draws the solver's state there too.
    pub(crate) may_use_card: bool,
    /// The network's [order of adding](Network::merges), if it has one.
    pub(crate) merges: Option<Vec<(usize, usize)>>,
    pub(crate) draws: Draws,
}

/// Where the random streams stand. Each is a function of the seed and one of these counts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Draws {
    /// The size and the number of the latest batch.
    batch: Batch,
    number: u64,
    rows_read: u64,
    tasks: Option<Tasks>,
}

impl<'a> Oracle<'a> {
    pub(crate) fn new(
        problem: &'a mut dyn Problem,
        hints: Hints,
        at: &Triple,
        first_agent: usize,
        batch: Option<Batch>,
        seed: u64,
    ) -> Self {
        let tasks = Tasks::new(hints, &at.y, batch, seed);
        let rows = if tasks.is_some() { Batch::Full } else { batch.unwrap_or(DEFAULT_BATCH) };
        let mut terms = Terms::for_agents(&at.x, &at.y);
        // A linear model writes its own diagonal, which takes no memory until it is wanted.
        if problem.ridge().is_some() {
            terms.iter_mut().for_each(|own| own.diagonal = vec![0.0; own.diagonal.len()]);
        }
        Self {
            problem,
            hints,
            first_agent,
            terms,
            may_use_card: false,
            merges: None,
            seed,
            is_batch_free: batch.is_none(),
            draws: Draws { batch: rows, number: 0, rows_read: 0, tasks },
        }
    }

    /// What a method that takes over at this point may know.
    pub(crate) fn context<'c>(
        &'c self,
        at: &Triple,
        network: &'c Network,
        starts: &'c [Start],
        tolerance: Option<f64>,
    ) -> Context<'c> {
        let (problem, hints, seed) = (&*self.problem, self.hints, self.seed);
        let batch = (!self.is_batch_free).then_some(self.draws.batch);
        let shape = Shape::of(at, problem, hints, batch, network);
        Context {
            network,
            problem,
            hints,
            seed,
            batch,
            tolerance,
            shape,
            starts,
            is_taking_over: true,
        }
    }

    /// The most rows of any agent.
    pub(super) fn problem_rows(&self) -> usize {
        self.hints.rows
    }

    /// The rows of the latest call.
    fn sample(&self) -> Sample {
        Sample { batch: self.draws.batch, seed: self.seed, draw: self.draws.number }
    }

    /// The rows that the hosted agents have read for the solver.
    pub(crate) fn rows_read(&self) -> u64 {
        self.draws.rows_read
    }

    /// Draws the tasks of the next iteration, if the problem has any.
    pub(crate) fn draw_tasks(&mut self) {
        self.draws.tasks.iter_mut().for_each(Tasks::draw);
    }

    pub(super) fn tasks(&self) -> &[usize] {
        self.draws.tasks.as_ref().map_or(&[], Tasks::batch)
    }

    /// The most rows that a batch of any agent has.
    pub(super) fn batch_rows(&self) -> usize {
        self.draws.batch.of(self.hints.rows)
    }

    /// Whether a batch leaves out any row of any agent.
    pub(super) fn is_sampling(&self) -> bool {
        self.batch_rows() < self.hints.rows
    }

    /// Doubles the batch, unless the user chose it.
    pub(super) fn grow_batch(&mut self) {
        if let (Batch::Rows(rows), true) = (&mut self.draws.batch, self.is_batch_free) {
            *rows = rows.saturating_add(rows.get());
        }
    }

    /// Reads all rows from now on, unless the user chose a batch.
    pub(super) fn prefer_full_batch(&mut self) {
        if self.is_batch_free {
            self.draws.batch = Batch::Full;
        }
    }

    /// Reads so many rows from now on, unless the user chose a batch.
    pub(super) fn prefer_batch(&mut self, rows: usize) {
        if let (Some(rows), true) = (NonZeroUsize::new(rows), self.is_batch_free) {
            self.draws.batch = Batch::Rows(rows);
        }
    }

    /// Makes the next call read the rows of the last one.
    pub(super) fn keep_batch(&mut self) {
        self.draws.number -= 1;
    }

    /// The wanted terms at (x, y, v), on a fresh batch.
    pub(crate) fn evaluate(
        &mut self,
        at: [&Stack; 3],
        wanted: Wanted,
    ) -> Result<&mut [Terms], ProblemError> {
        self.draws.number += 1;
        self.call(at, wanted, self.sample(), Scope::Batch)?;
        self.count_rows(self.terms.iter().map(|terms| terms.rows_read).sum());
        Ok(&mut self.terms)
    }

    /// The same on all rows, whatever the batch.
    pub(super) fn on_all_rows(
        &mut self,
        at: &Triple,
        wanted: Wanted,
    ) -> Result<&[Terms], ProblemError> {
        self.measure(at.each(), wanted, Scope::All)?;
        self.count_rows(self.terms.iter().map(|terms| terms.rows_read).sum());
        Ok(&self.terms)
    }

    pub(super) fn count_rows(&mut self, rows: u64) {
        self.draws.rows_read += rows;
    }

    /// gx, gy and gv, on a fresh batch.
    pub(crate) fn directions(&mut self, at: &Triple, g: &mut Triple) -> Result<(), ProblemError> {
        let sample = Sample { draw: self.draws.number + 1, ..self.sample() };
        let problem = self.problem.regularization().filter(|_| self.may_use_card);
        match problem.and_then(|own| own.directions_on_card(at.each(), g.each_mut(), sample)) {
            Some(rows) => {
                self.draws.number += 1;
                self.count_rows(rows?);
                Ok(())
            }
            None => self.directions_among(Wanted::DIRECTIONS, at, g).map(drop),
        }
    }

    /// The same from a call that may want more. All its terms but the inner gradient are returned.
    pub(super) fn directions_among(
        &mut self,
        wanted: Wanted,
        at: &Triple,
        g: &mut Triple,
    ) -> Result<&[Terms], ProblemError> {
        self.directions_at(at.each(), wanted, g)
    }

    pub(super) fn directions_at(
        &mut self,
        at: [&Stack; 3],
        wanted: Wanted,
        g: &mut Triple,
    ) -> Result<&[Terms], ProblemError> {
        let terms = self.evaluate(at, wanted)?;
        form_directions(terms, g, wanted.mixed_product);
        Ok(terms)
    }

    pub(super) fn inner_gradient(
        &mut self,
        [x, y]: [&Stack; 2],
        gy: &mut Stack,
    ) -> Result<(), ProblemError> {
        let terms = self.evaluate([x, y, y], Wanted { inner_gradient: true, ..Wanted::NOTHING })?;
        take(terms, gy, |terms| &mut terms.inner_gradient);
        Ok(())
    }

    /// The gradients of f.
    pub(super) fn outer_gradients(
        &mut self,
        [x, y]: [&Stack; 2],
        by_x: &mut Stack,
        by_y: &mut Stack,
    ) -> Result<(), ProblemError> {
        let wanted = Wanted { outer_gradient_x: true, outer_gradient_y: true, ..Wanted::NOTHING };
        let terms = self.evaluate([x, y, y], wanted)?;
        take(terms, by_x, |terms| &mut terms.outer_gradient_x);
        take(terms, by_y, |terms| &mut terms.outer_gradient_y);
        Ok(())
    }

    /// `product = H v`.
    pub(super) fn hessian_product(
        &mut self,
        at: [&Stack; 3],
        product: &mut Stack,
    ) -> Result<(), ProblemError> {
        let terms = self.evaluate(at, Wanted { hessian_product: true, ..Wanted::NOTHING })?;
        take(terms, product, |terms| &mut terms.hessian_product);
        Ok(())
    }

    /// `gx -= J v`.
    pub(super) fn subtract_mixed_product(
        &mut self,
        at: [&Stack; 3],
        gx: &mut Stack,
    ) -> Result<(), ProblemError> {
        let terms = &*self.evaluate(at, Wanted { mixed_product: true, ..Wanted::NOTHING })?;
        gx.for_each_row(&|index, gx| add_scaled(gx, -1.0, &terms[index].mixed_product));
        Ok(())
    }

    /// `residual = H Z - J^T`, if the problem offers that in one call.
    pub(super) fn jacobian_residual(
        &mut self,
        [x, y, z]: [&Stack; 3],
        residual: &mut Stack,
    ) -> Result<bool, ProblemError> {
        if self.draws.tasks.is_some() {
            return Ok(false);
        }
        self.draws.number += 1;
        let wanted = Wanted { hessian_product: true, ..Wanted::NOTHING };
        let query = Query { x, y, v: z, wanted, sample: self.sample(), tasks: &[] };
        self.terms.iter_mut().for_each(|terms| terms.rows_read = 0);
        // The residual's long rows stand in for the usual buffers during the call.
        take(&mut self.terms, residual, |terms| &mut terms.hessian_product);
        let answer = self.problem.jacobian_residual(&query, &mut self.terms);
        take(&mut self.terms, residual, |terms| &mut terms.hessian_product);
        for (agent, (row, z)) in (self.first_agent..).zip(residual.rows().iter().zip(z.rows())) {
            check_length(agent, "hessian_product", row.len(), z.len())?;
        }
        self.count_rows(self.terms.iter().map(|terms| terms.rows_read).sum());
        answer.transpose().map(|answer| answer.is_some())
    }

    /// The wanted terms on all rows, for scoring. It draws nothing and is not counted.
    pub(crate) fn measure(
        &mut self,
        at: [&Stack; 3],
        wanted: Wanted,
        scope: Scope,
    ) -> Result<&mut [Terms], ProblemError> {
        self.call(at, wanted, Sample { batch: Batch::Full, ..self.sample() }, scope)?;
        Ok(&mut self.terms)
    }

    /// The same on one batch, which is the same in every such call.
    pub(super) fn glance(
        &mut self,
        at: [&Stack; 3],
        wanted: Wanted,
    ) -> Result<&[Terms], ProblemError> {
        self.call(
            at,
            wanted,
            Sample { batch: DEFAULT_BATCH, seed: self.seed, draw: 0 },
            Scope::Batch,
        )?;
        Ok(&self.terms)
    }

    /// gx, gy and gv on all rows, for scoring.
    pub(crate) fn measure_directions(
        &mut self,
        at: &Triple,
        g: &mut Triple,
    ) -> Result<(), ProblemError> {
        form_directions(self.measure(at.each(), Wanted::DIRECTIONS, Scope::All)?, g, true);
        Ok(())
    }

    fn call(
        &mut self,
        [x, y, v]: [&Stack; 3],
        wanted: Wanted,
        sample: Sample,
        scope: Scope,
    ) -> Result<(), ProblemError> {
        let Self { problem, first_agent, terms, draws: Draws { tasks, .. }, .. } = self;
        let mut ask = |query: &Query<'_>, terms: &mut [Terms]| {
            terms.iter_mut().for_each(|terms| terms.rows_read = 0);
            problem.evaluate(query, terms)?;
            terms.iter().enumerate().try_for_each(|(index, terms)| {
                let [x, y] = [query.x, query.y].map(|stack| stack.row(index).len());
                terms.check_lengths(*first_agent + index, x, y)
            })
        };
        let query = Query { x, y, v, wanted, sample, tasks: &[] };
        match tasks {
            Some(tasks) => tasks.narrow(scope, query, terms, ask),
            None => ask(&query, terms),
        }
    }
}

/// Moves one term of each agent into a stack, by trading buffers with it.
fn take(terms: &mut [Terms], stack: &mut Stack, term: impl Fn(&mut Terms) -> &mut Vec<f64>) {
    let agents = terms.iter_mut().zip(stack.rows_mut());
    agents.for_each(|(terms, row)| std::mem::swap(row, term(terms)));
}

fn form_directions(terms: &mut [Terms], g: &mut Triple, with_gx: bool) {
    take(terms, &mut g.y, |terms| &mut terms.inner_gradient);
    let terms = &*terms;
    g.v.for_each_row(&|index, gv| {
        subtract(gv, &terms[index].hessian_product, &terms[index].outer_gradient_y)
    });
    if with_gx {
        g.x.for_each_row(&|index, gx| {
            subtract(gx, &terms[index].outer_gradient_x, &terms[index].mixed_product)
        });
    }
}

fn subtract(difference: &mut [f64], a: &[f64], b: &[f64]) {
    in_pieces(difference, &|start, piece| {
        let entries = piece.iter_mut().zip(&a[start..]).zip(&b[start..]);
        widely(
            #[inline(always)]
            || entries.for_each(|((difference, a), b)| *difference = a - b),
        );
    });
}
