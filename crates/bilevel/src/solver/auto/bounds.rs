//! The problem's bounds on x, and a start within them.

use crate::problem::{Problem, ProblemError};

/// The start and the bounds of the `index`-th hosted agent's x. An entry that starts beyond its bounds
/// says nothing of the problem, so it starts in their middle, where the losses are least flat.
pub(super) fn start_within(
    start: &[f64],
    index: usize,
    problem: &dyn Problem,
) -> Result<(Vec<f64>, Vec<[f64; 2]>), ProblemError> {
    let check = |entry: usize| match problem.bounds(index, entry) {
        [low, high] if low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY => {
            Ok([low, high])
        }
        [low, high] => Err(ProblemError::Bounds { entry, low, high }),
    };
    let bounds = (0..start.len()).map(check).collect::<Result<Vec<_>, _>>()?;
    let inside = |(&x, &[low, high]): (&f64, &[f64; 2])| {
        let middle = low.midpoint(high);
        if (low..=high).contains(&x) || !middle.is_finite() { x.clamp(low, high) } else { middle }
    };
    Ok((start.iter().zip(&bounds).map(inside).collect(), bounds))
}
