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
    match content(&mut io::stdout()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Write { path: "standard output".into(), cause })
        }
        _ => Ok(()),
    }
}

/// Prints one line to standard error. Control characters from users' text are shown as escapes.
pub(crate) fn note(text: &str) {
    let show = |character: char| {
        if character.is_control() {
            character.escape_default().to_string()
        } else {
            character.into()
        }
    };
    // There is nowhere to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{}", text.chars().map(show).collect::<String>());
}

/// Lines of a label and its text, with the texts aligned.
pub(crate) fn table(lines: &[(&str, String)]) -> String {
    let lines = lines.iter().map(|(label, text)| format!("{label:<17}{text}"));
    lines.collect::<Vec<_>>().join("\n")
}

/// Rows of cells in columns: the first two of text, and the rest of numbers.
pub(crate) fn grid(rows: &[Vec<String>]) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| {
            if column < 2 { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A bar on standard error, which is drawn only if that is a terminal.
pub(crate) fn progress_bar(length: u64, unit: &str) -> ProgressBar {
    let template =
        format!("{{bar:30}} {{human_pos}}/{{human_len}} {unit}  {{elapsed}}  {{wide_msg}}");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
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
