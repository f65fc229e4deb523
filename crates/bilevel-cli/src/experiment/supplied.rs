//! What a program can hand over that flags cannot: arrays, and a problem of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bilevel::Problem;
use bilevel::data::Arrays;

/// Makes the problem anew for each run.
pub type MakeProblem = Arc<dyn Fn() -> Box<dyn Problem> + Send + Sync>;

/// The part of a run's input that is in memory. By default there is none.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Supplied {
    /// In place of a built-in problem.
    pub problem: Option<MakeProblem>,
    /// In place of the files of `train`.
    pub train: Vec<Arc<Arrays>>,
    /// In place of the files of `validation`.
    pub validation: Vec<Arc<Arrays>>,
    /// In place of the files of `test`.
    pub test: Vec<Arc<Arrays>>,
    /// For regularization, where to hold x, by the features' names. Any other feature, and a shared
    /// penalty, gets their mean.
    pub fixed_x: Option<BTreeMap<String, f64>>,
}

impl Supplied {
    pub(crate) fn tables(&self) -> impl Iterator<Item = &Arc<Arrays>> {
        self.train.iter().chain(&self.validation).chain(&self.test)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.problem.is_none() && self.tables().next().is_none()
    }
}

/// By identity, which is enough to tell whether a loaded problem can serve another run.
impl PartialEq for Supplied {
    fn eq(&self, other: &Self) -> bool {
        let [own, others] = [self, other]
            .map(|own| own.problem.as_ref().map(|make| Arc::as_ptr(make).cast::<()>()));
        own == others
            && self.fixed_x == other.fixed_x
            && self.tables().map(Arc::as_ptr).eq(other.tables().map(Arc::as_ptr))
    }
}

impl fmt::Debug for Supplied {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Supplied").finish_non_exhaustive()
    }
}
