//! Real recordings of tests/fixtures/kernel/rounds.c, whose events are known from its source.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, fixture, row};

fn recording(name: &str) -> PathBuf {
    fixture(&format!("kernel/{name}.zst"))
}

fn table(command: &str, name: &str) -> Value {
    agent![command, recording(name)].json()
}

fn rounds(tasks: &Value) -> &Value {
    let mut named = tasks
        .as_array()
        .unwrap()
        .iter()
        .filter(|task| task["name"] == "rounds");
    named
        .find(|task| task["switches"].as_i64() >= Some(10))
        .unwrap()
}

#[test]
fn a_trace_dat_shows_what_the_program_did() {
    let slices = table("slices", "system.dat");
    assert_eq!(row(&slices, json!({"name": "disk write"}))["count"], 5);
    assert_eq!(row(&slices, json!({"name": "round"}))["count"], 5);
    assert!(row(&slices, json!({"name": "round"}))["min_ns"].as_i64() > Some(10_000_000));
    assert_has(
        row(&table("counters", "system.dat"), json!({"name": "rounds"})),
        &json!({"samples": 5, "last": 5}),
        "counter",
    );
    assert_eq!(
        row(
            &table("syscalls", "system.dat"),
            json!({"name": "pwrite64"})
        )["calls"],
        5
    );

    let tasks = table("tasks", "system.dat");
    assert!(rounds(&tasks)["sleeping_ns"].as_i64() > Some(45_000_000));
    assert_eq!(row(&tasks, json!({"exit_status": 3}))["name"], "rounds");
}

#[test]
fn a_cut_version_7_trace_dat_gives_the_events_that_are_whole() {
    let sandbox = Sandbox::new();
    let compressed = sandbox.write(
        "zstd.dat",
        Command::new("zstd")
            .arg("-dc")
            .arg(recording("system.dat"))
            .output()
            .unwrap()
            .stdout,
    );
    let plain = sandbox.path("none.dat");
    let mut convert = Command::new("trace-cmd");
    convert
        .args([
            "convert",
            "--file-version",
            "7",
            "--compression",
            "none",
            "-i",
        ])
        .args([&compressed, &"-o".into(), &plain])
        .text();
    let all = table("events", "system.dat");
    let all = all.as_array().unwrap();

    for file in [compressed, plain] {
        let bytes = std::fs::read(&file).unwrap();
        // The table of buffers and the strings that follow it take about 200 bytes.
        let [most, fewer] = [200, 5000].map(|lost_bytes| {
            let cut = sandbox.write("cut.dat", &bytes[..bytes.len() - lost_bytes]);
            assert!(
                agent!["info", "--strict", cut]
                    .failure(1)
                    .contains("the file is cut")
            );
            agent!["events", cut].json().as_array().unwrap().clone()
        });
        assert!(
            most == *all,
            "{} of {} events in {file:?}",
            most.len(),
            all.len()
        );
        assert!(
            (1..all.len()).contains(&fewer.len()) && fewer.iter().all(|event| all.contains(event)),
            "{file:?}"
        );
    }
}

/// The calls are those of tests/fixtures/kernel/compat.s, which a 64-bit shell starts.
#[test]
fn the_calls_of_a_32_bit_program_have_their_own_names() {
    let sql = "select syscalls.name, count(*) as calls from syscalls join threads on threads.id = thread_id
               where threads.name = 'compat' and syscalls.name in ('getpid', 'fork', 'exit', 'writev', 'open', 'write')
               group by 1 order by 1";
    let calls = agent!["query", sql, recording("compat.txt")].json();

    let expected = [("exit", 2), ("fork", 1), ("getpid", 3)]
        .map(|(name, calls)| json!({"name": name, "calls": calls}));
    assert_eq!(calls, json!(expected));
}

/// A version 6 trace.dat with one more option, after those that it has.
fn with_option(sandbox: &Sandbox, id: u16, option: &[u8]) -> PathBuf {
    let mut bytes = Command::new("zstd")
        .arg("-dc")
        .arg(recording("system-v6.dat"))
        .output()
        .unwrap()
        .stdout;
    let end_of_options = bytes
        .windows(12)
        .position(|bytes| bytes == b"\0\0flyrecord\0")
        .unwrap();
    let first_page =
        u64::from_le_bytes(bytes[end_of_options + 12..][..8].try_into().unwrap()) as usize;
    let added = [
        &id.to_le_bytes()[..],
        &(option.len() as u32).to_le_bytes(),
        option,
    ]
    .concat();
    // The option takes the place of padding, so the pages stay where they are.
    assert!(
        bytes
            .drain(first_page - added.len()..first_page)
            .all(|byte| byte == 0)
    );
    bytes.splice(end_of_options..end_of_options, added);
    sandbox.write("edited.dat", bytes)
}

fn event_times(file: &Path) -> Vec<i64> {
    agent!["events", file]
        .json()
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["ts_ns"].as_i64().unwrap())
        .collect()
}

#[test]
fn the_times_of_a_guest_are_corrected_as_trace_cmd_corrects_them() {
    const TIME_SHIFT: u16 = 12;
    let uncorrected = event_times(&recording("system-v6.dat"));
    let stamps = [1, 2, 3].map(|quarter| uncorrected[uncorrected.len() * quarter / 4]);
    for interpolates in [0u32, 1] {
        // The host's trace id, the flags and two CPUs, each with three stamps, offsets and scalings; then the fractions.
        let mut option = [
            &[0; 8][..],
            &interpolates.to_le_bytes(),
            &2u32.to_le_bytes(),
        ]
        .concat();
        for offsets in [
            [5_000_000, 5_000_300, 5_000_400],
            [-70_000, -69_900, -69_100],
        ] {
            option.extend(3u32.to_le_bytes());
            option.extend(
                [stamps, offsets, [4; 3]]
                    .concat()
                    .into_iter()
                    .flat_map(i64::to_le_bytes),
            );
        }
        option.extend([2u64; 6].into_iter().flat_map(u64::to_le_bytes));
        let sandbox = Sandbox::new();
        let guest = with_option(&sandbox, TIME_SHIFT, &option);
        let report = sandbox.write(
            "report.txt",
            Command::new("trace-cmd")
                .args(["report", "-t"])
                .arg(&guest)
                .text(),
        );

        assert!(event_times(&guest) != uncorrected);
        assert!(
            event_times(&guest) == event_times(&report),
            "interpolates: {interpolates}"
        );
    }
}

#[test]
fn the_clock_uptime_counts_hundredths_of_a_second() {
    let ticks = event_times(&recording("system-v6.dat"));
    let sandbox = Sandbox::new();
    let edited = with_option(&sandbox, 4, b"local [uptime] mono\0");

    assert_eq!(event_times(&edited)[0], ticks[0] * 10_000_000);
}

#[test]
fn a_perf_data_of_one_command_has_its_tasks_and_no_others() {
    let tasks = table("tasks", "task.data");
    assert_eq!(tasks.as_array().unwrap().len(), 2);
    assert_eq!(
        row(&tasks, json!({"exit_status": 3}))["ppid"],
        rounds(&tasks)["pid"]
    );
    // The loader tries one more access.
    assert_has(
        row(&table("syscalls", "task.data"), json!({"name": "access"})),
        &json!({"calls": 6, "errors": 6}),
        "access",
    );
}

#[test]
fn a_binary_file_and_its_text_give_identical_tables() {
    for (binary, text, commands) in [
        (
            "system.dat",
            "system.txt",
            &["tasks", "syscalls", "slices", "counters"][..],
        ),
        (
            "system-v6.dat",
            "system.txt",
            &["tasks", "syscalls", "slices", "counters"],
        ),
        ("task.data", "task.txt", &["tasks", "syscalls"]),
        ("all.data", "all.txt", &["tasks"]),
        ("pipe.data", "pipe.txt", &["tasks"]),
    ] {
        for command in commands {
            assert_eq!(
                table(command, binary),
                table(command, text),
                "{command} of {binary}"
            );
        }
    }
}

#[test]
fn the_five_states_of_a_task_fill_its_life() {
    for name in ["system.dat", "task.data", "all.data", "pipe.data"] {
        let tasks = table("tasks", name);
        let whole: Vec<_> = tasks
            .as_array()
            .unwrap()
            .iter()
            .filter(|task| task["start_ns"].is_i64() && task["end_ns"].is_i64())
            .collect();
        assert!(!whole.is_empty(), "{name}");
        for task in whole {
            let ns = |column: &str| task[format!("{column}_ns")].as_i64().unwrap();
            let states: i64 = ["running", "runnable", "sleeping", "blocked", "unsplit"]
                .map(ns)
                .iter()
                .sum();
            assert_eq!(states, ns("end") - ns("start"), "{name}: {task}");
        }
    }
}
