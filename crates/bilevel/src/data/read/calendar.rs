//! Dates and times as a CSV file has them.

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub(super) const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// The day that is so many after 1970-01-01.
pub(super) fn date(days: i64) -> String {
    const DAYS_OF_400_YEARS: i64 = 146_097;
    // In years that start in March, the leap day comes last.
    let since_march_of_0 = days + 719_468;
    let era = since_march_of_0.div_euclid(DAYS_OF_400_YEARS);
    let of_era = since_march_of_0.rem_euclid(DAYS_OF_400_YEARS);
    let year = (of_era - of_era / 1_460 + of_era / 36_524 - of_era / 146_096) / 365;
    let of_year = of_era - (365 * year + year / 4 - year / 100);
    let from_march = (5 * of_year + 2) / 153;
    let (month, day) = ((from_march + 2) % 12 + 1, of_year - (153 * from_march + 2) / 5 + 1);
    format!("{:04}-{month:02}-{day:02}", 400 * era + year + i64::from(month <= 2))
}

/// A time of day, or a duration. A fraction of a second has 3, 6 or 9 digits.
pub(super) fn time(nanos: i128) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let (seconds, fraction) = (nanos.abs() / NANOS_PER_SECOND, nanos.abs() % NANOS_PER_SECOND);
    let fraction = format!(".{fraction:09}");
    let fraction = fraction.trim_end_matches("000").trim_end_matches('.');
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3_600, seconds / 60 % 60, seconds % 60)
}

/// So long after the start of 1970.
pub(super) fn date_and_time(nanos: i128) -> String {
    let days = nanos.div_euclid(NANOS_PER_DAY) as i64;
    format!("{} {}", date(days), time(nanos.rem_euclid(NANOS_PER_DAY)))
}

/// Without its time if that is midnight, since pandas and Excel hold dates so.
pub(super) fn moment(nanos: i128) -> String {
    match nanos % NANOS_PER_DAY {
        0 => date((nanos / NANOS_PER_DAY) as i64),
        _ => date_and_time(nanos),
    }
}
