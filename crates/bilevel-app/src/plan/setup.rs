//! All that describes a loaded run, but none of its data.

use bilevel::problem::Device;
use bilevel::{Budget, Graph, Network, Problem, Run, Solver};

use crate::error::Result;
use crate::problems::Facts;
use crate::settings::Settings;

#[derive(Clone)]
pub struct Setup {
    /// With every choice filled in, so that they outlast a change of defaults.
    pub settings: Settings,
    pub(crate) solver: Solver,
    /// The one that the solver has chosen to begin with.
    pub(crate) method: Option<&'static str>,
    pub budget: Budget,
    pub(crate) graph: Graph,
    /// Where the data is from, for people.
    pub(crate) source: String,
    /// Whether the settings alone repeat the run.
    pub(crate) is_repeatable: bool,
    pub(crate) facts: Facts,
    /// What the owner of the data or of the folder should hear of it.
    pub(crate) notices: Vec<String>,
    /// The fingerprint of a site's rows, for its checkpoints.
    pub(crate) own_rows: Option<String>,
    pub(crate) resumed_from: Option<u64>,
}

impl Setup {
    pub(crate) fn set_solver(&mut self, solver: Solver) -> Result<()> {
        self.settings.set = toml::Table::try_from(solver.settings())?;
        (self.settings.solver, self.solver) = (Some(solver.name().to_owned()), solver);
        Ok(())
    }

    pub(crate) fn start<'a>(
        &self,
        problem: &'a mut dyn Problem,
        network: Network,
    ) -> Result<Run<'a>> {
        Ok(Run::new(problem, network, &self.solver, &self.settings.to_run())?)
    }

    pub fn warnings(&self) -> Vec<String> {
        let is_on_cpu = self.method == Some("newton") && self.settings.penalty.is_some();
        let is_idle = is_on_cpu && self.settings.device() == Device::Gpu;
        let idle =
            "newton computes on the processor; for ‹device = gpu› to help, pass ‹solver = lbfgs›";
        [&self.notices[..], &self.facts.warnings, &Vec::from_iter(is_idle.then(|| idle.to_owned()))]
            .concat()
    }
}
