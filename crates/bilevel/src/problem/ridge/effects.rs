//! The effects of a linear model: Wald's intervals if it is plain, and else those of its posterior.

use itertools::Itertools;

use super::likelihood::SecondOrder;
use super::plain::{Plain, are_first_categories};
use super::{Ridge, Tables};
use crate::dense::{self, triangle};
use crate::loss::Loss;
use crate::problem::ProblemError;
use crate::problem::response::odds_of_classes;
use crate::study::effects::{Contrast, Covariance};
use crate::study::{Effects, Estimate, Intervals, References};
use crate::vector::largest;
use crate::{Network, Result};

const KIND: &str = "sums for standard errors";
/// A plain fit has run off if this little of the curvature is left along a step that is still this large.
const FLAT: f64 = 1e-4;
const UNSETTLED: f64 = 1e-5;
/// The terms that such a step moves by this share of the most are named.
const NAMED_SHARE: f64 = 0.1;

impl Ridge {
    /// `rows` is how many the training rows count as, and `weight` what their mean loss is over.
    pub(in crate::problem) fn effects(
        &self,
        tables: &Tables,
        [x, y]: [&[f64]; 2],
        (is_solved, references): (bool, &References),
        [rows, weight]: [f64; 2],
        network: &mut Network,
    ) -> Result<Effects> {
        let (weights, odds) = (tables.to_weights(y), odds_of_classes(tables.blocks.outputs));
        let effects = |is_kept: &[bool], covariance: Option<Covariance<'_>>| {
            let contrasts = contrasts(tables, is_kept, references);
            let effects = Effects::new(&tables.schema, &contrasts, (&weights, &odds), covariance);
            Effects { is_plain: self.plain.is_some(), ..effects }
        };
        let all_kept = vec![true; self.inputs];
        if !is_solved && self.plain.is_none() {
            return Ok(effects(&all_kept, None));
        }
        let total = network.total(KIND, tables.second_orders(&weights))?;
        let here = tables.second_order(&total);
        let mut penalties = vec![0.0; self.inputs];
        let (is_kept, inverse) = match &self.plain {
            Some(plain) => self.plain_inverse(plain, tables, &here, network)?,
            None => {
                self.write_penalties(x, &mut penalties);
                penalties.iter_mut().for_each(|penalty| *penalty *= weight);
                let (factor, _) = dense::damped_factor(weights.len(), f64::EPSILON, |matrix| {
                    *matrix = here.hessian.to_vec();
                    add_to_diagonal(matrix, weights.len(), 1.0, &penalties);
                });
                (all_kept, dense::inverse(&factor, weights.len()))
            }
        };
        if !is_solved {
            return Ok(effects(&is_kept, None));
        }

        // What the penalty leaves of each weight's degree of freedom.
        let of_weight = |at: usize| {
            f64::from(is_kept[at % self.inputs]) - penalties[at % self.inputs] * inverse[at][at]
        };
        let residual_freedom = rows - (0..weights.len()).map(of_weight).sum::<f64>();
        let of_counts = (self.loss == Loss::Poisson)
            .then(|| here.pearson[0] / here.pearson[1] * rows / residual_freedom);
        let (dispersion, freedom) = match (self.loss, &self.plain) {
            (Loss::Squared, _) => (2.0 * here.loss / residual_freedom, residual_freedom),
            (_, Some(_)) => (1.0, f64::INFINITY),
            (_, None) => (
                of_counts.filter(|own| own.is_finite()).map_or(1.0, |own| own.max(1.0)),
                f64::INFINITY,
            ),
        };
        let squares = tables.squares_of_groups(&weights).transpose()?;
        let filling =
            squares.map(|each| network.total(KIND, each)).transpose()?.map(|mut filling| {
                let groups = filling.pop().unwrap_or_default();
                let correction = groups / (groups - 1.0) * (rows - 1.0) / residual_freedom;
                filling.iter_mut().for_each(|entry| *entry *= correction);
                add_to_diagonal(&mut filling, weights.len(), dispersion, &penalties);
                (filling, groups)
            });
        let intervals =
            if self.plain.is_some() { Intervals::Confidence } else { Intervals::Posterior };
        let covariance = Covariance { intervals, inverse: &inverse, dispersion, freedom, filling };
        let effects = effects(&is_kept, Some(covariance).filter(|_| residual_freedom >= 1.0));
        Ok(Effects { dispersion: of_counts.filter(|_| self.plain.is_some()), ..effects })
    }

    /// Whether each input is kept, and the inverse Hessian, which is zero for the others.
    fn plain_inverse(
        &self,
        plain: &Plain,
        tables: &Tables,
        here: &SecondOrder<'_>,
        network: &mut Network,
    ) -> Result<(Vec<bool>, Vec<Vec<f64>>)> {
        let start = network.total(KIND, tables.second_orders(&tables.to_weights(&self.start)))?;
        let gauge = plain.gauge(tables, &tables.second_order(&start));
        let step = match plain.step(&gauge, here) {
            Some(step) if step.curving > FLAT || step.size < UNSETTLED => step,
            runaway => {
                let terms =
                    runaway.map(|step| moved_terms(tables, &step.change)).unwrap_or_default();
                return Err(ProblemError::Separated { terms }.into());
            }
        };
        let mut inverse = vec![vec![0.0; tables.blocks.order()]; tables.blocks.order()];
        for (&i, row) in gauge.free.iter().zip(dense::inverse(&step.factor, gauge.free.len())) {
            gauge.free.iter().zip(row).for_each(|(&j, entry)| inverse[i][j] = entry);
        }
        Ok(((0..self.inputs).map(|input| gauge.inputs.contains(&input)).collect(), inverse))
    }
}

/// The penalties are those of one output, and repeat.
fn add_to_diagonal(matrix: &mut [f64], order: usize, factor: f64, penalties: &[f64]) {
    (1..=order)
        .zip(penalties.iter().cycle())
        .for_each(|(rows, penalty)| matrix[triangle(rows) - 1] += factor * penalty);
}

/// Each column's name, its categories and its first feature.
fn columns(Tables { schema, .. }: &Tables) -> Vec<(String, &[String], usize)> {
    let Some(table) = schema.table.as_ref().filter(|table| !table.is_sparse()) else {
        return schema.feature_names().zip(0..).map(|(name, at)| (name, &[][..], at)).collect();
    };
    let firsts = table
        .columns()
        .iter()
        .scan(0, |end, column| Some(std::mem::replace(end, *end + column.features())));
    table
        .columns()
        .iter()
        .zip(firsts)
        .map(|(column, first)| (column.name().to_owned(), column.categories(), first))
        .collect()
}

fn contrasts(tables: &Tables, is_kept: &[bool], references: &References) -> Vec<Contrast> {
    let (Tables { schema, centres, factors, .. }, are_first) =
        (tables, are_first_categories(tables));
    let is_known = |feature: usize| is_kept[feature] || are_first[feature];
    // The intercept is the output where all numbers are zero and all categories are the references.
    let mut of_intercept =
        (0..schema.features).map(|at| (at, -centres[at] * factors[at])).collect_vec();
    of_intercept.push((schema.features, 1.0));
    let mut contrasts = Vec::new();
    for (column, categories, first) in columns(tables) {
        let Some(reference) = categories.get(references.of(&column)) else {
            let shares = is_known(first).then(|| vec![(first, factors[first])]);
            contrasts.push(Contrast { term: column, reference: None, shares });
            continue;
        };
        let base = first + references.of(&column);
        of_intercept.push((base, factors[base]));
        contrasts.extend((first..).zip(categories).filter(|own| own.0 != base).map(
            |(own, category)| {
                Contrast {
                    term: format!("{column}={category}"),
                    reference: Some(reference.clone()),
                    shares: (is_known(own) && is_known(base))
                        .then(|| vec![(own, factors[own]), (base, -factors[base])]),
                }
            },
        ));
    }
    let intercept = Contrast {
        term: Estimate::INTERCEPT.to_owned(),
        reference: None,
        shares: Some(of_intercept),
    };
    schema.intercept.then_some(intercept).into_iter().chain(contrasts).collect()
}

/// The terms that a step moves most. Of three categories or more, those that part from the majority.
fn moved_terms(tables: &Tables, change: &[f64]) -> Vec<String> {
    let mut moves = Vec::new();
    for (row, (column, categories, first)) in
        change.chunks(tables.blocks.inputs).cartesian_product(columns(tables))
    {
        let own = &row[first..first + categories.len().max(1)];
        match *own {
            [only] => moves.push((column, only)),
            [one, other] => moves.push((column, one - other)),
            _ => {
                let median = own
                    .iter()
                    .copied()
                    .sorted_by(f64::total_cmp)
                    .nth(own.len() / 2)
                    .unwrap_or_default();
                moves.extend(
                    categories
                        .iter()
                        .zip(own)
                        .map(|(name, own)| (format!("{column}={name}"), own - median)),
                );
            }
        }
    }
    let most = largest(&moves.iter().map(|own| own.1).collect_vec());
    let moves = moves.into_iter().sorted_by(|one, other| other.1.abs().total_cmp(&one.1.abs()));
    moves.filter(|own| own.1.abs() > NAMED_SHARE * most).map(|own| own.0).unique().collect()
}
