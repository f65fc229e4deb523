//! Sites without an address.

use std::net::TcpListener;

use super::support::{Bench, at, sum};
use crate::site::{Credentials, Member, Relay, SiteError};

/// Takes these sites' addresses away, and starts a relay.
fn relayed(bench: &mut Bench, hidden: &[usize]) -> Relay {
    let (own, listener) =
        (Credentials::generate("relay").unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    bench.federation.relay =
        Some(Member::new("relay", listener.local_addr().unwrap().to_string(), own.certificate));
    hidden.iter().for_each(|&agent| bench.federation.members[agent].address.clear());
    Relay::start(bench.federation.clone(), &own.key, listener, bench.logger("relay")).unwrap()
}

#[test]
fn a_site_without_an_address_dials_and_two_such_need_the_relay() {
    let mut bench = Bench::new("path", 4);
    bench.federation.members[0].address.clear();
    assert_eq!(bench.federation.position("ash").unwrap(), 0);
    bench.federation.members[1].address.clear();
    assert!(matches!(
        bench.federation.position("ash"),
        Err(SiteError::NoRelay { between: Some(_) })
    ));

    let _relay = relayed(&mut bench, &[3]);
    for site in [0, 1, 2, 3].map(|agent| at(bench.start(agent), sum)) {
        assert_eq!(site.join().unwrap().unwrap(), 10);
    }
    bench.logs(&["relay: joined ash and birch"]);
}

#[test]
fn the_relay_refuses_a_stranger_and_a_site_that_asks_for_no_neighbour() {
    let mut bench = Bench::new("path", 3);
    let _relay = relayed(&mut bench, &[0, 1, 2]);
    let (mut forged, credentials) =
        (bench.federation.clone(), Credentials::generate("birch").unwrap());
    forged.members[1].certificate = credentials.certificate;
    let stranger = bench.start_as(1, forged, &credentials.key);
    let triangle = bilevel::Graph::from_edges(3, &[(0, 1), (1, 2), (0, 2)]).unwrap();
    let mistaken = bench.start_with(2, |federation| federation.graph = triangle);
    bench.logs(&["relay: refused", "its certificate is not in the federation"]);
    bench.logs(&["relay: refused", "cedar has asked for a site that is no neighbour"]);
    drop((stranger, mistaken));
    for site in [0, 1, 2].map(|agent| at(bench.start(agent), sum)) {
        assert_eq!(site.join().unwrap().unwrap(), 6);
    }
}
