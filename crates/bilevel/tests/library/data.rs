use bilevel::data::{DataSettings, Shard};

use crate::support::ring;

fn deal(partition: &str, seed: u64) -> Vec<Shard> {
    let mut digits = DataSettings::default();
    digits.partition = Some(partition.parse().unwrap());
    digits.deal(seed, &mut ring(5)).unwrap()
}

/// For each agent, its training and validation rows of each digit.
fn counts(partition: &str) -> Vec<[usize; 10]> {
    let count = |shard: &Shard| {
        let mut counts = [0; 10];
        let targets = shard.train.targets().chain(shard.validation.targets());
        targets.for_each(|digit| counts[digit as usize] += 1);
        counts
    };
    deal(partition, 0).iter().map(count).collect()
}

fn totals(counts: &[[usize; 10]]) -> [usize; 10] {
    std::array::from_fn(|digit| counts.iter().map(|of_agent| of_agent[digit]).sum())
}

#[test]
fn no_partition_loses_a_row_or_starves_an_agent() {
    let all = totals(&counts("iid"));
    assert_eq!(all.iter().sum::<usize>(), 1_438);
    for partition in
        ["sorted", "dirichlet:0.001", "dirichlet:100", "class-share:0.3", "class-share:1"]
    {
        let counts = counts(partition);
        assert_eq!(totals(&counts), all, "{partition}");
        assert!(counts.iter().all(|of_agent| of_agent.iter().sum::<usize>() > 0), "{partition}");
    }
}

#[test]
fn partitions_are_as_uneven_as_they_say() {
    let digits_held = |of_agent: &[usize; 10]| of_agent.iter().filter(|&&count| count > 0).count();
    assert!(counts("iid").iter().all(|of_agent| digits_held(of_agent) == 10));
    assert!(counts("sorted").iter().all(|of_agent| digits_held(of_agent) <= 4));
    assert!(counts("dirichlet:0.01").iter().map(digits_held).sum::<usize>() < 20);
    let shares = counts("class-share:0.3");
    for (digit, total) in totals(&shares).into_iter().enumerate() {
        assert!((shares[digit % 5][digit] as f64 - 0.3 * total as f64).abs() <= 1.0);
    }
}

#[test]
fn the_seed_alone_decides_the_split() {
    let first_rows = |seed| deal("iid", seed)[0].validation.targets().collect::<Vec<_>>();
    assert_eq!(first_rows(1), first_rows(1));
    assert_ne!(first_rows(1), first_rows(2));
}

#[test]
fn row_counts_are_met_exactly() {
    let mut digits = DataSettings::default();
    (digits.train_rows, digits.validation_rows) = (Some(503), Some(101));
    let shards = digits.deal(0, &mut ring(4)).unwrap();
    assert_eq!(shards.iter().map(|shard| shard.train.len()).sum::<usize>(), 503);
    assert_eq!(shards.iter().map(|shard| shard.validation.len()).sum::<usize>(), 101);
}
