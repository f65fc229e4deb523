//! `bilevel compare`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bilevel::setting::Positive;

use crate::comparison::{self, Cell, Lists, Plan, Results, Store};
use crate::config::{Config, bad_config};
use crate::error::{Error, Result};
use crate::experiment::Setup;
use crate::output::{CONFIG, FINISHED, Trial, text};
use crate::{terminal, threads};

const SET_HELP: &str = "A setting of every solver that has it, or of one; repeat it for more";

#[derive(clap::Args)]
#[command(mut_args = Lists::allow)]
#[command(mut_arg("set", |flag| flag.value_name("[SOLVER.]KEY=VALUE,...").help(SET_HELP)))]
pub(crate) struct Arguments {
    /// The same settings as a TOML file; flags win
    #[arg(long = "config", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Go on with the comparison in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "overwrite")]
    resume: Option<PathBuf>,
    /// Set all of each solver's step sizes to each of these in turn
    #[arg(long, value_name = "S,...", value_delimiter = ',', alias = "steps")]
    step: Vec<Positive>,
    #[command(flatten)]
    lists: Lists,
    #[command(flatten)]
    flags: Config,
}

pub(super) fn execute(Arguments { file, resume, step, lists, flags }: Arguments) -> Result<()> {
    if let Some(folder) = resume.as_ref().filter(|folder| !folder.join(FINISHED).is_dir()) {
        return Err(bad_config(folder, "this is not the folder of a comparison"));
    }
    let file = file.or_else(|| resume.as_ref().map(|folder| folder.join(CONFIG)));
    let plan = file.as_deref().map_or_else(|| Ok(Plan::default()), Plan::read)?;
    let mut plan = plan.overridden_by(&flags, lists, &step)?;
    let store = open_store(&plan.base, resume.as_deref(), flags.out.as_deref(), &plan.to_toml()?)?;

    let pool = threads::pool(plan.base.threads)?;
    let threads = NonZeroUsize::new(pool.current_num_threads()).unwrap_or(NonZeroUsize::MIN);
    let (cells, setups) = pool.install(|| rehearse(&mut plan))?;
    let settings = plan.to_toml()?;
    let interrupted = terminal::watch_signals()?;
    let mut trials: Vec<OnceLock<Trial>> = cells.iter().map(|_| OnceLock::new()).collect();
    if let Some(store) = &store {
        store.begin(&settings, &cells, &mut trials)?;
    }
    let waiting: Vec<usize> =
        (0..cells.len()).filter(|&index| trials[index].get().is_none()).collect();
    text::warnings(&setups[0])
        .iter()
        .for_each(|warning| terminal::note(&format!("warning: {warning}")));
    if !plan.base.json {
        terminal::note(&format!(
            "{} of {} to do",
            waiting.len(),
            text::counted(cells.len(), "run")
        ));
    }

    let bar = terminal::progress_bar(waiting.len() as u64, "runs");
    bar.tick();
    let ran = comparison::run_all(&cells, &waiting, threads, &interrupted, |index, trial| {
        bar.inc(1);
        let trial = trials[index].get_or_init(|| trial);
        store.as_ref().map_or(Ok(()), |store| store.keep(index, &cells[index], trial))
    });
    drop(bar);

    // Whatever has finished is reported, however the comparison ended.
    let results = Results::new(&cells, &trials, &setups, settings);
    let saved = store.as_ref().map_or(Ok(()), |store| store.save(&results));
    terminal::print(&if plan.base.json { results.summary_json() } else { results.describe() })?;
    ran.and(saved)?;
    match (results.is_complete(), store) {
        (false, Some(store)) => Err(Error::Unfinished { folder: store.path().to_owned() }),
        (false, None) => Err(Error::Interrupted),
        (true, _) if plan.base.json => Ok(()),
        (true, Some(store)) => {
            terminal::print(&format!("\nsaved in {}; open report.html", store.path().display()))
        }
        (true, None) => {
            terminal::print("\npass --out DIR to save the results and a report with plots")
        }
    }
}

/// The cells, and the set-up of each scenario. Solvers that cannot run are refused if they were
/// asked for by name, and otherwise left out.
fn rehearse(plan: &mut Plan) -> Result<(Vec<Cell>, Vec<Setup>)> {
    let is_choice_free = plan.names_no_solver();
    loop {
        let cells = plan.cells()?;
        match comparison::rehearse(&cells) {
            Err(Error::CannotRun { solver, cause }) if is_choice_free => {
                terminal::note(&format!("leaving out {solver}: {cause}"));
                plan.leave_out(solver)?;
            }
            setups => return Ok((cells, setups?)),
        }
    }
}

fn open_store(
    base: &Config,
    resume: Option<&Path>,
    out: Option<&Path>,
    settings: &str,
) -> Result<Option<Store>> {
    match resume {
        Some(folder) if out.is_some_and(|out| out != folder) => {
            Err(Error::DoesNotApply { flag: "--out".to_owned(), context: "--resume".to_owned() })
        }
        Some(folder) => Store::resume(folder, settings).map(Some),
        None => base.out.as_deref().map(|folder| Store::new(folder, base.overwrite)).transpose(),
    }
}
