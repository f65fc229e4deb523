//! A finished run, and a model of rows. Tables cross as JSON, and x and y as arrays.

use std::sync::Arc;

use bilevel::data::Input;
use bilevel_app::Finished;
use bilevel_app::model::{self, RowModel};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::arrays::Arrays;
use crate::messages::{as_keywords, from_app};

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, module = "bilevel._native")]
pub(crate) struct Solved {
    run: Finished,
    warnings: Vec<String>,
}

impl Solved {
    /// A failure to save is only a warning, since the results are still here.
    pub(crate) fn new(mut run: Finished, saves: bool) -> Self {
        let failure = saves.then(|| run.save().err()).flatten().map(|error| error.to_string());
        let all = run.warnings().into_iter().chain(failure);
        Self { warnings: all.map(as_keywords).collect(), run }
    }
}

#[pymethods]
impl Solved {
    fn json(&self) -> String {
        let (mut summary, history) = (self.run.summary(), &self.run.outcome.history);
        summary["warnings"] = json!(self.warnings);
        json!({ "summary": summary, "history": history, "y_shape": self.run.y_shape() }).to_string()
    }

    fn x<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, self.run.hosted[0].as_ref().unwrap_or(&self.run.outcome.x))
    }

    fn y<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, self.run.hosted[1].as_ref().unwrap_or(&self.run.outcome.y))
    }

    fn table(&self, name: &str) -> String {
        let mut findings = self.run.findings.iter();
        let found = findings.find(|finding| finding.file().strip_suffix(".csv") == Some(name));
        Value::from_iter(found.into_iter().flat_map(|finding| finding.rows())).to_string()
    }

    fn model(&self) -> PyResult<Vec<u8>> {
        self.run.model().map_err(from_app)
    }

    fn report(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.run.report()).map_err(from_app)
    }
}

#[pyclass(frozen, module = "bilevel._native")]
pub(crate) struct Model(RowModel);

#[pymethods]
impl Model {
    #[new]
    fn new(file: &[u8]) -> PyResult<Self> {
        let path = "the model".as_ref();
        match model::parse(file, path).map_err(from_app)? {
            model::Model::OfRows(model) => Ok(Self(*model)),
            _ => Err(from_app(model::bad_model(path, &"it is not of rows"))),
        }
    }

    fn json(&self) -> String {
        let schema = self.0.schema();
        let names = || schema.classes.iter().map(|&class| schema.label(class)).collect::<Vec<_>>();
        let facts = json!({
            "features": schema.feature_names().collect::<Vec<_>>(),
            "scaling": schema.scaling,
            "table": schema.table,
            "classes": schema.classes,
            "class_names": (schema.has_text_labels() && !schema.classes.is_empty()).then(names),
        });
        facts.to_string()
    }

    /// The predictions, the probabilities row by row, and any notices.
    #[pyo3(signature = (rows, site))]
    fn predict<'py>(
        &self,
        py: Python<'py>,
        rows: &Arrays,
        site: Option<&str>,
    ) -> PyResult<(Vector<'py>, Vector<'py>, Vec<String>)> {
        let (mut predictions, mut probabilities) = (Vec::new(), Vec::new());
        let notices = py.detach(|| {
            let input = Input::Arrays(Arc::clone(&rows.0));
            let mut parts = self.0.predict_input(&input, &Default::default(), &[], site)?;
            while let Some(part) = parts.next_part()? {
                predictions.extend(part.predictions);
                probabilities.extend(part.probabilities);
            }
            Ok(parts.notices().iter().map(as_keywords).collect())
        });
        let notices = notices.map_err(from_app)?;
        Ok((predictions.into_pyarray(py), probabilities.into_pyarray(py), notices))
    }
}
