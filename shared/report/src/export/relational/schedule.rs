//! Thread states, runs on CPUs, and wakeups.

use super::Type::{Integer, Text};
use super::{Relation, Sink, data, ids_of, time_of};
use crate::Result;
use crate::export::edges::{Edge, each_row};
use crate::model::{Actor, Flags, Owner, State, Trace, TrackKind};

pub const STATES: Relation = Relation {
    name: "states",
    columns: &[
        ("state", Text),
        ("ts_ns", Integer),
        ("dur_ns", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("cpu", Integer),
        ("waker_id", Integer),
        ("is_estimate", Integer),
    ],
    rows: states,
};

pub const SCHED: Relation = Relation {
    name: "sched",
    columns: &[
        ("cpu", Integer),
        ("ts_ns", Integer),
        ("dur_ns", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("name", Text),
        ("preempted", Integer),
    ],
    rows: runs,
};

pub const WAKEUPS: Relation = Relation {
    name: "wakeups",
    columns: &[
        ("ts_ns", Integer),
        ("thread_id", Integer),
        ("pid", Integer),
        ("tid", Integer),
        ("waker_id", Integer),
        ("by_interrupt", Integer),
    ],
    rows: wakeups,
};

fn states(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    for (id, track) in trace.catalog().tracks_of_kind(TrackKind::States) {
        let [thread_id, pid, tid] = ids_of(trace.catalog(), track.owner);
        each_row(trace, [(id, track)], |Edge { row, .. }| {
            let state = row.as_state().state();
            let ts_ns = time_of(trace.catalog(), track, row);
            let waker_id = match (state, row.as_state().waker()) {
                (State::Runnable, Actor::Task(waker)) => Some(waker.0),
                _ => None,
            };
            let dur_ns = ts_ns.and(Some(row.dur_ns));
            let is_estimate = row.has(Flags::ESTIMATED);
            sink(data![
                state.name(),
                ts_ns,
                dur_ns,
                thread_id,
                pid,
                tid,
                row.as_state().cpu(),
                waker_id,
                is_estimate
            ])
        })?;
    }
    Ok(())
}

/// Idle and unknown time has no rows. Tasks outside the recording have no thread.
fn runs(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    each_row(
        trace,
        catalog.tracks_of_kind(TrackKind::Cpu),
        |&Edge { row, track, .. }| {
            let (owner, name) = match row.as_cpu().actor() {
                Actor::Task(task) => (
                    Owner::Task(task),
                    catalog.task(task).and_then(|task| task.name.as_deref()),
                ),
                Actor::Other => (Owner::Global, Some("other")),
                _ => return Ok(()),
            };
            let ts_ns = time_of(catalog, track, &row);
            let [thread_id, pid, tid] = ids_of(catalog, owner);
            let preempted = row.was_preempted();
            sink(data![
                track.owner.cpu(),
                ts_ns,
                ts_ns.and(Some(row.dur_ns)),
                thread_id,
                pid,
                tid,
                name,
                preempted
            ])
        },
    )
}

fn wakeups(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    each_row(
        trace,
        catalog.tracks_of_kind(TrackKind::Wakeups),
        |&Edge { row, track, .. }| {
            let waker = row.as_wakeup().waker();
            let [thread_id, pid, tid] = ids_of(catalog, track.owner);
            let by_interrupt = (waker != Actor::Unknown).then_some(waker == Actor::Interrupt);
            sink(data![
                time_of(catalog, track, &row),
                thread_id,
                pid,
                tid,
                waker.task().map(|task| task.0),
                by_interrupt
            ])
        },
    )
}
