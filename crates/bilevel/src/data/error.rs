use std::path::PathBuf;

use super::{GuardError, Origin};
use crate::limits::{MAX_CATEGORIES, MAX_CLASSES, MAX_NEWTON_PARAMETERS};

/// Data that was read, but does not suit the run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum DataError {
    #[error("{agents} agents cannot share {rows} rows")]
    MoreAgentsThanRows { agents: usize, rows: usize },
    #[error("{wanted} {role} rows were asked for, but only {available} are there")]
    NotEnoughRows { role: &'static str, wanted: usize, available: usize },
    #[error("there are no {role} rows")]
    NoRows { role: &'static str },
    #[error("the rows have no features")]
    NoFeatures,
    #[error("{files} {role} files were given for {agents} agents: give one, or one for each agent")]
    FileCount { role: &'static str, files: usize, agents: usize },
    #[error("{} has no file {name}, gzipped or not", folder.display())]
    MissingFile { folder: PathBuf, name: String },
    #[error("{} holds {images} images, but {labels} labels go with it", path.display())]
    LabelCount { path: PathBuf, images: usize, labels: usize },
    #[error("{values} numbers do not make {rows} rows of {features} features")]
    Shape { values: usize, rows: usize, features: usize },
    #[error("{origin} holds {value}, which is not finite")]
    NotFinite { value: f64, origin: Origin },
    #[error("{origin} has the weight {value}, which is not a positive number")]
    BadWeight { value: f64, origin: Origin },
    #[error("{origin} has an index that lies outside its sparse matrix")]
    SparseIndex { origin: Origin },
    #[error("{origin} holds {value:e}, which is too large for this precision")]
    TooLarge { value: f64, origin: Origin },
    #[error("some rows are {found}, and others {expected}")]
    UnlikeRows { found: String, expected: String },
    #[error("feature {feature} is too large to scale: its variance overflows")]
    Unscalable { feature: usize },
    #[error("every row has the label {label}, so there is nothing to classify")]
    OneClass { label: String },
    #[error("the logistic loss needs 2 classes, but there are {classes}; use softmax or squared")]
    NotTwoClasses { classes: usize },
    #[error("there are more distinct labels than the limit of {MAX_CLASSES} classes")]
    TooManyClasses,
    #[error(
        "column {column:?} is past the limit of {MAX_CATEGORIES} categories; pass ‹ignore = {column:?}›"
    )]
    TooManyCategories { column: String },
    #[error("the loss needs numbers, but the label {label:?} is text")]
    TextAmount { label: String },
    #[error("{origin}, column {column:?}: {value:?} {reason}")]
    BadCell { origin: Box<Origin>, column: String, value: String, reason: String },
    #[error("{file} has no column {column:?}: {found}")]
    NoColumn { file: String, column: String, found: String },
    #[error("no row of {file} has a label in column {column:?}; pass ‹label› if it is in another")]
    NoLabels { file: String, column: String },
    #[error("{file} has two columns named {column:?}; rename one, or ‹ignore› it by its position")]
    SameName { file: String, column: String },
    #[error("{} has {}, but {} has {}; {advice}", files[0], has[0], files[1], has[1])]
    UnlikeFiles { files: Box<[String; 2]>, has: [String; 2], advice: &'static str },
    #[error("{file} has {sites} sites, but the graph has {agents} agents")]
    SiteCount { file: String, sites: usize, agents: usize },
    #[error(
        "{what} is about {size:.0e} in size, which is under the {limit:.0e} that masked sums need; rescale it"
    )]
    TooSmallToMask { what: String, size: f64, limit: f64 },
    #[error("{origin} has the label {value}, but {need}")]
    BadLabel { origin: Origin, value: String, need: &'static str },
    #[error("no training row has {what}, so there is nothing to learn from")]
    NothingHappens { what: &'static str },
    #[error(
        "the additive model of these rows has {least} coefficients or more, which is past the limit of {MAX_NEWTON_PARAMETERS}; leave out columns, or use ‹problem = regularization›, which is the default"
    )]
    TooWide { least: usize },
    #[error(transparent)]
    Guard(GuardError),
}
