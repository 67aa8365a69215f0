//! Where each thread's time went.

use super::{Analysis, Query, grouping};
use crate::model::{Catalog, Flags, Owner, Row, State, Task, TaskId, Track, TrackKind};
use crate::table::{Cell, Column, Table, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "tasks",
    title: "Tasks",
    about: "Where each thread's time went",
    options: grouping::OPTIONS,
    applies: |catalog| !catalog.tasks.is_empty(),
    answer: |query| Box::pin(answer(query)),
};

pub(super) const TRACKS_READ: &[TrackKind] =
    &[TrackKind::States, TrackKind::Wakeups, TrackKind::Syscalls, TrackKind::Slices];

const COLUMNS: [(&str, Unit); 26] = [
    ("pid", Unit::Id),
    ("tid", Unit::Id),
    ("name", Unit::Text),
    ("running_ns", Unit::Duration),
    ("runnable_ns", Unit::Duration),
    ("sleeping_ns", Unit::Duration),
    ("blocked_ns", Unit::Duration),
    ("unsplit_ns", Unit::Duration),
    ("switches", Unit::Count),
    ("voluntary_switches", Unit::Count),
    ("involuntary_switches", Unit::Count),
    ("migrations", Unit::Count),
    ("wakeups", Unit::Count),
    ("wait_max_ns", Unit::Duration),
    ("avg_atom_ns", Unit::Duration),
    ("avg_per_cpu_ns", Unit::Duration),
    ("syscalls", Unit::Count),
    ("syscall_ns", Unit::Duration),
    ("ppid", Unit::Id),
    ("cmdline", Unit::Text),
    ("start_ns", Unit::Time),
    ("end_ns", Unit::Time),
    ("exit_status", Unit::Id),
    ("peak_rss_bytes", Unit::Bytes),
    ("slices", Unit::Count),
    ("slice_ns", Unit::Duration),
];

const DETAILS: [&str; 12] = [
    "voluntary_switches",
    "involuntary_switches",
    "migrations",
    "wakeups",
    "wait_max_ns",
    "avg_atom_ns",
    "avg_per_cpu_ns",
    "ppid",
    "start_ns",
    "end_ns",
    "exit_status",
    "peak_rss_bytes",
];

#[derive(Default, Clone)]
struct Totals {
    schedule: Option<Schedule>,
    wakeups: u64,
    syscalls: u64,
    syscall_ns: Option<i64>,
    slices: u64,
    slice_ns: Option<i64>,
    is_in_range: bool,
}

#[derive(Default, Clone, Copy)]
struct Schedule {
    state_ns: [i64; 5],
    switches: u64,
    preemptions: u64,
    migrations: u64,
    wait_max_ns: Option<i64>,
    lacks_cpus: bool,
    /// True if one of the switches may or may not have been a preemption.
    lacks_reasons: bool,
    is_sampled: bool,
    is_observed: bool,
}

impl Schedule {
    #[inline]
    fn add(&mut self, row: Row) {
        let state = row.state();
        self.state_ns[state as usize] = self.state_ns[state as usize].saturating_add(row.dur_ns);
        self.switches += u64::from(row.has(Flags::SWITCHED_OUT));
        self.preemptions += u64::from(row.has(Flags::PREEMPTED));
        self.migrations += u64::from(row.has(Flags::MIGRATED));
        self.lacks_cpus |= state == State::Running && row.cpu().is_none() && !row.has(Flags::ESTIMATED);
        self.is_observed |= !row.has(Flags::ESTIMATED);
        self.lacks_reasons |= row.has(Flags::NO_REASON);
        self.is_sampled |= row.has(Flags::ESTIMATED);
        if state == State::Runnable && !row.has(Flags::ESTIMATED) {
            self.wait_max_ns = self.wait_max_ns.max(Some(row.dur_ns));
        }
    }
}

fn add_to(total_ns: &mut Option<i64>, ns: Option<i64>) {
    *total_ns = ns.map(|ns| ns.saturating_add(total_ns.unwrap_or(0))).or(*total_ns);
}

async fn sum_rows(query: &Query) -> Result<Vec<Totals>> {
    let catalog = query.catalog();
    let mut all = vec![Totals::default(); catalog.tasks.len()];
    for &kind in TRACKS_READ {
        for (id, track) in query.tracks(kind) {
            let Some(totals) = track.owner.task().map(|task| &mut all[task.0 as usize]) else { continue };
            let is_timed = catalog.has_durations(track);
            if kind == TrackKind::Slices && query.covers_all_time() && track.count == track.rows() {
                totals.slices += track.count;
                add_to(&mut totals.slice_ns, is_timed.then_some(track.busy_ns));
                continue;
            }
            let scan = query.scan(id, |row, _| {
                totals.is_in_range = true;
                match kind {
                    TrackKind::States => totals.schedule.get_or_insert_default().add(row),
                    TrackKind::Wakeups => totals.wakeups += 1,
                    _ if row.has(Flags::UNFINISHED) => {}
                    TrackKind::Syscalls => {
                        totals.syscalls += 1;
                        add_to(&mut totals.syscall_ns, (!row.has(Flags::NO_DURATION)).then_some(row.dur_ns));
                    }
                    _ => {
                        totals.slices += 1;
                        add_to(&mut totals.slice_ns, is_timed.then(|| row.self_ns()));
                    }
                }
            });
            scan.await?;
        }
    }
    Ok(all)
}

/// Which counts the sources of a task can give at all; for the others, its 0 would be a guess.
#[derive(Default, Clone, Copy)]
struct Known {
    wakeups: bool,
    syscalls: bool,
    slices: bool,
}

impl Known {
    fn or(self, other: Self) -> Self {
        Self {
            wakeups: self.wakeups | other.wakeups,
            syscalls: self.syscalls | other.syscalls,
            slices: self.slices | other.slices,
        }
    }

    fn of_each_task(catalog: &Catalog) -> Vec<Self> {
        let mut of_source = vec![Self::default(); catalog.sources.len()];
        for &Track { kind, source, .. } in &catalog.tracks {
            let [wakeups, syscalls, slices] =
                [TrackKind::Wakeups, TrackKind::Syscalls, TrackKind::Slices].map(|one| one == kind);
            of_source[source as usize] = of_source[source as usize].or(Self { wakeups, syscalls, slices });
        }
        // A task with no track has no source to go by, unless there is only one.
        let at_least = if let [only] = of_source[..] { only } else { Self::default() };
        let mut of_task = vec![at_least; catalog.tasks.len()];
        for (task, track) in catalog.tracks.iter().filter_map(|track| Some((track.owner.task()?.0 as usize, track))) {
            of_task[task] = of_task[task].or(of_source[track.source as usize]);
        }
        of_task
    }
}

async fn answer(query: Query) -> Result<Table> {
    let catalog = query.catalog();
    let all = sum_rows(&query).await?;
    let known = Known::of_each_task(catalog);
    let mut table = Table::new(&COLUMNS).with_details(&DETAILS);
    let stat_indexes: Vec<usize> = catalog.stat_columns.iter().map(|column| index_or_add(&mut table, column)).collect();
    let has_whole_totals = query.covers_all_time();
    for ((id, task), totals) in (0..).map(TaskId).zip(&catalog.tasks).zip(&all) {
        if !query.includes(id) || !(has_whole_totals || totals.is_in_range) {
            continue;
        }
        let mut cells = cells_of(catalog, id, task, totals, &known[id.0 as usize]);
        cells.resize(table.columns.len(), Cell::Empty);
        let stats =
            task.stats.iter().filter(|_| has_whole_totals).map(|(stat, value)| (stat_indexes[*stat as usize], value));
        stats.clone().for_each(|(index, value)| cells[index] = value.clone());
        derive_averages(&mut cells, |index| stats.clone().any(|(given, _)| given == index));
        table.push(cells).task = Some(id);
    }

    if !has_whole_totals && !stat_indexes.is_empty() {
        table
            .notes
            .push("Totals that the source gives only for its whole time are left out of a time range.".to_owned());
    }
    if all.iter().any(|totals| totals.schedule.is_some_and(|schedule| schedule.is_sampled)) {
        table
            .notes
            .push("Some states were sampled: times that are not the kernel's own totals are estimates.".to_owned());
    }
    grouping::apply(&query, &mut table)?;
    Ok(table)
}

fn index_or_add(table: &mut Table, column: &Column) -> usize {
    table.column_index(&column.name).unwrap_or_else(|| {
        table.columns.push(Column { is_detail: true, ..column.clone() });
        table.columns.len() - 1
    })
}

fn cells_of(catalog: &Catalog, id: TaskId, task: &Task, totals: &Totals, known: &Known) -> Vec<Cell> {
    let observed = totals.schedule.filter(|schedule| schedule.is_observed);
    let explained = observed.filter(|schedule| !schedule.lacks_reasons);
    let mut cells = cells![catalog.pid_of(Owner::Task(id)), task.tid, task.name.as_deref()];
    cells.extend(State::ALL.map(|state| totals.schedule.map(|schedule| schedule.state_ns[state as usize]).into()));
    cells.extend(cells![
        observed.map(|schedule| schedule.switches),
        explained.map(|schedule| schedule.switches.saturating_sub(schedule.preemptions)),
        explained.map(|schedule| schedule.preemptions),
        observed.filter(|schedule| !schedule.lacks_cpus).map(|schedule| schedule.migrations),
        (known.wakeups && (observed.is_some() || totals.wakeups > 0)).then_some(totals.wakeups),
        observed.and_then(|schedule| schedule.wait_max_ns),
        Cell::Empty,
        Cell::Empty,
        known.syscalls.then_some(totals.syscalls),
        totals.syscall_ns,
        parent_pid(catalog, task),
        task.cmdline.as_deref(),
        task.start_ns,
        task.end_ns,
        task.exit_status,
        Cell::Empty,
        known.slices.then_some(totals.slices),
        totals.slice_ns,
    ]);
    cells
}

/// Run time for each switch and for each migration, unless the source gave them.
fn derive_averages(cells: &mut [Cell], is_given: impl Fn(usize) -> bool) {
    let index = |name| COLUMNS.iter().position(|&(known, _)| known == name).unwrap_or_default();
    for (average, divisor) in
        [(index("avg_atom_ns"), index("switches")), (index("avg_per_cpu_ns"), index("migrations"))]
    {
        if !is_given(average) {
            let parts = cells[index("running_ns")].as_i64().zip(cells[divisor].as_i64());
            cells[average] = parts.and_then(|(running_ns, count)| running_ns.checked_div(count)).into();
        }
    }
}

/// A thread has the parent of its process. The bound ends a loop that only a damaged file could hold.
fn parent_pid(catalog: &Catalog, task: &Task) -> Option<i64> {
    let ancestors = std::iter::successors(catalog.task(task.parent?), |ancestor| catalog.task(ancestor.parent?));
    let creator = ancestors.take(1000).find(|ancestor| ancestor.process != task.process)?;
    catalog.process(creator.process?)?.pid
}
