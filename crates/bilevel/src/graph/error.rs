use crate::limits::{MAX_AGENTS, MAX_EDGES};

/// Why edges or weights do not make a mixing matrix.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum GraphError {
    #[error("a graph has 1 to {MAX_AGENTS} agents, not {agents}")]
    AgentCount { agents: usize },
    #[error("this graph on {agents} agents is past the limit of {MAX_EDGES} edges")]
    TooManyEdges { agents: usize },
    #[error("an edge names agent {agent}, but the {agents} agents are numbered from 0")]
    UnknownAgent { agent: usize, agents: usize },
    #[error("the graph's file has {found} agents, but agents is set to {expected}")]
    WrongSize { found: usize, expected: usize },
    #[error("the graph is disconnected; its parts are {}", describe(parts))]
    Disconnected { parts: Vec<Vec<usize>> },
    #[error("the weight from agent {from} to agent {to} is {weight}, which is not 0 or more")]
    BadWeight { from: usize, to: usize, weight: f64 },
    #[error("the matrix of weights has {agents} rows, but row {agent} has {length} entries")]
    NotSquare { agents: usize, agent: usize, length: usize },
    #[error("the weights are not doubly stochastic: those of agent {agent} sum to {}", tidy(*sum))]
    NotStochastic { agent: usize, sum: f64 },
    #[error(
        "the weights are not symmetric and doubly stochastic: agents {from} and {to} give each \
         other {weight} and {reverse}"
    )]
    Asymmetric { from: usize, to: usize, weight: f64, reverse: f64 },
    #[error("with every own weight 0, this graph swaps values between two sides and never mixes")]
    Periodic,
}

/// Hides the rounding error of a sum of decimals.
fn tidy(sum: f64) -> f64 {
    (sum * 1e9).round() / 1e9
}

fn describe(parts: &[Vec<usize>]) -> String {
    fn first_few<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
        const SHOWN: usize = 8;
        let mut shown: Vec<String> = items.iter().take(SHOWN).map(show).collect();
        if items.len() > SHOWN {
            shown.push(format!("and {} more", items.len() - SHOWN));
        }
        shown.join(", ")
    }
    let listed = first_few(parts, |part| format!("{{{}}}", first_few(part, usize::to_string)));
    if parts[0] == [0] { listed + " (agents are numbered from 0)" } else { listed }
}
