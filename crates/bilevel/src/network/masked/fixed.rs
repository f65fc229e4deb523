//! Numbers in fixed point: integers modulo 2^(64 L), as L words with the lowest first. Their sums
//! are exact, and so depend on no order.

const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;
const EXPONENT_BIAS: i32 = f64::MAX_EXP - 1;

/// 2^exponent, which must be a normal number.
pub(super) const fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + EXPONENT_BIAS) as u64) << MANTISSA_BITS)
}

/// The bits after the point.
const fn fraction(words: usize) -> i32 {
    if words == 2 { 96 } else { 32 * words as i32 }
}

/// Numbers below this size have a sum that fits, if there are `terms` of them.
pub(super) fn limit(words: usize, terms: usize) -> f64 {
    power_of_two(64 * words as i32 - 1 - fraction(words)) / terms.next_power_of_two() as f64
}

/// `value` must be below the [`limit`]. Bits beyond the fraction are cut off.
#[inline(always)]
pub(super) fn encode<const L: usize>(value: f64) -> [u64; L] {
    let bits = value.abs().to_bits();
    let mantissa = bits & ((1 << MANTISSA_BITS) - 1) | 1 << MANTISSA_BITS;
    let shift = (bits >> MANTISSA_BITS) as i32 - EXPONENT_BIAS - MANTISSA_BITS as i32 + fraction(L);
    let (mantissa, shift) = match usize::try_from(shift) {
        Ok(shift) => (mantissa, shift),
        Err(_) => (mantissa.unbounded_shr(shift.unsigned_abs()), 0),
    };
    let (lowest, pair) = (shift / 64, u128::from(mantissa) << (shift % 64));
    let size = std::array::from_fn(|at| match at.wrapping_sub(lowest) {
        0 => pair as u64,
        1 => (pair >> 64) as u64,
        _ => 0,
    });
    negated_if(value < 0.0, size)
}

/// The nearest `f64`.
#[inline(always)]
pub(super) fn decode<const L: usize>(number: [u64; L]) -> f64 {
    let is_negative = number[L - 1] >> 63 == 1;
    let size = negated_if(is_negative, number);
    let lower = size.iter().rposition(|&word| word != 0).unwrap_or(0).saturating_sub(1);
    // Whether anything lies below decides a tie.
    let has_rest = size[..lower].iter().any(|&word| word != 0);
    let pair = u128::from(size[lower + 1]) << 64 | u128::from(size[lower]) | u128::from(has_rest);
    let value = pair as f64 * power_of_two(64 * lower as i32 - fraction(L));
    if is_negative { -value } else { value }
}

#[inline(always)]
fn negated_if<const L: usize>(is_so: bool, number: [u64; L]) -> [u64; L] {
    let mut result = [0; L];
    add(&mut result, number, is_so);
    result
}

/// Subtracting is adding the complement and 1.
#[inline(always)]
pub(super) fn add<const L: usize>(sum: &mut [u64; L], term: [u64; L], subtracts: bool) {
    let (flip, mut carry) = (u64::from(subtracts).wrapping_neg(), subtracts);
    for (sum, term) in sum.iter_mut().zip(term) {
        (*sum, carry) = sum.carrying_add(term ^ flip, carry);
    }
}

/// Adds numbers, given as bytes, to as many that are given as words.
pub(super) fn add_bytes<const L: usize>(sums: &mut [u64], bytes: &[u8], subtracts: bool) {
    let terms = bytes.as_chunks::<8>().0.as_chunks::<L>().0;
    for (sum, term) in sums.as_chunks_mut().0.iter_mut().zip(terms) {
        add(sum, term.map(u64::from_le_bytes), subtracts);
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::random::{Purpose, stream};

    #[test]
    fn a_sum_of_two_is_rounded_as_the_processor_rounds_it() {
        let mut rng = stream(0, Purpose::Split, 0, 0);
        let mut draw = || rng.random_range(-1.0..1.0) * power_of_two(rng.random_range(-60..126));
        for (a, b) in std::iter::repeat_with(|| (draw(), draw())).take(100_000) {
            let (mut usual, mut wide) = (encode::<4>(a), encode::<8>(a));
            add(&mut usual, encode(b), false);
            add(&mut wide, encode(b), true);
            assert_eq!([decode(usual), decode(wide)], [a + b, a - b], "{a:e} and {b:e}");
            if [a, b].iter().all(|term| (1e-12..limit(2, 2)).contains(&term.abs())) {
                let mut narrow = encode::<2>(a);
                add(&mut narrow, encode(b), false);
                assert_eq!(decode(narrow), a + b);
            }
        }
    }

    #[test]
    fn the_ends_of_the_range_hold() {
        let largest = limit(4, 5).next_down();
        let mut sum = [0; 4];
        (0..8).for_each(|_| add(&mut sum, encode(-largest), false));
        assert_eq!(decode(sum), -8.0 * largest);
        let least = power_of_two(-128);
        let cut = [0.0, -0.0, 5e-324, least / 2.0, -1.5 * least].map(|x| decode(encode::<4>(x)));
        assert_eq!(cut, [0.0, 0.0, 0.0, 0.0, -least]);
    }
}
