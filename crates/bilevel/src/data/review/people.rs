//! People who recur, by a column that identifies them.

use std::collections::HashMap;

use itertools::Itertools;

use super::file::{File, partners};
use crate::data::Notice;
use crate::data::table::Purpose;

/// A column with fewer values than this, or more rows for each, holds categories whatever its name.
const FEWEST_PEOPLE: usize = 10;
const MOST_ROWS_EACH: usize = 25;

/// A site, and a person there. Each site may number its people from 1.
type Person = (u64, u64);

/// Each row that names a person in the column, with that person.
fn people(file: &File<'_>, column: usize, by_site: bool) -> Vec<(Person, usize)> {
    let site = file.table.column_for(Purpose::Site).filter(|_| by_site);
    let (codes, key) =
        (file.table.fields[column].people.as_deref().unwrap_or_default(), file.table.keys());
    let person = |&row: &usize| {
        let code = codes.get(row).filter(|code| !code.is_nan())?;
        Some(((key(row, site), code.to_bits()), row))
    };
    file.rows.iter().filter_map(person).collect()
}

/// The columns that identify people, each with the rows in the order of those.
fn identifiers(file: &File<'_>) -> impl Iterator<Item = (usize, Vec<(Person, usize)>)> {
    let noted = file.table.fields.iter().positions(|field| field.people.is_some());
    noted.filter(|&column| column != file.label).filter_map(|column| {
        let rows = people(file, column, true).into_iter().sorted_unstable().collect_vec();
        let distinct = rows.iter().map(|own| own.0).dedup().count();
        (distinct >= FEWEST_PEOPLE && rows.len() <= MOST_ROWS_EACH * distinct)
            .then_some((column, rows))
    })
}

/// The first training file that has someone in several rows.
pub(super) fn repeated(train: &[File<'_>]) -> Option<Notice> {
    let of_column = |file: &File<'_>, column: usize, rows: Vec<(Person, usize)>| {
        let again = || rows.iter().tuple_windows().filter(|(one, other)| one.0 == other.0);
        let (earlier, later) = again().min_by_key(|(_, later)| later.1)?;
        let first = [later.1, earlier.1].map(|row| file.table.origin(row));
        let column = file.name_of(column).to_owned();
        Some(Notice::RepeatedPeople { column, rows: again().count(), first })
    };
    train.iter().find_map(|file| identifiers(file).find_map(|(at, rows)| of_column(file, at, rows)))
}

/// The first validation or test file with people who are in training too.
pub(super) fn shared(train: &[File<'_>], files: &[File<'_>], role: &'static str) -> Option<Notice> {
    files.iter().enumerate().find_map(|(index, file)| {
        let train = partners(train, index, files.len());
        if let Some(column) = file.table.column_for(Purpose::Group) {
            let known = train.iter().map(groups).enumerate().collect_vec();
            return overlap(file, column, &groups(file), train, &known, role);
        }
        let of_partner = |(at, partner): (usize, &File<'_>)| {
            identifiers(partner).find_map(|(theirs, _)| {
                let column = file.table.position(partner.name_of(theirs))?;
                let by_site = file.table.column_for(Purpose::Site).is_some();
                let (own, known) =
                    (people(file, column, by_site), people(partner, theirs, by_site));
                // Each file may just number its own rows.
                let is_numbering = own.iter().zip(&known).all(|(own, known)| own.0.1 == known.0.1);
                (!is_numbering).then(|| overlap(file, column, &own, train, &[(at, known)], role))?
            })
        };
        train.iter().enumerate().find_map(of_partner)
    })
}

fn groups(file: &File<'_>) -> Vec<(Person, usize)> {
    let all = file.table.groups().unwrap_or_default();
    file.rows.iter().filter_map(|&row| Some(((0, *all.get(row)?), row))).collect()
}

/// `known` are the people of some of the training files, each with its index.
fn overlap(
    file: &File<'_>,
    column: usize,
    own: &[(Person, usize)],
    train: &[File<'_>],
    known: &[(usize, Vec<(Person, usize)>)],
    role: &'static str,
) -> Option<Notice> {
    let mut places = HashMap::new();
    for (at, rows) in known {
        rows.iter().for_each(|&(person, row)| _ = places.entry(person).or_insert((*at, row)));
    }
    let mut shared = own.iter().filter_map(|(person, row)| Some((*row, *places.get(person)?)));
    let (row, (at, theirs)) = shared.next()?;
    let first = [file.table.origin(row), train[at].table.origin(theirs)];
    let column = file.name_of(column).to_owned();
    Some(Notice::SharedPeople { role, column, rows: 1 + shared.count(), first })
}
