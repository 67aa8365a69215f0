//! What the machine allows and what it takes away, learnt from the kernel and never from the agent.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nix::unistd::{SysconfVar, geteuid, gettid, sysconf};

use crate::support::{Run, repository};

pub static PROBE: LazyLock<PathBuf> = LazyLock::new(|| compile("probe"));

/// Builds `tests/workloads/NAME.c`.
pub fn compile(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    // Another run of the tests may be using the old one.
    let draft = path.with_extension(std::process::id().to_string());
    let flags = "-O2 -Wall -Wextra -Werror -fomit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-cp -pthread -o";
    Command::new("cc")
        .args(flags.split(' '))
        .arg(&draft)
        .arg(repository().join(format!("tests/workloads/{name}.c")))
        .text();
    fs::rename(draft, &path).unwrap();
    path
}

/// Why the kernel refuses an ability, such as `bpf`, or `None` if it allows it. `probe` is a copy of [`PROBE`] that
/// the user can reach.
pub fn refusal(probe: &Path, user: Option<u32>, ability: &str) -> Option<String> {
    let mut command = Command::new(probe);
    if let Some(user) = user {
        command.uid(user).gid(user);
    }
    let answer = command.arg(ability).text();
    (answer != "yes\n").then(|| answer.trim().to_owned())
}

/// Says that a check is left out because the machine cannot run it. Under `CI`, as root, that is a failure.
#[track_caller]
pub fn skip(reason: &str) {
    let is_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
    assert!(
        !(is_ci && geteuid().is_root()),
        "CI must run every test, but {reason}"
    );
    // Written directly, since the test runner hides what a passing test prints.
    let _ = writeln!(std::io::stderr(), "skipped: {reason}");
}

/// Measures the time that a hypervisor and interrupts take from the CPUs. A task's own CPU clock can leave that time
/// out, but a run that is measured from one switch to the next includes it.
pub struct Theft {
    ticks_before: i64,
}

impl Theft {
    pub fn watch() -> Self {
        Self {
            ticks_before: stolen_ticks(),
        }
    }

    /// The most that can have been taken so far. The kernel rounds down to whole ticks, so one is added.
    pub fn most_ns(&self) -> i64 {
        let tick_ns = 1_000_000_000 / sysconf(SysconfVar::CLK_TCK).unwrap().unwrap();
        (stolen_ticks() - self.ticks_before + 1) * tick_ns
    }
}

/// The sum of the columns `irq`, `softirq` and `steal` of `/proc/stat`.
fn stolen_ticks() -> i64 {
    let text = fs::read_to_string("/proc/stat").unwrap();
    text.split_whitespace()
        .skip(6)
        .take(3)
        .map(|ticks| ticks.parse::<i64>().unwrap())
        .sum()
}

/// Runs `check` once, so that the programs that it starts get a CPU ahead of other work. Only root has that right.
pub fn ahead_of_other_work(check: impl FnOnce() + Send) {
    // A priority belongs to a thread, and so ends with this one.
    std::thread::scope(|scope| {
        scope.spawn(|| {
            Command::new("renice")
                .args(["-n", "-10", "-p", &gettid().to_string()])
                .output()
                .unwrap();
            check();
        });
    });
}
