//! Breadth-first searches over lists of (neighbour, weight).

type Rows = [Vec<(usize, f64)>];

const UNREACHED: usize = usize::MAX;

/// Fills in the hops from `start` to each agent that it reaches, and returns those, nearest first.
fn reach(rows: &Rows, start: usize, hops: &mut [usize]) -> Vec<usize> {
    let mut reached = vec![start];
    hops[start] = 0;
    let mut next = 0;
    // Stopping once all are found keeps a search of a dense graph linear in the agents.
    while next < reached.len() && reached.len() < rows.len() {
        let agent = reached[next];
        for &(neighbour, _) in &rows[agent] {
            if hops[neighbour] == UNREACHED {
                hops[neighbour] = hops[agent] + 1;
                reached.push(neighbour);
            }
        }
        next += 1;
    }
    reached
}

pub(super) fn hops_from(rows: &Rows, start: usize) -> Vec<usize> {
    let mut hops = vec![UNREACHED; rows.len()];
    reach(rows, start, &mut hops);
    hops
}

/// For each agent of a connected graph, the hops to the agent farthest from it.
pub(super) fn eccentricities(rows: &Rows) -> Vec<usize> {
    (0..rows.len()).map(|agent| hops_from(rows, agent).into_iter().max().unwrap_or(0)).collect()
}

/// The connected parts, each sorted, in order of their first agent.
pub(super) fn parts(rows: &Rows) -> Vec<Vec<usize>> {
    let mut hops = vec![UNREACHED; rows.len()];
    let mut parts = Vec::new();
    for agent in 0..rows.len() {
        if hops[agent] == UNREACHED {
            let mut part = reach(rows, agent, &mut hops);
            part.sort_unstable();
            parts.push(part);
        }
    }
    parts
}
