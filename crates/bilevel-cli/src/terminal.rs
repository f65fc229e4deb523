//! Printing and the progress bar. Control characters in users' text never reach a terminal.

use std::io::{self, IsTerminal, Write};

use bilevel_app::format::visible;
use bilevel_app::settings::as_flags;
use bilevel_app::{Error, Result, Watcher};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;

/// Prints to standard output. A reader that has gone away, such as `head`, is no error.
pub(crate) fn print(text: &str) -> Result<()> {
    let shown = text.split('\n').map(visible).join("\n") + "\n";
    write(|output| output.write_all(shown.as_bytes()))
}

/// JSON, with the control characters that it would leave as they are in its own escapes.
pub(crate) fn json(value: &serde_json::Value) -> String {
    let mut shown = String::new();
    for character in format!("{value:#}").chars() {
        match character {
            '\u{7f}'..='\u{9f}' => shown += &format!("\\u{:04x}", u32::from(character)),
            _ => shown.push(character),
        }
    }
    shown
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

/// Prints one line to standard error, with any settings in it spelled as flags.
pub(crate) fn note(text: &str) {
    // One write keeps the lines of several processes apart. There is nowhere to report its failure.
    let _ = io::stderr().write_all((visible(&as_flags(text)) + "\n").as_bytes());
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = String>) {
    warnings.into_iter().for_each(|warning| note(&format!("warning: {warning}")));
}

/// A bar on standard error, which is drawn only if that is a terminal.
pub(crate) fn progress_bar(length: u64, unit: &str) -> ProgressBar {
    let done = "{bar:30} {human_pos}/{human_len}";
    bar(length, &format!("{done} {unit}  {{elapsed}}  {{wide_msg}}"))
}

pub(crate) const DOWNLOADS: Watcher = Watcher {
    note,
    meter: |name, done, total, rest| {
        let progress =
            total.map_or("{decimal_bytes}", |_| "{bar:30} {decimal_bytes}/{decimal_total_bytes}");
        let bar = bar(total.unwrap_or(0), &format!("{progress}  {{elapsed}}  {name}"));
        Box::new(bar.with_position(done).wrap_read(rest))
    },
};

fn bar(length: u64, template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}
