//! `agent why`, on recordings of programs with one planted cause each.

use std::process::Command;
use std::sync::Mutex;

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

/// Other tests compete for the CPUs, so waiting for one is a true finding of any run. Unless planted, it is set aside.
fn top_finding(lab: &Lab, planted_kind: &str) -> Value {
    lab.rows("why").into_iter().find(|finding| finding["kind"] != "runqueue" || planted_kind == "runqueue").unwrap()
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
        ("forks", "child", "planted", Cost::Printed, "short-lived processes"),
        ("crowded", "runqueue", "job", Cost::Printed, "for a CPU"),
    ] {
        in_one_of_three_runs(|| {
            let output = lab.record(&format!("-- ./planted {plant}")).output().unwrap();
            let printed_ns: i64 = String::from_utf8_lossy(&output.stdout).trim().parse().unwrap();

            let (top, planted_ns) =
                (top_finding(&lab, kind), if let Cost::Ms(ms) = cost { ms * MS } else { printed_ns });
            assert_eq!((&top["kind"], &top["name"]), (&json!(kind), &json!(name)), "{plant}: {top}");
            let (summary, said) = (top["summary"].as_str().unwrap(), String::from_utf8_lossy(&output.stderr));
            assert!(summary.contains(words) && said.contains(summary), "{plant}: {top} and {said}");
            assert!(
                (int(&top["cost_ns"]) - planted_ns).abs() <= planted_ns * 15 / 100,
                "{plant}: {planted_ns} against {top}"
            );
        });
    }
}

/// For checks on wall time, whose workloads mostly sleep. What `check` starts gets a CPU before other tests do.
fn ahead_of_other_tests(check: impl Fn() + Sync) {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // Only root may; anyone else is left with the three tries.
            Command::new("renice").args(["-n", "-15", "-p", &nix::unistd::gettid().to_string()]).output().unwrap();
            in_one_of_three_runs(&check);
        });
    });
}

#[test]
fn a_busy_job_that_the_script_kills_is_not_on_the_path() {
    for lab in [Lab::new("perf"), Lab::unprivileged("perf-user"), Lab::unprivileged("ptrace")].into_iter().flatten() {
        std::fs::write(lab.path("script"), "sha256sum /dev/zero & sleep 0.5; kill $!; wait").unwrap();
        ahead_of_other_tests(|| {
            lab.record("-- sh script").text();

            let path = agent!["why", "--path", lab.path("trace.twl")].json();
            let of_sleep = path.as_array().unwrap().iter().filter(|segment| segment["name"] == "sleep");
            let slept_ns: i64 = of_sleep.map(|segment| int(&segment["dur_ns"])).sum();
            assert!(slept_ns >= 500 * MS, "{}: {path}", lab.backend);
        });
    }
}

/// The chain is `generator`, the compiler on `table.c`, and the linker. `main.c` and `manual` end before it needs them.
const MAKEFILE: &str = "app: main.o table.o docs\n\t$(CC) -o app main.o table.o\n\
                        table.c:\n\t./generator $(GENERATING)\n\techo 'int table;' > table.c\n\
                        docs:\n\t./manual $(DOCUMENTING)\n";

/// Gives its wall time.
fn record_build(lab: &Lab, generating_s: f64, documenting_s: f64) -> i64 {
    std::fs::write(lab.path("Makefile"), MAKEFILE).unwrap();
    lab.shell("rm -f app *.o table.c; echo 'int main(void) { return 0; }' > main.c").text();
    lab.shell("for step in generator manual; do cp /bin/sleep $step; done").text();
    lab.record(&format!("-- make -s -j3 GENERATING={generating_s} DOCUMENTING={documenting_s}")).text();
    let make = lab.rows("tasks").into_iter().filter(|task| task["name"] == "make");
    make.map(|make| int(&make["end_ns"]) - int(&make["start_ns"])).max().unwrap()
}

fn check_path_of_build(lab: &Lab) {
    let wall_ns = record_build(lab, 1.0, 0.5);

    let (path, tasks) = (agent!["why", "--path", lab.path("trace.twl")].json(), lab.table("tasks"));
    let segments = path.as_array().unwrap();
    let mut steps: Vec<&Value> = segments.iter().map(|segment| row(&tasks, json!({"tid": segment["tid"]}))).collect();
    steps.retain(|task| ["generator", "manual", "cc1", "as", "ld"].contains(&task["name"].as_str().unwrap()));
    steps.dedup();
    let names: Vec<_> = steps.iter().map(|task| &task["name"]).collect();
    assert_eq!(names, ["generator", "cc1", "as", "ld"], "{}", lab.backend);
    assert!(steps[1]["cmdline"].as_str().unwrap().contains("table.c"), "{}: {}", lab.backend, steps[1]);
    assert_eq!(segments.iter().map(|segment| int(&segment["dur_ns"])).sum::<i64>(), wall_ns, "{}", lab.backend);
}

fn check_shortening(lab: Option<Lab>) {
    let Some(lab) = lab else { return };
    ahead_of_other_tests(|| check_path_of_build(&lab));

    // The step on the path loses 400 ms, and then the one off it. A busy machine only ever adds time, so the least counts.
    let least_ns = Mutex::new([i64::MAX; 3]);
    ahead_of_other_tests(|| {
        let mut saved_ns = (0..3).map(|_| {
            let mut least_ns = least_ns.lock().unwrap();
            for (least_ns, (generating_s, documenting_s)) in
                least_ns.iter_mut().zip([(1.0, 0.5), (0.6, 0.5), (1.0, 0.1)])
            {
                *least_ns = record_build(&lab, generating_s, documenting_s).min(*least_ns);
            }
            [least_ns[0] - least_ns[1], least_ns[0] - least_ns[2]]
        });
        let is_right = saved_ns.any(|[on_path_ns, off_path_ns]| on_path_ns > 250 * MS && off_path_ns.abs() < 150 * MS);
        assert!(is_right, "{least_ns:?}");
    });
}

#[test]
fn only_a_step_on_the_path_shortens_a_build_that_root_records() {
    check_shortening(Lab::new("perf"));
}

#[test]
fn only_a_step_on_the_path_shortens_a_build_that_is_recorded_without_perf_event() {
    check_shortening(Lab::unprivileged("ptrace"));
}

#[test]
fn the_path_of_a_build_is_its_dependency_chain_with_switches_alone() {
    Lab::unprivileged("perf-user").inspect(|lab| ahead_of_other_tests(|| check_path_of_build(lab)));
}

#[test]
fn a_second_run_passes_the_gate_and_a_planted_regression_fails_it_as_the_first_row() {
    let Some(lab) = lab_with_planted() else { return };
    ahead_of_other_tests(|| {
        let [first, second, slow] =
            [("first", "steady"), ("second", "steady"), ("slow", "regressed")].map(|(file, plant)| {
                lab.record(&format!("-o {file}.twl -- ./planted {plant}")).text();
                lab.path(&format!("{file}.twl"))
            });

        agent!["diff", first, second, "--fail-over", "10%"].text();
        agent!["diff", first, slow, "--fail-over", "10%"].failure(3);
        // The step and the call that it waits in grow by the same time.
        let top = &agent!["diff", first, slow].json()[0];
        assert!(top["name"] == "planted > upload" || top["name"] == "poll", "{top}");
        assert!((int(&top["change"]) - 210 * MS).abs() < 30 * MS, "{top}");
    });
}
