//! A solver that a program defines.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Context, Method, Oracle, Recursion, Size, Triple};
use crate::checkpoint::{Sink, Stored};
use crate::network::AllReduce;
use crate::problem::{ProblemError, Terms, Wanted, check_length};
use crate::{Network, Result, SettingError, Stack};

/// The iteration of a solver of your own. [`Solver::own`](super::Solver::own) makes it a solver.
///
/// It keeps all that it remembers in its [`State`], which checkpoints then hold.
///
/// ```
/// use bilevel::data::DataSettings;
/// use bilevel::problem::Regularization;
/// use bilevel::solver::{Access, Iteration, State};
/// use bilevel::{Graph, Network, Run, Solver, Topology};
///
/// struct Plain;
///
/// impl Iteration for Plain {
///     fn step(&self, State { x, y, v, .. }: &mut State, access: &mut Access<'_, '_>) -> bilevel::Result<()> {
///         let ([gx, gy, gv], step) = (access.directions([x, y, v])?, access.setting("step")?);
///         for (variable, direction) in [(&mut *x, gx), (&mut *y, gy), (&mut *v, gv)] {
///             variable.descend(&direction, |_| step);
///         }
///         access.mix(&mut [x, y, v])
///     }
/// }
///
/// let solver = Solver::own("plain", [("step", 0.01)], Plain)?.with("step", 0.1)?;
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
/// let digits = DataSettings::default().deal(0, &mut network)?;
/// let mut problem = Regularization::new(digits, &Default::default(), &mut network)?;
/// let outcome = Run::new(&mut problem, network, &solver, &Default::default())?.advance_to(100)?;
/// assert!(outcome.last.scores.test_accuracy > Some(0.8));
/// # Ok::<(), bilevel::Error>(())
/// ```
pub trait Iteration: Send + Sync {
    /// One iteration of all hosted agents. Every process must make the same calls to the network. An
    /// iteration that makes none counts as one round.
    fn step(&self, state: &mut State, access: &mut Access<'_, '_>) -> Result<()>;
}

/// All that a solver of your own remembers. A run scores the agents' mean of x and y.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct State {
    /// The outer variable.
    pub x: Stack,
    /// The inner variable.
    pub y: Stack,
    /// The estimate of the solution of H v = the outer gradient by y. It starts at zero.
    pub v: Stack,
    /// Anything else, by name. It starts empty.
    pub more: BTreeMap<String, Stack>,
}

/// What a solver of your own may ask of the problem and of the network. All of it is counted.
pub struct Access<'a, 'o> {
    oracle: &'a mut Oracle<'o>,
    network: &'a mut Network,
    solver: &'a Own,
    /// The shapes that x, y and v must have.
    like: &'a Triple,
}

impl Access<'_, '_> {
    /// The value of one of the solver's settings in this run.
    pub fn setting(&self, key: &str) -> Result<f64, SettingError> {
        self.solver.settings.get(key).copied().ok_or_else(|| self.solver.unknown(key))
    }

    /// The graph, and the agents that this process hosts.
    pub fn network(&self) -> &Network {
        self.network
    }

    /// gx, gy and gv at each agent's own x, y and v, on a fresh batch.
    pub fn directions(&mut self, at: [&Stack; 3]) -> Result<[Stack; 3]> {
        self.check(at)?;
        let mut g = self.like.zeros_like("g");
        self.oracle.directions_at(at, Wanted::DIRECTIONS, &mut g)?;
        Ok([g.x, g.y, g.v])
    }

    /// Any of the terms that those are made of, likewise.
    pub fn terms(&mut self, at: [&Stack; 3], wanted: Wanted) -> Result<&[Terms]> {
        self.check(at)?;
        Ok(self.oracle.evaluate(at, wanted)?)
    }

    /// One round: each agent's rows become the weighted mean of its own and its neighbours'. A private
    /// stack stays as it is.
    pub fn mix(&mut self, stacks: &mut [&mut Stack]) -> Result<()> {
        stacks
            .iter()
            .filter(|stack| !stack.is_private())
            .try_for_each(|stack| self.check_even(stack))?;
        Ok(self.network.mix(stacks)?)
    }

    /// The exact sum of all agents' rows, in the rounds that it takes to cross the graph and come back.
    pub fn sum(&mut self, stack: &Stack) -> Result<Vec<f64>> {
        if stack.is_private() {
            return Err(SettingError::conflict(
                format!("a sum of {}", stack.name()),
                "while it is private",
            )
            .into());
        }
        self.check_even(stack)?;
        let mut sum = AllReduce::new(self.network);
        sum.launch(0, |index, row| row.extend(stack.row(index)));
        Ok(self.network.wait_for(&mut sum)?.to_vec())
    }

    fn check(&self, stacks: [&Stack; 3]) -> Result<(), ProblemError> {
        let mut pairs = stacks.into_iter().zip(self.like.each());
        pairs.try_for_each(|(stack, like)| {
            self.check_rows(stack, like.name(), |index| like.row(index).len())
        })
    }

    fn check_even(&self, stack: &Stack) -> Result<(), ProblemError> {
        self.check_rows(stack, stack.name(), |_| stack.row(0).len())
    }

    fn check_rows(
        &self,
        stack: &Stack,
        name: &str,
        length: impl Fn(usize) -> usize,
    ) -> Result<(), ProblemError> {
        let hosted = self.network.hosted();
        check_length(
            hosted.start,
            &format!("the list of rows of {name}"),
            stack.rows().len(),
            hosted.len(),
        )?;
        let mut rows = hosted.zip(stack.rows()).enumerate();
        rows.try_for_each(|(index, (agent, row))| {
            check_length(agent, name, row.len(), length(index))
        })
    }
}

/// A solver of your own, with its settings.
#[derive(Clone)]
pub struct Own {
    pub(super) name: &'static str,
    pub(super) settings: BTreeMap<String, f64>,
    iteration: Arc<AssertUnwindSafe<Box<dyn Iteration>>>,
}

impl Own {
    pub(super) fn new(
        name: &'static str,
        settings: BTreeMap<String, f64>,
        iteration: Box<dyn Iteration>,
    ) -> Result<Self, SettingError> {
        let is_plain = |text: &str, mark: char| {
            text.starts_with(|first: char| first.is_ascii_lowercase())
                && text.len() <= 40
                && text
                    .chars()
                    .all(|own| own.is_ascii_lowercase() || own.is_ascii_digit() || own == mark)
        };
        let odd_key = settings.keys().map(String::as_str).find(|key| !is_plain(key, '_'));
        if let Some(odd) = Some(name).filter(|name| !is_plain(name, '-')).or(odd_key) {
            let expected =
                "up to 40 small letters and digits, with - in a solver's name and _ in a setting's";
            return Err(SettingError::out_of_range(format!("{odd:?}"), expected));
        }
        Ok(Self { name, settings, iteration: Arc::new(AssertUnwindSafe(iteration)) })
    }

    fn unknown(&self, key: &str) -> SettingError {
        let (what, name) = (format!("{} setting", self.name), key.to_owned());
        SettingError::Unknown { what, name, choices: self.settings.keys().cloned().collect() }
    }
}

impl fmt::Debug for Own {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?}", self.name, self.settings)
    }
}

impl PartialEq for Own {
    fn eq(&self, other: &Self) -> bool {
        (self.name, &self.settings) == (other.name, &other.settings)
            && Arc::ptr_eq(&self.iteration, &other.iteration)
    }
}

impl Method for Own {
    fn start(&self, at: Triple, _: &Context<'_>) -> Result<Box<dyn Recursion>> {
        Ok(Box::new(Running {
            solver: self.clone(),
            like: at.clone(),
            kept: (at, BTreeMap::new()),
        }))
    }

    /// Without what it keeps of its own.
    fn numbers(&self, Size { x, y, .. }: Size) -> usize {
        4 * x + 8 * y
    }
}

struct Running {
    solver: Own,
    like: Triple,
    kept: (Triple, BTreeMap<String, Stack>),
}

impl Stored for Running {
    fn store(&self, sink: &mut Sink<'_>) -> io::Result<()> {
        self.kept.store(sink)
    }

    fn restore(&mut self, file: &mut dyn io::Read) -> io::Result<()> {
        self.kept.restore(file)
    }
}

impl Recursion for Running {
    fn step(&mut self, oracle: &mut Oracle<'_>, network: &mut Network) -> Result<()> {
        let ((Triple { x, y, v }, more), before) =
            (std::mem::take(&mut self.kept), network.rounds());
        let mut state = State { x, y, v, more };
        let mut access = Access { oracle, network, solver: &self.solver, like: &self.like };
        let stepped = self.solver.iteration.step(&mut state, &mut access);
        let checked = access.check([&state.x, &state.y, &state.v]);
        // The solver may have put other stacks in their places, whose privacy is not to count.
        let mut at = self.like.clone();
        if checked.is_ok() {
            let State { x, y, v, .. } = &mut state;
            at.each_mut().into_iter().zip([x, y, v]).for_each(|(kept, new)| kept.swap(new));
        }
        self.kept = (at, state.more);
        stepped?;
        checked?;
        if network.rounds() == before {
            network.mix(&mut [])?;
        }
        Ok(())
    }

    fn iterate(&self) -> &Triple {
        &self.kept.0
    }
}
