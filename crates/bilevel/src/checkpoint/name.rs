//! The name of a checkpoint's file. No file of any other name is ever read or removed.

use std::ops::Range;
use std::path::Path;

pub(super) fn name(round: u64, agents: &Range<usize>) -> String {
    format!("round-{round:08}-agents-{}-{}.ckpt", agents.start, agents.end - 1)
}

/// The round and the agents, if this is just the name that a run gives their checkpoint.
///
/// ```
/// use bilevel::checkpoint::parse_name;
///
/// assert_eq!(parse_name("round-00000100-agents-0-4.ckpt".as_ref()), Some((100, 0..5)));
/// assert_eq!(parse_name("round-00000100-agents-0-4 copy.ckpt".as_ref()), None);
/// ```
pub fn parse_name(path: &Path) -> Option<(u64, Range<usize>)> {
    let given = path.file_name()?.to_str()?;
    let (round, agents) =
        given.strip_prefix("round-")?.strip_suffix(".ckpt")?.split_once("-agents-")?;
    let (first, last) = agents.split_once('-')?;
    let (round, agents) =
        (round.parse().ok()?, first.parse().ok()?..last.parse::<usize>().ok()?.checked_add(1)?);
    (name(round, &agents) == given).then_some((round, agents))
}
