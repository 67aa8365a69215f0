//! Time in system calls: by name, thread, error, or file.

mod descriptors;
mod files;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::files::Files;
use super::spread::{Passes, Spread};
use super::{Analysis, Query, Setting, SettingKind};
use crate::model::given::SYSCALL_SUMMARY;
use crate::model::system_calls::Transfer;
use crate::model::{Flags, Row, RowId, StringId, TaskId, TrackKind};
use crate::table::{Cell, Column, Table, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "syscalls",
    title: "System calls",
    about: "Time in system calls, by name, thread, error or file",
    options: &[
        Setting {
            name: "by",
            help: "What a row stands for",
            kind: SettingKind::Choice(&["call", "task", "error", "file"]),
        },
        Setting {
            name: "by-task",
            help: "Split each row by thread",
            kind: SettingKind::Switch,
        },
        Setting {
            name: "histogram",
            help: "Split each row by duration, in powers of two",
            kind: SettingKind::Switch,
        },
    ],
    applies: |catalog| {
        catalog.has(TrackKind::Syscalls)
            || catalog.table_names().any(|name| name == SYSCALL_SUMMARY)
    },
    answer: |query| Box::pin(answer(query)),
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    Call,
    Task,
    Error,
    File,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Key {
    /// A string's id, or a file's.
    name: u32,
    task: Option<TaskId>,
    /// Holds the durations from `2^bucket / 2` up to `2^bucket`.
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
    is_by_task: bool,
    is_histogram: bool,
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
        transfer: Option<Transfer>,
    ) {
        let has_duration = !row.has(Flags::UNFINISHED | Flags::NO_DURATION);
        let bucket = (self.is_histogram && has_duration)
            .then(|| (i64::BITS - row.dur_ns.leading_zeros()) as u8);
        let group = self
            .all
            .entry(Key {
                name,
                task: task.filter(|_| self.is_by_task),
                bucket,
            })
            .or_default();
        if self.passes.is_first() {
            group.calls += u64::from(!row.has(Flags::UNFINISHED));
            group.never_returned += u64::from(row.has(Flags::UNFINISHED));
            group.errors += u64::from(row.has(Flags::ERROR));
            if let Some(transfer) = transfer
                && let Some(moved) = row.as_syscall().success()
            {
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

async fn answer(query: Query) -> Result<Table> {
    let by = match query.setting("by") {
        Some("task") => By::Task,
        Some("error") => By::Error,
        Some("file") => By::File,
        _ => By::Call,
    };
    let mut groups = Groups {
        is_by_task: by == By::Task || query.setting("by-task").is_some(),
        is_histogram: query.setting("histogram").is_some(),
        all: FxHashMap::default(),
        passes: Passes::default(),
    };
    let mut files = Files::default();
    loop {
        if by == By::File {
            files = files::follow(&query, |used| {
                groups.add(used.file, Some(used.task), used.row, used.id, used.transfer);
            })
            .await?;
        }
        for (id, track) in query.tracks(TrackKind::Syscalls).filter(|_| by != By::File) {
            let scan = query.scan(id, |row, rows| match by {
                By::Call => groups.add(row.name, track.owner.task(), row, rows.id(), None),
                By::Error => {
                    if let Some(error) = row.as_syscall().error() {
                        groups.add(error.0, track.owner.task(), row, rows.id(), None);
                    }
                }
                By::Task | By::File => groups.add(0, track.owner.task(), row, rows.id(), None),
            });
            scan.await?;
        }
        if !groups.passes.again() {
            break;
        }
    }
    let mut table = tabulate(&query, by, groups, &files)?;
    if !query.catalog().has(TrackKind::Syscalls)
        && query.settings.iter().all(|(_, value)| value == "call")
    {
        add_summaries(&query, &mut table)?;
    } else if !query.catalog().has(TrackKind::Syscalls) {
        table.notes.push(
            "this trace has no single calls; a summary such as that of `strace -c` gives totals by call only"
                .to_owned(),
        );
    }
    let is_histogram = table.column_index("from_ns").is_some();
    table.rank_by(if is_histogram {
        &[]
    } else {
        &["total_ns", "summary_ns", "calls"]
    });
    Ok(table)
}

fn tabulate(query: &Query, by: By, groups: Groups, files: &Files) -> Result<Table> {
    let mut columns = vec![
        ("name", Unit::Text),
        ("calls", Unit::Count),
        ("errors", Unit::Count),
        ("total_ns", Unit::Duration),
        ("min_ns", Unit::Duration),
        ("p50_ns", Unit::Duration),
        ("p99_ns", Unit::Duration),
        ("max_ns", Unit::Duration),
        ("never_returned", Unit::Count),
    ];
    columns.extend(groups.is_by_task.then_some(("tid", Unit::Id)));
    if by == By::File {
        columns.extend([("read_bytes", Unit::Bytes), ("written_bytes", Unit::Bytes)]);
    }
    if groups.is_histogram {
        columns.extend([("from_ns", Unit::Duration), ("below_ns", Unit::Duration)]);
    }
    let is_wide = by == By::File || groups.is_histogram;
    let mut table = Table::new(&columns).with_details(if is_wide {
        &["min_ns", "p99_ns", "never_returned"]
    } else {
        &[]
    });
    for (key, mut group) in BTreeMap::from_iter(groups.all) {
        let task = key.task.and_then(|task| query.catalog().task(task));
        let name: Option<Arc<str>> = match by {
            By::Call | By::Error => Some(query.trace.text(StringId(key.name))?),
            By::Task => task.and_then(|task| task.name.as_deref()).map(Arc::from),
            By::File => Some(files.name(key.name)),
        };
        let spread = &mut group.durations;
        let [p50_ns, _, p99_ns] = spread.p50_p95_p99_ns();
        let mut cells = cells![
            name,
            group.calls,
            group.errors,
            spread.total_ns(),
            spread.min_ns(),
            p50_ns,
            p99_ns
        ];
        cells.extend(cells![spread.max_ns(), group.never_returned]);
        cells.extend(
            groups
                .is_by_task
                .then(|| task.and_then(|task| task.tid).into()),
        );
        if by == By::File {
            cells.extend(cells![group.read_bytes, group.written_bytes]);
        }
        if groups.is_histogram {
            let below_ns = key
                .bucket
                .and_then(|bucket| 1u64.checked_shl(bucket.into()));
            cells.extend(cells![below_ns.map(|below_ns| below_ns / 2), below_ns]);
        }
        let link = table.push(cells);
        link.task = key.task;
        link.row = spread.longest_row();
    }
    if files.has_unnamed {
        table.notes.push(
            "A descriptor whose opening or path the trace lacks goes by its number.".to_owned(),
        );
    }
    Ok(table)
}

/// For a log that has only the counts of `strace -c`.
fn add_summaries(query: &Query, table: &mut Table) -> Result<()> {
    let mut sums = BTreeMap::<String, [Option<i64>; 3]>::new();
    for summary in query.trace.tables(SYSCALL_SUMMARY)? {
        for row in 0..summary.rows.len() {
            let name = summary.cell(row, "name").as_str().unwrap_or_default();
            for (sum, column) in sums.entry(name.to_owned()).or_default().iter_mut().zip([
                "calls",
                "errors",
                "summary_ns",
            ]) {
                *sum = summary
                    .cell(row, column)
                    .as_i64()
                    .map(|value| value.saturating_add(sum.unwrap_or(0)));
            }
        }
    }
    if !sums.is_empty() {
        table
            .columns
            .push(Column::new("summary_ns", Unit::Duration));
        table
            .notes
            .push("This is strace's own summary; its time is CPU time in the kernel, unless it ran with -w.".into());
    }
    for (name, [calls, errors, summary_ns]) in sums {
        let mut cells = cells![name, calls, errors];
        cells.resize(table.columns.len() - 1, Cell::Empty);
        cells.push(summary_ns.into());
        table.push(cells);
    }
    Ok(())
}
