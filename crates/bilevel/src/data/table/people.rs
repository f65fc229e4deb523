//! Columns whose names say that they identify people. Their cells are noted even if they are not read, so
//! that people who recur can be found.

use super::{Content, Purpose, Table, groups};

const PEOPLE: [&str; 17] = [
    "patient",
    "pat",
    "pt",
    "person",
    "subject",
    "subj",
    "participant",
    "respondent",
    "individual",
    "customer",
    "client",
    "user",
    "member",
    "student",
    "pupil",
    "employee",
    "child",
];
const NUMBERINGS: [&str; 8] = ["id", "identifier", "no", "nr", "num", "number", "code", "key"];
const IDENTIFIERS: [&str; 12] = [
    "id",
    "identifier",
    "pid",
    "uid",
    "eid",
    "mrn",
    "ssn",
    "nhsnumber",
    "usubjid",
    "studyid",
    "recordid",
    "caseid",
];

fn names_people(column: &str) -> bool {
    let name = column.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let is_numbering = |rest: &str| rest.is_empty() || NUMBERINGS.contains(&rest);
    IDENTIFIERS.contains(&&name[..])
        || PEOPLE.iter().any(|who| {
            let rest = name.strip_prefix(who).or(name.strip_suffix(who));
            // By itself, a short word may be anything: PT is a clotting time.
            rest.is_some_and(|rest| is_numbering(rest) && name.len() > 4)
        })
}

/// What a cell is noted as: NaN if it is missing.
pub(super) fn code(content: Content<'_>) -> f64 {
    match content {
        Content::Missing => f64::NAN,
        Content::Number(value) => value + 0.0,
        Content::Word(name) => groups::code(name),
    }
}

impl Table {
    pub(super) fn note_people(&mut self) {
        for field in self.fields.iter_mut().filter(|field| names_people(&field.name)) {
            if matches!(field.purpose, Purpose::Open | Purpose::Categories | Purpose::Ignored) {
                field.people = Some(Vec::new());
            }
        }
    }
}
