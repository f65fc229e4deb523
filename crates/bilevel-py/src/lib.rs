//! `bilevel._native`: the command's library, for the Python package around it.

mod arrays;
mod caller;
mod oracle;
mod results;
mod settings;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel_cli::embed;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use arrays::Arrays;
use caller::Caller;
use oracle::Oracle;
use results::Solved;

#[global_allocator]
static ALLOCATOR: bilevel_host::allocator::Allocator = bilevel_host::allocator::Allocator;

/// One of the package's own exceptions.
fn failure(message: impl ToString, is_bad_input: bool) -> PyErr {
    Python::attach(|py| {
        let errors = py.import("bilevel._errors");
        let made = errors
            .and_then(|own| own.call_method1("from_native", (message.to_string(), is_bad_input)));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

fn from_embedded(error: embed::EmbedError) -> PyErr {
    failure(&error, error.is_bad_input())
}

/// Ends a run between two iterations.
#[pyclass(frozen, module = "bilevel._native")]
#[derive(Default)]
struct Stop(AtomicBool);

#[pymethods]
impl Stop {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// What a run gets from memory.
#[pyclass(frozen, module = "bilevel._native")]
struct Supplied {
    oracle: Option<Arc<Oracle>>,
    rest: embed::Supplied,
}

#[pymethods]
impl Supplied {
    #[new]
    fn new(
        problem: Option<&Bound<'_, PyAny>>,
        tables: [Vec<PyRef<'_, Arrays>>; 3],
        fixed_x: Option<BTreeMap<String, f64>>,
    ) -> PyResult<Self> {
        let mut rest = embed::Supplied::default();
        [rest.train, rest.validation, rest.test] =
            tables.map(|each| each.iter().map(|own| Arc::clone(&own.0)).collect());
        rest.fixed_x = fixed_x;
        Ok(Self { oracle: problem.map(Oracle::new).transpose()?.map(Arc::new), rest })
    }
}

impl Supplied {
    fn through(&self, caller: Caller) -> embed::Supplied {
        let mut supplied = self.rest.clone();
        supplied.problem = self.oracle.clone().map(|oracle| -> embed::MakeProblem {
            Arc::new(move || Box::new(oracle.problem(caller.clone())))
        });
        supplied
    }
}

#[pyfunction]
fn solve(settings: &Bound<'_, PyDict>, supplied: &Supplied, stop: &Stop) -> PyResult<Solved> {
    let table = settings::table(settings)?;
    let work = |caller| embed::solve(table, supplied.through(caller), &stop.0);
    caller::serve(settings.py(), &stop.0, work)?.map(Solved).map_err(from_embedded)
}

#[pyfunction]
fn compare(
    settings: &Bound<'_, PyDict>,
    supplied: &Supplied,
    stop: &Stop,
) -> PyResult<(String, String)> {
    let table = settings::table(settings)?;
    let work = |caller| embed::compare(table, supplied.through(caller), &stop.0);
    let (facts, report) = caller::serve(settings.py(), &stop.0, work)?.map_err(from_embedded)?;
    Ok((facts.to_string(), report))
}

#[pyfunction]
fn check_derivatives(problem: &Bound<'_, PyAny>) -> PyResult<()> {
    let oracle = Arc::new(Oracle::new(problem)?);
    // The threads of the global pool would be missing in a process that is forked later.
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build()
        .map_err(|cause| failure(cause, false))?;
    let work =
        |caller| pool.install(|| bilevel::problem::check_derivatives(&mut oracle.problem(caller)));
    caller::serve(problem.py(), &AtomicBool::new(false), work)?
        .map_err(|error| failure(error, true))
}

#[pyfunction(name = "main")]
fn command(py: Python<'_>, arguments: Vec<OsString>, launcher: Vec<OsString>) -> u8 {
    py.detach(|| bilevel_cli::main(arguments, &launcher))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        Arrays, Solved, Stop, Supplied, check_derivatives, command, compare, results::Model, solve,
    };

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
