//! Scoring the agents' mean. It is off the clock, and never alters a solver's state.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use super::{Outcome, Record, Status};
use crate::network::NetworkError;
use crate::problem::Wanted;
use crate::solver::{Oracle, Scope, Triple, exact};
use crate::vector::{add_scaled, dot, norm};
use crate::{Network, Result, Stack};

/// The agents' mean at one iteration, and its record.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Scored {
    pub(super) record: Record,
    pub(super) x: Vec<f64>,
    pub(super) y: Vec<f64>,
}

impl Scored {
    /// With the rounds, bytes and rows so far.
    pub(super) fn with_costs(mut self, oracle: &Oracle<'_>, network: &mut Network) -> Result<Self> {
        // One agent speaks for the counts of its process.
        let mut counts = vec![[0.0; 2]; network.hosted().len()];
        counts[0] = [network.bytes_sent(), oracle.rows_read()].map(|count| count as f64);
        let Record { rounds, bytes_sent, rows_read, .. } = &mut self.record;
        [*bytes_sent, *rows_read] = network.sum("costs", counts)?.map(|count| count as u64);
        *rounds = network.rounds();
        Ok(self)
    }

    pub(super) fn into_outcome(self, status: Status, history: &[Record]) -> Outcome {
        let Self { record: last, x, y } = self;
        let earlier = history.iter().filter(|record| record.rounds < last.rounds);
        let history = earlier.chain([&last]).cloned().collect();
        Outcome { status, divergence: None, method: None, certificate: None, x, y, last, history }
    }
}

pub(super) struct Scorer {
    every: Option<NonZeroU64>,
    has_tasks: bool,
    is_exact: bool,
    start_x: Stack,
    /// Whether the problem's own scores wait for the last record.
    pub(super) is_brief: bool,
    /// The point that was scored last.
    mean: Triple,
}

impl Scorer {
    pub(super) fn new(
        start: &Triple,
        every: Option<NonZeroU64>,
        has_tasks: bool,
        is_exact: bool,
    ) -> Self {
        Self {
            every,
            has_tasks,
            is_exact,
            is_brief: false,
            start_x: start.x.clone(),
            mean: start.clone(),
        }
    }

    /// Whether a round on the schedule has passed since the last scoring. The schedule ignores the
    /// budget, so a run that is continued has the history of an unbroken one.
    pub(super) fn is_due(&self, last: &Record, rounds: u64, iterations: u64) -> bool {
        let (then, now, spacing) = match self.every {
            Some(every) => (last.rounds, rounds, every.get()),
            // New tasks must be solved to be scored, which costs as much as many iterations.
            None if self.has_tasks => {
                (last.iterations, iterations, 10_u64.pow(last.iterations.max(100).ilog10()))
            }
            None => (last.rounds, rounds, default_spacing(last.rounds)),
        };
        now / spacing > then / spacing
    }

    /// Its record has all but the iterations and the time.
    pub(super) fn score(
        &mut self,
        [x, y]: &[Stack; 2],
        oracle: &mut Oracle<'_>,
        network: &mut Network,
    ) -> Result<Scored> {
        let mean = &mut self.mean;
        let apart = centre(x, &mut mean.x, Network::mean_of_finite, network)?;
        let apart = apart.hypot(centre(y, &mut mean.y, Network::mean_of_finite, network)?);

        let wanted = Wanted { outer_loss: true, is_scoring: true, ..Wanted::NOTHING };
        let terms = oracle.measure(mean.each(), wanted, Scope::Recent)?.iter();
        let losses =
            Stack::new("the validation loss", terms.map(|terms| vec![terms.outer_loss]).collect());
        network.inspect(&losses, network.rounds());

        let moves = mean.x.iter().flatten().zip(self.start_x.iter().flatten());
        let moved = moves.fold(0.0, |most, (now, start)| (now - start).abs().max(most));
        // All agents know the mean of a shared x, and masks would only blur how far it has moved.
        let [x_moved] = match network.is_masked() && !x.is_private() {
            true => [moved],
            false => {
                network.largest("how far x has moved", vec![[moved]; network.hosted().len()])?
            }
        };
        let [phi, hypergradient_norm] =
            if self.is_exact { exact_scores(mean, oracle, network)? } else { [None; 2] };
        let mut record = Record {
            phi,
            hypergradient_norm,
            validation_loss: network.mean("the validation loss", losses.rows())?[0],
            consensus_error: apart,
            x_moved,
            ..Record::default()
        };
        if !self.is_brief {
            record.scores = oracle.problem.score(&mean.x, &mean.y, network)?;
        }
        let [x, y] = [&mean.x, &mean.y]
            .map(|own| if own.is_private() { own.rows().concat() } else { own.row(0).to_vec() });
        Scored { record, x, y }.with_costs(oracle, network)
    }

    /// Gives the latest record any scores that have waited.
    pub(super) fn complete(
        &self,
        latest: &mut Record,
        oracle: &mut Oracle<'_>,
        network: &mut Network,
    ) -> Result<()> {
        if self.is_brief {
            latest.scores = oracle.problem.score(&self.mean.x, &self.mean.y, network)?;
        }
        Ok(())
    }
}

/// Phi and the norm of its gradient, if all agents can solve for y and v to half their digits.
fn exact_scores(
    mean: &Triple,
    oracle: &mut Oracle<'_>,
    network: &mut Network,
) -> Result<[Option<f64>; 2]> {
    const KIND: &str = "exact scores";
    let (mut at, is_shared) = (mean.clone(), !mean.y.is_private());
    let mut pool = |rows: &mut Vec<Vec<f64>>| {
        if is_shared {
            let common = network.mean(KIND, rows)?;
            rows.fill(common);
        }
        Ok(())
    };
    let solved = exact::solve(&mut at, oracle, &mut pool, &mut 0)?;
    let most = oracle.problem.hints().epsilon.sqrt();
    let each = solved
        .iter()
        .map(|own| [own.phi, f64::from(!own.residuals.iter().all(|&residual| residual <= most))]);
    let [phi, unsolved] = network.sum(KIND, each)?;
    let mut gx = at.x;
    gx.for_each_row(&|index, row| {
        row.copy_from_slice(&solved[index].pull);
        add_scaled(row, -1.0, &solved[index].push);
    });
    let scores = [phi / network.graph().agents() as f64, norm_of_mean(&gx, network)?];
    Ok(scores.map(|score| Some(score).filter(|score| unsolved == 0.0 && score.is_finite())))
}

/// 1 up to round 20, then 2 up to 50, 5 up to 100, 10 up to 200, and so on.
fn default_spacing(round: u64) -> u64 {
    let unit = 10_u64.pow(round.max(10).ilog10() - 1);
    unit * match round / unit {
        ..20 => 1,
        20..50 => 2,
        _ => 5,
    }
}

/// Fills every row of `mean` with the agents' mean of `stack`, and returns their root mean square
/// distance from it. A private stack is its own mean.
pub(super) fn centre(
    stack: &Stack,
    mean: &mut Stack,
    average: impl Fn(&mut Network, &'static str, &Stack) -> Result<Vec<f64>, NetworkError>,
    network: &mut Network,
) -> Result<f64> {
    if stack.is_private() {
        mean.copy_from(stack);
        return Ok(0.0);
    }
    let centre = average(network, "the mean of the iterates", stack)?;
    mean.fill_rows(&centre);
    let squared =
        |row: &[f64]| [row.iter().zip(&centre).map(|(entry, mean)| (entry - mean).powi(2)).sum()];
    let each = match stack.is_common() {
        true => vec![squared(stack.row(0)); stack.agents()],
        false => stack.iter().map(squared).collect(),
    };
    let [total] = network.sum("the consensus error", each)?;
    Ok((total / network.graph().agents() as f64).sqrt())
}

pub(super) fn norm_of_mean(direction: &Stack, network: &mut Network) -> Result<f64> {
    const KIND: &str = "the mean of a direction";
    if !direction.is_private() {
        return Ok(norm(&network.mean(KIND, direction.rows())?));
    }
    let [total] = network.sum(KIND, direction.rows().iter().map(|row| [dot(row, row)]))?;
    Ok(total.sqrt() / network.graph().agents() as f64)
}
