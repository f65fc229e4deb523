//! What a problem has to tell: its facts once it is loaded, and its findings after the run.

use std::io::{self, Write};
use std::sync::Arc;

use bilevel::problem::{AdditiveResults, RowCounts, Schema};
use bilevel_meta::FeatureMap;
use serde_json::Value;

use crate::format::Lines;
use crate::format::csv::{self, Row};
use crate::study::Design;

/// A problem leaves at its default whatever does not apply to it.
#[derive(Clone, Default)]
pub struct Facts {
    /// What follows the names of the problem and of the data, in the text and the report.
    pub(crate) model: Option<String>,
    pub(crate) data: Option<String>,
    pub(crate) details: Lines,
    pub(crate) warnings: Vec<String>,
    /// An object with its own keys of `summary.json`.
    pub(crate) summary: Value,
    /// Those of its findings.
    pub(crate) files: Vec<&'static str>,
    pub(crate) rows: RowCounts,
    /// Whether its agents have files or names of their own.
    pub(crate) has_sites: bool,
    pub(crate) y_shape: Option<Vec<usize>>,
    /// What `predict` needs for a linear model, or for learned features.
    pub(crate) schema: Option<Arc<Schema>>,
    pub(crate) feature_map: Option<FeatureMap>,
    /// The same for an additive model, once the run has ended.
    pub(crate) additive: Option<Arc<AdditiveResults>>,
    /// For a model of the users' rows, what a study of it needs. The job takes it.
    pub(crate) design: Option<Arc<Design>>,
    /// Whether the report can draw x as penalties, and the height and width if they are of pixels.
    pub(crate) has_penalties: bool,
    pub(crate) image_shape: Option<[usize; 2]>,
    /// Whether the report also draws progress against the rows read.
    pub(crate) is_costed_by_rows: bool,
}

/// A table of results. It is saved as CSV, shown in the report, and given to Python.
pub trait Finding: Send + Sync {
    /// One of `store::names::RESULT_FILES`.
    fn file(&self) -> &'static str;

    fn rows(&self) -> Box<dyn Iterator<Item = Row> + '_>;

    fn write(&self, file: &mut dyn Write) -> io::Result<()> {
        csv::write_alike(file, self.rows())
    }

    fn in_report(&self) -> Excerpt;

    /// A header and a few rows, if they are worth printing.
    fn in_text(&self) -> Option<Vec<Vec<String>>> {
        None
    }

    /// What to print under those.
    fn remark(&self) -> Option<String> {
        None
    }
}

#[derive(Clone)]
pub struct Excerpt {
    pub(crate) heading: &'static str,
    /// Its last sentence is completed by the name of the file.
    pub(crate) introduction: String,
    /// A header, and the rows to show.
    pub(crate) table: Vec<Vec<String>>,
}
