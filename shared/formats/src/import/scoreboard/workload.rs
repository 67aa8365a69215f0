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

fn text(tid: i64, thread: &Statistics, labels: &BTreeMap<String, String>) -> String {
    let shown = thread.values.iter().map(|statistic| {
        let value = if statistic.is_time() {
            milliseconds(statistic.value as f64)
        } else {
            statistic.value.to_string()
        };
        (statistic.key.as_str(), value)
    });
    let average = |count: Option<i64>| {
        let ns = thread.get("sum_exec_runtime")?;
        let count = count?;
        let rounded = format!("{:.6}", ns as f64 / count as f64)
            .parse()
            .ok()
            .filter(|_| count != 0);
        Some(rounded.map_or("-1".to_owned(), milliseconds))
    };
    let derived = [
        (
            "nr_switches",
            thread.switches().map(|switches| switches.to_string()),
        ),
        ("avg_atom", average(thread.switches())),
        ("avg_per_cpu", average(thread.get("nr_migrations"))),
    ];
    let derived = derived
        .into_iter()
        .filter_map(|(key, value)| Some((key, value.filter(|_| thread.get(key).is_none())?)));
    let mut text = format!(
        "{} {tid}\n{:-<67}\n",
        thread.name.as_deref().unwrap_or("?"),
        ""
    );
    for (key, value) in shown.chain(derived) {
        let label = labels
            .get(key)
            .map(String::as_str)
            .or(label_of(key))
            .unwrap_or(key);
        let _ = writeln!(text, "{label:<47}:{value:>21}");
    }
    text
}

/// As Python prints a float.
fn milliseconds(ns: f64) -> String {
    format!("{:?}", ns / 1e6).replace("e-", "e-0")
}
