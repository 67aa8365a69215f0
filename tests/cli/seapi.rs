//! SEAPI recordings, DTrace text and Windows logs from the corpus, against the values that its README gives.

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, assert_has, corpus, entries, row};

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn a_recording_agrees_with_the_statistics_of_its_own_converter() {
    let folder = corpus("upstream/sea");
    let table = |command: &str| agent![command, folder.join("recording"), "--strict"].json();
    let slices = table("slices");
    for line in std::fs::read_to_string(folder.join("expected/stat.csv"))
        .unwrap()
        .lines()
        .skip(1)
    {
        let cells: Vec<_> = line.split(',').collect();
        let [min, max, total, count] =
            [2, 3, 5, 6].map(|index| cells[index].parse::<i64>().unwrap());
        let expected = json!({"min_ns": min, "max_ns": max, "total_ns": total, "count": count});
        assert_has(row(&slices, json!({"name": cells[1]})), &expected, line);
    }
    assert_has(
        &table("info"),
        &json!({"threads": 2, "slices": 13 + 3, "flows": 1}),
        "info",
    );
    assert_has(
        row(&table("counters"), json!({"name": "live bytes"})),
        &json!({"max": 1984, "last": 960}),
        "heap",
    );
    assert_eq!(
        ["decode", "frame"]
            .map(|name| row(&table("memory"), json!({"name": name}))["live_bytes"].clone()),
        [768, 192]
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn a_recording_moves_onto_the_clock_of_its_ftrace() {
    let folder = corpus("upstream/sea");
    let table = |command: &str| {
        agent![
            command,
            folder.join("recording"),
            folder.join("nop-0.ftrace")
        ]
        .json()
    };
    assert_eq!(
        row(&table("events"), json!({"name": "start"}))["ts_ns"],
        89_391_997_861_i64
    );
    assert_has(
        row(&table("tasks"), json!({"tid": 19233})),
        &json!({"running_ns": 4_030_000 + 6_910_000, "slices": 9}),
        "main",
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn perf_and_dtrace_text_give_their_stacks() {
    let folder = corpus("upstream/sea");
    let stacks = agent!["stacks", folder.join("perf-0.data.perf")].json();
    assert_eq!(
        ["leaf", "heavy", "light"]
            .map(|name| &row(&stacks, json!({"name": name}))["total_samples"]),
        [27, 20, 7]
    );

    let table = |command: &str| agent![command, folder.join("synthetic.dtrace")].json();
    assert_has(
        &table("info"),
        &json!({"switches": 3, "slices": 2, "samples": 1}),
        "info",
    );
    assert_has(
        row(&table("slices"), json!({"total_ns": 600_000})),
        &json!({"self_ns": 350_000}),
        "the outer call",
    );
    assert_eq!(table("stacks").as_array().unwrap().len(), 4);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn every_record_of_a_log_is_found_at_its_time() {
    let folder = corpus("upstream/etl");
    let logs: Vec<_> = entries(&folder)
        .into_iter()
        .filter(|path| {
            path.extension()
                .is_some_and(|kind| kind == "etl" || kind == "zip")
        })
        .collect();
    assert_eq!(logs.len(), 7);
    for log in logs {
        let stem = log
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .split('.')
            .next()
            .unwrap();
        let records = std::fs::read_to_string(folder.join(format!("{stem}.records.csv"))).unwrap();
        let mut expected: Vec<i64> = records
            .lines()
            .skip(1)
            .map(|line| line.rsplit(',').next().unwrap().parse().unwrap())
            .collect();
        expected.sort_unstable();
        let events = agent!["events", log, "--strict"].json();
        let ts_ns = |event: &Value| event["ts_ns"].as_i64().unwrap();
        let found: Vec<_> = events
            .as_array()
            .unwrap()
            .iter()
            .map(|event| ts_ns(event) - ts_ns(&events[0]))
            .collect();
        assert_eq!(found, expected, "{stem}");
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn logs_give_their_fields_and_their_schedule() {
    let folder = corpus("upstream/etl");
    let table = |command: &str, log: &str| agent![command, folder.join(log)].json();
    let events = table("events", "primitive-types.etl.zip");
    assert_eq!(events[0]["ts_ns"], 1_631_199_572_857_851_000_i64);
    assert_eq!(events[2]["name"], "solar_system/PrimitiveTypesTest");
    let expected = json!({"string_type": "Mercury", "boolean_type": false, "int16_type": -51, "uint64_type": 204});
    assert_has(&events[2]["fields"], &expected, "Mercury");

    let nested = table("events", "SelfDescribingSingleEvent.etl");
    assert_eq!(
        row(&nested, json!({"name": "MySource/TestEvent"}))["fields"],
        json!({"a": {"b": "Hello", "c": "World!"}})
    );
    for log in ["process_data_32_v2.etl", "process_data_32_v3.etl"] {
        let expected = json!({"ProcessId": 1776, "ParentId": 988, "ImageFileName": "notepad.exe"});
        assert_has(
            &row(&table("events", log), json!({"name": "Process/Start"}))["fields"],
            &expected,
            log,
        );
    }

    let tasks = table("tasks", "synthetic-sched.etl");
    for (tid, running_us, runnable_us) in [(1204, 9000, 2000), (1208, 5250, 750), (2404, 2000, 500)]
    {
        let expected = json!({"running_ns": running_us * 1000, "runnable_ns": runnable_us * 1000});
        assert_has(row(&tasks, json!({"tid": tid})), &expected, tid);
    }
    assert_has(
        &table("info", "synthetic-sched.etl"),
        &json!({"switches": 8, "samples": 3}),
        "info",
    );
}
