//! Harrell's concordance: how often the row with the earlier event has the higher risk.

use itertools::Itertools;

/// The pairs of rows that can be compared, and those in the right order, with half for equal risks. A row
/// is its time, its event and its risk. One that is censored outlasts the events of its own time.
pub(crate) fn pairs(rows: impl Iterator<Item = [f64; 3]>) -> [f64; 2] {
    let each = of_each_row(&rows.collect_vec());
    [0, 1].map(|count| each.iter().map(|own| own[count]).sum::<f64>() / 2.0)
}

/// The same for the pairs that each row is in.
pub(crate) fn of_each_row(rows: &[[f64; 3]]) -> Vec<[f64; 2]> {
    let later_first = |&a: &usize, &b: &usize| {
        rows[b][0].total_cmp(&rows[a][0]).then(rows[a][1].total_cmp(&rows[b][1]))
    };
    let order = (0..rows.len()).sorted_unstable_by(later_first).collect_vec();
    let ties = order.chunk_by(|&a, &b| rows[a][..2] == rows[b][..2]).collect_vec();
    let risks = rows.iter().map(|row| row[2]).sorted_unstable_by(f64::total_cmp).collect_vec();
    let below = |row: usize| risks.partition_point(|&risk| risk < rows[row][2]);
    // Among some rows, all, and those of a lower risk than this one.
    let compare = |among: &Counts, row: usize| {
        let up_to = risks.partition_point(|&risk| risk <= rows[row][2]);
        (among.before(rows.len()), among.before(below(row)).midpoint(among.before(up_to)))
    };
    let (is_event, mut pairs) = (|row: &&usize| rows[**row][1] > 0.0, vec![[0.0; 2]; rows.len()]);
    let [mut outlasting, mut earlier_events] = [(); 2].map(|()| Counts(vec![0; rows.len()]));
    for tied in &ties {
        tied.iter().filter(is_event).for_each(|&row| pairs[row] = compare(&outlasting, row).into());
        tied.iter().for_each(|&row| outlasting.add(below(row)));
    }
    for tied in ties.iter().rev() {
        for &row in *tied {
            let (all, lower) = compare(&earlier_events, row);
            pairs[row] = [pairs[row][0] + all, pairs[row][1] + all - lower];
        }
        tied.iter().filter(is_event).for_each(|&row| earlier_events.add(below(row)));
    }
    pairs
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
        let (rows, mut right) = ((0..90).map(row).collect_vec(), vec![[0.0; 2]; 90]);
        for ((i, a), (j, b)) in rows.iter().enumerate().cartesian_product(rows.iter().enumerate()) {
            if a[1] > 0.0 && (a[0] < b[0] || (a[0] == b[0] && b[1] == 0.0)) {
                for own in [i, j] {
                    right[own][0] += 1.0;
                    right[own][1] += f64::from(a[2] > b[2]) + f64::from(a[2] == b[2]) / 2.0;
                }
            }
        }
        assert_eq!(of_each_row(&rows), right);
        let halves = [0, 1].map(|count| right.iter().map(|own| own[count] / 2.0).sum::<f64>());
        assert_eq!(pairs(rows.into_iter()), halves);
    }
}
