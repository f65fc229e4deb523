//! The requests to stop that reach the command from outside.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bilevel_app::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::FAILURE;

/// A signal within this time of the first is the same request: `timeout` sends one to the process
/// and one to its group, and a launcher may pass on what the terminal has sent to all.
const SAME_REQUEST: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);

/// A flag that a signal to stop raises. A later SIGINT or SIGTERM ends the process at once.
pub(crate) fn watch() -> Result<Arc<AtomicBool>> {
    watch_with(Arc::default())
}

/// The same with this flag.
pub(crate) fn watch_with(raised: Arc<AtomicBool>) -> Result<Arc<AtomicBool>> {
    let is_overdue = Arc::new(AtomicBool::new(false));
    let register = || {
        for signal in [SIGINT, SIGTERM] {
            flag::register_conditional_shutdown(signal, FAILURE.into(), Arc::clone(&is_overdue))?;
            flag::register(signal, Arc::clone(&raised))?;
        }
        watch_others(&raised)?;
        let raised = Arc::clone(&raised);
        std::thread::Builder::new().spawn(move || {
            while !raised.load(Ordering::Relaxed) {
                std::thread::sleep(POLL);
            }
            std::thread::sleep(SAME_REQUEST);
            is_overdue.store(true, Ordering::Relaxed);
        })
    };
    register().map_err(Error::Signals)?;
    Ok(raised)
}

/// A closed terminal, and the limits of `ulimit` on processor time and on a file's size.
#[cfg(unix)]
fn watch_others(raised: &Arc<AtomicBool>) -> io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGXCPU, SIGXFSZ};

    // Under nohup a run is meant to outlast its terminal.
    for signal in
        [SIGHUP, SIGXCPU].into_iter().filter(|&signal| !bilevel_host::signal::is_ignored(signal))
    {
        flag::register(signal, Arc::clone(raised))?;
    }
    // The write then fails, as on a full disk.
    flag::register(SIGXFSZ, Arc::default()).map(drop)
}

#[cfg(not(unix))]
fn watch_others(_: &Arc<AtomicBool>) -> io::Result<()> {
    Ok(())
}

/// Raises the flag when standard input ends, as a pipe does however its writer has died.
pub(crate) fn watch_input(raised: Arc<AtomicBool>) -> Result<()> {
    let watch = move || {
        drop(io::copy(&mut io::stdin(), &mut io::sink()));
        raised.store(true, Ordering::Relaxed);
    };
    std::thread::Builder::new().spawn(watch).map(drop).map_err(Error::Signals)
}
