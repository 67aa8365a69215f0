//! A process's counters. Each value is the change since the one before.

use super::samples::times_ns;
use super::value::Json;
use crate::build::Builder;
use crate::model::{Number, Owner, ProcessId};
use crate::table::Unit;

pub fn report(counter: &Json, process: ProcessId, offset_ns: i64, trace: &mut Builder) {
    // Old versions wrap the table in a group, or in a list of one group.
    let groups = counter.get("sampleGroups").or(counter.get("sample_groups"));
    let group = groups.items().first().unwrap_or(groups);
    let table = group.or(counter).get("samples");

    // The changes of memory add up to the memory in use. Other changes, such as the energy used or
    // the bytes sent since the last sample, are of interest as they are.
    let is_memory = counter.get("category").text() == Some("Memory");
    let unit = if is_memory { Unit::Bytes } else { Unit::Number };
    let name = counter.get("name").text().unwrap_or("counter");
    let track = trace.counter_track(Owner::Process(process), name, unit);
    let changes = table.column("count");
    let mut in_use = 0_i64;
    trace.count_events(changes.len() as u64);
    for (row, ts_ns) in times_ns(table, offset_ns).into_iter().enumerate() {
        let change = changes.at(row);
        let (Some(ts_ns), Some(float)) = (ts_ns, change.float()) else {
            continue;
        };
        let value = if is_memory {
            in_use = in_use.saturating_add(float as i64);
            Number::Int(in_use)
        } else {
            change.int().map_or(Number::Float(float), Number::Int)
        };
        trace.counter(track, ts_ns, value);
    }
}
