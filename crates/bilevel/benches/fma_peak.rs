//! Prints the GFLOP/s of `f32` fused multiply-adds on all cores, with no memory traffic. This is the
//! ceiling that the kernel is measured against.

use std::hint::black_box;
use std::time::Instant;

use pulp::{Arch, Simd, WithSimd};

/// Independent sums: more than any processor's latency times its FMA units, and within 16 registers.
const CHAINS: usize = 12;
const STEPS: usize = 50_000_000;
const REPEATS: usize = 7;

struct MultiplyAdds;

impl WithSimd for MultiplyAdds {
    /// The operations done.
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let (factor, term) = black_box((simd.splat_f32s(0.5), simd.splat_f32s(1.0)));
        let mut sums = black_box([term; CHAINS]);
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, factor, term);
            }
        }
        black_box(sums);
        2 * S::F32_LANES * CHAINS * STEPS
    }
}

fn main() {
    let rate = |_| {
        let started = Instant::now();
        let operations: usize =
            rayon::broadcast(|_| Arch::new().dispatch(MultiplyAdds)).iter().sum();
        operations as f64 / started.elapsed().as_secs_f64() / 1e9
    };
    println!("{:.1}", (0..REPEATS).map(rate).fold(0.0, f64::max));
}
