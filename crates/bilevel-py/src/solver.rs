//! A solver that is written in Python. Its step runs on the caller's thread, and what it asks of the
//! problem and the network is done on the run's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};

use bilevel::problem::{ProblemError, Wanted};
use bilevel::solver::{Access, Iteration, State};
use bilevel::{Solver, Stack};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyBaseException;
use pyo3::prelude::*;

use crate::caller::{Caller, Raised};
use crate::messages::failure;
use crate::oracle::{TERMS, place};

pyo3::create_exception!(
    bilevel,
    Abandoned,
    PyBaseException,
    "The run has failed, and will say why."
);

type Rows = Vec<Vec<f64>>;
type Given<'py> = Vec<PyReadonlyArray1<'py, f64>>;
type Arrays<'py> = Vec<Bound<'py, PyArray1<f64>>>;
type Work = Box<dyn FnOnce(&mut Access<'_, '_>) -> Option<bilevel::Error> + Send>;

enum Request {
    Work(Work),
    /// The step has ended, with this state unless it has raised an exception.
    Done(Option<BTreeMap<String, Rows>>),
}

/// The object of `bilevel._solver`, with its name and its settings.
pub(crate) struct Definition {
    object: Py<PyAny>,
    name: &'static str,
    settings: BTreeMap<String, f64>,
}

impl Definition {
    pub(crate) fn new(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        /// A solver's name lasts as long as the program, so each is kept once.
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let (name, settings): (String, _) =
            (object.getattr("name")?.extract()?, object.getattr("settings")?.extract()?);
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let name = names.get(&*name).copied().unwrap_or_else(|| name.leak());
        names.insert(name);
        Ok(Self { object: object.clone().unbind(), name, settings })
    }

    pub(crate) fn solver(self: &Arc<Self>, caller: Caller) -> bilevel_app::Result<Solver> {
        let settings = self.settings.iter().map(|(key, &value)| (&key[..], value));
        Ok(Solver::own(self.name, settings, InPython { definition: Arc::clone(self), caller })?)
    }
}

struct InPython {
    definition: Arc<Definition>,
    caller: Caller,
}

impl Iteration for InPython {
    fn step(&self, state: &mut State, access: &mut Access<'_, '_>) -> bilevel::Result<()> {
        let variables = [("x", &state.x), ("y", &state.y), ("v", &state.v)];
        let private =
            Vec::from_iter(variables.iter().filter(|own| own.1.is_private()).map(|own| own.0));
        let all =
            variables.into_iter().chain(state.more.iter().map(|(name, stack)| (&name[..], stack)));
        let rows: Vec<_> =
            all.map(|(name, stack)| (name.to_owned(), stack.rows().to_vec())).collect();
        let value = |key: &String| Ok((key.clone(), access.setting(key)?));
        let settings: BTreeMap<_, _> =
            self.definition.settings.keys().map(value).collect::<bilevel::Result<_>>()?;
        let agents = access.network().graph().agents();

        let ((requests, asked), definition) = (mpsc::channel(), Arc::clone(&self.definition));
        let bridge = Bridge { requests: requests.clone(), caller: self.caller.clone() };
        self.caller.post(move |py| {
            let rows =
                BTreeMap::from_iter(rows.into_iter().map(|(name, rows)| (name, arrays(py, rows))));
            let arguments = (rows, settings, private, agents, bridge);
            let new = definition.object.bind(py).call_method1("step", arguments).and_then(|new| {
                let new: BTreeMap<String, Given<'_>> = new.extract()?;
                Ok(new
                    .into_iter()
                    .map(|(name, rows)| (name, copied(&rows)))
                    .collect::<BTreeMap<_, _>>())
            });
            drop(requests.send(Request::Done(new.as_ref().ok().cloned())));
            new.map(drop).or_else(|error| {
                if error.is_instance_of::<Abandoned>(py) { Ok(()) } else { Err(error) }
            })
        });

        let mut fault = None;
        let new = loop {
            match asked.recv() {
                Ok(Request::Work(work)) => fault = fault.or(work(access)),
                Ok(Request::Done(new)) => break new,
                Err(_) => break None,
            }
        };
        fault.map_or(Ok(()), Err)?;
        let new = new.ok_or_else(|| ProblemError::Failed(Raised.into()))?;
        state.more =
            new.into_iter().map(|(name, rows)| (name.clone(), Stack::new(&name, rows))).collect();
        [state.x, state.y, state.v] =
            ["x", "y", "v"].map(|name| state.more.remove(name).unwrap_or_default());
        Ok(())
    }
}

fn copied(rows: &Given<'_>) -> Rows {
    rows.iter().map(|row| row.as_array().to_vec()).collect()
}

fn arrays(py: Python<'_>, rows: Rows) -> Arrays<'_> {
    rows.into_iter().map(|row| row.into_pyarray(py)).collect()
}

#[pyclass(frozen, module = "bilevel._native")]
pub(crate) struct Bridge {
    requests: Sender<Request>,
    caller: Caller,
}

impl Bridge {
    fn ask<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Access<'_, '_>) -> bilevel::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let ((reply, answer), caller) = (mpsc::channel(), self.caller.clone());
        let work: Work = Box::new(move |access| {
            let (value, fault) =
                work(access).map_or_else(|fault| (None, Some(fault)), |value| (Some(value), None));
            caller.post(move |_| {
                drop(reply.send(value));
                Ok(())
            });
            fault
        });
        self.requests
            .send(Request::Work(work))
            .map_err(|_| failure("the agents can be asked only within their step", true))?;
        self.caller.serve_until(py, answer)?.ok_or_else(|| Abandoned::new_err(()))
    }
}

#[pymethods]
impl Bridge {
    /// The terms of these names, each with a row for each agent.
    fn terms<'py>(
        &self,
        py: Python<'py>,
        at: [Given<'py>; 3],
        names: Vec<String>,
    ) -> PyResult<Vec<Arrays<'py>>> {
        if let Some(name) = names.iter().find(|name| !TERMS.contains(&&name[..])) {
            return Err(failure(
                format!("{name:?} is none of the terms {}", TERMS.join(", ")),
                true,
            ));
        }
        let (at, mut wanted) =
            (at.each_ref().map(|rows| Stack::new("", copied(rows))), Wanted::default());
        let has = |name: &str| names.iter().any(|own| own == name);
        [
            wanted.inner_loss,
            wanted.inner_gradient,
            wanted.hessian_product,
            wanted.mixed_product,
            wanted.diagonal,
            wanted.outer_loss,
            wanted.outer_gradient_x,
            wanted.outer_gradient_y,
        ] = TERMS.map(has);
        let each = self.ask(py, move |access| {
            let mut terms = access.terms(at.each_ref(), wanted)?.to_vec();
            let rows_of =
                |name: &String| terms.iter_mut().map(|own| place(own, name).to_vec()).collect();
            Ok(names.iter().map(rows_of).collect::<Vec<Rows>>())
        })?;
        Ok(each.into_iter().map(|rows| arrays(py, rows)).collect())
    }

    fn mix<'py>(
        &self,
        py: Python<'py>,
        given: Vec<(String, Given<'py>)>,
    ) -> PyResult<Vec<Arrays<'py>>> {
        let mut stacks =
            Vec::from_iter(given.iter().map(|(name, rows)| Stack::new(name, copied(rows))));
        let mixed = self
            .ask(py, move |access| access.mix(&mut Vec::from_iter(&mut stacks)).map(|()| stacks))?;
        Ok(mixed.iter().map(|stack| arrays(py, stack.rows().to_vec())).collect())
    }

    fn sum<'py>(&self, py: Python<'py>, rows: Given<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let stack = Stack::new("a sum", copied(&rows));
        Ok(self.ask(py, move |access| access.sum(&stack))?.into_pyarray(py))
    }
}
