//! More inputs than the process may have open at once.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::agent;
use crate::support::{AGENT, Run, Sandbox, assert_has};

/// Smaller files are read whole, and never stay open.
const LARGE_BYTES: usize = 70_000;

/// Both the soft limit and the hard one.
fn agent_with_open_files(limit: u32) -> Command {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &format!(r#"ulimit -n {limit}; exec "$0" "$@""#),
        AGENT,
    ]);
    shell
}

/// One slice that lasts `microseconds`.
fn large_json(pid: usize, microseconds: usize) -> String {
    let slice =
        json!({"name": "step", "ph": "X", "pid": pid, "tid": pid, "ts": 0, "dur": microseconds});
    format!("[{slice}{}]", " ".repeat(LARGE_BYTES))
}

fn write_ranks(sandbox: &Sandbox, count: usize) -> Vec<PathBuf> {
    (1..=count)
        .map(|rank| sandbox.write(&format!("ranks/{rank}.json"), large_json(rank, rank)))
        .collect()
}

#[test]
fn five_hundred_large_json_files_open_with_256_descriptors_by_name_and_as_a_folder() {
    let sandbox = Sandbox::new();
    for inputs in [write_ranks(&sandbox, 500), vec![sandbox.path("ranks")]] {
        let slices = agent_with_open_files(256).arg("slices").args(inputs).json();

        assert_has(
            &slices[0],
            &json!({"name": "step", "total_ns": 1000 * (500 * 501 / 2)}),
            "slices",
        );
    }
}

#[test]
fn files_that_are_read_side_by_side_or_out_of_order_need_no_descriptor_each() {
    const FILES: u64 = 40;
    const CALLS: u64 = 2000;
    let sandbox = Sandbox::new();
    for pid in 1..=FILES {
        let call = |index: u64| {
            format!(
                "1700000000.{:06} getpid() = {pid} <0.000001>\n",
                index * 100 + pid
            )
        };
        sandbox.write(
            &format!("strace/log.{pid}"),
            (0..CALLS).map(call).collect::<String>(),
        );
    }
    // Random names do not compress, so the `.twl` is large too.
    let name: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(2 * LARGE_BYTES)
        .collect();
    let folded = sandbox.write("one.folded", format!("main 1\nmain;{name} 1\n"));
    agent![
        "convert",
        "--from",
        "folded",
        folded,
        "-o",
        sandbox.path("one.twl")
    ]
    .text();
    assert!(sandbox.path("one.twl").metadata().unwrap().len() > LARGE_BYTES as u64);

    let calls = agent_with_open_files(20)
        .arg("info")
        .arg(sandbox.path("strace"))
        .json();
    let samples = agent_with_open_files(20)
        .arg("info")
        .args(vec![sandbox.path("one.twl"); FILES as usize])
        .json();

    assert_eq!(calls["syscalls"], FILES * CALLS);
    assert_eq!(samples["samples"], 2 * FILES);
}

/// Runs `slices` on 30 files, and calls `change` on the one at `index` after all are opened and before any is read.
fn slices_while_changing(index: usize, change: impl Fn(&Path)) -> std::process::Output {
    let sandbox = Sandbox::new();
    let inputs = write_ranks(&sandbox, 30);
    let mut command = agent_with_open_files(20);
    command
        .args(["slices", "--format", "csv"])
        .args(&inputs)
        .arg("-");
    let mut running = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    // This is more than a pipe holds, so it returns only once the agent has come to its last input.
    let mut last_input = running.stdin.take().unwrap();
    last_input
        .write_all((large_json(99, 0) + &" ".repeat(2 << 20)).as_bytes())
        .unwrap();
    change(&inputs[index]);
    drop(last_input);
    running.wait_with_output().unwrap()
}

/// With one of the same size and time of modification, as `cp -p` or `rsync` may bring.
fn replace(path: &Path) {
    let other = path.with_extension("new");
    fs::write(
        &other,
        fs::read_to_string(path).unwrap().replace("step", "stop"),
    )
    .unwrap();
    let modified = path.metadata().unwrap().modified().unwrap();
    File::options()
        .write(true)
        .open(&other)
        .unwrap()
        .set_modified(modified)
        .unwrap();
    fs::rename(other, path).unwrap();
}

#[test]
fn a_file_that_could_not_stay_open_is_refused_if_it_has_changed() {
    let rewrite = |path: &Path| fs::write(path, large_json(30, 999)).unwrap();
    for output in [
        slices_while_changing(29, replace),
        slices_while_changing(29, rewrite),
    ] {
        let message = String::from_utf8(output.stderr).unwrap();

        assert_eq!(output.status.code(), Some(1));
        assert!(
            message.contains("30.json") && message.contains("changed while it was being read"),
            "{message}"
        );
    }
}

#[test]
fn a_file_that_stays_open_keeps_its_bytes_when_another_takes_its_name() {
    let output = slices_while_changing(0, replace);
    let table = String::from_utf8(output.stdout).unwrap();

    assert!(
        output.status.success() && table.contains("step") && !table.contains("stop"),
        "{table}"
    );
}
