//! `agent why`, on recordings of programs with one planted cause each.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::lab::{Lab, MS, assert_between, int, reported};
use super::machine::{Theft, ahead_of_other_work};
use crate::agent;
use crate::support::{Run, row};

struct Plant {
    /// The argument of `./planted`.
    program: &'static str,
    /// The finding that it must give: its kind, the name of its task, and some words of its summary.
    kind: &'static str,
    task: &'static str,
    words: &'static str,
}

const PLANTS: [Plant; 12] = [
    Plant {
        program: "cpu",
        kind: "cpu",
        task: "planted",
        words: "crunch",
    },
    Plant {
        program: "sleep",
        kind: "sleep",
        task: "planted",
        words: "slept for",
    },
    Plant {
        program: "poll",
        kind: "sleep",
        task: "planted",
        words: "15 sleeps",
    },
    Plant {
        program: "fsync",
        kind: "io",
        task: "planted",
        words: "journal.dat",
    },
    Plant {
        program: "lock",
        kind: "lock",
        task: "holder",
        words: "held the lock mutex",
    },
    Plant {
        program: "decoy",
        kind: "sleep",
        task: "sleeper",
        words: "slept",
    },
    Plant {
        program: "chain",
        kind: "cpu",
        task: "source",
        words: "crunch",
    },
    Plant {
        program: "writes",
        kind: "syscalls",
        task: "planted",
        words: "write of 1 B each, mostly on",
    },
    Plant {
        program: "lookups",
        kind: "syscalls",
        task: "planted",
        words: "of which 30,00",
    },
    Plant {
        program: "serial",
        kind: "serial",
        task: "link",
        words: "ran alone",
    },
    Plant {
        program: "forks",
        kind: "child",
        task: "planted",
        words: "short-lived processes",
    },
    Plant {
        program: "crowded",
        kind: "runqueue",
        task: "job",
        words: "for a CPU",
    },
];

#[track_caller]
fn planted_finding<'a>(findings: &'a Value, plant: &Plant) -> &'a Value {
    let is_planted =
        |finding: &&Value| finding["kind"] == plant.kind && finding["name"] == plant.task;
    let found = findings.as_array().unwrap().iter().find(is_planted);
    found.unwrap_or_else(|| {
        panic!(
            "the cause planted in {} is not among {findings}",
            plant.program
        )
    })
}

/// What the recording says that it added to a flood of calls. The program's own clock counts that, and findings must not.
/// The answers benchmark checks the figure itself, against a run that is not recorded.
fn recording_cost_ns(lab: &Lab, plant: &Plant) -> i64 {
    let (calls, fact) = match plant.program {
        "writes" => (40_000, " call_cost_ns"),
        "lookups" => (30_000, " path_call_cost_ns"),
        _ => return 0,
    };
    let info = agent!["info", lab.path("trace.twl")].text();
    let (_, after) = info.split_once(fact).unwrap();
    let each_ns: i64 = after.split_whitespace().next().unwrap().parse().unwrap();
    calls * each_ns
}

/// A program has two large costs: the planted one, and waiting for a CPU, which depends on the machine's other work.
/// It measures both. The findings must give both at those costs, and nothing else may rank above the planted one.
fn check_plant(lab: &Lab, plant: &Plant) {
    let theft = Theft::watch();
    let output = lab
        .record(&format!("-- ./planted {}", plant.program))
        .output()
        .unwrap();
    let stolen_ns = theft.most_ns();
    let truth = String::from_utf8(output.stdout).unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{said}");

    let of_whole_run = lab.table("why");
    let summary = planted_finding(&of_whole_run, plant)["summary"]
        .as_str()
        .unwrap();
    assert!(
        summary.contains(plant.words) && said.contains(summary),
        "{}: {summary} and {said}",
        plant.program
    );

    // The program cannot measure its own start and exit, so they are left out.
    let [begin, end] = ["begin_ns", "end_ns"].map(|name| format!("{}ns", reported(&truth, name)));
    let table = agent!["why", lab.path("trace.twl"), "--begin", begin, "--end", end].json();
    let findings = table.as_array().unwrap();
    let context = format!(
        "{} measured {truth} and the findings are {table}",
        plant.program
    );

    let queued_ns = reported(&truth, "queued_ns");
    let planted_ns = if plant.kind == "runqueue" {
        queued_ns
    } else {
        reported(&truth, "planted_ns")
    };
    let margin_ns = planted_ns * 15 / 100 + stolen_ns;
    let planted = planted_finding(&table, plant);
    let own_ns = planted_ns - recording_cost_ns(lab, plant).min(planted_ns / 10 * 9);
    assert_between(
        int(&planted["cost_ns"]),
        own_ns - margin_ns,
        own_ns + margin_ns,
        &context,
    );

    // A wait that is too small to matter is no finding.
    let queueing = findings
        .iter()
        .find(|finding| finding["kind"] == "runqueue");
    let found_queued_ns = queueing.map_or(0, |finding| int(&finding["cost_ns"]));
    assert_between(
        found_queued_ns,
        queued_ns - margin_ns,
        queued_ns + margin_ns,
        &context,
    );

    assert!(
        findings.is_sorted_by_key(|finding| -int(&finding["cost_ns"])),
        "{context}"
    );
    let mut above_planted = findings.iter().take_while(|&finding| finding != planted);
    assert!(
        above_planted.all(|finding| Some(finding) == queueing),
        "{context}"
    );
}

#[test]
fn the_findings_are_the_planted_cause_and_the_wait_for_a_cpu_at_their_measured_costs() {
    let Some(lab) = Lab::new("perf").map(Lab::with_planted) else {
        return;
    };
    for plant in &PLANTS {
        check_plant(&lab, plant);
    }
}

/// One lab for each kind of evidence that a path is made from: wakeups, switches alone, and polls.
fn labs_with_paths() -> impl Iterator<Item = Lab> {
    [
        Lab::new("perf"),
        Lab::unprivileged("perf-user"),
        Lab::unprivileged("ptrace"),
    ]
    .into_iter()
    .flatten()
}

/// Each is a script, with the task and the kind of its cause. In each, the process that ends last only waits.
const INDIRECT_CAUSES: [(&str, &str, &str); 2] = [
    ("./planted sleep | cat", "planted", "sleep"),
    // The first job holds the lock before the second starts, and until its own child has ended.
    (
        "mkfifo held; flock lock sh -c 'echo > held; exec ./planted sleep' & read line < held; flock lock true",
        "flock",
        "lock",
    ),
];

#[test]
fn the_path_crosses_a_pipe_and_a_file_lock_with_or_without_wakeups() {
    ahead_of_other_work(|| {
        let labs = [Lab::new("perf"), Lab::unprivileged("perf-user")];
        for lab in labs.into_iter().flatten().map(Lab::with_planted) {
            for (script, task, kind) in INDIRECT_CAUSES {
                fs::write(lab.path("script"), script).unwrap();
                lab.record("-- sh script").text();

                let findings = lab.table("why");
                let is_cause = |finding: &Value| finding["kind"] == kind && finding["name"] == task;
                let has_cause = findings.as_array().unwrap().iter().any(is_cause);
                assert!(has_cause, "{} gave {findings} for {script}", lab.backend);
            }
        }
    });
}

fn critical_path(lab: &Lab) -> Vec<Value> {
    agent!["why", "--path", lab.path("trace.twl")]
        .json()
        .as_array()
        .unwrap()
        .clone()
}

fn time_on_path_ns(path: &[Value], task: &str) -> i64 {
    path.iter()
        .filter(|segment| segment["name"] == task)
        .map(|segment| int(&segment["dur_ns"]))
        .sum()
}

/// Prints how much longer than its sleep it took.
const KILLS_ITS_JOB: &str = r#"
sha256sum /dev/zero &
begin_us=${EPOCHREALTIME/[.,]/}
sleep 0.5
kill $!
wait
echo "extra_us=$((${EPOCHREALTIME/[.,]/} - begin_us - 500000))"
"#;

#[test]
fn a_busy_job_that_the_script_kills_is_not_on_the_path() {
    ahead_of_other_work(|| {
        for lab in labs_with_paths() {
            fs::write(lab.path("script"), KILLS_ITS_JOB).unwrap();
            let truth = lab.record("-- bash script").text();

            let path = critical_path(&lab);
            let context = format!("{} gave {path:?} for {truth}", lab.backend);
            let slept_ns = time_on_path_ns(&path, "sleep");
            if reported(&truth, "extra_us") >= 50_000 {
                // The manual leaves a job on the path if it takes 50 ms to die, as it can on a very busy machine.
                assert!(
                    slept_ns + time_on_path_ns(&path, "sha256sum") >= 250 * MS,
                    "{context}"
                );
            } else if lab.backend == "ptrace" {
                // The end of the shell's wait is placed by a poll, and so can cut the sleep short.
                assert!(slept_ns >= 250 * MS, "{context}");
            } else {
                assert!(slept_ns >= 500 * MS, "{context}");
            }
        }
    });
}

/// `generator` and `manual` are copies of `planted`. Each outlasts the steps whose `.done` files it is given.
const MAKEFILE: &str = "\
app: main.o table.o docs
\t$(CC) -o app main.o table.o
%.o: %.c
\t$(CC) -c $<
\ttouch $*.done
table.c:
\t./generator step $(GENERATOR_OUTLASTS)
\techo 'int table;' > table.c
docs:
\t./manual step $(MANUAL_OUTLASTS)
\ttouch docs.done
";

/// Records a build whose slow step is `chain[0]`, and checks that the path goes through the steps of `chain`.
fn check_path_of_build(lab: &Lab, variable: &str, chain: &[&str]) {
    fs::write(lab.path("Makefile"), MAKEFILE).unwrap();
    lab.shell("rm -f app *.o *.done table.c; echo 'int main(void) { return 0; }' > main.c")
        .text();
    lab.shell("cp planted generator; cp planted manual").text();
    let truth = lab.record(&format!("-- make -s -j3 {variable}")).text();

    let path = critical_path(lab);
    let tasks = lab.table("tasks");
    let shown = agent!["why", "--path", lab.path("trace.twl")].text();
    let context = format!("{} gave {shown} for {truth}", lab.backend);
    // Until the slow step begins, `make` waits for each of the others to start, which puts them on the path.
    let slow_step = row(&tasks, json!({"name": chain[0]}));
    let from_slow_step = path
        .iter()
        .filter(|segment| int(&segment["end_ns"]) > int(&slow_step["start_ns"]));
    let mut steps: Vec<&Value> = from_slow_step
        .map(|segment| row(&tasks, json!({"tid": segment["tid"]})))
        .collect();
    steps.retain(|task| {
        ["generator", "manual", "cc1", "as", "ld"].contains(&task["name"].as_str().unwrap())
    });
    steps.dedup();
    let names: Vec<&str> = steps
        .iter()
        .map(|task| task["name"].as_str().unwrap())
        .collect();
    let slow_step_ns = time_on_path_ns(&path, chain[0]);
    if lab.backend == "ptrace" {
        // Its waits are placed by polls, so the path can lack what is shorter than the time between two of them.
        let of_chain: Vec<&str> = chain
            .iter()
            .copied()
            .filter(|name| names.contains(name))
            .collect();
        assert_eq!(names, of_chain, "{context}");
        assert!(slow_step_ns >= reported(&truth, "step_ns") / 2, "{context}");
    } else {
        assert_eq!(names, chain, "{context}");
        assert!(slow_step_ns >= reported(&truth, "step_ns"), "{context}");
    }
    for compiler in steps.iter().filter(|task| task["name"] == "cc1") {
        assert!(
            compiler["cmdline"].as_str().unwrap().contains("table.c"),
            "{}: {compiler}",
            lab.backend
        );
    }

    let make = row(&tasks, json!({"ppid": null}));
    let path_ns: i64 = path.iter().map(|segment| int(&segment["dur_ns"])).sum();
    assert_eq!(
        path_ns,
        int(&make["end_ns"]) - int(&make["start_ns"]),
        "{context}"
    );
}

#[test]
fn the_path_of_a_build_is_the_chain_of_steps_that_held_it_up() {
    ahead_of_other_work(|| {
        for lab in labs_with_paths().map(Lab::with_planted) {
            let slow_generator = "GENERATOR_OUTLASTS='main.done docs.done'";
            check_path_of_build(&lab, slow_generator, &["generator", "cc1", "as", "ld"]);

            let slow_manual = "MANUAL_OUTLASTS='main.done table.done'";
            check_path_of_build(&lab, slow_manual, &["manual", "ld"]);
        }
    });
}

/// A recording of `./planted steady` or `regressed`, and the least and the most that its `poll` call can have taken.
struct Upload {
    file: PathBuf,
    least_ns: i64,
    most_ns: i64,
}

fn record_upload(lab: &Lab, file: &str, program: &str) -> Upload {
    let truth = lab
        .record(&format!("-o {file} -- ./planted {program}"))
        .text();
    Upload {
        file: lab.path(file),
        least_ns: reported(&truth, "timeout_ns"),
        most_ns: reported(&truth, "polled_ns"),
    }
}

#[test]
fn a_second_run_passes_the_gate_and_a_planted_regression_fails_it_as_the_first_row() {
    let Some(lab) = Lab::new("perf").map(Lab::with_planted) else {
        return;
    };
    ahead_of_other_work(|| {
        let first = record_upload(&lab, "first.twl", "steady");
        let second = record_upload(&lab, "second.twl", "steady");
        let slow = record_upload(&lab, "slow.twl", "regressed");

        // The gate is just above the most by which the two steady runs can differ.
        let noise_percent = (second.most_ns * 100 / first.least_ns - 100).max(0) + 1;
        let gate = format!("poll={noise_percent}%");
        agent!["diff", first.file, second.file, "--fail-over", gate].text();
        agent!["diff", first.file, slow.file, "--fail-over", gate].failure(3);

        // The step and the call that it waits in grow by the same time, so either may come first.
        let changes = agent!["diff", first.file, slow.file].json();
        assert!(
            changes[0]["name"] == "planted > upload" || changes[0]["name"] == "poll",
            "{}",
            changes[0]
        );
        let call = row(&changes, json!({"name": "poll", "metric": "total_ns"}));
        assert_between(
            int(&call["change"]),
            slow.least_ns - first.most_ns,
            slow.most_ns - first.least_ns,
            call,
        );
    });
}
