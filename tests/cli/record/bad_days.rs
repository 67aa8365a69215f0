//! What was recorded opens, loss is counted, the previous recording survives, and nothing is left behind.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::lab::{Lab, int, reported, wait_until};
use crate::agent;
use crate::support::{Run, assert_has, row};

fn status_of(pid: i32, key: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(":\t"))
        .unwrap()
        .to_owned()
}

#[test]
fn after_kill_9_the_journal_opens_and_the_command_goes_on() {
    let calls = |lab: &Lab| {
        if lab.backend == "procfs" {
            &[""][..]
        } else {
            &["--syscalls", "--syscalls=getppid"]
        }
    };
    for lab in Lab::one_of_each() {
        for flag in calls(&lab) {
            lab.shell("rm -f stop done *.partial; echo previous > trace.twl")
                .text();
            let (mut recorder, pid) =
                lab.start(&format!("exec $RECORD {flag} -- ./workload ticks"));
            let has_ticks = |task: &Value| {
                task["sleeping_ns"].as_i64() > Some(0) || task["syscalls"].as_i64() > Some(0)
            };
            wait_until("a flush", || {
                has_ticks(&agent!["tasks", recorder.unnamed_journal()].json()[0])
            });
            recorder.signal(Signal::SIGKILL);
            recorder.status();
            let journal = lab.path("trace.twl.partial");
            wait_until("the journal has its name", || journal.exists());

            row(
                &agent!["tasks", journal].json(),
                json!({"pid": pid, "cmdline": "./workload ticks"}),
            );
            assert!(
                agent!["info", journal].json()["warnings"]
                    .to_string()
                    .contains("did not finish")
            );
            assert_eq!(
                fs::read_to_string(lab.path("trace.twl")).unwrap(),
                "previous\n"
            );
            // The workload aborts if a call fails, as one does under a filter with no tracer.
            std::thread::sleep(std::time::Duration::from_millis(100));
            fs::write(lab.path("stop"), "").unwrap();
            wait_until("the command ends by itself", || lab.path("done").exists());
        }
    }
}

#[test]
fn kill_9_leaves_no_mount_no_probe_and_no_tracer() {
    let tracing_mounts = |of: &str| {
        fs::read_to_string(format!("/proc/{of}/mounts"))
            .unwrap()
            .matches("tracefs")
            .count()
    };
    let mounts_before = tracing_mounts("self");
    for lab in Lab::one_of_each() {
        let (mut recorder, pid) = lab.start("exec $RECORD -- ./workload ticks");
        let held = lab.shell(&format!("ls -l /proc/{pid}/fd")).text();
        recorder.signal(Signal::SIGKILL);
        recorder.status();

        // Events and BPF programs live only as long as a descriptor of them does.
        assert!(
            !held.contains("anon_inode")
                && !held.contains(".partial")
                && !held.contains("(deleted)"),
            "{held}"
        );
        wait_until("the tracer ends", || status_of(pid, "TracerPid") == "0");
        assert!(!status_of(pid, "State").starts_with(['t', 'T']));
        assert_eq!(
            [tracing_mounts(&pid.to_string()), tracing_mounts("self")],
            [mounts_before; 2]
        );
        fs::write(lab.path("stop"), "").unwrap();
        wait_until("the command ends by itself", || lab.path("done").exists());
    }
}

#[test]
fn a_full_disk_leaves_a_journal_that_opens_and_the_previous_recording() {
    let Some(lab) = Lab::new("perf") else { return };
    let script = "mkdir small; mount -t tmpfs -o size=1500k none small; echo previous > small/t.twl
        $RECORD -o small/t.twl -- dd if=/dev/zero of=/dev/null bs=1 count=400000 2> said; echo $? > status; cp small/* .";
    lab.shell("unshare -m sh -c \"$SCRIPT\"")
        .env("SCRIPT", script)
        .text();

    let read = |name| fs::read_to_string(lab.path(name)).unwrap();
    assert_eq!([read("status"), read("t.twl")], ["1\n", "previous\n"]);
    assert!(
        [
            "No space left",
            "small/t.twl.partial holds",
            "400000+0 records out"
        ]
        .iter()
        .all(|text| read("said").contains(text))
    );
    assert!(int(&agent!["info", lab.path("t.twl.partial")].json()["syscalls"]) > 1000);
}

#[test]
fn a_crash_gives_the_signal_as_the_status() {
    for lab in Lab::one_of_each() {
        lab.shell("ulimit -c 0; exec $RECORD -- ./workload crash")
            .failure(139);

        row(
            &lab.table("tasks"),
            json!({"name": "workload", "exit_status": 139}),
        );
    }
}

#[test]
fn a_command_that_cannot_run_touches_no_file() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    lab.shell("echo previous > trace.twl").text();

    assert!(
        lab.record("-- no-such-command")
            .failure(127)
            .contains("\"no-such-command\": command not found")
    );
    assert!(
        lab.record("-- ./trace.twl")
            .failure(126)
            .contains("not executable")
    );
    assert!(
        lab.record("-o absent/t.twl -- touch ran")
            .failure(1)
            .contains("absent/t.twl.partial")
    );
    assert_eq!(
        lab.shell("ls; cat trace.twl").text(),
        "agent\nbystander\nprobe\ntrace.twl\nworkload\nprevious\n"
    );
}

#[test]
fn a_second_recorder_does_not_take_the_first_ones_journal() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let (mut first, _) = lab.start("exec $RECORD -- ./workload ticks");

    assert!(
        lab.record("-- true")
            .failure(1)
            .contains("another recorder")
    );
    fs::write(lab.path("stop"), "").unwrap();
    assert_eq!(first.status(), Some(0));
}

#[test]
fn stat_says_if_the_command_left_tasks_running() {
    for lab in [Lab::new("perf-user"), Lab::unprivileged("perf-user")]
        .into_iter()
        .flatten()
    {
        let said = |script: &str| {
            lab.shell(&format!("./agent stat -e page-faults -- sh -c '{script}'"))
                .failure(0)
        };
        let after_waiting = said("/bin/true & /bin/true; wait");
        let with_daemon = said("(setsid ./workload ticks > pid 2>&1 &)");
        fs::write(lab.path("stop"), "").unwrap();
        wait_until("the daemon ends by itself", || lab.path("done").exists());

        assert!(
            !after_waiting.contains("left tasks running"),
            "{after_waiting}"
        );
        assert!(with_daemon.contains("left tasks running"), "{with_daemon}");
    }
}

#[test]
fn a_daemon_is_left_running_and_untraced() {
    for lab in Lab::one_of_each() {
        let script = "-- sh -c 'setsid ./workload ticks > pid 2>&1 & until test -s pid; do sleep 0.05; done; sleep 0.2'";
        let said = lab.record(script).failure(0);

        let pid = reported(&fs::read_to_string(lab.path("pid")).unwrap(), "pid");
        assert!(said.contains("left tasks running (1)"), "{said}");
        let notes = lab.table("info")["notes"].to_string();
        assert!(notes.contains("left tasks running (1)"), "{notes}");
        row(
            &lab.table("tasks"),
            json!({"pid": pid, "end_ns": null, "exit_status": null}),
        );
        assert_eq!(status_of(pid as i32, "TracerPid"), "0");
        fs::write(lab.path("stop"), "").unwrap();
        wait_until("the daemon ends by itself", || lab.path("done").exists());
    }
}

#[test]
fn a_storm_of_children_and_a_crowd_of_threads_are_counted_exactly() {
    for lab in Lab::one_of_each().filter(|lab| lab.backend != "procfs") {
        // Under ptrace, each child takes several times as long.
        let children = if lab.backend == "perf" { 10_000 } else { 300 };
        lab.record(&format!("-- ./workload storm {children}"))
            .text();
        assert_has(
            &lab.table("info"),
            &json!({"processes": children + 1, "lost": 0, "warnings": []}),
            lab.backend,
        );

        lab.record("-- ./workload threads 2000").text();
        assert_has(
            &lab.table("info"),
            &json!({"processes": 1, "threads": 2001, "lost": 0}),
            lab.backend,
        );
    }
}

#[test]
fn what_overflows_a_ring_is_counted() {
    let Some(lab) = Lab::new("perf") else { return };
    let said = lab
        .record("--ring 128 -F 0 -- ./workload flood 20000")
        .failure(0);

    let kept = lab.calls("getuid");
    let lost = int(&lab.table("info")["lost"]);
    // A call is two events, and each CPU may keep a call's entry alone.
    assert!(
        kept < 20_000 && 2 * kept + lost >= 40_000 - 100,
        "{kept} kept, {lost} lost"
    );
    assert!(said.contains("overflowed"), "{said}");
    row(
        &lab.table("tasks"),
        json!({"name": "workload", "exit_status": 0}),
    );
}

#[test]
fn low_limits_fall_back_to_what_fits() {
    for lab in [Lab::new("procfs"), Lab::unprivileged("procfs")]
        .into_iter()
        .flatten()
    {
        for limit in ["-n 14", "-l 0"] {
            lab.shell(&format!(
                "ulimit {limit}; exec ./agent record -- ./workload exit 4"
            ))
            .failure(4);

            row(
                &lab.table("tasks"),
                json!({"cmdline": "./workload exit 4", "exit_status": 4}),
            );
        }
    }
}

#[test]
fn a_setuid_program_that_the_kernel_hides_is_named_as_such() {
    let Some(lab) = Lab::new("perf") else { return };
    lab.shell("cp /bin/true other && chown 65534 other && chmod 4755 other")
        .text();

    for (command, is_hidden) in [("./other", true), ("/bin/true", false)] {
        assert_eq!(
            lab.record(&format!("-- sh -c '{command}; :'"))
                .failure(0)
                .contains("setuid"),
            is_hidden
        );
        assert_eq!(
            lab.shell(&format!("./agent stat -e task-clock -- {command}"))
                .failure(0)
                .contains("setuid"),
            is_hidden
        );
    }
}

#[test]
fn counting_needs_no_proc_of_its_own() {
    let Some(lab) = Lab::new("perf") else { return };
    let counts = lab
        .shell("unshare -pf ./agent stat -e page-faults --format json -- ./workload exit 0")
        .text();
    assert!(
        int(&serde_json::from_str::<serde_json::Value>(&counts).unwrap()[0]["value"]) > 10,
        "{counts}"
    );
}

#[test]
fn a_tracepoint_that_carries_an_amount_is_one_event_for_each_firing() {
    let Some(lab) = Lab::new("perf") else { return };
    lab.record("-e sched:sched_stat_runtime -- sleep 0.01")
        .text();

    let mut events = lab.rows("events");
    events.retain(|event| {
        event["name"]
            .as_str()
            .unwrap()
            .ends_with("sched_stat_runtime")
    });
    assert!(
        !events.is_empty()
            && events.is_sorted_by(|one, next| int(&one["ts_ns"]) < int(&next["ts_ns"]))
    );
}
