//! `agent why`, on recordings of programs with one planted cause each.

use std::process::Command;

use serde_json::{Value, json};

use super::lab::{Lab, MS, in_one_of_three_runs, int};
use crate::agent;
use crate::support::{Run, repository, row};

/// What the program itself measured, or what its source says.
enum Cost {
    Printed,
    Ms(i64),
}

fn lab_with_planted() -> Option<Lab> {
    let (lab, source) = (Lab::new("perf")?, repository().join("tests/workloads/planted.c"));
    Command::new("cc")
        .args(["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
        .args([lab.path("planted"), source])
        .text();
    Some(lab)
}

/// Other tests compete for the CPUs, so waiting for one is a true finding of any run, and is set aside.
fn top_finding(lab: &Lab) -> Value {
    lab.rows("why").into_iter().find(|finding| finding["kind"] != "runqueue").unwrap()
}

#[test]
fn the_top_finding_is_the_planted_cause_at_its_planted_cost() {
    let Some(lab) = lab_with_planted() else { return };
    for (plant, kind, name, cost, words) in [
        ("cpu", "cpu", "planted", Cost::Ms(300), "crunch"),
        ("sleep", "sleep", "planted", Cost::Ms(300), "nanosleep"),
        ("poll", "sleep", "planted", Cost::Printed, "15 sleeps"),
        ("fsync", "io", "planted", Cost::Printed, "journal.dat"),
        ("lock", "lock", "holder", Cost::Ms(300), "futex"),
        ("decoy", "sleep", "sleeper", Cost::Ms(300), "slept"),
        ("chain", "cpu", "source", Cost::Ms(300), "crunch"),
        ("writes", "syscalls", "planted", Cost::Printed, "write of 1 B each"),
        ("lookups", "syscalls", "planted", Cost::Printed, "of which 30,00"),
        ("serial", "serial", "link", Cost::Ms(300), "ran alone"),
    ] {
        in_one_of_three_runs(|| {
            let printed_ns: i64 = lab.record(&format!("-- ./planted {plant}")).text().trim().parse().unwrap();

            let (top, planted_ns) = (top_finding(&lab), if let Cost::Ms(ms) = cost { ms * MS } else { printed_ns });
            assert_eq!((&top["kind"], &top["name"]), (&json!(kind), &json!(name)), "{plant}: {top}");
            assert!(top["summary"].as_str().unwrap().contains(words), "{plant}: {top}");
            // What recording adds between two calls is part of the loop's time, but not always of the finding.
            let percent = if kind == "syscalls" { 35 } else { 15 };
            assert!(
                (int(&top["cost_ns"]) - planted_ns).abs() <= planted_ns * percent / 100,
                "{plant}: {planted_ns} against {top}"
            );
        });
    }
}

#[test]
fn a_fork_storm_and_a_crowded_cpu_are_named() {
    let Some(lab) = lab_with_planted() else { return };

    lab.record("-- ./planted forks").text();
    assert_eq!(top_finding(&lab)["kind"], "child");
    lab.record("-- ./planted crowded").text();
    let top = &lab.rows("why")[0];
    assert!(top["kind"] == "runqueue" && int(&top["cost_ns"]) > 255 * MS, "{top}");
}

#[test]
fn the_path_of_a_build_is_its_dependency_chain_with_or_without_wakeups() {
    let makefile = "link: compile docs\n\t./linker 0.2\ncompile: generate\n\t./compiler 0.3\n\
                    generate:\n\t./generator 0.6\ndocs:\n\t./manual 0.01\n";
    for lab in [Lab::new("perf"), Lab::unprivileged("perf-user"), Lab::unprivileged("ptrace")].into_iter().flatten() {
        in_one_of_three_runs(|| {
            std::fs::write(lab.path("Makefile"), makefile).unwrap();
            lab.shell("for step in linker compiler generator manual; do cp /bin/sleep $step; done").text();
            lab.record("-- make -s -j2").text();

            let path = agent!["why", "--path", lab.path("trace.twl")].json();
            let segments = path.as_array().unwrap();
            let mut steps: Vec<&str> = segments
                .iter()
                .map(|segment| segment["name"].as_str().unwrap())
                .filter(|name| *name != "make")
                .collect();
            steps.dedup();
            assert_eq!(steps, ["generator", "compiler", "linker"], "{}", lab.backend);
            let make = row(&lab.table("tasks"), json!({"name": "make"})).clone();
            let path_ns: i64 = segments.iter().map(|segment| int(&segment["dur_ns"])).sum();
            assert_eq!(path_ns, int(&make["end_ns"]) - int(&make["start_ns"]), "{}", lab.backend);
        });
    }
}
