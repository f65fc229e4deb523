//! Line charts with bands, and the SVG of any plot.

use std::sync::Arc;

use kuva::prelude::*;

use super::measure::Spread;
use crate::format::significant;
use crate::store::names::FIGURE_OPENING;

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 380.0;
/// Colours that differ under colour blindness too (Okabe and Ito, with two of Tol's for yellow).
pub(super) const COLOURS: [&str; 9] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933",
    "#000000",
];
/// The legend's longest label, in characters.
const LONGEST_LABEL: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    Linear,
    Percent,
    Logarithmic,
    /// Logarithmic, with ticks at doublings.
    Ratio,
}

pub(super) struct Axis {
    pub(super) label: String,
    pub(super) scale: Scale,
    /// Values beyond these run off the chart, so that a few wild ones do not flatten the rest.
    pub(super) limits: (f64, f64),
}

pub(super) struct Series {
    pub(super) label: String,
    /// Its place among the colours and dashes.
    pub(super) style: usize,
    /// Whether it ends because a run has diverged.
    pub(super) has_diverged: bool,
    pub(super) points: Vec<(f64, Spread)>,
}

impl Axis {
    pub(super) fn new(label: &str, scale: Scale) -> Self {
        Self { label: label.to_owned(), scale, limits: (-1e300, 1e300) }
    }

    /// Logarithms are taken here, because the library's own axis stops at 1e-10.
    fn place(&self, value: f64) -> f64 {
        match self.scale {
            Scale::Logarithmic => value.log10(),
            Scale::Ratio => value.log2(),
            _ => value,
        }
    }

    /// The range that shows these places, on whole ticks, and the ticks' spacing.
    fn fit(&self, places: impl Iterator<Item = f64>) -> Option<(f64, f64, f64)> {
        let (floor, ceiling) = (self.place(self.limits.0), self.place(self.limits.1));
        let places =
            places.filter(|place| place.is_finite()).map(|place| place.max(floor).min(ceiling));
        let (low, high) =
            places.map(|place| (place, place)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let span = (high - low).max(1e-4 * high.abs()).max(1e-100);
        let spacing = match self.scale {
            Scale::Logarithmic => (span / 7.0).ceil(),
            Scale::Ratio if span > 2.0 => (span / 7.0).ceil(),
            _ => kuva::render::render_utils::compute_tick_step(0.0, span, 5),
        };
        let (first, last) = ((low / spacing).floor(), (high / spacing).ceil());
        Some((first * spacing, last.max(first + 1.0) * spacing, spacing))
    }

    fn ticks(&self) -> TickFormat {
        match self.scale {
            Scale::Linear => TickFormat::Auto,
            Scale::Percent => {
                TickFormat::Custom(Arc::new(|share| format!("{}%", (1e5 * share).round() / 1e3)))
            }
            Scale::Ratio => TickFormat::Custom(Arc::new(|power| {
                match power.fract() == 0.0 && power.abs() < 12.0 {
                    true if power < -2.0 => format!("1/{}", (-power).exp2()),
                    true => power.exp2().to_string(),
                    false => significant(power.exp2(), 3),
                }
            })),
            Scale::Logarithmic => {
                TickFormat::Custom(Arc::new(|power| match power.round() as i32 {
                    power @ -2..=3 => 10_f64.powi(power).to_string(),
                    power => format!("1e{power}"),
                }))
            }
        }
    }
}

/// `None` if there is nothing to draw. `has_marks` puts a dot on each point.
pub(super) fn lines(x: &Axis, y: &Axis, all: &[Series], has_marks: bool) -> Option<String> {
    let drawable = |&&(along, spread): &&(f64, Spread)| {
        x.place(along).is_finite() && y.place(spread.mean).is_finite()
    };
    let points = || all.iter().flat_map(|series| &series.points).filter(drawable);
    let (left, right, x_spacing) = x.fit(points().map(|point| x.place(point.0)))?;
    let (bottom, top, y_spacing) = y.fit(
        points().flat_map(|(_, spread)| [spread.least, spread.most].map(|end| y.place(end))),
    )?;
    let height = |value: f64| y.place(value).max(2.0 * bottom - top).min(2.0 * top - bottom);

    let (mut bands, mut curves) = (Vec::<Plot>::new(), Vec::<Plot>::new());
    for series in all {
        let drawn = series.points.iter().filter(drawable);
        let points: Vec<_> = drawn.map(|&(along, spread)| (x.place(along), spread)).collect();
        let colour = COLOURS[series.style % COLOURS.len()];
        let means = || points.iter().map(|(along, spread)| (*along, height(spread.mean)));
        if points.iter().any(|(_, spread)| spread.least < spread.most) {
            let edge =
                |end: fn(&Spread) -> f64| points.iter().map(move |(_, spread)| height(end(spread)));
            let places = points.iter().map(|point| point.0);
            let band =
                BandPlot::new(places, edge(|spread| spread.least), edge(|spread| spread.most));
            bands.push(band.with_color(colour).with_opacity(0.18).into());
        }
        if has_marks || points.len() == 1 {
            curves.push(
                ScatterPlot::new().with_data(means()).with_color(colour).with_size(3.0).into(),
            );
        }
        if let Some((along, end)) = means().next_back().filter(|_| series.has_diverged) {
            let cross = ScatterPlot::new()
                .with_data([(along, end.clamp(bottom, top))])
                .with_marker(MarkerShape::Cross);
            curves.push(cross.with_color(colour).with_size(6.0).into());
        }
        let line = LinePlot::new().with_data(means()).with_color(colour).with_stroke_width(1.8);
        curves
            .extend((points.len() > 1).then(|| line.with_line_style(dashes(series.style)).into()));
    }
    bands.extend(curves);

    let layout = Layout::new((left, right), (bottom, top))
        .with_x_axis_min(left)
        .with_x_axis_max(right)
        .with_x_tick_step(x_spacing)
        .with_x_tick_format(x.ticks())
        .with_x_label(plain(&x.label))
        .with_y_axis_min(bottom)
        .with_y_axis_max(top)
        .with_y_tick_step(y_spacing)
        .with_y_tick_format(y.ticks())
        .with_y_label(plain(&y.label));
    Some(render(bands, with_legend(layout, all)))
}

/// A row for each label, with its value and its interval, and a line at the value of no effect.
pub(super) fn forest(x: &Axis, rows: &[(&str, Spread)], no_effect: f64) -> Option<String> {
    const ROW_HEIGHT: f64 = 24.0;
    const LONGEST_NAME: usize = 28;
    let ends = rows.iter().flat_map(|(_, spread)| [spread.least, spread.most]);
    let (left, right, spacing) = x.fit(ends.chain([no_effect]).map(|end| x.place(end)))?;
    let mut plot = ForestPlot::new().with_color(COLOURS[0]).with_null_value(x.place(no_effect));
    for (label, Spread { least, mean, most }) in rows {
        let [least, mean, most] =
            [least, mean, most].map(|&value| x.place(value).max(left).min(right));
        let cut =
            label.char_indices().nth(LONGEST_NAME).map(|(end, _)| format!("{}…", &label[..end]));
        plot = plot.with_row(plain(cut.as_deref().unwrap_or(label)), mean, least, most);
    }
    let plots = vec![Plot::Forest(plot)];
    let layout = Layout::auto_from_plots(&plots)
        .with_x_axis_min(left)
        .with_x_axis_max(right)
        .with_x_tick_step(spacing)
        .with_x_tick_format(x.ticks())
        .with_x_label(plain(&x.label));
    Some(render_with_height(plots, layout, 80.0 + ROW_HEIGHT * rows.len() as f64))
}

/// Each colour has dashes of its own, so that lines differ in grey too, and one beneath another shows.
fn dashes(style: usize) -> LineStyle {
    const DASHES: [&str; COLOURS.len()] = [
        "",
        "7 3",
        "1.5 2.5",
        "8 2.5 1.5 2.5",
        "3.5 3.5",
        "13 3",
        "7 2 1.5 2 1.5 2",
        "1.5 6",
        "10 2.5 4 2.5",
    ];
    match DASHES[style % DASHES.len()] {
        "" => LineStyle::Solid,
        pattern => LineStyle::Custom(pattern.to_owned()),
    }
}

fn with_legend(layout: Layout, all: &[Series]) -> Layout {
    let entry = |series: &Series| LegendEntry {
        label: plain(&series.label) + if series.has_diverged { " (diverged)" } else { "" },
        color: COLOURS[series.style % COLOURS.len()].to_owned(),
        shape: LegendShape::Line,
        dasharray: dashes(series.style).dasharray(),
    };
    let entries: Vec<_> = all.iter().filter(|series| !series.label.is_empty()).map(entry).collect();
    if entries.is_empty() {
        return layout;
    }
    layout
        .with_legend_entries(entries)
        .with_legend_position(LegendPosition::OutsideBottomColumns)
        .with_legend_box(false)
}

/// The library escapes markup itself, but would read `$...$` as mathematics.
fn plain(text: &str) -> String {
    let printable = text.chars().filter(|character| !character.is_control());
    printable.take(LONGEST_LABEL).collect::<String>().replace('$', r"\$")
}

/// An SVG that scales to whatever holds it.
pub(super) fn render(plots: Vec<Plot>, layout: Layout) -> String {
    render_with_height(plots, layout, HEIGHT)
}

fn render_with_height(plots: Vec<Plot>, layout: Layout, height: f64) -> String {
    let layout = layout.with_width(WIDTH).with_height(height).with_font_family("sans-serif");
    let scene = render_multiple(plots, layout);
    let opening = format!(r#"{FIGURE_OPENING}viewBox="0 0 {} {}" "#, scene.width, scene.height);
    SvgBackend.render_scene(&scene).replacen("<svg ", &opening, 1)
}
