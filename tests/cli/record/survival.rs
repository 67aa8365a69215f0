//! The recording survives whatever the command does to the folder that it is in.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sys::signal::Signal;
use serde_json::json;

use super::lab::{Lab, NOBODY, wait_until};
use crate::agent;
use crate::support::{Run, row};

#[track_caller]
fn assert_recorded(lab: &Lab, file: &str) {
    row(
        &agent!["tasks", lab.path(file)].json(),
        json!({"name": "sh", "ppid": null, "exit_status": 0}),
    );
    assert_eq!(fs::metadata(lab.path(file)).unwrap().mode() & 0o777, 0o600);
    assert_eq!(
        lab.shell("find . -name '*.partial' -o -name '.tmp*'")
            .text(),
        ""
    );
}

#[test]
fn the_command_may_remove_the_journal_and_finds_it_gone() {
    for lab in Lab::all() {
        let script = "mkdir work; cd work; git init -q; ../$RECORD -- sh -c 'git clean -fdq; sleep 0.3; git status -s'";

        assert_eq!(lab.shell(script).text(), "", "{}", lab.backend);
        assert_recorded(&lab, "work/trace.twl");
    }
}

#[test]
fn the_command_may_remove_remake_or_move_the_folder() {
    for lab in Lab::all() {
        for command in [
            "rm -r build; mkdir -p build/out",
            "rm -r build",
            "mv build moved",
        ] {
            lab.shell("rm -rf build moved; mkdir -p build/out").text();
            lab.record(&format!("-o build/out/t.twl -- sh -c '{command}; true'"))
                .text();

            assert_recorded(&lab, "build/out/t.twl");
        }
    }
}

#[test]
fn the_command_may_overwrite_the_journal_or_replace_it_by_a_copy() {
    for lab in Lab::defaults() {
        for script in [
            ": > trace.twl.partial",
            "cp trace.twl.partial copy; mv copy trace.twl.partial",
        ] {
            lab.record(&format!("-- sh -c 'sleep 0.3; {script}; sleep 0.3; true'"))
                .text();

            assert_recorded(&lab, "trace.twl");
        }
    }
}

#[test]
fn the_command_may_remake_the_working_directory() {
    for lab in Lab::defaults() {
        lab.shell(
            "mkdir build; cd build; ../$RECORD -- sh -c 'cd ..; rm -r build; mkdir build; true'",
        )
        .text();

        assert_recorded(&lab, "build/trace.twl");
    }
}

#[test]
fn a_folder_that_is_made_again_under_sudo_is_the_callers() {
    let Some(lab) = Lab::new("perf") else { return };
    let mut recorder = lab.shell("mkdir build; $RECORD -o build/t.twl -- rm -r build");
    recorder
        .env("SUDO_UID", NOBODY.to_string())
        .env("SUDO_GID", NOBODY.to_string())
        .text();

    assert_eq!(fs::metadata(lab.path("build")).unwrap().uid(), NOBODY);
}

#[test]
fn the_flight_recorder_goes_on_without_its_folder() {
    for lab in Lab::defaults() {
        let command = "rm -r build; sleep 1.5; test ! -e build && kill -USR2 $PPID && sleep 0.3";
        lab.shell(&format!(
            "mkdir build; $RECORD --last 200ms -o build/t.twl -- sh -c '{command}; true'"
        ))
        .text();

        assert_recorded(&lab, "build/t.twl");
        row(
            &agent!["tasks", lab.path("build/t.1.twl")].json(),
            json!({"name": "sh", "ppid": null}),
        );
    }
}

#[test]
fn where_the_recording_cannot_be_saved_the_message_names_a_file_that_holds_it() {
    for lab in Lab::defaults() {
        let script = "mkdir build tmp; TMPDIR=$PWD/tmp $RECORD -o build/t.twl -- sh -c 'rm -r build; : > build'";
        let said = lab.shell(script).failure(1);

        let named = said
            .split_whitespace()
            .find(|word| word.ends_with(".partial"))
            .unwrap();
        row(
            &agent!["tasks", named].json(),
            json!({"name": "sh", "ppid": null, "exit_status": 0}),
        );
    }
}

#[test]
fn a_journal_that_the_command_removed_is_back_after_kill_9() {
    for lab in Lab::defaults() {
        let script = "mkdir build; exec $RECORD -o build/t.twl -- sh -c 'rm -r build; exec ./workload ticks'";
        let (mut recorder, pid) = lab.start(script);
        wait_until("the keeper starts", || {
            recorder.has_child_named("keep-journal")
        });
        assert!(!lab.path("build").exists());
        recorder.signal_group(Signal::SIGKILL);
        recorder.status();

        let journal = lab.path("build/t.twl.partial");
        wait_until("the journal is back", || journal.exists());
        row(&agent!["tasks", journal].json(), json!({"pid": pid}));
    }
}

#[test]
fn counts_survive_the_removal_of_their_folder() {
    let Some(lab) = Lab::unprivileged("perf-user") else {
        return;
    };
    lab.shell("mkdir build; ./agent stat -e page-faults -o build/counts.csv -- rm -r build")
        .text();

    assert!(
        fs::read_to_string(lab.path("build/counts.csv"))
            .unwrap()
            .contains("page-faults")
    );
}
