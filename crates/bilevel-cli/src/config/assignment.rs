//! `--set KEY=VALUE`, which a TOML file writes as the table `[set]`.

use std::str::FromStr;

use toml::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assignment {
    pub(crate) key: String,
    pub(crate) value: Value,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        Ok(Self { key: key.trim().replace('-', "_"), value: typed(value) })
    }
}

/// A flag's text as the number or truth value that it spells, or else as a string.
pub(crate) fn typed(text: &str) -> Value {
    let text = text.trim();
    let number = text.parse().map(Value::Integer).ok().or(text.parse().map(Value::Float).ok());
    number.or(text.parse().map(Value::Boolean).ok()).unwrap_or_else(|| text.into())
}

/// A value as a flag would spell it.
pub(crate) fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) if (1e-6..1e9).contains(number) || *number == 0.0 => {
            number.to_string()
        }
        Value::Float(number) => format!("{number:e}"),
        other => other.to_string(),
    }
}

pub(super) mod as_table {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Assignment;

    pub(in crate::config) fn serialize<S: Serializer>(
        set: &[Assignment],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let table: toml::Table =
            set.iter().cloned().map(|Assignment { key, value }| (key, value)).collect();
        table.serialize(serializer)
    }

    pub(in crate::config) fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<Assignment>, D::Error> {
        let table = toml::Table::deserialize(deserializer)?;
        Ok(table
            .into_iter()
            .map(|(key, value)| Assignment { key: key.replace('-', "_"), value })
            .collect())
    }
}
