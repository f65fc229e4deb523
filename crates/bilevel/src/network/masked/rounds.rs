//! Solvers' rounds under masks. Mixing becomes the exact mean, as on a complete graph.

use super::{Form, Total, Verdict, Width, numbers};
use crate::Stack;
use crate::network::{AllReduce, ITERATES, Network, NetworkError, SOLVER_SUMS};

impl Network {
    /// One round, which gives the agents' mean of each shared stack, end to end. It also completes
    /// any all-reduce. Alone, that counts as the rounds that it would have taken without masks.
    pub(in crate::network) fn masked_round<'a>(
        &mut self,
        shared: impl Iterator<Item = &'a Stack> + Clone,
        reduction: Option<&mut AllReduce>,
    ) -> Result<Vec<f64>, NetworkError> {
        let joined = |index| Vec::from_iter(shared.clone().map(|stack| stack.row(index))).concat();
        let rows: Vec<_> = (0..self.hosted.len()).map(joined).collect();
        if let Some(reduction) = reduction.filter(|reduction| reduction.result().is_none()) {
            self.complete(reduction)?;
            if rows[0].is_empty() {
                self.log.rounds += self.round_trip() as u64;
                return Ok(Vec::new());
            }
        }
        let form = self.form(&rows, 0, Width::Usual)?;
        let mut means = numbers(self.counted(ITERATES, form, &rows)?, ITERATES, form, &rows)?;
        means.iter_mut().for_each(|sum| *sum /= form.agents as f64);
        self.log.rounds += 1;
        Ok(means)
    }

    fn complete(&mut self, reduction: &mut AllReduce) -> Result<(), NetworkError> {
        let form = self.form(reduction.rows.rows(), reduction.maxima, Width::Usual)?;
        let (may_overflow, narrow) = (reduction.may_overflow, reduction.moderate);
        for row in reduction.rows.rows_mut().iter_mut().filter(|row| may_overflow && row[0] > 0.0) {
            row[0] = f64::INFINITY;
        }
        let mut total =
            self.counted(SOLVER_SUMS, Form { narrow, ..form }, reduction.rows.rows())?;
        if narrow > 0 && total.verdict == Verdict::TooLarge {
            total = self.counted(SOLVER_SUMS, form, reduction.rows.rows())?;
        }
        if may_overflow && matches!(total.verdict, Verdict::NotFinite | Verdict::TooLarge) {
            (total.verdict, total.numbers[0]) = (Verdict::Sound, 1.0);
        }
        let result = numbers(total, SOLVER_SUMS, form, reduction.rows.rows())?;
        reduction.finish(result);
        Ok(())
    }

    /// A sum that counts toward the bytes sent, and carries any request to halt to all agents.
    fn counted(
        &mut self,
        kind: &'static str,
        form: Form,
        rows: &[Vec<f64>],
    ) -> Result<Total, NetworkError> {
        let total = self.travel(kind, form, rows, self.halt_at != u64::MAX)?;
        if total.is_halted {
            self.halt_at = 0;
        }
        let tree = &self.layout.tree;
        for hop in 0..tree.round_trip() {
            let messages = tree.moves(hop).filter(|(from, _)| self.hosted.contains(from)).count();
            let bytes = if tree.ascends(hop) { 8 * form.words() } else { form.total_bytes() };
            self.log.bytes_sent += (messages * bytes) as u64;
        }
        Ok(total)
    }
}
