use bilevel::{Graph, Network};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::graph;

fn assert_mixes(graph: &Graph) {
    let weight = |from: usize, to: usize| {
        graph.weights(from).iter().find(|&&(other, _)| other == to).map(|&(_, weight)| weight)
    };
    for agent in 0..graph.agents() {
        let row = graph.weights(agent);
        assert!((row.iter().map(|(_, weight)| weight).sum::<f64>() - 1.0).abs() < 1e-12);
        assert!(
            row.iter().all(|&(other, entry)| entry >= 0.0 && weight(other, agent) == Some(entry))
        );
    }
    assert!(graph.spectrum().unwrap().gap > 1e-6, "{graph:?}");
}

#[test]
fn every_family_mixes_with_1_to_64_agents() {
    let families = [
        "ring",
        "ring:0.4",
        "path",
        "star",
        "torus",
        "complete",
        "exponential",
        "random:0",
        "random:0.2",
    ];
    for family in families {
        for agents in 1..=64 {
            assert_mixes(&graph(family, agents));
        }
    }
}

#[test]
fn families_have_their_shapes() {
    // The edges and the diameter with 16 agents.
    let shapes = [
        ("ring", 16, 8),
        ("path", 15, 15),
        ("star", 15, 2),
        ("torus", 32, 4),
        ("complete", 120, 1),
        ("exponential", 56, 2),
    ];
    for (family, edges, diameter) in shapes {
        let graph = graph(family, 16);
        assert_eq!((graph.edges().count(), graph.diameter()), (edges, diameter), "{family}");
    }
    assert_eq!(graph("ring:0.4", 2).weights(0), [(0, 0.4), (1, 0.6)]);
    assert_eq!(graph("torus", 4).edges().count(), 4);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_is_built_mixes_and_agrees(
        edges in prop::collection::vec((0..6_usize, 0..6_usize, 0.01..0.4_f64), 0..12),
    ) {
        let ends: Vec<_> = edges.iter().map(|&(from, to, _)| (from, to)).collect();
        let built = [Graph::from_edges(6, &ends), Graph::from_weighted_edges(6, &edges)];
        for graph in built.into_iter().flatten() {
            assert_mixes(&graph);
            let own_bits = (0..6).map(|agent| 1 << agent).collect();
            let all = Network::local(graph).agree(own_bits, |sum: &mut u32, more| *sum += more);
            prop_assert_eq!(all.unwrap(), 0b11_1111);
        }
    }
}
