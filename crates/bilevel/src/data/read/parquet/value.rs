//! From what Parquet stores to what the table's CSV would say.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use npyz::half::f16;
use parquet::data_type::{ByteArray, FixedLenByteArray, Int96};

use crate::data::read::calendar::{self, NANOS_PER_DAY};

/// What a column's stored values stand for.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Plain,
    Unsigned,
    Half,
    Uuid,
    /// With so many digits after the point.
    Decimal {
        scale: usize,
    },
    Date,
    /// In units of so many nanoseconds.
    Time {
        nanos: i64,
    },
    Moment {
        nanos: i64,
        is_utc: bool,
    },
}

pub(super) enum Value<'a> {
    Null,
    Float(f64),
    Integer(i128),
    /// With its exact digits.
    Decimal(f64, String),
    Text(Cow<'a, str>),
    Unreadable {
        shown: String,
        reason: &'static str,
    },
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Float(number) => number.fmt(formatter),
            Self::Integer(number) => number.fmt(formatter),
            Self::Decimal(_, text) | Self::Unreadable { shown: text, .. } => text.fmt(formatter),
            Self::Text(text) => text.trim().fmt(formatter),
        }
    }
}

pub(super) trait Stored {
    fn value(&self, kind: Kind) -> Value<'_>;
}

impl Stored for bool {
    fn value(&self, _: Kind) -> Value<'_> {
        Value::Text(if *self { "true" } else { "false" }.into())
    }
}

impl Stored for i32 {
    fn value(&self, kind: Kind) -> Value<'_> {
        match kind {
            Kind::Unsigned => Value::Integer(self.cast_unsigned().into()),
            _ => integer((*self).into(), kind),
        }
    }
}

impl Stored for i64 {
    fn value(&self, kind: Kind) -> Value<'_> {
        match kind {
            Kind::Unsigned => Value::Integer(self.cast_unsigned().into()),
            _ => integer((*self).into(), kind),
        }
    }
}

/// Spark's moments: the nanoseconds of a Julian day.
impl Stored for Int96 {
    fn value(&self, _: Kind) -> Value<'_> {
        const JULIAN_DAY_OF_1970: i128 = 2_440_588;
        let [low, high, day] = [0, 1, 2].map(|word| i128::from(self.data()[word]));
        let nanos = (day - JULIAN_DAY_OF_1970) * NANOS_PER_DAY + (high << 32) + low;
        Value::Text(calendar::moment(nanos).into())
    }
}

/// A narrow float stands for its shortest digits. Widened, 0.1 would differ from another site's 0.1.
impl Stored for f32 {
    fn value(&self, _: Kind) -> Value<'_> {
        float(format!("{self:e}").parse().unwrap_or(f64::NAN))
    }
}

impl Stored for f64 {
    fn value(&self, _: Kind) -> Value<'_> {
        float(*self)
    }
}

impl Stored for FixedLenByteArray {
    fn value(&self, kind: Kind) -> Value<'_> {
        ByteArray::value(self, kind)
    }
}

impl Stored for ByteArray {
    fn value(&self, kind: Kind) -> Value<'_> {
        let bytes = self.data();
        let unreadable = |reason| {
            let shown = bytes.escape_ascii().take(100).map(char::from).collect();
            Value::Unreadable { shown, reason }
        };
        match (kind, bytes) {
            (Kind::Half, &[low, high]) => half(f16::from_le_bytes([low, high])),
            (Kind::Uuid, _) if bytes.len() == 16 => {
                let hex = |part: Range<usize>| {
                    bytes[part].iter().map(|byte| format!("{byte:02x}")).join("")
                };
                Value::Text([0..4, 4..6, 6..8, 8..10, 10..16].map(hex).join("-").into())
            }
            (Kind::Decimal { scale }, _) => match big_endian(bytes) {
                Some(digits) => decimal(digits, scale),
                None => unreadable("is a decimal of over 38 digits; convert its column to floats"),
            },
            _ => match str::from_utf8(bytes) {
                Ok(text) => Value::Text(text.into()),
                Err(_) => unreadable("is not UTF-8; ‹ignore› a column of bytes"),
            },
        }
    }
}

fn float(number: f64) -> Value<'static> {
    if number.is_nan() { Value::Null } else { Value::Float(number) }
}

fn half(number: f16) -> Value<'static> {
    let mut rounded =
        (0..5).filter_map(|digits| format!("{:.digits$e}", number.to_f64()).parse().ok());
    float(rounded.find(|&short| f16::from_f64(short) == number).unwrap_or(number.to_f64()))
}

fn integer(number: i128, kind: Kind) -> Value<'static> {
    let text = match kind {
        Kind::Decimal { scale } => return decimal(number, scale),
        Kind::Date => calendar::date(number as i64),
        Kind::Time { nanos } => calendar::time(number * i128::from(nanos)),
        Kind::Moment { nanos, is_utc: false } => calendar::moment(number * i128::from(nanos)),
        Kind::Moment { nanos, is_utc: true } => {
            calendar::date_and_time(number * i128::from(nanos)) + "+00:00"
        }
        _ => return Value::Integer(number),
    };
    Value::Text(text.into())
}

/// Parsing its text rounds once, where a division would round twice.
fn decimal(digits: i128, scale: usize) -> Value<'static> {
    let sign = if digits < 0 { "-" } else { "" };
    let mut text = format!("{sign}{:0width$}", digits.unsigned_abs(), width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    Value::Decimal(text.parse().unwrap_or(f64::NAN), text)
}

/// In two's complement.
fn big_endian(bytes: &[u8]) -> Option<i128> {
    let sign = if bytes.first().is_some_and(|&first| first >= 0x80) { -1 } else { 0 };
    bytes.iter().try_fold(sign, |high: i128, &byte| Some(high.checked_mul(256)? + i128::from(byte)))
}
