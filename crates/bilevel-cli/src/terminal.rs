//! Printing, the progress bar and signals.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::error::{Error, FAILURE, Result};

/// Prints to standard output. A reader that has gone away, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    write(|output| writeln!(output, "{text}"))
}

pub(crate) fn write(content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    is_still_read(content(&mut io::stdout())).map(drop)
}

/// What became of a write to standard output.
pub(crate) fn is_still_read(written: io::Result<()>) -> Result<bool> {
    match written {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Write { path: "standard output".into(), cause })
        }
        _ => Ok(written.is_ok()),
    }
}

/// Prints one line to standard error.
pub(crate) fn note(text: &str) {
    // One write keeps the lines of several processes apart. There is nowhere to report its failure.
    let _ = io::stderr().write_all((visible(text) + "\n").as_bytes());
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = String>) {
    warnings.into_iter().for_each(|warning| note(&format!("warning: {warning}")));
}

/// Control characters from users' text are shown as escapes.
fn visible(text: &str) -> String {
    let show =
        |own: char| if own.is_control() { own.escape_default().to_string() } else { own.into() };
    text.chars().map(show).collect()
}

/// Lines of a label and its text, with the texts aligned.
pub(crate) fn table(lines: &[(&str, String)]) -> String {
    let lines = lines.iter().map(|(label, text)| format!("{label:<19}{}", visible(text)));
    lines.collect::<Vec<_>>().join("\n")
}

/// Rows of cells in columns: the first two of text, and the rest of numbers.
pub(crate) fn grid(rows: &[Vec<String>]) -> String {
    const WIDEST: usize = 120;
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST)
    };
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < 2 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        visible(&cells.collect::<Vec<_>>().join("  "))
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A bar on standard error, which is drawn only if that is a terminal.
pub(crate) fn progress_bar(length: u64, unit: &str) -> ProgressBar {
    bar(
        length,
        &format!("{{bar:30}} {{human_pos}}/{{human_len}} {unit}  {{elapsed}}  {{wide_msg}}"),
    )
}

pub(crate) fn download_bar(bytes: Option<u64>, name: &str) -> ProgressBar {
    let progress = if bytes.is_some() {
        "{bar:30} {decimal_bytes}/{decimal_total_bytes}"
    } else {
        "{decimal_bytes}"
    };
    bar(bytes.unwrap_or(0), &format!("{progress}  {{elapsed}}  {name}"))
}

fn bar(length: u64, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}

/// A flag that SIGINT and SIGTERM raise. A second signal ends the process at once.
pub(crate) fn watch_signals() -> Result<Arc<AtomicBool>> {
    let raised = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(
            signal,
            FAILURE.into(),
            Arc::clone(&raised),
        )
        .map_err(Error::Signals)?;
        signal_hook::flag::register(signal, Arc::clone(&raised)).map_err(Error::Signals)?;
    }
    Ok(raised)
}
