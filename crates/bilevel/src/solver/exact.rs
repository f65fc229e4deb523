//! y*(x) and v*(x), as exactly as the arithmetic allows, and the hypergradient that they give.
//!
//! Each is a minimum: of l, and of v.H v / 2 - v.grad f. Both are found by Newton's method, with
//! conjugate gradients for its steps. All hosted agents are served by one call, each at its own pace.

use super::account::share;
use super::{Oracle, Scope, Triple};
use crate::problem::{Terms, Wanted};
use crate::vector::{add_scaled, dot, weighted_square};
use crate::{Result, Stack};

const MOST_STEPS: usize = 200;
const MOST_PRODUCTS: usize = 5_000;
/// The relative error of a loss, in roundings of its arithmetic.
const LOSS_ROUNDINGS: f64 = 100.0;

type Rows = Vec<Vec<f64>>;

/// Replaces the hosted agents' rows by the mean over all agents if y is shared, and else leaves them.
pub(crate) type Pool<'a> = &'a mut dyn FnMut(&mut Rows) -> Result<()>;

/// One agent's part of a solution.
#[derive(Clone)]
pub(crate) struct Solved {
    /// Its outer loss, corrected to first order for what y lacks.
    pub(crate) phi: f64,
    /// Its gx is `pull - push`.
    pub(crate) pull: Vec<f64>,
    pub(crate) push: Vec<f64>,
    /// The steps that y and v still need, relative to them. They are 1 where H is not positive.
    pub(crate) residuals: [f64; 2],
}

/// Moves y and v from where they are to their solutions, and counts the rows that this reads.
pub(crate) fn solve(
    at: &mut Triple,
    oracle: &mut Oracle<'_>,
    pool: Pool<'_>,
    rows_read: &mut u64,
) -> Result<Vec<Solved>> {
    let epsilon = oracle.problem.hints().epsilon;
    let mut calls = Calls { x: &at.x, oracle, pool, rows_read, epsilon };
    let of_y = calls.minimize(&mut at.y, None)?;
    let of_v = calls.minimize(&mut at.v, Some(&at.y))?;
    let terms = calls.terms([&at.y, &at.v], Wanted { outer_loss: true, ..Wanted::DIRECTIONS })?;
    let solved = |(index, terms): (usize, &Terms)| Solved {
        phi: terms.outer_loss - dot(at.v.row(index), &terms.inner_gradient),
        pull: terms.outer_gradient_x.clone(),
        push: terms.mixed_product.clone(),
        residuals: [of_y[index], of_v[index]],
    };
    Ok(terms.iter().enumerate().map(solved).collect())
}

struct Calls<'c, 'o> {
    x: &'c Stack,
    oracle: &'c mut Oracle<'o>,
    pool: Pool<'c>,
    rows_read: &'c mut u64,
    epsilon: f64,
}

/// One agent's way to a minimum.
#[derive(Clone)]
struct Descent {
    loss: f64,
    /// The last step, and the share of it that has been taken.
    step: Vec<f64>,
    length: f64,
    residual: f64,
    /// How exactly the next step is solved for.
    forcing: f64,
    is_done: bool,
}

impl Calls<'_, '_> {
    fn terms(&mut self, [y, v]: [&Stack; 2], wanted: Wanted) -> Result<&[Terms]> {
        let terms = self.oracle.measure([self.x, y, v], wanted, Scope::All)?;
        *self.rows_read += terms.iter().map(|terms| terms.rows_read).sum::<u64>();
        Ok(terms)
    }

    fn pooled(
        &mut self,
        at: [&Stack; 2],
        wanted: Wanted,
        row: impl Fn(usize, &Terms) -> Vec<f64>,
    ) -> Result<Rows> {
        let mut rows = self
            .terms(at, wanted)?
            .iter()
            .enumerate()
            .map(|(index, terms)| row(index, terms))
            .collect();
        (self.pool)(&mut rows)?;
        Ok(rows)
    }

    /// For each agent the loss, its gradient and H's diagonal, end to end. Given a y, the point is v.
    fn slopes(&mut self, point: &Stack, y: Option<&Stack>) -> Result<Rows> {
        let wanted = Wanted { diagonal: true, ..Wanted::NOTHING };
        let Some(y) = y else {
            let wanted = Wanted { inner_loss: true, inner_gradient: true, ..wanted };
            return self.pooled([point, point], wanted, |_, terms| {
                [&[terms.inner_loss], &terms.inner_gradient[..], &terms.diagonal].concat()
            });
        };
        self.pooled(
            [y, point],
            Wanted { hessian_product: true, outer_gradient_y: true, ..wanted },
            |index, terms| {
                let (v, mut gradient) = (point.row(index), terms.hessian_product.clone());
                let loss = dot(v, &gradient) / 2.0 - dot(v, &terms.outer_gradient_y);
                add_scaled(&mut gradient, -1.0, &terms.outer_gradient_y);
                [&[loss], &gradient[..], &terms.diagonal].concat()
            },
        )
    }

    /// Returns each agent's residual.
    fn minimize(&mut self, point: &mut Stack, y: Option<&Stack>) -> Result<Vec<f64>> {
        let (length, goal, epsilon) = (point.row(0).len(), self.epsilon.powf(0.75), self.epsilon);
        let first = Descent {
            loss: f64::INFINITY,
            step: vec![0.0; length],
            length: 0.0,
            residual: 1.0,
            forcing: 0.1,
            is_done: false,
        };
        let (mut all, start) = (vec![first; point.rows().len()], point.clone());
        for _ in 0..MOST_STEPS {
            let mut slopes = self.slopes(point, y)?;
            let mut systems = Vec::new();
            for ((own, slope), row) in all.iter_mut().zip(&mut slopes).zip(point.rows_mut()) {
                let has_risen = slope[0].is_nan()
                    || slope[0] > own.loss + LOSS_ROUNDINGS * epsilon * own.loss.abs();
                // Near the minimum a rise is rounding, or a loss that is a difference of larger terms.
                let retreats = !own.is_done && has_risen && own.residual > epsilon.powf(0.25);
                if retreats {
                    own.length /= 2.0;
                    add_scaled(row, own.length, &own.step);
                    own.is_done = own.length < epsilon;
                } else {
                    own.loss = slope[0];
                }
                let (gradient, diagonal) = slope[1..].split_at(length);
                let system = || System::new([gradient, diagonal, row], own.forcing, epsilon);
                systems.push((!own.is_done && !retreats).then(system));
            }
            self.solve_systems(y.unwrap_or(point), &mut systems)?;
            for (index, (own, system)) in all.iter_mut().zip(systems).enumerate() {
                let Some(System { solution, diagonal, is_positive, is_met, .. }) = system else {
                    continue;
                };
                let size = |row: &[f64]| weighted_square(row, &diagonal).sqrt();
                // A minimum at zero has no size of its own.
                let whole = size(point.row(index)).max(epsilon.sqrt() * size(start.row(index)));
                let residual =
                    if is_positive && is_met { share(size(&solution), whole) } else { 1.0 };
                let is_at_rounding = residual < epsilon.powf(0.25) && residual > own.residual / 2.0;
                own.is_done = !is_positive
                    || (own.forcing <= goal.sqrt() && (residual <= goal || is_at_rounding));
                add_scaled(&mut point.rows_mut()[index], -f64::from(is_positive), &solution);
                (own.step, own.length, own.residual) = (solution, 1.0, residual);
                own.forcing = residual.clamp(goal.sqrt(), 0.1);
            }
            if all.iter().all(|own| own.is_done) {
                break;
            }
        }
        Ok(all.into_iter().map(|own| own.residual).collect())
    }

    fn solve_systems(&mut self, y: &Stack, systems: &mut [Option<System>]) -> Result<()> {
        let (mut directions, wanted) =
            (y.zeros_like("d"), Wanted { hessian_product: true, ..Wanted::NOTHING });
        for _ in 0..MOST_PRODUCTS.min(20 * y.row(0).len() + 50) {
            let open = systems
                .iter()
                .zip(directions.rows_mut())
                .filter_map(|(own, row)| Some((own.as_ref().filter(|own| own.is_open())?, row)));
            if open.map(|(own, row)| row.copy_from_slice(&own.direction)).count() == 0 {
                break;
            }
            let products =
                self.pooled([y, &directions], wanted, |_, terms| terms.hessian_product.clone())?;
            for (own, product) in systems.iter_mut().zip(products) {
                own.iter_mut().filter(|own| own.is_open()).for_each(|own| own.advance(&product));
            }
        }
        Ok(())
    }
}

/// H s = g by conjugate gradients, with the diagonal as the preconditioner.
struct System {
    solution: Vec<f64>,
    rest: Vec<f64>,
    direction: Vec<f64>,
    diagonal: Vec<f64>,
    /// The square of the rest, and what it has to fall to.
    square: f64,
    target: f64,
    is_positive: bool,
    is_met: bool,
}

impl System {
    fn new([gradient, diagonal, point]: [&[f64]; 3], forcing: f64, epsilon: f64) -> Self {
        let usable = |entry: &f64| entry.is_normal() && *entry > 0.0;
        let largest = diagonal.iter().copied().filter(usable).reduce(f64::max).unwrap_or(1.0);
        let diagonal = Vec::from_iter(
            diagonal.iter().map(|entry| if usable(entry) { *entry } else { largest }),
        );
        let direction = Vec::from_iter(gradient.iter().zip(&diagonal).map(|(g, d)| g / d));
        let square = dot(gradient, &direction);
        // What rounding leaves of a gradient may lie where H is zero, as along a softmax's intercepts.
        let noise = epsilon * epsilon * weighted_square(point, &diagonal);
        let (solution, rest, target) =
            (vec![0.0; gradient.len()], gradient.to_vec(), noise.max(forcing * forcing * square));
        Self {
            solution,
            rest,
            direction,
            diagonal,
            square,
            target,
            is_positive: square.is_finite(),
            is_met: square <= noise,
        }
    }

    fn is_open(&self) -> bool {
        self.is_positive && !self.is_met
    }

    fn advance(&mut self, product: &[f64]) {
        let length = self.square / dot(&self.direction, product);
        self.is_positive = length.is_finite() && length > 0.0;
        if !self.is_positive {
            return;
        }
        add_scaled(&mut self.solution, length, &self.direction);
        add_scaled(&mut self.rest, -length, product);
        let square: f64 = self.rest.iter().zip(&self.diagonal).map(|(r, d)| r * r / d).sum();
        let kept = square / std::mem::replace(&mut self.square, square);
        for ((direction, r), d) in self.direction.iter_mut().zip(&self.rest).zip(&self.diagonal) {
            *direction = r / d + kept * *direction;
        }
        self.is_met = square <= self.target;
    }
}
