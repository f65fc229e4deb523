//! The curves of an additive model.

use bilevel::problem::{Effect, Loss};
use itertools::Itertools;

use super::chart::{self, Axis, Scale, Series};
use super::measure::Spread;
use super::{Figure, Gallery, Section};
use crate::store::names::CURVES;

const MOST_DRAWN: usize = 200;

pub(super) fn all(section: &Section<'_>) -> Gallery {
    let mut gallery = Gallery {
        beside: Some(CURVES),
        heading: "Curves",
        introduction: String::new(),
        figures: Vec::new(),
    };
    let Some(results) = &section.setup.facts.additive else { return gallery };
    let schema = results.model.schema();
    let unit = match (schema.loss, &schema.classes[..]) {
        (Loss::Logistic, &[_, class]) => format!("log-odds of {}", schema.label(class)),
        (Loss::Softmax, _) => "log-odds against the mean class".to_owned(),
        (Loss::Poisson, _) => "log rate ratio".to_owned(),
        (Loss::Cox, _) => "log hazard ratio".to_owned(),
        _ => "change of the label".to_owned(),
    };
    let figure = |(number, effects): (usize, &[Effect])| {
        let classes = effects.iter().map(|own| &own.class).unique();
        let series = |(style, class): (usize, &Option<String>)| {
            let points =
                effects.iter().filter(|own| own.class == *class).filter_map(point).collect();
            Series { label: class.clone().unwrap_or_default(), style, has_diverged: false, points }
        };
        let (column, series) = (&effects[0].column, classes.enumerate().map(series).collect_vec());
        let [along, up] = [column, &unit].map(|label| Axis::new(label, Scale::Linear));
        let svg = chart::lines(&along, &up, &series, series[0].points.len() < 8)?;
        Some(Figure { name: format!("curve-{number}"), caption: column.clone(), svg })
    };
    let columns = results.effects.chunk_by(|one, other| one.column == other.column);
    gallery.figures = (1..).zip(columns).filter_map(figure).take(MOST_DRAWN).collect();
    gallery.introduction = "What each value of a column adds to the output of the average row, in the common model and apart from any products. The band holds the curve with a probability of 95% at each point, given the penalties.".to_owned();
    gallery
}

fn point(own: &Effect) -> Option<(f64, Spread)> {
    let [least, most] = own.band().unwrap_or([own.effect; 2]);
    Some((own.value?, Spread { least, mean: own.effect, most }))
}
