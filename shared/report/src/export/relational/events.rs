//! Slices, system calls and instants, which share one range of ids and one table of arguments; counters and flows.

use super::Type::{Integer, Key, Real, Text};
use super::{Relation, Sink, data, ids_of, time_of, unless_empty};
use crate::Result;
use crate::event::Value;
use crate::export::edges::{Edge, each_row};
use crate::export::labels::Texts;
use crate::model::{Flags, Number, Owner, Trace, TrackKind};

pub const SLICES: Relation = Relation {
    name: "slices",
    columns: &[
        ("id", Key),
        ("name", Text),
        ("category", Text),
        ("ts_ns", Integer),
        ("dur_ns", Integer),
        ("self_ns", Integer),
        ("depth", Integer),
        ("parent_id", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("cpu", Integer),
        ("track", Text),
        ("is_async", Integer),
    ],
    rows: slices,
};

pub const SYSCALLS: Relation = Relation {
    name: "syscalls",
    columns: &[
        ("id", Key),
        ("name", Text),
        ("ts_ns", Integer),
        ("dur_ns", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("result", Integer),
        ("error", Text),
        ("returned", Integer),
    ],
    rows: syscalls,
};

pub const EVENTS: Relation = Relation {
    name: "events",
    columns: &[
        ("id", Key),
        ("name", Text),
        ("category", Text),
        ("ts_ns", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("cpu", Integer),
        ("track", Text),
    ],
    rows: instants,
};

pub const ARGS: Relation = Relation {
    name: "args",
    columns: &[
        ("id", Integer),
        ("key", Text),
        ("value", Text),
        ("int_value", Integer),
        ("real_value", Real),
    ],
    rows: args,
};

pub const COUNTERS: Relation = Relation {
    name: "counters",
    columns: &[
        ("name", Text),
        ("ts_ns", Integer),
        ("value", Real),
        ("int_value", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("cpu", Integer),
        ("track_id", Integer),
    ],
    rows: counters,
};

pub const FLOWS: Relation = Relation {
    name: "flows",
    columns: &[
        ("name", Text),
        ("ts_ns", Integer),
        ("dur_ns", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("to_thread_id", Integer),
        ("to_pid", Integer),
        ("to_tid", Integer),
    ],
    rows: flows,
};

const WITH_IDS: [TrackKind; 4] = [
    TrackKind::Slices,
    TrackKind::AsyncSlices,
    TrackKind::Syscalls,
    TrackKind::Instants,
];

/// Visits the rows of these kinds with their ids. Ids count through all tracks of [`WITH_IDS`], so that every table
/// gives a row the same id. Within a track they follow time, so a parent's id is less than its children's.
fn each_with_id(
    trace: &Trace,
    kinds: &[TrackKind],
    mut visit: impl FnMut(i64, &Edge<'_>) -> Result<()>,
) -> Result<()> {
    let mut first_id = 1i64;
    for (track_id, track) in WITH_IDS
        .into_iter()
        .flat_map(|kind| trace.catalog().tracks_of_kind(kind))
    {
        let mut ids = first_id..;
        if kinds.contains(&track.kind) {
            each_row(trace, [(track_id, track)], |edge| {
                visit(ids.next().unwrap_or_default(), edge)
            })?;
        }
        first_id = first_id.wrapping_add_unsigned(track.rows());
    }
    Ok(())
}

fn slices(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    let mut latest_in_lane = Vec::new();
    let kinds = [TrackKind::Slices, TrackKind::AsyncSlices];
    each_with_id(trace, &kinds, |id, edge| {
        let Edge { row, track, .. } = *edge;
        let lane = edge.id.lane.index as usize;
        latest_in_lane.resize(track.lanes.len(), 0);
        latest_in_lane[lane] = id;
        let depth = track.lanes[lane].depth;
        // The parent of a nested slice is the latest slice on the lane above.
        let parent_id = (depth > 0 && lane > 0).then(|| latest_in_lane[lane - 1]);
        let (name, category) = texts.label(track, &row)?;
        let [thread_id, pid, tid] = ids_of(catalog, track.owner);
        let ts_ns = time_of(catalog, track, &row);
        let has_duration = ts_ns.is_some() && !row.has(Flags::UNFINISHED);
        let dur_ns = has_duration.then_some(row.dur_ns);
        let self_ns = has_duration.then_some(row.as_slice().self_ns());
        sink(data![
            id,
            &name,
            unless_empty(&category),
            ts_ns,
            dur_ns,
            self_ns,
            depth,
            parent_id,
            thread_id,
            pid,
            tid,
            track.owner.cpu(),
            unless_empty(&track.name),
            track.kind == TrackKind::AsyncSlices,
        ])
    })
}

fn syscalls(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    each_with_id(trace, &[TrackKind::Syscalls], |id, edge| {
        let Edge { row, track, .. } = *edge;
        let name = texts.get(row.name_id())?;
        let error = texts.get(row.as_syscall().error().unwrap_or_default())?;
        let ts_ns = time_of(catalog, track, &row);
        let [thread_id, pid, tid] = ids_of(catalog, track.owner);
        let dur_ns = (!row.has(Flags::UNFINISHED | Flags::NO_DURATION)).then_some(row.dur_ns);
        let result = row.as_syscall().result();
        let returned = !row.has(Flags::UNFINISHED);
        sink(data![
            id,
            &name,
            ts_ns,
            dur_ns,
            thread_id,
            pid,
            tid,
            result,
            unless_empty(&error),
            returned
        ])
    })
}

fn instants(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    each_with_id(trace, &[TrackKind::Instants], |id, edge| {
        let Edge { row, track, .. } = *edge;
        let (name, category) = texts.label(track, &row)?;
        let [thread_id, pid, tid] = ids_of(catalog, track.owner);
        let ts_ns = time_of(catalog, track, &row);
        let cpu = track.owner.cpu();
        sink(data![
            id,
            &name,
            unless_empty(&category),
            ts_ns,
            thread_id,
            pid,
            tid,
            cpu,
            unless_empty(&track.name)
        ])
    })
}

fn args(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    each_with_id(trace, &WITH_IDS, |id, edge| {
        let mut outcome = Ok(());
        edge.args.visit(&mut |key, value| {
            if outcome.is_ok() {
                outcome = add_arg(id, key, &value, sink);
            }
        });
        outcome
    })
}

/// The members of an object are rows of their own, with keys like `data.url`. A list is one row of JSON.
fn add_arg(id: i64, key: &str, value: &Value<'_>, sink: &mut Sink<'_>) -> Result<()> {
    match value {
        Value::Map(members) if !members.is_empty() => {
            for (member, value) in members {
                add_arg(id, &format!("{key}.{member}"), value, sink)?;
            }
            Ok(())
        }
        Value::Null => sink(data![id, key, None::<&str>, None::<i64>, None::<f64>]),
        Value::Text(text) => sink(data![id, key, &**text, None::<i64>, None::<f64>]),
        other => {
            let exact = if let Value::UInt(value) = *other {
                value.try_into().ok()
            } else {
                other.as_i64()
            };
            sink(data![id, key, &other.to_string(), exact, other.as_f64()])
        }
    }
}

fn counters(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    for (id, track) in trace.catalog().tracks_of_kind(TrackKind::Counter) {
        let [thread_id, pid, tid] = ids_of(trace.catalog(), track.owner);
        each_row(trace, [(id, track)], |Edge { row, .. }| {
            let ts_ns = time_of(trace.catalog(), track, row);
            let number = row.as_counter().number();
            let exact = if let Number::Int(value) = number {
                Some(value)
            } else {
                None
            };
            sink(data![
                &track.name,
                ts_ns,
                number.as_f64(),
                exact,
                thread_id,
                pid,
                tid,
                track.owner.cpu(),
                id.0
            ])
        })?;
    }
    Ok(())
}

fn flows(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    each_row(
        trace,
        catalog.tracks_of_kind(TrackKind::FlowsOut),
        |&Edge { row, track, .. }| {
            let name = texts.get(row.name_id())?;
            let ts_ns = time_of(catalog, track, &row);
            let [thread_id, pid, tid] = ids_of(catalog, track.owner);
            let [to_thread_id, to_pid, to_tid] =
                ids_of(catalog, Owner::Task(row.as_flow().other_task()));
            sink(data![
                &name,
                ts_ns,
                ts_ns.and(Some(row.as_flow().offset_ns())),
                thread_id,
                pid,
                tid,
                to_thread_id,
                to_pid,
                to_tid
            ])
        },
    )
}
