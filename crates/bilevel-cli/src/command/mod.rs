//! The subcommands.

mod compare;
mod graph;
mod run;

use crate::error::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Solve one problem with one solver
    Run(Box<run::Arguments>),
    /// Run every combination of solvers, settings, seeds and graphs, and plot the results
    Compare(Box<compare::Arguments>),
    /// Print a graph's degrees, diameter and spectral gap
    Graph(graph::Arguments),
}

impl Command {
    pub(crate) fn execute(self) -> Result<()> {
        match self {
            Self::Run(arguments) => run::execute(*arguments),
            Self::Compare(arguments) => compare::execute(*arguments),
            Self::Graph(arguments) => graph::execute(arguments),
        }
    }
}
