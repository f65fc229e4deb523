//! Moving numbers between the lanes of vectors, in registers. The loops have constant bounds, and unroll.

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::Simd;

use crate::real::{MAX_LANES, Real};

/// The numbers in a vector.
pub(super) const fn count<S: Simd, T: Real>() -> usize {
    size_of::<T::Lanes<S>>() / size_of::<T>()
}

/// Leaves the sum of each vector's lanes, in order, at the start of the array. Side by side, a
/// vector takes three instructions in place of eight.
#[inline(always)]
pub(super) fn total_each<S: Simd, T: Real, const N: usize>(
    simd: S,
    vectors: &mut [T::Lanes<S>; N],
) {
    for_each_level::<S, T>(
        #[inline(always)]
        |level| {
            for at in 0..(N / 2) >> level {
                let [even, odd] = unzip::<S, T>(simd, [vectors[2 * at], vectors[2 * at + 1]]);
                vectors[at] = T::add_lanes(simd, even, odd);
            }
        },
    );
}

/// Exchanges the rows and the columns of as many vectors as one has lanes.
#[inline(always)]
pub(super) fn transpose<S: Simd, T: Real>(simd: S, square: &mut [T::Lanes<S>; MAX_LANES]) {
    for_each_level::<S, T>(
        #[inline(always)]
        |_| {
            let (before, half) = (*square, count::<S, T>() / 2);
            for at in 0..half {
                [square[at], square[half + at]] =
                    unzip::<S, T>(simd, [before[2 * at], before[2 * at + 1]]);
            }
        },
    );
}

/// Once for each halving of a vector. As a loop, it would be too long for the compiler to unroll.
#[inline(always)]
fn for_each_level<S: Simd, T: Real>(mut work: impl FnMut(usize)) {
    macro_rules! levels {
        ($($level:literal)+) => {
            $(if const { count::<S, T>() > 1 << $level } {
                work($level);
            })+
        };
    }
    levels!(0 1 2 3);
}

/// Of two vectors end to end, the numbers in even places and those in odd ones.
#[inline(always)]
fn unzip<S: Simd, T: Real>(simd: S, pair: [T::Lanes<S>; 2]) -> [T::Lanes<S>; 2] {
    let (mut halves, lanes) = ([T::Lanes::<S>::zeroed(); 2], count::<S, T>());
    if !unzip_on_x86(&simd, size_of::<T>(), cast_slice(&pair), cast_slice_mut(&mut halves)) {
        let (from, to): (&[T], &mut [T]) = (cast_slice(&pair), cast_slice_mut(&mut halves));
        for lane in 0..lanes {
            (to[lane], to[lanes + lane]) = (from[2 * lane], from[2 * lane + 1]);
        }
    }
    halves
}

/// The compiler does not find these shuffles by itself. Returns whether it knows the instruction set.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn unzip_on_x86(simd: &dyn std::any::Any, size: usize, pair: &[u8], halves: &mut [u8]) -> bool {
    use bytemuck::{bytes_of, cast, pod_read_unaligned};
    use pulp::x86::{V3, V4};

    if let Some(V4 { avx512f, .. }) = simd.downcast_ref() {
        let [a, b] = pod_read_unaligned(pair);
        let [even, odd] = match size {
            4 => const { [places(1, 0), places(1, 1)] },
            _ => const { [places(2, 0), places(2, 1)] },
        };
        halves.copy_from_slice(bytes_of(&[
            avx512f._mm512_permutex2var_ps(a, cast(even), b),
            avx512f._mm512_permutex2var_ps(a, cast(odd), b),
        ]));
    } else if let Some(V3 { avx, avx2, .. }) = simd.downcast_ref() {
        // These work within each half of a vector, so its middle quarters are then exchanged.
        const MIDDLE: i32 = 0b11_01_10_00;
        let [a, b] = pod_read_unaligned(pair);
        let [even, odd] = match size {
            4 => [avx._mm256_shuffle_ps::<0x88>(a, b), avx._mm256_shuffle_ps::<0xdd>(a, b)],
            _ => [avx._mm256_shuffle_ps::<0x44>(a, b), avx._mm256_shuffle_ps::<0xee>(a, b)],
        };
        halves.copy_from_slice(bytes_of(&[
            avx2._mm256_permute4x64_pd::<MIDDLE>(cast(even)),
            avx2._mm256_permute4x64_pd::<MIDDLE>(cast(odd)),
        ]));
    }
    simd.is::<V4>() || simd.is::<V3>()
}

#[cfg(not(target_arch = "x86_64"))]
fn unzip_on_x86(_: &dyn std::any::Any, _: usize, _: &[u8], _: &mut [u8]) -> bool {
    false
}

/// The words of every other number from the `first` on, where a number has so many words.
#[cfg(target_arch = "x86_64")]
const fn places(words: usize, first: usize) -> [u32; MAX_LANES] {
    let (mut places, mut at) = ([0; MAX_LANES], 0);
    while at < MAX_LANES {
        places[at] = ((2 * (at / words) + first) * words + at % words) as u32;
        at += 1;
    }
    places
}
