//! What a setting means where it is absent. A checkpoint from before a setting existed lacks its key,
//! and goes on only if the setting has this value.

use std::collections::BTreeMap;

use super::shown;

/// The defaults that are not written into a saved config.
const UNWRITTEN: [(&str, &str); 4] =
    [("corrupt", "0"), ("partition", "iid"), ("skip_lines", "0"), ("unused_features", "keep")];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Defaults(BTreeMap<&'static str, String>);

impl Defaults {
    pub(crate) fn note(&mut self, key: &'static str, default: impl serde::Serialize) {
        self.0.extend(toml::Value::try_from(default).ok().map(|value| (key, shown(&value))));
    }

    pub(crate) fn shown(&self) -> BTreeMap<String, String> {
        let noted = self.0.iter().map(|(key, value)| (*key, &value[..]));
        UNWRITTEN.into_iter().chain(noted).map(|own| (own.0.to_owned(), own.1.to_owned())).collect()
    }
}

/// A setting's value, or else its default, which is then written in. The default is noted either way.
macro_rules! given_or {
    ($config:ident.$key:ident, $default:expr) => {{
        let default = $default;
        $config.defaults.note(stringify!($key), default);
        *$config.$key.get_or_insert(default)
    }};
}
pub(crate) use given_or;
