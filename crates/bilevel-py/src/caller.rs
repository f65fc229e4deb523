//! Work runs on a thread of its own, without the GIL, and the thread that asked for it makes its
//! calls into Python. Only there do signal handlers run, and do JAX's and PyTorch's contexts hold.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Call = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// The exception itself stays with the thread that is to raise it.
#[derive(Debug, thiserror::Error)]
#[error("a call into Python raised an exception")]
pub(crate) struct Raised;

#[derive(Clone)]
pub(crate) struct Caller {
    sender: Sender<Option<Call>>,
    /// `None` once an exception has ended the serving, so that no call waits in vain.
    calls: Arc<Mutex<Option<Receiver<Option<Call>>>>>,
}

impl Caller {
    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T, Raised> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.post(move |py| work(py).map(|value| drop(reply.send(value))));
        answer.recv().map_err(|_| Raised)
    }

    /// Does not wait for it. After an exception it is dropped.
    pub(crate) fn post(&self, call: impl FnOnce(Python<'_>) -> PyResult<()> + Send + 'static) {
        drop(self.sender.send(Some(Box::new(call))));
    }

    /// From within a call, serves further ones until one of them has sent the answer. An exception in
    /// any is raised after that.
    pub(crate) fn serve_until<T: Send>(&self, py: Python<'_>, answer: Receiver<T>) -> PyResult<T> {
        py.detach(move || {
            let mut first_error = Ok(());
            loop {
                match answer.try_recv() {
                    Ok(value) => return first_error.map(|()| value),
                    Err(TryRecvError::Empty) => {}
                    Err(TryRecvError::Disconnected) => {
                        return first_error.and(Err(PyRuntimeError::new_err("the run has ended")));
                    }
                }
                first_error = first_error.and(self.serve_one().unwrap_or(Ok(())));
            }
        })
    }

    /// `None` at the end of the work.
    fn serve_one(&self) -> Option<PyResult<()>> {
        let next = self.calls().as_ref()?.recv_timeout(SIGNAL_INTERVAL);
        match next {
            Ok(call) => call.map(Python::attach),
            Err(RecvTimeoutError::Timeout) => Some(Python::attach(|py| py.check_signals())),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    fn calls(&self) -> MutexGuard<'_, Option<Receiver<Option<Call>>>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Says that the work has ended, also if it panics.
struct Ending(Caller);

impl Drop for Ending {
    fn drop(&mut self) {
        let _ = self.0.sender.send(None);
    }
}

/// An exception from a call or from a signal's handler raises `stop`, and is returned at the end.
pub(crate) fn serve<T: Send>(
    py: Python<'_>,
    stop: &AtomicBool,
    work: impl FnOnce(Caller) -> T + Send,
) -> PyResult<T> {
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, calls) = mpsc::channel();
            let caller = Caller { sender, calls: Arc::new(Mutex::new(Some(calls))) };
            let ending = Ending(caller.clone());
            let worker = std::thread::Builder::new().spawn_scoped(scope, move || {
                let ending = ending;
                work(ending.0.clone())
            })?;
            let served = std::iter::from_fn(|| caller.serve_one()).try_for_each(|served| served);
            stop.fetch_or(served.is_err(), Ordering::Relaxed);
            drop(caller.calls().take());
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            served.map(|()| result)
        })
    })
}
