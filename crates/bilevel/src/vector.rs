//! Arithmetic on slices. Sums have a fixed order and nothing is fused, so the bits are the same on
//! every processor, however wide its vectors are.

pub(crate) use bilevel_host::processor::widely;
use rayon::prelude::*;

/// Shorter slices are not worth a call.
const LONG: usize = 32;
pub(crate) const LANES: usize = 8;
/// Longer ones are shared among the threads.
const HUGE: usize = 1 << 16;

/// Keeps a loop from being compiled to gathers and scatters, which take longer than single moves.
#[inline(always)]
pub(crate) fn one_at_a_time() {
    std::hint::black_box(());
}

pub(crate) fn is_finite(values: &[f64]) -> bool {
    if values.len() > HUGE {
        let (low, high) = values.split_at(values.len() / 2);
        return rayon::join(|| is_finite(low), || is_finite(high)) == (true, true);
    }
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

#[inline]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    if a.len() < LANES {
        return 0.0 + a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    }
    long_dot(a, b)
}

/// As far as both have whole groups of lanes. It is for a caller that has chosen the instruction set.
#[inline(always)]
pub(crate) fn dot_of_whole(a: &[f64], b: &[f64]) -> f64 {
    let [a, b, c, d, e, f, g, h] = sum_in_lanes([a, b], |[a, b]| a * b);
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

fn long_dot(a: &[f64], b: &[f64]) -> f64 {
    if a.len().min(b.len()) > HUGE {
        let half = a.len().min(b.len()) / 2;
        let (low, high) =
            rayon::join(|| dot(&a[..half], &b[..half]), || dot(&a[half..], &b[half..]));
        return low + high;
    }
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
    sum_over([a, b, weights], |[a, b, weight]| weight * a * b)
}

/// The sum of a term for each place that all the slices have.
pub(crate) fn sum_over<const N: usize>(
    slices: [&[f64]; N],
    term: impl Fn([f64; N]) -> f64 + Copy,
) -> f64 {
    let mut sums = widely(
        #[inline(always)]
        || sum_in_lanes(slices, term),
    );
    let count = slices.iter().fold(usize::MAX, |count, slice| count.min(slice.len()));
    let rest = (count - count % LANES..count).map(|at| term(slices.map(|slice| slice[at])));
    sums.iter_mut().zip(rest).for_each(|(sum, term)| *sum += term);
    sums.iter().sum()
}

pub(crate) fn weighted_square(a: &[f64], weights: &[f64]) -> f64 {
    weighted_dot(a, a, weights)
}

/// As by `f64::total_cmp`, but each number is turned into an integer once, and not in every comparison.
pub(crate) fn sort(values: &mut [f64]) {
    let keys: &mut [i64] = bytemuck::cast_slice_mut(values);
    // Negative numbers are in reverse order of their bits.
    let flip = |keys: &mut [i64]| keys.iter_mut().for_each(|key| *key ^= (*key >> 63) & i64::MAX);
    flip(keys);
    keys.sort_unstable();
    flip(keys);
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

/// Works on a slice in pieces, on several threads if it is huge. `work` is told where each starts.
pub(crate) fn in_pieces(values: &mut [f64], work: &(dyn Fn(usize, &mut [f64]) + Sync)) {
    const PIECE: usize = HUGE / 2;
    if values.len() <= HUGE {
        return work(0, values);
    }
    values.par_chunks_mut(PIECE).enumerate().for_each(|(at, piece)| work(at * PIECE, piece));
}

/// Like `copy_from_slice`, on several threads if it is huge.
pub(crate) fn copy(target: &mut [f64], source: &[f64]) {
    assert_eq!(target.len(), source.len());
    in_pieces(target, &|start, piece| piece.copy_from_slice(&source[start..][..piece.len()]));
}

/// The same for a target of any length.
pub(crate) fn assign(target: &mut Vec<f64>, source: &[f64]) {
    target.resize(source.len(), 0.0);
    copy(target, source);
}

/// `sum += factor * term`.
#[inline(always)]
pub(crate) fn add_scaled(sum: &mut [f64], factor: f64, term: &[f64]) {
    #[inline(always)]
    fn add(sum: &mut [f64], factor: f64, term: &[f64]) {
        sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
    }
    fn add_long(sum: &mut [f64], factor: f64, term: &[f64]) {
        let length = sum.len().min(term.len());
        let of_piece = |start: usize, piece: &mut [f64]| {
            widely(
                #[inline(always)]
                || add(piece, factor, &term[start..]),
            );
        };
        if length <= HUGE { of_piece(0, sum) } else { in_pieces(&mut sum[..length], &of_piece) }
    }
    if sum.len().min(term.len()) < LONG {
        add(sum, factor, term)
    } else {
        add_long(sum, factor, term)
    }
}

#[test]
fn numbers_are_sorted_as_by_their_total_order() {
    let mut values = [3.0, -0.0, f64::INFINITY, -1e-320, 0.0, -7.5, 2.0, -7.0, f64::MIN];
    sort(&mut values);
    assert!(values.is_sorted_by(|a, b| a.total_cmp(b).is_lt()), "{values:?}");
}

#[test]
fn huge_slices_have_all_their_entries_counted_once() {
    let count = 2 * HUGE + 3;
    let (mut values, ones) = (Vec::from_iter((0..count).map(|at| at as f64)), vec![1.0; count]);
    add_scaled(&mut values, 1.0, &ones);
    let mut copied = vec![0.0; 7];
    assign(&mut copied, &values);
    assert!(copied == values);
    assert_eq!(dot(&values, &ones), (count * (count + 1) / 2) as f64);
    assert!(is_finite(&values));
    values[count - 1] = f64::NAN;
    assert!(!is_finite(&values));
}
