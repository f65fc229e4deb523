//! One agent's labels under a loss, and that loss's derivatives by the rows' outputs.

use std::ops::Range;

use super::blocks::Blocks;
use crate::data::Dataset;
use crate::loss::{Loss, Risks, Stratum};
use crate::real::{BLOCK_ROWS, Block, combine};
use crate::schema::Schema;
use crate::vector::add_scaled;

pub(super) struct Response {
    loss: Loss,
    targets: Vec<f64>,
    weights: Vec<f64>,
    /// The weights include them.
    exposures: Option<Vec<f64>>,
    stratum: Option<Stratum>,
}

/// For each output, its value in each row.
pub(super) type Outputs = Vec<Vec<f64>>;

/// A response at some outputs.
pub(super) struct Fitted<'a> {
    response: &'a Response,
    pub(super) outputs: Outputs,
    pub(super) risks: Option<Risks<'a>>,
}

/// Those of a block of rows, times their weights: one for each output, and one for each pair of outputs.
pub(super) struct Derivatives {
    pub(super) slopes: Vec<Block<f64>>,
    pub(super) curvatures: Vec<Block<f64>>,
    weights: Block<f64>,
}

impl Derivatives {
    /// For each output, each row's weight times the square of its own slope.
    pub(super) fn squares(&self) -> impl Iterator<Item = Block<f64>> {
        let square =
            |slope: f64, weight: f64| if weight > 0.0 { slope * slope / weight } else { 0.0 };
        self.slopes
            .iter()
            .map(move |slopes| std::array::from_fn(|row| square(slopes[row], self.weights[row])))
    }
}

/// Under softmax a row has an output for each class but the first, and its log-odds against the first
/// are `outputs + coupling * their sum`. A ridge on the outputs then treats all classes alike.
fn coupling(outputs: usize) -> f64 {
    let count = outputs as f64;
    if outputs > 1 { ((count + 1.0).sqrt() - 1.0) / count } else { 0.0 }
}

/// Turns a row's outputs into those that a [`Loss`] takes.
pub(super) fn couple(outputs: &mut [f64]) {
    let shift = coupling(outputs.len()) * outputs.iter().sum::<f64>();
    outputs.iter_mut().filter(|_| shift != 0.0).for_each(|output| *output += shift);
}

/// For each class but the first, the share of each output in its log-odds against that.
pub(super) fn odds_of_classes(outputs: usize) -> Vec<Vec<f64>> {
    let row =
        |class: usize| (0..outputs).map(|at| f64::from(at == class) + coupling(outputs)).collect();
    (0..outputs).map(row).collect()
}

/// The reverse of [`couple`].
pub(super) fn uncouple(odds: &mut [f64]) {
    let factor = coupling(odds.len());
    let shift = factor * odds.iter().sum::<f64>() / (1.0 + factor * odds.len() as f64);
    odds.iter_mut().for_each(|odds| *odds -= shift);
}

fn couple_blocks(blocks: &mut [Block<f64>]) {
    if let factor @ f64::MIN_POSITIVE.. = coupling(blocks.len()) {
        let mut sum = [0.0; BLOCK_ROWS];
        blocks.iter().for_each(|block| add_scaled(&mut sum, 1.0, block));
        blocks.iter_mut().for_each(|block| add_scaled(block, factor, &sum));
    }
}

fn block_of(values: &[f64]) -> Block<f64> {
    std::array::from_fn(|row| values.get(row).copied().unwrap_or(0.0))
}

impl Response {
    /// Under the Cox loss the rows are [sorted](Dataset::sort_by_time).
    pub(super) fn new(rows: &Dataset, schema: &Schema) -> Self {
        let encoded = rows.targets().map(|target| schema.encode(target).unwrap_or(f64::NAN));
        let (loss, targets) = (schema.loss, Vec::from_iter(encoded));
        let times = (loss == Loss::Cox).then(|| rows.spans().unwrap_or_default());
        let stratum = times.map(|times| Stratum::new(&times, targets.clone()));
        let exposures = rows.spans().filter(|_| loss == Loss::Poisson);
        Self { loss, targets, weights: rows.weights().collect(), exposures, stratum }
    }

    pub(super) fn at(&self, outputs: Outputs) -> Fitted<'_> {
        let risks = self.stratum.as_ref().map(|stratum| stratum.at(&outputs[0]));
        Fitted { response: self, outputs, risks }
    }

    /// The same where all rows have these outputs.
    pub(super) fn at_constant(&self, outputs: &[f64]) -> Fitted<'_> {
        self.at(outputs.iter().map(|&output| vec![output; self.targets.len()]).collect())
    }
}

impl Fitted<'_> {
    /// Each row's loss with its weight, unless the loss is Cox's.
    fn losses(&self) -> impl Iterator<Item = (f64, f64)> {
        let (Response { loss, targets, weights, .. }, mut own) = (self.response, Vec::new());
        (0..targets.len()).map(move |row| {
            own.clear();
            own.extend(self.outputs.iter().map(|output| output[row]));
            couple(&mut own);
            (loss.value(own.iter().copied(), targets[row]), weights[row])
        })
    }

    /// The sum over the rows.
    pub(super) fn loss(&self) -> f64 {
        let of_rows = || self.losses().map(|(loss, weight)| loss * weight).sum();
        self.risks.as_ref().map_or_else(of_rows, |risks| risks.loss)
    }

    /// The rows whose own class is less likely than all others together.
    pub(super) fn misses(&self) -> f64 {
        let misses = || self.losses().filter(|own| own.0 > std::f64::consts::LN_2).count() as f64;
        if self.response.loss.has_classes() { misses() } else { 0.0 }
    }

    /// Under the Poisson loss, the sums of the squared residual and of the mean, each over 1 + the mean. Their ratio
    /// estimates the dispersion. Without the 1, a single count where next to none is expected would decide that.
    pub(super) fn pearson(&self) -> [f64; 2] {
        let (Response { loss, targets, weights, exposures, .. }, mut sums) =
            (self.response, [0.0; 2]);
        let rows = itertools::izip!(&self.outputs[0], targets, weights).enumerate();
        for (row, (&output, target, weight)) in rows.filter(|_| *loss == Loss::Poisson) {
            let (rate, exposure) =
                (loss.inverse_link(output), exposures.as_ref().map_or(1.0, |all| all[row]));
            add_scaled(
                &mut sums,
                weight / (1.0 + rate * exposure),
                &[exposure * (target - rate) * (target - rate), rate],
            );
        }
        sums
    }

    /// Under the Cox loss the curvatures leave out what rows share: see [`Risks::for_each_mean`].
    pub(super) fn derivatives(&self, rows: Range<usize>) -> Derivatives {
        let Response { loss, targets, weights, .. } = self.response;
        let block = |values: &Vec<f64>| block_of(&values[rows.clone()]);
        if let Some(risks) = &self.risks {
            let (expected, events) = (block(&risks.expected), block(targets));
            let slopes = vec![std::array::from_fn(|row| expected[row] - events[row])];
            return Derivatives { slopes, curvatures: vec![expected], weights: block(weights) };
        }
        let (count, weights) = (self.outputs.len(), block(weights));
        let mut slopes = Vec::from_iter(self.outputs.iter().map(block));
        let mut tangents = vec![[0.0; BLOCK_ROWS]; count * count];
        tangents.iter_mut().step_by(count + 1).for_each(|tangent| *tangent = weights);
        // Coupling is symmetric, so it serves on the way back too.
        tangents.chunks_mut(count).chain([&mut slopes[..]]).for_each(couple_blocks);
        loss.differentiate(&block(targets), &mut slopes, &mut tangents);
        tangents.chunks_mut(count).chain([&mut slopes[..]]).for_each(couple_blocks);
        slopes.iter_mut().for_each(|own| combine(own, &weights, |slope, by| slope * by));
        let pairs = Blocks { outputs: count, inputs: 0 }.pairs();
        Derivatives {
            slopes,
            curvatures: pairs.map(|(one, other)| tangents[one * count + other]).collect(),
            weights,
        }
    }
}
