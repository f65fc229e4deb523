//! What can go wrong. Messages write a setting as a [`Mention`](bilevel::setting::Mention).

use std::io;
use std::path::{Path, PathBuf};

use bilevel::network::Divergence;

pub(crate) const CACHE_VARIABLE: &str = "BILEVEL_CACHE";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Library(bilevel::Error),
    #[error(transparent)]
    Images(bilevel_meta::Error),
    #[error(transparent)]
    Download(#[from] DownloadError),
    #[error("{}: {reason}", path.display())]
    BadConfig { path: PathBuf, reason: String },
    #[error("{} has format version {found}, but this bilevel reads up to {known}", path.display())]
    NewerFormat { path: PathBuf, found: i64, known: i64 },
    #[error("a setting cannot be stored: {0}")]
    Unstorable(#[from] toml::ser::Error),
    #[error("{what} does not apply to {context}")]
    DoesNotApply { what: String, context: String },
    #[error("{needed} is needed for {context}")]
    Missing { needed: &'static str, context: &'static str },
    #[error(
        "‹data = {name:?}› is not a file or folder that exists, nor digits, synthetic, mnist, fashion-mnist, cifar-10 or omniglot"
    )]
    UnknownData { name: PathBuf },
    #[error("‹problem = meta› needs a named set or a folder of images as ‹data›, but got {name:?}")]
    NotImages { name: PathBuf },
    #[error("{} cannot be used as a model: {reason}", path.display())]
    BadModel { path: PathBuf, reason: String },
    #[error(
        "agents is set to {given}, but the data is that of {found} agents; pass ‹agents = {found}›"
    )]
    AgentCount { given: usize, found: usize },
    #[error("{} exists already; choose another ‹out›, or pass ‹overwrite›", path.display())]
    WouldOverwrite { path: PathBuf },
    #[error(
        "{0} holds an earlier {what}; go on with ‹resume› {0}, choose another ‹out›, or pass ‹overwrite›",
        quoted(folder)
    )]
    Resumable { what: &'static str, folder: PathBuf },
    #[error("{} is in use by another run; each run and each site needs its own ‹out›", folder.display())]
    InUse { folder: PathBuf },
    #[error(
        "{} is read by this run, and a result would take its name; rename it, or choose another ‹out›",
        path.display()
    )]
    InputInTheWay { path: PathBuf },
    #[error(
        "{cause}; this is about an unfinished ‹overwrite›: resume that, or delete {} to keep the earlier results",
        pending.display()
    )]
    OfPending { cause: Box<Self>, pending: PathBuf },
    #[error("{} has changed while the comparison ran", path.display())]
    InputChanged { path: PathBuf },
    #[error(
        "{cause}{}{}",
        if *keeps_earlier { "; the earlier results are as they were" } else { "" },
        model.as_ref().map_or(String::new(), |path| format!("; the new model is {}", path.display()))
    )]
    Unsaved { cause: Box<Self>, keeps_earlier: bool, model: Option<PathBuf> },
    #[error("interrupted; go on with: {command} ‹resume› {}", quoted(folder))]
    Paused { command: &'static str, folder: PathBuf },
    #[error("{} has results but no checkpoint to go on from", folder.display())]
    NoCheckpoint { folder: PathBuf },
    #[error("‹{key} = {budget}› is less than the {made} that the run has made")]
    BudgetPassed { key: &'static str, budget: u64, made: u64 },
    #[error("‹engine = mpi› needs a build with the cargo feature mpi")]
    MpiNotBuilt,
    #[cfg(feature = "mpi")]
    #[error(transparent)]
    Cluster(#[from] bilevel_net::ClusterError),
    #[error("the results of another process cannot be read: {reason}")]
    Gather { reason: String },
    #[error(transparent)]
    Site(#[from] bilevel_net::SiteError),
    #[error("{cause}; {advice}")]
    CannotListen { cause: Box<bilevel_net::SiteError>, advice: String },
    #[error("interrupted; to go on, start all sites again")]
    SitesPaused,
    #[error(
        "{name} has no checkpoint of round {round} in its ‹out›; start all sites again with their earlier folders, or all with ‹overwrite› to begin anew"
    )]
    SiteBehind { name: String, round: u64 },
    #[error(
        "{} holds an earlier demo; start its sites by the commands that it printed, choose another ‹out›, or pass ‹overwrite›",
        folder.display()
    )]
    DemoExists { folder: PathBuf },
    #[error("{cause}; start all sites again as they were, or all with ‹overwrite› to begin anew")]
    CannotRejoin { cause: Box<Self> },
    #[error(
        "the rows of {}, as the settings leave them, are not those of the checkpoints, and new totals would show the difference",
        file.display()
    )]
    RowsChanged { file: PathBuf },
    #[error("none of ‹columns› is among the federation's, which are {shared}")]
    NoCommonColumn { shared: String },
    #[error("{} exists already, and a key is never replaced", path.display())]
    KeyExists { path: PathBuf },
    #[error("cannot run the site {name}: {cause}")]
    Launch { name: String, cause: io::Error },
    #[error("the site {name} has ended with {status}")]
    SiteEnded { name: String, status: std::process::ExitStatus, is_bad_input: bool },
    #[error("{cause}")]
    CannotRun { solver: &'static str, cause: bilevel::SettingError },
    #[error("‹out› {} cannot be used: {cause}", path.display())]
    BadFolder { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot start {threads} threads: {cause}")]
    Threads { threads: usize, cause: rayon::ThreadPoolBuildError },
    #[error("cannot watch for signals: {0}")]
    Signals(io::Error),
    #[error("the run diverged: {0}")]
    Diverged(Divergence),
    #[error("interrupted")]
    Interrupted,
}

macro_rules! from_library {
    ($($error:ty),+) => {
        $(impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Library(error.into())
            }
        })+
    };
}

from_library!(
    bilevel::Error,
    bilevel::SettingError,
    bilevel::graph::GraphError,
    bilevel::network::NetworkError
);

impl From<bilevel_meta::Error> for Error {
    fn from(error: bilevel_meta::Error) -> Self {
        match error {
            bilevel_meta::Error::Core(error) => Self::Library(error),
            other => Self::Images(other),
        }
    }
}

impl Error {
    pub fn does_not_apply(what: impl Into<String>, context: impl Into<String>) -> Self {
        Self::DoesNotApply { what: what.into(), context: context.into() }
    }

    /// Whether the work was done, and only saving it failed.
    pub fn is_unsaved(&self) -> bool {
        matches!(self, Self::Write { .. } | Self::Unsaved { .. } | Self::InUse { .. })
    }

    /// Whether the caller's settings or data are at fault, and not something that happened later.
    pub fn is_bad_input(&self) -> bool {
        match self {
            Self::OfPending { cause, .. } => cause.is_bad_input(),
            Self::Library(error) => error.is_bad_input(),
            Self::Site(error) => error.is_bad_input(),
            Self::SiteEnded { is_bad_input, .. } => *is_bad_input,
            Self::Write { .. }
            | Self::Unsaved { .. }
            | Self::CannotListen { .. }
            | Self::Download(_)
            | Self::Threads { .. }
            | Self::Signals(_)
            | Self::Diverged(_)
            | Self::Paused { .. }
            | Self::SitesPaused
            | Self::Gather { .. }
            | Self::Launch { .. }
            | Self::Interrupted => false,
            _ => true,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("there is no home folder to keep downloads in; set {CACHE_VARIABLE}")]
    NoCache,
    #[error("cannot keep downloads in {}: {cause}; set {CACHE_VARIABLE} to another folder", path.display())]
    Cache { path: PathBuf, cause: io::Error },
    #[error(
        "cannot download {address}: {cause}; try again, or pass ‹mirror› URL, or the data's folder as ‹data›"
    )]
    Transfer { address: String, cause: io::Error },
    #[error(
        "{address} has the checksum {found}, and not {expected}; try again, or pass ‹mirror› URL"
    )]
    Checksum { address: String, found: String, expected: &'static str },
}

/// A path as one word of a shell command.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| format!("{path:?}"), String::from)
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
