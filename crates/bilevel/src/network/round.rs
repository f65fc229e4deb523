//! A round: every agent replaces its rows by a weighted mean of its neighbours' and its own.

use super::remote::find;
use super::{Network, NetworkError};
use crate::stack::{Stack, add_scaled};

impl Network {
    /// One round: `a = W a` for each stack, all in one message. A private stack stays as it is.
    pub(crate) fn mix(&mut self, stacks: &mut [&mut Stack]) -> Result<(), NetworkError> {
        self.mix_lazily(stacks, 0.0)
    }

    /// One round of `a = kept a + (1 - kept) W a`.
    pub(crate) fn mix_lazily(
        &mut self,
        stacks: &mut [&mut Stack],
        kept: f64,
    ) -> Result<(), NetworkError> {
        // Before mixing, a number that is not finite is still with the agent that produced it.
        for stack in stacks.iter() {
            self.inspect(stack, self.rounds + 1);
        }
        let width: usize = shared(stacks).map(|stack| stack.row(0).len()).sum();
        self.swap_with_remote(stacks, width)?;
        if let Some(changing) = &mut self.changing {
            changing.draw(self.rounds);
        }

        let mut offset = 0;
        for (slot, stack) in stacks.iter_mut().filter(|stack| !stack.is_private()).enumerate() {
            self.average(stack, slot, offset, kept);
            offset += stack.row(0).len();
        }
        let degree = |agent| match &self.changing {
            Some(changing) => changing.degree(agent),
            None => self.graph().degree(agent),
        };
        let messages: usize = self.hosted().map(degree).sum();
        self.bytes_sent += (messages * width * size_of::<f64>()) as u64;
        self.rounds += 1;
        Ok(())
    }

    fn swap_with_remote(
        &mut self,
        stacks: &[&mut Stack],
        width: usize,
    ) -> Result<(), NetworkError> {
        for link in &mut self.remote.links {
            link.begin_round(self.halt_at);
            let index = link.local - self.hosted.start;
            shared(stacks).for_each(|stack| link.append(stack.row(index)));
        }
        self.remote.exchange()?;
        for (link, inbox) in self.remote.links.iter().zip(&mut self.remote.inboxes) {
            self.halt_at = self.halt_at.min(link.read_round(width, inbox)?);
        }
        Ok(())
    }

    /// Mixes one stack, whose rows lie `offset` numbers into the neighbours' messages.
    fn average(&mut self, stack: &mut Stack, slot: usize, offset: usize, kept: f64) {
        let Self { layout, hosted, remote, changing, mixed, .. } = self;
        let width = stack.row(0).len();
        if mixed.len() == slot {
            mixed.push(stack.zeros_like(""));
        }
        let mixed = &mut mixed[slot];
        mixed.rows_mut().iter_mut().for_each(|row| row.resize(width, 0.0));
        mixed.for_each_row(&|index, sum| {
            let agent = hosted.start + index;
            sum.fill(0.0);
            let weights =
                changing.as_ref().map_or(layout.graph.weights(agent), |now| now.weights(agent));
            for &(other, weight) in weights {
                let weight = (1.0 - kept) * weight + if other == agent { kept } else { 0.0 };
                if weight == 0.0 {
                    continue;
                }
                let row = if hosted.contains(&other) {
                    stack.row(other - hosted.start)
                } else {
                    &remote.inboxes[find(&remote.links, agent, other)][offset..]
                };
                add_scaled(sum, weight, row);
            }
        });
        stack.rows_mut().swap_with_slice(mixed.rows_mut());
    }
}

fn shared<'a>(stacks: &'a [&mut Stack]) -> impl Iterator<Item = &'a Stack> {
    stacks.iter().map(|stack| &**stack).filter(|stack| !stack.is_private())
}
