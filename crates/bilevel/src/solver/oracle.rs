//! A solver's view of the problem: it draws the batches, owns the buffers and counts the rows.

use std::num::NonZeroUsize;

use super::Triple;
use crate::problem::{Problem, ProblemError, Query, Sample, Terms, Wanted};
use crate::{Batch, Stack};

/// The batch of the AdaSDBO paper's experiments.
const DEFAULT_BATCH: Batch = Batch::Rows(NonZeroUsize::new(1_000).unwrap());

pub(crate) struct Oracle<'a> {
    pub(crate) problem: &'a mut dyn Problem,
    first_agent: usize,
    terms: Vec<Terms>,
    /// That of the latest call.
    sample: Sample,
    rows_read: u64,
}

impl<'a> Oracle<'a> {
    pub(crate) fn new(
        problem: &'a mut dyn Problem,
        at: &Triple,
        first_agent: usize,
        batch: Option<Batch>,
        seed: u64,
    ) -> Self {
        let sample = Sample { batch: batch.unwrap_or(DEFAULT_BATCH), seed, draw: 0 };
        Self { problem, first_agent, terms: Terms::for_agents(&at.x, &at.y), sample, rows_read: 0 }
    }

    /// The rows that the hosted agents have read for the solver.
    pub(crate) fn rows_read(&self) -> u64 {
        self.rows_read
    }

    /// The wanted terms at (x, y, v), on a fresh batch.
    pub(crate) fn evaluate(
        &mut self,
        at: [&Stack; 3],
        wanted: Wanted,
    ) -> Result<&mut [Terms], ProblemError> {
        self.sample.draw += 1;
        self.call(at, wanted, self.sample)?;
        self.rows_read += self.terms.iter().map(|terms| terms.rows_read).sum::<u64>();
        Ok(&mut self.terms)
    }

    /// gx, gy and gv, on a fresh batch.
    pub(crate) fn directions(&mut self, at: &Triple, g: &mut Triple) -> Result<(), ProblemError> {
        form_directions(self.evaluate(at.each(), Wanted::DIRECTIONS)?, g);
        Ok(())
    }

    /// The wanted terms on all rows, for scoring. It draws nothing and is not counted.
    pub(crate) fn measure(
        &mut self,
        at: [&Stack; 3],
        wanted: Wanted,
    ) -> Result<&mut [Terms], ProblemError> {
        self.call(at, wanted, Sample { batch: Batch::Full, ..self.sample })?;
        Ok(&mut self.terms)
    }

    /// gx, gy and gv on all rows, for scoring.
    pub(crate) fn measure_directions(
        &mut self,
        at: &Triple,
        g: &mut Triple,
    ) -> Result<(), ProblemError> {
        form_directions(self.measure(at.each(), Wanted::DIRECTIONS)?, g);
        Ok(())
    }

    fn call(
        &mut self,
        [x, y, v]: [&Stack; 3],
        wanted: Wanted,
        sample: Sample,
    ) -> Result<(), ProblemError> {
        self.terms.iter_mut().for_each(|terms| terms.rows_read = 0);
        self.problem.evaluate(&Query { x, y, v, wanted, sample }, &mut self.terms)?;
        for (index, terms) in self.terms.iter().enumerate() {
            terms.check_lengths(
                self.first_agent + index,
                x.row(index).len(),
                y.row(index).len(),
            )?;
        }
        Ok(())
    }
}

fn form_directions(terms: &mut [Terms], g: &mut Triple) {
    for (terms, gy) in terms.iter_mut().zip(g.y.rows_mut()) {
        std::mem::swap(gy, &mut terms.inner_gradient);
    }
    let terms = &*terms;
    g.v.for_each_row(&|index, gv| {
        subtract(gv, &terms[index].hessian_product, &terms[index].outer_gradient_y)
    });
    g.x.for_each_row(&|index, gx| {
        subtract(gx, &terms[index].outer_gradient_x, &terms[index].mixed_product)
    });
}

fn subtract(difference: &mut [f64], a: &[f64], b: &[f64]) {
    difference.iter_mut().zip(a).zip(b).for_each(|((difference, a), b)| *difference = a - b);
}
