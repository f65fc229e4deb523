//! Finding the cells that set a few rows apart from the rest of a part, and what to put in their place.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::{Cell, Input, Purpose, SparseBlock, Table};
use crate::Result;
use crate::data::{Allow, Policy, SparseRows};
use crate::limits::check_memory;

/// Each a row, a column and its new cell. In sparse rows it is a feature to drop.
pub(in crate::data) type Changes = Vec<(usize, usize, Cell)>;

pub(in crate::data) struct Rare {
    pub(in crate::data) changes: Changes,
    /// The columns that change, each with its number of cells that do.
    pub(in crate::data) counts: Vec<(String, usize)>,
    /// Whether every column would lose most of its cells.
    pub(in crate::data) leaves_nothing: bool,
}

impl Table {
    pub(in crate::data) fn rare_cells(
        &self,
        rows: &[usize],
        inputs: &[Input],
        policy: &Policy,
    ) -> Rare {
        let (least, guards_columns) = (policy.min_count, !policy.allows(Allow::RareColumns));
        if let Some(block) = &self.sparse {
            return rare_features(block, rows, if guards_columns { least } else { 0 });
        }
        let (positions, mut rare) = (
            self.positions(),
            Rare { changes: Vec::new(), counts: Vec::new(), leaves_nothing: true },
        );
        for Input { name, has_categories, .. } in inputs {
            let is_read = |column: &&usize| self.fields[**column].purpose != Purpose::Ignored;
            let Some(&column) = positions.get(&name[..]).filter(is_read) else { continue };
            let cells = rows.iter().map(|&row| self.row(row)[column]).collect_vec();
            let mut new = cells.clone();
            if *has_categories {
                pool_categories(&mut new, least, guards_columns);
            } else if guards_columns {
                level_numbers(&mut new, least);
            }
            let changed = itertools::izip!(rows, cells, new).filter(|(_, old, new)| old != new);
            let before = rare.changes.len();
            rare.changes.extend(changed.map(|(&row, _, new)| (row, column, new)));
            let count = rare.changes.len() - before;
            rare.counts.extend((count > 0).then(|| (name.clone(), count)));
            rare.leaves_nothing &= 2 * count > rows.len();
        }
        rare
    }

    pub(in crate::data) fn with_changes(&self, changes: Changes) -> Result<Self> {
        check_memory(self.held_bytes(), || format!("a guarded copy of {self:?}"))?;
        let mut table = self.clone();
        let Some(block) = &mut table.sparse else {
            let width = self.fields.len();
            changes
                .into_iter()
                .for_each(|(row, column, cell)| table.cells[row * width + column] = cell);
            return Ok(table);
        };
        let dropped: HashSet<_> =
            changes.into_iter().map(|(row, feature, _)| (row, feature)).collect();
        let mut kept = SparseRows::with_capacity(block.rows.nonzeros() - dropped.len());
        for row in 0..self.len() {
            let entries =
                block.rows.row(row).filter(|&(feature, _)| !dropped.contains(&(row, feature)));
            entries.for_each(|(feature, value)| kept.push(feature, value));
            kept.end_row();
        }
        block.rows = kept.into();
        Ok(table)
    }
}

/// Rare categories count as unseen. But being unseen or missing sets rows apart too, so if they are few
/// they join the commonest category.
fn pool_categories(cells: &mut [Cell], least: usize, guards_columns: bool) {
    let mut counts = BTreeMap::<Cell, usize>::new();
    cells.iter().for_each(|&cell| *counts.entry(cell).or_default() += 1);
    let is_rare = |cell: &Cell| counts[cell] < least && (guards_columns || *cell != Cell::MISSING);
    let are_few = guards_columns && cells.iter().filter(|cell| is_rare(cell)).count() < least;
    let commonest =
        counts.keys().filter(|cell| are_few && !is_rare(cell)).max_by_key(|cell| counts[cell]);
    let stand_in = commonest.copied().unwrap_or(Cell::UNSEEN);
    cells.iter_mut().filter(|cell| is_rare(cell)).for_each(|cell| *cell = stand_in);
}

/// A column that is constant but for a few cells becomes constant. A 0/1 column is the usual case, and
/// one that is too short to have a usual value becomes missing.
fn level_numbers(cells: &mut [Cell], least: usize) {
    let mut counts = BTreeMap::<Cell, usize>::new();
    for &cell in cells.iter().filter(|&&cell| cell != Cell::MISSING) {
        *counts.entry(cell).or_default() += 1;
        if counts.len() > least {
            return;
        }
    }
    let Some((&usual, &rows)) = counts.iter().max_by_key(|(_, rows)| **rows) else { return };
    let values: usize = counts.values().sum();
    if values - rows >= least {
        return;
    } else if rows < least {
        return cells.fill(Cell::MISSING);
    }
    let keeps_gaps = cells.len() - values >= least;
    cells
        .iter_mut()
        .filter(|cell| !keeps_gaps || **cell != Cell::MISSING)
        .for_each(|cell| *cell = usual);
}

/// A feature is dropped if few rows have it, or if few lack its usual value.
fn rare_features(block: &SparseBlock, rows: &[usize], least: usize) -> Rare {
    let entries =
        || rows.iter().flat_map(|&row| block.rows.row(row).map(move |entry| (row, entry)));
    let having = entries().map(|(_, (feature, _))| feature).counts();
    let mut of_value = HashMap::<_, usize>::new();
    for (_, (feature, value)) in
        entries().filter(|(_, (feature, _))| having[feature] + least > rows.len())
    {
        *of_value.entry((feature, value.to_bits())).or_default() += 1;
    }
    let nearly_constant =
        of_value.into_iter().filter(|(_, count)| (1..least).contains(&(rows.len() - count)));
    let few = having.iter().filter(|(_, count)| **count < least).map(|(&feature, _)| feature);
    let dropped: HashSet<usize> =
        few.chain(nearly_constant.map(|((feature, _), _)| feature)).collect();
    let changes = entries().filter(|(_, (feature, _))| dropped.contains(feature));
    let changes = changes.map(|(row, (feature, _))| (row, feature, Cell::MISSING)).collect_vec();
    let counts = dropped
        .iter()
        .min()
        .map(|first| first + 1)
        .map(|first| (format!("{first} and {} more", dropped.len() - 1), changes.len()));
    Rare { changes, counts: Vec::from_iter(counts), leaves_nothing: dropped.len() == having.len() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit is that number, `?` is missing and `u` unseen.
    fn guarded(text: &str, guard: fn(&mut [Cell])) -> String {
        let cell = |mark: char| {
            mark.to_digit(10).map_or(Cell::MISSING, |digit| Cell::of_number(digit.into()))
        };
        let mut cells = text.chars().map(cell).collect_vec();
        guard(&mut cells);
        let gap = |cell| if cell == Cell::UNSEEN { "u" } else { "?" }.to_owned();
        cells
            .into_iter()
            .map(|cell| cell.number().map_or_else(|| gap(cell), |number| number.to_string()))
            .collect()
    }

    #[test]
    fn no_value_is_left_to_set_fewer_than_three_rows_apart() {
        for (given, expected) in [
            ("0000100", "0000000"),
            ("1111710", "1111111"),
            ("0001110", "0001110"),
            ("0000?00", "0000000"),
            ("000???1", "000???0"),
            ("?????47", "???????"),
            ("0011", "????"),
            ("0001234", "0001234"),
        ] {
            assert_eq!(guarded(given, |cells| level_numbers(cells, 3)), expected);
        }
        for (given, expected) in [
            ("1112222?3", "111222222"),
            ("111345", "111uuu"),
            ("12", "uu"),
            ("1111???2", "1111???1"),
        ] {
            assert_eq!(guarded(given, |cells| pool_categories(cells, 3, true)), expected);
        }
        assert_eq!(guarded("111?3", |cells| pool_categories(cells, 3, false)), "111?u");
    }
}
