//! The methods. Each is one file: its settings, its state and its recursion.
//!
//! Every agent holds its own x, y and v, and computes three directions from its own losses:
//!
//! ```text
//! gy = grad_y l        gv = H v - grad_y f        gx = grad_x f - J v
//! ```
//!
//! When the means of gy and gv vanish, the mean of gx is the gradient of Phi. `W a` is one exchange
//! with the neighbours.

mod adasdbo;
mod oracle;
mod settings;
mod triple;

pub use adasdbo::AdaSdbo;
pub(crate) use oracle::Oracle;
pub(crate) use triple::Triple;

use crate::{Network, Result};

/// Declares the solvers, each with its name and the type of its settings.
macro_rules! solvers {
    ($($variant:ident = $name:literal,)+) => {
        /// A method with its settings.
        ///
        /// ```
        /// use bilevel::solver::{AdaSdbo, Solver};
        ///
        /// let mut settings = AdaSdbo::default();
        /// settings.gamma = 0.5.try_into()?;
        /// let by_name = "adasdbo".parse::<Solver>()?.with("gamma", 0.5)?;
        /// assert_eq!(by_name, Solver::from(settings));
        /// # Ok::<(), bilevel::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum Solver {
            $(#[doc = concat!("`", $name, "`")] $variant($variant),)+
        }

        $(impl From<$variant> for Solver {
            fn from(settings: $variant) -> Self {
                Self::$variant(settings)
            }
        })+

        impl Solver {
            /// The names of all solvers.
            pub const NAMES: &'static [&'static str] = &[$($name),+];

            /// The name that it is chosen by.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)+
                }
            }

            /// The solver with one setting changed, by its name.
            pub fn with(self, key: &str, value: impl serde::Serialize) -> Result<Self, crate::SettingError> {
                match self {
                    $(Self::$variant(own) => settings::change(&own, $name, key, value).map(Self::$variant),)+
                }
            }

            /// Its settings by name, as [`with`](Self::with) takes them.
            pub fn settings(&self) -> impl serde::Serialize + use<> {
                match self {
                    $(Self::$variant(own) => settings::table(own),)+
                }
            }

            pub(crate) fn method(&self) -> &dyn Method {
                match self {
                    $(Self::$variant(own) => own,)+
                }
            }
        }

        impl std::str::FromStr for Solver {
            type Err = crate::SettingError;

            /// The named solver with its default settings.
            fn from_str(name: &str) -> Result<Self, Self::Err> {
                match name {
                    $($name => Ok($variant::default().into()),)+
                    _ => Err(crate::SettingError::unknown("solver", name, Self::NAMES)),
                }
            }
        }
    };
}

solvers! {
    AdaSdbo = "adasdbo",
}

impl Default for Solver {
    fn default() -> Self {
        AdaSdbo::default().into()
    }
}

/// A solver's settings, from which its recursion starts.
pub(crate) trait Method {
    fn start(&self, at: Triple, network: &Network) -> Result<Box<dyn Recursion>>;
}

/// A solver's state. It sees no data, transport, clock or budget, so a run can always be continued.
pub(crate) trait Recursion: Send {
    /// One iteration, which makes at least one round.
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()>;

    /// The hosted agents' current x, y and v.
    fn iterate(&self) -> &Triple;
}
