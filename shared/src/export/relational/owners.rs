//! Sources and threads.

use rustc_hash::FxHashMap;

use super::Type::{Integer, Key, Text};
use super::{Datum, Relation, Sink, data};
use crate::Result;
use crate::analysis::{self, Query};
use crate::model::{Owner, TaskId, Trace};

pub const SOURCES: Relation = Relation {
    name: "sources",
    columns: &[
        ("name", Text),
        ("format", Text),
        ("host", Text),
        ("command", Text),
        ("start_ns", Integer),
        ("end_ns", Integer),
        ("events", Integer),
    ],
    rows: |trace, sink| {
        trace.catalog().sources.iter().try_for_each(|source| {
            let (start_ns, end_ns) = source.span.map(|span| (span.start_ns, span.end_ns)).unzip();
            let (command, events) = (source.fact("command"), i64::try_from(source.events).ok());
            sink(data![&source.name, &source.format, source.host.as_ref(), command, start_ns, end_ns, events])
        })
    },
};

/// The columns after `exit_status` are those of `agent tasks`.
pub const THREADS: Relation = Relation {
    name: "threads",
    columns: &[
        ("id", Key),
        ("pid", Integer),
        ("tid", Integer),
        ("name", Text),
        ("process_name", Text),
        ("machine", Text),
        ("cmdline", Text),
        ("parent_id", Integer),
        ("start_ns", Integer),
        ("end_ns", Integer),
        ("exit_status", Integer),
        ("running_ns", Integer),
        ("runnable_ns", Integer),
        ("sleeping_ns", Integer),
        ("blocked_ns", Integer),
        ("unsplit_ns", Integer),
        ("switches", Integer),
        ("voluntary_switches", Integer),
        ("involuntary_switches", Integer),
        ("migrations", Integer),
        ("wakeups", Integer),
        ("wait_max_ns", Integer),
        ("syscalls", Integer),
        ("syscall_ns", Integer),
        ("peak_rss_bytes", Integer),
    ],
    rows: threads,
};

fn threads(trace: &Trace, sink: &mut Sink<'_>) -> Result<()> {
    let catalog = trace.catalog();
    let totals = analysis::find("tasks").map(|tasks| tasks.run(Query::new(trace))).transpose()?.unwrap_or_default();
    let rows: FxHashMap<_, _> = totals.rows.iter().enumerate().map(|(index, row)| (row.link.task, index)).collect();
    for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
        let process = task.process.and_then(|process| catalog.process(process));
        let own = data![
            id.0,
            catalog.pid_of(Owner::Task(id)),
            task.tid,
            task.name.as_ref(),
            process.and_then(|process| process.name.as_ref()),
            process.and_then(|process| process.machine.as_ref()),
            task.cmdline.as_deref(),
            task.parent.map(|parent| parent.0),
            task.start_ns,
            task.end_ns,
            task.exit_status,
        ];
        let total = |&(column, _): &(&str, _)| Datum::from(rows.get(&Some(id)).map(|&row| totals.cell(row, column)));
        sink(&own.iter().copied().chain(THREADS.columns[own.len()..].iter().map(total)).collect::<Vec<_>>())?;
    }
    Ok(())
}
