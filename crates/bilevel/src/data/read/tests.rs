//! No file makes a reader panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::data::{DataSettings, Source, Table};
use crate::{Graph, Network, Topology};

const PIECES: [&str; 20] = [
    "1", "0", "-2.5", "a", "b", "NA", ",", ",", ",", "\n", "\n", "\n", ";", "\t", " ", "\"", "\r",
    "#", "1:", "é",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 3_000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_is_dealt_or_refused(pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..24)) {
        let (file, text) = (tempfile::NamedTempFile::new().unwrap(), pieces.concat());
        std::fs::write(&file, &text).unwrap();
        if let Ok(table) = Table::read(&file.path().into(), &Default::default()) {
            prop_assert!((1..=text.split(['\n', '\r']).count()).contains(&table.len()));
            let source = Source::Files(vec![file.path().into()]);
            let data = DataSettings { source, ..Default::default() };
            let mut network = Network::local(Graph::from_topology(&Topology::Ring, 1, 0).unwrap());
            for shard in data.deal(0, &mut network).into_iter().flatten() {
                prop_assert!((1..=table.len()).contains(&(shard.train.len() + shard.validation.len())));
                prop_assert!(shard.train.features().flatten().all(f64::is_finite));
            }
        }
    }
}
