//! Where each thread's time went.

use serde::{Serialize, Serializer};

use super::{Analysis, Job, Query, grouping};
use crate::model::{Catalog, Flags, Owner, Row, State, Task, TaskId, Track, TrackKind};
use crate::sorting::Sorting;
use crate::store::JsonBlock;
use crate::table::{Cell, Column, Link, Table, TableRow, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "tasks",
    title: "Tasks",
    about: "Where each thread's time went",
    options: grouping::OPTIONS,
    applies: |catalog| !catalog.tasks.is_empty(),
    answer: |query| Box::pin(answer(query)),
};

pub(super) const TRACKS_READ: &[TrackKind] = &[
    TrackKind::States,
    TrackKind::Wakeups,
    TrackKind::Syscalls,
    TrackKind::Slices,
];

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
        let state = row.as_state().state();
        self.state_ns[state as usize] = self.state_ns[state as usize].saturating_add(row.dur_ns);
        self.switches += u64::from(row.has(Flags::SWITCHED_OUT));
        self.preemptions += u64::from(row.has(Flags::PREEMPTED));
        self.migrations += u64::from(row.has(Flags::MIGRATED));
        self.lacks_cpus |=
            state == State::Running && row.as_state().cpu().is_none() && !row.has(Flags::ESTIMATED);
        self.is_observed |= !row.has(Flags::ESTIMATED);
        self.lacks_reasons |= row.has(Flags::NO_REASON);
        self.is_sampled |= row.has(Flags::ESTIMATED);
        if state == State::Runnable && !row.has(Flags::ESTIMATED) {
            self.wait_max_ns = self.wait_max_ns.max(Some(row.dur_ns));
        }
    }
}

fn add_to(total_ns: &mut Option<i64>, ns: Option<i64>) {
    *total_ns = ns
        .map(|ns| ns.saturating_add(total_ns.unwrap_or(0)))
        .or(*total_ns);
}

async fn sum_rows(query: &Query) -> Result<Vec<Totals>> {
    let catalog = query.catalog();
    let mut all = vec![Totals::default(); catalog.tasks.len()];
    for &kind in TRACKS_READ {
        for (id, track) in query.tracks(kind) {
            let Some(totals) = track.owner.task().map(|task| &mut all[task.0 as usize]) else {
                continue;
            };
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
                        add_to(
                            &mut totals.syscall_ns,
                            (!row.has(Flags::NO_DURATION)).then_some(row.dur_ns),
                        );
                    }
                    _ => {
                        totals.slices += 1;
                        add_to(
                            &mut totals.slice_ns,
                            is_timed.then(|| row.as_slice().self_ns()),
                        );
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
            of_source[source as usize] = of_source[source as usize].or(Self {
                wakeups,
                syscalls,
                slices,
            });
        }
        // A task with no track has no source to go by, unless there is only one.
        let at_least = if let [only] = of_source[..] {
            only
        } else {
            Self::default()
        };
        let mut of_task = vec![at_least; catalog.tasks.len()];
        for (task, track) in catalog
            .tracks
            .iter()
            .filter_map(|track| Some((track.owner.task()?.0 as usize, track)))
        {
            of_task[task] = of_task[task].or(of_source[track.source as usize]);
        }
        of_task
    }
}

/// Makes the table's rows one at a time. A row takes over a kilobyte, so those who can do without the whole table should.
struct RowMaker {
    query: Query,
    /// The columns and the notes.
    empty_table: Table,
    /// By task.
    totals: Vec<Totals>,
    known: Vec<Known>,
    /// The column that each of the catalog's `stat_columns` fills.
    stat_indexes: Vec<usize>,
}

impl RowMaker {
    async fn new(query: Query) -> Result<Self> {
        let catalog = query.catalog();
        let totals = sum_rows(&query).await?;
        let known = Known::of_each_task(catalog);
        let mut table = Table::new(&COLUMNS).with_details(&DETAILS);
        let stat_indexes: Vec<usize> = catalog
            .stat_columns
            .iter()
            .map(|column| index_or_add(&mut table, column))
            .collect();
        if !query.covers_all_time() && !stat_indexes.is_empty() {
            let note = "Totals that the source gives only for its whole time are left out of a time range.";
            table.notes.push(note.to_owned());
        }
        if totals
            .iter()
            .any(|totals| totals.schedule.is_some_and(|schedule| schedule.is_sampled))
        {
            let note = "Some states were sampled: times that are not the kernel's own totals are estimates.";
            table.notes.push(note.to_owned());
        }
        Ok(Self {
            query,
            empty_table: table,
            totals,
            known,
            stat_indexes,
        })
    }

    /// Those that have a row.
    fn tasks(&self) -> impl Iterator<Item = TaskId> {
        let all = (0..).map(TaskId).zip(&self.totals);
        all.filter(|&(id, totals)| {
            self.query.includes(id) && (self.query.covers_all_time() || totals.is_in_range)
        })
        .map(|(id, _)| id)
    }

    fn row(&self, id: TaskId) -> TableRow {
        let catalog = self.query.catalog();
        let index = id.0 as usize;
        let task = &catalog.tasks[index];
        let mut cells = Vec::with_capacity(self.empty_table.columns.len());
        cells.extend(cells_of(
            catalog,
            id,
            task,
            &self.totals[index],
            &self.known[index],
        ));
        cells.resize(self.empty_table.columns.len(), Cell::Empty);

        let mut is_given = [false; COLUMNS.len()];
        if self.query.covers_all_time() {
            for (stat, value) in task.stats.iter() {
                let column = self.stat_indexes[stat as usize];
                cells[column] = value;
                if let Some(is_given) = is_given.get_mut(column) {
                    *is_given = true;
                }
            }
        }
        derive_averages(&mut cells, |column| is_given[column]);
        TableRow {
            cells,
            link: Link {
                task: Some(id),
                ..Link::default()
            },
        }
    }

    /// In the order that [`Table::rank_by`] gives the plain table. Only the cells that decide it are kept.
    fn ranked_tasks(&self) -> Vec<TaskId> {
        let deciding =
            grouping::RANKED_BY.map(|name| self.empty_table.column_index(name).unwrap_or_default());
        let mut keyed = Vec::new();
        for id in self.tasks() {
            let cells = self.row(id).cells;
            keyed.push((
                deciding.map(|column| cells[column].clone()),
                cells[0].as_i64(),
                id,
            ));
        }
        keyed.order_by(|(left, left_pid, _), (right, right_pid, _)| {
            let mut orders = left
                .iter()
                .zip(right)
                .map(|(left, right)| left.compare_in_column(right, true));
            orders
                .find(|order| order.is_ne())
                .unwrap_or(left_pid.cmp(right_pid))
        });
        keyed.iter().map(|&(_, _, id)| id).collect()
    }
}

async fn answer(query: Query) -> Result<Table> {
    let maker = RowMaker::new(query.clone()).await?;
    let mut table = maker.empty_table.clone();
    table.rows.extend(maker.tasks().map(|id| maker.row(id)));
    drop(maker);
    grouping::apply(&query, &mut table)?;
    Ok(table)
}

/// The first `count` rows of the plain table.
pub fn busiest_tasks(query: Query, count: usize) -> Result<Table> {
    let maker = Job::new(query, RowMaker::new).finish()?;
    let mut table = maker.empty_table.clone();
    table.rows.extend(
        maker
            .ranked_tasks()
            .into_iter()
            .take(count)
            .map(|id| maker.row(id)),
    );
    Ok(table)
}

/// The plain table, as a file carries it.
pub(super) fn as_block(query: &Query) -> Result<JsonBlock> {
    /// It is written as a [`Table`] is.
    #[derive(Serialize)]
    struct LazyTable<'a> {
        columns: &'a [Column],
        #[serde(serialize_with = "ranked_rows")]
        rows: &'a RowMaker,
        notes: &'a [String],
    }

    fn ranked_rows<S: Serializer>(
        maker: &RowMaker,
        serializer: S,
    ) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_seq(maker.ranked_tasks().into_iter().map(|id| maker.row(id)))
    }

    let maker = Job::new(query.clone(), RowMaker::new).finish()?;
    let Table { columns, notes, .. } = &maker.empty_table;
    JsonBlock::of(&LazyTable {
        columns,
        rows: &maker,
        notes,
    })
}

fn index_or_add(table: &mut Table, column: &Column) -> usize {
    table.column_index(&column.name).unwrap_or_else(|| {
        table.columns.push(Column {
            is_detail: true,
            ..column.clone()
        });
        table.columns.len() - 1
    })
}

fn cells_of(
    catalog: &Catalog,
    id: TaskId,
    task: &Task,
    totals: &Totals,
    known: &Known,
) -> Vec<Cell> {
    let observed = totals.schedule.filter(|schedule| schedule.is_observed);
    let explained = observed.filter(|schedule| !schedule.lacks_reasons);
    let mut cells = cells![
        catalog.pid_of(Owner::Task(id)),
        task.tid,
        task.name.as_deref()
    ];
    cells.extend(State::ALL.map(|state| {
        totals
            .schedule
            .map(|schedule| schedule.state_ns[state as usize])
            .into()
    }));
    cells.extend(cells![
        observed.map(|schedule| schedule.switches),
        explained.map(|schedule| schedule.switches.saturating_sub(schedule.preemptions)),
        explained.map(|schedule| schedule.preemptions),
        observed
            .filter(|schedule| !schedule.lacks_cpus)
            .map(|schedule| schedule.migrations),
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
    let index = |name| {
        COLUMNS
            .iter()
            .position(|&(known, _)| known == name)
            .unwrap_or_default()
    };
    for (average, divisor) in [
        (index("avg_atom_ns"), index("switches")),
        (index("avg_per_cpu_ns"), index("migrations")),
    ] {
        if !is_given(average) {
            let parts = cells[index("running_ns")]
                .as_i64()
                .zip(cells[divisor].as_i64());
            cells[average] = parts
                .and_then(|(running_ns, count)| running_ns.checked_div(count))
                .into();
        }
    }
}

/// A thread has the parent of its process. The bound ends a loop that only a damaged file could hold.
fn parent_pid(catalog: &Catalog, task: &Task) -> Option<i64> {
    let ancestors = std::iter::successors(catalog.task(task.parent?), |ancestor| {
        catalog.task(ancestor.parent?)
    });
    let creator = ancestors
        .take(1000)
        .find(|ancestor| ancestor.process != task.process)?;
    catalog.process(creator.process?)?.pid
}
