//! Cox's partial likelihood, with Efron's rule for ties. It is no sum over rows: see [`Stratum`].
//!
//! With r = exp(z), S the sum of r over the rows at risk, and E that over d events at one time, those
//! events cost `sum over l < d of log(S - E l / d)`, less their z. All is computed in shares of S, so
//! nothing overflows however far the outputs lie apart.

use std::ops::Range;

use super::poisson::Poisson;
use super::{Family, Labels, Outputs, Scores, Tally};
use crate::real::{Block, Real};
use crate::vector::add_scaled;

/// A row by itself is a Poisson count of events, whose output includes its log baseline hazard.
pub(super) struct Cox;

impl Family for Cox {
    const LABELS: Labels = Labels::Amounts;

    fn value(outputs: impl Outputs, target: f64) -> f64 {
        Poisson::value(outputs, target)
    }

    #[inline(always)]
    fn differentiate<T: Real>(
        targets: &Block<T>,
        outputs: &mut [Block<T>],
        tangents: &mut [Block<T>],
    ) {
        Poisson::differentiate(targets, outputs, tangents);
    }

    fn curvature(gradient: impl Outputs, target: f64) -> f64 {
        Poisson::curvature(gradient, target)
    }

    fn scores(Tally { pairs: [comparable, concordant], .. }: &Tally) -> Scores {
        let test_concordance = (*comparable > 0.0).then(|| concordant / comparable);
        Scores { test_concordance, ..Scores::default() }
    }
}

/// Rows that share a baseline hazard, from the latest time to the earliest.
pub(crate) struct Stratum {
    /// 1 for an event, and 0 for a row that is censored.
    events: Vec<f64>,
    /// The rows of each distinct time.
    ties: Vec<Range<usize>>,
}

/// A stratum at some outputs.
pub(crate) struct Risks<'a> {
    stratum: &'a Stratum,
    pub(crate) loss: f64,
    /// The events that each row is expected to have. Less those that it has, that is the gradient.
    pub(crate) expected: Vec<f64>,
    /// Each row's share of S at its own time.
    shares: Vec<f64>,
    times: Vec<Time>,
}

struct Time {
    /// The share of S that later rows have.
    later: f64,
    /// With f = l / d, the sums over the events of 1, f and f^2, each over (1 - f E / S)^2.
    squares: [f64; 3],
    /// Those of 1 and f, each over 1 - f E / S.
    hazard: [f64; 2],
}

impl Stratum {
    pub(crate) fn new(times: &[f64], events: Vec<f64>) -> Self {
        let mut end = 0;
        let next = |tied: &[f64]| {
            end += tied.len();
            end - tied.len()..end
        };
        Self { events, ties: times.chunk_by(|one, other| one == other).map(next).collect() }
    }

    pub(crate) fn events(&self) -> &[f64] {
        &self.events
    }

    pub(crate) fn at(&self, outputs: &[f64]) -> Risks<'_> {
        let (mut loss, mut shares) = (0.0, Vec::with_capacity(outputs.len()));
        let mut times = Vec::new();
        // S is `total * exp(largest)`.
        let (mut largest, mut total) = (f64::NEG_INFINITY, 0.0);
        for rows in &self.ties {
            let (own, events) = (&outputs[rows.clone()], &self.events[rows.clone()]);
            let before = largest;
            largest = own.iter().copied().fold(before, f64::max);
            let later = total * (before - largest).exp();
            shares.extend(own.iter().map(|output| (output - largest).exp()));
            total = later + shares[rows.start..].iter().sum::<f64>();
            let (mut count, mut share_of_events) = (0.0, 0.0);
            for (share, output, event) in itertools::izip!(&mut shares[rows.start..], own, events) {
                *share /= total;
                (count, share_of_events) = (count + event, share_of_events + event * *share);
                loss += event * (largest - output);
            }
            let (mut hazard, mut squares) = ([0.0; 2], [0.0; 3]);
            for fraction in (0..count as usize).map(|done| done as f64 / count) {
                let left = 1.0 - fraction * share_of_events;
                loss += (total * left).ln();
                hazard = [hazard[0] + 1.0 / left, hazard[1] + fraction / left];
                let powers = [1.0, fraction, fraction * fraction];
                squares = std::array::from_fn(|at| squares[at] + powers[at] / (left * left));
            }
            times.push(Time { later: later / total, squares, hazard });
        }
        let hazards = Vec::from_iter(times.iter().map(|time| time.hazard));
        let mut risks = Risks { stratum: self, loss, expected: Vec::new(), shares, times };
        risks.expected = risks.accumulate(&hazards);
        risks
    }
}

impl Risks<'_> {
    /// For each row, the sum of its share times an amount, over the times at which it is at risk. An
    /// event loses the second amount of its own time.
    fn accumulate(&self, amounts: &[[f64; 2]]) -> Vec<f64> {
        let (mut sums, mut earlier) = (self.shares.clone(), 0.0);
        for (rows, time, [all, tied]) in
            itertools::izip!(&self.stratum.ties, &self.times, amounts).rev()
        {
            rows.clone()
                .for_each(|row| sums[row] *= earlier + all - self.stratum.events[row] * tied);
            earlier = (earlier + all) * time.later;
        }
        sums
    }

    pub(crate) fn gradient(&self) -> impl Iterator<Item = f64> {
        self.expected.iter().zip(&self.stratum.events).map(|(expected, event)| expected - event)
    }

    /// The Hessian by the outputs times a change of them.
    pub(crate) fn product(&self, change: &[f64]) -> Vec<f64> {
        let mut mean = 0.0;
        let amounts = |(rows, time): (&Range<usize>, &Time)| {
            let [ones, firsts, seconds] = time.squares;
            let mut of_events = 0.0;
            mean *= time.later;
            for row in rows.clone() {
                mean += self.shares[row] * change[row];
                of_events += self.stratum.events[row] * self.shares[row] * change[row];
            }
            [ones * mean - firsts * of_events, firsts * mean - seconds * of_events]
        };
        let amounts = Vec::from_iter(self.stratum.ties.iter().zip(&self.times).map(amounts));
        let terms = itertools::izip!(&self.expected, change, self.accumulate(&amounts));
        terms.map(|(expected, change, shared)| expected * change - shared).collect()
    }

    /// For one feature, what each row adds to the gradient by its weight, apart from what all rows share: the
    /// derivative of that gradient by how much the row counts.
    pub(crate) fn score_residuals(&self, feature: &[f64]) -> Vec<f64> {
        let (mut residuals, mut mean, events) = (self.product(feature), 0.0, &self.stratum.events);
        for (rows, time) in self.stratum.ties.iter().zip(&self.times) {
            let (mut of_events, mut count) = (0.0, 0.0);
            mean *= time.later;
            for row in rows.clone() {
                mean += self.shares[row] * feature[row];
                of_events += events[row] * self.shares[row] * feature[row];
                count += events[row];
            }
            let at_risk =
                (time.hazard[0] * mean - time.hazard[1] * of_events) / f64::max(count, 1.0);
            rows.clone().for_each(|row| residuals[row] -= events[row] * (feature[row] - at_risk));
        }
        residuals
    }

    /// The Hessian by the weights of a linear model is the sum of `expected * a a^T` over the rows, less
    /// that of `weight * m m^T` over the means that this visits. `read` gives the rows in order.
    pub(crate) fn for_each_mean(
        &self,
        width: usize,
        mut read: impl FnMut(usize, &mut [f64]),
        mut visit: impl FnMut(f64, &[f64]),
    ) {
        let [mut mean, mut of_events, mut features] = [(); 3].map(|()| vec![0.0; width]);
        for (rows, time) in self.stratum.ties.iter().zip(&self.times) {
            mean.iter_mut().for_each(|entry| *entry *= time.later);
            of_events.fill(0.0);
            for row in rows.clone() {
                read(row, &mut features);
                add_scaled(&mut mean, self.shares[row], &features);
                add_scaled(&mut of_events, self.stratum.events[row] * self.shares[row], &features);
            }
            // Completing the square leaves two terms, however many events are tied.
            let [ones, firsts, seconds] = time.squares;
            if ones > 0.0 {
                features.copy_from_slice(&mean);
                add_scaled(&mut features, -firsts / ones, &of_events);
                visit(ones, &features);
            }
            if firsts > 0.0 {
                visit(seconds - firsts * firsts / ones, &of_events);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stratum() -> Stratum {
        Stratum::new(&[9.0, 7.0, 7.0, 7.0, 7.0, 4.0, 2.0], vec![0.0, 1.0, 0.0, 1.0, 1.0, 0.0, 1.0])
    }

    #[test]
    fn three_tied_events_cost_what_efron_says() {
        let risks = [1.0, 2.0, 3.0, 4.0, 6.0, 5.0, 7.0_f64];
        // S = 16 and E = 12 at time 7, and S = 28 at time 2.
        let right = (16.0 * 12.0 * 8.0 / (2.0 * 4.0 * 6.0) * 28.0 / 7.0_f64).ln();
        for shift in [0.0, 900.0, -900.0] {
            let loss = stratum().at(&risks.map(|risk| risk.ln() + shift)).loss;
            assert!((loss - right).abs() < 1e-11, "{loss} for {right}");
        }
    }

    #[test]
    fn the_derivatives_are_those_of_the_loss_even_far_apart() {
        const STEP: f64 = 1e-5;
        let (stratum, change) = (stratum(), [0.3, -1.0, 0.4, 2.0, -0.7, 0.1, 0.9]);
        for last in [0.5, 2_000.0] {
            let outputs = [0.2, -0.4, 1.1, 0.0, 0.8, -1.3, last];
            let at = |step: f64| {
                stratum.at(&std::array::from_fn::<_, 7, _>(|row| outputs[row] + step * change[row]))
            };
            let ([ahead, behind], here) = ([STEP, -STEP].map(at), at(0.0));
            let slope: f64 = here.gradient().zip(change).map(|(slope, by)| slope * by).sum();
            assert!((slope - (ahead.loss - behind.loss) / (2.0 * STEP)).abs() < 1e-8);
            let product = here.product(&change);
            for (given, up, down) in itertools::izip!(&product, ahead.gradient(), behind.gradient())
            {
                assert!((given - (up - down) / (2.0 * STEP)).abs() < 1e-8);
            }
            let mut curvature = crate::vector::weighted_square(&change, &here.expected);
            let read = |row: usize, feature: &mut [f64]| feature[0] = change[row];
            here.for_each_mean(1, read, |weight, mean| curvature -= weight * mean[0] * mean[0]);
            assert!((curvature - crate::vector::dot(&product, &change)).abs() < 1e-12);
        }
    }
}
