//! What is declared of a setting. Its flag, key, keyword, help and rules all follow from that.

use std::any::Any;
use std::fmt::Display;
use std::num::ParseIntError;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;
use toml::{Table, Value};

pub struct Setting {
    /// Its key in a file and its keyword in Python. The flag has dashes for the underscores.
    pub key: &'static str,
    pub heading: &'static str,
    pub help: &'static str,
    /// What stands for its value in the help.
    pub value: &'static str,
    pub form: Form,
    /// From a flag's text to the value as a file has it.
    pub parse: fn(&str) -> Result<Value, String>,
    /// What it is in a saved run that lacks it, as those from before it existed do. It never changes.
    pub absent: Option<&'static str>,
    pub problems: Problems,
    /// What to say of one of the problems that refuse it.
    pub(crate) hint: Option<(&'static str, &'static str)>,
    /// The key that a file loses if a flag gives this one.
    pub(crate) replaces: Option<&'static str>,
    pub(crate) on_resume: OnResume,
    pub at_site: AtSite,
    pub in_comparison: InComparison,
}

/// How a flag takes its values.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Switch,
    One,
    /// A list, with the flag before each value. So it may start with a dash.
    Repeated,
    /// A list, which may have commas between its values.
    Commas,
    /// A list, which may have spaces between its values.
    Words,
    /// A table, with the flag before each `KEY=VALUE`.
    Assignments,
}

/// Those that a setting applies to. Each group lies within the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Problems {
    All,
    /// Those that read `data`.
    BuiltIn,
    /// Those that learn from a data set.
    Learning,
    /// Those of a linear model.
    Linear,
    Only(&'static [&'static str]),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnResume {
    /// A checkpoint with another value is refused.
    Fixed,
    /// Likewise, but by the library. It compares data and graph by their content, so files may move.
    CheckedByRun,
    MayChange,
    /// It is no part of a saved config.
    Unsaved,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AtSite {
    /// Only the federation file gives it, and the sites compare it.
    Shared,
    /// All must agree on it too, but raising a budget should not need a new file.
    Budget,
    /// The file may give it, and a site may change it.
    Adjustable,
    /// The file and a site may both give it, and the stricter counts.
    Tightened,
    /// Each site gives it for itself alone.
    Local,
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InComparison {
    Same,
    /// It may be a list. Runs are numbered and grouped by these ranks, so their order never changes.
    List(u8),
    Refused,
}

impl Setting {
    pub(super) const fn of<F: Field>(
        key: &'static str,
        heading: &'static str,
        help: &'static str,
    ) -> Self {
        Self {
            key,
            heading,
            help,
            value: "",
            form: F::FORM,
            parse: F::parse,
            absent: None,
            problems: Problems::All,
            hint: None,
            replaces: None,
            on_resume: OnResume::Fixed,
            at_site: AtSite::Shared,
            in_comparison: InComparison::Same,
        }
    }
}

/// The type of a setting. Its default stands for one that has not been given.
pub trait Field: Default + PartialEq {
    const FORM: Form;
    type Item: Any;

    fn parse(text: &str) -> Result<Value, String>;

    fn items(&mut self) -> &mut [Self::Item] {
        &mut []
    }

    fn is_absent(&self) -> bool {
        *self == Self::default()
    }
}

impl<T: FromStr<Err: Display> + Serialize + PartialEq + Any> Field for Option<T> {
    const FORM: Form = Form::One;
    type Item = T;

    fn parse(text: &str) -> Result<Value, String> {
        let is_whole = |cause: &dyn Any| cause.is::<ParseIntError>();
        let range = if "0".parse::<T>().is_ok() { "0 to 2^63 - 1" } else { "1" };
        let whole = || format!("expected a whole number from {range}, in digits alone");
        match text.parse::<T>() {
            Ok(path) if text.is_empty() && <dyn Any>::is::<PathBuf>(&path) => {
                Err("expected a path".to_owned())
            }
            Ok(value) => Value::try_from(value).map_err(|_| whole()),
            Err(cause) => Err(if is_whole(&cause) { whole() } else { cause.to_string() }),
        }
    }

    fn items(&mut self) -> &mut [T] {
        self.as_mut_slice()
    }
}

impl<T: FromStr<Err: Display> + Serialize + PartialEq + Any> Field for Vec<T> {
    const FORM: Form = Form::Repeated;
    type Item = T;

    fn parse(text: &str) -> Result<Value, String> {
        Option::<T>::parse(text)
    }

    fn items(&mut self) -> &mut [T] {
        self
    }
}

impl Field for bool {
    const FORM: Form = Form::Switch;
    type Item = ();

    fn parse(text: &str) -> Result<Value, String> {
        Option::<Self>::parse(text)
    }
}

impl Field for Table {
    const FORM: Form = Form::Assignments;
    type Item = ();

    fn parse(text: &str) -> Result<Value, String> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
        Ok(Self::from_iter([(key.trim().replace('-', "_"), typed(value))]).into())
    }
}

/// Text as the number or truth value that it spells, or else as a string.
pub fn typed(text: &str) -> Value {
    let text = text.trim();
    let number = text.parse().map(Value::Integer).ok().or(text.parse().map(Value::Float).ok());
    number.or(text.parse().map(Value::Boolean).ok()).unwrap_or_else(|| text.into())
}

/// A value as a flag would spell it.
pub(crate) fn shown(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) if (1e-6..1e9).contains(number) || *number == 0.0 => {
            number.to_string()
        }
        Value::Float(number) => format!("{number:e}"),
        other => other.to_string(),
    }
}

/// Makes the struct `Settings` and the list `SETTINGS`.
macro_rules! settings {
    ($($heading:literal {
        $($(#[doc = $help:literal])+ $key:ident: $type:ty $(= $default:literal)? { $($fact:ident: $value:expr),* })+
    })+) => {
        /// What is `None`, empty or false has not been given.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Settings {
            $($(#[serde(skip_serializing_if = "Field::is_absent")] pub $key: $type,)+)+
        }

        pub static SETTINGS: &[Setting] = &[$($(Setting {
            $($fact: $value,)*
            $(absent: Some($default),)?
            ..Setting::of::<$type>(stringify!($key), $heading, concat!($($help),+))
        },)+)+];

        impl Settings {
            $($($(pub fn $key(&self) -> <$type as Field>::Item {
                self.$key.clone().unwrap_or_else(|| $default.parse().expect("a test parses each default"))
            })?)+)+

            pub(crate) fn given(&self) -> impl Iterator<Item = &'static Setting> {
                let are_absent = [$($(self.$key.is_absent()),+),+];
                SETTINGS.iter().zip(are_absent).filter_map(|(setting, is_absent)| (!is_absent).then_some(setting))
            }

            /// Each value that has been given, with its key.
            pub(super) fn values(&mut self) -> Vec<(&'static str, &mut dyn std::any::Any)> {
                let mut values = Vec::new();
                $($(for item in self.$key.items() { values.push((stringify!($key), item as _)) })+)+
                values
            }
        }
    };
}
pub(super) use settings;
