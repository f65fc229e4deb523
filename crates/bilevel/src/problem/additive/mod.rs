//! An additive model with site effects, whose penalties maximize the Laplace evidence:
//!
//! ```text
//! z = intercept + lines + curves + categories + products + [1, lines] . the site's own weights
//! ```

mod agreement;
mod basis;
mod cells;
mod contrasts;
mod curve;
mod knots;
pub(crate) mod layout;
mod model;
mod products;
mod results;
mod room;
mod setup;
mod share;
mod site;
mod variable;

use rayon::prelude::*;

pub use model::{AdditiveModel, OwnWeights};
pub(crate) use results::Posterior;
pub use results::{AdditiveResults, Effect, Term};
pub(crate) use share::Share;

use super::linear::{Ranking, scoring};
use super::{Loss, Point, Problem, ProblemError, Query, RowCounts, Schema, Scores, Terms, Wanted};
use crate::data::Notice;
use crate::setting::{Positive, named_choices};
use crate::{Network, Result, Stack};
use basis::Basis;
use cells::Cells;
use layout::Layout;
use products::Products;
use site::{Common, Site};

/// What slopes at sites or a product must add to the log evidence. It makes the rows 150 times as likely.
pub(crate) const CLEAR_GAIN: f64 = 5.0;

named_choices! {
    /// What each site may have of its own.
    SiteEffects, "kind of site effects" {
        /// Nothing.
        None = "none",
        /// An intercept. Under the Cox loss its baseline hazard stands for that.
        Intercept = "intercept",
        /// That, and a slope for each line.
        Slopes = "slopes",
    }
}

/// The settings of [`Additive`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct AdditiveSettings {
    /// By default as for a [linear model](super::LinearSettings::loss).
    pub loss: Option<Loss>,
    /// By default, agents that are [sites](crate::data::Shard::site) get intercepts, and slopes on clear evidence.
    pub site_effects: Option<SiteEffects>,
    /// One penalty for all terms, which is then not tuned. No product is tried.
    pub ridge: Option<Positive>,
}

/// Curves, categories and site effects, each under its own penalty. The solvers `auto` and `newton` take it, and
/// each of their iterations is then one sum. All rows train, and the outer loss is minus the log evidence for each.
///
/// ```
/// use bilevel::data::{DataSettings, Source};
/// use bilevel::problem::Additive;
/// use bilevel::{Budget, Graph, Network, Run, Status, Topology};
///
/// # let file = tempfile::NamedTempFile::new()?;
/// # let row = |at: i32| format!("{at},{}\n", (at - 50).pow(2) + 30 * (at * at % 7));
/// # std::fs::write(&file, (0..100).map(row).collect::<String>())?;
/// let mut network = Network::local(Graph::from_topology(&Topology::Ring, 3, 0)?);
/// let mut data = DataSettings::default();
/// (data.source, data.for_additive) = (Source::Files(vec![file.path().into()]), true);
/// let mut problem = Additive::new(data.deal(0, &mut network)?, &Default::default(), &mut network)?;
/// let (solver, settings) = Default::default();
/// let outcome = Run::new(&mut problem, network, &solver, &settings)?.advance_to(Budget::iterations(60))?;
/// assert_eq!(outcome.status, Status::Converged);
/// assert_eq!(problem.results(&outcome.x, &outcome.y)?.terms[1].kind, "curve");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Additive {
    schema: Schema,
    reader: Cells,
    /// It has no products.
    basis: Basis,
    products: Products,
    sites: Vec<Site>,
    first_agent: usize,
    rows: RowCounts,
    start: Point,
    /// A row's mean loss under the model that reads no column.
    empty_loss: f64,
    fingerprints: Vec<u64>,
    ranking: Ranking,
    notices: Vec<Notice>,
    pub(crate) rules: Rules,
    /// The solver leaves it here when a run stops.
    pub(crate) posterior: Option<Posterior>,
}

/// What the search for the penalties keeps to. It is alike on all agents.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) loss: Loss,
    /// What all rows count for.
    pub(crate) rows: f64,
    pub(crate) agents: usize,
    /// The least and the greatest entry of x.
    pub(crate) bounds: [f64; 2],
    /// A summed loss below this is rounding.
    pub(crate) rounding: f64,
    /// Whether slopes at sites go unless there is clear evidence for them.
    pub(crate) judges_slopes: bool,
    pub(crate) has_products: bool,
}

impl Additive {
    /// The loss, the classes and the columns that the agents agreed on.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The rows of all agents.
    pub fn rows(&self) -> RowCounts {
        self.rows
    }

    /// What the owners of the hosted agents' rows should hear of.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    pub(crate) fn layout(&self, x: &[f64]) -> Layout {
        Layout::new(self.basis.clone(), &self.products.candidates, self.schema.free_outputs(), x)
    }

    fn common<'a>(&'a self, layout: &'a Layout, x: &'a [f64], y: &'a [f64]) -> Common<'a> {
        Common { schema: &self.schema, reader: &self.reader, layout, x, y: &y[..layout.order()] }
    }

    /// Fills each hosted agent's row with its [`Share`], and returns the rows of data that this has read.
    pub(crate) fn write_shares(
        &self,
        [x, y]: [&[f64]; 2],
        covariance: &[Vec<f64>],
        screens: bool,
        rows: &mut [Vec<f64>],
    ) -> u64 {
        let layout = self.layout(x);
        let common = self.common(&layout, x, y);
        self.sites.par_iter().zip(rows).for_each(|(site, row)| {
            let (own, fitted) = site.fit(common);
            let mut share = site.share(common, &own, &fitted, covariance);
            if screens {
                share.screening = self.products.screen(site, &self.reader, &self.basis, &fitted);
            }
            share.write(row);
        });
        self.sites.iter().map(|site| site.shard.train.len() as u64).sum()
    }

    /// Switches on the products that a total's screening speaks for. Returns whether there are any.
    pub(crate) fn add_products(
        &self,
        layout: &Layout,
        total: &Share,
        dispersion: f64,
        x: &mut [f64],
    ) -> bool {
        !total.screening.is_empty() && self.products.choose(layout, &total.screening, dispersion, x)
    }

    fn score_with(
        &self,
        ranking: Option<Ranking>,
        [x, y]: [&[f64]; 2],
        network: &mut Network,
    ) -> Result<Scores> {
        if self.rows.test == 0 {
            return Ok(Scores::default());
        }
        let layout = self.layout(x);
        let common = self.common(&layout, x, y);
        let judge = |site: &Site| {
            let has_own_rows = site.shard.test.len() > site.shard.foreign_test_rows;
            site.judge(common, &if has_own_rows { site.own_weights(common) } else { Vec::new() })
        };
        scoring::score(self.sites.par_iter().map(judge).collect(), &self.schema, ranking, network)
    }
}

impl Problem for Additive {
    fn start(&self) -> Vec<Point> {
        vec![self.start.clone(); self.sites.len()]
    }

    /// The evidence is no sum over agents, so this has only the outer loss of the start.
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        if query.wanted != (Wanted { outer_loss: true, is_scoring: true, ..Wanted::NOTHING }) {
            return Err(ProblemError::Failed(
                "the additive problem gives its derivatives to auto and newton alone".into(),
            ));
        }
        let outer_loss = match self.schema.loss.is_quadratic() {
            true => gaussian_loss(2.0 * self.empty_loss + self.rules.rounding / self.rules.rows),
            false => self.empty_loss,
        };
        terms.iter_mut().for_each(|terms| terms.outer_loss = outer_loss);
        Ok(())
    }

    fn is_surely_convex(&self) -> bool {
        true
    }

    fn fingerprint(&self, index: usize) -> u64 {
        self.fingerprints[index]
    }

    fn additive(&mut self) -> Option<&mut Self> {
        Some(self)
    }

    fn score(&mut self, x: &Stack, y: &Stack, network: &mut Network) -> Result<Scores> {
        let ranking = Some(self.ranking).filter(|ranking| !ranking.is_for_the_end());
        self.score_with(ranking, [x.row(0), y.row(0)], network)
    }

    fn score_at_end(
        &mut self,
        point: [&[f64]; 2],
        scores: &mut Scores,
        network: &mut Network,
    ) -> Result<()> {
        if self.ranking.is_for_the_end() && self.schema.classes.len() == 2 {
            scores.test_auc = self.score_with(Some(self.ranking), point, network)?.test_auc;
        }
        Ok(())
    }
}

/// Minus the log-likelihood of a normal row, at the variance that fits.
pub(crate) fn gaussian_loss(variance: f64) -> f64 {
    (libm::log(std::f64::consts::TAU * variance) + 1.0) / 2.0
}
