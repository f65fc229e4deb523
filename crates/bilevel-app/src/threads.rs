//! Thread pools.

use std::num::NonZeroUsize;

use bilevel::SettingError;

use crate::error::{Error, Result};

/// Far more than any machine has cores, and few enough to start at once.
const MAX_THREADS: usize = 1_024;

/// A pool of this many threads, or of one for each core.
pub(crate) fn pool(threads: Option<NonZeroUsize>) -> Result<rayon::ThreadPool> {
    let threads = threads.map_or(0, NonZeroUsize::get);
    if threads > MAX_THREADS {
        let (count, limit) = (threads, MAX_THREADS);
        return Err(SettingError::PastLimit { what: "threads", count, limit }.into());
    }
    let built = rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .start_handler(|_| bilevel_host::heap::prepare_thread())
        .build();
    built.map_err(|cause| Error::Threads { threads, cause })
}
