//! What a run reports.

use serde::{Deserialize, Serialize};

use crate::Status;
use crate::checkpoint::CheckpointError;
use crate::network::Divergence;
use crate::problem::Scores;
use crate::solver::{Certificate, OuterStep};

/// The cost so far, over all agents, and the quality of the agents' mean. Scoring is in no cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Exchanges with the neighbours.
    pub rounds: u64,
    /// Iterations of the solver, each of one round or more.
    pub iterations: u64,
    /// 8 bytes for each number sent to each neighbour.
    pub bytes_sent: u64,
    /// Training and validation rows, counted each time that they are read.
    pub rows_read: u64,
    /// The time that this process spent iterating.
    pub solve_seconds: f64,
    /// The mean of the outer losses f_i on all rows. With tasks, on those of the last 16 batches. For an
    /// [`Additive`](crate::problem::Additive) problem, minus the log evidence for each training row.
    pub validation_loss: f64,
    /// The root mean square distance of the agents' y and shared x from their mean.
    pub consensus_error: f64,
    /// The most that any entry of x has moved from its start.
    pub x_moved: f64,
    /// With [exact scores](crate::RunSettings::exact_scores), Phi at the agents' mean x, with any prior
    /// on x. It is absent where the inner problem could not be solved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phi: Option<f64>,
    /// Likewise the Euclidean norm of its gradient, whatever the bounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hypergradient_norm: Option<f64>,
    /// The problem's own scores.
    #[serde(flatten)]
    pub scores: Scores,
}

/// What an observer sees.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The rounds made so far.
    pub rounds: u64,
    /// The iterations made so far.
    pub iterations: u64,
    /// The method that is at work, under a solver that stops by itself: `newton`, `lbfgs`, `diffusion`,
    /// `nonconvex`, `personal` or `tasks`.
    pub method: Option<&'static str>,
    /// The latest x that it has judged.
    pub step: Option<OuterStep>,
    /// The records so far.
    pub history: &'a [Record],
    /// Why this process could not write its latest checkpoint. The run goes on, and keeps the earlier
    /// ones.
    pub unsaved: Option<&'a CheckpointError>,
}

/// Where a run stands when it stops.
///
/// ```
/// # use bilevel::{Graph, Network, Run, Status, Topology, data::DataSettings, problem::Regularization};
/// # let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
/// # let digits = DataSettings::default().deal(0, &mut network)?;
/// # let mut problem = Regularization::new(digits, &Default::default(), &mut network)?;
/// # let mut run = Run::new(&mut problem, network, &Default::default(), &Default::default())?;
/// let outcome = run.advance_to(500)?;
/// assert_eq!((outcome.status, outcome.method), (Status::Converged, Some("newton")));
/// assert!(outcome.last.validation_loss < outcome.history[0].validation_loss);
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// Why it stopped.
    pub status: Status,
    /// Where it went wrong, if it diverged.
    pub divergence: Option<Divergence>,
    /// The [method](Progress::method) that it ended with.
    pub method: Option<&'static str>,
    /// How good x and y are, if that method has solved a point exactly.
    pub certificate: Option<Certificate>,
    /// The agents' mean x or, if x is private, the hosted agents' entries one after another.
    pub x: Vec<f64>,
    /// The same for y.
    pub y: Vec<f64>,
    /// The record of this x and y.
    pub last: Record,
    /// All records, from round 0 to the last.
    pub history: Vec<Record>,
}
