//! The settings of a run. This one type serves the flags, TOML files and the saved run.

mod assignment;
mod defaults;
mod file;
mod layers;
mod saved;

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use bilevel::data::{Decimal, Delimiter, Format, Header, Merge, Partition};
use bilevel::graph::Schedule;
use bilevel::problem::{Device, Loss, Penalty, Precision, Scale, UnusedFeatures};
use bilevel::setting::{Finite, Fraction, NonNegative, Positive};
use bilevel::{Batch, Topology};
use bilevel_meta::Architecture;
use serde::{Deserialize, Serialize};

use crate::engine::EngineName;
use crate::experiment::Supplied;
pub(crate) use assignment::{Assignment, shown, typed};
pub(crate) use defaults::{Defaults, given_or};
pub(crate) use file::{
    MAX_CONFIG_BYTES, bad_config, read_table, read_text, versioned, with_plain_keys,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ProblemName {
    #[default]
    Regularization,
    Cleaning,
    Meta,
    Quadratic,
    /// One that a program supplies.
    #[value(skip)]
    Own,
}

const PROBLEM: &str = "Problem";
const DATA: &str = "Data";
const TABLES: &str = "Tables and files";
const META: &str = "Meta-learning";
const NETWORK: &str = "Network";
const SOLVER: &str = "Solver";
const OUTPUT: &str = "Output";

/// What is `None`, empty or false has not been given, and takes its default.
#[derive(Clone, Debug, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(allow_negative_numbers = true, args_override_self = true, about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// regularization, cleaning, meta or quadratic [default: regularization]
    #[arg(long, value_name = "NAME", hide_possible_values = true, help_heading = PROBLEM)]
    pub(crate) problem: Option<ProblemName>,
    /// logistic, softmax or squared [default: by the targets]
    #[arg(long, value_name = "NAME", help_heading = PROBLEM)]
    pub(crate) loss: Option<Loss>,
    /// per-feature or shared [default: per-feature, given 1,000 validation rows and 10 per feature]
    #[arg(long, value_name = "KIND", help_heading = PROBLEM)]
    pub(crate) penalty: Option<Penalty>,
    /// standard, rms or none [default: for tables standard, or rms with no intercept; else none]
    #[arg(long, value_name = "KIND", help_heading = PROBLEM)]
    pub(crate) scale: Option<Scale>,
    /// Fit no intercept
    #[arg(long, help_heading = PROBLEM)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) no_intercept: bool,
    /// The penalty on the model's weights [default: 0.002 for cleaning; features / 100 for meta]
    #[arg(long, value_name = "R", help_heading = PROBLEM)]
    pub(crate) ridge: Option<Positive>,
    /// Where every entry of x starts [default: 0]
    #[arg(long, value_name = "X", help_heading = PROBLEM)]
    pub(crate) x0: Option<Finite>,
    /// f32 or f64, for the passes over the data [default: f32]
    #[arg(long, value_name = "TYPE", help_heading = PROBLEM)]
    pub(crate) precision: Option<Precision>,

    /// digits or synthetic; mnist, fashion-mnist or (for meta) cifar-10 or omniglot, which are
    /// downloaded; a folder of IDX files or (for meta) other images; or one file [default: digits]
    #[arg(long, value_name = "NAME|PATH", help_heading = DATA)]
    pub(crate) data: Option<PathBuf>,
    /// A CSV, TSV, LIBSVM, .npy or .npz file to split over the agents, or one file per agent
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = DATA)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) train: Vec<PathBuf>,
    /// Likewise, for the outer loss [default: a random fifth of each agent's rows]
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = DATA)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) validation: Vec<PathBuf>,
    /// Rows to score on: one file, or one per agent; for meta a folder of images [default: the data
    /// set's own]
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = DATA)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) test: Vec<PathBuf>,
    /// Score on this share of each agent's rows
    #[arg(long, value_name = "F", help_heading = DATA)]
    pub(crate) test_fraction: Option<Fraction>,
    /// Draw this many training rows in all
    #[arg(long, value_name = "N", help_heading = DATA, value_parser = count::<NonZeroUsize>)]
    pub(crate) train_rows: Option<NonZeroUsize>,
    /// Draw this many validation rows in all
    #[arg(long, value_name = "N", help_heading = DATA, value_parser = count::<NonZeroUsize>)]
    pub(crate) validation_rows: Option<NonZeroUsize>,
    /// How one file is split: iid, sorted, dirichlet:A or class-share:S [default: iid;
    /// class-share:0.3 for meta]
    #[arg(long, value_name = "KIND", help_heading = DATA)]
    pub(crate) partition: Option<Partition>,
    /// Redraw each training label at random with this probability [default: 0]
    #[arg(long, value_name = "P", help_heading = DATA)]
    pub(crate) corrupt: Option<Fraction>,
    /// The address of a folder with a named data set's files [default: the publisher's]
    #[arg(long, value_name = "URL", help_heading = DATA)]
    pub(crate) mirror: Option<String>,
    /// The features of synthetic data, or those that meta learns [default: 50; 64 for meta]
    #[arg(long, value_name = "N", help_heading = DATA, value_parser = count::<NonZeroUsize>)]
    pub(crate) features: Option<NonZeroUsize>,
    /// Agent i's synthetic features have standard deviation i * R [default: 1]
    #[arg(long, value_name = "R", help_heading = DATA)]
    pub(crate) heterogeneity: Option<Positive>,

    /// The column to predict, by name or by position from 1 [default: the last]
    #[arg(long, value_name = "COLUMN", help_heading = TABLES)]
    pub(crate) label: Option<String>,
    /// Labels that count as one class, such as ill=1,2,3; repeat it for more classes
    #[arg(long, value_name = "CLASS=LABEL,...", allow_hyphen_values = true, help_heading = TABLES)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) merge: Vec<Merge>,
    /// Split one file into an agent for each value of this column
    #[arg(long, value_name = "COLUMN", help_heading = TABLES)]
    pub(crate) site: Option<String>,
    /// Columns to leave out, such as an identifier
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', help_heading = TABLES)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ignore: Vec<String>,
    /// Columns whose numbers are categories; columns of text are so anyway
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',', help_heading = TABLES)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) categorical: Vec<String>,
    /// A word or number that stands for a missing value, beside empty, ? and NA; repeat it for more
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = TABLES)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) missing: Vec<String>,
    /// csv or libsvm [default: by the content]
    #[arg(long, value_name = "NAME", help_heading = TABLES)]
    pub(crate) format: Option<Format>,
    /// Whether the first row names the columns [default: by the content]
    #[arg(long, value_name = "yes|no", help_heading = TABLES)]
    pub(crate) header: Option<Header>,
    /// One character, tab or space [default: by the content]
    #[arg(long, value_name = "MARK", help_heading = TABLES)]
    pub(crate) delimiter: Option<Delimiter>,
    /// point or comma, for a file in which 1,234 or 1.234 could be either [default: by the content]
    #[arg(long, value_name = "MARK", help_heading = TABLES)]
    pub(crate) decimal: Option<Decimal>,
    /// Lines to skip at the start of each file [default: 0]
    #[arg(long, value_name = "N", help_heading = TABLES)]
    pub(crate) skip_lines: Option<usize>,
    /// LIBSVM indices start at 0, not 1
    #[arg(long, help_heading = TABLES)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) zero_based: bool,
    /// skip or keep the features that no sparse row has, if they are very many [default: skip; keep
    /// at sites]
    #[arg(long, value_name = "KIND", help_heading = TABLES)]
    pub(crate) unused_features: Option<UnusedFeatures>,

    /// The classes of a task [default: 5]
    #[arg(long, value_name = "N", help_heading = META)]
    pub(crate) ways: Option<usize>,
    /// A task's training images per class, and as many for validation [default: half the smallest
    /// class, at most 50]
    #[arg(long, value_name = "N", help_heading = META)]
    pub(crate) shots: Option<usize>,
    /// The training tasks [default: 512]
    #[arg(long, value_name = "N", help_heading = META)]
    pub(crate) tasks: Option<usize>,
    /// The tasks to score on [default: 300]
    #[arg(long, value_name = "N", help_heading = META)]
    pub(crate) test_tasks: Option<usize>,
    /// The network that gives the features: conv or mlp [default: conv]
    #[arg(long, value_name = "KIND", help_heading = META)]
    pub(crate) architecture: Option<Architecture>,
    /// The channels of the first convolution, or an eighth of the hidden units [default: 32]
    #[arg(long, value_name = "N", help_heading = META)]
    pub(crate) width: Option<usize>,
    /// Resize images to N x N [default: 32 for PNG and JPEG, else as they are]
    #[arg(long, value_name = "N", help_heading = META)]
    pub(crate) image_size: Option<usize>,
    /// Training tasks shift images by up to N pixels [default: a sixteenth of their side]
    #[arg(long, value_name = "N", help_heading = META)]
    pub(crate) shift: Option<usize>,

    /// The number of agents [default: 5, or as the files say]
    #[arg(long, value_name = "N", help_heading = NETWORK)]
    pub(crate) agents: Option<usize>,
    /// ring, ring:W, path, star, torus, complete, exponential, random:P, edges:I-J,..., or a file of
    /// edges or weights [default: ring]
    #[arg(long, value_name = "NAME|FILE", help_heading = NETWORK)]
    pub(crate) topology: Option<Topology>,
    /// The edges that a round uses: fixed, matching or random:P [default: fixed]
    #[arg(long, value_name = "KIND", help_heading = NETWORK)]
    pub(crate) schedule: Option<Schedule>,
    /// The probability that a link carries nothing in a round [default: 0]
    #[arg(long, value_name = "P", help_heading = NETWORK)]
    pub(crate) drop: Option<Fraction>,
    /// local, or mpi to spread the agents over the ranks of mpirun [default: local]
    #[arg(long, value_name = "NAME", hide_possible_values = true, help_heading = NETWORK)]
    pub(crate) engine: Option<EngineName>,
    /// The longest wait for another process [default: 3600 for a rank; 600 for a site]
    #[arg(long, value_name = "SECONDS", help_heading = NETWORK)]
    pub(crate) timeout: Option<Positive>,

    #[arg(long, value_name = "NAME", help_heading = SOLVER, help = solver_help())]
    pub(crate) solver: Option<String>,
    /// A setting of the solver, such as step_x=0.1; repeat it for more. A wrong key lists the right ones
    #[arg(long, value_name = "KEY=VALUE", help_heading = SOLVER)]
    #[serde(with = "assignment::as_table", skip_serializing_if = "Vec::is_empty")]
    pub(crate) set: Vec<Assignment>,
    /// The budget of exchanges with the neighbours [default: 10000, or none given iterations]
    #[arg(long, value_name = "N", help_heading = SOLVER, value_parser = storable)]
    pub(crate) rounds: Option<u64>,
    /// A budget of the solver's iterations, each a batch of tasks for meta [default: none; 1000 for
    /// meta, unless rounds are given]
    #[arg(long, value_name = "N", help_heading = SOLVER, value_parser = storable)]
    pub(crate) iterations: Option<u64>,
    /// Stop once the relative residuals are this small; 0 never stops early [default: the solver's]
    #[arg(long, value_name = "T", help_heading = SOLVER)]
    pub(crate) tolerance: Option<NonNegative>,
    /// Rows per agent and call, for training and validation each; for meta, tasks
    /// [default: the solver's]
    #[arg(long, value_name = "N|full", help_heading = SOLVER)]
    pub(crate) batch: Option<Batch>,
    /// The seed of everything random [default: 0]
    #[arg(long, value_name = "N", help_heading = SOLVER, value_parser = storable)]
    pub(crate) seed: Option<u64>,
    /// The threads to compute on; they never change a result [default: all cores]
    #[arg(long, value_name = "N", help_heading = SOLVER, value_parser = count::<NonZeroUsize>)]
    pub(crate) threads: Option<NonZeroUsize>,
    /// cpu or gpu, for the passes over the data [default: cpu]
    #[arg(long, value_name = "NAME", help_heading = SOLVER)]
    pub(crate) device: Option<Device>,

    /// The folder for the results
    #[arg(long, value_name = "DIR", help_heading = OUTPUT)]
    pub(crate) out: Option<PathBuf>,
    /// Replace earlier results in that folder
    #[arg(long, help_heading = OUTPUT)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) overwrite: bool,
    /// Print only the summary, as JSON
    #[arg(long, help_heading = OUTPUT)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) json: bool,
    /// Rounds between the rows of the history [default: 1 at first, then ever more]
    #[arg(long, value_name = "N", help_heading = OUTPUT, value_parser = count::<NonZeroU64>)]
    pub(crate) score_every: Option<NonZeroU64>,
    /// Rounds between checkpoints; 0 saves none [default: one when the run stops; 100 for a site]
    #[arg(long, value_name = "N", help_heading = OUTPUT, value_parser = storable)]
    pub(crate) checkpoint_every: Option<u64>,

    #[arg(skip)]
    #[serde(skip)]
    pub(crate) supplied: Supplied,
    /// The files that the process reads beside those that the settings name.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) other_inputs: Vec<PathBuf>,
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) defaults: Defaults,
    /// Whether the run must match work that was saved, or that other sites do. Unless that says
    /// otherwise, it has all features.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) joins_other_work: bool,
}

/// A deadline. One too long for the clock is as good as its longest.
pub(crate) fn duration(seconds: Positive) -> Duration {
    Duration::from_secs_f64(seconds.get().min(u32::MAX.into()))
}

fn solver_help() -> String {
    format!(
        "{} [default: {}]",
        bilevel::Solver::NAMES.join(", "),
        bilevel::Solver::default().name()
    )
}

/// The whole numbers that TOML can hold.
fn storable(text: &str) -> Result<u64, &'static str> {
    let number = text.parse::<i64>().ok().and_then(|number| number.try_into().ok());
    number.ok_or("expected a whole number from 0 to 2^63 - 1, in digits alone")
}

fn count<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().map_err(|_| "expected a whole number from 1, in digits alone")
}
