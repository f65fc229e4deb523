//! From the agents' rows to the problem, and to where its search starts.

use rayon::prelude::*;

use super::basis::Basis;
use super::cells::Cells;
use super::layout::{FIRST_TERM, OFF, SITE_INTERCEPTS, SITE_SLOPES};
use super::products::Products;
use super::site::Site;
use super::{Additive, AdditiveSettings, Rules, SiteEffects, agreement, room};
use crate::data::{DataError, Notice, Shard, target_moments};
use crate::dense::triangle;
use crate::moments::Moments;
use crate::problem::linear::{self, Ranking, Weighting, outcomes};
use crate::problem::response::{Response, uncouple};
use crate::problem::{Device, Loss, Point, Schema};
use crate::{Network, Result, SettingError, limits};

/// Unless they are asked for, sites get no slopes if that would give each more weights than this.
const MOST_OWN_WEIGHTS: usize = 128;
/// Where the penalties start, and those of slopes at sites.
const FIRST_PENALTY: f64 = 10.0;
const FIRST_SLOPE_PENALTY: f64 = 100.0;

impl Rules {
    /// Penalties reach from where the Hessian still has digits to where a term is next to nothing. Weights of
    /// separated classes must also stay finite.
    fn bounds(loss: Loss, curvature: f64) -> [f64; 2] {
        let least =
            if loss.is_quadratic() { 1e-9 * curvature } else { (1e-9 * curvature).max(1e-4) };
        [least, 1e4 * curvature.max(1.0)].map(libm::log)
    }
}

impl Additive {
    /// Takes one shard for each hosted agent, best from [`for_additive`](crate::data::DataSettings::for_additive).
    /// Any validation rows train too. All processes must make this call together.
    pub fn new(
        mut shards: Vec<Shard>,
        settings: &AdditiveSettings,
        network: &mut Network,
    ) -> Result<Self> {
        let hosted = network.hosted();
        let schema = Schema::agree(&shards, settings.loss, true, network)?;
        room::check_features(&schema)?;
        let (outputs, reader) = (schema.free_outputs(), Cells::new(&schema));
        linear::admit(&shards, &schema, Device::Cpu, Weighting::Equal)?;
        let fingerprints = shards.par_iter().map(Shard::fingerprint).collect();
        for Shard { train, validation, .. } in &mut shards {
            (*train, *validation) = (train.joined(validation)?, validation.select([]));
        }
        let (rows, [weight, _]) = linear::count_rows(&shards, &schema, network)?;
        let cells = shards.iter().map(|shard| shard.train.len()).sum::<usize>() * reader.len();
        limits::check_memory(16 * cells, || format!("sorting {cells} cells"))?;
        let (variables, marks) = agreement::variables(&shards, &schema, weight, network)?;
        let mut basis = Basis { has_intercept: schema.intercept, variables, products: Vec::new() };
        let mut notices = Vec::new();
        let most_inputs =
            room::agree(&mut basis, &shards, [outputs, rows.train], network, &mut notices)?;
        if basis.inputs() == 0 {
            return Err(DataError::NoFeatures.into());
        }
        let products = match settings.ridge {
            Some(_) => Products::new(&basis, true, 0),
            None => Products::new(&basis, shards[0].guard.is_some(), most_inputs),
        };

        shards.iter_mut().for_each(|shard| outcomes::prepare(&mut shard.train, &schema));
        let Empty { intercepts, curvature, rounding } = Empty::agree(&shards, &schema, network)?;
        let bounds = settings
            .ridge
            .map_or(Rules::bounds(schema.loss, curvature), |ridge| [libm::log(ridge.get()); 2]);
        let effects = site_effects(settings, &shards[0], &basis, outputs, network)?;
        let foreign = shards.iter().map(|shard| shard.foreign_test_rows as u64).sum();
        let has_intercepts = effects != SiteEffects::None && schema.intercept;
        notices.extend(
            (has_intercepts && foreign > 0).then_some(Notice::UnknownSites { rows: foreign }),
        );
        let mut start = Point {
            x: vec![OFF; FIRST_TERM + basis.variables.len() + products.candidates.len()],
            y: vec![0.0; outputs * products.most_inputs],
        };
        let first = |penalty: f64| {
            libm::log(penalty * (curvature / weight).max(1.0)).clamp(bounds[0], bounds[1])
        };
        start.x[..FIRST_TERM + basis.variables.len()].fill(first(FIRST_PENALTY));
        start.x[SITE_INTERCEPTS] =
            if effects == SiteEffects::None { OFF } else { first(FIRST_PENALTY) };
        start.x[SITE_SLOPES] =
            if effects == SiteEffects::Slopes { first(FIRST_SLOPE_PENALTY) } else { OFF };
        start
            .y
            .chunks_mut(basis.inputs())
            .zip(&intercepts)
            .for_each(|(row, &intercept)| row[0] = intercept);
        // A share has up to three triangles of the weights, and three of the factors for each output.
        let numbers =
            3 * triangle(start.y.len()) + 3 * outputs * triangle(products.factors(&basis));
        let numbers = if effects == SiteEffects::None {
            numbers - 2 * triangle(start.y.len())
        } else {
            numbers
        };
        limits::check_memory(size_of::<f64>() * numbers * (shards.len() + 8), || {
            format!("the sums of {} agents over {} weights", shards.len(), start.y.len())
        })?;

        let ranking = Ranking::of(&shards[0], network);
        let site = |(shard, marks): (Shard, _)| Site {
            response: Response::new(&shard.train, &schema),
            shard,
            marks,
        };
        let sites: Vec<_> = shards.into_iter().zip(marks).map(site).collect();
        let losses = sites.iter().map(|site| [site.response.at_constant(&intercepts).loss()]);
        let [empty_loss] =
            network.sum("the loss of the empty model", losses)?.map(|loss| loss / weight);
        let judges_slopes = settings.site_effects.is_none() && effects == SiteEffects::Slopes;
        let has_products = !products.candidates.is_empty();
        let rules = Rules {
            loss: schema.loss,
            rows: weight,
            agents: network.graph().agents(),
            bounds,
            rounding,
            judges_slopes,
            has_products,
        };
        let (first_agent, posterior) = (hosted.start, None);
        Ok(Self {
            schema,
            reader,
            basis,
            products,
            sites,
            first_agent,
            rows,
            start,
            empty_loss,
            fingerprints,
            ranking,
            notices,
            rules,
            posterior,
        })
    }
}

/// Those to start with.
fn site_effects(
    settings: &AdditiveSettings,
    shard: &Shard,
    basis: &Basis,
    outputs: usize,
    network: &Network,
) -> Result<SiteEffects, SettingError> {
    let has_sites = shard.site.is_some() && network.graph().agents() > 1;
    let may_slope = settings.ridge.is_none() && outputs * basis.lines().end <= MOST_OWN_WEIGHTS;
    match settings.site_effects {
        None | Some(SiteEffects::None) if !has_sites => Ok(SiteEffects::None),
        Some(given) if !has_sites => Err(SettingError::conflict(
            format!("‹site_effects = {given}›"),
            "without two sites or more: give a file for each, or their column as ‹site›",
        )),
        given => Ok(given.unwrap_or(if may_slope {
            SiteEffects::Slopes
        } else {
            SiteEffects::Intercept
        })),
    }
}

/// The model that reads no column.
struct Empty {
    intercepts: Vec<f64>,
    /// That of all rows.
    curvature: f64,
    rounding: f64,
}

impl Empty {
    fn agree(shards: &[Shard], schema: &Schema, network: &mut Network) -> Result<Self> {
        if !schema.loss.has_classes() {
            let Moments { count, mean, squares } = target_moments(shards, network)?;
            linear::check_size(squares / count + mean * mean, || "the label".into(), network)?;
            let intercept = if schema.intercept { schema.loss.link(mean) } else { 0.0 };
            let curvature = count * outcomes::curvature(schema, mean)?;
            let size =
                if schema.loss.is_quadratic() { squares + count * mean * mean } else { curvature };
            return Ok(Self {
                intercepts: vec![intercept],
                curvature,
                rounding: (1e-18 * size).max(f64::MIN_POSITIVE.sqrt()),
            });
        }
        let counts = shards.iter().map(|shard| linear::class_counts(shard, schema)).collect();
        let counts = network.total("counts of classes", counts)?;
        let mut intercepts =
            Vec::from_iter(counts[1..].iter().map(|count| libm::log(count / counts[0])));
        uncouple(&mut intercepts);
        let curvature = counts.iter().sum::<f64>() * schema.starting_curvature();
        Ok(Self { intercepts, curvature, rounding: 1e-18 * curvature })
    }
}
