//! Agreeing on a linear model's features, classes and loss, over the graph's edges.

use std::collections::BTreeSet;

use super::{Schema, outcomes};
use crate::data::{DataError, Kind, MOST_GUESSED_CLASSES, Shard, agree_on_classes, are_classes};
use crate::limits::MAX_CLASSES;
use crate::loss::{Labels, Loss};
use crate::network::Topic;
use crate::problem::ProblemError;
use crate::{Network, Result};

/// Each distinct layout of all agents' rows, with its width.
fn agree_on_layouts(shards: &[Shard], network: &mut Network) -> Result<BTreeSet<(Kind, usize)>> {
    let layouts = |shard: &Shard| {
        let parts = shard.learned_from().into_iter().filter(|part| !part.is_empty());
        parts.map(|part| (part.kind(), part.width())).collect()
    };
    Ok(network.announce(
        Topic::Shapes,
        "the form and width of rows",
        shards.iter().map(layouts).collect(),
        BTreeSet::extend,
    )?)
}

impl Schema {
    pub(in crate::problem) fn agree(
        shards: &[Shard],
        loss: Option<Loss>,
        intercept: bool,
        network: &mut Network,
    ) -> Result<Self> {
        let (found, expected) = (shards.len(), network.hosted().len());
        if found != expected {
            return Err(ProblemError::AgentCount { found, expected }.into());
        }
        let layouts = agree_on_layouts(shards, network)?;
        let Some(&(kind, features)) = layouts.iter().max_by_key(|(_, width)| width) else {
            return Err(DataError::NoRows { role: "training" }.into());
        };
        if features == 0 {
            return Err(DataError::NoFeatures.into());
        }
        let tests = shards.iter().map(|shard| &shard.test).filter(|test| !test.is_empty());
        for (other, width) in
            layouts.iter().copied().chain(tests.map(|test| (test.kind(), test.width())))
        {
            // Sparse rows end at their last non-zero, so only dense ones have a width to compare.
            if other != Kind::Sparse && (other, width) != (kind, features) {
                let (found, expected) = (other.describe(width), kind.describe(features));
                return Err(DataError::UnlikeRows { found, expected }.into());
            }
        }

        let table = shards.first().and_then(|shard| shard.train.encoding()).cloned();
        let first_name = table.as_ref().and_then(|table| table.class_name(0.0));
        let loss = outcomes::loss(loss, table.as_ref())?;
        let most = match (loss.map(Loss::labels), first_name) {
            _ if loss == Some(Loss::Cox) => 0,
            (Some(Labels::Amounts), Some(label)) => {
                return Err(DataError::TextAmount { label: label.to_owned() }.into());
            }
            (Some(Labels::Amounts), None) => 0,
            (None, None) => MOST_GUESSED_CLASSES,
            _ => MAX_CLASSES,
        };
        let targets = agree_on_classes(shards, Shard::learned_from, most, network)?;
        let loss = loss.unwrap_or_else(|| guess_loss(targets.as_deref(), first_name.is_some()));
        let classes = match loss.labels() {
            Labels::Amounts => Vec::new(),
            Labels::TwoClasses | Labels::Classes => targets.ok_or(DataError::TooManyClasses)?,
        };
        let image = if let Kind::Image(size) = kind { Some(size) } else { None };
        // The baseline hazard takes up any constant.
        let (intercept, is_table) = (intercept && loss != Loss::Cox, kind == Kind::Table);
        let is_sparse = layouts.iter().all(|&(kind, _)| kind == Kind::Sparse);
        let schema = Self {
            loss,
            classes,
            features,
            intercept,
            image,
            scaling: None,
            table,
            is_table,
            is_sparse,
        };
        schema.check_classes()?;
        outcomes::check_labels(shards, &schema)?;
        Ok(schema)
    }

    fn check_classes(&self) -> Result<(), DataError> {
        match (self.loss.labels(), self.classes.len()) {
            (_, 1) => Err(DataError::OneClass { label: self.label(self.classes[0]) }),
            (Labels::TwoClasses, classes @ 3..) => Err(DataError::NotTwoClasses { classes }),
            _ => Ok(()),
        }
    }
}

/// `targets` is `None` if there are too many to be classes.
fn guess_loss(targets: Option<&[f64]>, are_named: bool) -> Loss {
    match targets {
        Some([_, _]) => Loss::Logistic,
        _ if are_named => Loss::Softmax,
        Some(few) if are_classes(few) => Loss::Softmax,
        _ => Loss::Squared,
    }
}
