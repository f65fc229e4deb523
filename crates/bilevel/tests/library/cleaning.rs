//! A weight for each training row, which only its agent ever sees.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Barrier, Mutex};

use bilevel::data::DataSettings;
use bilevel::network::{Link, NetworkError, Transport};
use bilevel::problem::{
    Cleaning, CleaningSettings, Hints, Loss, Point, ProblemError, Query, Terms, check_derivatives,
};
use bilevel::{Network, Outcome, Problem, Run, RunSettings, Solver};

use crate::decentralized::{apart, without_times};
use crate::solvers::solver;
use crate::support::{exact_settings, graph, ring, shard};

fn corrupted_digits(network: &mut Network, partition: &str, rows: usize) -> Cleaning {
    let mut digits = DataSettings::default();
    (digits.partition, digits.train_rows) = (partition.parse().ok(), Some(rows));
    digits.corrupt = 0.4.try_into().ok();
    let mut settings = CleaningSettings::default();
    // From zero, the length of the longest step would be an entry of x.
    settings.x0 = 0.123.try_into().unwrap();
    Cleaning::new(digits.deal(0, network).unwrap(), &settings, network).unwrap()
}

fn solve(problem: &mut dyn Problem, network: Network, solver: &Solver, rounds: u64) -> Outcome {
    let mut run = Run::new(problem, network, solver, &RunSettings::default()).unwrap();
    without_times(run.advance_to(rounds).unwrap())
}

#[test]
fn cleaning_has_the_derivatives_of_its_losses() {
    for (loss, classes) in [(Loss::Logistic, 2), (Loss::Softmax, 3), (Loss::Squared, 5)] {
        let mut settings = CleaningSettings::default();
        settings.model = exact_settings(loss).model;
        let shards = (0..3).map(|agent| shard(agent, classes)).collect();
        check_derivatives(&mut Cleaning::new(shards, &settings, &mut ring(3)).unwrap()).unwrap();
    }
}

#[test]
fn wrong_labels_lead_the_suspects_and_lose_their_weight() {
    let mut network = ring(5);
    let mut problem = corrupted_digits(&mut network, "iid", 1_000);
    let outcome = solve(&mut problem, network, &Solver::default(), 1_500);
    let suspects = problem.suspects(&outcome.x, &outcome.y).unwrap();
    let (wrong, right): (Vec<_>, Vec<_>) =
        suspects.iter().partition(|suspect| suspect.original_label.is_some());
    let pairs = wrong.iter().flat_map(|a| right.iter().map(|b| a.loss > b.loss));
    let area =
        pairs.filter(|&is_ordered| is_ordered).count() as f64 / (wrong.len() * right.len()) as f64;
    assert!(area > 0.95 && (area - outcome.last.scores.cleaning_auc.unwrap()).abs() < 1e-3);
    let [wrong, right] = [wrong, right]
        .map(|rows| rows.iter().map(|suspect| suspect.weight).sum::<f64>() / rows.len() as f64);
    assert!(wrong < right / 2.0, "{wrong} and {right}");
    assert!(suspects.is_sorted_by_key(|suspect| (suspect.agent, -suspect.loss)));
}

fn all_solvers() -> impl Iterator<Item = Solver> {
    Solver::NAMES.iter().map(|&name| solver(name, if name == "dbo" { "form = 'cg'" } else { "" }))
}

#[test]
fn one_agent_per_thread_changes_no_bit_of_a_private_x() {
    for solver in all_solvers() {
        for (topology, agents) in [("ring", 5), ("star", 4), ("path", 4)] {
            let clean = |mut network: Network| {
                let mut problem = corrupted_digits(&mut network, "dirichlet:1", 200);
                solve(
                    &mut problem,
                    network,
                    &solver,
                    if solver.setting_names().is_empty() { 400 } else { 150 },
                )
            };
            let together = clean(Network::local(graph(topology, agents)));
            let each = apart(graph(topology, agents), clean);
            assert!(together.last.x_moved > 0.0, "{solver:?} on a {topology}");
            assert!(
                each.iter().flat_map(|outcome| &outcome.x).eq(&together.x),
                "{solver:?} on a {topology}"
            );
            assert!(
                each.iter()
                    .all(|outcome| outcome.y == together.y && outcome.history == together.history)
            );
        }
    }
}

/// The bits of a number, whatever its sign.
fn magnitude(number: f64) -> u64 {
    number.abs().to_bits()
}

/// A mailbox that all agents share. It keeps all that passes through it.
struct Wiretap {
    barrier: Barrier,
    letters: Mutex<HashMap<(usize, usize), Vec<u8>>>,
    heard: Mutex<Vec<u8>>,
}

struct Tapped(Arc<Wiretap>);

impl Transport for Tapped {
    fn exchange(&mut self, links: &mut [Link]) -> Result<(), NetworkError> {
        let Wiretap { barrier, letters, heard } = &*self.0;
        for link in &*links {
            heard.lock().unwrap().extend(&link.outgoing);
            letters.lock().unwrap().insert((link.local, link.remote), link.outgoing.clone());
        }
        barrier.wait();
        for link in links {
            link.incoming = letters.lock().unwrap().remove(&(link.remote, link.local)).unwrap();
        }
        barrier.wait();
        Ok(())
    }
}

/// Cleaning that keeps every entry of x that it is asked about.
struct Watched {
    cleaning: Cleaning,
    is_private: bool,
    entries: HashSet<u64>,
}

impl Problem for Watched {
    fn start(&self) -> Vec<Point> {
        self.cleaning.start()
    }
    fn evaluate(&mut self, query: &Query<'_>, terms: &mut [Terms]) -> Result<(), ProblemError> {
        self.entries.extend(query.x.row(0).iter().copied().map(magnitude));
        self.cleaning.evaluate(query, terms)
    }
    fn x_is_private(&self) -> bool {
        self.is_private
    }
    fn hints(&self) -> Hints {
        self.cleaning.hints()
    }
}

/// How many values the entries of x took, and how many of those were in a message.
fn overheard(solver: &Solver, is_private: bool) -> (usize, usize) {
    let (letters, heard) = Default::default();
    let tap = Arc::new(Wiretap { barrier: Barrier::new(2), letters, heard });
    let work = |agent: usize| {
        let transport = Tapped(Arc::clone(&tap));
        let mut network =
            Network::with_transport(graph("path", 2), agent..agent + 1, transport).unwrap();
        let cleaning = corrupted_digits(&mut network, "iid", 100);
        let mut problem = Watched { cleaning, is_private, entries: HashSet::new() };
        solve(&mut problem, network, solver, 100);
        problem.entries
    };
    let entries = std::thread::scope(|scope| {
        let other = scope.spawn(|| work(0));
        &work(1) | &other.join().unwrap()
    });
    let (heard, entries) = (tap.heard.lock().unwrap(), BTreeSet::from_iter(entries));
    let words = heard.array_windows().map(|&word| magnitude(f64::from_le_bytes(word)));
    (entries.len(), words.filter(|word| entries.contains(word)).count())
}

#[test]
fn no_solver_puts_an_entry_of_a_private_x_in_any_message() {
    for solver in all_solvers() {
        let (values, sent) = overheard(&solver, true);
        assert!(values > 100 && sent == 0, "{solver:?} sent {sent} of {values}");
    }
    let (values, sent) = overheard(&solver("adasdbo", ""), false);
    assert!(sent > 0, "the tap missed all {values} values of a shared x");
}
