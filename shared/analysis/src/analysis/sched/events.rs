//! CPUs, wakers and migrations, from switches and wakeups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{Cpus, MIGRATION_COLUMNS, WAKER_COLUMNS, WAKER_TABLE};
use crate::analysis::Query;
use crate::model::{Actor, Catalog, Flags, RowId, State, TaskId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Table, TableRow, Unit};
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
    let Some(whole_ns) = query.time_in_trace().map(|span| span.duration_ns()) else {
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
        let top = describe_top_tasks(catalog, by_actor.into_iter().collect());
        let share = busy_ns as f64 / whole_ns as f64;
        let idle_ns = idle_ns.or((unseen_ns == 0).then_some(0));
        let link = table.push(cells![
            track.owner.cpu(),
            busy_ns,
            share,
            idle_ns,
            unseen_ns,
            switches,
            top
        ]);
        link.track = Some(id);
    }
    name_sources(catalog, &mut table);
    if has_gaps {
        let note = "For some time the trace does not show what a CPU did: see unseen_ns.";
        table.notes.push(note.to_owned());
    }
    Ok(table)
}

/// Adds a column `source` after `cpu` if several sources have CPUs, since each has a row of its own for a CPU.
fn name_sources(catalog: &Catalog, table: &mut Table) {
    let source_of = |row: &TableRow| Some(catalog.tracks.get(row.link.track?.0 as usize)?.source);
    let first = table.rows.first().and_then(source_of);
    if table.rows.iter().all(|row| source_of(row) == first) {
        return;
    }
    table.columns.insert(1, Column::new("source", Unit::Text));
    for row in &mut table.rows {
        let source = source_of(row).and_then(|index| catalog.sources.get(index as usize));
        row.cells
            .insert(1, source.map(|source| source.name.as_str()).into());
    }
}

/// Names those who ran longest on a CPU, given the code of each actor and its time there.
fn describe_top_tasks(catalog: &Catalog, mut times: Vec<(u32, i64)>) -> String {
    times.order_by_key(|&(code, ns)| (Reverse(ns), code));
    let mut parts = Vec::new();
    for &(code, ns) in times.iter().take(TOP_TASKS) {
        let [name, tid] = name_and_tid(catalog, Actor::from_code(code));
        let name = name.as_str().unwrap_or_default();
        let time = format_duration(ns);
        parts.push(match tid.as_i64() {
            Some(tid) => format!("{name} [{tid}] {time}"),
            None => format!("{name} {time}"),
        });
    }
    parts.join(", ")
}

/// How many wakeups or migrations of one sort there were, and the row of the first.
struct Tally {
    count: u64,
    first: RowId,
}

impl Tally {
    fn add<Key: Ord>(tallies: &mut BTreeMap<Key, Self>, key: Key, row: RowId) {
        let tally = tallies.entry(key).or_insert(Self {
            count: 0,
            first: row,
        });
        tally.count += 1;
    }
}

/// Counts who woke whom. If `cpus` is given, a wakeup counts only if its task went on to run on one of them.
pub(super) async fn wakers(query: &Query, cpus: Option<&Cpus>) -> Result<Table> {
    let catalog = query.catalog();
    if cpus.is_some() && catalog.table_names().any(|name| name == WAKER_TABLE) {
        return Err(Error::Unanswerable(
            "these counts of wakeups do not say on which CPUs they were".to_owned(),
        ));
    }
    let mut counts = BTreeMap::<(TaskId, u32), Tally>::new();
    let states: BTreeMap<_, _> = query
        .tracks(TrackKind::States)
        .map(|(id, track)| (track.owner, id))
        .collect();
    for (id, track) in query.tracks(TrackKind::Wakeups) {
        let Some(task) = track.owner.task() else {
            continue;
        };
        // For each time that the task ran: when that ended, and whether it was on one of the CPUs.
        let mut runs = Vec::new();
        if let Some(cpus) = cpus
            && let Some(&states) = states.get(&track.owner)
        {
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
                let waker = row.as_wakeup().waker().code();
                Tally::add(&mut counts, (task, waker), rows.id());
            }
        });
        scan.await?;
    }
    let mut table = Table::new(&WAKER_COLUMNS);
    for ((task, waker), tally) in counts {
        let [waker_name, waker_tid] = name_and_tid(catalog, Actor::from_code(waker));
        let [name, tid] = name_and_tid(catalog, Actor::Task(task));
        let link = table.push(cells![waker_name, waker_tid, name, tid, tally.count]);
        link.task = Some(task);
        link.row = Some(tally.first);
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
        let mut counts = BTreeMap::new();
        let scan = query.scan(id, |row, rows| {
            if row.as_state().state() == State::Running {
                if row.has(Flags::MIGRATED) {
                    Tally::add(&mut counts, (last, row.as_state().cpu()), rows.id());
                }
                let slept = (!row.has(Flags::NO_REASON)).then_some(!row.has(Flags::PREEMPTED));
                last = row.as_state().cpu().map(|cpu| (cpu, slept));
            }
        });
        scan.await?;
        for ((last, to), tally) in counts {
            let [name, tid] = name_and_tid(query.catalog(), Actor::Task(task));
            let (from, on_wakeup) = last.unzip();
            let link = table.push(cells![
                name,
                tid,
                from,
                to,
                on_wakeup.flatten(),
                tally.count
            ]);
            link.task = Some(task);
            link.row = Some(tally.first);
        }
    }
    Ok(table)
}
