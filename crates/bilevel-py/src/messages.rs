//! Errors, warnings and notes, with settings spelled as keywords.

use std::io::Write;

use bilevel::setting::Mention;
use bilevel_app::Watcher;
use bilevel_app::format::visible;
use bilevel_app::settings::respell;
use indicatif::{ProgressBar, ProgressFinish};
use pyo3::prelude::*;

/// Downloads and a site's log are all that the package prints by itself.
pub(crate) fn note(text: &str) {
    drop(writeln!(std::io::stderr(), "{}", visible(&as_keywords(text))));
}

pub(crate) const DOWNLOADS: Watcher = Watcher {
    note,
    meter: |_, done, total, rest| {
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        Box::new(bar.with_position(done).with_finish(ProgressFinish::AndClear).wrap_read(rest))
    },
};

pub(crate) fn as_keywords(message: impl ToString) -> String {
    respell(&message.to_string(), |Mention { name, value, .. }| match value {
        Some(word) if word.starts_with(char::is_alphabetic) => format!("{name}={word:?}"),
        Some(literal) => format!("{name}={literal}"),
        None => format!("`{name}`"),
    })
}

/// One of the package's own exceptions.
pub(crate) fn failure(message: impl ToString, is_bad_input: bool) -> PyErr {
    Python::attach(|py| {
        let (errors, arguments) =
            (py.import("bilevel._errors"), (as_keywords(message), is_bad_input));
        let made = errors.and_then(|errors| errors.call_method1("from_native", arguments));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub(crate) fn from_app(error: bilevel_app::Error) -> PyErr {
    failure(&error, error.is_bad_input())
}
