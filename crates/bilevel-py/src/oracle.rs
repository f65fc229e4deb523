//! A problem that is written in Python. One call serves all agents.

use std::collections::HashMap;
use std::sync::Arc;

use bilevel::problem::{Hints, Point, ProblemError, Query, Scores, Terms};
use bilevel::{Network, Problem, Stack};
use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::caller::Caller;

/// The object of `bilevel._oracle`, with what is fixed for a run.
pub(crate) struct Oracle {
    object: Py<PyAny>,
    start: Vec<Point>,
    /// The least and the most, for each agent and entry.
    bounds: [Vec<Vec<f64>>; 2],
    /// Each agent's training and validation rows, or 0 where its data is not rows.
    rows: Vec<[usize; 2]>,
    /// Whether x is private, and whether y is.
    is_private: [bool; 2],
    has_score: bool,
    epsilon: f64,
}

fn copied(array: &PyReadonlyArray1<'_, f64>) -> Vec<f64> {
    array.as_array().to_vec()
}

impl Oracle {
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        let vectors = |name: &str| -> PyResult<Vec<Vec<f64>>> {
            Ok(object.getattr(name)?.extract::<Vec<_>>()?.iter().map(copied).collect())
        };
        Ok(Self {
            start: vectors("start_x")?
                .into_iter()
                .zip(vectors("start_y")?)
                .map(|(x, y)| Point { x, y })
                .collect(),
            bounds: [vectors("low")?, vectors("high")?],
            rows: object.getattr("rows")?.extract()?,
            is_private: object.getattr("private")?.extract()?,
            has_score: object.getattr("has_score")?.extract()?,
            epsilon: object.getattr("epsilon")?.extract()?,
            object: object.clone().unbind(),
        })
    }

    pub(crate) fn problem(self: &Arc<Self>, caller: Caller) -> InPython {
        InPython { oracle: Arc::clone(self), caller, first_agent: 0 }
    }
}

pub(crate) struct InPython {
    oracle: Arc<Oracle>,
    caller: Caller,
    first_agent: usize,
}

impl InPython {
    fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T> + Send + 'static,
    ) -> Result<T, ProblemError> {
        let oracle = Arc::clone(&self.oracle);
        self.caller
            .call(move |py| work(oracle.object.bind(py)))
            .map_err(|raised| ProblemError::Failed(raised.into()))
    }
}

pub(crate) const TERMS: [&str; 8] = [
    "inner_loss",
    "inner_gradient",
    "hessian_product",
    "mixed_product",
    "diagonal",
    "outer_loss",
    "outer_gradient_x",
    "outer_gradient_y",
];

pub(crate) fn place<'t>(terms: &'t mut Terms, name: &str) -> &'t mut [f64] {
    match name {
        "inner_loss" => std::slice::from_mut(&mut terms.inner_loss),
        "inner_gradient" => &mut terms.inner_gradient,
        "hessian_product" => &mut terms.hessian_product,
        "mixed_product" => &mut terms.mixed_product,
        "diagonal" => &mut terms.diagonal,
        "outer_loss" => std::slice::from_mut(&mut terms.outer_loss),
        "outer_gradient_x" => &mut terms.outer_gradient_x,
        "outer_gradient_y" => &mut terms.outer_gradient_y,
        _ => &mut [],
    }
}

impl bilevel_app::problems::Instance for InPython {
    fn host(&mut self, first_agent: usize) {
        self.first_agent = first_agent;
    }
}

impl Problem for InPython {
    fn start(&self) -> Vec<Point> {
        self.oracle.start.clone()
    }

    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        let Query { wanted, sample, .. } = *query;
        let products = wanted.hessian_product || wanted.mixed_product;
        let inner = products || wanted.inner_loss || wanted.inner_gradient;
        let outer_gradients = wanted.outer_gradient_x || wanted.outer_gradient_y;
        let outer = outer_gradients || wanted.outer_loss;
        let groups = [inner, products, wanted.diagonal, outer, outer_gradients];

        let mut batches = [Vec::new(), Vec::new()];
        for (agent, (&[train, validation], terms)) in
            (self.first_agent..).zip(self.oracle.rows.iter().zip(&mut *terms))
        {
            let [train, validation] =
                [train * usize::from(inner || wanted.diagonal), validation * usize::from(outer)];
            batches[0].push(sample.training_rows(agent, train));
            batches[1].push(sample.validation_rows(agent, validation));
            terms.rows_read = (sample.batch.of(train) + sample.batch.of(validation)) as u64;
        }
        let point = [query.x, query.y, query.v].map(|stack| stack.rows().to_vec());
        let answer = self.call(move |object| {
            let py = object.py();
            let [x, y, v] = point
                .map(|rows| rows.into_iter().map(|row| row.into_pyarray(py)).collect::<Vec<_>>());
            let [train, validation] = batches.map(|each| {
                each.into_iter().map(|rows| Some(rows?.into_pyarray(py))).collect::<Vec<_>>()
            });
            let answer = object.call_method1("evaluate", ((x, y, v), groups, train, validation))?;
            let answer: HashMap<String, PyReadonlyArray1<'_, f64>> = answer.extract()?;
            Ok(answer.into_iter().map(|(name, values)| (name, copied(&values))).collect::<Vec<_>>())
        })?;

        for (name, values) in answer {
            let mut rest = &values[..];
            for (agent, terms) in terms.iter_mut().enumerate() {
                let (slot, found) = (place(terms, &name), rest.len());
                let expected = slot.len();
                let short = || ProblemError::Length { agent, what: name.clone(), found, expected };
                slot.copy_from_slice(rest.split_off(..expected).ok_or_else(short)?);
            }
        }
        Ok(())
    }

    fn x_is_private(&self) -> bool {
        self.oracle.is_private[0]
    }

    fn y_is_private(&self) -> bool {
        self.oracle.is_private[1]
    }

    fn hints(&self) -> Hints {
        let mut hints = Hints::default();
        hints.rows = self.oracle.rows.as_flattened().iter().copied().max().unwrap_or(0);
        hints.epsilon = self.oracle.epsilon;
        hints
    }

    fn bounds(&self, index: usize, entry: usize) -> [f64; 2] {
        self.oracle.bounds.each_ref().map(|bound| bound[index][entry])
    }

    fn score(&mut self, x: &Stack, y: &Stack, _: &mut Network) -> bilevel::Result<Scores> {
        if !self.oracle.has_score {
            return Ok(Scores::default());
        }
        let [x, y] = [x, y]
            .map(|own| if own.is_private() { own.rows().concat() } else { own.row(0).to_vec() });
        Ok(self.call(move |object| {
            let point = (x.into_pyarray(object.py()), y.into_pyarray(object.py()));
            let scores: String = object.call_method1("score", point)?.extract()?;
            serde_json::from_str(&scores).map_err(|cause| crate::messages::failure(cause, true))
        })?)
    }
}
