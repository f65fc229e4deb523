//! Masked sums between threads, with every message overheard.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use itertools::Itertools;
use rand::RngExt;

use super::*;
use crate::network::{AllReduce, Transport};
use crate::random::{Purpose, stream};
use crate::{Graph, Stack};

type Heard = Arc<Mutex<Vec<Vec<u8>>>>;

struct Tap(Box<dyn Transport>, Heard);

impl Transport for Tap {
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
        let sent = links.iter().map(|link| link.outgoing.clone()).filter(|bytes| !bytes.is_empty());
        self.1.lock().unwrap().extend(sent);
        self.0.exchange(links)
    }
}

fn graph(topology: &str, agents: usize) -> Graph {
    Graph::from_topology(&topology.parse().unwrap(), agents, 0).unwrap()
}

/// Each agent's result and messages. `key` gives the seed of the secrets that an agent holds.
fn overheard<T: Send>(
    graph: Graph,
    key: impl Fn(usize) -> u64,
    work: impl Fn(usize, &mut Network) -> T + Sync,
) -> Vec<(T, Vec<Vec<u8>>)> {
    let (agents, work) = (graph.agents(), &work);
    std::thread::scope(|scope| {
        let start = |(agent, mut network): (usize, Network)| {
            let secret = |other: usize| {
                stream(key(agent), Purpose::Split, agent.min(other), agent.max(other) as u64)
                    .random()
            };
            network.mask((0..agents).map(secret).collect()).unwrap();
            let (heard, transport) = (Heard::default(), &mut network.remote.transport);
            *transport = Some(Box::new(Tap(transport.take().unwrap(), Arc::clone(&heard))));
            scope.spawn(move || (work(agent, &mut network), heard.lock().unwrap().clone()))
        };
        let threads = Network::per_thread(graph, Duration::from_secs(60))
            .into_iter()
            .enumerate()
            .map(start)
            .collect_vec();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn a_total_is_exact_on_any_graph_under_any_keys() {
    // In floating point the large terms would swallow the small one.
    let row = |agent: usize| {
        Vec::from_iter((0..1_500).map(|at| [1e24, 1e-18, -1e24, 0.0, 0.0][agent] * f64::from(at)))
    };
    let mut simulation = Network::local(graph("ring", 5));
    simulation.simulate_masks();
    assert_eq!(simulation.total("rows", (0..5).map(row).collect()).unwrap(), row(1));
    for (seed, topology) in (0..).zip(["path", "star", "complete"]) {
        let totals = overheard(
            graph(topology, 5),
            |_| seed,
            |agent, network| network.total("rows", vec![row(agent)]),
        );
        assert!(totals.into_iter().all(|(total, _)| total.unwrap() == row(1)));
    }
}

#[test]
fn no_mask_is_used_twice() {
    let twice = |_, network: &mut Network| {
        [(); 2].map(|()| network.total("rows", vec![vec![0.0; 2_000]]).unwrap())
    };
    let (_, messages) = overheard(graph("path", 3), |_| 0, twice).swap_remove(0);
    assert_eq!(messages.len(), 2);
    assert!(messages.concat().chunks(8).all_unique());
}

#[test]
fn a_maximum_is_bounded_within_a_quarter() {
    let values = |agent: usize| [0.0, 1.0, 3e-20 * agent as f64, [7.3e11, 7.1e11, 2.0, 0.0][agent]];
    for (bounds, _) in overheard(
        graph("ring", 4),
        |_| 0,
        |agent, network| network.largest("sizes", [values(agent)]),
    ) {
        let [zero, one, small, large] = bounds.unwrap();
        assert_eq!([zero, one], [0.0, 1.0]);
        assert!([small / 9e-20, large / 7.3e11].iter().all(|ratio| (1.0..1.25).contains(ratio)));
    }
}

#[test]
fn an_overflow_or_a_stale_key_is_an_error_at_every_agent() {
    let total = |odd: f64| {
        move |agent, network: &mut Network| {
            network.mean("rows", &[vec![1.0, if agent == 3 { odd } else { 1.0 }]])
        }
    };
    for (agent, (result, _)) in
        overheard(graph("path", 4), |_| 0, total(-1e38)).into_iter().enumerate()
    {
        let Err(NetworkError::Overflow { own, .. }) = result else { panic!("{result:?}") };
        assert_eq!(own, (agent == 3).then_some(-1e38));
    }
    for (result, _) in overheard(graph("path", 4), |agent| u64::from(agent == 0), total(1.0)) {
        assert!(matches!(result, Err(NetworkError::StaleMasks { .. })), "{result:?}");
    }
    for (result, _) in overheard(graph("path", 4), |_| 0, total(f64::INFINITY)) {
        assert!(result.unwrap().iter().all(|sum| sum.is_nan()));
    }
}

#[test]
fn nothing_but_sums_and_topics_can_be_sent() {
    let refused = overheard(
        graph("ring", 3),
        |_| 0,
        |_, network| network.agree(vec![1.0], |sum, more| *sum += more),
    );
    for (result, messages) in refused {
        assert!(matches!(result, Err(NetworkError::Unmasked { .. })) && messages.is_empty());
    }
}

#[test]
fn a_round_gives_the_mean_and_carries_a_halt_and_a_tolerated_overflow() {
    let round = |agent: usize, network: &mut Network| {
        let (mut own, mut sum) =
            (Stack::new("y", vec![vec![agent as f64]]), AllReduce::new(network));
        network.mix(&mut [&mut own]).unwrap();
        if agent == 4 {
            network.request_halt();
        }
        let is_early = network.take_halt();
        sum.launch(1, |_, row| row.extend([0.0, if agent == 1 { 1e300 } else { 5.0 }]));
        sum.tolerate_overflow();
        let result = network.wait_for(&mut sum).unwrap().to_vec();
        (own.row(0)[0], result, [is_early, network.take_halt()], network.rounds())
    };
    for (seen, _) in overheard(graph("path", 5), |_| 0, round) {
        assert_eq!(seen, (2.0, vec![1.0, 0.0], [false, true], 5));
    }
}

#[test]
fn masked_moments_keep_a_constant_and_a_far_mean() {
    use crate::moments::Moments;

    let column = |values: &[f64]| {
        let mut moments = Moments::default();
        moments.extend(values.iter().copied());
        moments
    };
    let row = |agent: usize| {
        let spread = [agent as f64, agent as f64 + 3.0];
        vec![
            column(&vec![0.1; 7 + agent]),
            column(&spread.map(|x| 1e12 + x)),
            column(&spread.map(|x| 1e-9 * x)),
        ]
    };
    let mut network = Network::local(graph("ring", 3));
    network.simulate_masks();
    let all = Moments::agree("columns", (0..3).map(row).collect(), &mut network).unwrap();
    assert_eq!(
        [all[0].mean, all[0].squares, all[1].mean, all[1].squares],
        [0.1, 0.0, 1e12 + 2.5, 17.5]
    );
    assert!((all[2].squares / 17.5e-18 - 1.0).abs() < 1e-14);
}

#[test]
fn moderate_numbers_take_half_the_bytes_and_a_large_one_a_second_attempt() {
    for (last, words) in [(0.25, 4 + 4 + 2), (1e20, 4 + 4 + 2 + 4 + 4 + 4)] {
        let round = |agent: usize, network: &mut Network| {
            let mut sum = AllReduce::new(network);
            sum.launch(0, |_, row| row.extend([1e30, if agent == 2 { last } else { 0.0 }]));
            sum.expect_moderate(1);
            network.wait_for(&mut sum).unwrap().to_vec()
        };
        let (total, messages) = overheard(graph("path", 3), |_| 0, round).swap_remove(0);
        assert_eq!((total, messages.concat().len()), (vec![3.0 * 1e30, last], 8 * words));
    }
}
