//! The kernel against the formulas written out plainly, on shapes that fit no tile.

use bilevel_host::processor::instruction_sets;
use pulp::Arch;
use rand::RngExt;

use super::cpu::Cpu;
use super::matrix::Storage;
use super::{CommonQuery, Encoder, Inputs, Kernel, Weighting};
use crate::data::{Dataset, Kind, Shard};
use crate::problem::{Loss, Query, Sample, Scaling, Schema, Terms, Wanted};
use crate::random::{Purpose, Rng, Sampler, stream};
use crate::real::Real;
use crate::vector::{add_scaled, dot, norm};
use crate::{Batch, Stack};

pub(super) struct Case {
    pub(super) schema: Schema,
    pub(super) rows: Dataset,
    pub(super) y: Vec<f64>,
    pub(super) v: Vec<f64>,
}

impl Case {
    pub(super) fn new(
        kind: Kind,
        count: usize,
        features: usize,
        outputs: usize,
        rng: &mut Rng,
    ) -> Self {
        let loss = match outputs {
            1 if rng.random_bool(0.5) => Loss::Squared,
            1 => Loss::Logistic,
            _ => Loss::Softmax,
        };
        let classes = if loss == Loss::Squared { 0 } else { outputs.max(2) };
        let targets = (0..count).map(|_| rng.random_range(0..classes.max(2)) as f64).collect();
        let rows = Dataset::random(kind, features, targets, rng);
        let (intercept, is_scaled) = (rng.random_bool(0.5), rng.random_bool(0.5));
        let mut uniform = |length: usize, low: f64, high: f64| -> Vec<f64> {
            (0..length).map(|_| rng.random_range(low..high)).collect()
        };
        let scaling = is_scaled.then(|| Scaling {
            mean: uniform(features, -1.0, 1.0),
            deviation: uniform(features, 0.5, 2.0),
        });
        let schema = Schema {
            loss,
            classes: (0..classes).map(|class| class as f64).collect(),
            features,
            intercept,
            image: None,
            scaling,
            table: None,
            is_table: false,
            is_sparse: false,
        };
        let size = 2.0 / (features as f64).sqrt();
        let [y, v] = [(); 2].map(|()| uniform(schema.parameters(), -size, size));
        Self { schema, rows, y, v }
    }

    fn inputs(&self, row: usize) -> Vec<f64> {
        let mut inputs = vec![0.0; self.schema.features];
        self.rows.for_each_nonzero(row, |column, value| inputs[column] = value);
        if let Some(Scaling { mean, deviation }) = &self.schema.scaling {
            for (column, input) in inputs.iter_mut().enumerate() {
                *input = (*input - mean[column]) / deviation[column];
            }
        }
        inputs.extend(self.schema.intercept.then_some(1.0));
        inputs
    }

    /// The sums over `rows` of the loss, its gradient and its Hessian times v.
    fn reference(&self, rows: &[u32]) -> (f64, Vec<f64>, Vec<f64>) {
        let (mut total, mut gradient) = (0.0, vec![0.0; self.y.len()]);
        let mut product = gradient.clone();
        let targets: Vec<f64> = self.rows.targets().collect();
        for &row in rows {
            let (a, target) = (self.inputs(row as usize), targets[row as usize]);
            let apply = |model: &[f64]| model.chunks(a.len()).map(|row| dot(row, &a)).collect();
            let (z, u): (Vec<f64>, Vec<f64>) = (apply(&self.y), apply(&self.v));
            let (loss, first, second) = derivatives(self.schema.loss, &z, &u, target);
            total += loss;
            for (sum, factors) in [(&mut gradient, first), (&mut product, second)] {
                for (sum, factor) in sum.chunks_mut(a.len()).zip(factors) {
                    add_scaled(sum, factor, &a);
                }
            }
        }
        (total, gradient, product)
    }

    /// The sum over `rows` of the mean over the classes of p (1 - p), or of 1 for an amount.
    fn curvature(&self, rows: &[u32]) -> f64 {
        let of_row = |&row: &u32| {
            let a = self.inputs(row as usize);
            let z = Vec::from_iter(self.y.chunks(a.len()).map(|row| dot(row, &a)));
            let along = |at: usize| {
                let unit = Vec::from_iter((0..z.len()).map(|other| f64::from(other == at)));
                derivatives(self.schema.loss, &z, &unit, 0.0).2[at]
            };
            (0..z.len()).map(along).sum::<f64>() / z.len() as f64
        };
        rows.iter().map(of_row).sum()
    }

    fn check<T: Real>(&self, arch: Arch, batch: Batch, tolerance: f64) {
        let shards = [Shard::new(self.rows.clone(), self.rows.clone())];
        let encoder = &Encoder::new(&self.schema);
        let inputs = Inputs {
            shards: &shards,
            first_agent: 0,
            encoder,
            row_weights: [1.0; 2],
            weighting: Weighting::Equal,
        };
        let mut kernel = Cpu::<T>::new(arch, &inputs).unwrap();
        let [x, y, v] = [&vec![0.0], &self.y, &self.v].map(|row| Stack::new("", vec![row.clone()]));
        let sample = Sample { batch, seed: 3, draw: 4 };
        let everything = Wanted { inner_loss: true, outer_loss: true, ..Wanted::DIRECTIONS };
        let (mut fused, mut alone) = (Terms::for_agents(&x, &y), Terms::for_agents(&x, &y));
        let query = Query { x: &x, y: &y, v: &v, wanted: everything, sample, tasks: &[] };
        kernel.evaluate(&query, &mut fused).unwrap();
        let wanted = Wanted { hessian_product: true, ..Wanted::NOTHING };
        kernel.evaluate(&Query { wanted, ..query }, &mut alone).unwrap();

        let count = batch.of(self.rows.len());
        let [inner, outer] = [Purpose::TrainingBatch, Purpose::ValidationBatch].map(|purpose| {
            self.reference(Sampler::new(self.rows.len()).draw(count, || stream(3, purpose, 0, 4)))
        });
        let scale = self.rows.len() as f64 / count as f64;
        let compare = |term: &str, got: &[f64], sums: &[f64]| {
            let mut error = got.to_vec();
            add_scaled(&mut error, -scale, sums);
            let allowed = tolerance * scale * (norm(sums) + 1.0);
            let Self { schema, rows, .. } = self;
            assert!(norm(&error) <= allowed, "{term}, {arch:?}, {rows:?}, {batch}, {schema:?}");
        };
        compare("inner loss", &[fused[0].inner_loss], &[inner.0]);
        compare("inner gradient", &fused[0].inner_gradient, &inner.1);
        compare("H v", &fused[0].hessian_product, &inner.2);
        compare("H v alone", &alone[0].hessian_product, &inner.2);
        compare("outer loss", &[fused[0].outer_loss], &[outer.0]);
        compare("outer gradient", &fused[0].outer_gradient_y, &outer.1);
        assert_eq!([fused[0].rows_read, alone[0].rows_read], [2 * count as u64, count as u64]);
    }
}

impl Case {
    /// Three agents each train on some of the rows, and the first two validate on the others.
    fn check_common<T: Real>(&self, tolerance: f64) {
        let (count, length) = (self.rows.len(), self.y.len());
        let is_outer = |row: &usize| row % 5 > 2;
        let of_part = |part: usize| self.rows.select((0..count).filter(|row| row % 5 == part));
        let shards = [[0, 3], [1, 4], [2, 5]].map(|[a, b]| Shard::new(of_part(a), of_part(b)));
        let schema = Schema { is_sparse: true, ..self.schema.clone() };
        let mut encoder = Encoder::new(&schema);
        assert!(encoder.choose_sparse(0.0));
        let inputs = Inputs {
            shards: &shards,
            first_agent: 0,
            encoder: &encoder,
            row_weights: [2.0, 4.0],
            weighting: Weighting::Equal,
        };
        let mut kernel = Cpu::<T>::new(Arch::new(), &inputs).unwrap();
        let d = Vec::from_iter(self.v.iter().map(|entry| -2.0 * entry));
        let query = CommonQuery {
            models: [&self.y, &self.v, &d],
            share: 0.5,
            outer_factor: 1.5,
            merges: None,
        };
        let (mut each, mut merged) = (vec![Vec::new(); 3], [Vec::new()]);
        assert_eq!(kernel.sum_at(&query, &mut each), count as u64);
        kernel.sum_at(&CommonQuery { merges: Some(&[(2, 1), (0, 1)]), ..query }, &mut merged);
        let [total] = merged;
        assert!((0..total.len()).all(|at| total[at] == each[1][at] + each[2][at] + each[0][at]));

        let rows = |outer| {
            Vec::from_iter((0..count).filter(|row| is_outer(row) == outer).map(|row| row as u32))
        };
        let [(inner, gradient, product), (outer, q, _)] =
            [false, true].map(|outer| self.reference(&rows(outer)));
        let along = 3.0 * dot(&q, &self.v);
        let mut expected =
            vec![inner, 2.0 * outer, self.curvature(&rows(false)), along, -2.0 * along];
        let gv = product.iter().zip(&q).map(|(product, q)| product - 3.0 * q).collect();
        for mut vector in [gradient, gv, product.iter().map(|entry| -2.0 * entry).collect()] {
            vector[..length - schema.free_outputs() * schema.inputs()].fill(0.0);
            expected.extend(vector);
        }
        assert_eq!(total.len(), expected.len());
        let allowed = tolerance * (norm(&expected) + 1.0);
        add_scaled(&mut expected, -1.0, &total);
        assert!(norm(&expected) <= allowed, "{:?}, {schema:?}", self.rows);
    }
}

#[test]
fn sums_at_a_common_point_agree_with_the_plain_formulas_and_merge_to_the_bit() {
    let mut rng = stream(1, Purpose::Probe, 0, 0);
    // Each width of panel, several panels and pieces, and features with more values than one run.
    let shapes = [
        (5, 1, 1),
        (9, 40, 2),
        (70, 3_000, 1),
        (70, 33, 5),
        (131, 400, 16),
        (40, 400, 30),
        (6_000, 8, 3),
    ];
    for (rows, features, outputs) in shapes.repeat(2) {
        let case = Case::new(Kind::Sparse, rows, features, outputs, &mut rng);
        case.check_common::<f64>(1e-12);
        case.check_common::<f32>(2e-5);
    }
}

/// One row's loss, its gradient in the outputs z, and its Hessian there times u.
fn derivatives(loss: Loss, z: &[f64], u: &[f64], target: f64) -> (f64, Vec<f64>, Vec<f64>) {
    match loss {
        Loss::Squared => ((z[0] - target).powi(2) / 2.0, vec![z[0] - target], vec![u[0]]),
        Loss::Logistic => {
            let p = 1.0 / (1.0 + (-z[0]).exp());
            (z[0].exp().ln_1p() - target * z[0], vec![p - target], vec![p * (1.0 - p) * u[0]])
        }
        _ => {
            let total: f64 = z.iter().map(|z| z.exp()).sum();
            let p: Vec<f64> = z.iter().map(|z| z.exp() / total).collect();
            let first =
                p.iter().enumerate().map(|(class, p)| p - f64::from(class as f64 == target));
            let second = p.iter().zip(u).map(|(share, along)| share * (along - dot(&p, u)));
            (total.ln() - z[target as usize], first.collect(), second.collect())
        }
    }
}

#[test]
fn every_instruction_set_agrees_with_the_plain_formulas() {
    let mut rng = stream(0, Purpose::Probe, 0, 0);
    // Rows, features and outputs: around the sizes of blocks, vectors and tiles, and several chunks.
    let shapes = [
        (1, 1, 1),
        (2, 3, 2),
        (3, 15, 3),
        (5, 16, 4),
        (63, 17, 5),
        (64, 31, 6),
        (65, 33, 7),
        (129, 65, 1),
        (130, 7, 11),
        (67, 113, 1),
        (701, 397, 13),
        (70, 200, 20),
    ];
    let mut rearranged = Vec::new();
    for (rows, features, outputs) in shapes {
        for kind in
            [Kind::Table, Kind::Sparse, Kind::Image([1, features]), Kind::Image([features, 1])]
        {
            let case = Case::new(kind, rows, features, outputs, &mut rng);
            let matrix = Encoder::new(&case.schema).matrix::<f32>(&case.rows).unwrap();
            rearranged
                .extend(matrix.affine.stored.map(|_| matches!(matrix.storage, Storage::Packed(_))));
            for arch in instruction_sets() {
                for batch in [Batch::Full, Batch::Rows(rows.div_ceil(2).try_into().unwrap())] {
                    case.check::<f64>(arch, batch, 1e-12);
                    case.check::<f32>(arch, batch, 2e-5);
                }
            }
        }
    }
    assert!(rearranged.contains(&true) && rearranged.contains(&false));
}

#[test]
fn what_one_side_leaves_in_the_scratch_does_not_reach_another() {
    let mut rng = stream(2, Purpose::Probe, 0, 0);
    let case = Case::new(Kind::Table, 9, 70, 8, &mut rng);
    // These rows use few features, so their columns lie where the dense rows' have their padding.
    let others = Dataset::random(Kind::Sparse, 70, vec![1.0], &mut rng);
    let shards = [Shard::new(case.rows.clone(), others)];
    let encoder = &Encoder::new(&case.schema);
    let (row_weights, weighting) = ([1.0; 2], Weighting::Equal);
    let inputs = Inputs { shards: &shards, first_agent: 0, encoder, row_weights, weighting };
    let y = Stack::new("", vec![case.y.clone()]);
    let sample = Sample { batch: Batch::Full, seed: 0, draw: 0 };
    let query = Query { x: &y, y: &y, v: &y, wanted: Wanted::DIRECTIONS, sample, tasks: &[] };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let [first, second] = pool.install(|| {
        let mut kernel = Cpu::<f32>::new(Arch::new(), &inputs).unwrap();
        [(); 2].map(|()| {
            let mut terms = Terms::for_agents(&y, &y);
            kernel.evaluate(&query, &mut terms).unwrap();
            terms.remove(0).inner_gradient
        })
    });
    assert_eq!(first, second);
}

#[test]
fn the_fast_exponential_is_accurate_to_single_precision() {
    for step in 0..40_000 {
        let z = -(step as f32) / 1e3;
        let ratio = f64::from(z.exp_of_negative()) / f64::from(z).exp();
        assert!((ratio - 1.0).abs() < 4e-7, "exp({z}) is off by a factor of {ratio}");
    }
    assert!(f32::NAN.exp_of_negative().is_nan());
    assert_eq!([-46.0, f32::NEG_INFINITY].map(f32::exp_of_negative), [0.0; 2]);
}

#[test]
fn and_so_it_is_in_double_precision() {
    for z in (0..70_000).map(|step| -f64::from(step) / 99.0) {
        let ratio = z.exp_of_negative() / z.exp();
        assert!((ratio - 1.0).abs() < 5e-16, "exp({z}) is off by a factor of {ratio}");
    }
    assert!(f64::NAN.exp_of_negative().is_nan());
    assert_eq!([-710.0, -1e300, f64::NEG_INFINITY].map(f64::exp_of_negative), [0.0; 3]);
}

#[test]
fn batches_have_no_repeats_and_favour_no_row() {
    let (mut sampler, mut drawn) = (Sampler::new(70), [0_u32; 70]);
    for draw in 0..7_000 {
        let rows = sampler.draw(10, || stream(0, Purpose::TrainingBatch, 0, draw));
        assert!(rows.len() == 10 && rows.is_sorted_by(|a, b| a < b));
        rows.iter().for_each(|&row| drawn[row as usize] += 1);
    }
    // Each count has mean 1,000 and standard deviation 29.
    assert!(drawn.iter().all(|count| count.abs_diff(1_000) < 150), "{drawn:?}");
}
