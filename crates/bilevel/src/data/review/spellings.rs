//! One category under several names. All agents know the names and their total counts already.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::data::Notice;
use crate::data::table::folded;

/// Among more names than this, one begins another by chance.
const MOST_NAMES: usize = 12;
/// A site with more categories of its own than this has its own wards or doctors.
const MOST_OWN: usize = 4;
/// A site lacks categories only if it would have had so many rows of them.
const TELLING_ROWS: f64 = 10.0;

/// The rows of each category.
pub(in crate::data) type Counts = BTreeMap<String, f64>;

/// `sites` are the hosted ones, with their own rows of the column.
pub(in crate::data) fn review<'a>(
    column: &str,
    names: &[String],
    all: &Counts,
    sites: impl Iterator<Item = (&'a str, &'a Counts)>,
) -> Option<Notice> {
    let (column, groups) = (column.to_owned(), alike(names));
    if !groups.is_empty() {
        return Some(Notice::Spellings { column, groups });
    }
    lookalikes(&column, names).or_else(|| {
        let apart = sites.filter_map(|(site, own)| Some((site, own, foreign(own, all)?)));
        let (site, own, (_, others)) = apart.min_by(|a, b| b.2.0.total_cmp(&a.2.0))?;
        let (rows, own) = (site.to_owned(), own.keys().cloned().collect());
        Some(Notice::OwnCategories { rows, column, own, others })
    })
}

fn lookalikes(column: &str, names: &[String]) -> Option<Notice> {
    let mut seen = HashMap::new();
    names.iter().find_map(|name| {
        let values = [seen.insert(plain(name), name)?.clone(), name.clone()];
        Some(Notice::Lookalikes { column: column.to_owned(), values })
    })
}

/// A hyphen between letters tells nothing apart, though one in "A-" or "1-2" does.
fn plain(name: &str) -> String {
    let name = folded(name);
    let is_of_words =
        name.split('-').all(|part| !part.is_empty() && part.chars().all(char::is_alphabetic));
    if is_of_words { name.replace('-', "") } else { name }
}

/// Each word with its abbreviations and other spellings, the word first. There are none unless
/// abbreviations are among them, and more than chance would give.
fn alike(names: &[String]) -> Vec<Vec<String>> {
    let forms = names.iter().map(|name| plain(name)).unique().take(MOST_NAMES + 1).collect_vec();
    if forms.len() > MOST_NAMES {
        return Vec::new();
    }
    let word_of = |form: &String| {
        let longest = forms.iter().filter(|word| abbreviates(form, word));
        let words = longest.filter(|word| !forms.iter().any(|other| abbreviates(word, other)));
        words.exactly_one().ok().unwrap_or(form).clone()
    };
    let abbreviated =
        forms.iter().filter(|form| word_of(form) != **form).map(word_of).unique().count();
    if abbreviated == 0 || (abbreviated == 1 && forms.len() > 3) {
        return Vec::new();
    }
    let groups = names.iter().cloned().into_group_map_by(|name| word_of(&plain(name)));
    let longest_first = |names: Vec<String>| {
        names.into_iter().rev().sorted_by_key(|name| std::cmp::Reverse(name.len())).collect_vec()
    };
    groups.into_values().filter(|names| names.len() > 1).map(longest_first).sorted().collect()
}

/// As "m" does "male", but not "no" "normal", "a" "ab", or "i" "iii".
fn abbreviates(short: &str, word: &str) -> bool {
    let is_numeral =
        word.trim_end_matches(['a', 'b', 'c']).chars().all(|letter| "ivx".contains(letter));
    short.chars().count() <= 3
        && !["", "no", "non", "not", "low"].contains(&short)
        && word.starts_with(short)
        && (word.len() >= short.len() + 2 || word == "no" && short == "n")
        && word.chars().all(char::is_alphabetic)
        && !is_numeral
}

/// The categories that a site lacks though much of the others' rows have them, and that share, if they
/// could be its own under other names.
fn foreign(own: &Counts, all: &Counts) -> Option<(f64, Vec<String>)> {
    if !(2..=MOST_OWN).contains(&own.len()) || !(2 * own.len()..=3 * own.len()).contains(&all.len())
    {
        return None;
    }
    let lacked = || all.iter().filter(|(name, _)| !own.contains_key(*name));
    let (own_rows, rows) = (own.values().sum::<f64>(), all.values().sum::<f64>());
    let share = lacked().map(|(_, rows)| rows).sum::<f64>() / (rows - own_rows);
    // Sites that share a spelling make two camps. Any more must all differ from this one.
    let least = if all.len() == 2 * own.len() { 0.45 } else { 0.999 };
    (share >= least && share * own_rows >= TELLING_ROWS)
        .then(|| (share, lacked().map(|(name, _)| name.clone()).collect()))
}
