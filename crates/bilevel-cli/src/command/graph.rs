//! `bilevel graph`

use bilevel_app::Result;
use bilevel_app::format::{counted, significant, table};
use itertools::Itertools;
use serde_json::json;

use crate::flags::{self, Flags};
use crate::terminal;

/// The most agents whose degrees are listed one by one in the text.
const MOST_LISTED: usize = 32;

#[derive(clap::Args)]
#[command(args = flags::named(["topology", "agents", "seed", "json"], None))]
#[command(mut_arg("seed", |flag| flag.help("The seed of a random graph [default: 0]")))]
#[command(mut_arg("json", |flag| flag.help("Print JSON, with the edges and their weights too")))]
pub(crate) struct Arguments {
    #[command(flatten)]
    flags: Flags,
}

pub(super) fn execute(Arguments { flags }: Arguments) -> Result<()> {
    let mut settings = flags.request(None, None).settings()?;
    let graph = settings.choose_graph(None)?;
    let degrees: Vec<usize> = (0..graph.agents()).map(|agent| graph.degree(agent)).collect();
    let spectrum = graph.spectrum();
    if settings.json {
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
    let (agents, edges) =
        (counted(graph.agents(), "agent"), counted(graph.edges().count(), "edge"));
    terminal::print(&table(&[
        ("graph", format!("{}: {agents}, {edges}", settings.topology())),
        ("degrees", describe_degrees(&degrees)),
        ("diameter", graph.diameter().to_string()),
        ("spectral gap", spectrum),
    ]))
}

fn describe_degrees(degrees: &[usize]) -> String {
    let mean = degrees.iter().sum::<usize>() as f64 / degrees.len() as f64;
    match degrees.iter().minmax().into_option().filter(|_| degrees.len() > MOST_LISTED) {
        Some((least, most)) => format!("{least} to {most}, mean {mean:.2}"),
        None => degrees.iter().join(" "),
    }
}
