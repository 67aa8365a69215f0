//! The command runs as it would alone, and the files are where users expect them.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use super::lab::{Lab, NOBODY, int};
use crate::agent;
use crate::support::{Run, row};

#[test]
fn the_command_keeps_its_streams_signals_and_status() {
    for lab in Lab::one_of_each() {
        let inherited =
            "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n; nice";
        let alone = lab.shell(inherited).text();
        let script =
            format!("echo in | $RECORD -- sh -c \"cat; {inherited}; echo err >&2; exit 7\"");
        let output = lab.shell(&script).output().unwrap();

        assert_eq!(
            String::from_utf8_lossy(&output.stdout),
            format!("in\n{alone}"),
            "{}",
            lab.backend
        );
        assert!(output.stderr.starts_with(b"err\nRecorded "));
        assert_eq!(output.status.code(), Some(7));
    }
}

#[test]
fn a_stopped_command_stays_stopped_under_ptrace() {
    let Some(lab) = Lab::unprivileged("ptrace") else {
        return;
    };
    let script = "-- sh -c './workload ticks & sleep 0.1; kill -STOP $!; touch stop; sleep 0.3; ls; kill -CONT $!; wait'";

    assert!(!lab.record(script).text().contains("done"));
    assert!(lab.path("done").exists());
}

#[test]
fn an_ordinary_user_is_told_what_is_missing_and_how_to_get_it() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let said = lab.shell("./agent record -- ./workload exit 3").failure(3);

    assert!(
        said.lines()
            .any(|line| line.contains("sees no system calls") && line.contains("`sudo ")),
        "{said}"
    );
    assert!(
        said.ends_with("To see it: ./agent open trace.twl\n"),
        "{said}"
    );
}

#[test]
fn a_recording_is_private_and_the_previous_one_is_kept() {
    let Some(lab) = Lab::new("procfs") else {
        return;
    };
    lab.record("-- ./workload exit 1").failure(1);
    lab.record("-- ./workload exit 2")
        .env("SUDO_UID", NOBODY.to_string())
        .env("SUDO_GID", NOBODY.to_string())
        .failure(2);

    row(
        &agent!["tasks", lab.path("trace.twl.old")].json(),
        json!({"exit_status": 1}),
    );
    row(&lab.table("tasks"), json!({"exit_status": 2}));
    let file = fs::metadata(lab.path("trace.twl")).unwrap();
    let user = nix::unistd::geteuid();
    assert_eq!(file.mode() & 0o777, 0o600);
    assert_eq!(
        file.uid(),
        if user.is_root() {
            NOBODY
        } else {
            user.as_raw()
        }
    );
}

#[test]
fn a_recording_on_stdout_is_not_mixed_with_the_commands_output() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let said = lab.record("-o - -- echo hello > trace.twl").failure(0);

    assert!(said.starts_with("hello\n"));
    row(&lab.table("tasks"), json!({"name": "echo"}));
}

#[test]
fn a_date_finds_its_place_in_a_recording() {
    let Some(lab) = Lab::new("perf") else { return };
    let date = lab
        .record("-- sh -c './workload exit 1; date -u +%FT%T.%NZ; ./workload exit 2; true'")
        .text();

    for (flag, status) in [("--end", 1), ("--begin", 2)] {
        let tasks = agent!["tasks", lab.path("trace.twl"), flag, date.trim()].json();
        assert_eq!(
            int(&row(&tasks, json!({"name": "workload"}))["exit_status"]),
            status
        );
    }
}
