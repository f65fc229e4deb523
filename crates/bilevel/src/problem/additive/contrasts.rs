//! An additive model in one number for each term: a category against its reference, and a curve's mean slope between
//! the quartiles.

use itertools::Itertools;
use rayon::prelude::*;

use super::site::{Common, Site};
use super::variable::Variable;
use super::{Additive, cells};
use crate::dense::{self, triangle};
use crate::problem::Schema;
use crate::problem::response::odds_of_classes;
use crate::study::effects::{Contrast, Covariance};
use crate::study::{Case, Effects, Intervals, Model, References};
use crate::vector::add_scaled;
use crate::{Network, Result};

impl Model for Additive {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn cases(&self, x: &[f64], y: &[f64]) -> Vec<Vec<Case>> {
        let layout = self.layout(x);
        let common = self.common(&layout, x, y);
        let of_site = |site: &Site| {
            let (rows, foreign) = (&site.shard.test, site.shard.foreign_test_rows);
            let own = if rows.len() > foreign { site.own_weights(common) } else { Vec::new() };
            let columns = (&Vec::from_iter(rows.targets())[..], &rows.spans(), &rows.groups());
            Case::of_rows(columns, foreign, &self.schema, |visit| {
                site.apply_to_test(common, &own, visit)
            })
        };
        self.sites.par_iter().map(of_site).collect()
    }

    fn effects(
        &self,
        [x, y]: [&[f64]; 2],
        is_solved: bool,
        references: &References,
        network: &mut Network,
    ) -> Result<Option<Effects>> {
        let layout = self.layout(x);
        let common = self.common(&layout, x, y);
        let posterior = self
            .posterior
            .as_ref()
            .filter(|own| is_solved && own.covariance.len() == layout.order());
        let covariance = posterior.map(|posterior| {
            let (inverse, dispersion) = (&posterior.covariance, posterior.dispersion);
            let has_groups = self.sites[0].shard.train.has_groups();
            let filling =
                has_groups.then(|| self.filling(common, dispersion, network)).transpose()?;
            Result::<_>::Ok(Covariance {
                intervals: Intervals::Posterior,
                inverse,
                dispersion,
                freedom: f64::INFINITY,
                filling,
            })
        });
        let weights = (common.y, &odds_of_classes(layout.outputs)[..]);
        Ok(Some(Effects::new(
            &self.schema,
            &contrasts(common, references),
            weights,
            covariance.transpose()?,
        )))
    }
}

impl Additive {
    /// The Hessian with the squared gradients of the groups in place of the rows' curvature, and the number of groups.
    fn filling(
        &self,
        common: Common<'_>,
        dispersion: f64,
        network: &mut Network,
    ) -> Result<(Vec<f64>, f64)> {
        let each = self
            .sites
            .par_iter()
            .map(|site| site.filling(common, dispersion))
            .collect::<Result<_>>()?;
        let mut filling = network.total("sums for standard errors", each)?;
        let groups = filling.pop().unwrap_or_default();
        for (rows, penalty) in (1..).zip(common.layout.penalties(common.x)) {
            filling[triangle(rows) - 1] += dispersion * penalty;
        }
        Ok((filling, groups))
    }
}

impl Site {
    /// Its share of that. A step d of the common weights moves its own by -B d, so a group's gradient loses B^T times
    /// that by the own weights, and their penalties P add B^T P B.
    fn filling(&self, common: Common<'_>, dispersion: f64) -> Result<Vec<f64>> {
        let (layout, (_, fitted)) = (common.layout, self.fit(common));
        let groups = self.shard.train.groups().unwrap_or_default();
        let (scores, [_, hessian]) = self.with_all_columns(common, |matrix| {
            (matrix.scores_of_groups(&fitted, &groups), matrix.expand(&fitted))
        });
        let (scores, penalties) = (scores?, layout.own_penalties(common.x));
        let places = (0..layout.outputs).cartesian_product(0..layout.own_inputs());
        let own = places.map(|(output, input)| output * layout.inputs + input).collect_vec();
        let (factor, _) = dense::damped_factor(own.len(), f64::EPSILON, |matrix| {
            *matrix = dense::part(&hessian, &own);
            (1..).zip(&penalties).for_each(|(rows, penalty)| matrix[triangle(rows) - 1] += penalty);
        });
        let of_weight = |(weight, row): (usize, &Vec<f64>)| {
            let (mut moves, mut row) = (
                own.iter().map(|&at| dense::entry(&hessian, weight, at)).collect_vec(),
                row.clone(),
            );
            dense::solve(&factor, &mut moves);
            own.iter().zip(&moves).for_each(|(&at, by)| add_scaled(&mut row, -by, &scores[at]));
            row.extend(
                moves
                    .iter()
                    .zip(&penalties)
                    .map(|(by, penalty)| by * (dispersion * penalty).sqrt()),
            );
            row
        };
        let rows = scores.iter().enumerate().map(of_weight).collect_vec();
        Ok([dense::gram(&rows), vec![scores[0].len() as f64]].concat())
    }
}

fn contrasts(Common { schema, layout, .. }: Common<'_>, references: &References) -> Vec<Contrast> {
    let mut contrasts = Vec::new();
    for (index, (column, categories)) in cells::columns(schema).into_iter().enumerate() {
        let variable = &layout.basis.variables[index];
        let change = |[from, to]: [f64; 2], unit: f64| {
            let [from, to] = [from, to].map(|cell| layout.basis.row_of(index, cell));
            let shares =
                to.iter().zip(from).map(|(to, from)| (to.0, (to.1 - from.1) / unit)).collect_vec();
            Some(shares).filter(|shares| !shares.is_empty() && unit > 0.0)
        };
        let base = references.of(&column);
        contrasts.extend((0..).zip(categories).filter(|own| own.0 != base).map(
            |(own, category)| Contrast {
                term: format!("{column}={category}"),
                reference: Some(categories[base].clone()),
                shares: change([base as f64, own as f64], 1.0),
            },
        ));
        if categories.is_empty() {
            let [from, to] = variable.middle_range();
            let reference = variable.curve.map(|_| format!("from {from} to {to}"));
            contrasts.push(Contrast {
                term: column,
                reference,
                shares: change([from, to], to - from),
            });
        }
    }
    contrasts
}

impl Variable {
    /// The knots nearest to the quartiles, or else the ends of its line.
    fn middle_range(&self) -> [f64; 2] {
        let nearest = |rank: f64| {
            self.knots
                .iter()
                .min_by(|one, other| (one[1] - rank).abs().total_cmp(&(other[1] - rank).abs()))
        };
        match nearest(0.25).zip(nearest(0.75)) {
            Some((low, high)) if low[0] < high[0] => [low[0], high[0]],
            _ => self.line.map_or([0.0; 2], |line| line.limits),
        }
    }
}
