//! What the settings make of one column's cells: its own marks of a missing value, and other spellings of
//! its categories.

use unicode_normalization::UnicodeNormalization;

use super::{Content, Merge, Spelling, Table, TableSettings, finite};
use crate::SettingError;

/// A cell that is to be read as another, or as missing.
#[derive(Clone, PartialEq)]
pub(super) struct Recoding {
    from: Value,
    into: Option<Value>,
}

#[derive(Clone, PartialEq)]
struct Value {
    text: String,
    number: Option<f64>,
}

impl Value {
    fn new(text: &str) -> Self {
        let text = match Spelling::default().read(text.trim(), true) {
            Content::Word(word) => word,
            _ => text.trim(),
        };
        Self { text: text.nfc().collect(), number: finite(text) }
    }

    fn is(&self, content: Content<'_>) -> bool {
        match content {
            Content::Missing => false,
            Content::Number(value) => self.number == Some(value),
            Content::Word(word) => self.text == word,
        }
    }

    fn content(&self) -> Content<'_> {
        self.number.map_or(Content::Word(&self.text), Content::Number)
    }
}

/// The last recoding that applies counts, so a new file's flags win over those of the run.
pub(super) fn recoded<'a>(recodings: &'a [Recoding], content: Content<'a>) -> Content<'a> {
    match recodings.iter().rfind(|recoding| recoding.from.is(content)) {
        Some(Recoding { into, .. }) => into.as_ref().map_or(Content::Missing, Value::content),
        None => content,
    }
}

/// Each way to part a setting into a column and the rest, since a name may hold the mark too.
fn partings(setting: &str, mark: char) -> impl Iterator<Item = (&str, &str)> {
    setting.match_indices(mark).map(|(at, _)| (&setting[..at], &setting[at + 1..]))
}

impl Table {
    fn column_of<'a>(&self, setting: &'a str, mark: char) -> Option<(usize, &'a str)> {
        let named = partings(setting, mark).filter(|(column, _)| !column.trim().is_empty());
        named.filter_map(|(column, rest)| Some((self.find(column)?, rest))).next()
    }

    /// Applies to the rows that are read from now on. Another file may have a column that it lacks.
    pub(in crate::data) fn recode(&mut self, settings: &TableSettings) {
        for setting in &settings.same {
            let Some((column, rest)) = self.column_of(setting, ':') else { continue };
            let Ok(Merge { class, labels }) = rest.parse() else { continue };
            let into = Some(Value::new(&class));
            let recoding = |text: &String| Recoding { from: Value::new(text), into: into.clone() };
            self.fields[column].recodings.extend(labels.iter().map(recoding));
        }
        for setting in &settings.missing {
            if let Some((column, text)) = self.column_of(setting, '=') {
                self.fields[column].recodings.push(Recoding { from: Value::new(text), into: None });
            }
        }
    }

    /// The settings with names for positions, since a later file may have its columns in another order.
    pub(in crate::data) fn by_name(&self, settings: &[String], mark: char) -> Vec<String> {
        let named = |setting: &String| match self.column_of(setting, mark) {
            Some((column, rest)) => format!("{}{mark}{rest}", self.fields[column].name),
            None => setting.clone(),
        };
        settings.iter().map(named).collect()
    }
}

impl TableSettings {
    pub(in crate::data) fn check_same(&self) -> Result<(), SettingError> {
        let is_sound = |setting: &&String| {
            partings(setting, ':')
                .any(|(column, rest)| !column.trim().is_empty() && rest.parse::<Merge>().is_ok())
        };
        self.same.iter().find(|setting| !is_sound(setting)).map_or(Ok(()), |setting| {
            let form = "COLUMN:CATEGORY=TEXT,..., such as sex:male=M,m";
            Err(SettingError::out_of_range(format!("‹same = {setting:?}›"), form))
        })
    }

    /// The recodings whose column `exists` nowhere. A mark such as `<=5` names none.
    pub(in crate::data) fn idle_recodings(&self, exists: impl Fn(&str) -> bool) -> Vec<String> {
        let each = [("missing", &self.missing, '='), ("same", &self.same, ':')];
        let mut idle = Vec::new();
        for (key, settings, mark) in each {
            for setting in settings {
                let columns = || partings(setting, mark).map(|(column, _)| column);
                if columns().any(|column| column.contains(char::is_alphanumeric))
                    && !columns().any(&exists)
                {
                    idle.push(format!("‹{key} = {setting:?}›"));
                }
            }
        }
        idle
    }
}
