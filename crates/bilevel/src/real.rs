//! `f32` and `f64` behind one interface, as single numbers, as SIMD vectors and in blocks.

use bytemuck::Pod;
use num_traits::Float;
use pulp::Simd;

/// Rows in a block: enough to spread the cost of storing a tile, few enough to stay in cache.
pub(crate) const BLOCK_ROWS: usize = 64;

/// One number for each row of a block.
pub(crate) type Block<T> = [T; BLOCK_ROWS];

/// The lanes of the widest vector. Dense rows are read in whole vectors, past their ends and into
/// the next row, so this many numbers must follow the last one.
pub(crate) const MAX_LANES: usize = 16;

#[inline(always)]
pub(crate) fn combine<T: Real>(
    entries: &mut Block<T>,
    other: &Block<T>,
    formula: impl Fn(T, T) -> T,
) {
    for (entry, &other) in entries.iter_mut().zip(other) {
        *entry = formula(*entry, other);
    }
}

pub(crate) trait Real: Float + Pod + Send + Sync + std::ops::AddAssign {
    type Lanes<S: Simd>: Pod;

    /// The value of each byte, to be broadcast straight from memory.
    const BYTES: &'static [Self; 256];

    fn from_f64(value: f64) -> Self;
    fn as_f64(self) -> f64;
    fn from_byte(value: u8) -> Self;
    /// exp of a number that is not positive.
    fn exp_of_negative(self) -> Self;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Lanes<S>;
    fn add_lanes<S: Simd>(simd: S, a: Self::Lanes<S>, b: Self::Lanes<S>) -> Self::Lanes<S>;
    /// `a * b + c`, fused where the processor can.
    fn mul_add_lanes<S: Simd>(
        simd: S,
        a: Self::Lanes<S>,
        b: Self::Lanes<S>,
        c: Self::Lanes<S>,
    ) -> Self::Lanes<S>;
}

macro_rules! impl_real {
    ($real:ty, $lanes:ident, $exp:path, $splat:ident, $add:ident, $mul_add:ident) => {
        impl Real for $real {
            type Lanes<S: Simd> = S::$lanes;

            const BYTES: &'static [Self; 256] = &{
                let (mut values, mut byte) = ([0.0; 256], 0);
                while byte < values.len() {
                    (values[byte], byte) = (byte as Self, byte + 1);
                }
                values
            };

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn as_f64(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn from_byte(value: u8) -> Self {
                value.into()
            }
            #[inline(always)]
            fn exp_of_negative(self) -> Self {
                $exp(self)
            }
            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$lanes {
                simd.$splat(value)
            }
            #[inline(always)]
            fn add_lanes<S: Simd>(simd: S, a: S::$lanes, b: S::$lanes) -> S::$lanes {
                simd.$add(a, b)
            }
            #[inline(always)]
            fn mul_add_lanes<S: Simd>(
                simd: S,
                a: S::$lanes,
                b: S::$lanes,
                c: S::$lanes,
            ) -> S::$lanes {
                simd.$mul_add(a, b, c)
            }
        }
    };
}

impl_real!(f32, f32s, branchless_exp, splat_f32s, add_f32s, mul_add_e_f32s);
impl_real!(f64, f64s, branchless_exp_f64, splat_f64s, add_f64s, mul_add_e_f64s);

/// exp(z) for z <= 0, to a few units in the last place. With no call and no branch, a loop over it
/// vectorizes: exp(z) = 2^n exp(r), where n = round(z / ln 2) and |r| <= ln 2 / 2.
#[inline(always)]
fn branchless_exp(z: f32) -> f32 {
    /// Below this it is 0: such probabilities change no sum, and their products would be slow subnormals.
    const FLOOR: f32 = -45.0;
    /// Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln 2 in two parts. The first has few enough bits that its product with n is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
    const TAYLOR: [f32; 7] = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];

    // Unlike `max`, this comparison lets a NaN through.
    let (z, is_zero) = if z < FLOOR { (FLOOR, true) } else { (z, false) };
    let rounded = z * std::f32::consts::LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = (z - n * LN_2_HIGH) - n * LN_2_LOW;
    let power_of_two =
        f32::from_bits(if is_zero { 0 } else { rounded.to_bits().wrapping_add(127) << 23 });
    TAYLOR.iter().fold(1.0 / 5040.0, |sum, coefficient| sum * r + coefficient) * power_of_two
}

/// The same in `f64`. It is 0 where the result would be subnormal.
#[inline(always)]
fn branchless_exp_f64(z: f64) -> f64 {
    const FLOOR: f64 = -708.0;
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    /// The second part is what the first leaves of the exact ln 2, and not of the rounded one.
    const LN_2_HIGH: f64 = 2_977_044_471.0 / (1_u64 << 32) as f64;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const TAYLOR: [f64; 14] = {
        let (mut terms, mut power) = ([1.0; 14], 1);
        while power < terms.len() {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };

    let rounded = z * std::f64::consts::LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = (z - n * LN_2_HIGH) - n * LN_2_LOW;
    let power_of_two = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    let mut sum = TAYLOR[13];
    for power in (0..13).rev() {
        sum = sum * r + TAYLOR[power];
    }
    if z < FLOOR { 0.0 } else { sum * power_of_two }
}

/// A stored feature that widens to `T` in registers.
pub(crate) trait Element<T>: Copy + Sync {
    fn widen(self) -> T;
}

impl<T: Real> Element<T> for u8 {
    #[inline(always)]
    fn widen(self) -> T {
        T::from_byte(self)
    }
}

impl<T: Real> Element<T> for T {
    #[inline(always)]
    fn widen(self) -> T {
        self
    }
}
