//! Tests a problem's derivatives against finite differences of its losses.

use rand::RngExt;

use super::{Problem, ProblemError, Query, Sample, Terms, Wanted, starting_stacks};
use crate::Stack;
use crate::random::{Purpose, stream};
use crate::vector::{dot, norm};

/// Central differences in f64 are most accurate near the cube root of the machine's epsilon.
const STEP: f64 = 1e-5;
const TOLERANCE: f64 = 1e-6;
/// The relative rounding error that is allowed for in a value before it is differenced.
const ROUNDING: f64 = 1e-14;

/// Compares every derivative with finite differences, near the starting point and on all rows.
///
/// The error names the first term that is wrong. The problem must compute in `f64`.
pub fn check_derivatives(problem: &mut dyn Problem) -> Result<(), ProblemError> {
    let (start_x, start_y) = starting_stacks(problem, 0)?;
    let (dx, dy) = (random_like(&start_x, 0), random_like(&start_y, 1));
    let x = moved(&start_x, &random_like(&start_x, 2), 0.1);
    let y = moved(&start_y, &random_like(&start_y, 3), 0.1);
    let v = random_like(&start_y, 4);

    let tasks: Vec<usize> = (0..problem.hints().tasks).collect();
    let mut evaluate = |x: &Stack, y: &Stack| -> Result<Vec<Terms>, ProblemError> {
        let wanted = Wanted { inner_loss: true, outer_loss: true, ..Wanted::DIRECTIONS };
        let mut terms = Terms::for_agents(x, y);
        let query = Query { x, y, v: &v, wanted, sample: Sample::FULL, tasks: &tasks };
        problem.evaluate(&query, &mut terms)?;
        for (agent, terms) in terms.iter().enumerate() {
            terms.check_lengths(agent, x.row(agent).len(), y.row(agent).len())?;
        }
        Ok(terms)
    };
    let here = evaluate(&x, &y)?;
    let along_x = [evaluate(&moved(&x, &dx, STEP), &y)?, evaluate(&moved(&x, &dx, -STEP), &y)?];
    let along_y = [evaluate(&x, &moved(&y, &dy, STEP))?, evaluate(&x, &moved(&y, &dy, -STEP))?];

    for (agent, terms) in here.iter().enumerate() {
        let inner_loss = |terms: &Terms| terms.inner_loss;
        let outer_loss = |terms: &Terms| terms.outer_loss;
        let slope = |terms: &Terms| dot(&terms.inner_gradient, v.row(agent));
        let compare = |term, gradient: &[f64], by_x: bool, value: &dyn Fn(&Terms) -> f64| {
            let (direction, [ahead, behind]) = if by_x { (&dx, &along_x) } else { (&dy, &along_y) };
            let given = dot(gradient, direction.row(agent));
            let measured = (value(&ahead[agent]) - value(&behind[agent])) / (2.0 * STEP);
            let allowed = TOLERANCE * norm(gradient) + ROUNDING * value(terms).abs() / STEP;
            if (given - measured).abs() <= allowed {
                return Ok(());
            }
            Err(ProblemError::WrongDerivative { agent, term, given, measured })
        };
        compare("the inner gradient", &terms.inner_gradient, false, &inner_loss)?;
        compare("the outer gradient by x", &terms.outer_gradient_x, true, &outer_loss)?;
        compare("the outer gradient by y", &terms.outer_gradient_y, false, &outer_loss)?;
        compare("the product H v", &terms.hessian_product, false, &slope)?;
        compare("the product J v", &terms.mixed_product, true, &slope)?;
    }
    Ok(())
}

fn random_like(shape: &Stack, call: u64) -> Stack {
    let mut stack = shape.clone();
    stack.for_each_row(&|agent, row| {
        let mut rng = stream(0, Purpose::Probe, agent, call);
        row.fill_with(|| rng.random_range(-1.0..1.0));
    });
    stack
}

fn moved(point: &Stack, direction: &Stack, length: f64) -> Stack {
    let mut point = point.clone();
    point.descend(direction, |_| -length);
    point
}
