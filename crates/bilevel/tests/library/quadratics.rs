//! Random quadratic problems, with their answers in closed form.

use bilevel::problem::{Agents, Quadratic};
use faer::Scale;
use faer::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use serde_json::json;

#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub(crate) seed: u64,
    pub(crate) agents: usize,
    pub(crate) x_length: usize,
    pub(crate) y_length: usize,
    /// Of each agent's A.
    pub(crate) condition: f64,
    /// Whether the agents' A share their eigenvectors, which keeps their mean ill-conditioned.
    pub(crate) aligned: bool,
    pub(crate) inner_scale: f64,
    pub(crate) outer_scale: f64,
}

#[derive(Clone)]
struct Agent {
    a: Mat<f64>,
    b_matrix: Mat<f64>,
    b: Mat<f64>,
    c: Mat<f64>,
    d: Mat<f64>,
    s: f64,
    rho: f64,
}

#[derive(Clone)]
pub(crate) struct Case(Vec<Agent>);

impl Recipe {
    pub(crate) fn easy(agents: usize) -> Self {
        let (inner_scale, outer_scale) = (1.0, 1.0);
        Self {
            seed: 1,
            agents,
            x_length: 3,
            y_length: 4,
            condition: 2.0,
            aligned: false,
            inner_scale,
            outer_scale,
        }
    }

    pub(crate) fn draw(&self) -> Case {
        let (mut rng, q) = (ChaCha8Rng::seed_from_u64(self.seed), self.y_length);
        let mut basis = None;
        let agent = |_| {
            let size = self.inner_scale * 10_f64.powf(rng.random_range(-0.5..0.5));
            let [s, rho] =
                [0.5..2.0, 0.05..0.5].map(|range| self.outer_scale * rng.random_range(range));
            let mut normal = |rows, columns, scale: f64| {
                Mat::from_fn(rows, columns, |_, _| scale * rng.sample::<f64, _>(StandardNormal))
            };
            let rotation = normal(q, q, 1.0).qr().compute_Q();
            let basis = if self.aligned { basis.get_or_insert(rotation) } else { &rotation };
            let root = |column: usize| {
                (size * self.condition.powf(-(column as f64) / (q - 1).max(1) as f64)).sqrt()
            };
            let half = Mat::from_fn(q, q, |row, column| basis[(row, column)] * root(column));
            Agent {
                a: &half * half.transpose(),
                b_matrix: normal(q, self.x_length, size / (q as f64).sqrt()),
                b: normal(q, 1, size),
                c: normal(q, 1, 1.0),
                d: normal(self.x_length, 1, 1.0),
                s,
                rho,
            }
        };
        Case((0..self.agents).map(agent).collect())
    }
}

impl Case {
    /// As many agents, all like the first.
    pub(crate) fn alike(&self) -> Self {
        Self(vec![self.0[0].clone(); self.0.len()])
    }

    pub(crate) fn objectives(&self) -> Vec<Quadratic> {
        let rows = |matrix: &Mat<f64>| -> Vec<Vec<f64>> {
            matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
        };
        let agent = |Agent { a, b_matrix, b, c, d, s, rho }: &Agent| {
            let [b, c, d] = [b, c, d].map(|column| rows(column).concat());
            json!({"A": rows(a), "B": rows(b_matrix), "b": b, "c": c, "d": d, "s": s, "rho": rho})
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        let agents: Vec<_> = self.0.iter().map(agent).collect();
        std::fs::write(&file, json!({ "agents": agents }).to_string()).unwrap();
        Quadratic::read(file.path()).unwrap()
    }

    pub(crate) fn problem(&self) -> Agents<Quadratic> {
        Agents::new(self.objectives())
    }

    /// M and m of y*(x) = M x + m, for the agents that share a y with this one.
    fn response(&self, own: &Agent, has_private_y: bool) -> [Mat<f64>; 2] {
        let sharing = if has_private_y { std::slice::from_ref(own) } else { &self.0 };
        let sum = |term: fn(&Agent) -> &Mat<f64>| {
            sharing.iter().map(term).cloned().reduce(|a, b| a + b).unwrap()
        };
        let inner = sum(|agent| &agent.a).partial_piv_lu();
        [inner.solve(sum(|agent| &agent.b_matrix)), inner.solve(sum(|agent| &agent.b))]
    }

    /// The best x. Since y*(x) is linear, Phi is a quadratic whose gradient is zero there.
    pub(crate) fn answer_with(&self, has_private_y: bool) -> Vec<f64> {
        let of = |agent: &Agent| {
            let [slope, offset] = self.response(agent, has_private_y);
            let identity = Mat::<f64>::identity(slope.ncols(), slope.ncols());
            let [s, rho] = [agent.s, agent.rho].map(Scale);
            (
                s * (slope.transpose() * &slope) + rho * &identity,
                s * (slope.transpose() * (&agent.c - &offset)) + rho * &agent.d,
            )
        };
        let (hessian, pull) = self.0.iter().map(of).reduce(|a, b| (a.0 + b.0, a.1 + b.1)).unwrap();
        hessian.partial_piv_lu().solve(pull).col_as_slice(0).to_vec()
    }

    pub(crate) fn answer(&self) -> Vec<f64> {
        self.answer_with(false)
    }

    /// Phi, the norm of its gradient, and each agent's y* one after another.
    pub(crate) fn exact(&self, x: &[f64], has_private_y: bool) -> (f64, f64, Vec<f64>) {
        let (x, share) = (Mat::from_fn(x.len(), 1, |row, _| x[row]), (self.0.len() as f64).recip());
        let (mut phi, mut gradient, mut all_y) = (0.0, Mat::zeros(x.nrows(), 1), Vec::new());
        for agent in &self.0 {
            let [slope, offset] = self.response(agent, has_private_y);
            let y = &slope * &x + offset;
            let (of_y, of_x, [s, rho]) =
                (&y - &agent.c, &x - &agent.d, [agent.s, agent.rho].map(|own| share * own));
            phi += (s * of_y.squared_norm_l2() + rho * of_x.squared_norm_l2()) / 2.0;
            gradient += Scale(s) * (slope.transpose() * of_y) + Scale(rho) * of_x;
            all_y.extend(y.col_as_slice(0));
        }
        (phi, gradient.norm_l2(), all_y)
    }
}

pub(crate) fn relative_error(got: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(got.len(), expected.len());
    let error: f64 = got.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (error / expected.iter().map(|value| value * value).sum::<f64>()).sqrt()
}
