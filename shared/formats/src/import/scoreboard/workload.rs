//! The files of `taskstat-workload`, which scripts written for sched-scoreboard read.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::maps::Maps;
use super::statistics::{Statistics, label_of};
use crate::Result;
use crate::source::Input;

/// The thread id and text of a file for each thread in `exits`, a `pertask.bpftrace.output`.
///
/// `fields` is a `taskstat_fields.py`, whose `"key":"label",` lines are read as text.
pub fn workload_files(exits: Input, fields: Option<Input>) -> Result<Vec<(i64, String)>> {
    let mut labels = BTreeMap::new();
    if let Some(fields) = fields {
        let mut lines = fields.lines();
        while let Some(line) = lines.next_line()? {
            if let [_, key, _, label, _] = line.text.split('"').collect::<Vec<_>>()[..] {
                labels.insert(key.to_owned(), label.to_owned());
            }
        }
    }
    let mut maps = Maps::default();
    let mut lines = exits.unwrapped()?.lines();
    while let Some(line) = lines.next_line()? {
        maps.read(line.text);
    }
    Ok(maps
        .take_threads()
        .iter()
        .map(|(&tid, thread)| (tid, text(tid, thread, &labels)))
        .collect())
}

/// Writes one thread's statistics in the layout of sched-scoreboard, which follows
/// `/proc/PID/sched`.
fn text(tid: i64, thread: &Statistics, labels: &BTreeMap<String, String>) -> String {
    let name = thread.name.as_deref().unwrap_or("?");
    let mut text = format!("{name} {tid}\n{:-<67}\n", "");
    let mut add_line = |key: &str, value: String| {
        let label = labels
            .get(key)
            .map(String::as_str)
            .or(label_of(key))
            .unwrap_or(key);
        let _ = writeln!(text, "{label:<47}:{value:>21}");
    };
    for statistic in &thread.values {
        let value = if statistic.is_time() {
            milliseconds(statistic.value as f64)
        } else {
            statistic.value.to_string()
        };
        add_line(&statistic.key, value);
    }

    let switches = thread.switches();
    let derived = [
        ("nr_switches", switches.map(|count| count.to_string())),
        ("avg_atom", runtime_per(thread, switches)),
        (
            "avg_per_cpu",
            runtime_per(thread, thread.get("nr_migrations")),
        ),
    ];
    for (key, value) in derived {
        if let Some(value) = value
            && thread.get(key).is_none()
        {
            add_line(key, value);
        }
    }
    text
}

/// The thread's time on a CPU divided by `count`. As in the kernel, it is -1 if `count` is 0.
fn runtime_per(thread: &Statistics, count: Option<i64>) -> Option<String> {
    let runtime_ns = thread.get("sum_exec_runtime")?;
    let count = count?;
    if count == 0 {
        return Some("-1".to_owned());
    }
    // sched-scoreboard rounds to six decimals before it converts to milliseconds.
    let rounded = format!("{:.6}", runtime_ns as f64 / count as f64);
    Some(milliseconds(rounded.parse().ok()?))
}

/// Formats a time in milliseconds as Python prints a float, which has two digits in its exponent.
fn milliseconds(ns: f64) -> String {
    format!("{:?}", ns / 1e6).replace("e-", "e-0")
}
