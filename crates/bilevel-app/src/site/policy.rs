//! A site's policy, from its own flags and the federation's file, which can only tighten it.

use bilevel::data::{Allow, Policy};

use crate::error::{Error, Result};
use crate::settings::Settings;

/// The site's settings, in which each guard is the stricter of the two.
pub(super) fn combine(
    shared: &Settings,
    own: &Settings,
    is_of_version_1: bool,
) -> Result<Settings> {
    let (mut settings, usual) = (shared.clone().overridden_by(own)?, Policy::default());
    let stricter = |shared: Option<usize>, own: Option<usize>, usual: usize| {
        shared
            .map(|least| if own.is_some() || is_of_version_1 { least } else { least.max(usual) })
            .max(own)
    };
    settings.min_rows = stricter(shared.min_rows, own.min_rows, usual.min_rows);
    settings.min_count = stricter(shared.min_count, own.min_count, usual.min_count);
    settings.ignore = [&shared.ignore[..], &own_ignore(shared, own)].concat();
    if !shared.columns.is_empty() && !own.columns.is_empty() {
        let plain = |list: &[String]| {
            Vec::from_iter(
                list.iter()
                    .flat_map(|names| names.split(','))
                    .map(|name| name.trim().to_lowercase()),
            )
        };
        let offered = plain(&shared.columns);
        settings.columns.retain(|name| {
            plain(std::slice::from_ref(name)).iter().all(|part| offered.contains(part))
        });
        if settings.columns.is_empty() {
            return Err(Error::NoCommonColumn { shared: shared.columns.join(", ") });
        }
    }
    Ok(settings)
}

fn own_ignore(shared: &Settings, own: &Settings) -> Vec<String> {
    own.ignore.iter().filter(|column| !shared.ignore.contains(column)).cloned().collect()
}

/// `settings` are the [combined](combine) ones.
pub(super) fn of(
    settings: &Settings,
    shared: &Settings,
    own: &Settings,
    is_of_version_1: bool,
) -> Policy {
    let mut policy = settings.to_policy();
    (policy.own_ignore, policy.has_header) = (own_ignore(shared, own), own.to_policy().has_header);
    if is_of_version_1 {
        // Such a file has always run. Only a minimum that someone has asked for may stop it.
        policy.min_count = settings.min_count.unwrap_or(1);
        if settings.min_rows.or(settings.min_count).is_none() {
            policy.allowed.push(Allow::WarnOnly);
        } else {
            policy.min_rows = settings.min_rows.unwrap_or(1);
        }
        policy.allowed.push(Allow::SmallTotals);
    }
    policy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_tightens_a_policy_and_never_loosens_it() {
        let asking = |min_count| Settings { min_count, ..Settings::default() };
        for (in_file, flag, [of_version_1, later]) in [
            (None, None, [1, 5]),
            (Some(2), None, [2, 5]),
            (Some(8), None, [8, 8]),
            (None, Some(2), [2, 2]),
            (Some(3), Some(2), [3, 3]),
            (Some(3), Some(9), [9, 9]),
        ] {
            let (shared, own) = (asking(in_file), asking(flag));
            let least = |is_old| {
                of(&combine(&shared, &own, is_old).unwrap(), &shared, &own, is_old).min_count
            };
            assert_eq!([true, false].map(least), [of_version_1, later]);
        }
        let listing = |names: &str| Settings {
            columns: names.split(' ').map(String::from).collect(),
            ..Settings::default()
        };
        assert_eq!(combine(&listing("a,B d"), &listing("b c"), false).unwrap().columns, ["b"]);
        assert!(combine(&listing("a"), &listing("b"), false).is_err());
    }
}
