//! Counts are exact, and times are within 3% of what the workload itself measured in the same run.

use serde_json::{Value, json};

use super::lab::{Lab, MS, assert_between, int, reported, wait_until};
use super::machine::{Theft, skip};
use crate::agent;
use crate::support::{Run, assert_has, row};

const STATES: [&str; 5] = [
    "running_ns",
    "runnable_ns",
    "sleeping_ns",
    "blocked_ns",
    "unsplit_ns",
];

fn check_known(lab: &Lab, script: &str) {
    let theft = Theft::watch();
    let truth = lab.shell(script).text();
    let stolen_ns = theft.most_ns();

    let tasks = lab.table("tasks");
    let task = row(
        &tasks,
        json!({"name": "workload", "cmdline": "./workload known", "exit_status": 0}),
    );
    let context = format!("{} gave {task} for {truth}", lab.backend);

    let running_ns = reported(&truth, "running_ns");
    assert_between(
        int(&task["running_ns"]),
        running_ns * 97 / 100,
        running_ns * 103 / 100 + stolen_ns,
        &context,
    );

    // Without wakeups, a sleep is found by polls. The kernel counts a wait for a CPU only once it is over, so a poll
    // can take such a wait for sleep, and the polls are late by the recorder's own waits. A quiet machine has neither.
    let slept_ns = reported(&truth, "slept_ns");
    let queued_ns = reported(&truth, "queued_ns");
    let blur_ns = if lab.backend == "perf" {
        0
    } else {
        queued_ns + reported(&truth, "parent_queued_ns")
    };
    let least_ns = slept_ns * 97 / 100 - blur_ns.min(slept_ns / 2) - stolen_ns;
    let most_ns = slept_ns * 103 / 100 + blur_ns + stolen_ns;
    assert_between(int(&task["sleeping_ns"]), least_ns, most_ns, &context);

    // The workload cannot measure its waits before `main` and after it, so there is only a least.
    assert!(
        int(&task["runnable_ns"]) >= queued_ns * 97 / 100 - stolen_ns,
        "{context}"
    );

    let unaccounted_ns = int(&task["end_ns"])
        - int(&task["start_ns"])
        - STATES.iter().map(|state| int(&task[state])).sum::<i64>();
    assert!(
        unaccounted_ns.abs() < MS,
        "{}: {unaccounted_ns} ns are in no state of {task}",
        lab.backend
    );
    if lab.backend == "perf" {
        assert_eq!(lab.calls("getppid"), 10_000);
        assert_eq!(lab.calls("execve"), 1);
        assert_eq!(task["unsplit_ns"], 0);
    } else {
        assert_eq!(task["syscalls"], Value::Null);
    }
    assert_has(
        &lab.table("info"),
        &json!({"threads": 1, "lost": 0}),
        lab.backend,
    );
}

fn check_children(lab: &Lab, script: &str) {
    lab.shell(script).text();

    let tasks = lab.table("tasks");
    let parent = row(&tasks, json!({"cmdline": "./workload children 50"}));
    assert_eq!(tasks.as_array().unwrap().len(), 51, "{}", lab.backend);
    for number in 0..50 {
        let child = row(
            &tasks,
            json!({"cmdline": format!("workload exit {number}")}),
        );
        assert_has(
            child,
            &json!({"name": "workload", "ppid": parent["pid"], "exit_status": number}),
            lab.backend,
        );
        assert!(
            int(&child["prio"]) > 0 && child["sum_exec_runtime_ns"].is_i64(),
            "{}: {child}",
            lab.backend
        );
        assert!(
            int(&child["running_ns"]) > 0 && int(&child["minor_faults"]) > 0,
            "{}: {child}",
            lab.backend
        );
    }
}

#[test]
fn running_and_sleeping_are_right_on_every_back_end() {
    for lab in Lab::all() {
        check_known(&lab, "$RECORD -- ./workload known");
    }
}

#[test]
fn every_short_lived_child_has_its_command_line_and_status() {
    for lab in Lab::all().filter_map(Lab::thorough) {
        check_children(&lab, "$RECORD -- ./workload children 50");
    }
}

#[test]
fn a_pid_namespace_gives_the_same_answers_with_its_own_ids() {
    const CONTAINED: &str = "unshare --pid --fork --mount-proc";
    for lab in ["perf", "perf-user", "ptrace", "procfs"]
        .into_iter()
        .filter_map(Lab::new)
    {
        if !lab
            .shell(&format!("{CONTAINED} true"))
            .output()
            .unwrap()
            .status
            .success()
        {
            return skip("no pid namespace can be made here");
        }
        check_known(&lab, &format!("{CONTAINED} $RECORD -- ./workload known"));
        // The recorder is the namespace's first process, and starts one helper before the command.
        assert_eq!(lab.rows("tasks")[0]["pid"], 3);
        if let Some(lab) = lab.thorough() {
            check_children(
                &lab,
                &format!("{CONTAINED} $RECORD -- ./workload children 50"),
            );
        }
    }
}

#[test]
fn polling_says_how_much_it_missed() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    lab.record("-- ./workload children 200").text();

    assert!(
        lab.table("info")["warnings"][0]
            .as_str()
            .unwrap()
            .contains("polling missed")
    );
}

#[test]
fn a_parent_is_woken_by_its_child() {
    let Some(lab) = Lab::new("perf") else { return };
    lab.record("-- ./workload faults").text();

    let tasks = lab.table("tasks");
    let events = lab.rows("events");
    let [parent, child] =
        ["parent", "child"].map(|name| &row(&tasks, json!({"name": name}))["tid"]);
    assert!(
        events
            .iter()
            .any(|event| event["tid"] == *parent && event["fields"]["waker_tid"] == *child)
    );
}

#[test]
fn memory_and_faults_are_counted_for_each_process() {
    for lab in Lab::one_of_each() {
        let touched_bytes = 5000 * 4096;
        let (mut recorder, pid) = lab.start("exec $RECORD -- ./workload faults-then-ticks");
        // Memory is polled, so the workload keeps its pages until a poll has come.
        wait_until("a poll finds the memory", || {
            let counters = agent!["counters", recorder.unnamed_journal()].json();
            let mut of_parent = counters
                .as_array()
                .unwrap()
                .iter()
                .filter(|counter| counter["pid"] == pid);
            let resident = of_parent.find(|counter| counter["name"] == "resident memory");
            resident.and_then(|resident| resident["max"].as_f64())
                >= Some(touched_bytes as f64 * 0.98)
        });
        std::fs::write(lab.path("stop"), "").unwrap();
        assert_eq!(recorder.status(), Some(0));

        let tasks = lab.table("tasks");
        let parent = row(&tasks, json!({"name": "parent"}));
        assert!(
            (5000..5300).contains(&int(&parent["minor_faults"])),
            "{}: {parent}",
            lab.backend
        );
        assert!(
            lab.backend == "procfs" || int(&parent["peak_rss_bytes"]) >= touched_bytes * 98 / 100,
            "{parent}"
        );
    }
}

#[test]
fn an_exec_from_a_second_thread_carries_on_as_the_same_process() {
    for lab in Lab::one_of_each().filter_map(Lab::thorough) {
        lab.record("-- ./workload exec-from-thread").failure(9);

        row(
            &lab.table("tasks"),
            json!({"cmdline": "workload exit 9", "exit_status": 9}),
        );
        assert_has(
            &lab.table("info"),
            &json!({"processes": 1, "warnings": []}),
            lab.backend,
        );
    }
}

#[test]
fn a_long_command_line_is_whole_and_the_environment_is_absent() {
    for lab in Lab::one_of_each().filter_map(Lab::thorough) {
        let word = "w".repeat(20_000);
        lab.record(&format!("-- sh -c './workload exit 0 {word} end; true'"))
            .env("TOKEN", "hunter2")
            .text();

        row(
            &lab.table("tasks"),
            json!({"cmdline": format!("./workload exit 0 {word} end")}),
        );
        assert!(
            !["tasks", "events", "info"]
                .iter()
                .any(|name| lab.table(name).to_string().contains("hunter2"))
        );
    }
}

#[test]
fn a_programs_peak_is_its_own_and_not_that_of_the_one_before_exec() {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release
        .split(['.', '-'])
        .map_while(|number| number.parse().ok())
        .collect();
    for lab in Lab::one_of_each().filter_map(Lab::thorough) {
        lab.record("-- ./workload shrink").text();

        let peak = lab.table("tasks")[0]["peak_rss_bytes"].as_i64();
        let may_be_unknown = lab.backend == "perf" && version < vec![6, 16];
        assert!(
            peak.map_or(may_be_unknown, |bytes| (1800..4000)
                .contains(&(bytes / 4096))),
            "{}: {peak:?}",
            lab.backend
        );
    }
}

#[test]
fn what_a_back_end_cannot_see_is_not_counted_as_none() {
    for lab in Lab::one_of_each() {
        lab.record("-- ./workload exit 0").text();

        let info = lab.table("info");
        assert_eq!(info["syscalls"].is_null(), lab.backend != "perf", "{info}");
        assert_eq!(
            info["switches"].is_null(),
            !lab.backend.starts_with("perf"),
            "{info}"
        );
    }
}

#[test]
fn exports_of_a_recording_read_back_with_its_switches_and_threads() {
    let Some(lab) = Lab::new("perf") else { return };
    lab.record("-F 0 -- ./workload children 20").text();

    let info = lab.table("info");
    for export in ["back.json", "back.pftrace"].map(|name| lab.path(name)) {
        agent!["convert", lab.path("trace.twl"), "-o", export].text();
        assert_has(
            &agent!["info", export].json(),
            &json!({"switches": info["switches"], "threads": 21}),
            &export,
        );
    }
}
