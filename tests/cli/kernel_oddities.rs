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
fn the_cpus_of_several_recordings_name_their_source() {
    let sandbox = Sandbox::new();
    let joined = sandbox.write(
        "joined.data",
        ["all.data", "pipe.data"].map(bytes_of).concat(),
    );
    let cpus = agent!["sched", joined].json();
    for (name, suffix) in [("all.data", ""), ("pipe.data", " (recording 2)")] {
        let source = format!("{}{suffix}", joined.display());
        for alone in rows("sched", &recording(name)) {
            assert!(alone.get("source").is_none());
            let found = row(&cpus, json!({"cpu": alone["cpu"], "source": source}));
            assert_eq!(found["busy_ns"], alone["busy_ns"]);
        }
    }
}

#[test]
fn a_recording_of_some_cpus_has_no_waits() {
    let waits_ns = |file: &Path| -> i64 {
        let of_task = |task: &Value| {
            ["runnable_ns", "sleeping_ns", "blocked_ns"].map(|wait| task[wait].as_i64())
        };
        rows("tasks", file).iter().flat_map(of_task).flatten().sum()
    };
    let has_note = |file: &Path| {
        let said = agent!["tasks", file].output().unwrap().stderr;
        String::from_utf8_lossy(&said).contains("Only some CPUs were recorded")
    };
    let sandbox = Sandbox::new();
    for file in [
        recording("second-cpu.dat"),
        report(&sandbox, "second-cpu.dat", &[]),
        recording("first-cpu.data"),
        recording("first-cpu.txt"),
    ] {
        assert!(waits_ns(&file) == 0 && has_note(&file), "{file:?}");
    }
    for name in [
        "system.dat",
        "followed.dat",
        "all.data",
        "pipe.data",
        "task.data",
    ] {
        let file = recording(name);
        assert!(waits_ns(&file) > 0 && !has_note(&file), "{name}");
    }
}

#[test]
fn switches_alone_show_that_a_task_has_left_the_recorded_cpus() {
    let sandbox = Sandbox::new();
    // `make` preempts `cc` at 10 ms, and `cc` is back at 200 ms. CPU 1 is idle from 2 ms on.
    let text = |second_cpu: u32, make_sleeps_ms: u32| {
        let line = |(ms, cpu, name, tid, how, next): (u32, u32, &str, u32, &str, u32)| {
            format!(
                "{name} {tid}/{tid} [{cpu:03}] 1.{ms:03}000000: PERF_RECORD_SWITCH_CPU_WIDE OUT {how} next pid/tid: {next}/{next}\n"
            )
        };
        let switches = [
            (1, 0, "swapper", 0, "preempt", 7),
            (2, second_cpu, "perf", 9, "", 0),
            (10, 0, "cc", 7, "preempt", 8),
            (make_sleeps_ms, 0, "make", 8, "", 0),
            (200, second_cpu, "swapper", 0, "preempt", 7),
            (210, second_cpu, "cc", 7, "", 0),
        ];
        sandbox.write("perf.txt", switches.map(line).concat())
    };
    for (second_cpu, make_sleeps_ms, runnable_ms) in [(1, 199, 190), (1, 12, 0), (2, 199, 0)] {
        let file = text(second_cpu, make_sleeps_ms);
        let tasks = agent!["tasks", file].json();
        let cc = row(&tasks, json!({"tid": 7, "running_ns": 19_000_000}));
        assert_eq!(
            cc["runnable_ns"].as_i64().unwrap_or(0),
            runnable_ms * 1_000_000
        );
        for command in ["tasks", "why"] {
            let said = agent![command, file].failure(0);
            assert_eq!(
                said.contains("Only some CPUs"),
                runnable_ms == 0,
                "{command}: {said}"
            );
        }
    }
}

#[test]
fn a_report_keeps_the_earlier_names_of_tasks_and_says_what_it_masked() {
    let sandbox = Sandbox::new();
    let source = sandbox.write(
        "trace.txt",
        "sh-7 [000] 1.000010: sched_waking: comm=launcher pid=8 prio=120 target_cpu=000
         sh-7 [000] 1.000020: sched_switch: sh:7 [120] S ==> swapper/0:0 [120]
         <idle>-0 [000] 1.000030: sched_switch: swapper/0:0 [120] R ==> launcher:8 [120]
         launcher-8 [000] 1.000040: task_rename: pid=8 oldcomm=launcher newcomm=token=marmot oom_score_adj=0
         token=marmot-8 [000] 1.000050: sched_process_exec: filename=/bin/server pid=8 old_pid=8
         server-8 [000] 1.000060: sched_switch: server:8 [120] S ==> swapper/0:0 [120]\n",
    );
    let report = sandbox.path("report.twl");
    agent!["convert", source, "--redact=credentials", "-o", report].text();
    let latency = |file: &Path, flags: &[&str]| {
        let output = agent!["latency", file].args(flags).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };

    for option in [
        "--where=comm=launcher",
        "--where=prev_comm=swapper/0",
        "--by=stop.task",
    ] {
        let flags = [
            "--start=sched_waking",
            "--stop=sched_switch",
            "--key=pid=next_pid",
            option,
        ];
        assert_eq!(latency(&report, &flags), latency(&source, &flags));
    }
    for (option, field) in [
        ("--by=newcomm", "newcomm"),
        ("--by=stop.task", "task"),
        ("--where=filename=/bin/server", "filename"),
    ] {
        let flags = ["--start=task_rename", "--stop=sched_process_exec", option];
        let said = latency(&report, &flags);
        assert!(
            said.contains(&format!("values of {field:?} are masked")),
            "{said}"
        );
        assert!(!said.contains("marmot"), "{said}");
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
