//! Effects in the columns' own units, as contrasts of a model's weights, and their 95% intervals.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::interval;
use crate::dense;
use crate::schema::Schema;
use crate::vector::{add_scaled, dot};
use crate::{Result, SettingError};

#[derive(Clone, Debug)]
pub struct Effects {
    pub estimates: Vec<Estimate>,
    /// Whether the model has no penalty.
    pub is_plain: bool,
    pub intervals: Option<Intervals>,
    /// The groups that the errors are robust to, if they are.
    pub groups: Option<usize>,
    /// For a plain model of counts, their variance over that which Poisson's has.
    pub dispersion: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intervals {
    /// Wald's, of a model without a penalty.
    Confidence,
    /// Those of the posterior whose prior the penalties stand for.
    Posterior,
}

#[derive(Clone, Debug)]
pub struct Estimate {
    /// A column, `column=category` or `(intercept)`.
    pub term: String,
    /// The category that it is against, or the range that a curve's slope is the mean over.
    pub reference: Option<String>,
    /// With more than two classes, the one whose log-odds against the first it is of.
    pub class: Option<String>,
    /// `None` for a term that the others determine, and that is left out.
    pub estimate: Option<f64>,
    pub standard_error: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub p_value: Option<f64>,
}

impl Estimate {
    pub const INTERCEPT: &str = "(intercept)";
}

/// For some columns, the index of the category that the others are against. It is the first in any other.
#[derive(Clone, Debug, Default)]
pub struct References(BTreeMap<String, usize>);

impl References {
    /// From texts of the form `COLUMN=CATEGORY`.
    pub fn new(given: &[String], schema: &Schema) -> Result<Self, SettingError> {
        let columns = schema.table.iter().flat_map(|table| table.columns());
        let choices = columns.flat_map(|column| {
            (0..)
                .zip(column.categories())
                .map(|(at, category)| (format!("{}={category}", column.name()), column.name(), at))
        });
        let choices = choices.collect_vec();
        let find = |text: &String| {
            let found = choices.iter().find(|choice| choice.0 == *text);
            found.map(|&(_, column, at)| (column.to_owned(), at)).ok_or_else(|| {
                let of_column =
                    choices.iter().filter(|choice| text.starts_with(&format!("{}=", choice.1)));
                let shown = Some(of_column.collect_vec())
                    .filter(|some| !some.is_empty())
                    .unwrap_or(choices.iter().collect());
                match shown.iter().take(20).map(|choice| &choice.0[..]).collect_vec()[..] {
                    [] => SettingError::conflict("‹reference›", "without a column of categories"),
                    ref names => SettingError::unknown("reference", text, names),
                }
            })
        };
        given.iter().map(find).try_collect().map(Self)
    }

    pub(crate) fn of(&self, column: &str) -> usize {
        self.0.get(column).copied().unwrap_or(0)
    }
}

/// An effect, as a weighted sum of one output's weights.
pub(crate) struct Contrast {
    pub(crate) term: String,
    pub(crate) reference: Option<String>,
    /// `None` for a term that is left out.
    pub(crate) shares: Option<Vec<(usize, f64)>>,
}

/// The covariance of the weights: `dispersion * inverse`, or else `inverse * filling * inverse`.
pub(crate) struct Covariance<'a> {
    pub(crate) intervals: Intervals,
    /// That of the Hessian with any penalties, as full rows.
    pub(crate) inverse: &'a [Vec<f64>],
    pub(crate) dispersion: f64,
    /// The degrees of freedom of the dispersion, which are infinite if it is known.
    pub(crate) freedom: f64,
    /// For errors that are robust: a triangle, and the number of groups that it is from.
    pub(crate) filling: Option<(Vec<f64>, f64)>,
}

impl Covariance<'_> {
    fn variance(&self, shares: &[(usize, f64)]) -> f64 {
        let mut solved = vec![0.0; self.inverse.len()];
        shares.iter().for_each(|&(at, share)| add_scaled(&mut solved, share, &self.inverse[at]));
        let Some((filling, _)) = &self.filling else {
            return self.dispersion
                * shares.iter().map(|&(at, share)| share * solved[at]).sum::<f64>();
        };
        let mut product = vec![0.0; solved.len()];
        dense::add_product(filling, &solved, &mut product);
        dot(&solved, &product)
    }
}

impl Effects {
    /// The weights have a row for each output. `odds` has, for each class but the first, the share of each
    /// output in its log-odds against that.
    pub(crate) fn new(
        schema: &Schema,
        contrasts: &[Contrast],
        (weights, odds): (&[f64], &[Vec<f64>]),
        covariance: Option<Covariance<'_>>,
    ) -> Self {
        let groups = covariance.as_ref().and_then(|own| Some(own.filling.as_ref()?.1));
        let freedom = covariance
            .as_ref()
            .map_or(0.0, |own| groups.map_or(own.freedom, |groups| groups - 1.0));
        let (inputs, reach) = (weights.len() / odds.len(), interval::reach(freedom));
        let covariance = covariance.filter(|_| reach.is_some());
        let intervals = covariance.as_ref().map(|own| own.intervals);
        let estimate = |((class, odds), contrast): ((usize, &Vec<f64>), &Contrast)| {
            let shares = contrast.shares.as_ref().map(|shares| {
                let all = odds.iter().enumerate().cartesian_product(shares);
                all.map(|((output, part), (at, share))| (output * inputs + at, part * share))
                    .collect_vec()
            });
            let estimate = shares
                .as_ref()
                .map(|own| own.iter().map(|&(at, share)| share * weights[at]).sum::<f64>());
            let error = shares
                .zip(covariance.as_ref())
                .map(|(shares, own)| own.variance(&shares).max(0.0).sqrt());
            let both = estimate.zip(error);
            Estimate {
                term: contrast.term.clone(),
                reference: contrast.reference.clone(),
                class: (schema.classes.len() > 2).then(|| schema.label(schema.classes[class + 1])),
                estimate,
                standard_error: error,
                interval: both.zip(reach).map(|((estimate, error), reach)| {
                    [-reach, reach].map(|side| estimate + side * error)
                }),
                p_value: both
                    .filter(|_| intervals == Some(Intervals::Confidence))
                    .and_then(|(estimate, error)| interval::p_value(estimate / error, freedom)),
            }
        };
        let estimates =
            odds.iter().enumerate().cartesian_product(contrasts).map(estimate).collect();
        Self {
            estimates,
            is_plain: false,
            intervals,
            groups: groups.map(|groups| groups as usize),
            dispersion: None,
        }
    }
}
