//! Putting new results in the place of earlier ones, all or none.
//!
//! They are first written in full to [`DRAFT`]. Then a journal is written, from which moment they
//! count: what is left are removals and renames, which whoever finds the journal can finish.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bilevel_host::disk;
use serde::{Deserialize, Serialize};

use super::names::{self, CHECKPOINTS, CONFIG, FINISHED, SUBFOLDERS};
use crate::error::{Error, Result};
use crate::toml_file::{MAX_CONFIG_BYTES, convert, read_table, versioned};

/// The program's own part of a folder of results.
pub(crate) const WORK: &str = ".bilevel";
const DRAFT: &str = ".bilevel/draft";
/// The settings and the progress of a run that will replace the folder's earlier one.
pub(crate) const PENDING: &str = ".bilevel/pending";
const JOURNAL: &str = ".bilevel/swap.toml";
const SCRAP: &str = ".bilevel/scrap";

#[derive(Serialize, Deserialize)]
struct Journal {
    /// Whether the files of [`PENDING`] come too.
    is_replacing: bool,
    /// The earlier files that no new one takes the place of.
    stale: Vec<String>,
}

/// New results that do not count yet.
pub(crate) struct Draft<'a> {
    folder: &'a Path,
}

impl<'a> Draft<'a> {
    pub(super) fn new(folder: &'a Path) -> Result<Self> {
        discard(folder, DRAFT)?;
        Ok(Self { folder })
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(DRAFT).join(name)
    }

    /// `name` may lead through a subfolder.
    pub(crate) fn write(
        &self,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.path(name);
        make_parent(&path)
            .and_then(|()| disk::write(&path, fill))
            .map_err(failed(self.folder, name))
    }

    pub(crate) fn write_text(&self, name: &str, text: &str) -> Result<()> {
        self.write(name, |file| file.write_all(text.as_bytes()))
    }

    /// Makes them count. Earlier files go, but for those that are `spared`.
    pub(super) fn commit(&self, is_replacing: bool, spared: impl Fn(&str) -> bool) -> Result<()> {
        let new: BTreeSet<_> = moves(self.folder, is_replacing).map(|(_, name)| name).collect();
        let is_stale = |name: &String| {
            (is_replacing || !names::is_progress(name)) && !new.contains(name) && !spared(name)
        };
        let stale = names::own_files(self.folder).filter(is_stale).collect();
        // Whatever needs room on the disk comes before the journal.
        for name in SUBFOLDERS.iter().filter(|name| new.iter().any(|to| to.starts_with(*name))) {
            if self.folder.join(name).symlink_metadata().is_err() {
                fs::create_dir(self.folder.join(name)).map_err(failed(self.folder, name))?;
            }
        }
        [DRAFT, PENDING].iter().for_each(|source| sync_all(&self.folder.join(source)));
        let text = toml::to_string(&versioned(&Journal { is_replacing, stale })?)?;
        replace(self.folder, JOURNAL, &text)
    }
}

/// Finishes a swap that has a journal. Returns what to tell the user.
pub(super) fn finish(folder: &Path) -> Result<Vec<String>> {
    if !is_unfinished(folder) {
        return Ok(Vec::new());
    }
    let path = folder.join(JOURNAL);
    let Journal { is_replacing, stale } = convert(read_table(&path, MAX_CONFIG_BYTES)?, &path)?;
    for name in stale.iter().filter(|name| names::is_own(folder, name)) {
        disk::remove(&folder.join(name)).map_err(failed(folder, name))?;
    }
    let mut notes = Vec::new();
    let mut make_way = |name: &str| names::set_aside(folder, name).map(|note| notes.extend(note));
    // Through a link, the earlier run's progress would be taken for the new one's.
    for name in [CHECKPOINTS, FINISHED] {
        if is_replacing && folder.join(name).is_symlink() {
            make_way(name).map_err(failed(folder, name))?;
        }
    }
    for (from, name) in moves(folder, is_replacing) {
        let (to, subfolder) =
            (folder.join(&name), name.split_once('/').map(|(subfolder, _)| subfolder));
        subfolder
            .into_iter()
            .chain([&name[..]])
            .try_for_each(&mut make_way)
            .and_then(|()| make_parent(&to))
            .and_then(|()| fs::rename(from, to))
            .map_err(failed(folder, &name))?;
    }
    // One that the user has put files into stays.
    SUBFOLDERS.iter().for_each(|name| drop(fs::remove_dir(folder.join(name))));
    sync_all(folder);
    disk::remove(&path).map_err(failed(folder, JOURNAL))?;
    disk::sync_folder(&folder.join(WORK));
    // What is left there costs only room.
    drop((discard(folder, DRAFT), is_replacing.then(|| discard(folder, PENDING))));
    Ok(notes)
}

pub(super) fn is_unfinished(folder: &Path) -> bool {
    let is_linked = [WORK, DRAFT, PENDING].iter().any(|name| folder.join(name).is_symlink());
    folder.join(JOURNAL).exists() && !is_linked
}

/// Reads a result as it will be once any swap is finished, even while another process does that.
pub(super) fn read_through<T>(
    folder: &Path,
    name: &str,
    read: impl Fn(&Path) -> Result<T>,
) -> Result<T> {
    let drafted = folder.join(DRAFT).join(name);
    match is_unfinished(folder).then(|| read(&drafted)) {
        Some(outcome) if outcome.is_ok() || drafted.exists() => outcome,
        _ => read(&folder.join(name)),
    }
}

/// Each file that is still to be moved, with its name.
fn moves(folder: &Path, is_replacing: bool) -> impl Iterator<Item = (PathBuf, String)> {
    let sources = is_replacing.then_some(PENDING).into_iter().chain([DRAFT]);
    sources.map(|source| folder.join(source)).flat_map(|source| {
        names::files(&source).into_iter().map(move |name| (source.join(&name), name))
    })
}

/// Writes one file whole or not at all.
pub(super) fn replace(folder: &Path, name: &str, text: &str) -> Result<()> {
    // Beside the file, so that it is on the same disk, and under a name that no other thread has.
    let path = folder.join(name);
    let scrap = match name.split_once('/') {
        None => folder.join(SCRAP),
        Some(_) => {
            path.with_file_name(format!(".{}", path.file_name().unwrap_or_default().display()))
        }
    };
    make_parent(&path)
        .and_then(|()| disk::replace(&path, &scrap, |file| file.write_all(text.as_bytes())))
        .map_err(failed(folder, name))
}

/// Empties [`PENDING`] of a run. Its folders stay, since other ranks may have their locks there.
pub(super) fn drop_pending(folder: &Path) -> Result<()> {
    let pending = folder.join(PENDING);
    if pending.is_symlink() {
        return discard(folder, PENDING);
    }
    // Without its settings it can no longer be resumed, so they go first.
    let mut files = [CONFIG.to_owned()].into_iter().chain(names::files(&pending));
    files.try_for_each(|name| disk::remove(&pending.join(name))).map_err(failed(folder, PENDING))
}

fn discard(folder: &Path, name: &str) -> Result<()> {
    match fs::remove_dir_all(folder.join(name)) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(failed(folder, name)(cause)),
        _ => Ok(()),
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn sync_all(folder: &Path) {
    SUBFOLDERS.iter().chain(&[""]).for_each(|name| disk::sync_folder(&folder.join(name)));
}

pub(super) fn failed(folder: &Path, name: &str) -> impl FnOnce(io::Error) -> Error + use<> {
    let path = folder.join(name);
    |cause| Error::Write { path, cause }
}
