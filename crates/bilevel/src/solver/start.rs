//! The point that the self-tuning methods start from, and the bounds on x. Agents agree on both.

use serde::{Deserialize, Serialize};

use super::Triple;
use crate::fingerprint::fingerprint;
use crate::network::{NetworkError, Topic};
use crate::problem::{Problem, ProblemError};
use crate::{Network, Result, Stack};

/// The entries of x that are in one place: all of a shared x, or one agent's of a private one.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Start {
    pub(super) x: Vec<f64>,
    pub(super) bounds: Vec<[f64; 2]>,
}

/// Gives all agents one y and any shared x, midway between their least and greatest or under
/// masks their mean, and that x the bounds of them all.
/// There is a start for each hosted agent if x is private, and otherwise one.
pub(crate) fn agree(
    at: &mut Triple,
    problem: &dyn Problem,
    network: &mut Network,
) -> Result<Vec<Start>> {
    let own = |(index, x): (usize, &Vec<f64>)| {
        (0..x.len()).map(|entry| checked(entry, problem.bounds(index, entry))).collect()
    };
    let mut bounds: Vec<Vec<_>> =
        at.x.rows().iter().enumerate().map(own).collect::<Result<_, _>>()?;
    if !at.x.is_private() {
        centre(&mut at.x, network)?;
        let common = common_bounds(bounds, network)?;
        common.iter().enumerate().try_for_each(|(entry, &own)| checked(entry, own).map(drop))?;
        bounds = vec![common];
    }
    // The blocks of tasks are solved anew for each batch.
    if problem.hints().tasks == 0 && !at.y.is_private() {
        centre(&mut at.y, network)?;
    }
    let start = |(x, bounds): (&Vec<f64>, Vec<[f64; 2]>)| Start {
        x: x.iter().zip(&bounds).map(|(&x, &bounds)| inside(x, bounds)).collect(),
        bounds,
    };
    Ok(at.x.rows().iter().zip(bounds).map(start).collect())
}

fn common_bounds(
    mut bounds: Vec<Vec<[f64; 2]>>,
    network: &mut Network,
) -> Result<Vec<[f64; 2]>, NetworkError> {
    if !network.is_masked() {
        return network.merge_entries_openly("bounds", bounds, |all, [low, high]| {
            *all = [all[0].max(low), all[1].min(high)];
        });
    }
    // Those of the built-in problems follow from totals, so all agents have the same.
    let digest = |own: &Vec<[f64; 2]>| Some(fingerprint(own));
    let common = network.announce(
        Topic::Shapes,
        "a hash of the bounds on x",
        bounds.iter().map(digest).collect(),
        |all, other| {
            *all = other.filter(|_| *all == other);
        },
    )?;
    common
        .map(|_| bounds.swap_remove(0))
        .ok_or(NetworkError::Unmasked { kind: "bounds that differ" })
}

fn centre(stack: &mut Stack, network: &mut Network) -> Result<(), NetworkError> {
    const KIND: &str = "the start";
    if stack.is_common() && network.is_local() && !network.is_masked() {
        return Ok(());
    } else if network.is_masked() {
        stack.fill_rows(&network.mean(KIND, stack.rows())?);
        return Ok(());
    }
    let ranges = stack.rows().iter().map(|row| row.iter().map(|&entry| [entry; 2]).collect());
    let ranges = network.merge_entries_openly(KIND, ranges.collect(), |all, [least, most]| {
        *all = [all[0].min(least), all[1].max(most)];
    })?;
    stack.fill_rows(&Vec::from_iter(ranges.iter().map(|[least, most]| least.midpoint(*most))));
    Ok(())
}

fn checked(entry: usize, [low, high]: [f64; 2]) -> Result<[f64; 2], ProblemError> {
    let is_sound = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
    if is_sound { Ok([low, high]) } else { Err(ProblemError::Bounds { entry, low, high }) }
}

/// An entry that starts beyond its bounds says nothing of the problem, so it starts in their middle,
/// where the losses are least flat.
fn inside(x: f64, [low, high]: [f64; 2]) -> f64 {
    let middle = low.midpoint(high);
    if (low..=high).contains(&x) || !middle.is_finite() { x.clamp(low, high) } else { middle }
}
