//! What earlier releases stored opens whole. `tests/samples/make` shows what the samples hold.

use std::path::Path;

use serde_json::json;

use crate::agent;
use crate::support::{Run, assert_has, row};

const MS: i64 = 1_000_000;

#[test]
fn frozen_traces_and_reports_give_all_that_they_were_made_with() {
    for name in ["v1.twl", "v1.html"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("../tests/samples")
            .join(name);
        let check = |table: &_, wanted, expected| assert_has(row(table, wanted), &expected, name);

        let counts = json!({"start_ns": 10_000 * MS, "end_ns": 11_000 * MS, "syscalls": 2, "switches": 4, "counter_samples": 2,
            "instants": 1, "flows": 1, "samples": 70, "lost": 7});
        assert_has(&agent!["info", path].json(), &counts, name);

        let slices = agent!["slices", path].json();
        check(
            &slices,
            json!({"name": "tick"}),
            json!({"count": 500_000, "total_ns": 500 * MS}),
        );
        check(
            &slices,
            json!({"name": "frame"}),
            json!({"total_ns": 40_000, "self_ns": 25_000}),
        );
        check(
            &slices,
            json!({"name": "request"}),
            json!({"total_ns": 300_000}),
        );
        check(
            &slices,
            json!({"name": "exit"}),
            json!({"count": 0, "unfinished": 1}),
        );
        // A range is worked out from the rows, where the whole comes from a stored answer.
        let late = agent!["slices", path, "--begin", "10.1"].json();
        check(
            &late,
            json!({"name": "tick"}),
            json!({"count": 450_000, "total_ns": 450 * MS}),
        );

        let states = json!({"name": "writer", "running_ns": 500 * MS, "blocked_ns": 400 * MS, "runnable_ns": 100 * MS, "wakeups": 1});
        let tasks = agent!["tasks", path].json();
        check(&tasks, json!({"tid": 11}), states);
        check(
            &tasks,
            json!({"name": "main"}),
            json!({"slices": 2, "syscalls": null}),
        );
        check(
            &agent!["syscalls", path].json(),
            json!({"name": "openat"}),
            json!({"errors": 1, "total_ns": 2 * MS}),
        );
        check(
            &agent!["counters", path].json(),
            json!({"name": "depth"}),
            json!({"min": 0.5, "max": 3}),
        );
        check(
            &agent!["stacks", path].json(),
            json!({"name": "parse"}),
            json!({"self_samples": 0, "total_samples": 30}),
        );
        let events = agent!["events", path, "--end", "10.00001"].json();
        assert_eq!(
            row(&events, json!({"name": "frame"}))["fields"]["target"],
            json!({"surface": "hüd"}),
            "{name}"
        );
    }
}
