//! Running the command in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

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

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bilevel"));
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

    /// The bytes of the model that a run saves.
    #[track_caller]
    pub(crate) fn model_of(&self, line: &str) -> Vec<u8> {
        self.succeeds(&format!("{line} --out model --overwrite"));
        fs::read(self.path("model/model.safetensors")).unwrap()
    }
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
