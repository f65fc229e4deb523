//! The short way to a problem: describe one agent.

use rayon::prelude::*;

use super::{Point, Problem, ProblemError, Query, Terms};

/// One agent's two losses and their derivatives, on all of its data.
///
/// Every output comes filled with zeros. [`check_derivatives`](super::check_derivatives) tests an
/// implementation against finite differences.
///
/// ```
/// use bilevel::problem::{Agents, Objective, Point, check_derivatives};
///
/// /// Shrinks one reading towards zero, by as much as suits another.
/// struct Readings(f64, f64);
///
/// impl Objective for Readings {
///     fn start(&self) -> Point {
///         Point::zeros(1, 1)
///     }
///
///     fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
///         by_y[0] = y[0] - self.0 + x[0].exp() * y[0];
///         ((y[0] - self.0).powi(2) + x[0].exp() * y[0] * y[0]) / 2.0
///     }
///
///     fn outer(&self, _: &[f64], y: &[f64], _: &mut [f64], by_y: &mut [f64]) -> f64 {
///         by_y[0] = y[0] - self.1;
///         by_y[0] * by_y[0] / 2.0
///     }
///
///     fn products(&self, x: &[f64], y: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
///         by_x[0] = x[0].exp() * y[0] * v[0];
///         by_y[0] = (1.0 + x[0].exp()) * v[0];
///     }
/// }
///
/// let mut problem = Agents::new([Readings(3.0, 1.0), Readings(5.0, 2.0)]);
/// check_derivatives(&mut problem)?;
/// # Ok::<(), bilevel::Error>(())
/// ```
pub trait Objective: Send + Sync {
    /// The starting point, which also gives the lengths of x and y.
    fn start(&self) -> Point;

    /// Returns the inner loss l(x, y), and writes its gradient by y.
    fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64;

    /// Returns the outer loss f(x, y), and writes its gradients.
    fn outer(&self, x: &[f64], y: &[f64], by_x: &mut [f64], by_y: &mut [f64]) -> f64;

    /// Writes the gradients of the number v . grad_y l(x, y): J v by x, and H v by y.
    fn products(&self, x: &[f64], y: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]);

    /// Writes the diagonal of H, or anything of about its shape. It is optional, and speeds up the
    /// default solver where the entries of y differ in scale.
    fn diagonal(&self, x: &[f64], y: &[f64], diagonal: &mut [f64]) {
        let _ = (x, y);
        diagonal.fill(1.0);
    }

    /// The least and the most for one entry of x: see [`Problem::bounds`].
    fn bounds(&self, entry: usize) -> [f64; 2] {
        let _ = entry;
        [f64::NEG_INFINITY, f64::INFINITY]
    }

    /// A hash of its data: see [`Problem::fingerprint`].
    fn fingerprint(&self) -> u64 {
        0
    }
}

/// The [`Problem`] made of one [`Objective`] for each hosted agent.
#[derive(Clone, Debug)]
pub struct Agents<O> {
    objectives: Vec<O>,
    private_x: bool,
    private_y: bool,
    parallel: bool,
}

impl<O: Objective> Agents<O> {
    /// Agents that share x, in order of their ids.
    pub fn new(objectives: impl IntoIterator<Item = O>) -> Self {
        let objectives = objectives.into_iter().collect();
        Self { objectives, private_x: false, private_y: false, parallel: false }
    }

    /// Makes each agent's x its own: see [`Problem::x_is_private`].
    pub fn with_private_x(self) -> Self {
        Self { private_x: true, ..self }
    }

    /// Makes each agent's y its own: see [`Problem::y_is_private`].
    pub fn with_private_y(self) -> Self {
        Self { private_y: true, ..self }
    }

    /// Evaluates the agents on several threads, which pays once a call takes some microseconds.
    pub fn in_parallel(self) -> Self {
        Self { parallel: true, ..self }
    }
}

impl<O: Objective> Problem for Agents<O> {
    fn start(&self) -> Vec<Point> {
        self.objectives.iter().map(O::start).collect()
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        let per_task = if self.parallel { 1 } else { usize::MAX };
        let agents = self.objectives.par_iter().zip(terms).enumerate().with_min_len(per_task);
        agents.for_each(|(index, (objective, terms))| {
            let (x, y, wanted) = (query.x.row(index), query.y.row(index), query.wanted);
            if wanted.inner_loss || wanted.inner_gradient {
                terms.inner_loss = objective.inner(x, y, zeroed(&mut terms.inner_gradient));
            }
            if wanted.outer_loss || wanted.outer_gradient_x || wanted.outer_gradient_y {
                let by_x = zeroed(&mut terms.outer_gradient_x);
                terms.outer_loss = objective.outer(x, y, by_x, zeroed(&mut terms.outer_gradient_y));
            }
            if wanted.diagonal {
                objective.diagonal(x, y, zeroed(&mut terms.diagonal));
            }
            if wanted.hessian_product || wanted.mixed_product {
                let (by_x, by_y) =
                    (zeroed(&mut terms.mixed_product), zeroed(&mut terms.hessian_product));
                objective.products(x, y, query.v.row(index), by_x, by_y);
            }
        });
        Ok(())
    }

    fn bounds(&self, index: usize, entry: usize) -> [f64; 2] {
        self.objectives[index].bounds(entry)
    }

    fn fingerprint(&self, index: usize) -> u64 {
        self.objectives[index].fingerprint()
    }

    fn x_is_private(&self) -> bool {
        self.private_x
    }

    fn y_is_private(&self) -> bool {
        self.private_y
    }
}

fn zeroed(values: &mut [f64]) -> &mut [f64] {
    values.fill(0.0);
    values
}
