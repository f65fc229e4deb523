//! Harrell's concordance: how often the row with the earlier event has the higher risk.

use itertools::Itertools;

/// The pairs of rows that can be compared, and those in the right order, with half for equal risks. A row
/// is its time, its event and its risk. One that is censored outlasts the events of its own time.
pub(crate) fn pairs(rows: impl Iterator<Item = [f64; 3]>) -> [f64; 2] {
    let later_first =
        |a: &[f64; 3], b: &[f64; 3]| b[0].total_cmp(&a[0]).then(a[1].total_cmp(&b[1]));
    let rows = rows.sorted_unstable_by(later_first).collect_vec();
    let risks = rows.iter().map(|row| row[2]).sorted_unstable_by(f64::total_cmp).collect_vec();
    let (mut outlasting, mut sums) = (Counts(vec![0; rows.len()]), [0.0; 2]);
    for tied in rows.chunk_by(|a, b| a[..2] == b[..2]) {
        let below = |row: &[f64; 3]| risks.partition_point(|&risk| risk < row[2]);
        for row in tied.iter().filter(|row| row[1] > 0.0) {
            let up_to = risks.partition_point(|&risk| risk <= row[2]);
            sums[0] += outlasting.before(rows.len());
            sums[1] += outlasting.before(below(row)).midpoint(outlasting.before(up_to));
        }
        tied.iter().for_each(|row| outlasting.add(below(row)));
    }
    sums
}

/// A Fenwick tree.
struct Counts(Vec<u32>);

impl Counts {
    fn add(&mut self, mut at: usize) {
        while let Some(count) = self.0.get_mut(at) {
            (*count, at) = (*count + 1, at | (at + 1));
        }
    }

    fn before(&self, end: usize) -> f64 {
        let ends = std::iter::successors(Some(end), |end| Some(end & end.checked_sub(1)?));
        ends.filter(|&end| end > 0).map(|end| f64::from(self.0[end - 1])).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_counts_as_a_look_at_every_pair_does() {
        let row = |at: u32| [at * at % 11, at * 7 % 3 % 2, at * at * at % 13].map(f64::from);
        let mut right = [0.0; 2];
        for (a, b) in itertools::iproduct!((0..90).map(row), (0..90).map(row)) {
            if a[1] > 0.0 && (a[0] < b[0] || (a[0] == b[0] && b[1] == 0.0)) {
                right[0] += 1.0;
                right[1] += f64::from(a[2] > b[2]) + f64::from(a[2] == b[2]) / 2.0;
            }
        }
        assert_eq!(pairs((0..90).map(row)), right);
    }
}
