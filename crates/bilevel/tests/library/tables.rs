//! Tables are agreed on over the edges alone.

use bilevel::data::{DataSettings, Source};
use bilevel::problem::Regularization;
use bilevel::{Network, Run};

use crate::decentralized::{apart, without_times};
use crate::support::graph;

#[test]
fn sites_that_read_only_their_own_files_agree_bit_for_bit() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        "a,b,y\n1,p,no\n2,q,yes\n?,q,yes\n1.5,p,no\n0,p,no\n",
        "y,b\nmaybe,r\nyes,q\nmaybe,r\nno,\nmaybe,r\n",
        "b,y,a\nq,yes,7\nq,yes,9\ns,no,\np,no,-1\n",
    ];
    let learn = |mut network: Network| {
        let path = |agent: usize| {
            let is_own = network.hosted().contains(&agent);
            folder.path().join(if is_own { agent.to_string() } else { "absent".to_owned() })
        };
        let mut data = DataSettings::default();
        data.source = Source::Files((0..3).map(|agent| path(agent).into()).collect());
        (data.table.label, data.test_fraction) = (Some("y".to_owned()), 0.2.try_into().ok());
        let shards = data.deal(0, &mut network).unwrap();
        let mut problem = Regularization::new(shards, &Default::default(), &mut network).unwrap();
        let schema = problem.linear().schema().clone();
        let mut run =
            Run::new(&mut problem, network, &Default::default(), &Default::default()).unwrap();
        (schema, without_times(run.advance_to(60).unwrap()))
    };
    for (agent, text) in files.iter().enumerate() {
        std::fs::write(folder.path().join(agent.to_string()), text).unwrap();
    }
    let together = learn(Network::local(graph("path", 3)));
    assert_eq!(together.0.classes.len(), 3);
    assert!(apart(graph("path", 3), learn).iter().all(|outcome| *outcome == together));
}
