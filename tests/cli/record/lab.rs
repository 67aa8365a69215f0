//! A folder in which one user records the workloads.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};

use super::machine::{self, PROBE, compile, skip};
use crate::agent;
use crate::support::{AGENT, Run, Sandbox, row};

pub const NOBODY: u32 = 65534;
pub const MS: i64 = 1_000_000;

pub static WORKLOAD: LazyLock<PathBuf> = LazyLock::new(|| compile("workload"));
static BYSTANDER: LazyLock<PathBuf> = LazyLock::new(|| compile("bystander"));
static PLANTED: LazyLock<PathBuf> = LazyLock::new(|| compile("planted"));

pub struct Lab {
    sandbox: Sandbox,
    user: Option<u32>,
    pub backend: &'static str,
    flags: &'static str,
}

impl Lab {
    /// For whoever runs the tests. `None`, and it says so, if the machine refuses them what the back end needs.
    pub fn new(backend: &'static str) -> Option<Self> {
        Self::of(None, backend)
    }

    pub fn unprivileged(backend: &'static str) -> Option<Self> {
        Self::of(geteuid().is_root().then_some(NOBODY), backend)
    }

    /// Each back end as whoever runs the tests, and those that need no root as an ordinary user too.
    pub fn all() -> impl Iterator<Item = Self> {
        let backends = ["perf", "perf-user", "ptrace", "procfs"];
        let ordinary = backends
            .into_iter()
            .skip(1)
            .filter(|_| geteuid().is_root())
            .filter_map(Self::unprivileged);
        backends.into_iter().filter_map(Self::new).chain(ordinary)
    }

    /// The best back end of an ordinary user, and then each of the others.
    pub fn one_of_each() -> impl Iterator<Item = Self> {
        Self::new("perf").into_iter().chain(
            ["perf-user", "ptrace", "procfs"]
                .into_iter()
                .filter_map(Self::unprivileged),
        )
    }

    /// The back ends that `record` takes by itself, as whoever runs the tests and as an ordinary user.
    pub fn defaults() -> impl Iterator<Item = Self> {
        Self::all().filter(|lab| lab.backend != "ptrace")
    }

    /// The ways to record that miss nothing of a task, however short its life.
    pub fn thorough(mut self) -> Option<Self> {
        if self.backend == "perf-user" {
            self.flags = "--ptrace";
        }
        (self.backend != "procfs").then_some(self)
    }

    fn of(user: Option<u32>, backend: &'static str) -> Option<Self> {
        let lab = Self {
            sandbox: Sandbox::new(),
            user,
            backend,
            flags: "",
        };
        fs::set_permissions(lab.path(""), Permissions::from_mode(0o777)).unwrap();
        lab.install(Path::new(AGENT));
        lab.install(&WORKLOAD);
        lab.install(&BYSTANDER);
        lab.install(&PROBE);

        let needed: &[&str] = match backend {
            "perf" => &["perf", "bpf"],
            // Its tests also use `--ptrace` and `--syscalls`.
            "perf-user" => &["perf-user", "ptrace"],
            other => &[other],
        };
        for ability in needed {
            if let Some(refusal) = lab.refusal(ability) {
                let uid = user.unwrap_or(geteuid().as_raw());
                skip(&format!(
                    "this machine refuses {ability} to user {uid} ({refusal})"
                ));
                return None;
            }
        }
        Some(lab)
    }

    /// Puts a program into the lab's folder, since other users may not reach the build folder.
    pub fn install(&self, program: &Path) {
        let copy = self.path("").join(program.file_name().unwrap());
        if fs::hard_link(program, &copy).is_err() {
            // `cp` does it, since a file that this process has open for writing cannot be run while a thread forks.
            Command::new("cp").arg(program).arg(copy).text();
        }
    }

    /// Adds `./planted`, the programs with one planted cause of slowness each.
    pub fn with_planted(self) -> Self {
        self.install(&PLANTED);
        self
    }

    /// Why the machine refuses the lab's user an ability, if it does.
    pub fn refusal(&self, ability: &str) -> Option<String> {
        machine::refusal(&self.path("probe"), self.user, ability)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.path(name)
    }

    /// In the script, `$RECORD` is `agent record` with the lab's back end.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-c", script])
            .current_dir(self.path(""))
            .stdin(Stdio::null())
            .env_remove("SUDO_UID");
        command.env(
            "RECORD",
            format!("./agent record --backend {} {}", self.backend, self.flags),
        );
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    pub fn record(&self, arguments: &str) -> Command {
        self.shell(&format!("exec $RECORD {arguments}"))
    }

    /// Starts a script in a process group of its own, and reads the `pid=` line that its workload prints when it is ready.
    pub fn start(&self, script: &str) -> (Running, i32) {
        let mut process = self
            .shell(script)
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut running = Running { process, output };
        let pid = reported(&running.next_line(), "pid") as i32;
        (running, pid)
    }

    /// A table of `trace.twl`.
    pub fn table(&self, name: &str) -> Value {
        agent![name, self.path("trace.twl")].json()
    }

    pub fn rows(&self, name: &str) -> Vec<Value> {
        self.table(name).as_array().unwrap().clone()
    }

    pub fn calls(&self, name: &str) -> i64 {
        int(&row(&self.table("syscalls"), json!({"name": name}))["calls"])
    }
}

/// It is killed when it is dropped.
pub struct Running {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Running {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// As a terminal or a CI runner sends it.
    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    /// Empty at the end of its standard output.
    pub fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        line
    }

    /// The process that holds a recorder's journal with it.
    pub fn keeper(&self) -> Pid {
        let children =
            fs::read_to_string(format!("/proc/{0}/task/{0}/children", self.pid())).unwrap();
        let is_keeper = |child: &&str| {
            fs::read_to_string(format!("/proc/{child}/cmdline"))
                .is_ok_and(|line| line.contains("keep-journal"))
        };
        let mut keeper = None;
        // Its command line appears only at the end of its exec.
        wait_until("the keeper runs", || {
            keeper = children.split_whitespace().find(is_keeper);
            keeper.is_some()
        });
        Pid::from_raw(keeper.unwrap().parse().unwrap())
    }

    /// A path to the journal of a recorder with a command, which has no name yet.
    pub fn unnamed_journal(&self) -> String {
        format!("/proc/{}/fd/1", self.keeper())
    }

    /// `None` if a signal has killed it.
    pub fn status(&mut self) -> Option<i32> {
        self.process.wait().unwrap().code()
    }

    pub fn status_in_a_shell(&mut self) -> i32 {
        let status = self.process.wait().unwrap();
        status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Checks a figure of the agent's against the least and the most that the workload's own measurements allow.
#[track_caller]
pub fn assert_between(found: i64, least: i64, most: i64, what: impl std::fmt::Display) {
    assert!(
        (least..=most).contains(&found),
        "{found} is not from {least} to {most}: {what}"
    );
}

/// The value of `NAME=VALUE` in a workload's output.
#[track_caller]
pub fn reported(output: &str, name: &str) -> i64 {
    let value = output
        .split_whitespace()
        .find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value
        .unwrap_or_else(|| panic!("no {name} in {output:?}"))
        .parse()
        .unwrap()
}

#[track_caller]
pub fn int(value: &Value) -> i64 {
    value
        .as_i64()
        .unwrap_or_else(|| panic!("{value} is no integer"))
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "never happened: {what}"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
}
