//! Time in system calls: by name, thread, error, or file.

mod arguments;
mod descriptors;
mod files;
mod folders;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::files::Files;
use super::settings::{Choice, Switch, choices};
use super::spread::{Durations, Passes, Spread};
use super::{Analysis, Query, Stored};
use crate::model::given::SYSCALL_SUMMARY;
use crate::model::system_calls::Transfer;
use crate::model::{Flags, Row, RowId, StringId, TaskId, TrackKind};
use crate::table::{Column, Role, Table, Total, Unit};
use crate::{Result, cells};

choices! {
    enum By {
        Call = "call",
        Task = "task",
        Error = "error",
        File = "file",
    }
}

const BY: Choice<By> = Choice::new("by", "What a row stands for");
const BY_TASK: Switch = Switch::new("by-task", "Split each row by thread");
const HISTOGRAM: Switch = Switch::new("histogram", "Split each row by duration, in powers of two");

pub const ANALYSIS: Analysis = Analysis {
    name: "syscalls",
    title: "System calls",
    about: "Time in system calls, by name, thread, error or file",
    examples: &["strace.log --by-task"],
    options: &[BY.setting, BY_TASK.setting, HISTOGRAM.setting],
    applies: |catalog| {
        catalog.has(TrackKind::Syscalls)
            || catalog.table_names().any(|name| name == SYSCALL_SUMMARY)
    },
    answer: |query| Box::pin(answer(query)),
    stored: Some(Stored {
        revision: 5,
        is_worthwhile: |_| true,
        work_out: |query| Stored::block(async move { by_call(&query).await }),
    }),
    ..Analysis::DEFAULTS
};

/// The calls of one row of the table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CallGroup {
    /// The name of the call, thread, error or file.
    pub name: Option<String>,
    pub calls: Option<i64>,
    pub errors: Option<i64>,
    pub never_returned: Option<i64>,
    pub durations: Durations,
    /// The thread that made the calls, if rows are split by thread.
    pub task: Option<TaskId>,
    pub read_bytes: Option<i64>,
    pub written_bytes: Option<i64>,
    /// In a histogram, the durations are below this, and at least half of it.
    pub below_ns: Option<u64>,
    /// The time that a summary of `strace -c` gives.
    pub summary_ns: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Calls {
    pub groups: Vec<CallGroup>,
    /// True if the groups come from the summary of `strace -c`, and not from single calls.
    pub is_summary: bool,
    pub notes: Vec<String>,
}

/// How calls are divided into rows.
#[derive(Clone, Copy, PartialEq)]
struct Split {
    by: By,
    is_by_task: bool,
    is_histogram: bool,
}

impl Split {
    const BY_CALL: Self = Self {
        by: By::Call,
        is_by_task: false,
        is_histogram: false,
    };
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    /// The id of a string, or of a file if rows are files.
    name: u32,
    task: Option<TaskId>,
    /// In a histogram, the row holds the durations from `2^bucket / 2` up to `2^bucket`.
    bucket: Option<u8>,
}

#[derive(Default)]
struct Group {
    calls: u64,
    errors: u64,
    never_returned: u64,
    read_bytes: Option<i64>,
    written_bytes: Option<i64>,
    durations: Spread,
}

struct Groups {
    split: Split,
    all: FxHashMap<Key, Group>,
    passes: Passes,
}

impl Groups {
    #[inline]
    fn add(
        &mut self,
        name: u32,
        task: Option<TaskId>,
        row: Row,
        id: RowId,
        transfers: &[Option<Transfer>],
    ) {
        let has_duration = !row.has(Flags::UNFINISHED | Flags::NO_DURATION);
        let bucket = (self.split.is_histogram && has_duration)
            .then(|| (i64::BITS - row.dur_ns.leading_zeros()) as u8);
        let group = self
            .all
            .entry(Key {
                name,
                task: task.filter(|_| self.split.is_by_task),
                bucket,
            })
            .or_default();
        if self.passes.is_first() {
            group.calls += u64::from(!row.has(Flags::UNFINISHED));
            group.never_returned += u64::from(row.has(Flags::UNFINISHED));
            group.errors += u64::from(row.has(Flags::ERROR));
            for &transfer in transfers.iter().flatten() {
                let Some(moved) = row.as_syscall().success() else {
                    break;
                };
                let bytes = if transfer == Transfer::Read {
                    &mut group.read_bytes
                } else {
                    &mut group.written_bytes
                };
                *bytes = Some(bytes.unwrap_or(0).saturating_add(moved));
            }
        }
        if has_duration {
            group.durations.add(row.dur_ns, Some(id), &mut self.passes);
        }
    }
}

/// One group for each name of a call.
pub async fn by_call(query: &Query) -> Result<Calls> {
    let query = &query.without_settings();
    ANALYSIS
        .recall_or(query, work_out(query, Split::BY_CALL))
        .await
}

/// One group for each name of a call in each task.
pub(crate) async fn by_call_and_task(query: &Query) -> Result<Calls> {
    let split = Split {
        is_by_task: true,
        ..Split::BY_CALL
    };
    work_out(&query.without_settings(), split).await
}

async fn answer(query: Query) -> Result<Table> {
    let by = BY.value(&query.settings)?;
    let split = Split {
        by,
        is_by_task: by == By::Task || BY_TASK.is_on(&query.settings),
        is_histogram: HISTOGRAM.is_on(&query.settings),
    };
    let calls = if split == Split::BY_CALL {
        by_call(&query).await?
    } else {
        work_out(&query, split).await?
    };
    Ok(tabulate(&query, split, calls))
}

async fn work_out(query: &Query, split: Split) -> Result<Calls> {
    if query.catalog().records(TrackKind::Syscalls) {
        return group_calls(query, split).await;
    }
    if split == Split::BY_CALL {
        return sum_summaries(query);
    }
    let note = "this trace has no single calls; a summary such as that of `strace -c` gives totals by call only";
    Ok(Calls {
        notes: vec![note.to_owned()],
        ..Calls::default()
    })
}

async fn group_calls(query: &Query, split: Split) -> Result<Calls> {
    let by = split.by;
    let mut groups = Groups {
        split,
        all: FxHashMap::default(),
        passes: Passes::default(),
    };
    let mut files = Files::default();
    loop {
        if by == By::File {
            files = files::follow(query, |used| {
                groups.add(
                    used.file,
                    Some(used.task),
                    used.row,
                    used.id,
                    &used.transfers,
                );
            })
            .await?;
        } else {
            for (id, track) in query.tracks(TrackKind::Syscalls) {
                let scan = query.scan(id, |row, rows| match by {
                    By::Call => groups.add(row.name, track.owner.task(), row, rows.id(), &[]),
                    By::Error => {
                        if let Some(error) = row.as_syscall().error() {
                            groups.add(error.0, track.owner.task(), row, rows.id(), &[]);
                        }
                    }
                    By::Task | By::File => groups.add(0, track.owner.task(), row, rows.id(), &[]),
                });
                scan.await?;
            }
        }
        if !groups.passes.again() {
            break;
        }
    }

    let mut calls = Calls::default();
    for (key, group) in BTreeMap::from_iter(groups.all) {
        let name = match by {
            By::Call | By::Error => Some(query.trace.text(StringId(key.name))?.to_string()),
            By::Task => key
                .task
                .and_then(|task| query.catalog().task(task)?.name.clone()),
            By::File => Some(files.name(key.name).to_string()),
        };
        calls.groups.push(CallGroup {
            name,
            calls: Some(group.calls as i64),
            errors: Some(group.errors as i64),
            never_returned: Some(group.never_returned as i64),
            durations: group.durations.finish(),
            task: key.task,
            read_bytes: group.read_bytes,
            written_bytes: group.written_bytes,
            below_ns: key
                .bucket
                .and_then(|bucket| 1u64.checked_shl(bucket.into())),
            summary_ns: None,
        });
    }
    if files.has_unnamed {
        let note = "A descriptor whose opening or path the trace lacks goes by its number.";
        calls.notes.push(note.to_owned());
    }
    if files.has_copies {
        let note = "A call that copies from one file to another counts under both.";
        calls.notes.push(note.to_owned());
    }
    Ok(calls)
}

/// Adds up the summaries of `strace -c`, for a log that has no single calls.
fn sum_summaries(query: &Query) -> Result<Calls> {
    let mut by_name = BTreeMap::<String, CallGroup>::new();
    for summary in query.trace.tables(SYSCALL_SUMMARY)? {
        for row in 0..summary.rows.len() {
            let name = summary.cell(row, "name").as_str().unwrap_or_default();
            let plus = |sum: Option<i64>, column| {
                let value = summary.cell(row, column).as_i64()?;
                Some(value.saturating_add(sum.unwrap_or(0)))
            };
            let group = by_name.entry(name.to_owned()).or_default();
            group.name = Some(name.to_owned());
            group.calls = plus(group.calls, "calls");
            group.errors = plus(group.errors, "errors");
            group.summary_ns = plus(group.summary_ns, "summary_ns");
        }
    }
    if by_name.is_empty() {
        return Ok(Calls::default());
    }
    let note =
        "This is strace's own summary; its time is CPU time in the kernel, unless it ran with -w.";
    Ok(Calls {
        groups: by_name.into_values().collect(),
        is_summary: true,
        notes: vec![note.to_owned()],
    })
}

fn empty_table(split: Split, is_summary: bool) -> Table {
    let mut columns = vec![
        Column::new("name", Unit::Text),
        Column::new("calls", Unit::Count),
        Column::new("errors", Unit::Count),
        Column::new("total_ns", Unit::Duration),
    ];
    columns.extend(Durations::range_columns());
    columns.push(Column::new("never_returned", Unit::Count).with_role(Role::Exception));
    if split.is_by_task {
        columns.push(Column::new("tid", Unit::Id));
    }
    if split.by == By::File {
        columns.push(Column::new("read_bytes", Unit::Bytes));
        columns.push(Column::new("written_bytes", Unit::Bytes));
    }
    if split.is_histogram {
        columns.push(Column::new("from_ns", Unit::Duration).totalled(Total::Min));
        columns.push(Column::new("below_ns", Unit::Duration).totalled(Total::Max));
    }
    if is_summary {
        columns.push(Column::new("summary_ns", Unit::Duration));
    }
    let table = Table::with_columns(columns);
    if split.by == By::File || split.is_histogram {
        // These views have more columns than fit on a line.
        table.with_details(&["min_ns", "p99_ns", "never_returned"])
    } else {
        table
    }
}

fn tabulate(query: &Query, split: Split, calls: Calls) -> Table {
    let mut table = empty_table(split, calls.is_summary);
    table.notes = calls.notes;
    for group in calls.groups {
        let mut cells = cells![
            group.name,
            group.calls,
            group.errors,
            group.durations.total_ns
        ];
        cells.extend(group.durations.range_cells());
        cells.push(group.never_returned.into());
        if split.is_by_task {
            let tid = group.task.and_then(|task| query.catalog().task(task)?.tid);
            cells.push(tid.into());
        }
        if split.by == By::File {
            cells.extend(cells![group.read_bytes, group.written_bytes]);
        }
        if split.is_histogram {
            let from_ns = group.below_ns.map(|below_ns| below_ns / 2);
            cells.extend(cells![from_ns, group.below_ns]);
        }
        if calls.is_summary {
            cells.push(group.summary_ns.into());
        }
        let link = table.push(cells);
        link.task = group.task;
        link.row = group.durations.longest_row;
    }
    if split.is_histogram {
        // With no column to rank by, rows go by their names, and the buckets of each name stay in order.
        table.rank_by(&[]);
    } else {
        table.rank_by(&["total_ns", "summary_ns", "calls"]);
    }
    table
}
