//! The tables of Intel SEAPI's converter, whose columns hold its records as JSON.

use serde::Serialize;
use serde_json::json;

use super::Type::{Integer, Json, Text};
use super::{Relation, Sink, data};
use crate::Result;
use crate::event::{Fields, Value};
use crate::export::edges::{Edge, each_row, never_ends, timed};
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

const METADATA: u8 = 4;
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
    /// What belongs to a process was recorded by its main thread, for all that is known.
    fn of(catalog: &Catalog, owner: Owner, time: i64, kind: u8) -> Self {
        let pid = catalog.pid_of(owner);
        Self {
            tid: catalog
                .tid_of(owner)
                .or(pid.filter(|_| owner.task().is_none())),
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

/// The value of `tasks.type`, and the type of the first record. That of an end is one more.
fn kind_of(catalog: &Catalog, track: &Track, args: &dyn Fields) -> (&'static str, u8) {
    match track.kind {
        TrackKind::Counter => ("counter", 6),
        TrackKind::Instants => match args.text("object").as_deref() {
            Some("new") => ("object_new", 9),
            Some("snapshot") => ("object_snapshot", 10),
            Some("delete") => ("object_delete", 11),
            _ => ("marker", 5),
        },
        _ if is_seapi_frame(catalog, track) => ("frame", 7),
        TrackKind::AsyncSlices => ("task", 2),
        _ => ("task", 0),
    }
}

fn tasks(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    use TrackKind::{AsyncSlices, Counter, Instants, Slices};
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    let tracks = timed(catalog, &[Slices, AsyncSlices, Instants, Counter]);
    tracks
        .filter(|(_, track)| track.name != crate::build::heap::HEAP_TRACK || track.kind != Instants)
        .try_for_each(|track| {
            each_row(
                trace,
                [track],
                |&Edge {
                     row, track, args, ..
                 }| {
                    let (label, kind) = kind_of(catalog, track, &args);
                    let (name, domain) = texts.label(track, &row)?;
                    let scope = match track.owner {
                        Owner::Task(_) => "track",
                        Owner::Process(_) => "track_group",
                        _ => "global",
                    };
                    let begin = Record {
                        domain: &domain,
                        name: Some(if track.kind == Counter {
                            &track.name
                        } else {
                            &name
                        }),
                        data: (label == "marker").then_some(scope),
                        delta: (track.kind == Counter).then(|| row.as_counter().number().as_f64()),
                        args: (!args.is_empty()).then(|| args.to_value()),
                        ..Record::of(catalog, track.owner, row.start_ns, kind)
                    }
                    .text();
                    let end = || {
                        Record {
                            domain: &domain,
                            ..Record::of(catalog, track.owner, row.end_ns(), kind + 1)
                        }
                        .text()
                    };
                    match track.kind.holds_slices() {
                        true => sink(data![
                            label,
                            &begin,
                            (!never_ends(track, &row)).then(end).as_ref()
                        ]),
                        false => sink(data![label, &begin, &begin]),
                    }
                },
            )
        })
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
    names.chain(facts).try_for_each(|(pid, key, value)| {
        let record = Record {
            tid: pid,
            pid,
            domain: "IntelSEAPI",
            time,
            kind: METADATA,
            ..Record::default()
        };
        sink(data![
            &Record {
                name: Some(key),
                data: Some(value),
                ..record
            }
            .text()
        ])
    })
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
                let row = trace
                    .row_at_or_before(lane, ts_ns)?
                    .map(|(_, row)| row)
                    .filter(|row| ts_ns <= row.end_ns());
                found = found
                    .into_iter()
                    .chain(row.map(|row| (row, track)))
                    .max_by_key(|(row, _)| row.start_ns);
            }
        }
        let Some((row, track)) = found else {
            return Ok(None);
        };
        let (name, domain) = texts.label(track, &row)?;
        let (_, kind) = kind_of(catalog, track, &crate::event::NoFields);
        Ok(Some(
            Record {
                domain: &domain,
                name: Some(&name),
                ..Record::of(catalog, owner, row.start_ns, kind)
            }
            .text(),
        ))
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
