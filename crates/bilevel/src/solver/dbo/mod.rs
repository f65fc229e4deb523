//! DBO, reconstructed after Chen, Huang and Ma, arXiv 2206.05670.
//!
//! An inner loop finds y. The hypergradient then comes from a whole Jacobian that the agents solve
//! for together, or from a linear system that each solves alone, which suits alike agents.
//!
//! ```text
//! inner_steps times:   tracked descent of y along gy
//! matrix form:         solve (sum H_i) Z = sum J_i^T;       h = grad_x f - Z^T grad_y f
//! cg form:             solve H_i v = grad_y f_i;            h = grad_x f - J v
//! x = W x - step_x h
//! ```

mod conjugate;
mod jacobian;

use serde::{Deserialize, Serialize};

use super::tracker::TrackedDescent;
use super::{Context, Method, Oracle, Recursion, Size, Triple};
use crate::setting::{Positive, Steps, named_choices};
use crate::{Network, Result, Stack};
use conjugate::ConjugateGradients;
use jacobian::Jacobian;

named_choices! {
    /// How DBO gets its hypergradient.
    DboForm, "form" {
        /// From a matrix with one row for each entry of y, and one column for each of x.
        Matrix = "matrix",
        /// By conjugate gradients on each agent's own system. It is biased where agents differ.
        ConjugateGradients = "cg",
    }
}

/// The settings of DBO. The steps of x and y are those of the AdaSDBO paper's experiments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Dbo {
    /// The step of x: 0.01.
    pub step_x: Positive,
    /// The step of y: 0.01.
    pub step_y: Positive,
    /// The step of Z in the matrix form: 0.01.
    pub step_v: Positive,
    /// T, the rounds for y in each iteration: 10.
    pub inner_steps: Steps,
    /// N, the steps of the linear solve in each iteration: 10.
    pub solve_steps: Steps,
    /// The matrix form by default, but `cg` for a private x and for tasks.
    pub form: Option<DboForm>,
    /// The gigabytes that the matrix form may take in one process: 1.
    pub memory: Positive,
}

impl Default for Dbo {
    fn default() -> Self {
        Self {
            step_x: Positive(0.01),
            step_y: Positive(0.01),
            step_v: Positive(0.01),
            inner_steps: Steps(10),
            solve_steps: Steps(10),
            form: None,
            memory: Positive(1.0),
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Solve {
    Together(Box<Jacobian>),
    Alone(Box<ConjugateGradients>),
}

#[derive(Serialize, Deserialize)]
struct State {
    step_x: f64,
    at: Triple,
    inner: TrackedDescent,
    solve: Solve,
    h: Stack,
    /// The gradient of f by y.
    target: Stack,
    mixed_x: Stack,
}

impl Method for Dbo {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>> {
        let suits_matrix = !at.x.is_private() && context.hints.tasks == 0;
        let usual = if suits_matrix { DboForm::Matrix } else { DboForm::ConjugateGradients };
        let solve = match self.form.unwrap_or(usual) {
            DboForm::Matrix => Solve::Together(Box::new(Jacobian::new(self, &at, context)?)),
            DboForm::ConjugateGradients => {
                Solve::Alone(Box::new(ConjugateGradients::new(&at.v, self.solve_steps.get())))
            }
        };
        Ok(Box::new(State {
            step_x: self.step_x.get(),
            inner: TrackedDescent::new(&at.y, self.step_y.get(), self.inner_steps.get()),
            solve,
            h: at.x.zeros_like("h"),
            target: at.y.zeros_like("the gradient of f"),
            mixed_x: at.x.clone(),
            at,
        }))
    }

    fn numbers(&self, Size { x, y, .. }: Size) -> usize {
        5 * x + 12 * y
    }
}

impl Recursion for State {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let Self { step_x, at, inner, solve, h, target, mixed_x } = self;
        // x stands still meanwhile, so it needs no round of its own.
        mixed_x.copy_from(&at.x);
        inner.run(&mut at.y, Some(mixed_x), network, |y, gy| {
            Ok(oracle.inner_gradient([&at.x, y], gy)?)
        })?;

        oracle.outer_gradients([&at.x, &at.y], h, target)?;
        match solve {
            Solve::Together(jacobian) => {
                jacobian.improve([&at.x, &at.y], oracle, network)?;
                jacobian.subtract_product(target, h);
            }
            Solve::Alone(system) => {
                system.improve(at, target, oracle)?;
                oracle.subtract_mixed_product(at.each(), h)?;
            }
        }
        at.x.swap(mixed_x);
        at.x.descend(h, |_| *step_x);
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.at
    }
}
