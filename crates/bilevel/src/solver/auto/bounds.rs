//! The problem's bounds on x, and a start within them.

use crate::Stack;
use crate::problem::{Problem, ProblemError};

/// The entries of x that are in one place.
pub(super) struct Start {
    pub(super) x: Vec<f64>,
    pub(super) bounds: Vec<[f64; 2]>,
}

/// One for each hosted agent if x is private, and otherwise one for all.
pub(super) fn starts(x: &Stack, problem: &dyn Problem) -> Result<Vec<Start>, ProblemError> {
    let rows = x.rows().iter().take(if x.is_private() { usize::MAX } else { 1 });
    rows.enumerate().map(|(index, row)| start_within(row, index, problem)).collect()
}

/// An entry that starts beyond its bounds says nothing of the problem, so it starts in their middle,
/// where the losses are least flat.
fn start_within(start: &[f64], index: usize, problem: &dyn Problem) -> Result<Start, ProblemError> {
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
    Ok(Start { x: start.iter().zip(&bounds).map(inside).collect(), bounds })
}
