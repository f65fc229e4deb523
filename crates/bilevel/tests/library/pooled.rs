//! A linear model on the pooled rows, by plain Newton steps. It shares no code with the library.

use bilevel::problem::Loss;
use faer::prelude::*;

#[derive(Clone)]
pub(crate) struct Rows {
    pub(crate) features: Mat<f64>,
    pub(crate) targets: Vec<f64>,
}

pub(crate) struct Pooled {
    loss: Loss,
    /// Training and validation rows, centred, and with a last column of ones.
    rows: [Rows; 2],
    /// Turns the free outputs into one for each class.
    basis: Mat<f64>,
    weights: Mat<f64>,
}

impl Pooled {
    pub(crate) fn new(loss: Loss, [train, validation]: &[Rows; 2]) -> Self {
        let (count, width) = train.features.shape();
        let centred = |rows: &Rows| {
            let mean = |j| train.features.col(j).sum() / count as f64;
            let means = Vec::from_iter((0..width).map(mean));
            Mat::from_fn(rows.targets.len(), width, |i, j| rows.features[(i, j)] - means[j])
        };
        let mut features = [train, validation].map(centred);
        if width > count {
            // The answer lies in the span of the rows.
            let span = features[0].transpose().qr().compute_thin_Q();
            features = features.map(|rows| rows * &span);
        }
        let rows = [0, 1].map(|side| {
            let (own, targets) = (&features[side], [train, validation][side].targets.clone());
            let entry = |i, j| if j < own.ncols() { own[(i, j)] } else { 1.0 };
            Rows { features: Mat::from_fn(own.nrows(), own.ncols() + 1, entry), targets }
        });
        let classes = train.targets.iter().fold(0.0, |most, target| target.max(most)) as usize + 1;
        let basis = match loss {
            Loss::Squared => faer::mat![[1.0]],
            Loss::Logistic => faer::mat![[0.0, 1.0]],
            // Helmert's orthonormal contrasts.
            _ => Mat::from_fn(classes - 1, classes, |k, class| {
                let entry = f64::from(class <= k) - f64::from(class == k + 1) * (k + 1) as f64;
                entry / (((k + 1) * (k + 2)) as f64).sqrt()
            }),
        };
        Self { loss, weights: Mat::zeros(rows[0].features.ncols(), basis.nrows()), rows, basis }
    }

    /// The mean loss, and each row's predicted amount or probabilities.
    fn measure(&self, side: usize, weights: &Mat<f64>) -> (f64, Mat<f64>) {
        let Rows { features, targets } = &self.rows[side];
        let (mut outputs, mut total) = (features * weights * &self.basis, 0.0);
        for (mut row, &target) in outputs.row_iter_mut().zip(targets) {
            if self.loss == Loss::Squared {
                total += (row[0] - target).powi(2) / 2.0;
                continue;
            }
            let most = row.as_ref().iter().copied().fold(f64::MIN, f64::max);
            let log_sum = most + row.as_ref().iter().map(|z| (z - most).exp()).sum::<f64>().ln();
            total += log_sum - row[target as usize];
            row.as_mut().iter_mut().for_each(|z| *z = (*z - log_sum).exp());
        }
        (total / targets.len() as f64, outputs)
    }

    /// The validation loss under a penalty for each feature, starting from the last call's weights.
    pub(crate) fn phi(&mut self, penalty: impl Fn(usize) -> f64) -> f64 {
        let (Rows { features, targets }, (width, free)) = (&self.rows[0], self.weights.shape());
        let (count, classes) = (targets.len() as f64, self.basis.ncols());
        let ridge = |j: usize| if j + 1 < width { penalty(j) } else { 0.0 };
        let inner = |weights: &Mat<f64>| {
            let squares = (0..width).map(|j| ridge(j) * weights.row(j).squared_norm_l2());
            self.measure(0, weights).0 + squares.sum::<f64>() / 2.0
        };
        let mut weights = self.weights.clone();
        for _ in 0..200 {
            let (is_squared, p) = (self.loss == Loss::Squared, self.measure(0, &weights).1);
            let aim = |i: usize, c: usize| {
                if is_squared { targets[i] } else { f64::from(c as f64 == targets[i]) }
            };
            let errors = Mat::from_fn(p.nrows(), classes, |i, c| (p[(i, c)] - aim(i, c)) / count);
            let data = features.transpose() * errors * self.basis.transpose();
            let gradient = Mat::from_fn(width * free, 1, |at, _| {
                let entry = (at % width, at / width);
                data[entry] + ridge(entry.0) * weights[entry]
            });
            let mixed = &p * self.basis.transpose();
            let mut hessian = Mat::from_fn(width * free, width * free, |a, b| {
                f64::from(a == b) * ridge(a % width)
            });
            for (k, l) in itertools::iproduct!(0..free, 0..free) {
                let curvature = |i: usize| {
                    let square =
                        (0..classes).map(|c| p[(i, c)] * self.basis[(k, c)] * self.basis[(l, c)]);
                    if is_squared {
                        1.0
                    } else {
                        square.sum::<f64>() - mixed[(i, k)] * mixed[(i, l)]
                    }
                };
                let curvatures = Col::from_fn(targets.len(), |i| curvature(i) / count);
                let mut block = hessian.submatrix_mut(k * width, l * width, width, width);
                block += features.transpose() * (curvatures.as_diagonal() * features);
            }
            let step = hessian.partial_piv_lu().solve(&gradient);
            let moved = |length: f64| {
                Mat::from_fn(width, free, |j, k| {
                    weights[(j, k)] - length * step[(k * width + j, 0)]
                })
            };
            let before = inner(&weights);
            let length = (0..50)
                .map(|halvings| 0.5_f64.powi(halvings))
                .find(|&length| inner(&moved(length)) <= before * (1.0 + 1e-9));
            weights = moved(length.unwrap_or(0.0));
            if (gradient.transpose() * step)[(0, 0)] <= 1e-9 * before {
                break;
            }
        }
        self.weights = weights;
        self.measure(1, &self.weights).0
    }

    /// The least over a grid of shared penalties, from far above the features' squares to far below.
    pub(crate) fn least_phi(&mut self) -> f64 {
        let features = &self.rows[0].features;
        let squares = features.col_iter().take(features.ncols() - 1);
        let squares =
            squares.map(|column| (column.squared_norm_l2() / features.nrows() as f64).ln());
        let sizes = Vec::from_iter(squares.filter(|size| *size > -40.0));
        let [least, most] =
            [f64::min, f64::max].map(|pick| sizes.iter().copied().reduce(pick).unwrap());
        let grid =
            (0..).map(|step| most + 10.0 - 0.5 * f64::from(step)).take_while(|&x| x > least - 26.0);
        grid.map(|x| self.phi(|_| x.exp())).fold(f64::INFINITY, f64::min)
    }
}
