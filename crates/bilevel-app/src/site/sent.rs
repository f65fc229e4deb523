//! `sent.csv`: what has left a site, over all its starts and however they have ended.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bilevel::network::{Ledger, Masking};
use bilevel_host::disk;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::csv;
use crate::store::names::SENT;
use crate::store::{Folder, WORK};

const FORMAT_VERSION: u32 = 1;
/// A site that is killed loses the counts of no more than this time.
const SAVING_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Line {
    kind: String,
    to: String,
    messages: u64,
    bytes: u64,
    masked: String,
    text: String,
    format_version: u32,
}

pub(super) struct SentFile {
    folder: PathBuf,
    /// The sites, and then any relay.
    receivers: Vec<String>,
    earlier: Vec<Line>,
}

impl SentFile {
    /// Reads what earlier starts have sent. A file that cannot be read is kept under another name.
    pub(super) fn open(folder: &mut Folder, receivers: Vec<String>) -> Result<Self> {
        let earlier = read(&folder.path().join(SENT));
        if earlier.is_none() {
            folder.make_room(SENT)?;
        }
        Ok(Self {
            folder: folder.path().to_owned(),
            receivers,
            earlier: earlier.unwrap_or_default(),
        })
    }

    /// Keeps the file up to date while `work` goes on, and after it. If `work` says that it has
    /// replaced the folder's results, what was sent for those is dropped.
    pub(super) fn keep<T>(
        &self,
        ledger: &Ledger,
        work: impl FnOnce() -> (T, bool),
    ) -> (T, Result<()>) {
        let (done, is_done) = mpsc::channel::<()>();
        let (result, has_replaced) = std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut saved = Vec::new();
                while is_done.recv_timeout(SAVING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    let lines = self.lines(&self.earlier, ledger);
                    // A failure is reported if the last attempt has it too.
                    if lines != saved && self.write(&lines).is_ok() {
                        saved = lines;
                    }
                }
            });
            let _until_done = done;
            work()
        });
        (result, self.write(&self.lines(if has_replaced { &[] } else { &self.earlier }, ledger)))
    }

    fn lines(&self, earlier: &[Line], ledger: &Ledger) -> Vec<Line> {
        let mut lines = earlier.to_vec();
        for (sent, [messages, bytes]) in ledger.entries() {
            let masked = match sent.masking {
                Masking::Masked => "yes",
                Masking::Total => "total",
                _ => "no",
            };
            let (to, text) = (self.receivers[sent.to].clone(), sent.text);
            let (kind, masked) = (sent.kind.to_owned(), masked.to_owned());
            let new =
                Line { kind, to, messages, bytes, masked, text, format_version: FORMAT_VERSION };
            match lines.iter_mut().find(|line| line.key() == new.key()) {
                Some(line) => {
                    (line.messages, line.bytes) =
                        (line.messages.saturating_add(messages), line.bytes.saturating_add(bytes))
                }
                None => lines.push(new),
            }
        }
        lines
    }

    fn write(&self, lines: &[Line]) -> Result<()> {
        let (path, draft) = (self.folder.join(SENT), self.folder.join(WORK).join(SENT));
        let fill = |file: &mut dyn io::Write| csv::write_alike(file, lines.iter().map(csv::fields));
        let written = if lines.is_empty() { Ok(()) } else { disk::replace(&path, &draft, fill) };
        written.map_err(|cause| Error::Write { path, cause })
    }
}

impl Line {
    fn key(&self) -> [&String; 4] {
        [&self.kind, &self.to, &self.masked, &self.text]
    }
}

fn read(path: &Path) -> Option<Vec<Line>> {
    let mut reader = path.is_file().then(|| ::csv::Reader::from_path(path).ok())??;
    let lines: Vec<Line> = reader.deserialize().collect::<Result<_, _>>().ok()?;
    let is_known =
        !lines.is_empty() && lines.iter().all(|line| line.format_version == FORMAT_VERSION);
    is_known.then_some(lines)
}
