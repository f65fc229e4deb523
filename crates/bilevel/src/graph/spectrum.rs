//! How fast a mixing matrix brings agents together.

use faer::{Mat, Side};

use super::Graph;

/// The eigenvalues come from a dense matrix, which takes seconds at this size.
const MAX_DENSE_AGENTS: usize = 4_096;

/// The eigenvalues of a mixing matrix that matter to a solver.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Spectrum {
    /// 1 minus the second largest magnitude: the share of any disagreement that a round removes.
    pub gap: f64,
    /// The second largest eigenvalue, or 0 for a single agent.
    pub second: f64,
    /// The smallest eigenvalue, which is above -1.
    pub smallest: f64,
}

impl Graph {
    /// The spectrum of W, or `None` for a graph of more than 4,096 agents.
    pub fn spectrum(&self) -> Option<Spectrum> {
        let agents = self.agents();
        if agents > MAX_DENSE_AGENTS {
            return None;
        }
        let mut matrix = Mat::<f64>::zeros(agents, agents);
        for (from, row) in self.rows.iter().enumerate() {
            for &(to, weight) in row {
                matrix[(from, to)] = weight;
            }
        }
        let ascending = matrix.self_adjoint_eigenvalues(Side::Lower).ok()?;
        let others = &ascending[..agents - 1];
        let (second, smallest) = (others.last().copied().unwrap_or(0.0), ascending[0]);
        let slowest = others.iter().fold(0.0, |most, value| value.abs().max(most));
        Some(Spectrum { gap: 1.0 - slowest, second, smallest })
    }
}
