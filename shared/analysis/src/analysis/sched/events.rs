//! CPUs, wakers and migrations, from switches and wakeups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Cpus, MIGRATION_COLUMNS, WAKER_COLUMNS, WAKER_TABLE};
use crate::analysis::Query;
use crate::model::{Actor, Catalog, Flags, RowId, State, TaskId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Cell, Table, Unit};
use crate::time::format_duration;
use crate::{Error, Result, cells};

const TOP_TASKS: usize = 3;

fn name_and_tid(catalog: &Catalog, actor: Actor) -> [Cell; 2] {
    let task = actor.task().and_then(|task| catalog.task(task));
    let name = match actor {
        Actor::Task(_) => task.and_then(|task| task.name.as_deref()),
        Actor::Idle => Some("[idle]"),
        Actor::Other => Some("[other]"),
        Actor::Interrupt => Some("[interrupt]"),
        Actor::Unknown => Some("[unknown]"),
    };
    [name.into(), task.and_then(|task| task.tid).into()]
}

pub(super) async fn cpus(query: &Query) -> Result<Table> {
    let catalog = query.catalog();
    let mut table = Table::new(&[
        ("cpu", Unit::Id),
        ("busy_ns", Unit::Duration),
        ("busy_share", Unit::Share),
        ("idle_ns", Unit::Duration),
        ("unseen_ns", Unit::Duration),
        ("switches", Unit::Count),
        ("top_tasks", Unit::Text),
    ]);
    let Some(whole_ns) = catalog
        .span
        .and_then(|span| span.intersection(query.span))
        .map(|span| span.duration_ns())
    else {
        return Ok(table);
    };
    let mut has_gaps = false;
    for (id, track) in query.tracks(TrackKind::Cpu) {
        let mut by_actor = rustc_hash::FxHashMap::<u32, i64>::default();
        let mut switches = 0u64;
        let scan = query.scan(id, |row, _| {
            let total_ns = by_actor.entry(row.name).or_default();
            *total_ns = total_ns.saturating_add(row.dur_ns);
            switches += u64::from(row.has(Flags::SWITCHED_OUT));
        });
        scan.await?;
        let idle_ns = by_actor.remove(&Actor::Idle.code());
        let busy_ns = by_actor
            .values()
            .fold(0i64, |sum, &ns| sum.saturating_add(ns));
        let unseen_ns = whole_ns
            .saturating_sub(busy_ns)
            .saturating_sub(idle_ns.unwrap_or(0))
            .max(0);
        has_gaps |= unseen_ns > whole_ns / 100;
        let mut ranked: Vec<_> = by_actor.into_iter().collect();
        ranked.order_by_key(|&(code, ns)| (Reverse(ns), code));
        let describe = |&(code, ns): &(u32, i64)| {
            let [name, tid] = name_and_tid(catalog, Actor::from_code(code));
            let tid = tid
                .as_i64()
                .map(|tid| format!(" [{tid}]"))
                .unwrap_or_default();
            format!(
                "{}{tid} {}",
                name.as_str().unwrap_or_default(),
                format_duration(ns)
            )
        };
        let top = ranked
            .iter()
            .take(TOP_TASKS)
            .map(describe)
            .collect::<Vec<_>>()
            .join(", ");
        let share = busy_ns as f64 / whole_ns as f64;
        let idle_ns = idle_ns.or((unseen_ns == 0).then_some(0));
        table
            .push(cells![
                track.owner.cpu(),
                busy_ns,
                share,
                idle_ns,
                unseen_ns,
                switches,
                top
            ])
            .track = Some(id);
    }
    table.notes.extend(has_gaps.then(|| {
        "For some time the trace does not show what a CPU did: see unseen_ns.".to_owned()
    }));
    Ok(table)
}

/// A wakeup belongs to the CPU on which its task then ran.
pub(super) async fn wakers(query: &Query, cpus: Option<&Cpus>) -> Result<Table> {
    let catalog = query.catalog();
    if cpus.is_some() && catalog.table_names().any(|name| name == WAKER_TABLE) {
        return Err(Error::Unanswerable(
            "these counts of wakeups do not say on which CPUs they were".to_owned(),
        ));
    }
    let mut counts = BTreeMap::<(TaskId, u32), (u64, RowId)>::new();
    let states: BTreeMap<_, _> = query
        .tracks(TrackKind::States)
        .map(|(id, track)| (track.owner, id))
        .collect();
    for (id, track) in query.tracks(TrackKind::Wakeups) {
        let Some(task) = track.owner.task() else {
            continue;
        };
        let mut runs = Vec::new();
        if let Some((cpus, &states)) = cpus.zip(states.get(&track.owner)) {
            let scan = query.scan(states, |row, _| {
                if row.as_state().state() == State::Running {
                    runs.push((row.end_ns(), cpus.holds(&row.as_state().cpu().into())));
                }
            });
            scan.await?;
        }
        let scan = query.scan(id, |row, rows| {
            let run = runs.get(runs.partition_point(|&(end_ns, _)| end_ns <= row.start_ns));
            if cpus.is_none() || run.is_some_and(|&(_, is_selected)| is_selected) {
                counts
                    .entry((task, row.as_wakeup().waker().code()))
                    .or_insert((0, rows.id()))
                    .0 += 1;
            }
        });
        scan.await?;
    }
    let mut table = Table::new(&WAKER_COLUMNS);
    for ((task, waker), (wakeups, first)) in counts {
        let both = [Actor::from_code(waker), Actor::Task(task)]
            .into_iter()
            .flat_map(|actor| name_and_tid(catalog, actor));
        let link = table.push(both.chain([wakeups.into()]).collect());
        link.task = Some(task);
        link.row = Some(first);
    }
    Ok(table)
}

pub(super) async fn migrations(query: &Query) -> Result<Table> {
    let mut table = Table::new(&MIGRATION_COLUMNS);
    for (id, track) in query.tracks(TrackKind::States) {
        let Some(task) = track.owner.task() else {
            continue;
        };
        // The CPU of the run before, and whether the task slept after it.
        let mut last = None;
        let mut counts = BTreeMap::<_, (u64, RowId)>::new();
        let scan = query.scan(id, |row, rows| {
            if row.as_state().state() == State::Running {
                if row.has(Flags::MIGRATED) {
                    counts
                        .entry((last, row.as_state().cpu()))
                        .or_insert((0, rows.id()))
                        .0 += 1;
                }
                let slept = (!row.has(Flags::NO_REASON)).then_some(!row.has(Flags::PREEMPTED));
                last = row.as_state().cpu().map(|cpu| (cpu, slept));
            }
        });
        scan.await?;
        for ((last, to), (migrations, first)) in counts {
            let [name, tid] = name_and_tid(query.catalog(), Actor::Task(task));
            let (from, on_wakeup) = last.unzip();
            let link = table.push(cells![name, tid, from, to, on_wakeup.flatten(), migrations]);
            link.task = Some(task);
            link.row = Some(first);
        }
    }
    Ok(table)
}
