//! Saving a run, so that it can go on later and end exactly as an unbroken one would.
//!
//! Each process writes its own agents' state. All of them save in the same round, and none removes
//! a file until all have written a later one, so they always have a round in common.

mod file;
mod folder;
mod identity;
mod name;

use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

pub(crate) use file::{Checkpoint, Sink, Stored};
pub(crate) use folder::Folder;
pub(crate) use identity::Identity;
pub use name::parse_name;

/// Where and how often a [`Run`](crate::Run) is saved. It is also saved whenever it stops.
///
/// ```
/// use bilevel::checkpoint::CheckpointSettings;
/// use bilevel::data::DataSettings;
/// use bilevel::problem::Regularization;
/// use bilevel::{Graph, Network, Run, RunSettings, Solver, Topology};
///
/// let folder = tempfile::tempdir()?;
/// for (budget, saved) in [(20, None), (50, Some(20))] {
///     let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
///     let digits = DataSettings::default().deal(0, &mut network)?;
///     let mut problem = Regularization::new(digits, &Default::default(), &mut network)?;
///     let mut run = Run::new(&mut problem, network, &Solver::default(), &RunSettings::default())?;
///     assert_eq!(run.resume(CheckpointSettings::new(folder.path()))?.round, saved);
///     run.advance_to(budget)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckpointSettings {
    /// It keeps the last two checkpoints. Processes may share it.
    pub folder: PathBuf,
    /// The rounds between checkpoints. By default there are none while the run is under way.
    pub every: Option<NonZeroU64>,
    /// The problem's settings by name, which a run cannot see. A checkpoint with others is refused.
    pub problem_settings: BTreeMap<String, String>,
    /// What a setting means where it is absent, here or in a checkpoint. So a run still goes on after
    /// its problem has got a new setting.
    pub problem_defaults: BTreeMap<String, String>,
}

impl CheckpointSettings {
    /// The defaults, for this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let [problem_settings, problem_defaults] = Default::default();
        Self { folder: folder.into(), every: None, problem_settings, problem_defaults }
    }
}

/// The [`problem_settings`](CheckpointSettings::problem_settings) and the solver's, as a checkpoint
/// has them. They can be read before any run is set up.
pub fn saved_settings(file: &Path) -> Result<BTreeMap<String, String>, CheckpointError> {
    let mut identity = Identity::default();
    Checkpoint::open(file)?.restore(&mut identity)?;
    Ok(identity.settings)
}

/// What [`Run::resume`](crate::Run::resume) found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Resumed {
    /// The round that the run goes on from, or `None` if nothing had been saved.
    pub round: Option<u64>,
    /// Why later checkpoints were refused.
    pub refused: Vec<CheckpointError>,
}

/// A checkpoint that cannot be written or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum CheckpointError {
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} is in use by another run", folder.display())]
    InUse { folder: PathBuf },
    #[error("{} is damaged: {reason}", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} has format version {found}, but this bilevel reads up to {known}", path.display())]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error("{} is of a run with {key} {saved}, but now it is {now}", path.display())]
    OtherSetting { path: PathBuf, key: String, saved: String, now: String },
    #[error("{} is of a run on other data: that of agent {agent} has changed", path.display())]
    OtherData { path: PathBuf, agent: usize },
    #[error(
        "{} is of a process that had {agents} of the agents; go on as the run was started, with as many ranks or sites",
        path.display()
    )]
    OtherAgents { path: PathBuf, agents: usize },
    #[error(
        "the agents have no checkpoint in common: some have one of round {round}, which agent {agent} lacks"
    )]
    NoneShared { round: u64, agent: usize },
}
