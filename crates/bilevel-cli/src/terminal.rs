//! Printing and the progress bar. Control characters in users' text never reach a terminal.

use std::io::{self, IsTerminal, Write};

use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

use crate::error::{Error, Result};

/// Prints to standard output. A reader that has gone away, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    write(|output| writeln!(output, "{}", text.split('\n').map(visible).format("\n")))
}

/// JSON, with the control characters that it would leave as they are in its own escapes.
pub(crate) fn json(value: &serde_json::Value) -> String {
    let show = |own: char| match own {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(own)),
        _ => own.into(),
    };
    format!("{value:#}").chars().map(show).collect()
}

/// A cell of CSV for standard output. A file or another program gets it as it is.
pub(crate) fn cells() -> impl Fn(String) -> String + Copy {
    let is_shown = io::stdout().is_terminal();
    move |text| if is_shown { visible(&text) } else { text }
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
