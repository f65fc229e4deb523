//! Agents meet only through the network: apart, they compute exactly what they do together.

use std::ops::ControlFlow;
use std::time::Duration;

use bilevel::data::DataSettings;
use bilevel::network::NetworkError;
use bilevel::problem::{Agents, Regularization};
use bilevel::{Batch, Error, Graph, Network, Outcome, Run, RunSettings, Solver, Status};

use crate::solvers::solver;
use crate::support::{Spring, graph};

/// Calls `work` on a thread for each agent, joined only by channels along the edges.
pub(crate) fn apart<T: Send>(graph: Graph, work: impl Fn(Network) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let networks = Network::per_thread(graph, Duration::from_secs(120));
        let threads: Vec<_> = networks.into_iter().map(|own| scope.spawn(|| work(own))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub(crate) fn without_times(mut outcome: Outcome) -> Outcome {
    for record in outcome.history.iter_mut().chain([&mut outcome.last]) {
        record.solve_seconds = 0.0;
    }
    outcome
}

pub(crate) fn learn_digits(
    solver: &Solver,
    mut network: Network,
    mut settings: RunSettings,
) -> Outcome {
    let mut digits = DataSettings::default();
    (digits.partition, digits.train_rows) = (Some("dirichlet:1".parse().unwrap()), Some(400));
    let shards = digits.deal(3, &mut network).unwrap();
    let mut problem = Regularization::new(shards, &Default::default(), &mut network).unwrap();
    (settings.seed, settings.batch) = (3, Some(Batch::Rows(40.try_into().unwrap())));
    let mut run = Run::new(&mut problem, network, solver, &settings).unwrap();
    without_times(run.advance_to(120).unwrap())
}

fn check_apart(solver: &Solver, settings: &RunSettings) {
    for (topology, agents) in [("ring", 5), ("star", 4), ("path", 4)] {
        let graph = graph(topology, agents);
        let together = learn_digits(solver, Network::local(graph.clone()), settings.clone());
        assert!(together.last.x_moved > 0.0, "{solver:?} on a {topology}");
        for own in apart(graph, |network| learn_digits(solver, network, settings.clone())) {
            assert!(own == together, "{solver:?} on a {topology}");
        }
    }
}

#[test]
fn one_agent_per_thread_changes_no_bit() {
    let defaults = Solver::NAMES.iter().map(|name| solver(name, ""));
    for solver in defaults.chain([solver("dbo", "form = 'cg'")]) {
        check_apart(&solver, &RunSettings::default());
    }
}

#[test]
fn all_agents_see_a_graph_change_alike() {
    let mut settings = RunSettings::default();
    (settings.schedule, settings.drop) = ("matching".parse().unwrap(), 0.2.try_into().ok());
    check_apart(&solver("sldbo", ""), &settings);
}

fn run_spring(network: Network, spring: Spring, stop_at: u64) -> bilevel::Result<Outcome> {
    let (mut problem, solver) = (Agents::new([spring]), "adasdbo".parse()?);
    Run::new(&mut problem, network, &solver, &RunSettings::default())?.observe_to(
        1_000,
        |progress| {
            if progress.rounds >= stop_at {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        },
    )
}

#[test]
fn when_one_agent_stops_all_stop_in_the_same_round() {
    let outcomes = apart(graph("path", 5), |network| {
        let stop_at = if network.hosted().start == 4 { 30 } else { u64::MAX };
        run_spring(network, Spring { curvature: 1.0, target: 1.0 }, stop_at).unwrap()
    });
    for outcome in outcomes {
        assert_eq!((outcome.status, outcome.last.rounds), (Status::Interrupted, 34));
    }
}

#[test]
fn all_agents_learn_which_one_diverged() {
    let outcomes = apart(graph("path", 5), |network| {
        let curvature = if network.hosted().start == 3 { f64::NAN } else { 1.0 };
        run_spring(network, Spring { curvature, target: 1.0 }, u64::MAX).unwrap()
    });
    for Outcome { status, divergence, y, .. } in outcomes {
        let divergence = divergence.unwrap();
        assert_eq!((status, divergence.agent, divergence.round), (Status::Diverged, 3, 1));
        assert!(y[0].is_finite());
    }
}

#[test]
fn a_missing_neighbour_is_named() {
    let spring = || Spring { curvature: 1.0, target: 1.0 };
    let mut networks = Network::per_thread(graph("path", 2), Duration::from_millis(20));
    let silent = run_spring(networks.remove(0), spring(), 0);
    assert!(matches!(silent, Err(Error::Network(NetworkError::TimedOut { peer: 1, .. }))));
    let gone = run_spring(networks.remove(0), spring(), 0);
    assert!(matches!(gone, Err(Error::Network(NetworkError::Disconnected { peer: 0 }))));
}
