//! The declarations agree with one another, with the problems and with the messages.

use std::path::Path;

use super::*;

#[test]
fn a_declaration_names_only_what_exists_and_its_default_is_a_value() {
    for setting @ Setting { key, problems, hint, replaces, absent, .. } in SETTINGS {
        let named = if let Problems::Only(names) = problems { *names } else { &[] };
        for name in named.iter().chain(hint.iter().map(|(name, _)| name)) {
            assert!(crate::problems::names().contains(name), "{key}: {name}");
        }
        assert!(replaces.is_none_or(|rival| declaration_of(rival).is_some()), "{key}");
        assert_eq!(absent.map(|text| shown(&(setting.parse)(text).unwrap())).as_deref(), *absent);
    }
}

#[test]
fn messages_below_the_command_name_declared_settings_and_no_flags() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut paths =
        ["", "-app", "-meta", "-net"].map(|end| crates.join(format!("bilevel{end}/src"))).to_vec();
    let mut mentions = 0;
    while let Some(path) = paths.pop() {
        paths.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
        let code = std::fs::read_to_string(&path).ok().filter(|_| !path.ends_with("tests.rs"));
        for line in code.iter().flat_map(|code| code.lines()).filter(|line| !line.contains("//")) {
            let has_word_after = |line: &str, mark| {
                line.split(mark).skip(1).any(|rest| rest.starts_with(char::is_lowercase))
            };
            assert!(!has_word_after(line, "--") && !has_word_after(&as_flags(line), "‹"), "{line}");
            mentions += line.matches('‹').count();
        }
    }
    assert!(mentions > 50);
    assert_eq!(as_flags("‹bonjour›, pass ‹skip_lines = 2›"), "‹bonjour›, pass --skip-lines 2");
}
