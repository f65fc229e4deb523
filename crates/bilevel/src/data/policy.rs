//! What an agent lets the others learn of its rows.

use crate::setting::named_choices;

named_choices! {
    /// A guard that an agent lifts for itself.
    Allow, "allowance" {
        /// Totals over hardly more rows than the model has features. All agents must allow them.
        SmallTotals = "small-totals",
        /// Its own part of a total, as sums without masks show it.
        SiteTotals = "site-totals",
        /// Columns in which only a few of its rows differ from the rest.
        RareColumns = "rare-columns",
        /// Going on with a warning where a guard would stop the run. It still withholds what it can.
        WarnOnly = "warn-only",
    }
}

/// An agent's own rules. Under them it decides what it names from its own rows, before it sends
/// anything, so no other agent can make it name more. Either all agents have one, or none has.
///
/// ```
/// use bilevel::data::{DataSettings, Policy};
/// use bilevel::{Graph, Network, Topology};
///
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 5, 0)?);
/// let (mut digits, mut policy) = (DataSettings::default(), Policy::default());
/// policy.min_rows = 500;
/// digits.policy = Some(policy);
/// assert!(digits.deal(0, &mut network).is_err());
/// # Ok::<(), bilevel::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Policy {
    /// The fewest rows that it takes part with: 10.
    pub min_rows: usize,
    /// The fewest rows behind a category or class, and on either side of a column: 5.
    pub min_count: usize,
    /// The fewest rows in a bin of scores: 5.
    pub min_bin_count: usize,
    /// The most of its rows in one of the solver's sums, if that is a batch.
    pub batch: Option<usize>,
    /// The guards that it lifts: none.
    pub allowed: Vec<Allow>,
    /// The entries of [`ignore`](super::TableSettings::ignore) that are its own. They are told to no
    /// other agent, and its file must have them.
    pub own_ignore: Vec<String>,
    /// Whether its owner has said that the first row is a header.
    pub has_header: bool,
    /// Whether it goes on with a run that has begun without a policy. All has then been named
    /// already, and the run's checkpoints need the same columns.
    pub is_inherited: bool,
}

impl Default for Policy {
    fn default() -> Self {
        let (allowed, own_ignore, has_header, is_inherited) = Default::default();
        Self {
            min_rows: 10,
            min_count: 5,
            min_bin_count: 5,
            batch: None,
            allowed,
            own_ignore,
            has_header,
            is_inherited,
        }
    }
}

impl Policy {
    pub(super) fn allows(&self, allowance: Allow) -> bool {
        self.allowed.contains(&allowance)
    }

    pub(super) fn only_warns(&self) -> bool {
        self.allows(Allow::WarnOnly)
    }

    pub(super) fn objects_to_small_totals(&self) -> bool {
        !self.allows(Allow::SmallTotals) && !self.only_warns()
    }

    /// The fewest rows of a class, given the rows of each. One that only warns keeps two classes.
    pub(super) fn least_of_class(&self, counts: impl Iterator<Item = usize>) -> usize {
        let second_largest = itertools::Itertools::k_largest(counts, 2).last();
        second_largest
            .filter(|_| self.only_warns())
            .map_or(self.min_count, |rows| rows.min(self.min_count))
    }
}
