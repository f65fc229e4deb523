//! Agents meet only through the network: apart, they compute exactly what they do together.

use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bilevel::data::{DataSettings, Source};
use bilevel::network::{Link, NetworkError, Transport};
use bilevel::problem::{Agents, Regularization};
use bilevel::{Batch, Error, Graph, Network, Outcome, Run, RunSettings, Solver, Status};

use crate::solvers::solver;
use crate::support::{Spring, graph};

/// Calls `work` on a thread for each agent, joined only by channels along the edges.
pub(crate) fn apart<T: Send>(graph: Graph, work: impl Fn(Network) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let networks = Network::per_thread(graph, Duration::from_secs(120));
        let threads: Vec<_> =
            networks.into_iter().map(|network| scope.spawn(|| work(network))).collect();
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
    without_times(
        run.advance_to(if ["lbfgs", "diffusion"].contains(&solver.name()) { 1_200 } else { 120 })
            .unwrap(),
    )
}

fn check_apart(solver: &Solver, settings: &RunSettings) {
    for (topology, agents) in [("ring", 5), ("star", 4), ("path", 4)] {
        let graph = graph(topology, agents);
        let together = learn_digits(solver, Network::local(graph.clone()), settings.clone());
        assert!(together.last.x_moved > 0.0, "{solver:?} on a {topology}");
        for outcome in apart(graph, |network| learn_digits(solver, network, settings.clone())) {
            assert!(outcome == together, "{solver:?} on a {topology}");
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
    for name in ["sldbo", "lbfgs", "diffusion"] {
        check_apart(&solver(name, ""), &settings);
    }
}

fn run_spring(network: Network, spring: Spring, stop_at: u64) -> bilevel::Result<Outcome> {
    let (mut problem, solver) = (Agents::new([spring]), "adasdbo".parse()?);
    let mut run = Run::new(&mut problem, network, &solver, &RunSettings::default())?;
    run.observe_to(1_000, |progress| {
        if progress.rounds >= stop_at { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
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

/// A neighbour that answers each message with a changed copy.
struct Echo<F>(F);

impl<F: Fn(&mut Vec<u8>) + Send> Transport for Echo<F> {
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
        // An agreement goes up in one exchange, and comes back in the next.
        if !links[0].outgoing.is_empty() {
            links[0].incoming = links[0].outgoing.clone();
        }
        self.0(&mut links[0].incoming);
        Ok(())
    }
}

#[test]
fn a_round_that_is_too_short_or_not_finite_is_refused() {
    // Only a round's message opens with these bytes, which say that nobody has asked for a halt.
    let spoil = |spoil: fn(&mut Vec<u8>)| {
        let change = move |message: &mut Vec<u8>| {
            if message.starts_with(&[0xff; 8]) {
                spoil(message);
            }
        };
        let network = Network::with_transport(graph("path", 2), 1..2, Echo(change)).unwrap();
        run_spring(network, Spring { curvature: 1.0, target: 1.0 }, u64::MAX)
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        spoil(|message| message[8..16].copy_from_slice(&f64::NAN.to_le_bytes())),
        "agent 0 sent a number that is not finite"
    );
    assert_eq!(
        spoil(|message| message.truncate(16)),
        "agent 0 sent a malformed message: 16 bytes in place of 56"
    );
}

#[test]
fn neither_amounts_nor_paths_leave_a_site() {
    let folder = tempfile::tempdir().unwrap();
    let (path, amount) =
        (folder.path().join("ward-7.csv"), |row: usize| 1000.123 + (row * row) as f64 / 7.0);
    let rows: String = (0..60).map(|row| format!("{},{}\n", row % 7, amount(row))).collect();
    std::fs::write(&path, format!("dose,cost\n{rows}")).unwrap();

    let sent = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&sent);
    let keep = Echo(move |message: &mut Vec<u8>| kept.lock().unwrap().extend(&*message));
    let mut network = Network::with_transport(graph("path", 2), 1..2, keep).unwrap();
    let mut data = DataSettings::default();
    data.source = Source::Files(vec![path.into(); 2]);
    Regularization::new(data.deal(0, &mut network).unwrap(), &Default::default(), &mut network)
        .unwrap();

    let has_left = |secret: &[u8]| {
        sent.lock().unwrap().windows(secret.len()).any(|window: &[u8]| window == secret)
    };
    assert!(has_left(b"dose") && !has_left(b"ward-7"));
    assert!((0..60).all(|row| !has_left(&amount(row).to_le_bytes())));
}
