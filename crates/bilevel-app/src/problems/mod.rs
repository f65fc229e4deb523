//! The problems that a run can have. Each is a file or folder with a [`Definition`], and a line here.

mod additive;
mod cleaning;
mod facts;
mod linear;
mod loader;
mod meta;
mod quadratic;
mod regularization;
mod supplied;
mod table;

use bilevel::problem::{Agents, Device, Objective};
use bilevel::study::Model;
use bilevel::{Network, Outcome, Problem, SettingError};
use itertools::Itertools;

pub(crate) use additive::hint as hint_of_additive;
pub use facts::{Excerpt, Facts, Finding};
pub(crate) use linear::rehearse;
pub(crate) use loader::Loader;
pub(crate) use loader::TWO_SITES;
pub use loader::{MakeProblem, Supplied};
pub(crate) use table::Table;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::settings::{Problems, Setting, Settings};

const BUILT_IN: &[Definition] = &[
    regularization::DEFINITION,
    additive::DEFINITION,
    cleaning::DEFINITION,
    meta::DEFINITION,
    quadratic::DEFINITION,
];

pub(crate) struct Definition {
    pub(crate) name: &'static str,
    /// The narrowest group that it is in. It takes the settings for that group and for wider ones.
    pub(crate) group: Problems,
    /// Builds the problem for the agents that its network hosts. All processes call it together.
    pub(crate) load: fn(&mut Loader<'_>) -> Result<Loaded>,
}

pub(crate) type Loaded = (Box<dyn Instance>, Network);

/// A problem with its data.
pub trait Instance: Problem {
    /// Is told the id of its first agent, before any other call but `start`.
    fn host(&mut self, _: usize) {}

    /// If it has a [`Design`](crate::study::Design).
    fn as_model(&self) -> Option<&dyn Model> {
        None
    }

    /// What to warn of in the outcome of a run that has stopped by itself.
    fn doubts(&self, _: &Outcome) -> Vec<String> {
        Vec::new()
    }

    /// The tables that a run has to show beside its scores. It may complete the outcome's x and y, and the facts.
    fn conclude(
        &self,
        _: &mut Outcome,
        _: &Settings,
        _: &mut Facts,
        _: &dyn Engine,
    ) -> Result<Vec<Box<dyn Finding>>> {
        Ok(Vec::new())
    }
}

impl<O: Objective> Instance for Agents<O> {}

pub fn names() -> Vec<&'static str> {
    BUILT_IN.iter().map(|problem| problem.name).collect()
}

impl Definition {
    pub(crate) fn named(name: &str) -> Result<&'static Self, SettingError> {
        let found =
            BUILT_IN.iter().chain([&supplied::DEFINITION]).find(|problem| problem.name == name);
        let choices = names().into_iter().map(String::from).collect();
        found.ok_or(SettingError::Unknown { what: "problem".into(), name: name.into(), choices })
    }

    /// The problem of a run, which must take all that the run was given.
    pub(crate) fn of(settings: &Settings, supplied: &Supplied) -> Result<&'static Self> {
        let problem = match supplied.problem {
            Some(_) => &supplied::DEFINITION,
            None => Self::named(&settings.problem())?,
        };
        if problem.group != Problems::Linear {
            if let Some(rows) = supplied.tables().next() {
                return Err(Error::does_not_apply(&rows.name, "this problem"));
            } else if settings.device() == Device::Gpu {
                let context = "this problem; it serves regularization and cleaning";
                return Err(Error::does_not_apply("‹device = gpu›", context));
            }
        }
        let refusal = |setting: &Setting| {
            Some(Error::does_not_apply(format!("‹{}›", setting.key), problem.refusal_of(setting)?))
        };
        settings.given().find_map(refusal).map_or(Ok(problem), Err)
    }

    fn refusal_of(&self, setting: &Setting) -> Option<String> {
        let spelled = |name: &&str| format!("‹problem = {name}›");
        Some(match (setting.problems, setting.hint) {
            (Problems::Only(names), _) if names.contains(&self.name) => return None,
            (group, _) if group <= self.group => return None,
            (_, Some((name, hint))) if name == self.name => format!("{}, {hint}", spelled(&name)),
            _ if self.name == supplied::DEFINITION.name => supplied::IN_MESSAGES.to_owned(),
            (Problems::Only(names), _) => {
                format!("a run without {}", names.iter().map(spelled).join(" or "))
            }
            _ => spelled(&self.name),
        })
    }
}
