use crate::setting::named_choices;

named_choices! {
    /// Why a run stopped.
    Status, "status" {
        /// The residuals of y and v, the hypergradient and any disagreement are all small.
        Converged = "converged",
        /// The rounds are used up.
        Budget = "budget",
        /// More rounds would not help.
        Stalled = "stalled",
        /// A number is no longer finite. The outcome holds the last state that was.
        Diverged = "diverged",
        /// An observer asked to stop.
        Interrupted = "interrupted",
    }
}
