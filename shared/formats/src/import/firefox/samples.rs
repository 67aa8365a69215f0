//! A thread's samples, which are weighed by their number, by time or by bytes.

use super::value::Json;
use crate::build::Builder;
use crate::import::json::nanos;
use crate::model::{Number, Owner, StackId, TaskId, TrackKind};
use crate::table::Unit;
use crate::{Position, WarningKind};

/// The tables of a thread that hold samples, each with the name of its event.
const TABLES: [(&str, &str); 3] = [
    ("samples", ""),
    ("jsAllocations", "JS allocations"),
    ("nativeAllocations", "native allocations"),
];

/// The time of each row of a table. It is given outright, or as the time since the row before.
pub fn times_ns(table: &Json, offset_ns: i64) -> Vec<Option<i64>> {
    let times = table.column("time");
    let deltas = table.column("timeDeltas");
    let mut last_ns = 0_i64;
    let mut times_ns = Vec::new();
    for row in 0..times.len().max(deltas.len()) {
        let after_last = || Some(last_ns.saturating_add(deltas.at(row).time_ns()?));
        let ts_ns = times.at(row).time_ns().or_else(after_last);
        last_ns = ts_ns.unwrap_or(last_ns);
        times_ns.push(ts_ns.map(|ts_ns| ts_ns.saturating_add(offset_ns)));
    }
    times_ns
}

/// `stacks` has the stack for each row of the thread's stack table, unless that row is damaged.
pub fn report(
    thread: &Json,
    stacks: &[Option<StackId>],
    task: TaskId,
    offset_ns: i64,
    trace: &mut Builder,
) {
    for (key, event) in TABLES {
        let table = thread.get(key);
        let (unit, event) = match (table.get("weightType").text(), event) {
            (Some("tracing-ms"), "") => (Unit::Duration, "time"),
            (Some("bytes"), "") => (Unit::Bytes, "bytes"),
            (_, "") => (Unit::Count, ""),
            _ => (Unit::Bytes, event),
        };
        // A profile that compares two others has negative weights, and so has freed memory.
        let negative_event = match event {
            "" => "samples (negative)".to_owned(),
            _ => format!("{event} (negative)"),
        };
        let rows = table.column("stack");
        let weights = table.column("weight");
        // Until version 29, this was the name of the weights.
        let durations = table.column("duration");
        let times_ns = times_ns(table, offset_ns);
        let mut skipped = 0;
        trace.count_events(rows.len() as u64);
        for row in 0..rows.len() {
            // The thread ran nothing that was asked for. The Firefox Profiler does not count these.
            if rows.at(row).is_null() {
                continue;
            }
            let stack = rows.at(row).index().and_then(|index| *stacks.get(index)?);
            let (Some(stack), Some(&Some(ts_ns))) = (stack, times_ns.get(row)) else {
                skipped += 1;
                continue;
            };
            let weight = weights.at(row).or(durations.at(row)).float().unwrap_or(1.0);
            if weight == 0.0 {
                continue;
            }
            let event = if weight < 0.0 { &negative_event } else { event };
            let track = trace.track(Owner::Task(task), TrackKind::Samples, event);
            trace.track_mut(track).unit = unit;
            match (unit, amount(weight.abs(), unit)) {
                (Unit::Count, Number::Int(samples)) => trace.sample(track, ts_ns, stack, samples),
                (_, weight) => trace.weighted_sample(track, ts_ns, stack, 1, weight),
            }
        }
        let message = "skipped a sample whose time or stack is not in the profile";
        trace.warn_many(WarningKind::Damaged, Position::Whole, message, skipped);
    }
}

fn amount(weight: f64, unit: Unit) -> Number {
    if unit == Unit::Duration {
        Number::Int(nanos(weight, 1_000_000))
    } else if weight.fract() == 0.0 {
        Number::Int(weight as i64)
    } else {
        Number::Float(weight)
    }
}

/// Threads are sampled while they sleep too, so only this says how long each was on a CPU. `unit` is
/// that of the column `threadCPUDelta`. On Windows it is cycles, which give no time.
pub fn report_cpu_time(thread: &Json, unit: Option<&str>, task: TaskId, trace: &mut Builder) {
    let unit_ns = match unit {
        Some("ns") => 1,
        Some("µs") => 1_000,
        _ => return,
    };
    let deltas = thread.get("samples").column("threadCPUDelta");
    // The first sample has none before it, so its delta means nothing.
    let known = (1..deltas.len()).filter_map(|row| deltas.at(row).float());
    if let Some(total) = known.reduce(|sum, delta| sum + delta) {
        trace.stat(task, "cpu_ns", Unit::Duration, nanos(total, unit_ns));
    }
}
