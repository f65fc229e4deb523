use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

/// A hash that is the same on every machine and in every release.
pub(crate) fn fingerprint(value: &impl Serialize) -> u64 {
    postcard::to_io(value, Xxh3::new()).map_or(0, |hash| hash.digest())
}
