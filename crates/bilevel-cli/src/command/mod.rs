//! The subcommands.

mod compare;
mod graph;
mod node;
mod predict;
mod run;
mod watch;

use std::ffi::OsString;

use bilevel_app::Result;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Command {
    /// Solve one problem with one solver
    Run(Box<run::Arguments>),
    /// Run every combination of solvers, settings, seeds and graphs, and plot the results
    Compare(Box<compare::Arguments>),
    /// Apply a saved model to new rows or images, and print CSV
    Predict(predict::Arguments),
    /// Run one site of a federation, which keeps its data and talks only to its neighbours
    Node(Box<node::Arguments>),
    /// Print a graph's degrees, diameter and spectral gap
    Graph(graph::Arguments),
}

impl Command {
    pub(crate) fn execute(self, launcher: &[OsString]) -> Result<()> {
        match self {
            Self::Run(arguments) => run::execute(*arguments),
            Self::Compare(arguments) => compare::execute(*arguments),
            Self::Predict(arguments) => predict::execute(arguments),
            Self::Node(arguments) => node::execute(*arguments, launcher),
            Self::Graph(arguments) => graph::execute(arguments),
        }
    }
}
