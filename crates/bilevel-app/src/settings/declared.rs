//! Every setting of a run, in the order of the help and of a saved config.
//!
//! A declaration has its help, its key and type, any `= "default"`, and in braces each field of
//! [`Setting`] that differs from `Setting::of`. With a default, `settings.key()` gives its value.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use bilevel::data::{Allow, Decimal, Delimiter, Folds, Format, Header, Merge, Partition};
use bilevel::graph::Schedule;
use bilevel::problem::{Device, Loss, Penalty, Precision, Scale, SiteEffects, UnusedFeatures};
use bilevel::setting::{Finite, Fraction, NonNegative, Positive};
use bilevel::{Batch, Topology};
use bilevel_meta::Architecture;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::declaration::AtSite::{Adjustable, Budget, Local, Tightened};
use super::declaration::InComparison::List;
use super::declaration::OnResume::{CheckedByRun, MayChange, Unsaved};
use super::declaration::Problems::{BuiltIn, Learning, Linear, Only};
use super::declaration::{AtSite, Field, Form, InComparison, Problems, Setting, settings};

const META: Problems = Only(&["meta"]);
const OF_TABLES: Problems = Only(&["regularization", "additive"]);

settings! {
    "Problem" {
        /// {problems}
        problem: Option<String> = "regularization" { value: "NAME" }
        /// {losses} [default: by the targets]
        loss: Option<Loss> { value: "NAME", problems: Linear }
        /// none for the plain model on all rows, with p-values; shared; per-feature; or shrunk: per feature,
        /// but drawn toward a shared one [default: shrunk under auto; else per-feature, given 1,000 validation rows and 10 per feature, or shared]
        penalty: Option<Penalty> { value: "KIND", problems: Only(&["regularization"]),
            hint: Some(("cleaning", "whose penalty is ‹ridge›")) }
        /// What each site has of its own: none, intercept or slopes [default: an intercept, and slopes on clear
        /// evidence]
        site_effects: Option<SiteEffects> { value: "KIND", problems: Only(&["additive"]) }
        /// standard, rms or none [default: for tables standard, or rms with no intercept; else none]
        scale: Option<Scale> { value: "KIND", problems: Linear }
        /// Fit no intercept
        no_intercept: bool { problems: Linear }
        /// The penalty on the model's weights [default: 0.002 for cleaning; features / 100 for meta; tuned
        /// for each term for additive]
        ridge: Option<Positive> { value: "R", problems: Only(&["cleaning", "meta", "additive"]),
            hint: Some(("regularization", "which learns its penalties")) }
        /// Where every entry of x starts
        x0: Option<Finite> = "0" { value: "X", problems: Linear }
        /// f32 or f64, for the passes over the data
        precision: Option<Precision> = "f32" { value: "TYPE", problems: BuiltIn }
    }
    "Data" {
        /// digits or synthetic; mnist, fashion-mnist or (for meta) cifar-10 or omniglot, which are
        /// downloaded; a folder of IDX files or (for meta) other images; or one file
        data: Option<PathBuf> = "digits" { value: "NAME|PATH", problems: BuiltIn,
            replaces: Some("train"), on_resume: CheckedByRun }
        /// A CSV, TSV, Parquet, .xlsx, LIBSVM, .npy or .npz file to split over the agents, or one file per agent
        train: Vec<PathBuf> { value: "FILE", form: Form::Words, problems: Linear,
            replaces: Some("data"), on_resume: CheckedByRun, at_site: Local }
        /// Likewise, for the outer loss [default: a random fifth of each agent's rows]
        validation: Vec<PathBuf> { value: "FILE", form: Form::Words, problems: Linear,
            on_resume: CheckedByRun, at_site: Local }
        /// Rows to score on: one file, or one per agent; for meta a folder of images [default: the data
        /// set's own]
        test: Vec<PathBuf> { value: "FILE", form: Form::Words, problems: Learning,
            replaces: Some("test_fraction"), on_resume: CheckedByRun, at_site: Local }
        /// Score on this share of each agent's rows
        test_fraction: Option<Fraction> { value: "F", problems: Linear, replaces: Some("test") }
        /// Draw this many training rows in all
        train_rows: Option<NonZeroUsize> { value: "N", problems: Linear }
        /// Draw this many validation rows in all
        validation_rows: Option<NonZeroUsize> { value: "N", problems: Linear }
        /// How one file is split: iid, sorted, dirichlet:A or class-share:S [default: iid;
        /// class-share:0.3 for meta]
        partition: Option<Partition> { value: "KIND", absent: Some("iid"), problems: Learning,
            in_comparison: List(40) }
        /// Redraw each training label at random with this probability
        corrupt: Option<Fraction> = "0" { value: "P", problems: Linear, in_comparison: List(20) }
        /// The address of a folder with a named data set's files [default: the publisher's]
        mirror: Option<String> { value: "URL", on_resume: Unsaved, at_site: Local }
        /// The features of synthetic data, or those that meta learns [default: 50; 64 for meta]
        features: Option<NonZeroUsize> { value: "N", problems: Learning }
        /// Agent i's synthetic features have standard deviation i * R
        heterogeneity: Option<Positive> = "1" { value: "R", problems: Linear, in_comparison: List(10) }
    }
    "Tables and files" {
        /// The column to predict, by name or by position from 1 [default: the last]
        label: Option<String> { value: "COLUMN", problems: Linear }
        /// Labels that count as one class, such as ill=1,2,3; repeat it for more classes
        merge: Vec<Merge> { value: "CLASS=LABEL,...", problems: Linear }
        /// For the cox loss, the column of times; the label is then 1 for an event, and 0 if censored
        time: Option<String> { value: "COLUMN", problems: Linear }
        /// For the poisson loss, the column that a count is in proportion to, such as years of follow-up
        exposure: Option<String> { value: "COLUMN", problems: Linear }
        /// Split one file into an agent for each value of this column
        site: Option<String> { value: "COLUMN", problems: Linear, at_site: AtSite::Refused }
        /// The column that says whose each row is. A person's rows then stay on one side of every split, and
        /// intervals allow for them
        group: Option<String> { value: "COLUMN", problems: Linear }
        /// All columns that may be used, with the label [default: all]
        columns: Vec<String> { value: "COLUMN,...", form: Form::Commas, problems: Linear, at_site: Tightened }
        /// Columns to leave out, such as an identifier
        ignore: Vec<String> { value: "COLUMN,...", form: Form::Commas, problems: Linear, at_site: Tightened }
        /// Columns whose numbers are categories; columns of text are so anyway
        categorical: Vec<String> { value: "COLUMN,...", form: Form::Commas, problems: Linear }
        /// A word or number that stands for a missing value, beside empty, ? and NA, or COLUMN=TEXT for one
        /// column; repeat it for more
        missing: Vec<String> { value: "TEXT", problems: Linear, at_site: Adjustable }
        /// Other spellings of a category, such as sex:male=M,m; repeat it for more
        same: Vec<String> { value: "COLUMN:CATEGORY=TEXT,...", problems: Linear, at_site: Adjustable }
        /// The sheet of an .xlsx file [default: the first]
        sheet: Option<String> { value: "NAME", problems: Linear, at_site: Adjustable }
        /// csv or libsvm [default: by the content]
        format: Option<Format> { value: "NAME", problems: Linear, at_site: Adjustable }
        /// Whether the first row names the columns [default: by the content]
        header: Option<Header> { value: "yes|no", problems: Linear, at_site: Adjustable }
        /// One character, tab or space [default: by the content]
        delimiter: Option<Delimiter> { value: "MARK", problems: Linear, at_site: Adjustable }
        /// point or comma, for a file in which 1,234 or 1.234 could be either [default: by the content]
        decimal: Option<Decimal> { value: "MARK", problems: Linear, at_site: Adjustable }
        /// Lines to skip at the start of each file
        skip_lines: Option<usize> = "0" { value: "N", problems: Linear, at_site: Adjustable }
        /// LIBSVM indices start at 0, not 1
        zero_based: bool { problems: Linear, at_site: Adjustable }
        /// skip or keep the features that no sparse row has, if they are very many [default: skip; keep
        /// at sites]
        unused_features: Option<UnusedFeatures> { value: "KIND", absent: Some("keep"), problems: Linear }
    }
    "Study" {
        /// Cross-validate in K folds, or leave out one site at a time
        folds: Option<Folds> { value: "K|site", problems: OF_TABLES, in_comparison: InComparison::Refused }
        /// Once the penalties are tuned, fit the model on the validation rows too
        refit: bool { problems: OF_TABLES, in_comparison: InComparison::Refused }
        /// The category that a column's effects are against; repeat it for more columns [default: the first]
        reference: Vec<String> { value: "COLUMN=CATEGORY", problems: OF_TABLES, on_resume: MayChange,
            at_site: Adjustable, in_comparison: InComparison::Refused }
        /// Fit no model to each site's rows alone
        no_alone: bool { problems: OF_TABLES, on_resume: MayChange, at_site: Adjustable,
            in_comparison: InComparison::Refused }
    }
    "Meta-learning" {
        /// The classes of a task
        ways: Option<usize> = "5" { value: "N", problems: META }
        /// A task's training images per class, and as many for validation [default: half the smallest
        /// class, at most 50]
        shots: Option<usize> { value: "N", problems: META }
        /// The training tasks
        tasks: Option<usize> = "512" { value: "N", problems: META }
        /// The tasks to score on
        test_tasks: Option<usize> = "300" { value: "N", problems: META }
        /// The network that gives the features: conv or mlp
        architecture: Option<Architecture> = "conv" { value: "KIND", problems: META }
        /// The channels of the first convolution, or an eighth of the hidden units
        width: Option<usize> = "32" { value: "N", problems: META }
        /// Resize images to N x N [default: 32 for PNG and JPEG, else as they are]
        image_size: Option<usize> { value: "N", problems: META }
        /// Training tasks shift images by up to N pixels [default: a sixteenth of their side]
        shift: Option<usize> { value: "N", problems: META }
    }
    "Network" {
        /// The number of agents [default: 5, or as the files say]
        agents: Option<usize> { value: "N", in_comparison: List(30) }
        /// ring, ring:W, path, star, torus, complete, exponential, random:P, edges:I-J,..., or a file of
        /// edges or weights
        topology: Option<Topology> = "ring" { value: "NAME|FILE", on_resume: CheckedByRun,
            in_comparison: List(50) }
        /// The edges that a round uses: fixed, matching or random:P
        schedule: Option<Schedule> = "fixed" { value: "KIND", on_resume: CheckedByRun,
            in_comparison: List(60) }
        /// The probability that a link carries nothing in a round
        drop: Option<Fraction> = "0" { value: "P", on_resume: CheckedByRun, in_comparison: List(70) }
        /// local, or mpi to spread the agents over the ranks of mpirun
        engine: Option<EngineName> = "local" { value: "NAME", on_resume: Unsaved,
            at_site: AtSite::Refused, in_comparison: InComparison::Refused }
        /// The longest wait for another process [default: 3600 for a rank; 600 for a site]
        timeout: Option<Positive> { value: "SECONDS", on_resume: Unsaved, at_site: Local,
            in_comparison: InComparison::Refused }
    }
    "Privacy" {
        /// Compute as sites do, with masked sums and their minimums
        secure_sums: bool { at_site: AtSite::Refused }
        /// The fewest rows that a site takes part with [default: 10]
        min_rows: Option<usize> { value: "N", problems: Linear, on_resume: MayChange, at_site: Tightened }
        /// The fewest rows behind any category, class or bin that a site names [default: 5]
        min_count: Option<usize> { value: "N", problems: Linear, at_site: Tightened }
        /// Guards that a site lifts: small-totals, rare-columns, site-totals, or warn-only to go on
        /// with a warning where a guard would stop the run
        allow: Vec<Allow> { value: "GUARD,...", form: Form::Commas, on_resume: MayChange, at_site: Local }
    }
    "Solver" {
        /// {solvers}
        solver: Option<String> = "auto" { value: "NAME", on_resume: CheckedByRun, in_comparison: List(250) }
        /// A setting of the solver, such as step_x=0.1; repeat it for more. A wrong key lists the right ones
        set: toml::Table { value: "KEY=VALUE", on_resume: CheckedByRun }
        /// The budget of exchanges with the neighbours [default: 10000, or none given iterations]
        rounds: Option<u64> { value: "N", replaces: Some("iterations"), on_resume: MayChange,
            at_site: Budget }
        /// A budget of the solver's iterations, each a batch of tasks for meta and a sum for additive [default:
        /// none; unless rounds are given, 1000 for meta and 100 for additive]
        iterations: Option<u64> { value: "N", replaces: Some("rounds"), on_resume: MayChange,
            at_site: Budget }
        /// Stop once the relative residuals are this small; 0 never stops early [default: the solver's]
        tolerance: Option<NonNegative> { value: "T", on_resume: CheckedByRun }
        /// Rows per agent and call, for training and validation each; for meta, tasks
        /// [default: the solver's]
        batch: Option<Batch> { value: "N|full", on_resume: CheckedByRun, in_comparison: List(80) }
        /// The seed of everything random
        seed: Option<u64> = "0" { value: "N", on_resume: CheckedByRun, in_comparison: List(240) }
        /// The threads to compute on; they never change a result [default: all cores]
        threads: Option<NonZeroUsize> { value: "N", on_resume: Unsaved, at_site: Local }
        /// cpu or gpu, for the passes over the data
        device: Option<Device> = "cpu" { value: "NAME", on_resume: MayChange, at_site: Adjustable }
    }
    "Output" {
        /// The folder for the results
        out: Option<PathBuf> { value: "DIR", on_resume: Unsaved, at_site: Local }
        /// Replace earlier results in that folder
        overwrite: bool { on_resume: Unsaved, at_site: Local }
        /// Print only the summary, as JSON
        json: bool { on_resume: Unsaved, at_site: Local }
        /// Write a line to standard error for each x that the solver tries
        trace: bool { on_resume: Unsaved, at_site: Local, in_comparison: InComparison::Refused }
        /// Rounds between the rows of the history [default: 1 at first, then ever more]
        score_every: Option<NonZeroU64> { value: "N", on_resume: CheckedByRun }
        /// Add phi and hypergradient_norm to the history, by solving the inner problem at each scoring
        exact_scores: bool { on_resume: CheckedByRun }
        /// Rounds between checkpoints; 0 saves none [default: one when the run stops; 100 for a site]
        checkpoint_every: Option<u64> { value: "N", on_resume: MayChange,
            in_comparison: InComparison::Refused }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineName {
    Local,
    Mpi,
}

impl std::str::FromStr for EngineName {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.into_deserializer())
    }
}
