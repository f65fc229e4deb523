//! Arithmetic on slices. Sums have a fixed order and nothing is fused, so the bits are the same on
//! every processor, however wide its vectors are.

use pulp::Arch;

/// Shorter slices are not worth a call.
const LONG: usize = 32;
const LANES: usize = 8;

/// Runs some inlined work with the widest vectors that the processor has.
#[inline(always)]
pub(crate) fn widely<T>(work: impl FnOnce() -> T) -> T {
    Arch::new().dispatch(work)
}

pub(crate) fn is_finite(values: &[f64]) -> bool {
    // A fold has no early exit, so it vectorizes.
    widely(
        #[inline(always)]
        || values.iter().fold(true, |all, value| all & value.is_finite()),
    )
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "it indexes each of the slices")]
fn sum_in_lanes<const N: usize>(
    slices: [&[f64]; N],
    term: impl Fn([f64; N]) -> f64,
) -> [f64; LANES] {
    let count = slices.iter().fold(usize::MAX, |count, slice| count.min(slice.len() / LANES));
    let groups = slices.map(|slice| &slice.as_chunks::<LANES>().0[..count]);
    let mut sums = [0.0; LANES];
    for at in 0..count {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum += term(std::array::from_fn(|slice| groups[slice][at][lane]));
        }
    }
    sums
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let product = |[a, b]: [f64; 2]| a * b;
    let sums = match a.len() < LONG {
        true => sum_in_lanes([a, b], product),
        false => widely(
            #[inline(always)]
            || sum_in_lanes([a, b], product),
        ),
    };
    let [a_rest, b_rest] = [a, b].map(|slice| slice.as_chunks::<LANES>().1);
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// The sum of `weights * a * b`, as far as all three go.
pub(crate) fn weighted_dot(a: &[f64], b: &[f64], weights: &[f64]) -> f64 {
    let term = |[a, b, weight]: [f64; 3]| weight * a * b;
    let mut sums = widely(
        #[inline(always)]
        || sum_in_lanes([a, b, weights], term),
    );
    let count = a.len().min(b.len()).min(weights.len());
    let rest = (count - count % LANES..count).map(|at| term([a[at], b[at], weights[at]]));
    sums.iter_mut().zip(rest).for_each(|(sum, term)| *sum += term);
    sums.iter().sum()
}

pub(crate) fn weighted_square(a: &[f64], weights: &[f64]) -> f64 {
    weighted_dot(a, a, weights)
}

/// The maximum norm.
pub(crate) fn largest(a: &[f64]) -> f64 {
    widely(
        #[inline(always)]
        || a.iter().fold(0.0, |most, entry| entry.abs().max(most)),
    )
}

pub(crate) fn norm(a: &[f64]) -> f64 {
    dot(a, a).sqrt()
}

/// `sum += factor * term`.
#[inline(always)]
pub(crate) fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    #[inline(always)]
    fn add(sum: &mut [f64], factor: f64, term: &[f64]) {
        sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
    }
    fn add_long(sum: &mut [f64], factor: f64, term: &[f64]) {
        widely(
            #[inline(always)]
            || add(sum, factor, term),
        );
    }
    if sum.len().min(term.len()) < LONG {
        add(sum, factor, term)
    } else {
        add_long(sum, factor, term)
    }
}
