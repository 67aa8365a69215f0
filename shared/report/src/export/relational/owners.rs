//! Sources and threads.

use super::Type::{Integer, Key, Text};
use super::{Relation, Sink, data};
use crate::Result;
use crate::analysis::tasks::Tasks;
use crate::analysis::{Job, Query};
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
        for source in &trace.catalog().sources {
            let (start_ns, end_ns) = source.span.map(|span| (span.start_ns, span.end_ns)).unzip();
            let command = source.fact("command");
            let events = i64::try_from(source.events).ok();
            sink(data![
                &source.name,
                &source.format,
                source.host.as_ref(),
                command,
                start_ns,
                end_ns,
                events
            ])?;
        }
        Ok(())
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
    let tasks = Job::new(Query::new(trace), Tasks::of).finish()?;
    for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
        let process = task.process.and_then(|process| catalog.process(process));
        let totals = tasks.totals(id);
        sink(data![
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
            totals.running_ns,
            totals.runnable_ns,
            totals.sleeping_ns,
            totals.blocked_ns,
            totals.unsplit_ns,
            totals.switches,
            totals.voluntary_switches,
            totals.involuntary_switches,
            totals.migrations,
            totals.wakeups,
            totals.wait_max_ns,
            totals.syscalls,
            totals.syscall_ns,
            totals.peak_rss_bytes,
        ])?;
    }
    Ok(())
}
