//! `auto` for a private y. Each agent solves for its own y and v alone, which leaves a problem in x
//! only. That goes to `lbfgs`, with a y of one number that stands at its minimum.

use serde::{Deserialize, Serialize};

use super::exact::{self, Solved};
use super::lbfgs::Memory;
use super::nested::Nested;
use super::summing::Summing;
use super::{Account, Certificate, Context, Oracle, Recursion, Triple};
use crate::network::AllReduce;
use crate::problem::{Hints, Point, ProblemError, Query, Terms};
use crate::{Error, Network, Problem, Result, Stack, Status};

#[derive(Serialize, Deserialize)]
pub(super) struct Personal {
    search: Summing<Nested<Memory>>,
    /// The point that was solved last, and the best one, and each agent's residuals at both.
    latest: Triple,
    answer: Triple,
    residuals: [Vec<[f64; 2]>; 2],
    /// The largest of the best point's, once the search has ended.
    largest: AllReduce,
    is_certifying: bool,
    certificate: Option<Certificate>,
}

fn without_y(x: &Stack) -> Triple {
    Triple::new(x.clone(), Stack::scalars("y", x.rows().len(), 1.0))
}

impl Personal {
    pub(super) fn new(at: Triple, context: &Context<'_>) -> Self {
        let bare = without_y(&at.x);
        Self {
            search: Summing::new(Nested::new(&bare, context), bare, context),
            residuals: [(); 2].map(|()| vec![[1.0; 2]; at.y.rows().len()]),
            latest: at.clone(),
            answer: at,
            largest: AllReduce::new(context.network),
            is_certifying: false,
            certificate: None,
        }
    }

    fn search(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { search, latest, answer, residuals, .. } = self;
        let hints = Hints { epsilon: oracle.problem.hints().epsilon, ..Hints::default() };
        let mut in_x = InX { oracle, latest, start: answer, solved: Vec::new() };
        let mut bare =
            Oracle::new(&mut in_x, hints, search.iterate(), network.hosted().start, None, 0);
        search.step(&mut bare, network)?;
        if !in_x.solved.is_empty() {
            residuals[0] = in_x.solved.iter().map(|own| own.residuals).collect();
        }
        if search.iterate().x == latest.x
            && search.account().is_some_and(|own| own.certificate.is_some())
        {
            answer.clone_from(latest);
            residuals[1] = residuals[0].clone();
        }
        Ok(())
    }
}

impl Recursion for Personal {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        if self.search.status().is_none() {
            return self.search(oracle, network);
        }
        if !std::mem::replace(&mut self.is_certifying, true) {
            self.largest.launch(2, |index, row| row.extend(self.residuals[1][index]));
        }
        network.differences([], [], &mut self.largest)?;
        if let Some(&[inner_residual, adjoint_residual]) = self.largest.result() {
            let of_x = self.search.account().and_then(|own| own.certificate).unwrap_or_default();
            self.certificate = Some(Certificate { inner_residual, adjoint_residual, ..of_x });
        }
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.answer
    }

    fn status(&self) -> Option<Status> {
        if self.certificate?.is_solved() { self.search.status() } else { Some(Status::Stalled) }
    }

    fn account(&self) -> Option<Account> {
        Some(Account {
            method: "personal",
            certificate: self.certificate,
            ..self.search.account()?
        })
    }
}

/// The agents' outer losses at their own best y, as a problem.
struct InX<'p, 'o> {
    oracle: &'p mut Oracle<'o>,
    latest: &'p mut Triple,
    start: &'p Triple,
    solved: Vec<Solved>,
}

impl Problem for InX<'_, '_> {
    fn start(&self) -> Vec<Point> {
        self.start.x.rows().iter().map(|x| Point { x: x.clone(), y: vec![1.0] }).collect()
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        if query.wanted.outer_loss {
            // A trial far out may have left y anywhere, so each new x starts from the best point.
            if query.x.rows() != self.latest.x.rows() {
                self.latest.clone_from(self.start);
                self.latest.x.copy_from(query.x);
            }
            let mut rows_read = 0;
            let solved = exact::solve(self.latest, self.oracle, &mut |_| Ok(()), &mut rows_read);
            self.oracle.count_rows(rows_read);
            self.solved = solved.map_err(|error| match error {
                Error::Problem(cause) => cause,
                other => ProblemError::Failed(other.into()),
            })?;
        }
        for (index, (terms, solved)) in terms.iter_mut().zip(&self.solved).enumerate() {
            (terms.inner_loss, terms.inner_gradient[0], terms.outer_gradient_y[0]) =
                (0.0, 0.0, 0.0);
            (terms.outer_loss, terms.hessian_product[0]) = (solved.phi, query.v.row(index)[0]);
            terms.outer_gradient_x.clone_from(&solved.pull);
            terms.mixed_product.clone_from(&solved.push);
        }
        Ok(())
    }
}
