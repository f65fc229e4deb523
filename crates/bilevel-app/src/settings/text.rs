//! Settings by their names, and in messages.

use bilevel::setting::Mention;

use super::{SETTINGS, Setting};

/// What messages may speak of beside the settings of a run.
const OTHER_NAMES: [&str; 4] = ["config", "resume", "keep", "listen"];

pub fn declaration_of(key: &str) -> Option<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.key == key)
}

/// The message, with what `spell` gives for each setting. Users' text in the same marks stays.
pub fn respell(message: &str, spell: fn(Mention<'_>) -> String) -> String {
    let is_known = |name: &str| declaration_of(name).is_some() || OTHER_NAMES.contains(&name);
    Mention::respell(message, |mention| is_known(mention.name).then(|| spell(mention)))
}

/// As the command spells settings, and as files and other sites get them.
pub fn as_flags(message: &str) -> String {
    respell(message, |Mention { name, value, .. }| {
        let value = value.map_or(String::new(), |value| format!(" {value}"));
        format!("--{}{value}", name.replace('_', "-"))
    })
}
