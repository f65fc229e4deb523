//! Values of settings that cannot be invalid once built, and their text forms.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A setting that is unknown, out of range or at odds with another.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum SettingError {
    #[error("unknown {what} {name:?}; the choices are {}", choices.join(", "))]
    Unknown { what: String, name: String, choices: Vec<String> },
    #[error("expected {expected}, got {value}")]
    OutOfRange { value: String, expected: &'static str },
    #[error("{key} = {value} is not valid: {reason}")]
    Invalid { key: String, value: String, reason: String },
    #[error("{setting} cannot be used {context}")]
    Conflict { setting: String, context: String },
    #[error("{count} {what} is past the limit of {limit}")]
    PastLimit { what: &'static str, count: usize, limit: usize },
    #[error(
        "too little memory for {what}: that takes {} more, and {limit} leaves {}",
        size(*needed),
        size(*available)
    )]
    OutOfMemory { what: String, needed: u64, available: u64, limit: &'static str },
}

impl SettingError {
    pub(crate) fn unknown(what: &str, name: &str, choices: &[&str]) -> Self {
        let choices = choices.iter().map(|&choice| choice.to_owned()).collect();
        Self::Unknown { what: what.to_owned(), name: name.to_owned(), choices }
    }

    pub(crate) fn out_of_range(value: impl fmt::Display, expected: &'static str) -> Self {
        Self::OutOfRange { value: value.to_string(), expected }
    }

    pub(crate) fn conflict(setting: impl Into<String>, context: impl Into<String>) -> Self {
        Self::Conflict { setting: setting.into(), context: context.into() }
    }
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..1_000_000_000 => format!("{} MB", bytes / 1_000_000),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}

/// A setting that a message speaks of. Messages write it as `‹name›` or `‹name = value›`, so that
/// a front end can spell it as a flag or as a keyword.
///
/// ```
/// use bilevel::setting::Mention;
///
/// let as_flag = |mention: Mention<'_>| Some(format!("--{} {}", mention.name, mention.value?));
/// assert_eq!(Mention::respell("pass ‹header = no›", as_flag), "pass --header no");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mention<'a> {
    /// Its key in a config file.
    pub name: &'a str,
    /// A word, a number, or a user's text in double quotes.
    pub value: Option<&'a str>,
}

impl Mention<'_> {
    /// The message, with what `spell` gives for each setting. On `None` the text stays as it is.
    pub fn respell(message: &str, spell: impl Fn(Mention<'_>) -> Option<String>) -> String {
        let mut parts = message.split('‹');
        let start = parts.next().unwrap_or_default().to_owned();
        let respelled = |part: &str| {
            let (text, rest) = part.split_once('›')?;
            let (name, value) = text.split_once(" = ").unzip();
            Some(spell(Mention { name: name.unwrap_or(text), value })? + rest)
        };
        parts.fold(start, |done, part| done + &respelled(part).unwrap_or(format!("‹{part}")))
    }
}

/// Defines a number that is checked against a range when it is built, parsed or deserialized.
macro_rules! checked_number {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $accepts:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
        #[serde(try_from = "f64")]
        pub struct $name(pub(crate) f64);

        impl $name {
            /// Checks the range.
            pub fn new(value: f64) -> Result<Self, SettingError> {
                let accepts: fn(f64) -> bool = $accepts;
                if accepts(value) { Ok(Self(value)) } else { Err(SettingError::out_of_range(value, $expected)) }
            }

            /// The number itself.
            pub fn get(self) -> f64 {
                self.0
            }
        }

        impl TryFrom<f64> for $name {
            type Error = SettingError;

            fn try_from(value: f64) -> Result<Self, SettingError> {
                Self::new(value)
            }
        }

        impl FromStr for $name {
            type Err = SettingError;

            fn from_str(text: &str) -> Result<Self, SettingError> {
                let value = text.trim().parse();
                Self::new(value.map_err(|_| SettingError::out_of_range(format!("{text:?}"), $expected))?)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

checked_number! {
    /// A finite number.
    Finite, "a finite number", f64::is_finite
}
checked_number! {
    /// A finite number above zero, such as a step size.
    Positive, "a positive number", |value| value > 0.0 && value.is_finite()
}
checked_number! {
    /// A finite number that is zero or more.
    NonNegative, "a number that is 0 or more", |value| value >= 0.0 && value.is_finite()
}
checked_number! {
    /// A number from 0 to 1, both included.
    Fraction, "a number from 0 to 1", |value| (0.0..=1.0).contains(&value)
}
checked_number! {
    /// A number above 0 and at most 1, such as the weight of the newest term in an average.
    Weight, "a number above 0 and at most 1", |value| value > 0.0 && value <= 1.0
}
checked_number! {
    /// The radius of a ball: above zero, and infinite for no ball at all.
    Radius, "a positive number or inf", |value| value > 0.0
}

/// The length of an inner loop. A run stops only between iterations, so this is at most 10,000.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Steps(pub(crate) u16);

impl Steps {
    /// Checks the range.
    pub fn new(count: usize) -> Result<Self, SettingError> {
        i64::try_from(count).unwrap_or(i64::MAX).try_into()
    }

    /// The number itself.
    pub fn get(self) -> usize {
        self.0.into()
    }
}

impl TryFrom<i64> for Steps {
    type Error = SettingError;

    fn try_from(count: i64) -> Result<Self, SettingError> {
        match count {
            1..=10_000 => Ok(Self(count as u16)),
            _ => Err(SettingError::out_of_range(count, "a whole number from 1 to 10000")),
        }
    }
}

/// Gives a type the serialized form of its `Display` and `FromStr`, so that files read like flags.
macro_rules! serde_as_text {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Defines an enum whose variants are chosen by name.
macro_rules! named_choices {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$note:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$note])* $variant,)+
        }

        impl std::str::FromStr for $name {
            type Err = $crate::SettingError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $($text => Ok(Self::$variant),)+
                    _ => Err($crate::SettingError::unknown($what, text, &[$($text),+])),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(match self {
                    $(Self::$variant => $text,)+
                })
            }
        }

        $crate::setting::serde_as_text!($name);
    };
}
pub(crate) use named_choices;

/// How many rows each agent reads in one call, for training and for validation each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "toml::Value")]
#[non_exhaustive]
pub enum Batch {
    /// All of the agent's rows.
    Full,
    /// This many, drawn without replacement; all of them if the agent has no more.
    Rows(NonZeroUsize),
}

impl Batch {
    /// The number of rows drawn from `available`.
    pub fn of(self, available: usize) -> usize {
        match self {
            Self::Full => available,
            Self::Rows(rows) => rows.get().min(available),
        }
    }
}

impl FromStr for Batch {
    type Err = SettingError;

    fn from_str(text: &str) -> Result<Self, SettingError> {
        if text == "full" {
            return Ok(Self::Full);
        }
        let expected = "a positive number of rows or \"full\"";
        text.parse().map(Self::Rows).map_err(|_| SettingError::out_of_range(text, expected))
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Full => formatter.pad("full"),
            Self::Rows(rows) => rows.fmt(formatter),
        }
    }
}

impl TryFrom<toml::Value> for Batch {
    type Error = SettingError;

    fn try_from(value: toml::Value) -> Result<Self, SettingError> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<Batch> for toml::Value {
    fn from(batch: Batch) -> Self {
        match batch {
            Batch::Rows(rows) => Self::Integer(rows.get().try_into().unwrap_or(i64::MAX)),
            Batch::Full => Self::from("full"),
        }
    }
}
