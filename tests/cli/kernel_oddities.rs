//! The real recordings of tests/fixtures/kernel/record-oddities.sh, and files that are cut, joined or old.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, fixture, row};

fn recording(name: &str) -> PathBuf {
    fixture(&format!("kernel/{name}.zst"))
}

fn bytes_of(name: &str) -> Vec<u8> {
    let mut zstd = Command::new("zstd");
    zstd.arg("-dc").arg(recording(name));
    zstd.output().unwrap().stdout
}

/// What `trace-cmd report` prints for a recording, as a file.
fn report(sandbox: &Sandbox, name: &str, flags: &[&str]) -> PathBuf {
    let binary = sandbox.write(name, bytes_of(name));
    let mut report = Command::new("trace-cmd");
    report.args(["report", "-t"]).args(flags).arg(binary);
    sandbox.write(&format!("report{}.txt", flags.concat()), report.text())
}

fn rows(command: &str, file: &Path) -> Vec<Value> {
    agent![command, file].json().as_array().unwrap().clone()
}

fn position(bytes: &[u8], wanted: &[u8]) -> usize {
    let mut windows = bytes.windows(wanted.len());
    windows.position(|window| window == wanted).unwrap()
}

#[test]
fn under_a_filter_only_the_followed_tasks_have_times() {
    let sandbox = Sandbox::new();
    let unfiltered = agent!["tasks", recording("unfiltered.txt")].json();
    for file in [
        recording("followed.dat"),
        report(&sandbox, "followed.dat", &[]),
    ] {
        let (timed, bystanders): (Vec<_>, Vec<_>) = rows("tasks", &file)
            .into_iter()
            .partition(|task| task["running_ns"].is_i64());
        let mut names: Vec<_> = timed
            .iter()
            .map(|task| task["name"].as_str().unwrap())
            .collect();
        names.sort_unstable();
        assert_eq!(names, ["names", "one", "three", "two"]);
        assert!(!bystanders.is_empty());

        for thread in timed.iter().filter(|task| task["name"] != "names") {
            let whole = row(&unfiltered, json!({"tid": thread["tid"]}));
            assert_eq!(thread["switches"], whole["switches"]);
            // Each instance reads the clock by itself, and the virtual machine may have been paused in between.
            let running_ns = |task: &Value| task["running_ns"].as_i64().unwrap();
            assert!(
                (running_ns(thread) - running_ns(whole)).abs() < running_ns(whole) / 10,
                "{thread} {whole}"
            );
        }
        for cpu in rows("sched", &file) {
            assert!(cpu["idle_ns"].as_i64().unwrap_or(0) == 0, "{cpu}");
        }
    }
}

#[test]
fn thread_names_that_look_like_columns_change_nothing() {
    let tasks = |file: &Path| {
        let columns = ["tid", "name", "switches", "wakeups"];
        let mut tasks: Vec<_> = rows("tasks", file)
            .iter()
            .map(|task| columns.map(|column| task[column].to_string()))
            .collect();
        tasks.sort();
        tasks
    };
    let expected = tasks(&recording("names.dat"));
    for name in [
        "x prev_pid=1",
        "io [0] 1.5: x",
        "a-1 [0] 1.5: x:",
        "a:1 [2] S ==> b",
    ] {
        assert!(
            expected.iter().any(|task| task[1] == format!("{name:?}")),
            "{name}"
        );
    }

    assert_eq!(tasks(&recording("names.txt")), expected);
    let sandbox = Sandbox::new();
    for flags in [&[][..], &["-l"], &["-R"], &["-N"]] {
        assert_eq!(
            tasks(&report(&sandbox, "names.dat", flags)),
            expected,
            "{flags:?}"
        );
    }
}

#[test]
fn a_32_bit_program_that_started_before_the_trace_has_its_own_names() {
    let calls = rows("syscalls", &recording("sleeper.dat"));
    let mut names: Vec<_> = calls
        .iter()
        .map(|call| call["name"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    assert_eq!(names, ["getpid", "nanosleep"]);
}

#[test]
fn ticks_become_times_only_at_a_given_rate() {
    let sandbox = Sandbox::new();
    let text = report(&sandbox, "tsc.dat", &[]);
    let printed = std::fs::read_to_string(&text).unwrap();
    let first_line = printed
        .lines()
        .find(|line| line.contains(": sched_"))
        .unwrap();
    let (columns, _) = first_line.split_once(": sched_").unwrap();
    let ticks: i64 = columns.rsplit(' ').next().unwrap().parse().unwrap();

    for file in [recording("tsc.dat"), text] {
        assert!(agent!["tasks", file].failure(1).contains("--tick-rate"));
        let first = &rows("events", &file)[0];
        assert!(
            first["ts_ns"].is_null() && first.to_string().contains(&format!("\"ticks\":{ticks}")),
            "{first}"
        );
        let info = agent!["info", "--strict", "--tick-rate", "2.5GHz", file].json();
        assert_eq!(info["start_ns"], ticks * 2 / 5);
    }
}

/// Up to version 2.9.2, trace-cmd left its option for the clock empty, and named the clock after the table of CPUs.
#[test]
fn an_old_trace_dat_keeps_its_clock() {
    let sandbox = Sandbox::new();
    let new = sandbox.write("new.dat", bytes_of("tsc.dat"));
    let mut convert = Command::new("trace-cmd");
    convert
        .args(["convert", "--file-version", "6", "-i"])
        .arg(new);
    convert.arg("-o").arg(sandbox.path("6.dat")).text();
    let mut bytes = std::fs::read(sandbox.path("6.dat")).unwrap();
    let table = position(&bytes, b"flyrecord\0");
    let in_option = position(&bytes[..table], b"[x86-tsc]");
    bytes[in_option] = b' ';
    let old = sandbox.write("old.dat", bytes);

    assert!(agent!["tasks", old].failure(1).contains("counts ticks"));
}

#[test]
fn the_cpus_of_a_cut_trace_dat_are_right_or_unknown() {
    let sandbox = Sandbox::new();
    let mut bytes = bytes_of("second-cpu.dat");
    bytes.truncate(bytes.len() - 300);
    let whole = agent!["tasks", recording("second-cpu.dat")].json();
    let check = |bytes: &[u8], cpu: Value| {
        let cut = sandbox.write("cut.dat", bytes);
        let events = rows("events", &cut);
        assert!(
            !events.is_empty() && events.iter().all(|event| event["cpu"] == cpu),
            "{events:?}"
        );
        let switches = &row(&whole, json!({"name": "names"}))["switches"];
        let tasks = agent!["tasks", cut].json();
        assert_has(
            row(&tasks, json!({"name": "names"})),
            &json!({"switches": switches}),
            "names",
        );
    };
    check(&bytes, json!(1));

    // Without the statistics of that CPU, nothing says which of the two had the events.
    let statistics = position(&bytes, b"CPU: 1\n");
    bytes[statistics] = b'?';
    check(&bytes, Value::Null);
}

#[test]
fn a_cpu_whose_events_are_cut_off_adds_no_time_to_any_task() {
    let sandbox = Sandbox::new();
    let bytes = bytes_of("system-v6.dat");
    let whole = agent!["tasks", recording("system-v6.dat")].json();
    for missing_bytes in [4096, 6000, 12_000] {
        let cut = sandbox.write("cut.dat", &bytes[..bytes.len() - missing_bytes]);
        for task in rows("tasks", &cut) {
            let known = row(&whole, json!({"tid": task["tid"]}));
            for column in ["running_ns", "runnable_ns", "sleeping_ns", "blocked_ns"] {
                assert!(
                    task[column].as_i64() <= known[column].as_i64(),
                    "{column} of {task}"
                );
            }
        }
    }
}

#[test]
fn a_perf_data_that_is_appended_to_another_is_read_too() {
    let sandbox = Sandbox::new();
    let count = |file: &Path| {
        let events = agent!["info", file].json()["events"].as_u64().unwrap();
        [events, rows("events", file).len() as u64]
    };
    for names in [
        ["task.data", "pipe.data", "all.data"],
        ["pipe.data", "all.data", "task.data"],
    ] {
        let joined = sandbox.write("joined.data", names.map(bytes_of).concat());
        let parts = names.map(|name| count(&recording(name)));
        let sums = [0, 1].map(|index| parts.iter().map(|part| part[index]).sum::<u64>());
        assert_eq!(count(&joined), sums, "{names:?}");
    }
}

#[test]
fn snapshots_of_a_thread_in_files_of_their_own_give_the_change() {
    let snapshot = |tid: i64, now_ms: i64, ran_ms: i64| {
        format!(
            "app ({tid}, #threads: 3)\n---\nse.exec_start : {now_ms}.000000\nse.sum_exec_runtime : {ran_ms}.000000\n"
        )
    };
    let sandbox = Sandbox::new();
    let before = sandbox.write("before.txt", snapshot(7, 1000, 40) + &snapshot(8, 900, 5));
    let after = sandbox.write("after.txt", snapshot(7, 2000, 100) + &snapshot(9, 1900, 3));
    let both = [&before, &after].map(|file| std::fs::read(file).unwrap());
    let both = sandbox.write("both.txt", both.concat());

    for tasks in [
        agent!["tasks", both].json(),
        agent!["tasks", before, after].json(),
        agent!["tasks", after, before].json(),
    ] {
        let running = [7, 8, 9].map(|tid| row(&tasks, json!({"tid": tid}))["running_ns"].as_i64());
        // Thread 8 has exited, and thread 9 is new.
        assert_eq!(running, [Some(60_000_000), None, Some(3_000_000)]);
    }
}
