//! Signals reach the command once, the recording lasts as long as the command does, and Ctrl-C ends a shell's loop.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::lab::{Lab, wait_until};
use crate::support::{Run, row};

/// Long enough to show that the recorder does not give up on a command that has survived a signal.
const LONGER_THAN_THE_GRACE: Duration = Duration::from_millis(2300);

#[test]
fn a_signal_that_kills_the_command_finishes_the_file() {
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]
        .into_iter()
        .cycle();
    for (lab, signal) in Lab::all().zip(signals) {
        let (mut recorder, _) = lab.start("exec env --default-signal $RECORD -- ./workload ticks");
        recorder.signal(signal);

        assert_eq!(recorder.status_in_a_shell(), 128 + signal as i32);
        row(
            &lab.table("tasks"),
            json!({"name": "workload", "exit_status": 128 + signal as i32}),
        );
        assert!(!lab.path("trace.twl.partial").exists());
    }
}

#[test]
fn a_command_that_handles_a_signal_gets_it_once_and_stays_recorded() {
    let mut recordings = Vec::new();
    for lab in Lab::all() {
        let (mut recorder, _) = lab.start("exec env --default-signal $RECORD -- ./bystander serve");
        for (signal, answer) in [
            (Signal::SIGHUP, "reloaded\n"),
            (Signal::SIGINT, "interrupted\n"),
        ] {
            recorder.signal(signal);
            assert_eq!(recorder.next_line(), answer, "{}", lab.backend);
        }
        // While the recorder is stopped, the command answers its own copy. A second one could not merge with that.
        recorder.signal(Signal::SIGSTOP);
        recorder.signal_group(Signal::SIGHUP);
        assert_eq!(recorder.next_line(), "reloaded\n", "{}", lab.backend);
        recorder.signal(Signal::SIGCONT);
        recordings.push((lab, recorder));
    }
    std::thread::sleep(LONGER_THAN_THE_GRACE);

    for (lab, mut recorder) in recordings {
        fs::write(lab.path("stop"), "").unwrap();
        assert_eq!(recorder.next_line(), "", "{}", lab.backend);
        assert_eq!(recorder.status(), Some(7), "{}", lab.backend);
        row(
            &lab.table("tasks"),
            json!({"name": "bystander", "exit_status": 7}),
        );
    }
}

#[test]
fn signals_that_containers_use_to_stop_a_server_are_passed_on() {
    for lab in Lab::defaults() {
        let (mut recorder, pid) = lab.start("exec $RECORD -- ./bystander serve");
        for signal in ["RTMIN+3", "WINCH"] {
            let parent = format!("$(cut -d ' ' -f 4 /proc/{pid}/stat)");
            lab.shell(&format!("kill -s {signal} {parent}")).text();
            assert_eq!(recorder.next_line(), "interrupted\n", "{}", lab.backend);
        }
        fs::write(lab.path("stop"), "").unwrap();
        assert_eq!(recorder.status(), Some(7));
    }
}

#[test]
fn a_command_that_outlives_sigterm_is_saved_at_once_and_stays_recorded() {
    let start = |lab: Lab| {
        let script =
            "echo previous > trace.twl; exec $RECORD -- env --ignore-signal=TERM ./workload ticks";
        let (recorder, _) = lab.start(script);
        recorder.signal(Signal::SIGTERM);
        (lab, recorder)
    };
    for (lab, mut recorder) in Lab::all().map(start).collect::<Vec<_>>() {
        wait_until("the first save", || {
            lab.path("trace.twl.old").exists() && lab.path("trace.twl").exists()
        });
        row(
            &lab.table("tasks"),
            json!({"name": "workload", "end_ns": null}),
        );

        fs::write(lab.path("stop"), "").unwrap();
        assert_eq!(recorder.status(), Some(0));
        row(
            &lab.table("tasks"),
            json!({"name": "workload", "exit_status": 0}),
        );
        let previous = fs::read_to_string(lab.path("trace.twl.old")).unwrap();
        assert_eq!(previous, "previous\n");
    }
}

/// Runs its arguments on a terminal, and presses Ctrl-C once they have printed `pid=`.
const PRESS_CTRL_C: &str = r#"
import os, pty, sys
child, terminal = pty.fork()
if child == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
seen = b""
while b"pid=" not in seen:
    seen += os.read(terminal, 4096)
os.write(terminal, b"\x03")
try:
    while os.read(terminal, 4096):
        pass
except OSError:
    pass
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"#;

/// A second round of the loop would end by itself, and leave the file `went-on`.
fn assert_ctrl_c_ends_loop_around(lab: &Lab, agent: &str) {
    let the_loop = format!("for round in 1 2; do {agent}; touch stop went-on; done");
    let mut terminal =
        lab.shell("exec python3 -c \"$PRESS\" env --default-signal bash -c \"$LOOP\"");
    let status = terminal
        .env("PRESS", PRESS_CTRL_C)
        .env("LOOP", the_loop)
        .text();

    assert_eq!(status, "-2\n", "{}: {agent}", lab.backend);
    assert!(!lab.path("went-on").exists());
}

#[test]
fn ctrl_c_ends_a_loop_around_the_recorder() {
    for lab in Lab::all() {
        assert_ctrl_c_ends_loop_around(&lab, "$RECORD -- ./workload ticks");

        row(
            &lab.table("tasks"),
            json!({"name": "workload", "exit_status": 130}),
        );
    }
}

#[test]
fn ctrl_c_ends_a_loop_around_stat() {
    for lab in [Lab::new("perf-user"), Lab::unprivileged("perf-user")]
        .into_iter()
        .flatten()
    {
        assert_ctrl_c_ends_loop_around(
            &lab,
            "./agent stat --repeat 3 -o counts.csv -- ./workload ticks",
        );

        assert!(
            fs::read_to_string(lab.path("counts.csv"))
                .unwrap()
                .contains("task-clock")
        );
    }
}

#[test]
fn attached_with_no_command_only_ctrl_c_is_an_interruption() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let (_server, pid) = lab.start("exec ./workload ticks");
    for (is_ctrl_c, status) in [(true, None), (false, Some(0))] {
        let (mut recorder, _) = lab.start(&format!(
            "echo pid=0; exec env --default-signal $RECORD -p {pid}"
        ));
        wait_until("it records", || lab.path("trace.twl.partial").exists());
        if is_ctrl_c {
            recorder.signal_group(Signal::SIGINT);
        } else {
            recorder.signal(Signal::SIGINT);
        }

        assert_eq!(recorder.status(), status);
        row(&lab.table("tasks"), json!({"pid": pid}));
    }
}

#[test]
fn a_ctrl_c_that_comes_just_too_late_for_the_command_still_ends_the_loop() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let (mut recorder, pid) = lab.start("exec env --default-signal $RECORD -- ./workload ticks");
    recorder.signal(Signal::SIGSTOP);
    fs::write(lab.path("stop"), "").unwrap();
    wait_until("the command is a zombie", || {
        fs::read_to_string(format!("/proc/{pid}/stat"))
            .unwrap()
            .contains(") Z ")
    });
    recorder.signal_group(Signal::SIGINT);
    recorder.signal(Signal::SIGCONT);

    assert_eq!(recorder.status(), None);
    row(&lab.table("tasks"), json!({"pid": pid, "exit_status": 0}));
}

#[test]
fn ctrl_c_reaches_a_command_that_makes_a_group_of_its_own() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let (mut recorder, _) =
        lab.start("exec env --default-signal $RECORD -- timeout 100 ./workload ticks");
    recorder.signal_group(Signal::SIGINT);

    assert_eq!(recorder.status_in_a_shell(), 130);
}
