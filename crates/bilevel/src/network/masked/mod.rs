//! Sums in which no agent's part can be read, after Bonawitz and others (2017).
//!
//! Each agent writes its numbers in [`fixed`] point, and adds [`streams`] that cancel only in the sum
//! over all agents. A sum goes up the spanning tree and back within one call, so no checkpoint ever
//! holds a masked word. The total is exact: a simulation without masks has the same bits.

mod fixed;
mod form;
mod rounds;
mod streams;
#[cfg(test)]
mod tests;

pub(super) use form::Width;
pub(super) use streams::Masks;

use super::ledger::Label;
use super::remote::find;
use super::{Link, Masking, Network, NetworkError};
use crate::graph::GraphError;
use form::{Form, Total, Verdict};

/// With two agents, the total less one's own part is the other's.
const FEWEST_AGENTS: usize = 3;

impl Network {
    /// From now on, masks every number that its one agent sends, and gives solvers the exact mean
    /// where they would mix with neighbours. [`agree`](Self::agree) is then refused. With fewer than
    /// three agents it changes nothing.
    ///
    /// `secrets` has the one that this agent shares with each other agent, and in its own place one
    /// that it shares with none. They must be random, and never have been used before.
    pub fn mask(&mut self, secrets: Vec<[u8; 32]>) -> Result<(), GraphError> {
        if self.hosted.len() != 1 {
            return Err(GraphError::AgentCount { agents: self.hosted.len() });
        } else if secrets.len() != self.graph().agents() {
            return Err(GraphError::AgentCount { agents: secrets.len() });
        }
        self.use_masks(secrets);
        Ok(())
    }

    /// Computes as a [masked](Self::mask) network does, to the same bit, but hides nothing.
    pub fn simulate_masks(&mut self) {
        self.use_masks(Vec::new());
    }

    fn use_masks(&mut self, secrets: Vec<[u8; 32]>) {
        let masks = Masks::new(secrets, self.hosted.start);
        self.masks = (self.graph().agents() >= FEWEST_AGENTS).then_some(masks);
    }

    /// Whether its sums are masked, or simulate that.
    pub fn is_masked(&self) -> bool {
        self.masks.is_some()
    }

    /// The bounds on the first `maxima` entries of all agents' rows, and the sums of the others. If
    /// any entry is not finite, all are NaN.
    pub(super) fn masked_total(
        &mut self,
        kind: &'static str,
        rows: &[Vec<f64>],
        maxima: usize,
        width: Width,
    ) -> Result<Vec<f64>, NetworkError> {
        let form = self.form(rows, maxima, width)?;
        let total = self.travel(kind, form, rows, false)?;
        numbers(total, kind, form, rows)
    }

    fn form(&self, rows: &[Vec<f64>], maxima: usize, width: Width) -> Result<Form, NetworkError> {
        self.check_count(rows.len())?;
        let length = rows[0].len();
        for (agent, row) in self.hosted().zip(rows) {
            super::agree::check_length(agent, length, row.len())?;
        }
        Ok(Form { width, length, maxima, narrow: 0, agents: self.graph().agents() })
    }

    /// Takes the hosted agents' rows up the tree, and brings the total down.
    fn travel(
        &mut self,
        kind: &'static str,
        form: Form,
        rows: &[Vec<f64>],
        halts: bool,
    ) -> Result<Total, NetworkError> {
        let Self { layout, hosted, remote, masks: Some(masks), .. } = self else {
            return Err(NetworkError::Unmasked { kind });
        };
        let (tree, is_local) = (&layout.tree, |agent: usize| hosted.contains(&agent));
        let leaving = |hop| tree.moves(hop).filter(|&(from, to)| is_local(from) && !is_local(to));
        let arriving = |hop| tree.moves(hop).filter(|&(from, to)| is_local(to) && !is_local(from));
        let (rising, falling) =
            (0..tree.round_trip() / 2, tree.round_trip() / 2..tree.round_trip());

        // No order matters, so a process has one sum, which leaves with the first message that can take it.
        let mut words = form.seal(rows, halts, masks.for_next_sum());
        for hop in rising {
            remote.clear_outgoing();
            for (from, to) in leaving(hop) {
                let link = find(&remote.links, from, to);
                remote.links[link].append_words(words.iter_mut().map(std::mem::take));
            }
            remote.exchange(Label::new(kind, Masking::Masked))?;
            for (from, to) in arriving(hop) {
                let link = &remote.links[find(&remote.links, to, from)];
                form.add(&mut words, link.message_of(8 * form.words())?);
            }
        }

        let mut total = is_local(tree.root()).then(|| form.open(&words));
        drop(words);
        for hop in falling {
            remote.clear_outgoing();
            for ((from, to), total) in leaving(hop).zip(total.iter().cycle()) {
                let link = find(&remote.links, from, to);
                remote.links[link].append_words([total.opening()].into_iter());
                remote.links[link].append(&total.numbers);
            }
            remote.exchange(Label::new(kind, Masking::Total))?;
            for (from, to) in arriving(hop) {
                total = Some(read_total(&remote.links[find(&remote.links, to, from)], form)?);
            }
        }
        total.ok_or(NetworkError::Disconnected { peer: tree.root() })
    }
}

fn read_total(link: &Link, form: Form) -> Result<Total, NetworkError> {
    let total = Total::read(link.message_of(form.total_bytes())?);
    total.ok_or_else(|| NetworkError::Malformed {
        peer: link.remote,
        detail: "it is no total".into(),
    })
}

fn numbers(
    total: Total,
    kind: &'static str,
    form: Form,
    rows: &[Vec<f64>],
) -> Result<Vec<f64>, NetworkError> {
    match total.verdict {
        Verdict::Sound => Ok(total.numbers),
        Verdict::NotFinite => Ok(vec![f64::NAN; form.length]),
        Verdict::TooLarge => {
            Err(NetworkError::Overflow { kind, limit: form.limit(), own: form.misfit(rows) })
        }
        Verdict::Stale => Err(NetworkError::StaleMasks { kind }),
    }
}
