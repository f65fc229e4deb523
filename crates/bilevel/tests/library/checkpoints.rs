//! A run that is stopped, dropped and resumed equals an unbroken one.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use bilevel::checkpoint::{CheckpointError, CheckpointSettings};
use bilevel::problem::{Agents, Cleaning, Loss, Regularization};
use bilevel::{Batch, Error, Network, Outcome, Problem, Run, RunSettings, Solver, Status};

use crate::decentralized::{apart, without_times};
use crate::solvers::solver;
use crate::support::{Spring, exact_settings, graph, ring, shard};

fn linear(is_cleaning: bool, network: &mut Network) -> Box<dyn Problem> {
    let shards = network.hosted().map(|agent| shard(agent, 3)).collect();
    match is_cleaning {
        true => Box::new(Cleaning::new(shards, &Default::default(), network).unwrap()),
        false => {
            Box::new(Regularization::new(shards, &exact_settings(Loss::Softmax), network).unwrap())
        }
    }
}

/// Makes a new run for each iteration, which ends by its budget and by its observer in turn.
fn check_every_stop(
    make: impl Fn(&mut Network) -> Box<dyn Problem>,
    solver: &Solver,
    settings: &RunSettings,
    rounds: u64,
) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let leg = |number: Option<u64>| {
        let mut network = ring(3);
        let mut problem = make(&mut network);
        let mut run = Run::new(&mut *problem, network, solver, settings).unwrap();
        let Some(number) = number else { return run.advance_to(rounds).unwrap() };
        let from = run.resume(CheckpointSettings::new(folder.path())).unwrap().round;
        assert_eq!(from.is_some(), number > 0);
        let next = from.map_or(0, |round| rounds.min(round + 1));
        let observer = |now: &bilevel::Progress<'_>| match now.rounds >= next {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        };
        run.observe_to(if number % 2 == 0 { next } else { rounds }, observer).unwrap()
    };
    let unbroken = without_times(leg(None));
    // Two more legs show that a run that has ended stays so.
    (0..unbroken.last.iterations + 2).for_each(|number| drop(leg(Some(number))));
    assert!(without_times(leg(Some(u64::MAX - 1))) == unbroken, "{solver:?}, {settings:?}");
    unbroken
}

#[test]
fn every_solver_resumes_exactly_from_every_round() {
    let defaults = Solver::NAMES.iter().map(|name| solver(name, ""));
    for solver in defaults.chain([solver("dbo", "form = 'cg'")]) {
        for (is_cleaning, batch) in
            [(false, Some(Batch::Rows(7.try_into().unwrap()))), (true, None)]
        {
            let mut settings = RunSettings::default();
            settings.batch = batch;
            let outcome =
                check_every_stop(|network| linear(is_cleaning, network), &solver, &settings, 90);
            assert!(outcome.last.x_moved > 0.0, "{solver:?}");
        }
    }
}

#[test]
fn a_changing_graph_resumes_exactly() {
    let mut settings = RunSettings::default();
    (settings.schedule, settings.drop) = ("matching".parse().unwrap(), 0.2.try_into().ok());
    for name in ["sldbo", "auto"] {
        check_every_stop(|network| linear(false, network), &solver(name, ""), &settings, 30);
    }
}

fn springs(curvature: f64, network: &Network) -> Agents<Spring> {
    Agents::new(network.hosted().map(|agent| Spring { curvature, target: agent as f64 }))
}

#[test]
fn a_run_that_has_converged_or_diverged_stays_so() {
    let steps = "step_x = 0.3\nstep_y = 0.3\nstep_v = 0.3";
    for (solver, curvature, status) in [
        (solver("auto", ""), 1.0, Status::Converged),
        (solver("diffusion", ""), 1.0, Status::Converged),
        (solver("sldbo", steps), 1.0, Status::Converged),
        (solver("sldbo", steps), 1e30, Status::Diverged),
    ] {
        let mut settings = RunSettings::default();
        settings.tolerance = 1e-3.try_into().ok();
        let outcome = check_every_stop(
            |network| Box::new(springs(curvature, network)),
            &solver,
            &settings,
            1_000,
        );
        assert_eq!(outcome.status, status);
    }
}

/// The round that it resumed from, the refusals, and the outcome.
fn go_on(
    network: Network,
    folder: &Path,
    solver: &Solver,
    rounds: u64,
) -> bilevel::Result<(Option<u64>, Vec<CheckpointError>, Outcome)> {
    let (mut problem, mut settings) = (springs(1.0, &network), CheckpointSettings::new(folder));
    settings.every = 10.try_into().ok();
    let mut run = Run::new(&mut problem, network, solver, &RunSettings::default())?;
    let resumed = run.resume(settings)?;
    Ok((resumed.round, resumed.refused, without_times(run.advance_to(rounds)?)))
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = all.filter(|path| path.extension().is_some()).collect();
    files.sort();
    files
}

#[test]
fn any_damage_is_noticed_and_the_older_checkpoint_is_used() {
    let (folder, solver) = (tempfile::tempdir().unwrap(), solver("adasdbo", ""));
    let resume = |rounds| go_on(ring(3), folder.path(), &solver, rounds);
    let unbroken = resume(35).unwrap().2;
    let [older, newer] = files(folder.path()).try_into().unwrap();
    let whole = fs::read(&newer).unwrap();
    for at in (0..whole.len()).step_by(whole.len() / 40).chain(1..20) {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped, &whole[..at]] {
            fs::write(&newer, damaged).unwrap();
            let (round, refused, outcome) = resume(35).unwrap();
            assert!(matches!(refused[..], [CheckpointError::Damaged { .. }]), "{refused:?}");
            assert!(round == Some(30) && outcome == unbroken);
        }
    }
    [older, newer].iter().for_each(|path| fs::write(path, "").unwrap());
    assert!(matches!(resume(35), Err(Error::Checkpoint(CheckpointError::Damaged { .. }))));
}

#[test]
fn a_failure_to_write_loses_no_checkpoint_and_does_not_end_the_run() {
    let (folder, solver) = (tempfile::tempdir().unwrap(), solver("adasdbo", ""));
    go_on(ring(3), folder.path(), &solver, 20).unwrap();
    let before = files(folder.path());

    let (mut problem, mut settings) =
        (springs(1.0, &ring(3)), CheckpointSettings::new(folder.path()));
    settings.every = 10.try_into().ok();
    let mut run = Run::new(&mut problem, ring(3), &solver, &RunSettings::default()).unwrap();
    run.resume(settings).unwrap();
    fs::create_dir(folder.path().join(".draft-0")).unwrap();
    let outcome = run.advance_to(60);
    assert!(matches!(run.progress().unsaved, Some(CheckpointError::Write { .. })));
    drop(run);
    fs::remove_dir(folder.path().join(".draft-0")).unwrap();
    assert_eq!(files(folder.path()), before);
    let (round, _, again) = go_on(ring(3), folder.path(), &solver, 60).unwrap();
    assert!(round == Some(20) && again == without_times(outcome.unwrap()));
}

#[test]
fn processes_go_back_to_the_round_that_all_have() {
    let (folder, solver) = (tempfile::tempdir().unwrap(), solver("sldbo", ""));
    let resume =
        |rounds| apart(graph("ring", 3), |network| go_on(network, folder.path(), &solver, rounds));
    let remove = |name: &str| fs::remove_file(folder.path().join(name)).unwrap();
    resume(30);
    remove("round-00000030-agents-1-1.ckpt");
    let unbroken = go_on(ring(3), tempfile::tempdir().unwrap().path(), &solver, 50).unwrap().2;
    for (round, _, outcome) in resume(50).into_iter().map(Result::unwrap) {
        assert!(round == Some(20) && outcome == unbroken);
    }
    let together = go_on(ring(3), folder.path(), &solver, 50);
    assert!(matches!(together, Err(Error::Checkpoint(CheckpointError::OtherAgents { .. }))));

    ["round-00000040-agents-2-2.ckpt", "round-00000050-agents-2-2.ckpt"]
        .into_iter()
        .for_each(remove);
    for resumed in resume(60) {
        assert!(matches!(
            resumed,
            Err(Error::Checkpoint(CheckpointError::NoneShared { round: 50, agent: 2 }))
        ));
    }
}

/// Each folder's files were written by that format version, and must never be written again.
#[test]
fn stored_checkpoints_of_every_solver_still_resume() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/checkpoints");
    let defaults = Solver::NAMES.iter().map(|&name| (name, solver(name, "")));
    for (name, solver) in defaults.chain([("dbo-cg", solver("dbo", "form = 'cg'"))]) {
        let [folder, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let has_inner_loops = ["ma-dsbo", "dbo"].contains(&solver.name());
        let saved = if has_inner_loops { 20 } else { 12 };
        let file = folder.path().join(format!("round-{saved:08}-agents-0-1.ckpt"));
        let mut versions = [2, 1].iter().map(|at| stored.join(format!("version-{at}/{name}.ckpt")));
        fs::copy(versions.find(|path| path.exists()).unwrap(), file).unwrap();
        let (round, _, resumed) = go_on(ring(2), folder.path(), &solver, 100).unwrap();
        let unbroken = go_on(ring(2), other.path(), &solver, 100).unwrap().2;
        assert!(round == Some(saved) && resumed.last.rounds == unbroken.last.rounds, "{name}");
        // Another machine's arithmetic may round differently.
        assert!((resumed.x[0] - unbroken.x[0]).abs() <= 1e-9 * unbroken.x[0].abs(), "{name}");
    }
}

#[test]
fn auto_goes_on_from_the_point_and_the_history_of_format_version_1() {
    let (folder, auto) = (tempfile::tempdir().unwrap(), Solver::default());
    let stored = include_bytes!("../checkpoints/version-1/auto.ckpt");
    fs::write(folder.path().join("round-00000012-agents-0-1.ckpt"), stored).unwrap();
    let go_on = |rounds| go_on(ring(2), folder.path(), &auto, rounds).unwrap();
    let ((round, _, then), next, end) = (go_on(12), go_on(13).2, go_on(1_000).2);
    assert!(round == Some(12) && then.history.len() == 13, "{then:?}");
    assert_eq!((next.method, &next.x, &next.y), (Some("newton"), &then.x, &then.y));
    assert!(end.history.starts_with(&then.history));
    assert!(end.status == Status::Converged && (end.x[0] - 0.5).abs() < 1e-9);
}
