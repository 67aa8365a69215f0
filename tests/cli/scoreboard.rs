//! Scheduler statistics: this kernel's own, and the corpus's log folders and bpftrace maps.

use std::path::Path;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, entries, read_json, row};

/// Checks that `input` has exactly the expected tasks.
fn assert_tasks(input: &Path, expected: impl IntoIterator<Item = Value>) {
    let tasks = agent!["tasks", input, "--strict"].json();
    let expected: Vec<Value> = expected.into_iter().collect();
    assert!(!expected.is_empty(), "no task is expected of {input:?}");
    assert_eq!(tasks.as_array().unwrap().len(), expected.len(), "{input:?}");

    for mut task in expected {
        // The corpus has one column that we lack, and another name for one of ours.
        let members = task.as_object_mut().unwrap();
        members.remove("seen_in");
        if let Some(iowait_ns) = members.remove("iowait_ns") {
            members.insert("iowait_sum_ns".to_owned(), iowait_ns);
        }
        assert_has(row(&tasks, json!({"tid": task["tid"]})), &task, input);
    }
}

fn listed(value: &Value) -> Vec<Value> {
    value.as_array().unwrap().clone()
}

#[test]
#[cfg_attr(not(has_proc_sched), ignore = "needs a kernel with /proc/self/sched")]
fn this_kernels_own_dump_is_read_whole() {
    let text = std::fs::read_to_string("/proc/self/sched").unwrap();
    let line = text
        .lines()
        .find(|line| line.starts_with("se.sum_exec_runtime"))
        .unwrap();
    let running_ns: u64 = line
        .rsplit(' ')
        .next()
        .unwrap()
        .replace('.', "")
        .parse()
        .unwrap();

    assert_tasks(
        &Sandbox::new().write("sched", &text),
        [json!({"tid": std::process::id(), "running_ns": running_ns})],
    );
}

#[test]
fn logdir_gets_a_file_for_each_exited_thread_and_its_field_table_is_not_run() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "pertask.bpftrace.output",
        "@comm[7]: a b\n@nr_migrations[7]: 0\n@sum_exec_runtime[7]: 2500000\n",
    );
    sandbox.write(
        "taskstat_fields.py",
        "raise SystemExit(1)\nstats_map = {\n\"nr_migrations\":\"moves\",\n}\n",
    );

    let tasks = agent!["tasks", "-d", sandbox.path("")].json();
    assert_has(
        &tasks[0],
        &json!({"tid": 7, "name": "a b", "running_ns": 2_500_000}),
        "the table",
    );
    let lines = [
        ("moves", "0"),
        ("se.sum_exec_runtime", "2.5"),
        ("avg_per_cpu", "-1"),
    ];
    let lines = lines
        .map(|(label, value)| format!("{label:47}:{value:>21}\n"))
        .concat();
    let written = std::fs::read_to_string(sandbox.path("taskstat-workload/7")).unwrap();
    assert_eq!(written, format!("a b 7\n{}\n{lines}", "-".repeat(67)));
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_real_folder_and_dumps_give_their_expected_values() {
    for name in [
        "guest/scoreboard",
        "linux/proc/worker.sched",
        "linux/proc/all-threads.sched",
    ] {
        let input = corpus(name);
        let expected = read_json(format!("{}.expected.json", input.display()));
        assert_tasks(&input, listed(&expected["tasks"]));
        for mut cpu in expected.get("cpus").map(listed).unwrap_or_default() {
            let balances = cpu.as_object_mut().unwrap().remove("domain0").unwrap();
            cpu["elapsed_ns"] = json!(
                expected["jiffies"].as_u64().unwrap() * 1_000_000_000
                    / expected["hz"].as_u64().unwrap()
            );
            assert_has(
                row(&agent!["sched", input].json(), json!({"cpu": cpu["cpu"]})),
                &cpu,
                name,
            );
            let domains = agent![
                "sched",
                input,
                "--by",
                "domain",
                "--cpus",
                cpu["cpu"].to_string()
            ]
            .json();
            let counts = json!({"idle_count": balances[0], "idle_balanced": balances[1], "idle_failed": balances[2]});
            assert_has(row(&domains, json!({"domain": "MC"})), &counts, name);
        }
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_originals_folders_give_the_exact_totals_and_the_originals_files() {
    for run in ["run-a", "run-b"] {
        let folder = corpus(&format!("upstream/sched-scoreboard/{run}"));
        let mut exact = csv::Reader::from_path(folder.with_extension("tasks-exact.csv")).unwrap();
        let header = exact.headers().unwrap().clone();
        let value = |text: &str| {
            text.parse::<i64>().map_or_else(
                |_| json!(Some(text).filter(|text| !text.is_empty())),
                Value::from,
            )
        };
        let task = |record: csv::StringRecord| {
            header
                .iter()
                .zip(record.iter().map(value))
                .collect::<Value>()
        };
        assert_tasks(&folder, exact.records().map(|record| task(record.unwrap())));

        let sandbox = Sandbox::new();
        for name in ["pertask.bpftrace.output", "taskstat_fields.py"] {
            sandbox.write(name, std::fs::read(folder.join(name)).unwrap());
        }
        agent!["tasks", "--logdir", sandbox.path("")].text();
        let texts = |folder: &Path| {
            entries(folder)
                .into_iter()
                .map(|path| std::fs::read_to_string(path).unwrap())
        };
        let mended =
            texts(&folder.join("taskstat-workload")).map(|text| text.replace("-1e-06", "    -1"));
        assert_eq!(
            texts(&sandbox.path("taskstat-workload")).collect::<Vec<_>>(),
            mended.collect::<Vec<_>>()
        );
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_mean_of_the_cpus_is_that_of_the_originals_summary_before_it_drops_the_fraction() {
    let folder = corpus("upstream/sched-scoreboard/run-a");
    let summary = std::fs::read_to_string(folder.join("schedstat-summary")).unwrap();
    let first = |label: &str| -> f64 {
        let line = summary
            .lines()
            .find(|line| line.starts_with(label))
            .unwrap();
        line.rsplit(':')
            .next()
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap()
    };

    let [cpus, domains] =
        ["cpu", "domain"].map(|by| agent!["sched", folder, "--mean", "--by", by].json());
    for (mean, label) in [
        (&cpus[0]["schedule_calls"], "schedule called"),
        (
            &cpus[0]["local_wakeups"],
            "try_to_wake_up was called to wake up the local",
        ),
        (&domains[0]["idle_count"], "load_balance count on cpu idle"),
        (&domains[0]["busy_gained"], "pull_task count on cpu busy"),
        (
            &domains[0]["newly_idle_failed"],
            "load_balance move task failed on cpu newly idle",
        ),
        (
            &domains[0]["active_pushed"],
            "active_load_balance successfully",
        ),
    ] {
        assert_eq!(mean.as_f64().unwrap().floor(), first(label), "{label}");
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn real_bpftrace_maps_add_up_to_their_expected_sums() {
    let input = corpus("guest/bpftrace-maps.txt");
    let expected = read_json(input.with_extension("txt.expected.json"));

    for (map, sum) in expected["sum_by_map"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(map, _)| !map.starts_with("off"))
    {
        let rows = listed(&agent!["maps", input, "--strict", "--map", map].json());
        let counts = rows
            .iter()
            .map(|row| row["count"].as_u64().or(row["value"].as_u64()));
        assert_eq!(counts.sum::<Option<u64>>(), sum.as_u64(), "{map}");
    }
    let stacks = ["off", "off_by_name"].map(|map| expected["sum_by_map"][map].as_u64().unwrap());
    assert_eq!(
        agent!["info", input].json()["samples"],
        stacks[0] + stacks[1]
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn wakers_migrations_and_cpus_of_a_real_trace_add_up_to_its_tasks() {
    let input = corpus("guest/system-v7.dat");
    let sum = |table: Value, column: &str| {
        listed(&table)
            .iter()
            .filter_map(|row| row[column].as_u64())
            .sum::<u64>()
    };

    for (by, column, of_tasks) in [
        ("waker", "wakeups", "wakeups"),
        ("migration", "migrations", "migrations"),
        ("cpu", "busy_ns", "running_ns"),
    ] {
        let expected = sum(agent!["tasks", input].json(), of_tasks);
        assert!(expected > 0);
        assert_eq!(
            sum(agent!["sched", input, "--by", by].json(), column),
            expected,
            "{by}"
        );
    }
}
