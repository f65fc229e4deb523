//! A problem of your own: four weather stations each fit a smooth curve to their noisy readings of
//! one daily cycle, and together learn how smooth it should be.
//!
//! ```text
//! l = mean (y[hour] - reading)^2 / 2 + exp(x) sum_hour (y[hour + 1] - y[hour])^2 / 2
//! f = the same mean over readings that were held out
//! ```

use bilevel::problem::{Agents, Objective, Point, check_derivatives};
use bilevel::{Graph, Network, Run, RunSettings, Solver, Topology};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const HOURS: usize = 24;

/// An hour, and the temperature that was measured then.
type Reading = (usize, f64);

struct Station {
    readings: Vec<Reading>,
    held_out: Vec<Reading>,
}

impl Objective for Station {
    fn start(&self) -> Point {
        Point::zeros(1, HOURS)
    }

    fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
        misfit(&self.readings, y, by_y) + bend(x[0].exp(), y, y, by_y) / 2.0
    }

    fn outer(&self, _x: &[f64], y: &[f64], _by_x: &mut [f64], by_y: &mut [f64]) -> f64 {
        misfit(&self.held_out, y, by_y)
    }

    fn products(&self, x: &[f64], y: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
        for &(hour, _) in &self.readings {
            by_y[hour] += v[hour] / self.readings.len() as f64;
        }
        by_x[0] = bend(x[0].exp(), v, y, by_y);
    }
}

/// Returns half the mean squared error of the curve, and adds its gradient.
fn misfit(readings: &[Reading], curve: &[f64], gradient: &mut [f64]) -> f64 {
    let mut loss = 0.0;
    for &(hour, reading) in readings {
        let error = curve[hour] - reading;
        gradient[hour] += error / readings.len() as f64;
        loss += error * error / (2 * readings.len()) as f64;
    }
    loss
}

/// Returns `strength` times the product of two curves' slopes, and adds its gradient by `b`.
fn bend(strength: f64, a: &[f64], b: &[f64], gradient: &mut [f64]) -> f64 {
    let mut product = 0.0;
    for hour in 0..HOURS {
        let next = (hour + 1) % HOURS;
        let pull = strength * (a[next] - a[hour]);
        gradient[next] += pull;
        gradient[hour] -= pull;
        product += pull * (b[next] - b[hour]);
    }
    product
}

fn station(seed: u64) -> Station {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut reading = |_| {
        let hour = rng.random_range(0..HOURS);
        let truth = (std::f64::consts::TAU * hour as f64 / HOURS as f64).sin();
        (hour, truth + rng.random_range(-1.0..1.0))
    };
    let readings = (0..15).map(&mut reading).collect();
    Station { readings, held_out: (0..50).map(reading).collect() }
}

fn main() -> bilevel::Result<()> {
    let mut problem = Agents::new((0..4).map(station));
    check_derivatives(&mut problem)?;

    let network = Network::local(Graph::from_topology(&Topology::Ring, 4, 0)?);
    let mut run = Run::new(&mut problem, network, &Solver::default(), &RunSettings::default())?;
    let outcome = run.advance_to(10_000)?;

    println!("{} after {} rounds", outcome.status, outcome.last.rounds);
    println!("smoothing strength {:.4}", outcome.x[0].exp());
    println!("held-out loss {:.4}", outcome.last.validation_loss);
    Ok(())
}
