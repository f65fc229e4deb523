//! Whether the inner loss curves downwards at the start, by the iteration of Lanczos.

use rand::RngExt;

use super::{Oracle, Triple};
use crate::problem::Wanted;
use crate::random::{Purpose, stream};
use crate::vector::{add_scaled, dot, norm};
use crate::{Network, Result};

/// It finds the ends of a spectrum first, and a clearly negative one within this many products.
const PRODUCTS: usize = 30;

/// Whether the agents' mean H, on one batch, has an eigenvalue that is negative beyond rounding.
pub(crate) fn is_negative(
    at: &Triple,
    epsilon: f64,
    oracle: &mut Oracle<'_>,
    network: &mut Network,
) -> Result<bool> {
    let (length, mut rng) = (at.y.row(0).len(), stream(0, Purpose::Split, 0, 0));
    let mut next = Vec::from_iter((0..length).map(|_| rng.random_range(-1.0..1.0)));
    let (mut probe, mut last) = (at.y.zeros_like("the probe"), vec![0.0; length]);
    // The tridiagonal matrix: each entry on its diagonal, with the one before it.
    let (mut entries, mut size) = (Vec::<[f64; 2]>::new(), 0.0_f64);
    for _ in 0..PRODUCTS.min(length) {
        let whole = norm(&next);
        let before = if entries.is_empty() { 0.0 } else { whole };
        let unit = Vec::from_iter(next.iter().map(|entry| entry / whole));
        probe.fill_rows(&unit);
        let terms = oracle
            .glance([&at.x, &at.y, &probe], Wanted { hessian_product: true, ..Wanted::NOTHING })?;
        let products = Vec::from_iter(terms.iter().map(|terms| terms.hessian_product.clone()));
        next = network.mean("the test of convexity", &products)?;
        let own = dot(&unit, &next);
        size = size.max(norm(&next));
        entries.push([own, before]);
        add_scaled(&mut next, -own, &unit);
        add_scaled(&mut next, -before, &last);
        last = unit;
        if has_negative_pivot(&entries, epsilon.sqrt() * size) {
            return Ok(true);
        } else if !size.is_finite() || norm(&next) <= epsilon.sqrt() * size {
            break;
        }
    }
    Ok(false)
}

/// By Sylvester's law, whether the matrix has an eigenvalue below `-margin`.
fn has_negative_pivot(entries: &[[f64; 2]], margin: f64) -> bool {
    let mut pivots = entries.iter().scan(1.0, |pivot, [own, before]| {
        *pivot = own + margin - before * before / *pivot;
        Some(*pivot)
    });
    pivots.any(|pivot| pivot < 0.0)
}
