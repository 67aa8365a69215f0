//! Exports that other programs have filtered, added to or joined before we read them again.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{convert, fixtures};
use crate::agent;
use crate::support::{Run, Sandbox, assert_has, read_json, row};

/// The JSON export of the fixtures, after `edit` has changed its events. The events come last, as they do once a
/// program has sorted the members.
fn edited(sandbox: &Sandbox, edit: impl FnOnce(&mut Vec<Value>)) -> PathBuf {
    let mut json = read_json(convert(sandbox, &fixtures(), "trace.json"));
    edit(json["traceEvents"].as_array_mut().unwrap());
    json.as_object_mut().unwrap().sort_keys();
    sandbox.write("edited.json", json.to_string())
}

#[test]
fn events_that_were_dropped_renamed_or_added_are_read_as_they_now_are() {
    let sandbox = Sandbox::new();
    let file = edited(&sandbox, |events| {
        events.retain(|event| event["name"] != "draw");
        for event in events.iter_mut().filter(|event| event["name"] == "frame") {
            event["name"] = json!("tick");
        }
        events.push(
            json!({"ph": "X", "name": "mine", "pid": 10, "tid": 10, "ts": 1_003_000, "dur": 500}),
        );
    });

    let slices = agent!["slices", file, "--strict"].json();
    let tick = json!({"total_ns": 6_000_000, "self_ns": 5_500_000});
    assert_has(row(&slices, json!({"name": "tick"})), &tick, "tick");
    assert!(!slices.to_string().contains("draw"));
    let original = agent!["info"].args(fixtures()).json();
    let info = agent!["info", file].json();
    for key in ["threads", "switches", "samples"] {
        assert_eq!(info[key], original[key], "{key}");
    }
}

#[test]
fn without_its_metadata_events_an_export_is_read_as_other_tools_read_it() {
    let sandbox = Sandbox::new();
    let file = edited(&sandbox, |events| events.retain(|event| event["ph"] != "M"));

    let info = json!({"slices": 7 + 2, "samples": 3, "flows": 1});
    assert_has(&agent!["info", file, "--strict"].json(), &info, "info");
    let tasks = agent!["tasks", file].json();
    assert_eq!(row(&tasks, json!({"tid": 11}))["blocked_ns"], 900_000);
}

#[test]
fn a_damaged_annex_is_reported() {
    let sandbox = Sandbox::new();
    let file = edited(&sandbox, |events| {
        events.retain(|event| event["args"].get("task").is_none());
    });

    let errors = agent!["info", file, "--strict"].failure(1);
    assert!(errors.contains("skipped a damaged part"), "{errors}");
}

#[test]
fn two_exports_that_are_joined_end_to_end_make_one_trace() {
    let sandbox = Sandbox::new();
    for name in ["trace.json", "trace.pftrace"] {
        let parts =
            fixtures().map(|input| std::fs::read(convert(&sandbox, &[input], name)).unwrap());
        let joined = sandbox.write("joined", parts.concat());

        assert_eq!(
            agent!["tasks", joined, "--strict"].json(),
            agent!["tasks"].args(fixtures()).json(),
            "{name}"
        );
    }
}
