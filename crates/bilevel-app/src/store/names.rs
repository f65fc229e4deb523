//! The files of a folder of results, and how they are told from a user's own of the same names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use bilevel::Solver;
use bilevel::checkpoint::parse_name;
use toml::Table;

use crate::toml_file::{MAX_CONFIG_BYTES, read_text};

pub(crate) const CONFIG: &str = "config.toml";
pub(crate) const FEDERATION: &str = "federation.toml";
/// It outlasts a site's runs, so it is none of the [`RESULT_FILES`].
pub(crate) const SENT: &str = "sent.csv";
pub(crate) const HISTORY: &str = "history.csv";
pub(crate) const SUSPECTS: &str = "suspects.csv";
pub(crate) const SITES: &str = "site_scores.csv";
pub(crate) const FEATURES: &str = "feature_weights.csv";
pub(crate) const TERMS: &str = "terms.csv";
pub(crate) const CURVES: &str = "curves.csv";
pub(crate) const SITE_EFFECTS: &str = "site_effects.csv";
pub(crate) const EFFECTS: &str = "effects.csv";
pub(crate) const PERFORMANCE: &str = "performance.csv";
pub(crate) const WORTH: &str = "worth.csv";
pub(crate) const CALIBRATION: &str = "calibration.csv";
pub(crate) const ROC: &str = "roc.csv";
pub(crate) const CONFUSION: &str = "confusion.csv";
pub(crate) const STUDY_FILES: [&str; 6] =
    [EFFECTS, PERFORMANCE, WORTH, CALIBRATION, ROC, CONFUSION];
pub(crate) const MODEL: &str = "model.safetensors";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const RESULTS: &str = "results.csv";
pub(crate) const SUMMARY: &str = "summary.json";

pub(crate) const CHECKPOINTS: &str = "checkpoints";
pub(crate) const FIGURES: &str = "figures";
pub(crate) const FINISHED: &str = "finished";
pub(super) const SUBFOLDERS: [&str; 3] = [CHECKPOINTS, FIGURES, FINISHED];

/// How every figure starts.
pub(crate) const FIGURE_OPENING: &str = r#"<svg class="bilevel-figure" "#;
const MARKED_BYTES: u64 = 512;

/// What a run or a comparison writes beside its settings. Every release puts one of the marks into
/// the file's first bytes.
pub(super) const RESULT_FILES: [(&str, &[&str]); 17] = [
    (SUMMARY, &[r#""bilevel_version":"#]),
    (MODEL, &[r#"{"__metadata__":{"bilevel":"#]),
    (SUSPECTS, &["agent,rank,source,"]),
    (SITES, &["agent,site,train_rows,", "agent,train_rows,"]),
    (FEATURES, &["feature,penalty,weight"]),
    (TERMS, &["term,kind,penalty,"]),
    (CURVES, &["column,value,category,"]),
    (SITE_EFFECTS, &["site,column,category,"]),
    (EFFECTS, &["term,reference,class,estimate,"]),
    (PERFORMANCE, &["held_out,site,rows,measure,estimate,"]),
    (WORTH, &["held_out,site,rows,measure,joint,"]),
    (CALIBRATION, &["held_out,site,rows,predicted,"]),
    (ROC, &["held_out,site,threshold,"]),
    (CONFUSION, &["held_out,site,class,"]),
    (HISTORY, &["rounds,iterations,bytes_sent,"]),
    (RESULTS, &["run,solver,seed,topology,"]),
    (REPORT, &["<title>bilevel "]),
];

pub(crate) fn run_file(index: usize) -> String {
    format!("{FINISHED}/run-{index}.toml")
}

/// Whether a run would go on from this file, which is then no result of it.
pub(super) fn is_progress(name: &str) -> bool {
    matches!(name.split_once('/'), Some((CHECKPOINTS | FINISHED, _)))
}

/// The names of the files in a folder and its [`SUBFOLDERS`]. A link to a folder is not entered.
pub(super) fn files(folder: &Path) -> Vec<String> {
    let within = |subfolder: &str| {
        let entries = fs::read_dir(folder.join(subfolder)).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_dir()));
        let names = files.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| !name.starts_with('.')).collect::<Vec<_>>()
    };
    let subfolders = SUBFOLDERS.into_iter().filter(|name| !folder.join(name).is_symlink());
    let nested = subfolders
        .flat_map(|name| within(name).into_iter().map(move |file| format!("{name}/{file}")));
    within("").into_iter().chain(nested).collect()
}

/// Whether a run or a comparison wrote the file of this name. Nothing else is ever removed.
pub(super) fn is_own(folder: &Path, name: &str) -> bool {
    let path = folder.join(name);
    let has = |marks: &[&str]| !path.is_symlink() && has_mark(&path, marks);
    match name.split_once('/') {
        None if name == CONFIG => as_written(&path).is_some_and(|keys| keys.contains_key("solver")),
        None if name == FEDERATION => as_written(&path).is_some_and(|table| is_of_a_demo(&table)),
        None => RESULT_FILES.iter().any(|(result, marks)| *result == name && has(marks)),
        Some((subfolder, file)) => {
            let is_within = !file.contains(['/', '\\']) && !folder.join(subfolder).is_symlink();
            is_within
                && match subfolder {
                    CHECKPOINTS => parse_name(&path).is_some(),
                    FIGURES => is_figure(file) && has(&[FIGURE_OPENING]),
                    FINISHED => is_run_file(file) && has(&["\nfingerprint = "]),
                    _ => false,
                }
        }
    }
}

pub(super) fn own_files(folder: &Path) -> impl Iterator<Item = String> {
    files(folder).into_iter().filter(|name| name != FEDERATION && is_own(folder, name))
}

/// A user's copy of a figure has the same first bytes, so the whole name must be one that reports use.
pub(crate) fn is_figure(name: &str) -> bool {
    const SCORES: [&str; 9] = [
        "phi",
        "hypergradient-norm",
        "test-accuracy",
        "test-rmse",
        "test-deviance",
        "test-concordance",
        "validation-loss",
        "consensus-error",
        "cleaning-auc",
    ];
    const COSTS: [&str; 5] = ["rounds", "bytes-sent", "rows-read", "seconds", "step-size"];
    let is_setting = |key: &str| {
        let solvers = Solver::NAMES.iter().filter_map(|name| name.parse::<Solver>().ok());
        solvers.flat_map(|solver| solver.setting_names()).any(|name| name.replace('_', "-") == key)
    };
    let is_hashed = |part: &str| {
        part.strip_prefix("own-")
            .is_some_and(|hash| hash.len() == 16 && u64::from_str_radix(hash, 16).is_ok())
    };
    // Each section of a comparison puts its number in front.
    let numbered = name.split_once('-').filter(|(number, _)| number.parse::<usize>().is_ok());
    let stem = numbered.map_or(name, |(_, rest)| rest).strip_suffix(".svg").unwrap_or_default();
    match stem.split_once("-by-") {
        Some((score, key)) => {
            (SCORES.contains(&score) || is_hashed(score))
                && (COSTS.contains(&key) || is_setting(key) || is_hashed(key))
        }
        None => {
            let is_numbered = stem.split_once('-').is_some_and(|(kind, number)| {
                ["curve", "forest"].contains(&kind) && number.parse::<usize>().is_ok()
            });
            is_numbered
                || ["graph", "penalties", "calibration", "calibration-at-sites", "roc"]
                    .contains(&stem)
        }
    }
}

fn is_run_file(name: &str) -> bool {
    let number = name.strip_prefix("run-").and_then(|rest| rest.strip_suffix(".toml"));
    number.is_some_and(|number| number.parse::<usize>().is_ok())
}

fn has_mark(path: &Path, marks: &[&str]) -> bool {
    let mut start = Vec::new();
    let read = |file: File| file.take(MARKED_BYTES).read_to_end(&mut start);
    path.is_file()
        && File::open(path).and_then(read).is_ok()
        && marks.iter().any(|mark| String::from_utf8_lossy(&start).contains(mark))
}

/// The file's table, if it has a version, and no comment or layout that somebody has given it.
fn as_written(path: &Path) -> Option<Table> {
    let is_plain = path.is_file() && !path.is_symlink();
    let text = is_plain.then(|| read_text(path, MAX_CONFIG_BYTES).ok())??;
    let table: Table = text.parse().ok().filter(|_| text.starts_with("format_version = "))?;
    (toml::to_string(&table).ok()? == text).then_some(table)
}

fn is_of_a_demo(federation: &Table) -> bool {
    let first = || federation.get("site")?.get(0)?.get("address")?.as_str();
    first().is_some_and(|address| address.starts_with("127.0.0.1:"))
}

/// Frees a name, or a subfolder's, of whatever no run wrote. Returns what to tell the user of that.
pub(super) fn set_aside(folder: &Path, name: &str) -> io::Result<Option<String>> {
    let path = folder.join(name);
    let is_in_the_way =
        path.symlink_metadata().is_ok_and(|found| match SUBFOLDERS.contains(&name) {
            true => !found.is_dir(),
            false => !is_own(folder, name),
        });
    is_in_the_way.then(|| keep_under_another_name(&path)).transpose()
}

pub(super) fn keep_under_another_name(path: &Path) -> io::Result<String> {
    let ending = path.extension().map_or(String::new(), |ending| format!(".{}", ending.display()));
    let names = (1_u64..).map(|number| path.with_extension(format!("kept-{number}{ending}")));
    let kept = { names }.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
    fs::rename(path, &kept)?;
    let (path, kept) = (path.display(), kept.display());
    Ok(format!("{path} is not as a run writes it, so it is kept as {kept}"))
}
