//! What of a run its checkpoints must match.

use std::collections::BTreeMap;

use super::RunSettings;
use crate::checkpoint::Identity;
use crate::setting::Fraction;
use crate::solver::Triple;
use crate::{Network, Problem, Solver};

pub(super) fn of(
    problem: &dyn Problem,
    start: &Triple,
    network: &Network,
    solver: &Solver,
    run: &RunSettings,
) -> Identity {
    let graph = network.graph();
    let graph = format!("{:016x} of {} agents", graph.fingerprint(), graph.agents());
    let mut settings = by_name(solver, run);
    settings.insert("graph".to_owned(), graph);
    let usual = RunSettings { drop: Some(Fraction(0.0)), ..RunSettings::default() };
    let data = |(index, agent)| {
        let [x, y] = [&start.x, &start.y].map(|stack| stack.row(index).len());
        (agent, (problem.fingerprint(index), x, y))
    };
    Identity {
        settings,
        defaults: by_name(&solver.name().parse().unwrap_or_else(|_| solver.clone()), &usual),
        data: network.hosted().enumerate().map(data).collect(),
    }
}

fn by_name(solver: &Solver, run: &RunSettings) -> BTreeMap<String, String> {
    let RunSettings { seed, batch, tolerance, schedule, drop, score_every, exact_scores } = run;
    let common = [
        ("solver", Some(solver.name().to_owned())),
        ("seed", Some(seed.to_string())),
        ("batch", batch.map(|batch| batch.to_string())),
        ("tolerance", tolerance.map(|tolerance| tolerance.to_string())),
        ("schedule", Some(schedule.to_string())),
        ("drop", drop.map(|share| share.to_string())),
        ("exact_scores", exact_scores.then(|| true.to_string())),
        ("score_every", score_every.map(|every| every.to_string())),
    ];
    let common = common.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    let of_solver = toml::Table::try_from(solver.settings()).into_iter().flatten();
    let of_solver =
        of_solver.map(|(key, value)| (format!("the solver's {key}"), value.to_string()));
    common.chain(of_solver).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_a_solver_got_later_counts_as_its_default() {
        let identity = |m0: f64| {
            let (solver, run) = ("adasdbo".parse::<Solver>().unwrap(), RunSettings::default());
            let defaults = by_name(&solver, &run);
            let settings = by_name(&solver.with("m0", m0).unwrap(), &run);
            Identity { settings, defaults, data: BTreeMap::new() }
        };
        let (mut saved, path) = (identity(10.0), "old".as_ref());
        saved.settings.remove("the solver's m0").unwrap();
        identity(10.0).check(&saved, path).unwrap();
        let refusal = identity(3.0).check(&saved, path).unwrap_err().to_string();
        assert!(refusal.ends_with("the solver's m0 10.0, but now it is 3.0"), "{refusal}");
    }
}
