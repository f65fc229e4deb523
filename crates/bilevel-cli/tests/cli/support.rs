//! Running the command in a folder of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A sandbox with a copy of the files in one folder of the cases.
    pub(crate) fn with_case(name: &str) -> Self {
        let sandbox = Self::new();
        for entry in fs::read_dir(cases().join(name)).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), sandbox.0.path().join(entry.file_name())).unwrap();
        }
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The content of each file of a folder that is not hidden, by its path from there.
    pub(crate) fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap) {
            match entry.file_name().into_string().unwrap() {
                name if name.starts_with('.') => {}
                name if entry.path().is_dir() => {
                    let within = self.files(&format!("{folder}/{name}")).into_iter();
                    files.extend(within.map(|(file, bytes)| (format!("{name}/{file}"), bytes)));
                }
                name => drop(files.insert(name, fs::read(entry.path()).unwrap())),
            }
        }
        files
    }

    /// Makes `to` a copy of those files, and nothing more.
    pub(crate) fn copy(&self, from: &str, to: &str) {
        drop(fs::remove_dir_all(self.path(to)));
        self.files(from)
            .iter()
            .for_each(|(name, bytes)| _ = self.write(&format!("{to}/{name}"), bytes));
    }

    /// The one that was built, unless BILEVEL names another, such as a release's.
    pub(crate) fn program() -> OsString {
        std::env::var_os("BILEVEL").unwrap_or(env!("CARGO_BIN_EXE_bilevel").into())
    }

    /// The command under a limit of `ulimit`.
    #[cfg(unix)]
    pub(crate) fn limited(&self, limit: &str, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit {limit}; exec \"$0\" {line}")]).arg(Self::program());
        command.current_dir(self.0.path());
        command
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(Self::program());
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// Standard output and standard error of a command that must exit with this status.
    #[track_caller]
    pub(crate) fn exits(&self, status: i32, line: &str) -> (String, String) {
        let Output { status: found, stdout, stderr } = self.command(line).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(found.code(), Some(status), "bilevel {line}\n{stdout}{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, line: &str) -> String {
        self.exits(0, line).0
    }

    #[track_caller]
    pub(crate) fn summary(&self, line: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{line} --json"))).unwrap()
    }

    /// The command must exit with status 2, and one line that has all of these parts.
    #[track_caller]
    pub(crate) fn refuses(&self, line: &str, parts: &[&str]) {
        let (stdout, message) = self.exits(2, line);
        assert_eq!((stdout.as_str(), message.lines().count()), ("", 1), "{line}: {message}");
        for part in parts {
            assert!(message.contains(part), "{line}: {part:?} is not in {message:?}");
        }
    }

    /// Starts a command that is killed when the result is dropped.
    pub(crate) fn start(&self, line: &str) -> Process {
        self.spawn(self.command(line))
    }

    pub(crate) fn spawn(&self, mut command: Command) -> Process {
        let log = tempfile::NamedTempFile::new_in(self.0.path()).unwrap();
        let child = command.stdout(Stdio::null()).stderr(log.reopen().unwrap()).spawn();
        Process { child: child.unwrap(), log }
    }

    /// Waits until the run in `folder` has a checkpoint of this round or a later one.
    #[track_caller]
    pub(crate) fn reaches(&self, folder: &str, round: u64) {
        wait_until(&format!("round {round} in {folder}"), || {
            self.newest_round(folder) >= Some(round)
        });
    }

    pub(crate) fn newest_round(&self, folder: &str) -> Option<u64> {
        let files = fs::read_dir(self.path(folder).join("checkpoints")).ok()?.flatten();
        files.filter_map(|file| Some(bilevel::checkpoint::parse_name(&file.path())?.0)).max()
    }

    #[track_caller]
    pub(crate) fn awaits(&self, name: &str) {
        wait_until(name, || self.path(name).exists());
    }

    pub(crate) fn model_in(&self, folder: &str) -> Vec<u8> {
        fs::read(self.path(folder).join("model.safetensors")).unwrap()
    }

    /// The history of the run in `folder`, without its times.
    pub(crate) fn history_in(&self, folder: &str) -> Vec<String> {
        let text = self.read(&format!("{folder}/history.csv"));
        let times = text.split(',').position(|name| name == "solve_seconds").unwrap();
        let cells = text
            .lines()
            .flat_map(|line| line.split(',').enumerate().filter(|&(at, _)| at != times));
        cells.map(|(_, cell)| cell.to_owned()).collect()
    }

    /// The bytes of the model that a run saves.
    #[track_caller]
    pub(crate) fn model_of(&self, line: &str) -> Vec<u8> {
        self.succeeds(&format!("{line} --out model --overwrite"));
        self.model_in("model")
    }
}

pub(crate) struct Process {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Process {
    pub(crate) fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Its exit status, and its standard error once it has ended.
    #[track_caller]
    pub(crate) fn ends(&mut self) -> (Option<i32>, String) {
        wait_until("the end of the command", || !self.is_running());
        (self.child.wait().unwrap().code(), self.log())
    }

    #[track_caller]
    pub(crate) fn exits(mut self, status: i32) -> String {
        let (found, log) = self.ends();
        assert_eq!(found, Some(status), "{log}");
        log
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut has_come: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_come() {
        assert!(started.elapsed().as_secs() < 120, "{what} has not come");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A table of 60 rows, with gaps and categories, that differs from site to site.
pub(crate) fn site_table(site: usize) -> String {
    let row = |row: usize| {
        let (age, ward) = (
            20 + (row * 37 + site * 11) % 50,
            ["north", "south", "east"][(row + site) % (2 + site % 2)],
        );
        let dose = if row % 13 == site { "?".to_owned() } else { ((row * 7) % 10).to_string() };
        format!("{age},{ward},{dose},{}\n", if age + (row * 17) % 23 > 55 { "ill" } else { "well" })
    };
    format!("age,ward,dose,outcome\n{}", (0..60).map(row).collect::<String>())
}

pub(crate) fn cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")
}

pub(crate) fn tensor(model: &[u8], name: &str) -> Vec<f64> {
    let tensors = safetensors::SafeTensors::deserialize(model).unwrap();
    let words = tensors.tensor(name).unwrap().data().as_chunks().0;
    words.iter().map(|&word| f64::from_le_bytes(word)).collect()
}

pub(crate) fn relative_error(got: &[f64], expected: &Value) -> f64 {
    let expected: Vec<f64> = serde_json::from_value(expected.clone()).unwrap();
    assert_eq!(got.len(), expected.len());
    let error: f64 = got.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
    (error / expected.iter().map(|value| value * value).sum::<f64>()).sqrt()
}

pub(crate) fn number(summary: &Value, key: &str) -> f64 {
    summary[key].as_f64().unwrap_or_else(|| panic!("no {key} in {summary}"))
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut zipped = Vec::new();
    let mut encoder = flate2::read::GzEncoder::new(bytes, flate2::Compression::fast());
    std::io::Read::read_to_end(&mut encoder, &mut zipped).unwrap();
    zipped
}
