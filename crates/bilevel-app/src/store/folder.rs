//! The folder of `out`. One process has it at a time, and what an earlier run left there stays
//! until the results that replace it are whole on the disk.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bilevel::checkpoint::{parse_name, saved_settings};
use bilevel_host::disk;
use bilevel_host::lock::Lock;
use itertools::Itertools;

use super::names::{self, CHECKPOINTS, CONFIG, FINISHED, MODEL, RESULT_FILES};
use super::swap::{self, Draft, PENDING, WORK, failed};
use crate::error::{Error, Result};

const LOCK: &str = ".bilevel/lock";
/// A process that was killed, or that only finishes a swap, lets go of the lock within this time.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Folder {
    path: PathBuf,
    /// Of a cluster's ranks, only the one that reports has it.
    lock: Option<Arc<Lock>>,
    /// The files that the run reads, by their real paths.
    inputs: Vec<PathBuf>,
    /// Whether the run keeps its progress in [`PENDING`], because the folder still holds another.
    pub(crate) is_replacing: bool,
    /// What the user is yet to be told.
    pub(crate) notes: Vec<String>,
}

impl Folder {
    /// Refuses a folder that holds a run or a comparison, or a file that one would replace.
    pub(crate) fn refuse_if_taken(path: &Path) -> Result<()> {
        finish_swap_if_idle(path);
        let existing = |name: &str| Some(path.join(name)).filter(|file| file.exists());
        let result = RESULT_FILES.iter().find_map(|(name, _)| existing(name));
        let resumable = |what| Err(Error::Resumable { what, folder: path.to_owned() });
        let has_finished_runs = names::own_files(path).any(|name| name.starts_with(FINISHED));
        match result.clone().or(existing(CONFIG)) {
            _ if has_pending(path) => resumable("unfinished ‹overwrite›"),
            Some(_) if has_finished_runs => resumable("comparison"),
            _ if result.is_none() && has_progress(path) => resumable("run"),
            Some(path) => Err(Error::WouldOverwrite { path }),
            None => Ok(()),
        }
    }

    /// Makes the folder and keeps others out of it. It is left as it is, but for finishing a swap.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let unusable = |cause| Error::BadFolder { path: path.to_owned(), cause };
        if path.join(WORK).is_symlink() {
            disk::remove(&path.join(WORK)).map_err(unusable)?;
        }
        fs::create_dir_all(path.join(WORK)).map_err(unusable)?;
        let started = Instant::now();
        let lock = loop {
            match Lock::try_acquire(&path.join(LOCK)).map_err(unusable)? {
                Some(lock) => break Arc::new(lock),
                None if started.elapsed() < PATIENCE => std::thread::sleep(PATIENCE / 50),
                None => return Err(Error::InUse { folder: path.to_owned() }),
            }
        };
        let mut notes = swap::finish(path)?;
        if !lock.is_enforced() {
            let advice = "so nothing keeps a second run out of it";
            notes.push(format!("{} is on a file system without locks, {advice}", path.display()));
        }
        Ok(Self { lock: Some(lock), notes, ..Self::of_another_rank(path) })
    }

    /// The folder for a rank that only saves checkpoints there.
    pub(crate) fn of_another_rank(path: &Path) -> Self {
        let (inputs, notes) = Default::default();
        Self { path: path.to_owned(), lock: None, inputs, is_replacing: false, notes }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Where the run under way has its settings and its progress.
    pub(crate) fn home(&self) -> PathBuf {
        if self.is_replacing { self.path.join(PENDING) } else { self.path.clone() }
    }

    /// Whether that has a run's results.
    pub(crate) fn has_results(&self) -> bool {
        has_results(&self.home())
    }

    /// Whether there is anything that only `overwrite` may replace.
    pub(crate) fn holds_work(&self) -> bool {
        has_results(&self.path) || has_progress(&self.path)
    }

    /// The settings in the latest checkpoint that can be read, of the run that would be resumed.
    pub(crate) fn saved_settings(&self) -> Option<BTreeMap<String, String>> {
        let home =
            if has_pending(&self.path) { self.path.join(PENDING) } else { self.path.clone() };
        let files = fs::read_dir(home.join(CHECKPOINTS)).ok()?.flatten().map(|file| file.path());
        let by_round = files.filter_map(|path| Some((parse_name(&path)?.0, path))).sorted();
        by_round.rev().find_map(|(_, path)| saved_settings(&path).ok())
    }

    /// Frees a name at the top of the folder, and keeps what has had it.
    pub(crate) fn make_room(&mut self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        if path.symlink_metadata().is_ok() {
            self.notes
                .push(names::keep_under_another_name(&path).map_err(failed(&self.path, name))?);
        }
        Ok(())
    }

    /// Keeps the run's `inputs` from being removed, and refuses any that a `written` file would replace.
    pub(crate) fn protect(&mut self, inputs: &[PathBuf], written: &[&str]) -> Result<()> {
        self.inputs = inputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
        match written.iter().chain(&[CONFIG]).find(|name| self.is_input(name)) {
            Some(name) => Err(Error::InputInTheWay { path: self.path.join(name) }),
            None => Ok(()),
        }
    }

    fn is_input(&self, name: &str) -> bool {
        self.path.join(name).canonicalize().is_ok_and(|path| self.inputs.contains(&path))
    }

    /// Takes the folder for a new run, which `overwrite` lets replace an earlier one.
    pub(crate) fn choose_new(&mut self, overwrite: bool) -> Result<()> {
        if !overwrite {
            Self::refuse_if_taken(&self.path)?;
        }
        self.is_replacing = self.holds_work();
        self.check_held()
    }

    /// Takes the folder to go on with its run: the pending one, if that can be resumed.
    pub(crate) fn choose_latest(&mut self) -> Result<()> {
        self.check_held()?;
        self.is_replacing = has_pending(&self.path);
        if !self.is_replacing {
            return swap::drop_pending(&self.path);
        }
        let path = self.path.display();
        self.notes.push(format!("going on with what is to replace the earlier results in {path}"));
        Ok(())
    }

    /// Starts a new run. One that replaces another has its settings saved only if it `is_resumable`.
    pub(crate) fn begin(&mut self, config: &str, is_resumable: bool) -> Result<()> {
        if has_pending(&self.path) {
            self.notes
                .push(format!("giving up an unfinished ‹overwrite› of {}", self.path.display()));
        }
        swap::drop_pending(&self.path)?;
        if self.is_replacing && !is_resumable { Ok(()) } else { self.write_own(CONFIG, config) }
    }

    /// Writes a file of the run's home, beside any of that name that no run wrote.
    pub(crate) fn write_own(&mut self, name: &str, text: &str) -> Result<()> {
        self.notes.extend(names::set_aside(&self.home(), name).map_err(failed(&self.path, name))?);
        self.write(name, text)
    }

    /// Writes a file of the run's home, whole or not at all.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<()> {
        let name = if self.is_replacing { format!("{PENDING}/{name}") } else { name.to_owned() };
        swap::replace(&self.path, &name, text)
    }

    /// Saves the settings and the results that `write` drafts, all or none. Returns what to tell the user.
    pub(crate) fn publish(
        &self,
        config: &str,
        write: impl FnOnce(&Draft<'_>) -> Result<()>,
    ) -> Result<Vec<String>> {
        self.check_held()?;
        let draft = Draft::new(&self.path)?;
        let committed = write(&draft)
            .and_then(|()| draft.write_text(CONFIG, config))
            .and_then(|()| draft.commit(self.is_replacing, |name| self.is_input(name)));
        committed.map_err(|cause| Error::Unsaved {
            cause: cause.into(),
            keeps_earlier: has_results(&self.path),
            model: Some(draft.path(MODEL)).filter(|path| path.exists()),
        })?;
        swap::finish(&self.path)
    }

    /// On a disk of its own, a rank's checkpoints were out of reach of the swap, so it moves them.
    pub(crate) fn adopt_checkpoints(&self, hosted: Range<usize>) -> Result<()> {
        let [pending, placed] = [self.path.join(PENDING), self.path.clone()].map(|folder| {
            let is_hosted = |name: &String| {
                parse_name(name.as_ref()).is_some_and(|(_, agents)| hosted.contains(&agents.start))
            };
            names::own_files(&folder).filter(is_hosted).collect::<Vec<_>>()
        });
        let adopt = || {
            placed.iter().try_for_each(|name| disk::remove(&self.path.join(name)))?;
            fs::create_dir_all(self.path.join(CHECKPOINTS))?;
            let from = self.path.join(PENDING);
            pending.iter().try_for_each(|name| fs::rename(from.join(name), self.path.join(name)))
        };
        if pending.is_empty() { Ok(()) } else { adopt().map_err(failed(&self.path, CHECKPOINTS)) }
    }

    fn check_held(&self) -> Result<()> {
        let is_held = self.lock.as_ref().is_none_or(|lock| lock.is_held());
        if is_held { Ok(()) } else { Err(Error::InUse { folder: self.path.clone() }) }
    }
}

/// Reads one of a folder's results, which is never a part of an earlier run's beside a later one's.
pub(crate) fn read_result<T>(
    folder: &Path,
    name: &str,
    read: impl Fn(&Path) -> Result<T>,
) -> Result<T> {
    finish_swap_if_idle(folder);
    swap::read_through(folder, name, read)
}

/// Reads the settings of what `resume` would go on with.
pub(crate) fn read_latest_config<T>(folder: &Path, read: impl Fn(&Path) -> Result<T>) -> Result<T> {
    if !swap::is_unfinished(folder) && has_pending(folder) {
        return read(&folder.join(PENDING).join(CONFIG)).map_err(|cause| of_pending(cause, folder));
    }
    read_result(folder, CONFIG, read)
}

/// The same error, said to be of the run that is to replace the one in `folder`.
pub(crate) fn of_pending(cause: Error, folder: &Path) -> Error {
    Error::OfPending { cause: cause.into(), pending: folder.join(PENDING) }
}

/// A reader may have no right to write there, and then reads through the swap.
fn finish_swap_if_idle(folder: &Path) {
    if swap::is_unfinished(folder)
        && let Some(_lock) = Lock::if_surely_free(&folder.join(LOCK))
    {
        drop(swap::finish(folder));
    }
}

fn has_pending(folder: &Path) -> bool {
    folder.join(PENDING).join(CONFIG).is_file() && !folder.join(PENDING).is_symlink()
}

fn has_results(folder: &Path) -> bool {
    RESULT_FILES.iter().any(|(name, _)| names::is_own(folder, name))
}

/// Checkpoints count behind a link too, since a run would find them there.
fn has_progress(folder: &Path) -> bool {
    let mut files = fs::read_dir(folder.join(CHECKPOINTS)).into_iter().flatten().flatten();
    files.any(|file| parse_name(&file.path()).is_some())
        || folder.join(FINISHED).is_symlink()
        || names::own_files(folder).any(|name| names::is_progress(&name))
        || has_pending(folder)
}
