//! Work runs on a thread of its own, without the GIL, and the thread that asked for it makes its
//! calls into Python. Only there do signal handlers run, and do JAX's and PyTorch's contexts hold.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use pyo3::prelude::*;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

type Call = Box<dyn FnOnce(Python<'_>) -> PyResult<()> + Send>;

/// The exception itself stays with the thread that is to raise it.
#[derive(Debug, thiserror::Error)]
#[error("the problem raised an exception")]
pub(crate) struct Raised;

#[derive(Clone)]
pub(crate) struct Caller(Sender<Option<Call>>);

impl Caller {
    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Result<T, Raised> {
        let (reply, answer) = mpsc::sync_channel(1);
        let call = move |py: Python<'_>| work(py).map(|value| drop(reply.send(value)));
        self.0.send(Some(Box::new(call))).map_err(|_| Raised)?;
        answer.recv().map_err(|_| Raised)
    }
}

/// Says that the work has ended, also if it panics.
struct Ending(Caller);

impl Drop for Ending {
    fn drop(&mut self) {
        let _ = self.0.0.send(None);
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
            let ending = Ending(Caller(sender));
            let worker = std::thread::Builder::new().spawn_scoped(scope, move || {
                let ending = ending;
                work(ending.0.clone())
            })?;
            let served = loop {
                let served = match calls.recv_timeout(SIGNAL_INTERVAL) {
                    Ok(Some(call)) => Python::attach(call),
                    Err(RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals()),
                    Ok(None) | Err(RecvTimeoutError::Disconnected) => break Ok(()),
                };
                if served.is_err() {
                    stop.store(true, Ordering::Relaxed);
                    break served;
                }
            };
            drop(calls);
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            served.map(|()| result)
        })
    })
}
