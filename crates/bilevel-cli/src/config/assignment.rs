//! `--set KEY=VALUE`, which a TOML file writes as the table `[set]`.

use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Assignment {
    pub(crate) key: String,
    pub(crate) value: toml::Value,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        let value = value.trim();
        let typed = value.parse().map(toml::Value::Integer).ok();
        let typed = typed
            .or(value.parse().map(toml::Value::Float).ok())
            .or(value.parse().map(toml::Value::Boolean).ok());
        Ok(Self { key: key.trim().replace('-', "_"), value: typed.unwrap_or_else(|| value.into()) })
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
