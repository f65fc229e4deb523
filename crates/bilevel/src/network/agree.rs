//! Network-wide values for set-up and scoring: up the spanning tree and back down, at once.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::remote::find;
use super::{Network, NetworkError};
use crate::stack::{add_scaled, is_finite};

/// Sees the sender, the receiver's value, and what came from another process.
type Check<T> = fn(usize, &T, &T) -> Result<(), NetworkError>;

impl Network {
    /// Merges one value from every agent, and gives all of them the same result.
    ///
    /// `values` has one entry for each hosted agent. All processes must make this call together.
    /// It is not counted as rounds, so it is for set-up and scoring, never for a solver's steps.
    pub fn agree<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        values: Vec<T>,
        merge: impl Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        self.agree_checking(values, |_, _, _| Ok(()), &merge)
    }

    /// Like [`agree`](Self::agree), for rows of one length that are merged entry by entry.
    pub fn agree_entrywise<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        rows: Vec<Vec<T>>,
        merge: impl Fn(&mut T, T),
    ) -> Result<Vec<T>, NetworkError> {
        self.agree_checking(rows, |peer, held, row| check_length(peer, held, row), &|all, more| {
            all.iter_mut().zip(more).for_each(|(all, more)| merge(all, more));
        })
    }

    /// It is generic in the value alone, which spares compiling it anew for each caller.
    fn agree_checking<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        mut values: Vec<T>,
        check: Check<T>,
        merge: &dyn Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        let Self { layout, hosted, remote, .. } = self;
        if values.len() != hosted.len() {
            let cause = format!("{} values were given for {} agents", values.len(), hosted.len());
            return Err(NetworkError::Transport(cause.into()));
        }
        let is_local = |agent: usize| hosted.contains(&agent);
        for hop in 0..layout.tree.round_trip() {
            remote.clear_outgoing();
            for (from, to) in
                layout.tree.moves(hop).filter(|&(from, to)| is_local(from) && !is_local(to))
            {
                let link = find(&remote.links, from, to);
                postcard::to_io(&values[from - hosted.start], &mut remote.links[link].outgoing)
                    .map_err(|cause| NetworkError::Transport(cause.into()))?;
            }
            remote.exchange()?;
            for (from, to) in layout.tree.moves(hop).filter(|&(_, to)| is_local(to)) {
                let arrived = if is_local(from) {
                    values[from - hosted.start].clone()
                } else {
                    let message = &remote.links[find(&remote.links, to, from)].incoming;
                    let arrived = postcard::from_bytes(message).map_err(|cause| {
                        NetworkError::Malformed { peer: from, detail: cause.to_string() }
                    })?;
                    check(from, &values[to - hosted.start], &arrived)?;
                    arrived
                };
                let held = &mut values[to - hosted.start];
                if layout.tree.ascends(hop) { merge(held, arrived) } else { *held = arrived }
            }
        }
        Ok(values.swap_remove(0))
    }

    /// The sum over all agents of a few numbers.
    pub(crate) fn sum<const N: usize>(
        &mut self,
        values: impl IntoIterator<Item = [f64; N]>,
    ) -> Result<[f64; N], NetworkError> {
        let rows = values.into_iter().map(Vec::from).collect();
        let sums = self.agree_entrywise(rows, |sum, more| *sum += more)?;
        Ok(std::array::from_fn(|at| sums[at]))
    }

    /// The mean over all agents of their rows.
    pub(crate) fn mean(&mut self, rows: &[Vec<f64>]) -> Result<Vec<f64>, NetworkError> {
        self.agree_entrywise(self.shares(rows), |sum, more| *sum += more)
    }

    /// The same for rows that all agents know to be finite, so that any other is refused.
    pub(crate) fn mean_of_finite(&mut self, rows: &[Vec<f64>]) -> Result<Vec<f64>, NetworkError> {
        let check = |peer, held: &Vec<f64>, row: &Vec<f64>| {
            check_length(peer, held, row)?;
            is_finite(row).then_some(()).ok_or(NetworkError::NotFinite { peer })
        };
        self.agree_checking(self.shares(rows), check, &|sum, more| add_scaled(sum, 1.0, &more))
    }

    /// Dividing before summing keeps the mean of finite rows finite.
    fn shares(&self, rows: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let agents = self.graph().agents() as f64;
        rows.iter().map(|row| row.iter().map(|value| value / agents).collect()).collect()
    }

    /// The same value from each hosted agent, for what a process knows and its agents do not.
    pub(crate) fn agree_per_process<T: Clone + Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        merge: impl Fn(&mut T, T),
    ) -> Result<T, NetworkError> {
        self.agree(vec![value; self.hosted.len()], merge)
    }
}

fn check_length<T>(peer: usize, held: &[T], row: &[T]) -> Result<(), NetworkError> {
    if row.len() == held.len() {
        return Ok(());
    }
    let detail = format!("{} values in place of {}", row.len(), held.len());
    Err(NetworkError::Malformed { peer, detail })
}
