//! The tables of Intel SEAPI's converter, whose columns hold its records as JSON.

use serde::Serialize;
use serde_json::json;

use super::Type::{Integer, Json, Text};
use super::{Relation, Sink, data};
use crate::Result;
use crate::event::{Fields, Value};
use crate::export::edges::{Edge, each_row, is_heap, never_ends, timed};
use crate::export::labels::{Texts, is_seapi_frame};
use crate::export::schedule::{self, Change};
use crate::model::{Actor, Catalog, Owner, Row, Trace, Track, TrackKind};
use crate::sorting::Sorting;

pub const TASKS: Relation = Relation {
    name: "tasks",
    columns: &[("type", Text), ("begin", Json), ("end", Json)],
    rows: tasks,
};
pub const META: Relation = Relation {
    name: "meta",
    columns: &[("data", Json)],
    rows: meta,
};
pub const RELATION: Relation = Relation {
    name: "relation",
    columns: &[("data", Json), ("head", Json), ("tail", Json)],
    rows: relations,
};
pub const CONTEXT_SWITCH: Relation = Relation {
    name: "context_switch",
    columns: &[
        ("time", Integer),
        ("cpu", Integer),
        ("prev", Json),
        ("next", Json),
    ],
    rows: switches,
};

// The types of SEAPI's records. The record that ends a task or a frame has the type of its beginning plus one.
const TASK_BEGIN: u8 = 0;
const OVERLAPPED_TASK_BEGIN: u8 = 2;
const METADATA: u8 = 4;
const MARKER: u8 = 5;
const COUNTER: u8 = 6;
const FRAME_BEGIN: u8 = 7;
const OBJECT_NEW: u8 = 9;
const OBJECT_SNAPSHOT: u8 = 10;
const OBJECT_DELETE: u8 = 11;
const RELATED: u8 = 12;

#[derive(Serialize, Default)]
struct Record<'a> {
    tid: Option<i64>,
    pid: Option<i64>,
    domain: &'a str,
    time: i64,
    #[serde(rename = "type")]
    kind: u8,
    #[serde(rename = "str", skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delta: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Value<'a>>,
}

impl Record<'_> {
    /// Every record needs a thread, so one that belongs to a process is given to its main thread.
    fn of(catalog: &Catalog, owner: Owner, time: i64, kind: u8) -> Self {
        let pid = catalog.pid_of(owner);
        let tid = match owner {
            Owner::Task(_) => catalog.tid_of(owner),
            _ => pid,
        };
        Self {
            tid,
            pid,
            time,
            kind,
            ..Self::default()
        }
    }

    fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// The value of `tasks.type`, and the type of the first record.
fn kind_of(catalog: &Catalog, track: &Track, args: &dyn Fields) -> (&'static str, u8) {
    match track.kind {
        TrackKind::Counter => ("counter", COUNTER),
        TrackKind::Instants => match args.text("object").as_deref() {
            Some("new") => ("object_new", OBJECT_NEW),
            Some("snapshot") => ("object_snapshot", OBJECT_SNAPSHOT),
            Some("delete") => ("object_delete", OBJECT_DELETE),
            _ => ("marker", MARKER),
        },
        _ if is_seapi_frame(catalog, track) => ("frame", FRAME_BEGIN),
        TrackKind::AsyncSlices => ("task", OVERLAPPED_TASK_BEGIN),
        _ => ("task", TASK_BEGIN),
    }
}

fn tasks(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    use TrackKind::{AsyncSlices, Counter, Instants, Slices};
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    for (id, track) in timed(catalog, &[Slices, AsyncSlices, Instants, Counter]) {
        if !is_heap(track) {
            each_row(trace, [(id, track)], |edge| {
                task(catalog, edge, &mut texts, sink)
            })?;
        }
    }
    Ok(())
}

/// Gives one row of `tasks`. An event without a duration has the same record for its beginning and its end.
fn task(
    catalog: &Catalog,
    edge: &Edge<'_>,
    texts: &mut Texts<'_>,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let Edge {
        row, track, args, ..
    } = *edge;
    let (label, kind) = kind_of(catalog, track, &args);
    let (name, domain) = texts.label(track, &row)?;
    let mut begin = Record {
        domain: &domain,
        name: Some(&name),
        ..Record::of(catalog, track.owner, row.start_ns, kind)
    };
    if kind == COUNTER {
        begin.name = Some(&track.name);
        begin.delta = Some(row.as_counter().number().as_f64());
    }
    if kind == MARKER {
        // A marker's data is its scope.
        begin.data = Some(match track.owner {
            Owner::Task(_) => "track",
            Owner::Process(_) => "track_group",
            _ => "global",
        });
    }
    if !args.is_empty() {
        begin.args = Some(args.to_value());
    }
    let begin = begin.text();

    if !track.kind.holds_slices() {
        return sink(data![label, &begin, &begin]);
    }
    if never_ends(track, &row) {
        return sink(data![label, &begin, None::<&str>]);
    }
    let end = Record {
        domain: &domain,
        ..Record::of(catalog, track.owner, row.end_ns(), kind + 1)
    };
    sink(data![label, &begin, &end.text()])
}

fn meta(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    let names = catalog
        .processes
        .iter()
        .filter_map(|process| Some((process.pid, "__process__", process.name.as_ref()?)));
    let facts = catalog
        .sources
        .iter()
        .flat_map(|source| &source.facts)
        .map(|(key, value)| (None, key.as_str(), value));
    let time = catalog.span.map_or(0, |span| span.start_ns);
    for (pid, key, value) in names.chain(facts) {
        let record = Record {
            tid: pid,
            pid,
            domain: "IntelSEAPI",
            time,
            kind: METADATA,
            name: Some(key),
            data: Some(value),
            ..Record::default()
        };
        sink(data![&record.text()])?;
    }
    Ok(())
}

fn relations(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    let mut slices: Vec<_> = timed(catalog, &[TrackKind::Slices, TrackKind::AsyncSlices]).collect();
    slices.order_by_key(|(_, track)| track.owner);
    // The record that began the innermost slice around one end of an arrow.
    let around = |owner: Owner, ts_ns: i64, texts: &mut Texts<'_>| -> Result<Option<String>> {
        let first = slices.partition_point(|(_, track)| track.owner < owner);
        let mut found = None::<(Row, &Track)>;
        for &(id, track) in slices[first..]
            .iter()
            .take_while(|(_, track)| track.owner == owner)
        {
            for lane in track.lane_ids(id) {
                if let Some((_, row)) = trace.row_at_or_before(lane, ts_ns)?
                    && ts_ns <= row.end_ns()
                    && found.is_none_or(|(outer, _)| outer.start_ns <= row.start_ns)
                {
                    found = Some((row, track));
                }
            }
        }
        let Some((row, track)) = found else {
            return Ok(None);
        };
        let (name, domain) = texts.label(track, &row)?;
        let (_, kind) = kind_of(catalog, track, &crate::event::NoFields);
        let record = Record {
            domain: &domain,
            name: Some(&name),
            ..Record::of(catalog, owner, row.start_ns, kind)
        };
        Ok(Some(record.text()))
    };
    each_row(
        trace,
        timed(catalog, &[TrackKind::FlowsOut]),
        |&Edge { row, track, .. }| {
            let to = Owner::Task(row.as_flow().other_task());
            let arrival_ns = row.as_flow().other_ns();
            let head = around(to, arrival_ns, &mut texts)?;
            let tail = around(track.owner, row.start_ns, &mut texts)?;
            let record = Record {
                name: Some(&texts.get(row.name_id())?),
                ..Record::of(catalog, to, arrival_ns, RELATED)
            }
            .text();
            sink(data![&record, head.as_ref(), tail.as_ref()])
        },
    )
}

fn switches(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let side = |actor: Actor| match actor.task().and_then(|task| trace.catalog().task(task)) {
        Some(task) => json!({"tid": task.tid, "name": task.name, "prio": null}),
        None if actor == Actor::Idle => json!({"tid": 0, "name": "Idle", "prio": null}),
        None => json!({"tid": null, "name": "other", "prio": null}),
    };
    schedule::each_change(trace, |ts_ns, cpu, change| {
        let Change::Switch {
            prev,
            leaving,
            next,
            is_cut: false,
        } = change
        else {
            return Ok(());
        };
        let mut prev = side(prev);
        prev["state"] = schedule::linux_state(leaving).0.into();
        sink(data![
            ts_ns,
            cpu,
            &prev.to_string(),
            &side(next).to_string()
        ])
    })
}
