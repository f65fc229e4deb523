//! `bilevel._native`: the application, for the Python package around it.

mod arrays;
mod caller;
mod engines;
mod messages;
mod oracle;
#[cfg(feature = "mpi")]
mod ranks;
mod results;
mod settings;
mod solver;

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bilevel_app::Request;
use bilevel_app::comparison::Comparison;
use bilevel_app::problems::MakeProblem;
use bilevel_host::allocator::Allocator;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;

use arrays::Arrays;
use caller::Caller;
use engines::{Control, Place};
use messages::{as_keywords, failure, from_app};
use oracle::Oracle;
use results::Solved;

#[global_allocator]
static ALLOCATOR: Allocator<std::alloc::System> = Allocator(std::alloc::System);

/// Ends a run between two iterations.
#[pyclass(frozen, module = "bilevel._native")]
#[derive(Default)]
struct Stop(Arc<AtomicBool>);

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

/// Keywords, and what a run gets from memory.
#[pyclass(frozen, name = "Request", module = "bilevel._native")]
struct Call {
    oracle: Option<Arc<Oracle>>,
    solvers: Vec<Arc<solver::Definition>>,
    request: Request,
}

#[pymethods]
impl Call {
    #[new]
    fn new(
        settings: &Bound<'_, PyDict>,
        problem: Option<&Bound<'_, PyAny>>,
        tables: [Vec<PyRef<'_, Arrays>>; 3],
        solvers: Vec<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let mut request = settings::request(settings)?;
        request.supplied.arrays =
            tables.map(|each| each.iter().map(|rows| Arc::clone(&rows.0)).collect());
        request.supplied.watcher = messages::DOWNLOADS;
        let solvers = solvers
            .iter()
            .map(|own| solver::Definition::new(own).map(Arc::new))
            .collect::<PyResult<_>>()?;
        Ok(Self { solvers, oracle: problem.map(Oracle::new).transpose()?.map(Arc::new), request })
    }
}

impl Call {
    /// Does the work on a thread of its own, while this one serves its calls into Python.
    fn serve<T: Send>(
        &self,
        py: Python<'_>,
        stop: &Stop,
        work: impl FnOnce(Request, &Caller) -> bilevel_app::Result<T> + Send,
    ) -> PyResult<T> {
        let through = |caller: Caller| {
            let mut request = self.request.clone();
            request.supplied.stop = Arc::clone(&stop.0);
            request.supplied.problem = self.oracle.clone().map(|oracle| -> MakeProblem {
                let caller = caller.clone();
                Arc::new(move || Box::new(oracle.problem(caller.clone())))
            });
            request.supplied.solvers = self
                .solvers
                .iter()
                .map(|own| own.solver(caller.clone()))
                .collect::<Result<_, _>>()?;
            work(request, &caller)
        };
        caller::serve(py, &stop.0, through)?.map_err(from_app)
    }
}

/// `callback` gets each scoring as JSON. A site has its place, and the hash of any problem's data.
#[pyfunction]
fn solve(
    py: Python<'_>,
    call: &Call,
    stop: &Stop,
    callback: Option<Py<PyAny>>,
    site: Option<(Place, Option<String>)>,
) -> PyResult<Solved> {
    let callback = callback.map(Arc::new);
    call.serve(py, stop, |mut request, caller| {
        let watch = |record: &bilevel::Record| {
            let Some(callback) = callback.clone() else { return false };
            let scores = json!(record).to_string();
            caller.call(move |py| callback.bind(py).call1((scores,))?.is_truthy()).unwrap_or(true)
        };
        let control = Control { stop: &stop.0, watch: &watch, shown: Default::default() };
        let Some((place, data_hash)) = site else { return control.solve(&request) };
        request.supplied.data_hash = data_hash;
        control.take_part(&request, place)
    })
}

/// The results as JSON, and the report.
#[pyfunction]
fn compare(py: Python<'_>, call: &Call, stop: &Stop) -> PyResult<(String, String)> {
    call.serve(py, stop, |request, _| {
        let mut comparison = Comparison::new(&request)?;
        match comparison.run(&stop.0, &|| ()) {
            Err(error) if error.is_unsaved() => comparison.notes.push(error.to_string()),
            ran => ran?,
        }
        let results = comparison.results();
        let facts = json!({
            "summary": results.summary(),
            "history": Vec::from_iter(results.rows()),
            "text": results.describe(),
            "warnings": Vec::from_iter(results.warnings.iter().map(as_keywords)),
        });
        Ok((facts.to_string(), results.page()))
    })
}

#[pyfunction]
fn check_derivatives(problem: &Bound<'_, PyAny>) -> PyResult<()> {
    let oracle = Arc::new(Oracle::new(problem)?);
    // The threads of the global pool would be missing in a process that is forked later.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build();
    let pool = pool.map_err(|cause| failure(cause, false))?;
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
        Arrays, Call, Solved, Stop, check_derivatives, command, compare, results::Model, solve,
    };

    #[cfg(feature = "mpi")]
    #[pymodule_export]
    use super::ranks::{join_ranks, leave_ranks};

    #[pymodule_export]
    #[expect(non_upper_case_globals, reason = "it is Python's name")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}
