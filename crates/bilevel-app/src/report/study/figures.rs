//! The forest plot, and the curves of calibration and ROC.

use bilevel::study::{Estimate, Performance};
use itertools::{Itertools, chain};

use super::effects::ratio;
use crate::report::chart::{self, Axis, COLOURS, Scale, Series};
use crate::report::measure::Spread;
use crate::report::{Figure, Gallery};
use crate::store::names::{CALIBRATION, EFFECTS, ROC};
use crate::study::{Assessment, Study};

const TERMS_IN_A_FOREST: usize = 30;
const MOST_FORESTS: usize = 8;
/// The last colour is black, and is kept for the diagonal.
const DIAGONAL: usize = COLOURS.len() - 1;
/// Ratios beyond this, or its reciprocal, run off the chart.
const LARGEST_RATIO: f64 = 1_024.0;

pub(in crate::report) fn galleries(study: &Study) -> Vec<Gallery> {
    let gallery = |(file, figures)| Gallery {
        beside: Some(file),
        heading: "",
        introduction: String::new(),
        figures,
    };
    let first = study.assessments.first();
    let (calibration, roc) =
        (first.map(calibration).unwrap_or_default(), Vec::from_iter(first.and_then(roc)));
    [(EFFECTS, forests(study)), (CALIBRATION, calibration), (ROC, roc)].map(gallery).into()
}

fn forests(Study { schema, effects, .. }: &Study) -> Vec<Figure> {
    let ratio = ratio(schema).map(|key| key.replace('_', " "));
    let scaled = |value: f64| if ratio.is_some() { value.exp() } else { value };
    let axis = match &ratio {
        Some(name) => {
            Axis { limits: (LARGEST_RATIO.recip(), LARGEST_RATIO), ..Axis::new(name, Scale::Ratio) }
        }
        None => Axis::new("effect", Scale::Linear),
    };
    let all = effects.iter().flat_map(|effects| &effects.estimates);
    let all =
        all.filter(|own| own.term != Estimate::INTERCEPT && own.estimate.is_some()).collect_vec();
    let figure = |(number, terms): (usize, &[&Estimate])| {
        let rows = terms.iter().filter_map(|own| {
            let mean = own.estimate?;
            let [least, most] = own.interval.unwrap_or([mean; 2]).map(scaled);
            Some((&own.term[..], Spread { least, mean: scaled(mean), most }))
        });
        let svg = chart::forest(&axis, &rows.collect_vec(), scaled(0.0))?;
        let caption =
            chain(["Effects and their 95% intervals"], terms[0].class.as_deref()).join(", for ");
        Some(Figure { name: format!("forest-{number}"), caption, svg })
    };
    let parts = all
        .chunk_by(|one, other| one.class == other.class)
        .flat_map(|own| own.chunks(TERMS_IN_A_FOREST));
    (1..).zip(parts).filter_map(figure).take(MOST_FORESTS).collect()
}

fn point(along: f64, up: f64) -> (f64, Spread) {
    (along, Spread { least: up, mean: up, most: up })
}

fn series(label: &str, style: usize, points: Vec<(f64, Spread)>) -> Series {
    Series { label: label.to_owned(), style, has_diverged: false, points }
}

/// A line for each site, unless there are more of them than colours.
fn of_sites(
    assessment: &Assessment,
    points: impl Fn(&Performance) -> Vec<(f64, Spread)>,
) -> Vec<Series> {
    let sites = (1..).zip(&assessment.sites).filter(|_| assessment.sites.len() < DIAGONAL);
    sites.map(|(style, site)| series(&site.name, style, points(&site.performance))).collect()
}

fn calibration(assessment: &Assessment) -> Vec<Figure> {
    let figure = |name: &str, caption: String, mut all: Vec<Series>| {
        let places =
            all.iter().flat_map(|own| &own.points).flat_map(|(along, up)| [*along, up.mean]);
        let (least, most) = places.minmax().into_option()?;
        all.push(series("", DIAGONAL, vec![point(least, least), point(most, most)]));
        let [along, up] = ["predicted", "observed"].map(|label| Axis::new(label, Scale::Linear));
        Some(Figure { name: name.to_owned(), caption, svg: chart::lines(&along, &up, &all, true)? })
    };
    let with_bands = assessment.overall.calibration.iter().map(|bin| {
        let [least, most] = bin.interval.unwrap_or([bin.observed; 2]);
        (bin.predicted, Spread { least, mean: bin.observed, most })
    });
    let at_sites = of_sites(assessment, |own| {
        own.calibration.iter().map(|bin| point(bin.predicted, bin.observed)).collect()
    });
    let on = assessment.describe();
    let overall = figure(
        "calibration",
        format!("All rows, on {on}"),
        vec![series("", 0, with_bands.collect())],
    );
    chain(overall, figure("calibration-at-sites", format!("Each site, on {on}"), at_sites))
        .collect()
}

fn roc(assessment: &Assessment) -> Option<Figure> {
    assessment.overall.cuts.first()?;
    let points = |own: &Performance| {
        own.cuts.iter().map(|cut| point(1.0 - cut.specificity, cut.sensitivity)).collect()
    };
    let diagonal = series("", DIAGONAL, vec![point(0.0, 0.0), point(1.0, 1.0)]);
    let all = chain!(
        [series("all rows", 0, points(&assessment.overall))],
        of_sites(assessment, points),
        [diagonal]
    );
    let [along, up] =
        ["1 - specificity", "sensitivity"].map(|label| Axis::new(label, Scale::Linear));
    let svg = chart::lines(&along, &up, &all.collect_vec(), false)?;
    Some(Figure { name: "roc".to_owned(), caption: format!("On {}", assessment.describe()), svg })
}
