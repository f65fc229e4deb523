//! No part of a private y is sent, even without masks.

use bilevel::problem::{Agents, Objective, Point};
use bilevel::{Run, RunSettings};

use super::tap::overheard;
use crate::solvers::solver;
use crate::support::graph;

/// l = (y0 - x)^2 / 2 + (y1 - secret)^2 / 2 and f = (y0 - 1)^2 / 2, so the secret moves y alone.
struct Keeper(f64);

impl Objective for Keeper {
    fn start(&self) -> Point {
        Point { x: vec![0.0], y: vec![0.0, self.0] }
    }

    fn inner(&self, x: &[f64], y: &[f64], by_y: &mut [f64]) -> f64 {
        by_y.copy_from_slice(&[y[0] - x[0], y[1] - self.0]);
        by_y.iter().map(|own| own * own / 2.0).sum()
    }

    fn outer(&self, _: &[f64], y: &[f64], _: &mut [f64], by_y: &mut [f64]) -> f64 {
        by_y[0] = y[0] - 1.0;
        by_y[0] * by_y[0] / 2.0
    }

    fn products(&self, _: &[f64], _: &[f64], v: &[f64], by_x: &mut [f64], by_y: &mut [f64]) {
        by_x[0] = -v[0];
        by_y.copy_from_slice(v);
    }
}

#[test]
fn no_message_changes_with_a_private_y() {
    for name in ["auto", "adasdbo", "adasdbo-gt", "sldbo", "ma-dsbo", "mdbo", "d-soba", "sparkle"] {
        let heard = |secret: f64, is_private: bool| {
            let sites = overheard(&graph("path", 3), None, |network| {
                let shared = Agents::new([Keeper(secret)]);
                let mut problem = if is_private { shared.with_private_y() } else { shared };
                let settings = RunSettings::default();
                let run = Run::new(&mut problem, network, &solver(name, ""), &settings);
                assert!((run.unwrap().advance_to(60).unwrap().y[1] - secret).abs() < 1e-9);
            });
            Vec::from_iter(sites.into_iter().flat_map(|site| site.1).map(|message| message.bytes))
        };
        assert!(heard(3.0, true) == heard(-5.0, true), "{name}");
        assert!(heard(3.0, false) != heard(-5.0, false), "{name}");
    }
}
