//! The numbers of a record that reports show, and their spread over seeds.

use bilevel::Record;

use crate::format::{bytes, percent, significant, thousands};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure<'n> {
    Accuracy,
    Balanced,
    Area,
    Rmse,
    Deviance,
    Concordance,
    Explained,
    Cleaning,
    Loss,
    Phi,
    Hypergradient,
    /// A score that a problem has named.
    Named(&'n str),
    Moved,
    Consensus,
    Rounds,
    Bytes,
    Rows,
    Seconds,
}

impl<'n> Measure<'n> {
    pub(super) fn of(self, record: &Record) -> Option<f64> {
        match self {
            Self::Accuracy => record.scores.test_accuracy,
            Self::Balanced => record.scores.test_balanced_accuracy,
            Self::Area => record.scores.test_auc,
            Self::Explained => record.scores.test_r2,
            Self::Rmse => record.scores.test_rmse,
            Self::Deviance => record.scores.test_deviance,
            Self::Concordance => record.scores.test_concordance,
            Self::Cleaning => record.scores.cleaning_auc,
            Self::Loss => Some(record.validation_loss),
            Self::Phi => record.phi,
            Self::Hypergradient => record.hypergradient_norm,
            Self::Named(name) => record.scores.named.get(name).copied(),
            Self::Moved => Some(record.x_moved),
            Self::Consensus => Some(record.consensus_error),
            Self::Rounds => Some(record.rounds as f64),
            Self::Bytes => Some(record.bytes_sent as f64),
            Self::Rows => Some(record.rows_read as f64),
            Self::Seconds => Some(record.solve_seconds),
        }
        .filter(|value| value.is_finite())
    }

    pub(super) fn name(self) -> &'n str {
        match self {
            Self::Accuracy => "test accuracy",
            Self::Balanced => "balanced accuracy",
            Self::Area => "test AUC",
            Self::Explained => "test R²",
            Self::Rmse => "test RMSE",
            Self::Deviance => "test deviance",
            Self::Concordance => "test concordance",
            Self::Cleaning => "cleaning AUC",
            Self::Loss => "validation loss",
            Self::Phi => "Phi",
            Self::Hypergradient => "hypergradient norm",
            Self::Named(name) => name,
            Self::Moved => "x moved",
            Self::Consensus => "consensus error",
            Self::Rounds => "rounds",
            Self::Bytes => "bytes sent",
            Self::Rows => "rows read",
            Self::Seconds => "seconds",
        }
    }

    pub(super) fn show(self, value: f64) -> String {
        match self {
            Self::Accuracy | Self::Balanced => percent(value),
            Self::Area | Self::Concordance | Self::Explained | Self::Cleaning => {
                format!("{value:.4}")
            }
            Self::Rmse | Self::Deviance | Self::Loss | Self::Phi | Self::Named(_) => {
                significant(value, 5)
            }
            Self::Moved | Self::Consensus | Self::Hypergradient | Self::Seconds => {
                significant(value, 3)
            }
            Self::Rounds | Self::Rows => thousands(value.round() as u64),
            Self::Bytes => bytes(value.round() as u64),
        }
    }

    /// `None` if no record has this measure.
    pub(super) fn spread<'a>(
        self,
        records: impl IntoIterator<Item = &'a Record>,
    ) -> Option<Spread> {
        let values: Vec<f64> = records.into_iter().filter_map(|record| self.of(record)).collect();
        let least = values.iter().copied().reduce(f64::min)?;
        let most = values.iter().copied().reduce(f64::max)?;
        let mean = values.iter().map(|value| value / values.len() as f64).sum();
        Some(Spread { least, mean, most })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Spread {
    pub(super) least: f64,
    pub(super) mean: f64,
    pub(super) most: f64,
}
