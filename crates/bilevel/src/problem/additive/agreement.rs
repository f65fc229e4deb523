//! Agreeing on each column's line, curve, categories and mark.

use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::cells::{self, Cells};
use super::curve;
use super::knots::{self, Sorted, Spread};
use super::variable::{Centre, Line, Variable};
use crate::data::{DataError, Shard};
use crate::moments::{Moments, ROUNDING};
use crate::real::BLOCK_ROWS;
use crate::schema::Schema;
use crate::vector::dot;
use crate::{Network, Result};

const MOMENTS: &str = "moments of columns";
/// A curve needs so many distinct values, and so many knots.
const FEWEST_VALUES: usize = 8;
const FEWEST_KNOTS: usize = 4;

/// One agent's training rows, by column.
struct Columns {
    sorted: Vec<Sorted>,
    /// The rows that it marks as missing.
    gaps: Vec<f64>,
    /// The fewest rows that it counts together.
    least: usize,
}

impl Columns {
    fn new(Shard { train, guard, .. }: &Shard, reader: &Cells) -> Self {
        let mut values = Vec::from_iter((0..reader.len()).map(|_| Vec::with_capacity(train.len())));
        let (mut gaps, weights) = (vec![0.0; values.len()], train.weights().collect_vec());
        for block in cells::blocks(train.len()) {
            for (cells, values, gaps) in
                izip!(reader.read(train, block.clone()), &mut values, &mut gaps)
            {
                for (cell, &weight) in cells.into_iter().zip(&weights[block.clone()]) {
                    values.extend(cell.is_finite().then_some([cell, weight]));
                    *gaps += weight * f64::from(cell.is_nan());
                }
            }
        }
        // The Hessian's line for a mark is the sum of the rows that have it.
        let fewest = guard.map_or(0.0, |guard| guard.fewest_apart as f64);
        gaps.iter_mut().filter(|rows| **rows < fewest).for_each(|rows| *rows = 0.0);
        let sorted = values.into_par_iter().map(Sorted::new).collect();
        Self { sorted, gaps, least: guard.map_or(1, |guard| guard.min_bin_count) }
    }
}

/// The variables, and for each hosted agent whether it marks each one's missing cells.
pub(super) fn variables(
    shards: &[Shard],
    schema: &Schema,
    rows: f64,
    network: &mut Network,
) -> Result<(Vec<Variable>, Vec<Vec<bool>>)> {
    let (reader, columns) = (Cells::new(schema), cells::columns(schema));
    let each: Vec<_> = shards.par_iter().map(|shard| Columns::new(shard, &reader)).collect();
    let has_term = |at: usize| columns[at].1.len() > 2;
    let moments = |read: &(dyn Fn(usize, f64) -> f64 + Sync), network: &mut Network| {
        let of_column = |(at, sorted): (usize, &Sorted)| match has_term(at) {
            true => Moments::default(),
            false => sorted.moments(|value| read(at, value)),
        };
        let of_agent = |own: &Columns| own.sorted.iter().enumerate().map(of_column).collect();
        Moments::agree(MOMENTS, each.par_iter().map(of_agent).collect(), network)
    };
    let as_given = moments(&|_, value| value, network)?;
    if let Some(at) = as_given.iter().position(|moments| !moments.squares.is_finite()) {
        return Err(DataError::Unscalable { feature: at + 1 }.into());
    }
    let counted = each.iter().map(|own| (&own.sorted[..], own.least)).collect_vec();
    let spreads = knots::agree(&counted, &as_given, network)?;
    let within =
        moments(&|at, value| value.max(spreads[at].limits[0]).min(spreads[at].limits[1]), network)?;

    let variable = |(at, (spread, moments)): (usize, (Spread, Moments))| {
        let (Spread { knots, limits, distinct }, Moments { count, mean, squares }) =
            (spread, moments);
        let deviation = (squares / count).sqrt();
        let line = (deviation > ROUNDING * mean.abs()).then_some(Line { limits, mean, deviation });
        let has_curve = line.is_some()
            && columns[at].1.is_empty()
            && distinct >= FEWEST_VALUES
            && knots.len() >= FEWEST_KNOTS;
        let shares = vec![0.0; if has_term(at) { columns[at].1.len() } else { 0 }];
        Variable { line, knots, curve: has_curve.then(Centre::default), shares, gaps: 0.0 }
    };
    let mut variables = spreads.into_iter().zip(within).enumerate().map(variable).collect_vec();
    centre(&mut variables, &each, rows, network)?;
    Ok((
        variables,
        each.iter().map(|own| own.gaps.iter().map(|&rows| rows > 0.0).collect()).collect(),
    ))
}

/// Fills in the shares of gaps and categories, and the means of curves.
fn centre(
    variables: &mut [Variable],
    each: &[Columns],
    rows: f64,
    network: &mut Network,
) -> Result<()> {
    let of_column = |(variable, (sorted, &gaps)): (&Variable, (&Sorted, &f64))| {
        let (mut present, mut shares, mut centre) =
            (0.0, variable.shares.clone(), Centre::default());
        let (mut values, mut cells, mut weights) =
            (sorted.values().peekable(), [0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
        while values.peek().is_some() {
            weights.fill(0.0);
            for (at, (value, rows)) in values.by_ref().take(BLOCK_ROWS).enumerate() {
                (cells[at], weights[at], present) = (value, rows, present + rows);
                shares.get_mut(value as usize).into_iter().for_each(|share| *share += rows);
            }
            // Its centre is still zero.
            if variable.curve.is_some() {
                let mut columns = [[0.0; BLOCK_ROWS]; curve::COLUMNS];
                variable.write_term(&cells, &mut columns);
                let sums = centre.columns.iter_mut().chain(&mut centre.waves);
                let all = columns.into_iter().chain(variable.factor_values(&cells));
                sums.zip(all).for_each(|(sum, column)| *sum += dot(&column, &weights));
            }
        }
        [&[present, gaps], &centre.columns[..], &centre.waves, &shares].concat()
    };
    let of_agent = |own: &Columns| {
        variables
            .par_iter()
            .zip(own.sorted.par_iter().zip(&own.gaps))
            .flat_map_iter(of_column)
            .collect()
    };
    let mut totals = network.total(MOMENTS, each.par_iter().map(of_agent).collect())?.into_iter();
    for Variable { curve, shares, gaps, .. } in variables {
        let [present, marked] = totals.next_array().unwrap_or_default();
        let mut centre = Centre::default();
        let means = centre.columns.iter_mut().chain(&mut centre.waves).chain(shares);
        means.zip(&mut totals).for_each(|(mean, sum)| *mean = sum / present.max(f64::MIN_POSITIVE));
        (*curve, *gaps) = (curve.and(Some(centre)), marked / rows);
    }
    Ok(())
}
