//! `bilevel graph`

use bilevel::Topology;
use serde_json::json;

use crate::config::Config;
use crate::error::Result;
use crate::output::numbers::{counted, significant};
use crate::{experiment, terminal};

/// The most agents whose degrees are listed one by one in the text.
const MOST_LISTED: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// ring, ring:W, path, star, torus, complete, exponential, random:P, edges:I-J,..., or a file of
    /// edges or weights
    #[arg(long, value_name = "NAME|FILE", default_value_t)]
    topology: Topology,
    /// The number of agents [default: 5, or as the file says]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    agents: Option<usize>,
    /// The seed of a random graph
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
    /// Print JSON, with the edges and their weights too
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(Arguments { topology, agents, seed, json }: Arguments) -> Result<()> {
    let mut config =
        Config { topology: Some(topology.clone()), agents, seed: Some(seed), ..Config::default() };
    let graph = experiment::graph(&mut config, None)?;
    let degrees: Vec<usize> = (0..graph.agents()).map(|agent| graph.degree(agent)).collect();
    let spectrum = graph.spectrum();
    if json {
        let facts = json!({
            "agents": graph.agents(),
            "degrees": degrees,
            "diameter": graph.diameter(),
            "spectral_gap": spectrum.map(|spectrum| spectrum.gap),
            "smallest_eigenvalue": spectrum.map(|spectrum| spectrum.smallest),
            "edges": graph.weighted_edges().collect::<Vec<_>>(),
        });
        return terminal::print(&facts.to_string());
    }
    let spectrum = spectrum.map_or("not computed for a graph this large".to_owned(), |spectrum| {
        let gap = significant(spectrum.gap, 6);
        // Adding zero turns -0 into 0.
        format!("{gap} (smallest eigenvalue {:.4})", (1e4 * spectrum.smallest).round() / 1e4 + 0.0)
    });
    terminal::print(&terminal::table(&[
        (
            "graph",
            format!(
                "{topology}: {}, {}",
                counted(graph.agents(), "agent"),
                counted(graph.edges().count(), "edge")
            ),
        ),
        ("degrees", describe_degrees(&degrees)),
        ("diameter", graph.diameter().to_string()),
        ("spectral gap", spectrum),
    ]))
}

fn describe_degrees(degrees: &[usize]) -> String {
    if degrees.len() <= MOST_LISTED {
        return degrees.iter().map(usize::to_string).collect::<Vec<_>>().join(" ");
    }
    let (least, most) = degrees
        .iter()
        .fold((usize::MAX, 0), |(least, most), &degree| (least.min(degree), most.max(degree)));
    format!(
        "{least} to {most}, mean {:.2}",
        degrees.iter().sum::<usize>() as f64 / degrees.len() as f64
    )
}
