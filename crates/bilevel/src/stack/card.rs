//! What a card can do to stacks that it holds, with nothing read back.
//!
//! An operation runs on a card if any of its stacks is there, and the others then follow. Whatever else
//! reads a stack gets it fetched, so a solver need not know where its state is.
#![cfg_attr(not(feature = "gpu"), expect(dead_code, reason = "only that feature has a card"))]

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::Stack;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Dimensions {
    pub(crate) agents: usize,
    pub(crate) width: usize,
}

/// The rows of one stack on a card.
pub(crate) trait Held: Any + Send + Sync + UnwindSafe + RefUnwindSafe {
    fn shape(&self) -> Dimensions;

    fn card(&self) -> Arc<dyn Card>;

    /// A card that has failed gives NaNs, and says why when it is [settled](Card::settle).
    fn fetch(&self) -> Vec<Vec<f64>>;
}

pub(crate) trait Card: Send + Sync {
    fn send(self: Arc<Self>, rows: &[Vec<f64>]) -> Box<dyn Held>;

    /// It writes to the one or two `targets`, and reads up to four `sources`.
    fn apply(&self, operation: Operation<'_>, targets: &[&dyn Held], sources: &[&dyn Held]);

    /// Waits for all operations. Returns the number of the first [inspection](Operation::Inspect) that has
    /// failed, and the agent.
    fn settle(&self) -> Result<Option<[usize; 2]>, Box<dyn std::error::Error + Send + Sync>>;
}

#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    /// Each target becomes the sum of both targets and two sources, each times its factor.
    Combine([[f64; 4]; 2]),
    /// For a target of scalars, `sqrt(target^2 + |source|^2)`.
    Accumulate,
    /// See [`Stack::descend_adaptively`]. The sources are its direction, and then its scalars.
    Descend {
        gamma: f64,
    },
    Project {
        radius: f64,
    },
    /// `kept source + (1 - kept) W source`, from each agent's neighbours with their weights.
    Mix {
        kept: f64,
        weights: &'a [&'a [(usize, f64)]],
    },
    /// Notes this number if the source is not finite.
    Inspect {
        number: usize,
    },
    /// A copy, unless an inspection has failed.
    Copy,
}

impl Stack {
    /// The card that holds it, if any does.
    pub(crate) fn card(&self) -> Option<Arc<dyn Card>> {
        self.rows.held().map(Held::card)
    }

    /// Its rows on the card, where they are sent if need be.
    pub(crate) fn on(&self, card: &Arc<dyn Card>) -> &dyn Held {
        self.rows.held_or(|rows| Arc::clone(card).send(rows))
    }

    /// The same, for a caller that will change them.
    pub(crate) fn move_to(&mut self, card: &Arc<dyn Card>) -> &dyn Held {
        self.on(card);
        self.rows.leave_to_card();
        self.on(card)
    }

    /// Returns false, and does nothing, if no card holds any of the stacks.
    pub(crate) fn on_card<const N: usize>(
        operation: impl FnOnce() -> Operation<'static>,
        targets: [&mut Self; N],
        sources: &[&Self],
    ) -> bool {
        let mut all = targets.iter().map(|target| &**target).chain(sources.iter().copied());
        let Some(card) = all.find_map(Self::card) else { return false };
        let sources = Vec::from_iter(sources.iter().map(|source| source.on(&card)));
        card.apply(operation(), &targets.map(|target| target.move_to(&card)), &sources);
        true
    }
}

/// The factors of a linear formula for the two targets, which it reveals on unit vectors.
pub(super) fn factors<const N: usize>(
    formula: impl Fn(&mut f64, &mut f64, [f64; N]),
) -> Operation<'static> {
    const { assert!(N <= 2) };
    let columns: [[f64; 2]; 4] = std::array::from_fn(|unit| {
        let [mut first, mut second] = [0, 1].map(|at| f64::from(at == unit));
        formula(&mut first, &mut second, std::array::from_fn(|at| f64::from(at + 2 == unit)));
        [first, second]
    });
    Operation::Combine([0, 1].map(|target| columns.map(|column| column[target])))
}
