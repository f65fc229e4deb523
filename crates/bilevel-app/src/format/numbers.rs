//! Numbers as people read them.

use unit_prefix::NumberPrefix;

pub fn thousands(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        _ => format!("{},{:03}", thousands(count / 1_000), count % 1_000),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(count as u64), if count == 1 { "" } else { "s" })
}

pub fn bytes(count: u64) -> String {
    match NumberPrefix::decimal(count as f64) {
        NumberPrefix::Standalone(count) => format!("{count} B"),
        NumberPrefix::Prefixed(prefix, count) => format!("{count:.2} {prefix}B"),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// The value to this many significant digits, with an exponent if it is very large or small.
pub fn significant(value: f64, digits: usize) -> String {
    match value.abs().log10().floor() {
        _ if value == 0.0 => "0".to_owned(),
        power @ -3.0..=5.0 => {
            format!("{value:.0$}", (digits as f64 - 1.0 - power).max(0.0) as usize)
        }
        _ => format!("{value:.0$e}", digits - 1),
    }
}
