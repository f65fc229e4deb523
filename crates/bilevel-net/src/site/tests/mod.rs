//! Sites on loopback: slow, cut off, mistaken and ill-behaved.

mod masks;
mod relayed;
mod support;

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use bilevel::data::DataSettings;
use bilevel::problem::Regularization;
use bilevel::{Network, Run, RunSettings};

use super::wire::{Body, PROTOCOL, Piece};
use super::{Credentials, Site, SiteError};
use support::{Bench, NAMES, at, flaky_relay, relay, sum};

fn learn_digits(mut network: Network) -> bilevel::Result<[Vec<f64>; 2]> {
    let shards = DataSettings::default().deal(0, &mut network)?;
    let mut problem = Regularization::new(shards, &Default::default(), &mut network)?;
    let outcome = Run::new(&mut problem, network, &"diffusion".parse()?, &RunSettings::default())?
        .advance_to(150)?;
    Ok([outcome.x, outcome.y])
}

#[test]
fn a_late_site_is_named_and_waited_for() {
    let bench = Bench::new("path", 3);
    let early = [0, 2].map(|agent| at(bench.start(agent), sum));
    bench.logs(&["ash: waiting for birch"]);
    bench.logs(&["cedar: waiting for birch"]);
    for site in early.into_iter().chain([at(bench.start(1), sum)]) {
        assert_eq!(site.join().unwrap().unwrap(), 6);
    }
}

#[test]
fn a_link_that_is_cut_again_and_again_changes_no_bit() {
    let bench = Bench::new("ring", 3);
    let relay = flaky_relay(bench.federation.members[0].address.clone(), 150_001);
    let detoured = bench.start_with(2, |federation| federation.members[0].address = relay);
    let alone = learn_digits(Network::local(bench.federation.graph.clone())).unwrap();
    for site in [bench.start(0), bench.start(1), detoured].map(|site| at(site, learn_digits)) {
        assert!(site.join().unwrap().unwrap() == alone);
    }
    bench.logs(&["cedar: lost the link to ash"]);
}

#[test]
fn messages_of_64_mib_cross_both_ways_at_once() {
    use bilevel::problem::{Agents, Objective, Point};

    /// AdaSDBO sends y and v, so a round's message has 16 bytes for each entry.
    struct Wide(f64);
    impl Objective for Wide {
        fn start(&self) -> Point {
            Point { x: vec![0.0], y: (0..4 << 20).map(|at| self.0 * f64::from(at)).collect() }
        }
        fn inner(&self, _: &[f64], _: &[f64], _: &mut [f64]) -> f64 {
            0.0
        }
        fn outer(&self, _: &[f64], _: &[f64], _: &mut [f64], _: &mut [f64]) -> f64 {
            0.0
        }
        fn products(&self, _: &[f64], _: &[f64], _: &[f64], _: &mut [f64], _: &mut [f64]) {}
    }

    let bench = Bench::new("path", 2);
    let one_round = |slope| {
        move |network| {
            let mut problem = Agents::new([Wide(slope)]);
            Run::new(&mut problem, network, &"adasdbo".parse()?, &RunSettings::default())?
                .advance_to(1)
        }
    };
    for site in [at(bench.start(0), one_round(1.0)), at(bench.start(1), one_round(3.0))] {
        let outcome = site.join().unwrap().unwrap();
        assert!(outcome.last.bytes_sent > 2 * (64 << 20));
        assert_eq!(outcome.last.consensus_error, 0.0);
        assert!(outcome.y.iter().enumerate().all(|(at, &entry)| entry == 2.0 * at as f64));
    }
}

#[test]
fn all_name_the_site_that_never_comes() {
    let mut bench = Bench::new("path", 4);
    bench.federation.timeout = Duration::from_secs(2);
    for site in [0, 1, 2].map(|agent| at(bench.start(agent), sum)) {
        let error = site.join().unwrap().unwrap_err().to_string();
        assert!(error.contains("elm has been silent for 2s"), "{error}");
    }
}

#[test]
fn a_busy_site_is_not_taken_for_dead_but_has_a_deadline_too() {
    for (busy_timeout, is_in_time) in [(60.0, true), (0.5, false)] {
        let mut bench = Bench::new("path", 2);
        bench.federation.timeout = Duration::from_secs(2);
        bench.federation.busy_timeout = Duration::from_secs_f64(busy_timeout);
        let slow = at(bench.start(1), |network| {
            thread::sleep(Duration::from_secs(3));
            sum(network)
        });
        match at(bench.start(0), sum).join().unwrap() {
            Err(SiteError::Busy { peer, .. }) => assert!(!is_in_time && peer == "birch"),
            other => assert!(is_in_time && other.unwrap() == 3),
        }
        assert_eq!(slow.join().unwrap().is_ok(), is_in_time);
    }
}

#[test]
fn unequal_settings_stop_all_before_any_message() {
    let bench = Bench::new("path", 3);
    let odd = bench
        .start_with(2, |federation| drop(federation.settings.insert("seed".into(), "7".into())));
    for site in [bench.start(0), bench.start(1), odd].map(|site| at(site, sum)) {
        let error = site.join().unwrap().unwrap_err().to_string();
        assert!(
            ["seed is", "7 at cedar", "not set at birch"].iter().all(|part| error.contains(part)),
            "{error}"
        );
    }
}

#[test]
fn strangers_and_impostors_are_refused_and_disturb_nothing() {
    let bench = Bench::new("path", 3);
    let first = at(bench.start(0), sum);
    let address = &bench.federation.members[0].address;
    let _idle: Vec<_> = (0..100).map(|_| TcpStream::connect(address).unwrap()).collect();
    TcpStream::connect(address).unwrap().write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    bench.logs(&["ash: refused 127.0.0.1", "the handshake failed"]);

    // The right name under another key, both dialling ash and being dialled by cedar.
    let (mut forged, credentials) =
        (bench.federation.clone(), Credentials::generate("birch").unwrap());
    forged.members[1].certificate = credentials.certificate;
    let (impostor, last) = (bench.start_as(1, forged, &credentials.key), at(bench.start(2), sum));
    bench.logs(&["ash: refused 127.0.0.1", "its certificate is not in the federation"]);
    bench.logs(&["cedar: refused 127.0.0.1", "its certificate is not that of birch"]);
    drop(impostor);

    let _far = bench.forge(2, |_| (), Vec::new());
    bench.logs(&["ash: refused", "that of cedar, which is no neighbour"]);
    let _posing = bench.forge(1, |hello| hello.site = "cedar".into(), Vec::new());
    bench.logs(&["ash: refused", "poses as \"cedar\", but its certificate is that of birch"]);

    for site in [first, at(bench.start(1), sum), last] {
        assert_eq!(site.join().unwrap().unwrap(), 6);
    }
}

#[test]
fn of_two_copies_the_older_stays_even_if_the_younger_has_linked_first() {
    let bench = Bench::new("path", 2);
    let gate = TcpListener::bind("127.0.0.1:0").unwrap();
    let detour = gate.local_addr().unwrap().to_string();
    let mut federation = bench.federation.clone();
    federation.busy_timeout = Duration::from_secs(30);
    let start = |agent: usize, address: &str| {
        let mut federation = federation.clone();
        federation.members[0].address = address.to_owned();
        federation.members[1].address = "127.0.0.1:1".to_owned();
        bench.start_as(agent, federation, &bench.keys[agent])
    };
    let (direct, older) = (&bench.federation.members[0].address, start(1, &detour));
    // The older one's call waits at the gate, and that time must count toward its age.
    thread::sleep(Duration::from_millis(500));
    let (first, younger) = (start(0, direct), start(1, direct));
    bench.logs(&["ash: linked to birch"]);
    relay(gate, direct.clone(), u64::MAX);
    bench.logs(&["ash: refused", "a second copy of birch"]);

    let error = at(younger, sum).join().unwrap().unwrap_err();
    assert!(matches!(error, SiteError::SecondCopy { .. }), "{error}");
    for site in [first, older].map(|site| at(site, sum)) {
        assert_eq!(site.join().unwrap().unwrap(), 3);
    }
}

#[test]
fn a_neighbours_bad_message_is_refused_by_name() {
    let piece = |number, length, bytes: &[u8]| {
        vec![Body::Piece(Piece { number, length, bytes: bytes.to_vec().into() })]
    };
    for (protocol, frames, expected) in [
        (PROTOCOL, piece(0, u64::MAX, b""), "a message of birch has 18446744073709551615 bytes"),
        (PROTOCOL, piece(0, 1, b"abc"), "from birch: it is longer than its 1 bytes"),
        (PROTOCOL, piece(5, 0, b""), "from birch: number 5 is out of turn"),
        (PROTOCOL, piece(0, 1, b"\xff"), "from birch: it is malformed"),
        (1, Vec::new(), "the protocol version is 5 at ash, but 1 at birch"),
    ] {
        let bench = Bench::new("path", 2);
        let (site, link) =
            (bench.start(0), bench.forge(1, |hello| hello.protocol = protocol, frames));
        let bilevel::Error::Network(error) = sum(site.network()).unwrap_err() else {
            panic!("{expected}")
        };
        let error = site.explain(error).to_string();
        assert!(error.contains(expected), "{error}");
        drop(link);
        site.leave();
    }
}

#[test]
fn a_sites_own_failure_is_passed_on_without_its_cause() {
    let bench = Bench::new("path", 3);
    let others = [0, 1].map(|agent| at(bench.start(agent), sum));
    drop(bench.start(2));
    for site in others {
        assert_eq!(
            site.join().unwrap().unwrap_err().to_string(),
            "cedar has failed; its own log has the cause"
        );
    }
}

#[test]
fn a_federation_that_cannot_work_is_refused_at_the_start() {
    let bench = Bench::new("path", 2);
    let refusal = |key: usize, change: fn(&mut super::Federation)| {
        let (mut federation, listener) =
            (bench.federation.clone(), TcpListener::bind("127.0.0.1:0"));
        change(&mut federation);
        Site::start(federation, NAMES[0], &bench.keys[key], listener.unwrap(), drop)
            .err()
            .unwrap()
            .to_string()
    };
    assert!(refusal(1, |_| ()).contains("not the key of its certificate"));
    let check =
        |change: fn(&mut super::Federation), part| assert!(refusal(0, change).contains(part));
    check(|all| all.members[1].name = "oak".into(), "names another site");
    check(|all| all.members[1].name = "ASH".into(), "two sites have the name");
    check(|all| all.members[1].address = "localhost".into(), "HOST:PORT");
    check(|all| all.members[1].certificate.truncate(99), "not a certificate");
    assert!(matches!(Credentials::generate("../up"), Err(SiteError::BadName { .. })));
}
