//! Searching over the logarithms of penalties.
//!
//! There Phi is flat toward both ends, and can be so in between: a direction in which the rows vary
//! little enters the model only once the penalty is below that variance. So a search looks along the
//! whole line of common shifts in its [`Region`], and then takes a local [`Descent`].

mod descent;
mod region;

pub(super) use descent::Descent;
pub(super) use region::Region;

/// The share of the tolerance by which Phi must fall for a far point to count as better.
pub(super) const WORTHWHILE: f64 = 0.1;

/// The logarithm of the penalties' geometric mean, up to a constant.
pub(super) fn level(x: &[f64]) -> f64 {
    x.iter().sum::<f64>() / x.len() as f64
}
