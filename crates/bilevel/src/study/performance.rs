//! How a model does on held-out rows: over all agents, at one site, and there beside another model.

use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::bins::{self, Bin};
use super::measures::{HeldOut, Measured};
use super::{Case, Measure, interval};
use crate::loss::sigmoid;
use crate::schema::Schema;
use crate::{Graph, Network, Result};

const MOST_CALIBRATION_BINS: usize = 10;
const ROWS_IN_A_CALIBRATION_BIN: usize = 20;
const MOST_CUTS: usize = 200;
/// With more classes there is no table of confusion.
const MOST_CONFUSED_CLASSES: usize = 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Performance {
    pub rows: usize,
    pub scores: Vec<Score>,
    pub calibration: Vec<Calibration>,
    /// With two classes, the ROC curve from the highest threshold to the lowest.
    pub cuts: Vec<Cut>,
    /// For each class, its rows that are taken for each class.
    pub confusion: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Score {
    pub measure: Measure,
    pub estimate: f64,
    pub standard_error: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

/// Rows with similar predictions. The interval is that of their observed mean, as if they were independent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Calibration {
    pub rows: usize,
    pub predicted: f64,
    pub observed: f64,
    pub interval: Option<[f64; 2]>,
}

/// What comes of taking rows for the second class if its probability is above a threshold.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    pub threshold: f64,
    pub sensitivity: f64,
    pub specificity: f64,
}

/// How much better the joint model is than a site's own. It is negative if that is the better.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Gain {
    pub measure: Measure,
    pub joint: f64,
    pub alone: f64,
    pub gain: f64,
    pub standard_error: Option<f64>,
    pub interval: Option<[f64; 2]>,
}

fn lone_network() -> Result<Network> {
    Ok(Network::local(Graph::from_edges(1, &[])?))
}

/// Without the rows of a class that the schema lacks.
fn known(cases: &[Case], schema: &Schema) -> Vec<Case> {
    cases.iter().copied().filter(|case| is_known(case, schema)).collect()
}

fn is_known(case: &Case, schema: &Schema) -> bool {
    schema.encode(case.label).is_some()
}

impl Performance {
    /// Over all agents, whose rows are in the order of their folds. Scores are counted in
    /// [groups](super::least_in_a_group) of any `least`. `None` if there are no rows. All processes must make this call together.
    pub fn of_all(
        each: &[Vec<Case>],
        schema: &Schema,
        folds: u32,
        least: Option<usize>,
        wants_curves: bool,
        network: &mut Network,
    ) -> Result<Option<Self>> {
        let each: Vec<_> = each.par_iter().map(|own| known(own, schema)).collect();
        Self::agree(&each, schema, (folds, least), wants_curves, network)
    }

    /// On one agent's rows, of which nothing is sent.
    pub fn of_site(cases: &[Case], schema: &Schema) -> Result<Option<Self>> {
        Self::agree(
            &[known(cases, schema)],
            schema,
            (folds_in(cases), None),
            true,
            &mut lone_network()?,
        )
    }

    /// The same with only the number of rows.
    pub fn counted(cases: &[Case], schema: &Schema) -> Option<Self> {
        let (scores, calibration, cuts, confusion) = Default::default();
        Some(Self {
            rows: cases.iter().filter(|case| is_known(case, schema)).count(),
            scores,
            calibration,
            cuts,
            confusion,
        })
        .filter(|own| own.rows > 0)
    }

    fn agree(
        each: &[Vec<Case>],
        schema: &Schema,
        counting: (u32, Option<usize>),
        wants_curves: bool,
        network: &mut Network,
    ) -> Result<Option<Self>> {
        let wants_bins = wants_curves || Measure::of(schema).contains(&Measure::Auc);
        let Some(rows) = HeldOut::agree(each, schema, counting, wants_bins, network)? else {
            return Ok(None);
        };
        let measured = Measure::of(schema).iter().map(|&measure| rows.measure(measure, network));
        let measured: Vec<_> = measured.flatten_ok().try_collect()?;
        let errors = rows.errors(&measured, network)?;
        let score = |(at, own): (usize, &Measured)| Score {
            measure: own.measure,
            estimate: own.value,
            standard_error: errors.as_ref().map(|(errors, _)| errors[at]),
            interval: errors.as_ref().and_then(|(errors, reach)| own.interval(errors[at], *reach)),
        };
        let count = rows.scores.count as usize;
        let coarse = bins::merged(
            &rows.bins,
            (count / ROWS_IN_A_CALIBRATION_BIN).clamp(1, MOST_CALIBRATION_BINS),
        );
        Ok(Some(Self {
            rows: count,
            scores: measured.iter().enumerate().map(score).collect(),
            calibration: coarse.iter().map(|bin| Calibration::of(bin, schema)).collect(),
            cuts: if schema.classes.len() == 2 {
                cuts(&bins::merged(&rows.bins, MOST_CUTS))
            } else {
                Vec::new()
            },
            confusion: confusion(&rows, network)?,
        }))
    }

    pub fn score(&self, measure: Measure) -> Option<&Score> {
        self.scores.iter().find(|score| score.measure == measure)
    }
}

fn folds_in(cases: &[Case]) -> u32 {
    cases.last().map_or(1, |case| case.fold + 1)
}

impl Calibration {
    fn of(&Bin { sums: [rows, expected, observed, squares], .. }: &Bin, schema: &Schema) -> Self {
        let (predicted, observed) = (expected / rows, observed / rows);
        let interval = match schema.loss.has_classes() {
            true => interval::reach(f64::INFINITY)
                .map(|reach| interval::of_share(observed, rows, reach)),
            false => interval::reach(rows - 1.0).map(|reach| {
                let variance =
                    (squares / rows - (observed - predicted).powi(2)).max(0.0) / (rows - 1.0);
                [-reach, reach].map(|side| observed + side * variance.sqrt())
            }),
        };
        Self { rows: rows as usize, predicted, observed, interval }
    }
}

fn cuts(bins: &[Bin]) -> Vec<Cut> {
    let [negatives, positives] =
        [0, 1].map(|class| bins.iter().map(|bin| bin.classes()[class]).sum::<f64>());
    let mut above = [0.0; 2];
    let cut = |bin: &Bin| {
        let (sensitivity, specificity) = (above[1] / positives, 1.0 - above[0] / negatives);
        crate::vector::add_scaled(&mut above, 1.0, &bin.classes());
        Cut { threshold: sigmoid(bin.top), sensitivity, specificity }
    };
    let lowest = Cut { threshold: 0.0, sensitivity: 1.0, specificity: 0.0 };
    bins.iter().rev().map(cut).chain([lowest]).filter(|_| negatives * positives > 0.0).collect()
}

fn confusion(
    HeldOut { each, schema, .. }: &HeldOut<'_>,
    network: &mut Network,
) -> Result<Vec<Vec<usize>>> {
    let classes @ 2..=MOST_CONFUSED_CLASSES = schema.classes.len() else { return Ok(Vec::new()) };
    let of_agent = |own: &Vec<Case>| {
        let mut counts = vec![0.0; classes * classes];
        for (label, guess) in
            own.iter().filter_map(|case| schema.encode(case.label).zip(schema.encode(case.guess)))
        {
            counts[label as usize * classes + guess as usize] += 1.0;
        }
        counts
    };
    let counts = network.total("held-out scores", each.iter().map(of_agent).collect())?;
    Ok(counts
        .chunks(classes)
        .map(|row| row.iter().map(|&count| count as usize).collect())
        .collect())
}

impl Gain {
    /// From what the two models make of the same rows, in the same order. The first measure is the one to judge by.
    pub fn of(joint: &[Case], alone: &[Case], schema: &Schema) -> Result<Vec<Self>> {
        let measures: &[Measure] = match Measure::of(schema) {
            [Measure::Auc, ..] => &[Measure::Brier, Measure::Auc],
            others => &others[..1],
        };
        let (network, counting) = (&mut lone_network()?, (folds_in(joint), None));
        let [joint, alone] = [joint, alone].map(|cases| [known(cases, schema)]);
        let wants_bins = measures.contains(&Measure::Auc);
        let joint = HeldOut::agree(&joint, schema, counting, wants_bins, network)?;
        let Some((joint, alone)) =
            joint.zip(HeldOut::agree(&alone, schema, counting, wants_bins, network)?)
        else {
            return Ok(Vec::new());
        };
        let mut gains = Vec::new();
        for &measure in measures {
            let both = joint.measure(measure, network)?.zip(alone.measure(measure, network)?);
            let Some((one, other)) = both else { continue };
            let (of_joint, difference) = (one.value, [one.against(&other)]);
            let (errors, gain) = (joint.errors(&difference, network)?, difference[0].value);
            gains.push(Self {
                measure,
                joint: of_joint,
                alone: other.value,
                gain,
                standard_error: errors.as_ref().map(|(errors, _)| errors[0]),
                interval: errors
                    .map(|(errors, reach)| [-reach, reach].map(|side| gain + side * errors[0])),
            });
        }
        Ok(gains)
    }
}
