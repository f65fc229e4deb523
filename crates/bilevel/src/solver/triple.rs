use serde::{Deserialize, Serialize};

use crate::Stack;

/// One stack for each of x, y and v: the iterates, or their directions, trackers or accumulators.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Triple {
    pub(crate) x: Stack,
    pub(crate) y: Stack,
    pub(crate) v: Stack,
}

impl Triple {
    /// Starts from x and y, with v = 0.
    pub(crate) fn new(x: Stack, y: Stack) -> Self {
        Self { v: y.zeros_like("v"), x, y }
    }

    /// Zeros of the same shapes, named `prefix` and then x, y or v.
    pub(crate) fn zeros_like(&self, prefix: &str) -> Self {
        let [x, y, v] =
            self.each().map(|stack| stack.zeros_like(&format!("{prefix}{}", stack.name())));
        Self { x, y, v }
    }

    pub(crate) fn each(&self) -> [&Stack; 3] {
        [&self.x, &self.y, &self.v]
    }

    pub(crate) fn each_mut(&mut self) -> [&mut Stack; 3] {
        [&mut self.x, &mut self.y, &mut self.v]
    }
}
