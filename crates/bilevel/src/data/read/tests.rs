//! No file makes a reader panic, or lose its order.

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

#[test]
fn a_long_text_keeps_its_order_and_is_refused_at_its_first_fault() {
    const ROWS: usize = 30_000;
    let read = |faults: &[(usize, &str)]| {
        let mut lines = Vec::from_iter((0..ROWS).map(|row| format!("{row},w{}\n", row % 3)));
        faults.iter().for_each(|&(row, text)| lines[row] = text.to_owned());
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("count,word\n{}", lines.concat())).unwrap();
        Table::read(&file.path().into(), &Default::default()).map_err(|cause| cause.to_string())
    };
    let table = read(&[]).unwrap();
    assert!(table.column(0).map(|cell| cell.number()).eq((0..ROWS).map(|row| Some(row as f64))));
    assert!(table.lines.iter().copied().eq(2..ROWS + 2));

    // The later fault is met first, by the thread that is ahead.
    for row in (20_000..ROWS - 1).step_by(1_999) {
        let message = read(&[(row, "1,a,b\n"), (ROWS - 1, "2,\"c\n")]).unwrap_err();
        assert!(message.contains(&format!("line {}: \"1,a,b\" has 3 cells", row + 2)), "{message}");
    }
    assert!(read(&[(ROWS - 1, "2,\"c\n")]).unwrap_err().contains("quote that is never closed"));
}
