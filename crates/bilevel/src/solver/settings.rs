//! A solver's settings by name, through the serialized form of its type.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::SettingError;

/// The settings that have a value.
pub(super) fn table(settings: &impl Serialize) -> toml::Table {
    toml::Table::try_from(settings).unwrap_or_default()
}

pub(super) fn names(settings: &impl Serialize) -> Vec<String> {
    // JSON, unlike TOML, also lists the settings that have no value.
    let all = serde_json::to_value(settings).unwrap_or_default();
    all.as_object().into_iter().flat_map(|all| all.keys()).cloned().collect()
}

pub(super) fn change<S: Serialize + DeserializeOwned>(
    settings: &S,
    solver: &str,
    key: &str,
    value: impl Serialize,
) -> Result<S, SettingError> {
    let choices = names(settings);
    if choices.is_empty() {
        let context = format!("with {solver}, which has no settings; choose another solver");
        return Err(SettingError::conflict(format!("the setting {key:?}"), context));
    }
    if !choices.iter().any(|name| name == key) {
        let (what, name) = (format!("{solver} setting"), key.to_owned());
        return Err(SettingError::Unknown { what, name, choices });
    }
    let invalid =
        |value, why: &str| SettingError::Invalid { key: key.into(), value, reason: why.into() };
    let value = toml::Value::try_from(value)
        .map_err(|cause| invalid("?".to_owned(), &cause.to_string()))?;
    let mut table = table(settings);
    table.insert(key.to_owned(), value.clone());
    table.try_into().map_err(|cause| invalid(value.to_string(), cause.message()))
}
