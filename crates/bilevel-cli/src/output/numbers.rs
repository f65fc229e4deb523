//! Numbers as people read them.

use indicatif::HumanCount;

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count as u64), if count == 1 { "" } else { "s" })
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// The value to this many significant digits, with an exponent if it is very large or small.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    match value.abs().log10().floor() {
        _ if value == 0.0 => "0".to_owned(),
        power @ -3.0..=5.0 => {
            format!("{value:.0$}", (digits as f64 - 1.0 - power).max(0.0) as usize)
        }
        _ => format!("{value:.0$e}", digits - 1),
    }
}
