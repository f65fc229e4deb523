//! The figures of the graph and of the learned penalties.

use bilevel::Graph;
use kuva::prelude::*;

use super::chart::{self, Axis, COLOURS, Scale, Series};
use super::measure::Spread;
use super::{Figure, Gallery, Section, curves};
use crate::format::{counted, significant};

/// Beyond these a drawing of the graph is a blot.
const MOST_DRAWN: (usize, usize) = (300, 3_000);
const MOST_NUMBERED: usize = 32;

pub(super) fn all(section: &Section<'_>) -> Gallery {
    let graph = &section.setup.graph;
    let (agents, edges) =
        (counted(graph.agents(), "agent"), counted(graph.edges().count(), "edge"));
    let mut introduction = format!("The graph has {agents} and {edges}.");
    let mut figures = Vec::from_iter(draw_graph(graph));
    if let Some(variant) = curves::best(section.variants.iter()) {
        let owner = match section.variants.len() {
            1 => variant.label(),
            _ => format!("{}, which has the lowest validation loss", variant.label()),
        };
        match variant.trials.first().map_or(&[][..], |trial| &trial.penalties) {
            [] => {}
            [shared] => {
                let x = significant(*shared, 4);
                introduction += &format!(
                    " All features share one penalty, in proportion to exp(x); x is {x} for {owner}."
                );
            }
            x => {
                let caption =
                    format!("x, the logarithm of each feature's penalty, as learned by {owner}");
                let svg = draw_penalties(x, section.setup.facts.image_shape);
                figures.extend(svg.map(|svg| Figure { name: "penalties".into(), caption, svg }));
            }
        }
    }
    if section.seeds() > 1 {
        introduction += " This is for the first seed.";
    }
    Gallery { beside: None, heading: "Graph and hyperparameters", introduction, figures }
}

fn draw_graph(graph: &Graph) -> Option<Figure> {
    if graph.agents() > MOST_DRAWN.0 || graph.edges().count() > MOST_DRAWN.1 {
        return None;
    }
    let is_small = graph.agents() <= MOST_NUMBERED;
    let mut plot = NetworkPlot::new()
        .with_layout(NetworkLayout::Circle)
        .with_node_radius(if is_small { 9.0 } else { 3.0 });
    for agent in (0..graph.agents()).map(|agent| agent.to_string()) {
        plot = plot.with_node(agent.as_str()).with_node_color(agent, COLOURS[0]);
    }
    plot = plot.with_edges(graph.edges().map(|(from, to)| (from.to_string(), to.to_string(), 1.0)));
    let plots = vec![Plot::from(if is_small { plot.with_labels() } else { plot })];
    let layout = Layout::auto_from_plots(&plots);
    let svg = chart::render(plots, layout);
    Some(Figure { name: "graph".into(), caption: "who talks to whom".into(), svg })
}

fn draw_penalties(x: &[f64], image: Option<[usize; 2]>) -> Option<String> {
    let Some([_, width]) = image else {
        let point =
            |(feature, &x): (usize, &f64)| (feature as f64, Spread { least: x, mean: x, most: x });
        let series = Series {
            label: String::new(),
            style: 0,
            has_diverged: false,
            points: (1..).zip(x).map(point).collect(),
        };
        let [along, up] = ["feature", "x"].map(|label| Axis::new(label, Scale::Linear));
        return chart::lines(&along, &up, &[series], x.len() <= 100);
    };
    // The library draws the first row at the bottom.
    let rows = x.chunks(width).rev().map(<[f64]>::to_vec);
    let plots = vec![Plot::from(Heatmap::new().with_data(rows).with_cell_size(1.0))];
    // The space keeps a minus sign apart from its tick.
    let spaced = TickFormat::Custom(std::sync::Arc::new(|x| {
        format!("\u{a0}{}", TickFormat::Auto.format(x))
    }));
    let blank = TickFormat::Custom(std::sync::Arc::new(|_| String::new()));
    let layout = Layout::auto_from_plots(&plots)
        .with_colorbar_tick_format(spaced)
        .with_show_grid(false)
        .with_axis_line_width(0.0)
        .with_equal_aspect();
    let layout = layout.with_x_tick_format(blank.clone()).with_y_tick_format(blank);
    Some(chart::render(plots, layout.with_tick_length(0.0)))
}
