//! Numbers such as -99 or 999 that stand for a missing value. A code has the look of one, and lies apart at
//! an end of its column.

use itertools::Itertools;

/// Surveys use up to so many at one end, such as 97, 98 and 99.
const MOST_CODES: usize = 3;
/// With so many distinct values, a column is more than a short scale such as -1, 0, 1.
const ENDS: usize = 6;
/// A value that so many rows have is no stray measurement.
const REPEATED: usize = 3;
/// A gap tells only if so many values lie as close on its other side, or twice as many if
/// the sign does not tell too.
const NEIGHBOURS: usize = 8;
/// A value that is so many times the range of the rest beyond them is a code, as 32767 may be.
const FAR: f64 = 20.0;

/// `sorted` is a sample of the values. A label of 0 is never taken for a code.
pub(super) fn find(values: &[f64], sorted: &[f64], is_label: bool) -> Vec<f64> {
    let [low, high] = [-1.0, 1.0].map(|side| End::new(values, side));
    let mut codes = high.codes();
    // A scale may run from -2 to 2 without a middle.
    if low.outer.first().map(|own| own.0) != high.outer.first().map(|own| own.0) {
        codes.extend(low.codes());
    }
    codes.extend((!is_label && low.has_lone_zeros(sorted)).then_some(0.0));
    codes
}

/// One end of a column, mirrored if it is the low one, so that outward is always upward.
struct End<'a> {
    values: &'a [f64],
    side: f64,
    /// The outermost distinct values, from the outside in, each with its rows.
    outer: Vec<(f64, usize)>,
}

impl<'a> End<'a> {
    fn new(values: &'a [f64], side: f64) -> Self {
        let (mut ends, mut rows) = ([f64::NEG_INFINITY; ENDS], [0; ENDS]);
        for value in values.iter().map(|value| side * value) {
            // Which of them a value is cannot be foreseen, so it is held against all.
            let mut is_known = value < ends[ENDS - 1];
            for (end, rows) in ends.iter().zip(&mut rows) {
                *rows += usize::from(*end == value);
                is_known |= *end == value;
            }
            if !is_known {
                let at = ends.partition_point(|&end| end > value);
                ends.copy_within(at..ENDS - 1, at + 1);
                rows.copy_within(at..ENDS - 1, at + 1);
                (ends[at], rows[at]) = (value, 1);
            }
        }
        let outer = ends.into_iter().zip(rows).filter(|&(_, rows)| rows > 0).collect();
        Self { values, side, outer }
    }

    fn codes(&self) -> Vec<f64> {
        let is_code = |&(at, own): &(usize, &(f64, usize))| {
            own.0 > 0.0 && looks_like_a_code(self.side * own.0, at > 0)
        };
        let most = self.outer.iter().enumerate().take(MOST_CODES).take_while(is_code).count();
        let count = (1..=most)
            .rfind(|&count| self.lie_apart(count))
            .unwrap_or(self.is_a_far_spike().into());
        self.outer[..count].iter().map(|own| self.side * own.0).collect()
    }

    /// Whether many rows have one value, whatever its look, that dwarfs the range of the rest.
    fn is_a_far_spike(&self) -> bool {
        let &[(value, rows), (edge, _), ..] = &self.outer[..] else { return false };
        let least = || self.values.iter().map(|own| self.side * own).fold(edge, f64::min);
        self.outer.len() == ENDS
            && value > 0.0
            && rows >= REPEATED
            && value - edge > FAR * (edge - least())
    }

    /// Whether so many of the outermost values lie apart from the rest.
    fn lie_apart(&self, count: usize) -> bool {
        let (codes, rest) = self.outer.split_at(count);
        let code = codes[count - 1].0;
        let rows: usize = codes.iter().filter(|own| own.0 - code <= 2.0).map(|own| own.1).sum();
        let &[(edge, edge_rows), (next, next_rows), ..] = rest else {
            return code >= 99.0 && rows >= REPEATED;
        };
        let is_only_negative = self.side < 0.0 && edge <= 0.0;
        if code == 1.0 && edge == 0.0 {
            // Counts stop dead at 0, where a scale that goes on to -1 would thin out.
            let exceeds = |more: usize, fewer: usize| {
                more as f64 - fewer as f64 > 2.5 * ((more + fewer) as f64).sqrt()
            };
            let is_wall = edge_rows >= 2 * rows && exceeds(edge_rows, next_rows);
            let is_spike = exceeds(rows, edge_rows);
            let is_off_the_scale = next.fract() != 0.0 || next < -2.0;
            return count == 1
                && self.outer.len() == ENDS
                && (is_wall || is_spike || is_off_the_scale);
        } else if code == 1.0 && !is_only_negative {
            return false;
        } else if rows >= REPEATED && edge_rows == 1 && (is_only_negative || code >= 999.0) {
            return true;
        }
        let gap = code - edge;
        let inward =
            || self.values.iter().map(|value| self.side * value).filter(|&own| own <= edge);
        let (others, near) = (inward().count(), inward().filter(|&own| own >= edge - gap).count());
        let (steps, enough) = match is_only_negative {
            true if count == 1 => (2.0, others / 3),
            true => (3.5, others / 3),
            false if code >= 97.0 => (3.5, others - others / 10),
            false => (3.5, usize::MAX),
        };
        let neighbours = (others / 2).clamp(NEIGHBOURS, 2 * NEIGHBOURS);
        let neighbours = if is_only_negative { NEIGHBOURS } else { neighbours };
        gap >= steps * (edge - next) && near >= neighbours && (rows >= REPEATED || near >= enough)
    }

    /// Whether some zeros lie below measurements that come nowhere near zero, as a pressure does not.
    fn has_lone_zeros(&self, sorted: &[f64]) -> bool {
        let &[(0.0, zeros), (least, _), ..] = &self.outer[..] else { return false };
        let rest = &sorted[sorted.partition_point(|&value| value <= 0.0)..];
        // One or two may be the end of a tail, and many are what a part of the people have.
        let are_some = zeros >= REPEATED && (7 * zeros..=100 * zeros).contains(&self.values.len());
        are_some && rest.iter().dedup().count() >= 20 && {
            let (low, median) = (rest[rest.len() / 20], rest[rest.len() / 2]);
            -least >= 0.3 * median && low >= 0.55 * median
        }
    }
}

/// 88 and 98 are common measurements, so they count only `beside` another code.
fn looks_like_a_code(value: f64, beside: bool) -> bool {
    // Single precision holds 999.9 as 999.90002.
    let (size, single) = (value.abs(), value.abs() as f32);
    let digits = if f64::from(single) == size { single.to_string() } else { size.to_string() }
        .replace('.', "");
    let is_all = |text: &str, digit: char| text.chars().all(|own| own == digit);
    let (first, last) = digits.split_at(digits.len() - 1);
    let is_whole = value.fract() == 0.0;
    let is_variant = (is_all(first, '9') && "678".contains(last))
        || is_all(&digits, '7')
        || is_all(&digits, '8');
    (is_all(&digits, '9') && (is_whole || value.abs() > 99.0 || value < 0.0))
        || (is_whole && is_variant && (beside || !(0.0..100.0).contains(&value)))
        || (is_whole && value < 0.0 && (value > -10.0 || digits.trim_end_matches('0') == "1"))
}
