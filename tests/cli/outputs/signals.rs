//! A signal leaves no temporary file. strace delivers it at a chosen system call, so nothing here depends on timing.

use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGTERM};

use super::{Desk, WRITERS};

/// Runs the agent, and sends it `signal` as it enters the first of `calls`.
#[track_caller]
fn interrupt(desk: &Desk, arguments: &str, calls: &str, signal: Signal) {
    let strace = format!("strace -f -o /dev/null -e inject={calls}:signal={signal}:when=1");
    let output = desk
        .shell(&format!(
            "exec env --default-signal {strace} agent {arguments}"
        ))
        .output()
        .unwrap();
    assert_eq!(
        output.status.signal(),
        Some(signal as i32),
        "{arguments}: {output:?}"
    );
}

#[test]
fn a_signal_while_an_output_is_written_leaves_everything_as_it_was() {
    for desk in Desk::for_each_user() {
        desk.run("echo old > out");
        let before = desk.files();
        let mut commands = WRITERS
            .map(|writer| format!("{} out", writer.replace("IN", "in.json")))
            .to_vec();
        commands.extend(
            [
                "convert in.json --to parquet -o new/tables",
                "report in.json -o site/",
            ]
            .map(str::to_owned),
        );
        for arguments in commands {
            for signal in [SIGINT, SIGTERM, SIGHUP, SIGKILL] {
                interrupt(&desk, &arguments, "write,copy_file_range", signal);
                assert!(
                    desk.files() == before,
                    "{signal} in {arguments}: {:?}",
                    desk.files().keys()
                );
            }
        }
    }
}

#[test]
fn a_signal_leaves_no_scratch_file_of_sqlite() {
    let desk = Desk::of(None);
    let before = desk.files();
    for output in ["out.db", "-"] {
        interrupt(
            &desk,
            &format!("convert in.json --to sqlite -o {output}"),
            "pwrite64",
            SIGINT,
        );
        assert!(desk.files() == before, "{:?}", desk.files().keys());
    }
}

#[test]
fn a_signal_while_files_take_their_places_waits_until_all_have() {
    for arguments in [
        "convert in.json -o out.twl",
        "convert in.json -o out.parquet",
        "report in.json -o site/",
    ] {
        let undisturbed = Desk::of(None);
        undisturbed.run(&format!("agent {arguments}"));
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            let desk = Desk::of(None);
            interrupt(&desk, arguments, "linkat", signal);
            assert_eq!(
                Vec::from_iter(desk.files().keys()),
                Vec::from_iter(undisturbed.files().keys())
            );
        }
    }
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    let desk = Desk::of(None);
    desk.run(
        "nohup strace -o /dev/null -e inject=linkat:signal=HUP agent convert in.json -o out.twl",
    );
    assert_eq!(
        desk.run("agent slices out.twl"),
        desk.run("agent slices in.json")
    );
}

#[test]
fn a_signal_while_open_converts_leaves_nothing_in_its_cache() {
    let desk = Desk::of(None);
    desk.run("head -c 17000000 /dev/zero | tr '\\0' ' ' >> in.json");
    interrupt(&desk, "open --no-browser in.json", "write", SIGINT);
    assert_eq!(desk.run("find tmp -type f"), "");
}
