//! The true Phi and the norm of its gradient, in the history.

use bilevel::data::DataSettings;
use bilevel::problem::{Loss, Penalty, Regularization};
use bilevel::{Outcome, Problem, Run, RunSettings};

use crate::decentralized::without_times;
use crate::quadratics::Recipe;
use crate::support::{exact_settings, ring};

fn scored(problem: &mut dyn Problem, name: &str, rounds: u64, is_exact: bool) -> Outcome {
    let mut settings = RunSettings::default();
    settings.exact_scores = is_exact;
    let mut run = Run::new(problem, ring(5), &name.parse().unwrap(), &settings).unwrap();
    without_times(run.advance_to(rounds).unwrap())
}

#[test]
fn they_match_the_closed_form_of_quadratics() {
    for (condition, inner_scale, has_private_y, rounds) in
        itertools::iproduct!([2.0, 1e5], [1.0, 1e-4], [false, true], [0, 30])
    {
        let recipe =
            Recipe { condition, inner_scale, aligned: true, y_length: 12, ..Recipe::easy(5) };
        let case = recipe.draw();
        let mut problem =
            if has_private_y { case.problem().with_private_y() } else { case.problem() };
        let outcome = scored(&mut problem, "adasdbo", rounds, true);
        let (phi, norm, _) = case.exact(&outcome.x, has_private_y);
        let ratios =
            [outcome.last.phi.unwrap() / phi, outcome.last.hypergradient_norm.unwrap() / norm];
        assert!(ratios.iter().all(|ratio| (ratio - 1.0).abs() < 1e-7), "{recipe:?}: {ratios:?}");
    }
}

#[test]
fn they_change_nothing_else_of_a_run() {
    for name in ["adasdbo", "auto"] {
        let [mut with, without] = [true, false]
            .map(|is_exact| scored(&mut Recipe::easy(5).draw().problem(), name, 40, is_exact));
        for record in with.history.iter_mut().chain([&mut with.last]) {
            assert!(record.phi.take().is_some() && record.hypergradient_norm.take().is_some());
        }
        assert!(with == without, "{name}");
    }
}

#[test]
fn the_norm_matches_finite_differences_on_the_digits() {
    let at = |x: f64| {
        let (mut network, mut settings) = (ring(5), exact_settings(Loss::Softmax));
        settings.penalty = Some(Penalty::Shared);
        let shards = DataSettings::default().deal(0, &mut network).unwrap();
        let mut problem = Regularization::new(shards, &settings, &mut network).unwrap();
        problem.hold_x(vec![x]).unwrap();
        scored(&mut problem, "adasdbo", 0, true).last
    };
    for x in [-3.0, 1.0] {
        let slope = (at(x + 1e-3).phi.unwrap() - at(x - 1e-3).phi.unwrap()) / 2e-3;
        let norm = at(x).hypergradient_norm.unwrap();
        assert!((slope.abs() / norm - 1.0).abs() < 1e-5, "{x}: {slope} and {norm}");
    }
}
