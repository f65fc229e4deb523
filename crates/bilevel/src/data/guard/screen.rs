//! Which of its columns an agent offers to the others.

use std::sync::Arc;

use super::{object, rows};
use crate::data::files::Files;
use crate::data::table::{FirstRow, label_column};
use crate::data::{DataError, GuardError, Notice, Policy, Table, TableSettings, Withheld};
use crate::fingerprint::fingerprint;
use crate::network::Topic;
use crate::{Network, Result};

/// Takes the training, validation and test tables, and marks what they withhold as ignored.
pub(in crate::data) fn screen(
    tables: &mut [Files<Arc<Table>>; 3],
    settings: &TableSettings,
    policy: &Policy,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let mut first_rows = Vec::new();
    for (index, table) in tables[0].all().to_vec().into_iter().enumerate() {
        let more = tables[1].all().get(index).map_or(0, |validation| validation.len());
        if !policy.only_warns() {
            rows::check_own(&table.source, table.len() + more, policy, notices)?;
        }
        table.require_all(&policy.own_ignore)?;
        let label = label_column(&table, settings)?;
        let is_vouched_for = policy.has_header || policy.is_inherited;
        let first_row =
            if is_vouched_for { FirstRow::Certain } else { table.first_row(label, settings) };
        if first_row == FirstRow::Data || (first_row == FirstRow::Doubtful && !policy.only_warns())
        {
            return Err(DataError::Guard(GuardError::DoubtfulHeader {
                file: table.source.clone(),
            })
            .into());
        }
        first_rows.push((first_row, fingerprint(&table.fields[label].name) as u16));

        let columns = identifiers(&table, label, policy, notices)?;
        if !columns.is_empty() {
            let file = table.source.clone();
            let is_own = matches!(tables[0], Files::Own(_));
            for files in tables.iter_mut() {
                files
                    .alongside(is_own.then_some(index))
                    .iter_mut()
                    .for_each(|table| Arc::make_mut(table).ignore(&columns));
            }
            notices.push(Notice::Withheld(Withheld::Identifiers { file, columns }));
        }
    }
    confirm_headers(&tables[0], &first_rows, policy, network, notices)
}

/// The columns to withhold.
fn identifiers(
    table: &Table,
    label: usize,
    policy: &Policy,
    notices: &mut Vec<Notice>,
) -> Result<Vec<String>> {
    let (file, found) = (
        table.source.clone(),
        if policy.is_inherited { Vec::new() } else { table.identifiers(label) },
    );
    match found.iter().find(|own| own.is_an_oversight) {
        Some(own) if !policy.only_warns() => {
            Err(DataError::Guard(GuardError::Identifier { file, column: own.column.clone() })
                .into())
        }
        None if policy.only_warns()
            && !found.is_empty()
            && found.len() + 1 == table.used_width() =>
        {
            notices.push(Notice::Withheld(Withheld::Nothing {
                file,
                what: "columns that look like identifiers",
            }));
            Ok(Vec::new())
        }
        _ => Ok(found.into_iter().map(|own| own.column).collect()),
    }
}

/// A first row that is not certain is named only if another file has the same word above its labels.
/// Sixteen bits of a hash show that, without the word.
fn confirm_headers(
    train: &Files<Arc<Table>>,
    first_rows: &[(FirstRow, u16)],
    policy: &Policy,
    network: &mut Network,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let own = |(index, agent)| {
        Vec::from_iter(train.spoken_for(index, agent).map(|_| first_rows[index].1))
    };
    let each = network.hosted().enumerate().map(own).collect();
    let all: Vec<u16> = network.announce(
        Topic::Columns,
        "16 bits of a hash of the label's name",
        each,
        Vec::extend,
    )?;
    for (table, &(first_row, hash)) in train.all().iter().zip(first_rows) {
        let file = table.source.clone();
        match (first_row, all.len()) {
            (FirstRow::Certain, _) | (FirstRow::Likely, 1) => {}
            (_, 1) => object(policy, GuardError::DoubtfulHeader { file }, notices)?,
            _ if all.iter().filter(|&&other| other == hash).count() > 1 => {}
            _ => return Err(DataError::Guard(GuardError::UnconfirmedHeader { file }).into()),
        }
    }
    Ok(())
}
