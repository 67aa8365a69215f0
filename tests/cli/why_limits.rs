//! `why` claims no more than a file can show: logs of strace, perf's recordings of one command, and an RTOS's idle thread.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, corpus, row};

const START: &str = r#"7 1.000000 execve("/bin/app", ["app"], 0x1) = 0 <0.000010>
7 1.000030 set_tid_address(0x1) = 7 <0.000010>
7 1.000060 brk(NULL) = 0x1000 <0.000010>
7 1.000090 brk(NULL) = 0x1000 <0.000010>
7 1.000120 getpid() = 7 <0.000010>
7 1.000150 getuid() = 0 <0.000010>
"#;

fn seconds(microseconds: u64) -> String {
    let whole = microseconds / 1_000_000;
    format!("{whole}.{:06}", microseconds % 1_000_000)
}

fn end_at(microseconds: u64) -> String {
    let time = seconds(microseconds);
    format!("7 {time} exit_group(0) = ?\n7 {time} +++ exited with 0 +++\n")
}

/// The findings and the notes.
fn why(file: &Path, options: &[&str]) -> (Vec<Value>, String) {
    let mut command = agent!["why", file, "--format", "json"];
    let output = command.args(options).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{notes}");
    (serde_json::from_slice(&output.stdout).unwrap(), notes)
}

#[test]
fn a_sleep_that_a_filter_hides_is_not_cpu_time() {
    let sandbox = Sandbox::new();
    for (filter, is_filtered) in [
        ("-e trace=all", false),
        ("-e trace=openat", true),
        ("-e trace=%process", true),
        ("-qq -e trace=%process,%file,%desc,%memory", true),
        ("-z", true),
    ] {
        let mut strace = Command::new("strace");
        strace.args(["-f", "-ttt", "-T", "-o", "log"]);
        strace.args(filter.split(' ')).args(["sleep", "0.1"]);
        strace.current_dir(sandbox.path("")).text();

        let log = sandbox.path("log");
        let info = agent!["info", &log].text();
        assert_eq!(info.contains("filtered"), is_filtered, "{filter}: {info}");
        if is_filtered {
            let (findings, _) = why(&log, &[]);
            assert!(findings.iter().all(|it| it["kind"] != "cpu"), "{filter}");
        }
    }
}

#[test]
fn gaps_in_a_filtered_log_are_unknown_and_not_taken_for_more_of_its_calls() {
    let mut log = String::new();
    for round in 0..5 {
        log += &format!("7 1.{}00000 fsync(3) = 0 <0.100000>\n", 2 * round);
    }
    let sandbox = Sandbox::new();
    let log = sandbox.write("log", log + "7 2.000000 +++ exited with 0 +++\n");

    let (findings, notes) = why(&log, &[]);
    assert_eq!(findings.len(), 1, "{findings:?}");
    assert_eq!(findings[0]["cost_ns"].as_i64().unwrap() / 1_000_000, 500);
    assert!(notes.contains("500 ms of the path is unknown"), "{notes}");
    assert!(notes.contains("-e trace="), "{notes}");
}

#[test]
fn a_whole_log_claims_only_that_time_was_outside_its_calls() {
    let sandbox = Sandbox::new();
    let log = sandbox.write("log", format!("{START}{}", end_at(1_500_180)));

    let (findings, _) = why(&log, &[]);
    assert_eq!(
        findings[0]["summary"],
        "app was outside the logged system calls for 500 ms."
    );
}

#[test]
fn straces_own_time_is_left_out_of_calls_and_of_the_gaps_between_them() {
    // The trivial calls show that strace adds 10 µs to a call, and so 20 to a gap. Later it has become a little slower.
    for (call_us, gap_us, kind, own_us) in [
        (12, 26, "syscalls", 1),
        (50, 26, "syscalls", 40),
        (12, 100, "cpu", 80),
    ] {
        let mut log = START.to_owned();
        let mut now_us = 1_000_180;
        for round in 0..10_000 {
            let [time, length] = [now_us, call_us].map(seconds);
            log += &format!("7 {time} write(1, \"x\", 1) = 1 <{length}>\n");
            now_us += call_us + gap_us;
            // Now and then strace is held up.
            if kind == "syscalls" && round % 1000 == 0 {
                now_us += 1000;
            }
        }
        let sandbox = Sandbox::new();
        let (findings, notes) = why(&sandbox.write("log", log + &end_at(now_us)), &[]);

        assert_eq!(findings[0]["kind"], kind);
        assert!(findings[1..].iter().all(|other| other["kind"] != "cpu"));
        let cost_ns = findings[0]["cost_ns"].as_i64().unwrap();
        assert_eq!(cost_ns / 1_000_000, own_us * 10, "{findings:?}");
        assert!(notes.contains("strace added about"), "{notes}");
    }
}

#[test]
fn a_flood_in_a_log_without_trivial_calls_is_said_to_include_straces_time() {
    let mut log = String::new();
    for round in 0..1000 {
        let time = seconds(1_000_000 + 30 * round);
        log += &format!("7 {time} write(1, \"x\", 1) = 1 <0.000010>\n");
    }
    let sandbox = Sandbox::new();
    let (_, notes) = why(&sandbox.write("log", log + &end_at(1_030_000)), &[]);
    assert!(notes.contains("includes what tracing added"), "{notes}");
}

#[test]
fn a_lock_is_named_by_the_path_that_its_inherited_descriptor_was_opened_by() {
    let calls = r#"7 1.001000 openat(AT_FDCWD, "zebra.lock", O_WRONLY) = 3 <0.000010>
7 1.001030 dup2(3, 9) = 9 <0.000010>
7 1.001060 close(3) = 0 <0.000010>
7 1.001090 fork() = 8 <0.000010>
7 1.001120 wait4(-1,  <unfinished ...>
8 1.001150 flock(9, LOCK_EX) = 0 <0.300000>
8 1.301180 flock(3, LOCK_EX) = 0 <0.100000>
8 1.401210 exit_group(0) = ?
8 1.401240 +++ exited with 0 +++
7 1.401270 <... wait4 resumed>NULL, 0, NULL) = 8 <0.400150>
"#;
    let sandbox = Sandbox::new();
    let log = sandbox.write("log", format!("{START}{calls}{}", end_at(1_401_300)));

    let (findings, _) = why(&log, &[]);
    for (finding, lock) in [(0, "zebra.lock:"), (1, "descriptor 3:")] {
        let summary = findings[finding]["summary"].as_str().unwrap();
        assert!(summary.contains(&format!("lock on {lock}")), "{summary}");
    }
    let shared = sandbox.path("shared.json");
    agent!["convert", &log, "--redact", "paths", "-o", &shared].text();
    assert!(!std::fs::read_to_string(shared).unwrap().contains("zebra"));
}

/// As `perf script` prints a command that sleeps for 100 ms, runs for 400 ms and sleeps for 100 ms again.
fn departures(has_calls: bool) -> String {
    let line =
        |microseconds, event: &str| format!("app 7/7 [000] {}: {event}\n", seconds(microseconds));
    let sleep = |from_us: u64| {
        let switch = "sched:sched_switch: prev_comm=app prev_pid=7 prev_prio=120 prev_state=S ==> \
            next_comm=swapper/0 next_pid=0 next_prio=120";
        let mut lines = line(from_us + 1, switch);
        if has_calls {
            let enter = "syscalls:sys_enter_nanosleep: rqtp: 0x1, rmtp: 0x0";
            lines.insert_str(0, &line(from_us, enter));
            lines += &line(from_us + 100_000, "syscalls:sys_exit_nanosleep: 0x0");
        }
        lines
    };
    let mut text = sleep(1_000_000);
    for sample in 1..=40 {
        let event = "10000000 cpu-clock: 401000 burn+0x10 (/bin/app)";
        text += &line(1_099_999 + 10_000 * sample, event);
    }
    text + &sleep(1_500_000) + &line(1_600_001, "PERF_RECORD_EXIT(7:7):(1:1)")
}

#[test]
fn without_switches_onto_a_cpu_running_is_not_called_waiting() {
    let sandbox = Sandbox::new();
    for (has_calls, unknown) in [(false, "600 ms"), (true, "400 ms")] {
        let (findings, notes) = why(&sandbox.write("perf.txt", departures(has_calls)), &[]);

        let findings = Value::from(findings);
        let cost_ms = |wanted| row(&findings, wanted)["cost_ns"].as_i64().unwrap() / 1_000_000;
        assert_eq!(cost_ms(json!({"kind": "cpu", "function": "burn"})), 400);
        if has_calls {
            assert_eq!(cost_ms(json!({"kind": "sleep"})), 200);
        }
        let is_said = notes.contains(&format!("{unknown} of the path is unknown"));
        assert!(is_said && notes.contains("--switch-events"), "{notes}");
        assert!(!notes.contains("root"), "{notes}");
    }
}

#[test]
fn advice_on_wakeups_is_for_the_tool_that_made_the_file() {
    let text = "app 7/7 [000] 1.000000: PERF_RECORD_SWITCH IN
app 7/7 [000] 1.100000: PERF_RECORD_SWITCH OUT
app 7/7 [000] 1.200000: PERF_RECORD_SWITCH IN
app 7/7 [000] 1.300000: PERF_RECORD_EXIT(7:7):(1:1)
";
    let sandbox = Sandbox::new();
    let (_, notes) = why(&sandbox.write("perf.txt", text), &[]);
    assert!(notes.contains("-e sched:sched_waking"), "{notes}");
    assert!(!notes.contains("root"), "{notes}");
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn zephyrs_idle_thread_has_nothing_to_explain() {
    let trace = corpus("faults/zephyr-mutex-handover");
    let (findings, notes) = why(&trace, &["--task", "536871936"]);
    assert!(findings.is_empty(), "{findings:?}");
    assert!(notes.contains("is the idle thread"), "{notes}");
}
