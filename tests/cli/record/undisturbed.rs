//! A recorded program behaves as it does alone, and what the recorder cannot see without stopping it is still counted.

use std::process::Command;

use serde_json::{Value, json};

use super::lab::{Lab, MS, NOBODY, assert_between, int, reported};
use super::machine::{Theft, skip};
use crate::support::{Run, assert_has, row};

/// The same standard output and status, alone and recorded. A shell starts the program, as it would in a build.
#[track_caller]
fn assert_undisturbed(lab: &Lab, script: &str) -> String {
    let alone = lab.shell(script).text();
    let recorded = lab
        .record("-- sh -c \"$SCRIPT; exit \\$?\"")
        .env("SCRIPT", script)
        .text();
    assert_eq!(recorded, alone, "{}: {script}", lab.backend);
    alone
}

/// A copy of a program that runs as another user than the lab's. Only root can make one.
fn make_setuid(lab: &Lab, program: &str, copy: &str) -> Option<u32> {
    if !nix::unistd::geteuid().is_root() {
        skip("only root can give a file away");
        return None;
    }
    let owner = NOBODY - 1;
    let script = format!("cp {program} {copy} && chown {owner} {copy} && chmod 4755 {copy}");
    Command::new("sh")
        .args(["-c", &script])
        .current_dir(lab.path(""))
        .text();
    Some(owner)
}

#[test]
fn a_setuid_child_gets_its_privilege() {
    for lab in Lab::defaults() {
        let Some(owner) = make_setuid(&lab, "bystander", "privileged") else {
            return;
        };

        assert_eq!(
            assert_undisturbed(&lab, "./privileged euid"),
            format!("euid={owner}\n")
        );
    }
}

#[test]
fn a_setuid_child_is_followed_to_its_end() {
    for lab in Lab::defaults() {
        let Some(_) = make_setuid(&lab, "workload", "privileged") else {
            return;
        };
        let theft = Theft::watch();
        let truth = lab.record("-- sh -c './privileged known; true'").text();

        let tasks = lab.table("tasks");
        let task = row(
            &tasks,
            json!({"name": "privileged", "cmdline": "./privileged known"}),
        );
        let context = format!("{} gave {task} for {truth}", lab.backend);
        assert!(
            int(&task["end_ns"]) - int(&task["start_ns"]) >= reported(&truth, "slept_ns"),
            "{context}"
        );
        // The last poll may come at any time from its sleep on.
        let least_ns = reported(&truth, "running_before_sleep_ns") * 97 / 100;
        let most_ns = reported(&truth, "running_ns") * 103 / 100 + theft.most_ns();
        assert_between(int(&task["running_ns"]), least_ns, most_ns, context);
        assert_eq!(task["syscalls"], Value::Null, "{}", lab.backend);
    }
}

#[test]
fn counts_that_lack_a_setuid_child_say_so() {
    let Some(lab) = Lab::unprivileged("perf-user") else {
        return;
    };
    let Some(_) = make_setuid(&lab, "workload", "privileged") else {
        return;
    };

    for (program, is_hidden) in [("privileged", true), ("workload", false)] {
        let said = lab
            .shell(&format!(
                "./agent stat -e task-clock -- sh -c './{program} known; true'"
            ))
            .failure(0);
        assert_eq!(
            said.contains("lack over 90% of the command's CPU time"),
            is_hidden,
            "{said}"
        );
    }
}

#[test]
fn a_sanitizer_and_a_tracer_work_and_no_wait_is_interrupted() {
    for lab in Lab::defaults() {
        lab.shell(
            "echo 'int main(void) { return 0; }' | cc -fsanitize=address -x c -o sanitized -",
        )
        .text();

        assert_undisturbed(&lab, "./sanitized");
        assert_eq!(
            assert_undisturbed(
                &lab,
                "strace -qq -e exit_group true 2>&1 | grep -c exit_group"
            ),
            "1\n"
        );
        assert_eq!(assert_undisturbed(&lab, "./bystander epoll"), "errno=0\n");
        assert_undisturbed(
            &lab,
            "grep -E '^(TracerPid|NoNewPrivs|Seccomp)' /proc/self/status",
        );
    }
}

#[test]
fn signals_that_the_caller_ignores_stay_ignored() {
    for lab in Lab::defaults() {
        let ignoring = "env --ignore-signal=PIPE,CHLD,INT,HUP";
        let show = "grep -E '^Sig(Blk|Ign)' /proc/self/status";

        let alone = lab.shell(&format!("{ignoring} {show}")).text();
        assert_eq!(
            lab.shell(&format!("{ignoring} $RECORD -- {show}")).text(),
            alone
        );
    }
}

#[test]
fn a_stream_that_the_caller_closed_stays_closed() {
    for lab in Lab::defaults() {
        for fd in [0, 1, 2] {
            let probe = format!("test -e /proc/self/fd/{fd}");
            let script =
                format!("$RECORD -- {probe} {fd}>&-; echo $?; $RECORD -- {probe}; echo $?");

            assert_eq!(lab.shell(&script).text(), "1\n0\n");
        }
    }
}

#[test]
fn ptrace_is_used_only_on_request() {
    let Some(lab) = Lab::unprivileged("ptrace") else {
        return;
    };
    let is_traced = |flags: &str| {
        let status = lab
            .shell(&format!(
                "./agent record {flags} -- grep TracerPid /proc/self/status"
            ))
            .text();
        status != "TracerPid:\t0\n"
    };

    assert_eq!(
        ["", "--no-ptrace", "--ptrace", "--syscalls"].map(is_traced),
        [false, false, true, true]
    );
    assert!(
        lab.shell("./agent record --no-ptrace --syscalls -- true")
            .failure(1)
            .contains("--no-ptrace forbids")
    );
}

#[test]
fn a_short_lived_child_has_its_own_command_line_or_none() {
    for lab in Lab::defaults().filter(|lab| lab.backend != "procfs") {
        lab.record("-- ./workload children 100").text();

        let mut children = lab.rows("tasks");
        children.retain(|task| task["ppid"].is_i64());
        children.sort_by_key(|child| int(&child["start_ns"]));
        assert_eq!(children.len(), 100, "{}", lab.backend);
        for (number, child) in children.iter().enumerate() {
            assert!(
                child["cmdline"].is_null() || child["cmdline"] == format!("workload exit {number}"),
                "{child}"
            );
            assert!(
                child["exit_status"].is_null() || child["exit_status"] == number,
                "{child}"
            );
            assert!(int(&child["running_ns"]) > 0, "{child}");
        }
    }
}

#[test]
fn a_child_that_lives_a_while_has_its_command_line_and_its_sleep() {
    for lab in Lab::defaults() {
        lab.record("-- sh -c 'sleep 0.5; true'").text();

        let tasks = lab.table("tasks");
        let child = row(&tasks, json!({"name": "sleep", "cmdline": "sleep 0.5"}));
        assert!(
            int(&child["sleeping_ns"]) > int(&child["unsplit_ns"]),
            "{}: {child}",
            lab.backend
        );
    }
}

#[test]
fn children_that_end_with_their_parents_are_on_the_path() {
    for lab in Lab::defaults() {
        lab.record("-- sh -c 'sh -c \"./workload known; true\"; true'")
            .text();

        row(
            &lab.table("why"),
            json!({"kind": "cpu", "name": "workload"}),
        );
    }
}

#[test]
fn a_process_whose_parent_is_gone_at_once_is_recorded() {
    for lab in Lab::defaults() {
        // The pipe stays open until the orphan has ended.
        lab.record("-- sh -c '(setsid ./workload known &) | cat; sleep 0.2'")
            .text();

        let tasks = lab.table("tasks");
        let orphan = row(&tasks, json!({"cmdline": "./workload known"}));
        assert!(
            int(&orphan["running_ns"]) >= 100 * MS && orphan["end_ns"].is_i64(),
            "{}: {orphan}",
            lab.backend
        );
    }
}

#[test]
fn polling_counts_the_time_that_it_missed_however_the_recording_ends() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let has_missed = || {
        lab.table("info")["warnings"]
            .to_string()
            .contains("polling missed")
    };

    lab.record("--duration 1s -- ./workload children 100000")
        .text();
    assert!(has_missed());
    lab.record("--duration 1500ms --last 1s -- ./workload children 100000")
        .text();
    assert!(has_missed());
    let (_server, pid) = lab.start("echo pid=$$; exec ./workload children 100000");
    lab.record(&format!("--duration 1s -p {pid}")).text();
    assert!(has_missed());
    lab.record("-- sleep 0.1").text();
    assert!(!has_missed());
}

#[test]
fn the_time_that_an_exit_takes_to_free_memory_is_counted() {
    for lab in Lab::defaults() {
        let truth = lab.record("-F 0 -- ./workload large-child").text();

        let tasks = lab.table("tasks");
        let child = row(&tasks, json!({"name": "large"}));
        let before_exit_ns = reported(&truth, "before_exit_ns");
        let in_all_ns = reported(&truth, "in_all_ns");
        // Only what comes after the last poll may be missing.
        assert!(
            int(&child["running_ns"]) > before_exit_ns.midpoint(in_all_ns),
            "{}: {truth} {child}",
            lab.backend
        );
    }
}

#[test]
fn a_flight_recorder_gives_no_count_from_before_its_window() {
    let Some(lab) = Lab::unprivileged("perf-user") else {
        return;
    };
    lab.record("--last 60s -e page-faults:u -- sh -c '/bin/true; exit'")
        .text();

    let tasks = lab.table("tasks");
    let faults_of = |name| &row(&tasks, json!({"name": name}))["page-faults:u"];
    assert!(faults_of("sh").is_null(), "{tasks}");
    assert!(int(faults_of("true")) > 0, "{tasks}");
}

#[test]
fn bpf_gets_more_locked_memory_and_the_command_does_not() {
    let Some(lab) = Lab::new("perf") else { return };
    let limits = "grep -h 'locked memory' /proc/$$/limits /proc/$PPID/limits";
    let shown = lab
        .shell("ulimit -S -l 64; exec $RECORD -- sh -c \"$LIMITS\"")
        .env("LIMITS", limits)
        .text();

    let soft_limits: Vec<_> = shown
        .lines()
        .map(|line| line.split_whitespace().nth(3).unwrap())
        .collect();
    assert_eq!(soft_limits[0], "65536");
    assert_ne!(soft_limits[1], "65536");
}

#[test]
fn threads_that_start_while_the_recorder_attaches_are_recorded_once() {
    let Some(lab) = Lab::new("perf") else { return };
    let (mut program, pid) = lab.start("exec ./bystander multiply");
    let wait_for_its_end =
        format!("touch stop; while grep -qs '^State:.[^Z]' /proc/{pid}/status; do sleep 0.1; done");
    lab.record(&format!("-p {pid} -- sh -c \"$SCRIPT\""))
        .env("SCRIPT", wait_for_its_end)
        .text();

    let threads = reported(&program.next_line(), "threads");
    assert_has(
        &lab.table("info"),
        &json!({"threads": threads + 1, "lost": 0}),
        "info",
    );
    assert_eq!(lab.calls("getppid"), threads * 10);
}
