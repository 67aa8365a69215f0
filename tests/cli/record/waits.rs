//! The stacks and calls of long waits, on programs whose threads wait in known functions and on known objects.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::lab::{Lab, MS, Running, assert_between, int, reported};
use super::machine::compile;
use crate::agent;
use crate::support::{Run, assert_has, repository, row};

static WAITERS: LazyLock<PathBuf> = LazyLock::new(|| compile("waiters"));

/// The program's own frames in each waiting thread of `waiters.c`, innermost first.
const STACKS: [&[&str]; 5] = [
    &["fifo_thread"],
    &["poll_thread"],
    &["read_pipe", "pipe_thread"],
    &["receive", "socket_thread"],
    &["take_lock", "lock_thread"],
];

fn with_waiters(lab: Lab) -> Lab {
    lab.install(&WAITERS);
    lab
}

/// The events of one kind, such as `polled_call`.
fn events(file: &Path, kind: &str) -> Vec<Value> {
    let mut events = agent!["events", file].json().as_array().unwrap().clone();
    events.retain(|event| event["context"]["kind"] == kind);
    events
}

fn functions(sample: &Value) -> Vec<&str> {
    let stack = sample["fields"]["stack"].as_array().unwrap();
    stack.iter().map(|name| name.as_str().unwrap()).collect()
}

/// Checks that each thread but the first has a stack that is not cut, with exactly its own functions.
#[track_caller]
fn assert_stacks(lab: &Lab, what: &str) {
    let table = agent!["stacks", lab.path("trace.twl"), "--of", "off-cpu"].json();
    let is_own = |name: &&str| {
        let mut rows = table.as_array().unwrap().iter();
        *name == "[cut]" || rows.any(|row| row["name"] == *name && row["module"] == "waiters")
    };
    let samples = events(&lab.path("trace.twl"), "off_cpu_sample");
    let found: Vec<Vec<&str>> = samples
        .iter()
        .filter(|sample| sample["tid"] != sample["pid"])
        .map(|sample| functions(sample).into_iter().filter(is_own).collect())
        .collect();
    // A thread may also have waited briefly as it started.
    for stack in STACKS {
        assert!(found.contains(&stack.to_vec()), "{what}: {found:?}");
    }
}

/// Checks the call of each thread but the first. `ready` is the line that the workload printed.
#[track_caller]
fn assert_calls(lab: &Lab, file: &str, kind: &str, ready: &str) {
    let calls = events(&lab.path(file), kind);
    let endpoint = format!("127.0.0.1:{}", reported(ready, "port"));
    let address = format!("{:#x}", reported(ready, "lock"));
    let fifo = lab.path("fifo").canonicalize().unwrap();
    let expected = [
        (
            "read",
            json!({"file": format!("pipe:[{}]", reported(ready, "pipe"))}),
        ),
        (
            "futex",
            json!({"address": address, "op": "FUTEX_WAIT_PRIVATE", "value": 2}),
        ),
        ("recvfrom", json!({"endpoint": endpoint})),
        ("poll", json!({"endpoint": endpoint, "descriptors": 1})),
        ("openat", json!({"path": fifo})),
    ];
    for (name, fields) in expected {
        let last = calls
            .iter()
            .rfind(|call| call["name"] == name && call["tid"] != call["pid"]);
        let last = last.unwrap_or_else(|| panic!("{}: no {name} in {calls:?}", lab.backend));
        assert_has(&last["fields"], &fields, (lab.backend, name));
    }
}

/// Starts `./waiters stay`, and gives the line that it prints once its threads wait.
fn start_waiters(lab: &Lab) -> (Running, String) {
    let (mut running, _) = lab.start("echo pid=$$; exec ./waiters stay");
    let ready = running.next_line();
    (running, ready)
}

fn attach(lab: &Lab, ready: &str, flags: &str) {
    let pid = reported(ready, "pid");
    lab.record(&format!("{flags} -p {pid} --duration 300ms"))
        .text();
}

#[test]
fn each_long_wait_of_a_command_has_its_stack_and_without_recorded_calls_a_polled_one() {
    for lab in Lab::defaults().map(with_waiters) {
        let ready = lab.record("--syscalls=none -- ./waiters leave").text();

        assert_stacks(&lab, lab.backend);
        assert_calls(&lab, "trace.twl", "polled_call", &ready);
        assert!(events(&lab.path("trace.twl"), "syscall").is_empty());
        let said = lab
            .shell("./agent stacks --of off-cpu trace.twl 2>&1")
            .text();
        assert!(said.contains("only long waits"), "{said}");
    }
}

#[test]
fn a_wait_that_spans_the_recording_has_one_stack_for_as_long_as_it_lasts() {
    for lab in Lab::defaults().map(with_waiters) {
        let (_running, ready) = start_waiters(&lab);
        for flags in ["", "--off-cpu"] {
            attach(&lab, &ready, flags);

            assert_stacks(&lab, lab.backend);
            let tasks = lab.table("tasks");
            let mut samples = events(&lab.path("trace.twl"), "off_cpu_sample");
            samples.retain(|sample| sample["tid"] != sample["pid"]);
            assert_eq!(samples.len(), STACKS.len(), "{samples:?}");
            for sample in samples.iter().filter(|_| lab.backend == "perf") {
                let task = row(&tasks, json!({"tid": sample["tid"]}));
                let waited_ns =
                    ["sleeping_ns", "unsplit_ns"].map(|column| task[column].as_i64().unwrap_or(0));
                let dur_ns = int(&sample["context"]["dur_ns"]);
                assert_between(dur_ns, 300 * MS, waited_ns[0] + waited_ns[1], sample);
            }
        }
    }
}

#[test]
fn a_call_that_spans_the_recording_or_its_window_is_there_with_its_arguments() {
    let Some(lab) = Lab::new("perf").map(with_waiters) else {
        return;
    };
    let (_running, ready) = start_waiters(&lab);
    for flags in ["", "--last 50ms"] {
        attach(&lab, &ready, flags);

        assert_calls(&lab, "trace.twl", "syscall", &ready);
        assert_stacks(&lab, flags);
        let mut calls = events(&lab.path("trace.twl"), "syscall");
        calls.retain(|call| call["tid"] != call["pid"]);
        assert_eq!(calls.len(), STACKS.len());
        assert!(
            calls
                .iter()
                .all(|call| call["context"]["unfinished"] == true)
        );
    }
}

#[test]
fn frames_that_need_the_frame_pointer_are_followed_and_stale_ones_are_not() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    for flags in [
        "-O0",
        "-O2 -fno-omit-frame-pointer",
        "-O0 -fno-asynchronous-unwind-tables",
    ] {
        Command::new("cc")
            .args(flags.split(' '))
            .args(["-fno-ipa-cp", "-pthread", "-o"])
            .arg(lab.path("waiters"))
            .arg(repository().join("tests/workloads/waiters.c"))
            .text();
        let (_running, ready) = start_waiters(&lab);
        attach(&lab, &ready, "");

        assert_stacks(&lab, flags);
    }
}

#[test]
fn a_goroutine_has_its_stack_and_an_idle_thread_has_no_frames_from_before_its_switch() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    Command::new("go")
        .args(["build", "-o"])
        .arg(lab.path("waiters"))
        .arg(repository().join("tests/workloads/waiters.go"))
        .env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"))
        .text();
    let (_running, ready) = start_waiters(&lab);
    attach(&lab, &ready, "");

    let samples = events(&lab.path("trace.twl"), "off_cpu_sample");
    let stacks: Vec<_> = samples.iter().map(functions).collect();
    let is_reading = |stack: &Vec<&str>| {
        let mut pairs = stack.windows(2);
        pairs.any(|pair| pair == ["syscall.Read", "main.readPipe"])
    };
    assert!(stacks.iter().any(is_reading), "{stacks:?}");
    for stack in stacks
        .iter()
        .filter(|stack| stack.contains(&"runtime.mcall"))
    {
        assert!(stack.ends_with(&["runtime.mcall", "[cut]"]), "{stack:?}");
    }
}

#[test]
fn some_of_many_short_waits_at_one_place_have_stacks() {
    for lab in Lab::defaults().map(with_waiters) {
        lab.record("-- ./waiters naps").text();

        let samples = events(&lab.path("trace.twl"), "off_cpu_sample");
        let has_nap = samples.iter().any(|each| functions(each).contains(&"nap"));
        assert!(has_nap, "{}", lab.backend);
    }
}

#[test]
fn polled_calls_survive_a_range_and_an_export_and_their_paths_can_be_removed() {
    let Some(lab) = Lab::unprivileged("procfs").map(with_waiters) else {
        return;
    };
    let (_running, ready) = start_waiters(&lab);
    attach(&lab, &ready, "");

    for (flags, file) in [("--begin +1ms", "range.twl"), ("", "export.pftrace")] {
        lab.shell(&format!("./agent convert trace.twl {flags} -o {file}"))
            .text();
        assert_calls(&lab, file, "polled_call", &ready);
    }
    let said = lab
        .shell("./agent convert trace.twl -o tables.sqlite 2>&1")
        .text();
    assert!(said.contains("polled calls"), "{said}");
    lab.shell("./agent convert trace.twl --redact paths -o clean.twl")
        .text();
    let calls = json!(events(&lab.path("clean.twl"), "polled_call"));
    let path = &row(&calls, json!({"name": "openat"}))["fields"]["path"];
    assert!(!path.as_str().unwrap().contains("fifo"), "{path}");
}

#[test]
fn a_task_that_the_user_may_not_read_gets_a_note() {
    let Some(lab) = Lab::unprivileged("procfs").map(with_waiters) else {
        return;
    };
    let said = lab.record("-- ./waiters hide 2>&1").text();

    assert!(said.contains("does not let this user read"), "{said}");
}
