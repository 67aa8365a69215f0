//! Runs the agent as a user would, and finds test inputs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

pub const AGENT: &str = env!("CARGO_BIN_EXE_agent");

/// `agent!["tasks", path]` is the command, with arguments of any mix of types.
#[macro_export]
macro_rules! agent {
    ($($arg:expr),* $(,)?) => { $crate::support::agent(&[$(std::ffi::OsStr::new(&$arg)),*]) };
}

pub fn agent(args: &[&OsStr]) -> Command {
    let mut command = Command::new(AGENT);
    command.args(args);
    command
}

/// The same on a terminal, which gets both of its streams.
pub fn agent_on_terminal(args: &[&OsStr]) -> Command {
    let mut command = Command::new("python3");
    command
        .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", AGENT])
        .args(args)
        .env("TERM", "xterm");
    command
}

pub trait Run {
    /// Standard output of a command that must succeed.
    fn text(&mut self) -> String;
    /// Its output with `--format json`.
    fn json(&mut self) -> Value;
    /// Standard error of a command that must fail with `status`.
    fn failure(&mut self, status: i32) -> String;
}

impl Run for Command {
    #[track_caller]
    fn text(&mut self) -> String {
        String::from_utf8(exiting_with(self, 0).stdout).unwrap()
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        serde_json::from_str(&self.args(["--format", "json"]).text()).unwrap()
    }

    #[track_caller]
    fn failure(&mut self, status: i32) -> String {
        String::from_utf8(exiting_with(self, status).stderr).unwrap()
    }
}

#[track_caller]
fn exiting_with(command: &mut Command, status: i32) -> Output {
    let output = command.output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

/// The one row of a table that has all the members of `wanted`.
#[track_caller]
pub fn row(table: &Value, wanted: Value) -> &Value {
    let has_all = |row: &&Value| {
        wanted
            .as_object()
            .unwrap()
            .iter()
            .all(|(column, value)| row[column] == *value)
    };
    let rows: Vec<&Value> = table.as_array().unwrap().iter().filter(has_all).collect();
    assert_eq!(rows.len(), 1, "rows with {wanted}: {rows:?}");
    rows[0]
}

/// Checks that `actual` has all the members of `expected`.
#[track_caller]
pub fn assert_has(actual: &Value, expected: &Value, what: impl std::fmt::Debug) {
    for (column, value) in expected.as_object().unwrap() {
        assert_eq!(
            actual.get(column),
            Some(value),
            "{column} of {what:?} in {actual}"
        );
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

/// A path in the reference material beside the checkout. See `optional.rs` for how a test says that it needs this.
#[track_caller]
pub fn reference(path: &str) -> PathBuf {
    let full = repository().join("../shared").join(path);
    assert!(full.exists(), "../shared/{path} is missing");
    full
}

/// A path in the corpus of real traces, which is part of the reference material.
#[track_caller]
pub fn corpus(path: &str) -> PathBuf {
    reference(&format!("corpus/{path}"))
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The entries of a folder, in name order.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
}

/// Runs the checks of every input in the corpus's `reports` whose name begins with `prefix`.
pub fn check_reports(prefix: &str) {
    let mut inputs = entries(&corpus("reports"));
    inputs.retain(|path| {
        let name = path.file_name().unwrap().to_str().unwrap();
        name.starts_with(prefix) && !name.ends_with(".check.json")
    });
    assert!(!inputs.is_empty(), "no report's name begins with {prefix}");

    for input in inputs {
        let description = read_json(input.with_extension("check.json"));
        let checks = description["checks"].as_array().unwrap();
        assert!(!checks.is_empty(), "{input:?} has no checks");
        for check in checks {
            let args = check["args"]
                .as_array()
                .unwrap()
                .iter()
                .map(|arg| arg.as_str().unwrap());
            let result = agent(&[]).args(args).arg(&input).json();
            let actual = match check.get("where") {
                Some(wanted) => row(&result, wanted.clone()),
                None => &result,
            };
            assert_has(actual, &check["expect"], &input);
        }
    }
}

/// A folder that is removed when it is dropped.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }
}
