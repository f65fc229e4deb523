//! Scores on held-out rows, and the sums that they are made of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::moments::Moments;
use crate::network::{Network, NetworkError};
use crate::vector::add_scaled;

/// How good a point is on held-out data. A problem fills in what applies to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scores {
    /// The mean loss of a test row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_loss: Option<f64>,
    /// The share of test rows that are classified correctly, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_accuracy: Option<f64>,
    /// Half the width of its 95% confidence interval, where it is a mean over test tasks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_accuracy_margin: Option<f64>,
    /// The mean over the classes of the share of their test rows that are classified correctly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_balanced_accuracy: Option<f64>,
    /// With two classes, the area under the ROC curve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_auc: Option<f64>,
    /// The root mean square error of a regression.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_rmse: Option<f64>,
    /// The share of the test targets' variance that a regression explains.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_r2: Option<f64>,
    /// The mean Poisson deviance of a test row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_deviance: Option<f64>,
    /// Of the pairs of one agent's test rows in which one has the earlier event, the share in which it also
    /// has the higher hazard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_concordance: Option<f64>,
    /// How well the ranking of suspect rows finds the labels that were corrupted on purpose: the
    /// area under the ROC curve.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cleaning_auc: Option<f64>,
    /// Any others, by names that no field of a [`Record`](crate::Record) has.
    #[serde(flatten)]
    pub named: BTreeMap<String, f64>,
}

/// Sums over held-out rows, which the agents add up.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) losses: Moments,
    pub(crate) targets: Moments,
    pub(crate) outputs: Moments,
    /// For each class, and then for all other labels: the rows, and those classified correctly.
    pub(crate) classes: Vec<[f64; 2]>,
    /// Under the Cox loss, the pairs of rows that can be compared, and those that are in order.
    pub(crate) pairs: [f64; 2],
}

impl Tally {
    /// Adds a stratum's pairs. A row is its time, its event and its output.
    pub(crate) fn count_pairs(&mut self, rows: impl Iterator<Item = [f64; 3]>) {
        add_scaled(&mut self.pairs, 1.0, &super::concordance::pairs(rows));
    }

    /// The tally of all agents' test rows.
    pub(crate) fn agree(tallies: Vec<Self>, network: &mut Network) -> Result<Self, NetworkError> {
        const KIND: &str = "test scores";
        if !network.is_masked() {
            return network.merge_openly(KIND, tallies, Self::merge);
        }
        let of_tally = |own: Self| {
            (
                vec![own.losses, own.targets, own.outputs],
                [own.classes, vec![own.pairs]].concat().into_flattened(),
            )
        };
        let (moments, classes) = tallies.into_iter().map(of_tally).unzip();
        let moments = Moments::agree(KIND, moments, network)?;
        let mut classes = network.total(KIND, classes)?.as_chunks().0.to_vec();
        let pairs = classes.pop().unwrap_or_default();
        Ok(Self { losses: moments[0], targets: moments[1], outputs: moments[2], classes, pairs })
    }

    fn merge(&mut self, other: Self) {
        self.losses.merge(other.losses);
        self.targets.merge(other.targets);
        self.outputs.merge(other.outputs);
        add_scaled(&mut self.pairs, 1.0, &other.pairs);
        for (sums, more) in self.classes.iter_mut().zip(other.classes) {
            *sums = [sums[0] + more[0], sums[1] + more[1]];
        }
    }
}
