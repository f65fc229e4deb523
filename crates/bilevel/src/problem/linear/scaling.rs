//! Scaling by the moments of all agents' training rows.

use rayon::prelude::*;

use super::{Scale, Scaling, Schema};
use crate::data::{DataError, Dataset, Encoding, Shard};
use crate::moments::Moments;
use crate::{Network, Result};

impl Scaling {
    pub(super) fn agree(
        shards: &[Shard],
        schema: &Schema,
        scale: Scale,
        network: &mut Network,
    ) -> Result<Self> {
        let moments =
            shards.par_iter().map(|shard| column_moments(&shard.train, schema.features)).collect();
        let mut pooled = Moments::agree("moments of columns", moments, network)?;
        for moments in pooled.iter_mut().filter(|_| scale == Scale::Rms) {
            moments.squares += moments.count * std::mem::take(&mut moments.mean).powi(2);
        }
        if let Some(column) = pooled.iter().position(|moments| !moments.squares.is_finite()) {
            return Err(DataError::Unscalable { feature: column + 1 }.into());
        }
        let deviation = |moments: &Moments| {
            if moments.squares > 0.0 { (moments.squares / moments.count).sqrt() } else { 1.0 }
        };
        let mean = pooled.iter().map(|moments| moments.mean).collect();
        let mut deviation: Vec<f64> = pooled.iter().map(deviation).collect();
        // Dividing would let the rarest categories escape the penalty.
        let categories =
            schema.table.iter().flat_map(Encoding::features).map(|(_, category)| category);
        let features = deviation.iter_mut().zip(categories);
        features.filter(|(_, category)| category.is_some()).for_each(|(spread, _)| *spread = 1.0);
        Ok(Self { mean, deviation })
    }
}

fn column_moments(rows: &Dataset, features: usize) -> Vec<Moments> {
    let mut columns = vec![Moments::default(); features];
    let mut nonzeros = vec![0; features];
    for (row, weight) in rows.weights().enumerate() {
        rows.for_each_nonzero(row, |column, value| {
            columns[column].merge(Moments::of_constant(value, weight));
            nonzeros[column] += 1;
        });
    }
    let all: f64 = rows.weights().sum();
    for (moments, _) in columns.iter_mut().zip(nonzeros).filter(|(_, count)| *count < rows.len()) {
        moments.merge(Moments::of_constant(0.0, all - moments.count));
    }
    columns
}
