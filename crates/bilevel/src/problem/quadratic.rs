//! A problem whose answer is known in closed form.

use std::path::Path;

use faer::{Mat, Side};
use serde::{Deserialize, Serialize};

use super::{Objective, Point, ProblemError, check_length};
use crate::file::{self, FileError, open_text};
use crate::limits::check_memory;
use crate::vector::{add_scaled, dot};
use crate::{Result, memory};

/// One agent of the quadratic problem:
///
/// ```text
/// l = y.A y / 2 - y.(B x + b)        f = (s/2) |y - c|^2 + (rho/2) |x - d|^2
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Quadratic(Coefficients);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Coefficients {
    #[serde(rename = "A")]
    curvature: Vec<Vec<f64>>,
    #[serde(rename = "B")]
    coupling: Vec<Vec<f64>>,
    #[serde(rename = "b")]
    offset: Vec<f64>,
    #[serde(rename = "c")]
    y_target: Vec<f64>,
    #[serde(rename = "d")]
    x_target: Vec<f64>,
    #[serde(rename = "s")]
    y_weight: f64,
    #[serde(rename = "rho")]
    x_weight: f64,
}

#[derive(Deserialize)]
struct Document {
    agents: Vec<Coefficients>,
}

const EXPECTED: &str = "a quadratic problem in JSON";

impl Quadratic {
    /// Reads all agents from `{"agents": [{"A", "B", "b", "c", "d", "s", "rho"}, ...]}`.
    ///
    /// Each A must be symmetric, and their mean positive definite.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        // Each number is followed by a comma.
        let room = memory::room();
        let bytes = |count: file::Count| size_of::<f64>() * count.marks;
        let count =
            file::count(path, b',', room / 3, |count| bytes(count) > room).unwrap_or_default();
        check_memory(bytes(count), || {
            format!("{}, at about {} numbers", path.display(), count.marks)
        })?;
        let document: Document = serde_json::from_reader(open_text(path)?).map_err(|cause| {
            if cause.is_eof() || cause.is_io() {
                FileError::from_io(path, cause.into())
            } else {
                FileError::wrong_format(path, EXPECTED, cause)
            }
        })?;
        let agents = document.agents;
        let Some(first) = agents.first().filter(|first| !first.offset.is_empty()) else {
            return Err(
                FileError::wrong_format(path, EXPECTED, "it has no agents, or an empty b").into()
            );
        };
        let (x_length, y_length) = (first.x_target.len(), first.offset.len());
        for (agent, coefficients) in agents.iter().enumerate() {
            coefficients.check(agent, x_length, y_length)?;
        }
        let mean = Mat::from_fn(y_length, y_length, |row, column| {
            let entries = agents.iter().map(|agent| agent.curvature[row][column]);
            entries.map(|entry| entry / agents.len() as f64).sum::<f64>()
        });
        match mean.self_adjoint_eigenvalues(Side::Lower).map_or(f64::NAN, |ascending| ascending[0])
        {
            curvature if curvature > 0.0 => Ok(agents.into_iter().map(Self).collect()),
            curvature => Err(ProblemError::NotConvex { curvature }.into()),
        }
    }
}

impl Coefficients {
    fn check(&self, agent: usize, x_length: usize, y_length: usize) -> Result<(), ProblemError> {
        check_length(agent, "b", self.offset.len(), y_length)?;
        check_length(agent, "c", self.y_target.len(), y_length)?;
        check_length(agent, "d", self.x_target.len(), x_length)?;
        check_length(agent, "A", self.curvature.len(), y_length)?;
        check_length(agent, "B", self.coupling.len(), y_length)?;
        for (curvature, coupling) in self.curvature.iter().zip(&self.coupling) {
            check_length(agent, "a row of A", curvature.len(), y_length)?;
            check_length(agent, "a row of B", coupling.len(), x_length)?;
        }
        let a = &self.curvature;
        // Mirrored entries that were rounded to six digits may differ in the last.
        let tolerance = 1e-5 * a.iter().flatten().fold(0.0, |most, entry| entry.abs().max(most));
        let mut entries = (0..y_length).flat_map(|row| (0..row).map(move |column| (row, column)));
        match entries.find(|&(row, column)| (a[row][column] - a[column][row]).abs() > tolerance) {
            Some((row, column)) => Err(ProblemError::NotSymmetric { agent, row, column }),
            None => Ok(()),
        }
    }
}

impl Objective for Quadratic {
    fn start(&self) -> Point {
        Point::zeros(self.0.x_target.len(), self.0.offset.len())
    }

    fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
        let Coefficients { curvature, coupling, offset, .. } = &self.0;
        let mut loss = 0.0;
        for (row, gradient) in by_y.iter_mut().enumerate() {
            let (spring, pull) = (dot(&curvature[row], y), dot(&coupling[row], x) + offset[row]);
            *gradient = spring - pull;
            loss += y[row] * (spring / 2.0 - pull);
        }
        loss
    }

    fn outer(&self, x: &[f64], y: &[f64], by_x: &mut [f64], by_y: &mut [f64]) -> f64 {
        half_square(self.0.x_weight, x, &self.0.x_target, by_x)
            + half_square(self.0.y_weight, y, &self.0.y_target, by_y)
    }

    fn products(&self, _: &[f64], _: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
        for (row, product) in by_y.iter_mut().enumerate() {
            *product = dot(&self.0.curvature[row], v);
            add_scaled(by_x, -v[row], &self.0.coupling[row]);
        }
    }

    fn diagonal(&self, _: &[f64], _: &[f64], diagonal: &mut [f64]) {
        let entries = diagonal.iter_mut().enumerate();
        entries.for_each(|(row, entry)| *entry = self.0.curvature[row][row]);
    }

    fn fingerprint(&self) -> u64 {
        crate::fingerprint::fingerprint(&self.0)
    }
}

/// Returns (weight / 2) |point - target|^2, and writes its gradient.
fn half_square(weight: f64, point: &[f64], target: &[f64], gradient: &mut [f64]) -> f64 {
    let mut loss = 0.0;
    for ((gradient, point), target) in gradient.iter_mut().zip(point).zip(target) {
        *gradient = weight * (point - target);
        loss += *gradient * (point - target) / 2.0;
    }
    loss
}
