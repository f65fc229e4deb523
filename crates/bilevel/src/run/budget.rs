//! How far a run may go.

/// The rounds and the iterations that a run may have made in all. A number is a budget of rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// Exchanges with the neighbours, or `None` for any number.
    pub rounds: Option<u64>,
    /// Iterations of the solver, or `None` for any number.
    pub iterations: Option<u64>,
}

impl Budget {
    /// A budget of iterations alone. With [tasks](crate::problem::Hints::tasks) each reads one batch.
    pub fn iterations(iterations: u64) -> Self {
        Self { rounds: None, iterations: Some(iterations) }
    }

    pub(super) fn is_used_up(self, rounds: u64, iterations: u64) -> bool {
        self.rounds.is_some_and(|most| rounds >= most)
            || self.iterations.is_some_and(|most| iterations >= most)
    }
}

impl From<u64> for Budget {
    fn from(rounds: u64) -> Self {
        Self { rounds: Some(rounds), iterations: None }
    }
}
