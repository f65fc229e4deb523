//! What is optimized:
//!
//! ```text
//! minimize  Phi(x) = mean_i f_i(x, y*(x)),    y*(x) = argmin_y mean_i l_i(x, y)
//! ```
//!
//! Agent i alone knows its outer loss f_i and its inner loss l_i, and the mean of the l_i is
//! strongly convex in y. H and J are the second derivatives of l_i by (y, y) and by (x, y).
//!
//! To define a problem, implement [`Objective`] for one agent and collect the agents in
//! [`Agents`]. Implement [`Problem`] instead to use mini-batches, or to serve all agents at once.

pub(crate) mod additive;
mod blocks;
mod check;
mod chunk;
mod cleaning;
mod gram;
mod hints;
mod linear;
mod objective;
mod passes;
mod quadratic;
mod regularization;
mod response;
pub(crate) mod ridge;

pub use crate::kernel::{Adapter, Device, DeviceError, Precision};
pub use crate::loss::{Loss, Scores};
pub use crate::query::{Query, Sample, Terms, Wanted};
pub use crate::schema::{Scaling, Schema};
pub use additive::{
    Additive, AdditiveModel, AdditiveResults, AdditiveSettings, Effect, OwnWeights, SiteEffects,
    Term,
};
pub use check::check_derivatives;
pub use cleaning::{Cleaning, CleaningSettings, Suspect};
pub use hints::Hints;
pub use linear::{
    Linear, LinearModel, LinearSettings, PredictionStream, Predictions, RowCounts, Scale,
    SiteScore, UnusedFeatures, UsedFeatures,
};
pub use objective::{Agents, Objective};
pub use quadratic::Quadratic;
pub use regularization::{Penalty, Regularization, RegularizationSettings};

use crate::{Network, Result, Stack};

/// The losses of the agents that this process hosts. It knows nothing of solvers.
///
/// ```
/// use bilevel::problem::{Point, ProblemError, Query, Terms};
/// use bilevel::{Graph, Network, Problem, Run, Topology};
///
/// /// l = (y - x)^2 / 2 and f = (y - target)^2 / 2, with one target for each agent.
/// struct Targets(Vec<f64>);
///
/// impl Problem for Targets {
///     fn start(&self) -> Vec<Point> {
///         vec![Point::zeros(1, 1); self.0.len()]
///     }
///
///     fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
///         for (index, terms) in terms.iter_mut().enumerate() {
///             let [x, y, v] = [query.x, query.y, query.v].map(|stack| stack.row(index)[0]);
///             let (stretch, miss) = (y - x, y - self.0[index]);
///             (terms.inner_loss, terms.inner_gradient[0]) = (stretch * stretch / 2.0, stretch);
///             (terms.outer_loss, terms.outer_gradient_y[0]) = (miss * miss / 2.0, miss);
///             (terms.hessian_product[0], terms.mixed_product[0]) = (v, -v);
///             terms.outer_gradient_x[0] = 0.0;
///         }
///         Ok(())
///     }
/// }
///
/// let mut problem = Targets(vec![1.0, 2.0, 6.0]);
/// let network = Network::local(Graph::from_topology(&Topology::Path, 3, 0)?);
/// let mut run = Run::new(&mut problem, network, &Default::default(), &Default::default())?;
/// assert!((run.advance_to(5_000)?.x[0] - 3.0).abs() < 1e-6);
/// # Ok::<(), bilevel::Error>(())
/// ```
pub trait Problem: Send {
    /// The starting point of each hosted agent, which also gives the lengths of x and y.
    fn start(&self) -> Vec<Point>;

    /// Writes what the query wants into `terms`, which has one entry for each hosted agent.
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError>;

    /// Whether each agent owns a block of x that only its losses read. Such an x is never sent,
    /// and its length may differ between agents.
    fn x_is_private(&self) -> bool {
        false
    }

    /// Whether each agent has a y of its own, which minimizes its own inner loss alone and is never
    /// sent. It has one length at all agents, and x is then shared.
    fn y_is_private(&self) -> bool {
        false
    }

    /// Whether its inner loss is convex by its form, so that nothing need test that.
    #[doc(hidden)]
    fn is_surely_convex(&self) -> bool {
        self.ridge().is_some()
    }

    /// What solvers may make use of. The default suits a problem that always uses all its data.
    fn hints(&self) -> Hints {
        Hints::default()
    }

    /// The least and the most that one entry of the `index`-th hosted agent's x should be. The
    /// default solver stays between them, so use them to keep x from where the losses go flat. A
    /// shared x keeps to the bounds of all agents.
    fn bounds(&self, index: usize, entry: usize) -> [f64; 2] {
        let _ = (index, entry);
        [f64::NEG_INFINITY, f64::INFINITY]
    }

    /// A hash of the `index`-th hosted agent's data, so that no checkpoint is resumed on other data.
    /// The default notices no change.
    fn fingerprint(&self, index: usize) -> u64 {
        let _ = index;
        0
    }

    /// A shortcut for DBO's matrix form, which otherwise makes a call for each entry of x and y.
    ///
    /// Each row of `query.v` holds the columns of a matrix Z, one after another: one for each entry
    /// of x, each as long as y. Write `H Z - J^T` likewise into [`Terms::hessian_product`], or
    /// return `None` to offer no shortcut.
    fn jacobian_residual(
        &mut self,
        query: &Query<'_>,
        terms: &mut [Terms],
    ) -> Option<Result<(), ProblemError>> {
        let _ = (query, terms);
        None
    }

    /// The structure of [`Regularization`], which is not for other problems to offer.
    #[doc(hidden)]
    fn ridge(&self) -> Option<&ridge::Ridge> {
        None
    }

    /// That problem itself.
    #[doc(hidden)]
    fn regularization(&mut self) -> Option<&mut Regularization> {
        None
    }

    /// Likewise [`Additive`].
    #[doc(hidden)]
    fn additive(&mut self) -> Option<&mut Additive> {
        None
    }

    /// Scores a point on data that the run does not learn from. The rows of a shared `y`, and those of a
    /// shared `x`, are all the network's mean. All processes make this call together.
    fn score(&mut self, x: &Stack, y: &Stack, network: &mut Network) -> Result<Scores> {
        let _ = (x, y, network);
        Ok(Scores::default())
    }

    /// Adds the scores that only the final x and y get, as those of the built-in problems under a
    /// [`Policy`](crate::data::Policy).
    #[doc(hidden)]
    fn score_at_end(
        &mut self,
        point: [&[f64]; 2],
        scores: &mut Scores,
        network: &mut Network,
    ) -> Result<()> {
        let _ = (point, scores, network);
        Ok(())
    }
}

/// One agent's outer and inner variable.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// The outer variable, such as hyperparameters.
    pub x: Vec<f64>,
    /// The inner variable, such as a model's weights.
    pub y: Vec<f64>,
}

impl Point {
    /// The origin of a problem with these lengths.
    pub fn zeros(x_length: usize, y_length: usize) -> Self {
        Self { x: vec![0.0; x_length], y: vec![0.0; y_length] }
    }
}

/// A problem that is ill-formed, or that failed to answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum ProblemError {
    #[error("the problem has {found} agents, but the network hosts {expected}")]
    AgentCount { found: usize, expected: usize },
    #[error("{what} of agent {agent} has length {found}, but should have {expected}")]
    Length { agent: usize, what: String, found: usize, expected: usize },
    #[error("the starting {variable} of agent {agent} is not finite")]
    NonFiniteStart { agent: usize, variable: String },
    #[error("y has length {length}, which does not make {tasks} equal blocks")]
    Blocks { length: usize, tasks: usize },
    #[error("entry {entry} of x cannot be between {low} and {high}")]
    Bounds { entry: usize, low: f64, high: f64 },
    #[error("A of agent {agent} is not symmetric at row {row}, column {column}")]
    NotSymmetric { agent: usize, row: usize, column: usize },
    #[error(
        "the inner problem is not strongly convex: its curvature is {curvature:.3e} along one direction"
    )]
    NotConvex { curvature: f64 },
    #[error(
        "{term} of agent {agent} gives {given:.6e} along a test direction, but finite differences give {measured:.6e}"
    )]
    WrongDerivative { agent: usize, term: &'static str, given: f64, measured: f64 },
    #[error(
        "the labels are separated{}: in some rows they follow without fail, so no finite effects fit best; leave out the column, join categories by ‹same›, mend any wild cell or stray label, or drop ‹penalty = none›",
        if terms.is_empty() { String::new() } else { format!(" by {}", terms[..terms.len().min(10)].join(", ")) }
    )]
    Separated { terms: Vec<String> },
    /// The problem's own code failed.
    #[error("{0}")]
    Failed(Box<dyn std::error::Error + Send + Sync>),
    /// Two processes differ in the length of a shared variable.
    #[error(
        "{variable} has {here} numbers here, but {elsewhere} in another process; all must agree"
    )]
    Unlike { variable: String, here: usize, elsewhere: usize },
}

/// The starting x and y of the agents from `first_agent` on, checked for equal lengths.
pub(crate) fn starting_stacks(
    problem: &dyn Problem,
    first_agent: usize,
) -> Result<(Stack, Stack), ProblemError> {
    let (x, y) = problem.start().into_iter().map(|point| (point.x, point.y)).unzip();
    let (x, mut y) = (
        Stack::new("x", x).with_privacy(problem.x_is_private()),
        Stack::new("y", y).with_privacy(problem.y_is_private()),
    );
    for stack in [&x, &y] {
        let variable = stack.name().to_owned();
        if let Some(index) = stack.first_non_finite() {
            return Err(ProblemError::NonFiniteStart { agent: first_agent + index, variable });
        }
        for (index, row) in
            stack.rows().iter().enumerate().filter(|_| !stack.is_private() || variable == "y")
        {
            check_length(first_agent + index, &variable, row.len(), stack.row(0).len())?;
        }
    }
    y.share_if_equal();
    let (length, tasks) = (y.width(), problem.hints().tasks);
    if tasks > 0 && !length.is_multiple_of(tasks) {
        return Err(ProblemError::Blocks { length, tasks });
    }
    Ok((x, y))
}

pub(crate) fn check_length(
    agent: usize,
    what: &str,
    found: usize,
    expected: usize,
) -> Result<(), ProblemError> {
    if found == expected {
        return Ok(());
    }
    Err(ProblemError::Length { agent, what: what.to_owned(), found, expected })
}

impl Terms {
    /// Refuses vectors that a problem has replaced by ones of another length.
    pub(crate) fn check_lengths(
        &self,
        agent: usize,
        x: usize,
        y: usize,
    ) -> Result<(), ProblemError> {
        check_length(agent, "inner_gradient", self.inner_gradient.len(), y)?;
        check_length(agent, "hessian_product", self.hessian_product.len(), y)?;
        check_length(agent, "mixed_product", self.mixed_product.len(), x)?;
        check_length(agent, "diagonal", self.diagonal.len(), y)?;
        check_length(agent, "outer_gradient_x", self.outer_gradient_x.len(), x)?;
        check_length(agent, "outer_gradient_y", self.outer_gradient_y.len(), y)
    }
}
