//! The conformance corpus, against what Babeltrace 2 reads from it.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::{column, rows};
use crate::agent;
use crate::support::{Run, assert_has, check_reports, corpus, entries, read_json};

fn check_set(set: &str, is_chosen: fn(&str) -> bool) {
    let folder = corpus(&format!("ctf/{set}"));
    let mut traces = entries(&folder);
    traces.retain(|path| path.is_dir() && is_chosen(path.file_name().unwrap().to_str().unwrap()));
    assert!(!traces.is_empty());
    for trace in traces {
        let expected = read_json(trace.with_extension("expected.json"));
        check_totals(&trace, &expected);
        check_values(&trace, &expected);
    }
}

/// Babeltrace goes through a double, which leaves 24 of this trace's times 1 ns too early.
fn slack_ns(trace: &Path) -> i64 {
    trace.ends_with("dpdk").into()
}

fn check_totals(trace: &Path, expected: &Value) {
    let fields = "ts_ns,fields.count,name";
    let csv = agent![
        "events",
        trace,
        "--all-messages",
        "--format=csv",
        "--no-header",
        "--fields",
        fields
    ]
    .text();
    let mut names = BTreeMap::<&str, u64>::new();
    let mut lost = BTreeMap::<&str, u64>::new();
    let mut sum = 0u64;
    for line in csv.lines() {
        let cells: Vec<&str> = line.split(',').collect();
        if cells[3] == "event" {
            *names.entry(cells[2]).or_default() += 1;
            sum = sum.wrapping_add(cells[0].parse().unwrap_or(0));
        } else {
            *lost.entry(cells[3]).or_default() += cells[1].parse().unwrap_or(0);
        }
    }
    let [events, packets] =
        ["discarded_events", "discarded_packets"].map(|kind| lost.get(kind).copied().unwrap_or(0));
    let found = json!({
        "count_by_name": names,
        "ts_sum_mod_2_64": sum - 24 * slack_ns(trace) as u64,
        "discarded_events": events,
        "discarded_packets": packets,
    });
    assert_has(expected, &found, trace);
    if expected["events"].as_u64() < Some(40_000) {
        let info = agent!["info", trace].json();
        assert_has(
            &info,
            &json!({"events": expected["events"], "lost_packets": packets}),
            trace,
        );
        assert_eq!(info["lost"].as_u64().unwrap_or(0), events, "{trace:?}");
    }
}

/// Events of different streams that share a time may come in either order, so each is looked for among its peers.
fn check_values(trace: &Path, expected: &Value) {
    for part in ["first_events", "last_events", "all_events"] {
        let Some(wanted @ [first, ..]) = expected[part].as_array().map(Vec::as_slice) else {
            continue;
        };
        let mut command = agent!["events", trace];
        if let Some((begin, end)) = first["ts_ns"]
            .as_i64()
            .zip(wanted[wanted.len() - 1]["ts_ns"].as_i64())
        {
            command.args([format!("--begin={begin}ns"), format!("--end={}ns", end + 1)]);
        }
        let events = rows(&mut command);
        for event in wanted {
            let members = |scope: &str| event[scope].as_object().cloned().unwrap_or_default();
            let context: Value = ["packet_context", "common_context", "specific_context"]
                .into_iter()
                .flat_map(members)
                .collect();
            let is_it = |found: &Value| {
                let late_ns =
                    found["ts_ns"].as_i64().unwrap_or(-9) - event["ts_ns"].as_i64().unwrap_or(-9);
                (0..=slack_ns(trace)).contains(&late_ns)
                    && (&found["name"], &found["context"]) == (&event["name"], &context)
                    && found["fields"] == Value::Object(members("payload"))
            };
            assert!(
                events.iter().any(is_it),
                "{trace:?} lacks {event}; it has {:?}",
                events.first()
            );
        }
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn version_1_8_agrees_with_babeltrace() {
    check_set("babeltrace-1.8", |_| true);
    check_reports("ctf");
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn version_2_agrees_with_babeltrace() {
    check_set("babeltrace-2", |_| true);
    check_set("synthetic", |_| true);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn real_kernel_traces_agree_with_babeltrace() {
    check_set("real", |name| name.contains("kernel"));
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn other_real_traces_agree_with_babeltrace() {
    check_set("real", |name| !name.contains("kernel"));
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn collections_give_the_events_and_messages_of_babeltrace() {
    let folder = corpus("ctf/babeltrace-1.8");
    let command = |name: &str, more: &str| {
        let mut command = agent![name, "3eventsintersect"];
        command.current_dir(&folder).args(more.split_whitespace());
        command
    };
    for (more, events, messages) in [
        ("", 8, 28),
        ("--intersect", 3, 15),
        ("--end 13515309.000000075", 5, 19),
        ("--end 1970-06-06T10:15:09.000000075Z", 5, 19),
        ("3eventsintersect", 16, 56),
        ("3eventsintersect --intersect", 6, 30),
        ("sequence nointersect", 24, 76),
    ] {
        assert_eq!(rows(&mut command("events", more)).len(), events, "{more}");
        assert_eq!(
            rows(command("events", more).arg("--all-messages")).len(),
            messages,
            "{more}"
        );
        assert_eq!(command("info", more).json()["events"], events, "{more}");
    }
    assert_eq!(
        rows(&mut command("events", "--end 13515309.000000072")).len(),
        5
    );
    assert_eq!(
        rows(&mut command("events", "--begin 13515309.000000072")).len(),
        4
    );
    assert_eq!(
        column(
            &mut command("events", "--intersect --clock-offset 1000s"),
            "ts_ns"
        ),
        json!([
            13516309000000071u64,
            13516309000000072u64,
            13516309000000082u64
        ])
    );
    let refusal = agent!["events", folder.join("nointersect"), "--intersect"].failure(1);
    assert!(
        refusal.contains("nointersect: its streams have no time in common"),
        "{refusal}"
    );
}
