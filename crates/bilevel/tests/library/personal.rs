//! A private y: each agent fits its own, and only x is shared.

use bilevel::problem::Agents;
use bilevel::{Network, Run, RunSettings, Solver, Status};

use crate::quadratics::{Recipe, relative_error};
use crate::solvers::solver;
use crate::support::{graph, ring};

#[test]
fn random_quadratics_reach_their_closed_form() {
    let scales = [[1.0, 1.0], [1e4, 1e-3], [1e-4, 1e3]];
    for (seed, (condition, [inner_scale, outer_scale], (x_length, y_length), topology)) in (0..)
        .zip(itertools::iproduct!([2.0, 1e3], scales, [(3, 4), (9, 2), (1, 20)], ["ring", "star"]))
    {
        let easy = Recipe::easy(4);
        let recipe =
            Recipe { seed, condition, inner_scale, outer_scale, x_length, y_length, ..easy };
        let (case, network) = (recipe.draw(), Network::local(graph(topology, 4)));
        let mut problem = case.problem().with_private_y();
        let run = Run::new(&mut problem, network, &Solver::default(), &RunSettings::default());
        let outcome = run.unwrap().advance_to(10_000).unwrap();
        let x = case.answer_with(true);
        let errors =
            [relative_error(&outcome.x, &x), relative_error(&outcome.y, &case.exact(&x, true).2)];
        assert!(outcome.status == Status::Converged, "{recipe:?}: {:?}", outcome.status);
        assert!(errors.iter().all(|error| *error < 1e-6), "{recipe:?}: {errors:?}");
    }
}

#[test]
fn a_solver_that_tracks_gradients_is_exact_too() {
    let case = Recipe::easy(5).draw();
    let (mut problem, sldbo) =
        (case.problem().with_private_y(), solver("sldbo", "step_y = 0.1\nstep_v = 0.1"));
    let mut run = Run::new(&mut problem, ring(5), &sldbo, &RunSettings::default()).unwrap();
    assert!(relative_error(&run.advance_to(20_000).unwrap().x, &case.answer_with(true)) < 1e-6);
}

#[test]
fn what_does_not_go_with_it_is_refused() {
    let refusal = |mut problem: Agents<_>, name: &str| {
        let run = Run::new(&mut problem, ring(2), &solver(name, ""), &RunSettings::default());
        run.err().unwrap().to_string()
    };
    let problem = Recipe::easy(2).draw().problem().with_private_y();
    assert!(refusal(problem.clone(), "newton").contains("private y"));
    assert!(refusal(problem.with_private_x(), "auto").contains("private x"));
}
