//! Perfetto's own engine reads our JSON and protobuf.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{SLICES_NS, SYSCALLS_NS, convert, fixtures};
use crate::support::{Run, Sandbox, reference};

/// Each question is an SQL expression that gives one value.
fn ask_perfetto(file: &Path, questions: &[&str]) -> Vec<Value> {
    let statements = questions
        .iter()
        .map(|question| format!("select ({question}) as answer"));
    let mut driver = Command::new("node");
    driver
        .arg(reference("peers/query.mjs"))
        .arg(file)
        .args(statements)
        .env("PEERS_HOME", env!("TEST_PEERS_HOME"));
    driver
        .text()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["answer"].clone())
        .collect()
}

#[test]
#[cfg_attr(
    not(all(has_peer_drivers, has_perfetto)),
    ignore = "needs ../shared/peers, then `tests/run install`"
)]
fn perfetto_finds_our_slices_counters_flows_and_states() {
    let state = |tid, state| {
        format!(
            "select sum(dur) from thread_state join thread using (utid) where tid = {tid} and state = '{state}' and dur > 0"
        )
    };
    let checks = [
        ("select count(*) from slice where dur > 0", json!(7 + 2)),
        ("select sum(dur) from slice", json!(SLICES_NS + SYSCALLS_NS)),
        ("select count(*) from slice where dur = 0", json!(1)),
        (
            "select cast(sum(value) * 10 as int) from counter",
            json!(105),
        ),
        ("select count(*) from flow", json!(1)),
        (
            "select count(*) from args where string_value = 'a<b>.png'",
            json!(1),
        ),
        (
            "select count(*) from stats where value > 0 and severity != 'info'",
            json!(0),
        ),
        // The engine reads the times of ftrace text as doubles, which can be a nanosecond off.
        (
            &format!("(({}) + 500) / 1000", state(10, "Running")),
            json!(1600 + 500 + 2000),
        ),
        (&format!("(({}) + 500) / 1000", state(11, "D")), json!(900)),
    ];
    let (questions, expected): (Vec<_>, Vec<_>) = checks.into_iter().unzip();
    let sandbox = Sandbox::new();

    for name in ["trace.json", "trace.pftrace"] {
        let export = convert(&sandbox, &fixtures(), name);
        assert_eq!(ask_perfetto(&export, &questions), expected, "{name}");
    }
}
