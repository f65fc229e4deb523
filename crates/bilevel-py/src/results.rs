//! A finished run, and a linear model. Tables cross as JSON, and x and y as arrays.

use std::sync::Arc;

use bilevel::data::Input;
use bilevel::problem::LinearModel;
use bilevel_cli::embed;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use serde_json::json;

use crate::arrays::Arrays;
use crate::{failure, from_embedded};

type Vector<'py> = Bound<'py, PyArray1<f64>>;

#[pyclass(frozen, module = "bilevel._native")]
pub(crate) struct Solved(pub(crate) embed::Solved);

#[pymethods]
impl Solved {
    fn json(&self) -> String {
        let Self(solved) = self;
        let facts = json!({
            "summary": solved.summary(),
            "history": solved.table("history"),
            "y_shape": solved.y_shape(),
        });
        facts.to_string()
    }

    fn x<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.outcome().x)
    }

    fn y<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.outcome().y)
    }

    fn table(&self, name: &str) -> String {
        self.0.table(name).to_string()
    }

    fn model(&self) -> PyResult<Vec<u8>> {
        self.0.model().map_err(from_embedded)
    }

    fn report(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.0.report()).map_err(from_embedded)
    }
}

#[pyclass(frozen, module = "bilevel._native")]
pub(crate) struct Model(LinearModel);

#[pymethods]
impl Model {
    #[new]
    fn new(file: &[u8]) -> PyResult<Self> {
        embed::linear_model(file).map(Self).map_err(from_embedded)
    }

    fn json(&self) -> String {
        let schema = self.0.schema();
        let names = || schema.classes.iter().map(|&class| schema.label(class)).collect::<Vec<_>>();
        let facts = json!({
            "features": schema.feature_names().collect::<Vec<_>>(),
            "scaling": schema.scaling,
            "table": schema.table,
            "classes": schema.classes,
            "class_names": schema.has_text_labels().then(names),
        });
        facts.to_string()
    }

    /// The predictions, the probabilities row by row, and any notices.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        rows: &Arrays,
    ) -> PyResult<(Vector<'py>, Vector<'py>, Vec<String>)> {
        let (mut predictions, mut probabilities) = (Vec::new(), Vec::new());
        let notices = py.detach(|| {
            let mut parts = self.0.predict_input(
                &Input::Arrays(Arc::clone(&rows.0)),
                &Default::default(),
                &[],
            )?;
            while let Some(part) = parts.next_part()? {
                predictions.extend(part.predictions);
                probabilities.extend(part.probabilities);
            }
            Ok(parts.notices().iter().map(ToString::to_string).collect())
        });
        let notices = notices.map_err(|error: bilevel::Error| failure(error, true))?;
        Ok((predictions.into_pyarray(py), probabilities.into_pyarray(py), notices))
    }
}
