//! Student's t, and the 95% intervals that follow from a standard error.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The normal distribution's 97.5% point.
const Z: f64 = 1.959_963_984_540_054;
/// From here on a series in 1 / freedom gives that of Student's t to nine digits.
const AMPLE_FREEDOM: f64 = 1e3;
/// From here on the incomplete beta function has fewer digits than the normal distribution.
const ENDLESS_FREEDOM: f64 = 1e8;

/// The standard errors on either side of a 95% interval. Infinite degrees of freedom give the normal one.
pub(super) fn reach(freedom: f64) -> Option<f64> {
    if freedom >= AMPLE_FREEDOM {
        let second = (5.0 * Z.powi(5) + 16.0 * Z.powi(3) + 3.0 * Z) / 96.0;
        return Some(Z + ((Z.powi(3) + Z) / 4.0 + second / freedom) / freedom);
    }
    student(freedom).map(|student| student.inverse_cdf(0.975))
}

/// The chance of an estimate so many standard errors from zero, on either side, if the effect is zero.
pub(super) fn p_value(errors: f64, freedom: f64) -> Option<f64> {
    match errors.is_finite() {
        true if freedom >= ENDLESS_FREEDOM => {
            Some(libm::erfc(errors.abs() / std::f64::consts::SQRT_2))
        }
        true => student(freedom).map(|student| 2.0 * student.sf(errors.abs())),
        false => None,
    }
}

fn student(freedom: f64) -> Option<StudentsT> {
    StudentsT::new(0.0, 1.0, freedom).ok().filter(|_| freedom >= 1.0)
}

/// Wilson's interval for a share of so many rows, which stays sound at 0 and at 1.
pub(super) fn of_share(share: f64, rows: f64, reach: f64) -> [f64; 2] {
    let pull = reach * reach / rows;
    let half = (pull * (share * (1.0 - share) + pull / 4.0)).sqrt();
    [-half, half].map(|side| ((share + pull / 2.0 + side) / (1.0 + pull)).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reach_has_a_p_value_of_5_percent() {
        // With two degrees of freedom the distribution function is 1/2 + t / (2 sqrt(2 + t^2)).
        assert!(
            (reach(2.0).unwrap() - 0.95 * (2.0 / (1.0 - 0.95_f64.powi(2))).sqrt()).abs() < 1e-9
        );
        for freedom in (1..1_100).map(f64::from).chain([1e4, 1e6, 9e7, 1e9, f64::INFINITY]) {
            let p = p_value(reach(freedom).unwrap(), freedom).unwrap();
            assert!((p - 0.05).abs() < 1e-7, "{p} for {freedom}");
        }
        assert_eq!((reach(0.0), p_value(f64::NAN, 5.0)), (None, None));
    }

    #[test]
    fn none_of_ten_is_at_most_28_percent() {
        let [low, high] = of_share(0.0, 10.0, Z);
        assert!(low < 1e-15 && (high - Z * Z / (10.0 + Z * Z)).abs() < 1e-15);
    }
}
