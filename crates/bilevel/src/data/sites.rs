//! One file split into agents by a column that names each row's site.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::table::{Cell, in_natural_order};
use super::{DataError, Dataset, Table};
use crate::Result;
use crate::limits::MAX_AGENTS;

pub(super) struct Sites {
    /// The column's name in the training file.
    column: String,
    /// One for each agent.
    pub(super) names: Vec<String>,
}

impl Sites {
    pub(super) fn new(
        table: &Table,
        reference: &str,
        agents: Option<usize>,
    ) -> Result<Self, DataError> {
        let (column, mut cells) = (table.require(reference)?, HashSet::default());
        for (row, cell) in table.column(column).enumerate().dedup_by(|a, b| a.1 == b.1) {
            if cell == Cell::MISSING {
                let reason = "names no site, but with ‹site› every row must";
                return Err(table.refuse(row, column, reason));
            } else if cells.insert(cell) && cells.len() > MAX_AGENTS {
                let reason = format!(
                    "is past the limit of {MAX_AGENTS} agents; is this the column for ‹site›?"
                );
                return Err(table.refuse(row, column, reason));
            }
        }
        if let Some(agents) = agents.filter(|&agents| agents != cells.len()) {
            let (file, sites) = (table.source.clone(), cells.len());
            return Err(DataError::SiteCount { file, sites, agents });
        }
        let names = cells.into_iter().map(|cell| table.text(column, cell));
        let names = names.sorted_by(|a, b| in_natural_order(a, b)).collect();
        Ok(Self { column: table.fields[column].name.clone(), names })
    }

    /// Every agent's rows, and those that name none of the sites. `None` if they lack the column.
    pub(super) fn split(&self, rows: &Dataset) -> Option<(Vec<Vec<usize>>, Vec<usize>)> {
        let table = rows.table()?;
        let column = table.position(&self.column)?;
        let named = self.names.iter().enumerate();
        let cells = named.map(|(agent, name)| Some((table.cell(column, name)?, agent)));
        let agents: HashMap<Cell, usize> = cells.flatten().collect();
        let (mut parts, mut strangers) = (vec![Vec::new(); self.names.len()], Vec::new());
        for (row, stored) in rows.stored_rows().enumerate() {
            agents
                .get(&table.row(stored)[column])
                .map_or(&mut strangers, |&agent| &mut parts[agent])
                .push(row);
        }
        Some((parts, strangers))
    }
}
