//! The charts of quality against cost, and against a swept setting.

use bilevel::Status;
use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64;

use super::chart::{self, Axis, COLOURS, Scale, Series};
use super::measure::{Measure, Spread};
use super::{Figure, Gallery, Section, Variant};
use crate::store::names::is_figure;

/// A chart shows losses up to this many times the starting one.
const LOSS_HEADROOM: f64 = 2.0;
/// A chart of progress shows accuracies down to this far below the middle run's last.
const ACCURACY_DEPTH: f64 = 0.25;
/// Values that differ by more than this factor get a logarithmic axis.
const WIDE_RANGE: f64 = 30.0;
const MOST_POINTS: usize = 400;
const QUALITIES: [Measure<'_>; 5] =
    [Measure::Accuracy, Measure::Rmse, Measure::Deviance, Measure::Concordance, Measure::Loss];

pub(super) fn progress(section: &Section<'_>) -> Gallery {
    let is_thinned = section.variants.len() > COLOURS.len();
    let shown =
        if is_thinned { best_of_each_solver(section) } else { section.variants.iter().collect() };
    let qualities = section.measures(QUALITIES);
    let rows = section.setup.facts.is_costed_by_rows.then_some(Measure::Rows);
    let costs = rows.into_iter().chain([Measure::Rounds, Measure::Bytes, Measure::Seconds]);
    let others = [Measure::Phi, Measure::Hypergradient, Measure::Consensus, Measure::Cleaning];
    let by_rounds = others.into_iter().chain(section.named_scores());
    let pairs = qualities
        .into_iter()
        .cartesian_product(costs)
        .chain(by_rounds.map(|quality| (quality, Measure::Rounds)));
    let figure = |(quality, cost): (Measure<'_>, Measure<'_>)| {
        let series = |(style, variant): (usize, &&Variant<'_>)| Series {
            label: variant.label(),
            has_diverged: variant.has_diverged(),
            style,
            points: curve(variant, cost, quality),
        };
        let series = shown.iter().enumerate().map(series).collect_vec();
        let mut axis = quality_axis(section, quality);
        if quality == Measure::Accuracy {
            let ends =
                shown.iter().filter_map(|variant| variant.at_end(quality)).map(|end| end.mean);
            let ends = ends.sorted_by(f64::total_cmp).collect_vec();
            axis.limits.0 = ends.first()?.min(ends[ends.len() / 2] - ACCURACY_DEPTH);
        }
        // Batches of tasks are scored at even intervals.
        let scale = if cost == Measure::Rows { Scale::Linear } else { Scale::Logarithmic };
        let svg = chart::lines(&Axis::new(cost.name(), scale), &axis, &series, false)?;
        Some(against(quality, cost.name(), svg))
    };
    let mut introduction = "Scores are those of the agents' mean model.".to_owned();
    if section.seeds() > 1 {
        introduction += " A line is the mean over the seeds, and its band is their range.";
    }
    if shown.iter().any(|variant| variant.has_diverged()) {
        introduction += " A cross ends a line where a run diverged.";
    }
    if is_thinned {
        introduction += " Each solver has the settings that gave its lowest validation loss.";
    }
    Gallery {
        beside: None,
        heading: "Progress",
        introduction,
        figures: pairs.filter_map(figure).collect(),
    }
}

pub(super) fn sweeps(section: &Section<'_>) -> Gallery {
    let settings = section.variants.iter().flat_map(|variant| variant.settings);
    let keys = settings.map(|(key, _)| key).unique();
    let figure = |(key, quality): (&String, Measure<'_>)| {
        let series = |(style, solver): (usize, &str)| Series {
            label: solver.to_owned(),
            has_diverged: false,
            style,
            points: sweep(section, solver, key, quality),
        };
        let mut series = section.solvers().into_iter().enumerate().map(series).collect_vec();
        level_others(section, quality, key, &mut series);
        series.retain(|line| !line.points.is_empty());
        let name = if key == super::STEP { "step size" } else { key };
        let (x, y) = (Axis::new(name, Scale::Logarithmic), quality_axis(section, quality));
        Some(against(quality, name, chart::lines(&x, &y, &series, true)?))
    };
    let qualities = section.measures(QUALITIES);
    Gallery {
        beside: None,
        heading: "Sensitivity",
        introduction:
            "Where each run ended. A value at which any seed diverged has no point. Where \
                       other settings vary too, the point is that of the lowest validation loss. \
                       A solver without the setting is a level line."
                .to_owned(),
        figures: keys.cartesian_product(qualities).filter_map(figure).collect(),
    }
}

/// Draws a solver that lacks the swept setting as a level line.
fn level_others(section: &Section<'_>, quality: Measure<'_>, key: &str, series: &mut [Series]) {
    let places = series.iter().flat_map(|line| &line.points).map(|point| point.0);
    let Some((first, last)) = places.minmax().into_option() else { return };
    for line in series {
        let lacks_key = |variant: &&Variant<'_>| {
            variant.solver == line.label && variant.settings.iter().all(|setting| setting.0 != key)
        };
        let variant =
            best(section.variants.iter().filter(lacks_key)).filter(|best| !best.has_diverged());
        if let Some(end) = variant.and_then(|variant| variant.at_end(quality)) {
            line.points = vec![(first, end), (last, end)];
        }
    }
}

fn against(quality: Measure<'_>, other: &str, svg: String) -> Figure {
    // A hash stands for a name that a program has chosen.
    let hashed = |text: &str| format!("own-{:016x}", xxh3_64(text.as_bytes()));
    let score =
        if let Measure::Named(name) = quality { hashed(name) } else { quality.name().to_owned() };
    let name = |other: &str| format!("{score} by {other}").to_lowercase().replace([' ', '_'], "-");
    let name = Some(name(other))
        .filter(|name| is_figure(&format!("{name}.svg")))
        .unwrap_or_else(|| name(&hashed(other)));
    Figure { name, caption: format!("{} against {other}", quality.name()), svg }
}

pub(super) fn best<'v, 'a>(
    variants: impl Iterator<Item = &'v Variant<'a>>,
) -> Option<&'v Variant<'a>> {
    variants.min_by(|a, b| a.rank().total_cmp(&b.rank()))
}

fn best_of_each_solver<'v, 'a>(section: &'v Section<'a>) -> Vec<&'v Variant<'a>> {
    let of = |solver| best(section.variants.iter().filter(|variant| variant.solver == solver));
    section.solvers().into_iter().filter_map(of).collect()
}

fn quality_axis(section: &Section<'_>, quality: Measure<'_>) -> Axis {
    let mut axis = Axis::new(quality.name(), Scale::Linear);
    let starts = quality.spread(section.records().filter(|record| record.rounds == 0));
    match (quality, starts, quality.spread(section.records())) {
        (Measure::Accuracy, ..) => axis.scale = Scale::Percent,
        (Measure::Cleaning | Measure::Concordance, ..) => {}
        (Measure::Hypergradient, start, _) => {
            (axis.scale, axis.limits.1) =
                (Scale::Logarithmic, start.map_or(1e300, |start| 1e6 * start.most.max(1e-6)));
        }
        // Nothing says which way such a score should go.
        (Measure::Named(_), _, Some(all))
            if all.least > 0.0 && all.most > WIDE_RANGE * all.least =>
        {
            axis.scale = Scale::Logarithmic
        }
        (Measure::Named(_), ..) => {}
        (Measure::Consensus, ..) => (axis.scale, axis.limits.1) = (Scale::Logarithmic, 1e6),
        (_, Some(start), Some(all)) => {
            axis.limits.1 = start.most + (LOSS_HEADROOM - 1.0) * start.most.abs();
            if all.least > 0.0 && start.most > WIDE_RANGE * all.least {
                axis.scale = Scale::Logarithmic;
            }
        }
        _ => {}
    }
    axis
}

/// All seeds are scored in the same rounds. One that has stopped by itself keeps its last score,
/// and the curve ends where the first diverges.
fn curve(variant: &Variant<'_>, cost: Measure<'_>, quality: Measure<'_>) -> Vec<(f64, Spread)> {
    let trials = || variant.trials.iter();
    let diverged = trials().filter(|trial| trial.status == Status::Diverged);
    let longest = trials().map(|trial| trial.history.len()).max().unwrap_or(0);
    let length = diverged.map(|trial| trial.history.len()).min().unwrap_or(longest);
    let point = |at: usize| {
        let along = cost.spread(trials().filter_map(|trial| trial.history.get(at)))?;
        let scored = trials().map(|trial| trial.history.get(at).unwrap_or(&trial.last));
        Some((along.mean, quality.spread(scored)?))
    };
    // A long history is thinned evenly on the logarithmic axis.
    let thinned = (0..length).dedup_by(|&a, &b| {
        let place =
            |at: usize| (MOST_POINTS as f64 * (at as f64).ln_1p() / (length as f64).ln()) as usize;
        length > MOST_POINTS && place(a) == place(b)
    });
    thinned.filter_map(point).collect()
}

fn sweep(
    section: &Section<'_>,
    solver: &str,
    key: &str,
    quality: Measure<'_>,
) -> Vec<(f64, Spread)> {
    let value = |variant: &Variant<'_>| {
        let setting = variant.settings.iter().find(|setting| setting.0 == key)?;
        setting.1.parse::<f64>().ok().filter(|_| variant.solver == solver)
    };
    let values = section.variants.iter().filter_map(value).sorted_by(f64::total_cmp).dedup();
    let point = |along: f64| {
        let variant =
            best(section.variants.iter().filter(|variant| value(variant) == Some(along)))?;
        Some((along, variant.at_end(quality).filter(|_| !variant.has_diverged())?))
    };
    values.filter_map(point).collect()
}
