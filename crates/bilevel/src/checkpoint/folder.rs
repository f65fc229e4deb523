//! The checkpoints of one process in a folder: writing, choosing and removing them.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bilevel_host::disk;
use bilevel_host::lock::Lock;

use super::name::{name, parse_name};
use super::{Checkpoint, CheckpointError, CheckpointSettings, Identity, Resumed, Stored};
use crate::network::{NetworkError, Topic};
use crate::{Network, Result};

pub(crate) struct Folder {
    path: PathBuf,
    every: Option<NonZeroU64>,
    identity: Identity,
    hosted: Range<usize>,
    /// The latest round that all processes have saved.
    shared: Option<u64>,
    /// The latest round that this one has tried to save, and why that failed.
    attempted: Option<u64>,
    pub(crate) failure: Option<CheckpointError>,
    _lock: Lock,
}

impl Folder {
    pub(crate) fn open(
        settings: CheckpointSettings,
        mut identity: Identity,
        hosted: Range<usize>,
    ) -> Result<Self, CheckpointError> {
        let CheckpointSettings { folder: path, every, problem_settings, problem_defaults } =
            settings;
        let lock = fs::create_dir_all(&path)
            .and_then(|()| Lock::try_acquire(&path.join(format!(".lock-{}", hosted.start))))
            .map_err(|cause| CheckpointError::Write { path: path.clone(), cause })?
            .ok_or_else(|| CheckpointError::InUse { folder: path.clone() })?;
        identity.settings.extend(problem_settings);
        identity.defaults.extend(problem_defaults);
        let (shared, attempted, failure) = Default::default();
        Ok(Self { path, every, identity, hosted, shared, attempted, failure, _lock: lock })
    }

    /// Round 0 is due too, so that processes have a checkpoint in common from the start.
    pub(crate) fn is_due(&self, round: u64) -> bool {
        self.every
            .is_some_and(|every| self.attempted.is_none_or(|last| round / every > last / every))
    }

    /// A failure to write does not end the run, and is kept in `failure`.
    pub(crate) fn save(
        &mut self,
        parts: &[&dyn Stored],
        network: &mut Network,
    ) -> Result<(), NetworkError> {
        let round = network.rounds();
        let (path, previous) = (self.file(round), self.shared.filter(|&shared| shared != round));
        self.attempted = Some(round);
        let failure = self.write(&path, parts).err();
        self.failure = failure.map(|cause| CheckpointError::Write { path: path.clone(), cause });
        let is_shared = network.announce_per_process(
            Topic::Progress,
            "has saved a checkpoint",
            self.failure.is_none(),
            |all, more| *all &= more,
        )?;
        match (is_shared, self.shared == Some(round)) {
            (_, true) => {}
            (true, false) => {
                self.shared = Some(round);
                self.remove_all_but([Some(round), previous]);
            }
            (false, false) => drop(fs::remove_file(path)),
        }
        Ok(())
    }

    /// The file appears whole or not at all, also if the power fails.
    fn write(&self, path: &Path, parts: &[&dyn Stored]) -> io::Result<()> {
        let parts = [&[&self.identity as &dyn Stored], parts].concat();
        let draft = self.path.join(format!(".draft-{}", self.hosted.start));
        disk::replace(path, &draft, |file| Checkpoint::write(file, &parts))
    }

    fn remove_all_but(&self, rounds: [Option<u64>; 2]) {
        let kept = rounds.map(|round| round.map(|round| self.file(round)));
        // A file that stays costs only space.
        for (_, path) in self.list().unwrap_or_default() {
            if !kept.iter().flatten().any(|file| *file == path) {
                drop(fs::remove_file(path));
            }
        }
    }

    /// The latest checkpoint that all processes have, if any has been saved.
    pub(crate) fn latest(
        &mut self,
        network: &mut Network,
    ) -> Result<(Option<Checkpoint>, Resumed)> {
        let unreadable = |cause| CheckpointError::Read { path: self.path.clone(), cause };
        let files = self.list().map_err(unreadable)?;
        let (mut usable, mut refused) = (BTreeSet::new(), Vec::new());
        for (round, path) in files.into_iter().rev() {
            match self.read(&path) {
                Ok(_) => drop(usable.insert(round)),
                Err(cause) => refused.push((round, cause)),
            }
        }
        if usable.is_empty() && !refused.is_empty() {
            return Err(refused.swap_remove(0).1.into());
        }
        let round = agree_on_round(&usable, network)?;
        (self.shared, self.attempted) = (round, round);
        refused.retain(|&(saved, _)| Some(saved) > round);
        let refused = refused.into_iter().map(|(_, cause)| cause).collect();
        let checkpoint = round.map(|round| self.read(&self.file(round))).transpose()?;
        Ok((checkpoint, Resumed { round, refused }))
    }

    fn read(&self, path: &Path) -> Result<Checkpoint, CheckpointError> {
        let (mut checkpoint, mut saved) = (Checkpoint::open(path)?, Identity::default());
        checkpoint.restore(&mut saved)?;
        self.identity.check(&saved, path).map(|()| checkpoint)
    }

    fn file(&self, round: u64) -> PathBuf {
        self.path.join(name(round, &self.hosted))
    }

    /// The files whose first agent is hosted here, by round. So each file has one process to
    /// answer for it, however the agents were spread when it was written.
    fn list(&self) -> io::Result<BTreeSet<(u64, PathBuf)>> {
        let of_entry = |entry: fs::DirEntry| {
            let (round, agents) = parse_name(&entry.path())?;
            self.hosted.contains(&agents.start).then(|| (round, entry.path()))
        };
        fs::read_dir(&self.path)?.filter_map(|entry| entry.map(of_entry).transpose()).collect()
    }
}

/// The latest round that all have. Without one they start anew, unless that would undo any work.
fn agree_on_round(usable: &BTreeSet<u64>, network: &mut Network) -> Result<Option<u64>> {
    let here = (usable.clone(), usable.last().copied().unwrap_or(0));
    let (shared, round) = network.announce_per_process(
        Topic::Progress,
        "the rounds saved, and the latest",
        here,
        |(shared, latest), (other, later)| {
            shared.retain(|round| other.contains(round));
            *latest = later.max(*latest);
        },
    )?;
    if !shared.is_empty() || round == 0 {
        return Ok(shared.last().copied());
    }
    let lacking = if usable.contains(&round) { usize::MAX } else { network.hosted().start };
    let agent = network.announce_per_process(
        Topic::Progress,
        "the first agent without that round",
        lacking,
        |first, other| *first = other.min(*first),
    )?;
    Err(CheckpointError::NoneShared { round, agent }.into())
}
