//! What draws per-feature penalties toward a shared one.
//!
//! The validation rows are evidence on x, and each x_j is a priori normal about the mean of all. The
//! most probable x then minimizes `f + (fixed + relative f) |x - mean x|^2 / 2`.

use crate::schema::Schema;

/// The prior's standard deviation of a penalty's logarithm. With twice this, a few validation rows can
/// make dense models some percent worse than a shared penalty does.
const DEVIATION: f64 = 0.5;
/// With a few times this many validation rows, free penalties overfit next to nothing.
const AMPLE_ROWS: f64 = 1_000.0;
const AMPLE_ROWS_PER_FEATURE: f64 = 4.0;

/// By default there is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Prior {
    fixed: f64,
    relative: f64,
}

impl Prior {
    /// The prior is tighter where a penalty moves several outputs, and where small moves of many penalties
    /// could fit the validation rows by heart. It fades once those rows are ample.
    pub(in crate::problem) fn new(schema: &Schema, validation_rows: usize) -> Self {
        let (loss, rows, features) = (schema.loss, validation_rows as f64, schema.features as f64);
        let plenty = rows / AMPLE_ROWS.max(AMPLE_ROWS_PER_FEATURE * features);
        let tightening = schema.free_outputs() as f64 * (1.0 + features / rows)
            / (1.0 + plenty * plenty * plenty * plenty);
        let weight = tightening / (DEVIATION * DEVIATION * rows);
        // A squared loss or a deviance becomes a log-likelihood over the noise's variance, 2 f.
        match loss.has_dispersion() {
            false => Self { fixed: weight, relative: 0.0 },
            true => Self { fixed: 0.0, relative: 2.0 * weight },
        }
    }

    /// Its curvature along any one entry of x.
    pub(crate) fn stiffness(self, loss: f64) -> f64 {
        self.fixed + self.relative * loss.max(0.0)
    }

    pub(in crate::problem) fn depends_on_loss(self) -> bool {
        self.relative > 0.0
    }

    /// The objective for this validation loss, and its derivative by that loss.
    pub(crate) fn objective(self, x: &[f64], loss: f64) -> (f64, f64) {
        let spread = deviations(x).map(|deviation| deviation * deviation).sum::<f64>() / 2.0;
        (loss + self.stiffness(loss) * spread, 1.0 + self.relative * spread)
    }

    /// Adds the objective's derivatives by x at a fixed loss.
    pub(crate) fn add_gradient(self, x: &[f64], loss: f64, gradient: &mut [f64]) {
        let stiffness = self.stiffness(loss);
        gradient.iter_mut().zip(deviations(x)).for_each(|(sum, apart)| *sum += stiffness * apart);
    }
}

fn deviations(x: &[f64]) -> impl Iterator<Item = f64> {
    let mean = x.iter().sum::<f64>() / x.len() as f64;
    x.iter().map(move |entry| entry - mean)
}
