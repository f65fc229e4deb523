//! How a run's model is fitted, for fitting its like to other rows.

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel::data::{DataSettings, Shard};
use bilevel::problem::{Additive, AdditiveSettings, Device, Penalty, RegularizationSettings};
use bilevel::study::{Case, Model};
use bilevel::{Graph, Network, Outcome, Problem, Run, Solver, Status};

use crate::error::{Error, Result};
use crate::settings::Settings;

#[derive(Clone)]
pub(crate) struct Recipe {
    pub(crate) kind: Kind,
    /// For the budget, the seed and the like.
    pub(crate) settings: Settings,
    pub(crate) solver: Solver,
    pub(crate) stop: Arc<AtomicBool>,
}

#[derive(Clone)]
pub(crate) enum Kind {
    Linear(RegularizationSettings),
    Additive(AdditiveSettings),
}

/// The hosted agents' rows for one model.
pub(crate) struct Rows {
    pub(crate) shards: Vec<Shard>,
    /// The same rows with some set aside for validation, if they were dealt again for tuning.
    pub(super) for_tuning: Option<Vec<Shard>>,
}

impl Rows {
    pub(crate) fn of(shards: Vec<Shard>) -> Self {
        Self { shards, for_tuning: None }
    }

    pub(super) fn alone(&self, index: usize) -> Self {
        let alone = |shards: &Vec<Shard>| vec![shards[index].alone()];
        Self { shards: alone(&self.shards), for_tuning: self.for_tuning.as_ref().map(alone) }
    }
}

impl Recipe {
    pub(super) fn is_plain(&self) -> bool {
        matches!(&self.kind, Kind::Linear(linear) if linear.penalty == Some(Penalty::None))
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// `data` is what the rows were dealt by, if they can be dealt again.
    pub(super) fn fit(
        &self,
        rows: &mut Rows,
        data: Option<&DataSettings>,
        mut network: Network,
    ) -> Result<(Box<dyn Model>, Outcome, Network)> {
        match &self.kind {
            Kind::Additive(settings) => {
                let mut problem = Additive::new(rows.shards.clone(), settings, &mut network)?;
                let (outcome, network) = self.solve(&mut problem, network)?;
                Ok((Box::new(problem), outcome, network))
            }
            Kind::Linear(settings) => {
                let (mut problem, _, network) = self.prepare(settings, rows, data, network)?;
                let (outcome, network) = self.solve(&mut problem, network)?;
                Ok((Box::new(problem), outcome, network))
            }
        }
    }

    /// It tells nobody of its progress, and saves nothing.
    pub(super) fn solve(
        &self,
        problem: &mut dyn Problem,
        network: Network,
    ) -> Result<(Outcome, Network)> {
        let mut settings = self.settings.to_run();
        settings.exact_scores = false;
        // Solvers that do not stop by themselves are held to a tolerance at each scoring.
        settings.score_every =
            if settings.tolerance.is_some() { settings.score_every } else { Some(NonZeroU64::MAX) };
        let mut run = Run::new(problem, network, &self.solver, &settings)?;
        run.score_briefly();
        let mut outcome =
            run.observe_to(self.settings.to_budget(), |_| match self.is_stopped() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            })?;
        match (outcome.divergence.take(), outcome.status) {
            (Some(divergence), _) => Err(Error::Diverged(divergence)),
            (None, Status::Interrupted) => Err(Error::Interrupted),
            _ => Ok((outcome, run.into_network())),
        }
    }

    /// What the same kind of model, fitted by the default solver to one agent's rows, makes of its test rows.
    pub(super) fn predict_alone(&self, mut rows: Rows) -> Result<Vec<Case>> {
        let Settings { seed, refit, problem, .. } = self.settings.clone();
        let settings = Settings { seed, refit, problem, ..Settings::default() };
        let mut alone = Self { settings, solver: Solver::default(), ..self.clone() };
        match &mut alone.kind {
            Kind::Linear(linear) => {
                (linear.model.device, linear.model.is_unsaved) = (Device::Cpu, true)
            }
            Kind::Additive(additive) => additive.site_effects = None,
        }
        let (model, outcome, _) =
            alone.fit(&mut rows, None, Network::local(Graph::from_edges(1, &[])?))?;
        Ok(model.cases(&outcome.x, &outcome.y).concat())
    }
}
