//! Work on several threads whose outcome does not depend on them.

use rayon::prelude::*;

/// All items are mapped, so that the error is always that of the first bad one.
pub(crate) fn try_map<I: IntoParallelIterator, T: Send, E: Send>(
    items: I,
    map: impl Fn(I::Item) -> Result<T, E> + Send + Sync,
) -> Result<Vec<T>, E> {
    items.into_par_iter().map(map).collect::<Vec<_>>().into_iter().collect()
}
