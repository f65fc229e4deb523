//! What a problem is loaded from, and where it notes what came of that.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bilevel::data::Arrays;
use bilevel::graph::Schedule;
use bilevel::problem::Penalty;
use bilevel::{Network, Solver};

use super::{Facts, Instance};
use crate::download::{DataSet, Watcher};
use crate::engine::Engine;
use crate::error::Result;
use crate::seat::Party;
use crate::settings::Settings;
use crate::study::{Kind, Recipe};

pub(crate) const TWO_SITES: &str = "with two sites there are no masks, since each can take its own part from a total and read the other's";

/// Makes the problem anew for each run.
pub type MakeProblem = Arc<dyn Fn() -> Box<dyn Instance> + Send + Sync>;

/// What a run gets beside its settings.
#[derive(Clone, Default)]
pub struct Supplied {
    /// In place of a built-in problem.
    pub problem: Option<MakeProblem>,
    /// A hash of that problem's data, by which a site notices a change.
    pub data_hash: Option<String>,
    /// Solvers that the settings may name beside the built-in ones.
    pub solvers: Vec<Solver>,
    /// In place of the files of `train`, `validation` and `test`.
    pub arrays: [Vec<Arc<Arrays>>; 3],
    pub watcher: Watcher,
    /// Raising it ends the fits that a run makes beside its own, which have no observer.
    pub stop: Arc<AtomicBool>,
    /// Whether the results are only printed, unless they are saved, and whether nobody sees the progress.
    pub is_only_printed: bool,
    pub is_unwatched: bool,
    /// The files that the process reads beside those that the settings name.
    pub(crate) other_inputs: Vec<PathBuf>,
    /// Whether the run must match work that was saved, or that other sites do. Unless that says
    /// otherwise, it has all features.
    pub(crate) joins_other_work: bool,
    pub(crate) party: Option<Party>,
    /// That of the run that a site goes on with.
    pub(crate) earlier_penalty: Option<Penalty>,
    /// Whether several solvers are to have one objective, so that no default may depend on the solver.
    pub(crate) is_compared: bool,
}

impl Supplied {
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Arc<Arrays>> {
        self.arrays.iter().flatten()
    }

    /// Whether what is never printed need not be worked out.
    pub(crate) fn is_brief(&self, settings: &Settings) -> bool {
        self.is_only_printed && settings.out.is_none()
    }

    pub(crate) fn has_data(&self) -> bool {
        self.problem.is_some() || self.tables().next().is_some()
    }
}

pub(crate) struct Loader<'a> {
    pub(crate) given: &'a Settings,
    pub(crate) supplied: &'a Supplied,
    pub(crate) engine: &'a dyn Engine,
    /// The settings to save. A problem adds what it has chosen, so that the run can be repeated.
    pub(crate) chosen: Settings,
    pub(crate) facts: Facts,
    /// What the owner of this process's data should hear of it.
    pub(crate) notices: Vec<String>,
    pub(crate) own_rows: Option<String>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(given: &'a Settings, supplied: &'a Supplied, engine: &'a dyn Engine) -> Self {
        let (facts, notices, own_rows) = Default::default();
        Self { given, supplied, engine, chosen: given.clone(), facts, notices, own_rows }
    }

    /// Pass the number of agents if the data fixes it.
    pub(crate) fn network(&mut self, agents_in_data: Option<usize>) -> Result<Network> {
        let mut network = self.engine.network(self.chosen.choose_graph(agents_in_data)?)?;
        if self.given.secure_sums && !self.engine.is_site() {
            network.simulate_masks();
            self.notices.extend((network.graph().agents() == 2).then(|| TWO_SITES.to_owned()));
        }
        let changes = self.given.schedule() != Schedule::default() || self.given.drop().get() > 0.0;
        if network.is_masked() && changes {
            self.notices.push(
                "masked sums use every link of a tree, so ‹schedule› and ‹drop› do not apply"
                    .into(),
            );
        }
        Ok(network)
    }

    pub(crate) fn recipe(&self, kind: Kind) -> Result<Recipe> {
        let (solver, stop) =
            (self.given.to_solver(&self.supplied.solvers)?, Arc::clone(&self.supplied.stop));
        Ok(Recipe { kind, settings: self.given.clone(), solver, stop })
    }

    /// The path that `data` stands for, once a data set of that name has been downloaded.
    pub(crate) fn locate(&self, data: &Path) -> Result<PathBuf> {
        match DataSet::meant_by(data, Path::new("")) {
            Some(set) => Ok(set.folder(self.given.mirror.as_deref(), self.supplied.watcher)?),
            None => Ok(data.to_owned()),
        }
    }
}
