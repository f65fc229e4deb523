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

mod account;
mod adasdbo;
mod adasdbo_gt;
mod auto;
mod centred;
pub(crate) mod curving;
mod d_soba;
mod dbo;
mod diffusion;
mod evidence;
pub(crate) mod exact;
mod lbfgs;
mod ma_dsbo;
mod mdbo;
mod nested;
mod newton;
mod nonconvex;
mod oracle;
mod outer;
mod own;
mod penalties;
mod personal;
mod secants;
mod settings;
mod shape;
mod sldbo;
mod sparkle;
pub(crate) mod start;
pub(crate) mod status;
mod summing;
mod tasks;
mod tracker;
mod triple;
mod unpenalized;

pub(crate) use account::Account;
pub use account::{Certificate, OuterStep};
pub use adasdbo::AdaSdbo;
pub use adasdbo_gt::AdaSdboGt;
pub use auto::{Auto, Diffusion};
pub use d_soba::DSoba;
pub use dbo::{Dbo, DboForm};
pub use lbfgs::Lbfgs;
pub use ma_dsbo::MaDsbo;
pub use mdbo::Mdbo;
pub use newton::Newton;
pub use nonconvex::Nonconvex;
pub(crate) use oracle::Oracle;
pub use own::{Access, Iteration, Own, State};
pub(crate) use shape::{Shape, Size};
pub use sldbo::Sldbo;
pub use sparkle::Sparkle;
pub(crate) use tasks::Scope;
pub(crate) use triple::Triple;

use std::io;

use crate::checkpoint::Stored;
use crate::problem::Hints;
use crate::problem::additive::Posterior;
use crate::{Batch, Network, Problem, Result, SettingError, Stack, Status};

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
            /// One that a program has defined, by [`Solver::own`].
            Own(Own),
        }

        $(impl From<$variant> for Solver {
            fn from(settings: $variant) -> Self {
                Self::$variant(settings)
            }
        })+

        impl Solver {
            /// The names of all built-in solvers.
            pub const NAMES: &'static [&'static str] = &[$($name),+];

            /// The name that it is chosen by.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)+
                    Self::Own(own) => own.name,
                }
            }

            /// The solver with one setting changed, by its name.
            pub fn with(self, key: &str, value: impl serde::Serialize) -> Result<Self, SettingError> {
                match self {
                    $(Self::$variant(method) => settings::change(&method, $name, key, value).map(Self::$variant),)+
                    Self::Own(mut own) => {
                        own.settings = settings::change(&own.settings, own.name, key, value)?;
                        Ok(Self::Own(own))
                    }
                }
            }

            /// Its settings by name, as [`with`](Self::with) takes them.
            pub fn settings(&self) -> impl serde::Serialize + use<> {
                match self {
                    $(Self::$variant(method) => settings::table(method),)+
                    Self::Own(own) => settings::table(&own.settings),
                }
            }

            /// The names of its settings.
            pub fn setting_names(&self) -> Vec<String> {
                match self {
                    $(Self::$variant(method) => settings::names(method),)+
                    Self::Own(own) => settings::names(&own.settings),
                }
            }

            pub(crate) fn method(&self) -> &dyn Method {
                match self {
                    $(Self::$variant(method) => method,)+
                    Self::Own(own) => own,
                }
            }
        }

        impl std::str::FromStr for Solver {
            type Err = SettingError;

            /// The named solver with its default settings.
            fn from_str(name: &str) -> Result<Self, Self::Err> {
                match name {
                    $($name => Ok($variant::default().into()),)+
                    _ => Err(SettingError::unknown("solver", name, Self::NAMES)),
                }
            }
        }
    };
}

solvers! {
    Auto = "auto",
    AdaSdbo = "adasdbo",
    AdaSdboGt = "adasdbo-gt",
    Sldbo = "sldbo",
    MaDsbo = "ma-dsbo",
    Mdbo = "mdbo",
    Dbo = "dbo",
    DSoba = "d-soba",
    Sparkle = "sparkle",
    Newton = "newton",
    Lbfgs = "lbfgs",
    Diffusion = "diffusion",
    Nonconvex = "nonconvex",
}

impl Solver {
    /// A solver of your own, with the default of each of its settings. See [`Iteration`].
    pub fn own<'a>(
        name: &'static str,
        settings: impl IntoIterator<Item = (&'a str, f64)>,
        iteration: impl Iteration + 'static,
    ) -> Result<Self, SettingError> {
        if Self::NAMES.contains(&name) {
            return Err(SettingError::conflict(
                format!("the name {name:?}"),
                "for your own solver, since a built-in one has it",
            ));
        }
        let settings = settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        Own::new(name, settings, Box::new(iteration)).map(Self::Own)
    }

    /// Its method, or the one that stands for it on a problem that only sums over all rows can solve.
    pub(crate) fn method_for(
        &self,
        problem: &mut dyn Problem,
        batch: Option<Batch>,
        exact_scores: bool,
    ) -> Result<&dyn Method, SettingError> {
        let (method, setting): (&dyn Method, _) =
            match problem.ridge().is_some_and(|ridge| ridge.plain.is_some()) {
                true => (&unpenalized::Unpenalized, "‹penalty = none›"),
                _ if problem.additive().is_some() => (&evidence::Evidence, "‹problem = additive›"),
                _ => return Ok(self.method()),
            };
        let refused = match self {
            _ if batch.is_some_and(|batch| batch != Batch::Full) => "‹batch›",
            _ if exact_scores => "‹exact_scores›",
            Self::Auto(_) | Self::Newton(_) => return Ok(method),
            other => other.name(),
        };
        let context = format!("with {setting}, which auto and newton solve by sums over all rows");
        Err(SettingError::conflict(refused, context))
    }

    /// Refuses a private y unless it has been made, and tested, to keep that.
    pub(crate) fn admit_private_y(&self) -> Result<(), SettingError> {
        match self {
            Self::Dbo(_)
            | Self::Newton(_)
            | Self::Lbfgs(_)
            | Self::Diffusion(_)
            | Self::Nonconvex(_) => Err(SettingError::conflict(
                self.name(),
                "with a private y, which auto and the solvers with single steps take",
            )),
            _ => Ok(()),
        }
    }
}

impl Default for Solver {
    fn default() -> Self {
        Auto::default().into()
    }
}

/// What a solver may know when it starts.
pub(crate) struct Context<'a> {
    pub(crate) network: &'a Network,
    pub(crate) problem: &'a dyn Problem,
    pub(crate) hints: Hints,
    pub(crate) seed: u64,
    /// The user's, if they were given.
    pub(crate) batch: Option<Batch>,
    pub(crate) tolerance: Option<f64>,
    pub(crate) shape: Shape,
    /// What the agents have agreed on, for a method that stops by itself.
    pub(crate) starts: &'a [start::Start],
    /// Whether it starts from another method's answer, in which the agents' y may differ.
    pub(crate) is_taking_over: bool,
}

impl Context<'_> {
    /// By default half the digits: the gradient of a function is known no better from its values. Where
    /// wide rows want no penalty, one that small leaves H too badly conditioned for more than five.
    fn tolerance(&self) -> f64 {
        let least = if self.problem.ridge().is_some() { 1e-5 } else { 0.0 };
        self.tolerance.unwrap_or(self.hints.epsilon.sqrt().max(least))
    }

    /// The same, but for 0, which asks for all the digits that there are.
    fn goal(&self) -> f64 {
        if self.tolerance() == 0.0 { self.hints.epsilon } else { self.tolerance() }
    }

    fn refuse_tasks(&self, solver: &str) -> Result<(), SettingError> {
        let context = "with a problem that is made of tasks, which auto takes in batches";
        if self.shape.has_tasks { Err(SettingError::conflict(solver, context)) } else { Ok(()) }
    }

    fn require_fixed_graph(&self, solver: &str) -> Result<(), SettingError> {
        let context = "with a schedule or with links that drop: it needs a fixed graph, unlike auto, sldbo and adasdbo";
        if self.network.is_fixed() { Ok(()) } else { Err(SettingError::conflict(solver, context)) }
    }
}

/// A solver's settings, from which its recursion starts.
pub(crate) trait Method {
    fn start(&self, at: Triple, context: &Context<'_>) -> Result<Box<dyn Recursion>>;

    /// The numbers that its state and its mixing will hold, to within a tenth.
    fn numbers(&self, size: Size) -> usize;

    /// Whether it keeps to the bounds, applies the tolerance itself, and says by [`Recursion::status`]
    /// when to stop.
    fn stops_by_itself(&self) -> bool {
        false
    }

    /// Whether its steps ask only for the three directions, and do only [what a card can](crate::stack::card).
    fn suits_a_card(&self) -> bool {
        false
    }

    /// Whether no stack of the run holds a y for each agent, given a long one.
    fn keeps_one_y(&self, _: Shape) -> bool {
        false
    }
}

/// A solver's state. It sees no data, transport, clock or budget, so a run can always be continued.
///
/// Its fields, by their names, are part of the checkpoint format.
pub(crate) trait Recursion: Stored + Send {
    /// One iteration, which makes at least one round. Its tasks have been drawn.
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()>;

    /// The hosted agents' current x, y and v.
    fn iterate(&self) -> &Triple;

    /// The x and y to hand back if the run ended now.
    fn answer(&self) -> [&Stack; 2] {
        [&self.iterate().x, &self.iterate().y]
    }

    /// The round since which the answer has stood still, if it knows. All agents say the same.
    fn answered_in(&self) -> Option<u64> {
        None
    }

    /// Why it has finished, if it has. All agents say the same in the same round.
    fn status(&self) -> Option<Status> {
        None
    }

    /// What it has to tell, if it judges its own steps.
    fn account(&self) -> Option<Account> {
        None
    }

    /// That of its answer, if it maximizes the evidence.
    fn posterior(&self) -> Option<&Posterior> {
        None
    }

    /// Becomes the state in a checkpoint of format version 1.
    fn restore_version_1(&mut self, file: &mut dyn io::Read) -> io::Result<()> {
        self.restore(file)
    }
}
