//! Perfetto's own engine reads our JSON and protobuf.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{SLICES_NS, SYSCALLS_NS, convert, fixtures};
use crate::support::{Run, Sandbox, reference};

/// Each is one value. `tests/run` installs the engine.
fn ask_perfetto(file: &Path, questions: &[&str]) -> Option<Vec<Value>> {
    let driver = reference("peers/query.mjs")?;
    if std::env::var_os("PEERS_HOME").is_none() {
        let _ = writeln!(std::io::stderr(), "skipped: PEERS_HOME does not name Perfetto's engine");
        return None;
    }
    let statements = questions.iter().map(|question| format!("select ({question}) as answer"));
    let answers = Command::new("node").arg(driver).arg(file).args(statements).text();
    Some(answers.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["answer"].clone()).collect())
}

#[test]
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
        ("select cast(sum(value) * 10 as int) from counter", json!(105)),
        ("select count(*) from flow", json!(1)),
        ("select count(*) from args where string_value = 'a<b>.png'", json!(1)),
        ("select count(*) from stats where value > 0 and severity != 'info'", json!(0)),
        // The engine reads the times of ftrace text as doubles, which can be a nanosecond off.
        (&format!("(({}) + 500) / 1000", state(10, "Running")), json!(1600 + 500 + 2000)),
        (&format!("(({}) + 500) / 1000", state(11, "D")), json!(900)),
    ];
    let (sandbox, (questions, expected)): (_, (Vec<_>, Vec<_>)) = (Sandbox::new(), checks.into_iter().unzip());

    for name in ["trace.json", "trace.pftrace"] {
        let Some(answers) = ask_perfetto(&convert(&sandbox, &fixtures(), name), &questions) else { return };
        assert_eq!(answers, expected, "{name}");
    }
}
