//! The waits of all tasks, by what they waited on: each lock, pipe, socket and file, with who waited and who ended it.

use std::collections::BTreeMap;

use super::findings::kind_of;
use super::history::{Cause, History, ROWS_PER_BATCH, Stretch};
use super::sentences::{name_of, object_of};
use super::{Finding, LEAST_COST_NS, has_activity};
use crate::analysis::{Analysis, Query};
use crate::model::{Catalog, ProcessId, State, TaskId};
use crate::sorting::Sorting;
use crate::table::{Table, Total, Unit, format_count};
use crate::time::{Span, format_duration};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "waits",
    title: "Waits",
    about: "Time off the CPU by lock, pipe, socket and file, with who waited and who ended the wait",
    examples: &["trace.twl"],
    applies: |catalog| catalog.span.is_some() && has_activity(catalog),
    answer: |query| Box::pin(answer(query)),
    ..Analysis::DEFAULTS
};

const NAMES_LISTED: usize = 4;

/// An address or a descriptor means something only within its process.
type Object = (Cause, Option<String>, Option<ProcessId>);

#[derive(Default)]
struct Waits {
    count: i64,
    total_ns: i64,
    longest: Option<(Span, TaskId)>,
    waiters: BTreeMap<TaskId, i64>,
    wakers: BTreeMap<TaskId, i64>,
}

impl Waits {
    fn add(&mut self, task: TaskId, span: Span, wait: Stretch) {
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(span.duration_ns());
        if self
            .longest
            .is_none_or(|(longest, _)| span.duration_ns() > longest.duration_ns())
        {
            self.longest = Some((span, task));
        }
        *self.waiters.entry(task).or_default() += span.duration_ns();
        if let Some(waker) = wait.waker.task() {
            *self.wakers.entry(waker).or_default() += span.duration_ns();
        }
    }
}

async fn by_object(
    history: &mut History<'_>,
    only_stalls: bool,
) -> Result<BTreeMap<Object, Waits>> {
    let query = history.query;
    let mut objects = BTreeMap::<Object, Waits>::new();
    let mut batch = Vec::new();
    let Some(range) = query
        .catalog()
        .span
        .and_then(|span| span.intersection(query.span))
    else {
        return Ok(objects);
    };
    for task in (0..query.catalog().tasks.len() as u32)
        .map(TaskId)
        .filter(|&task| query.includes(task))
    {
        let mut cursor = history.waits_of(task, range, if only_stalls { LEAST_COST_NS } else { 1 });
        while let Some(unread) = &mut cursor {
            if !history.read_waits(unread, &mut batch)? {
                cursor = None;
            }
            for wait in batch.drain(..) {
                if !only_stalls || history.may_be_stall(task, wait)? {
                    let inside = wait.span.intersection(range).unwrap_or(wait.span);
                    objects
                        .entry(awaited(history, task, wait).await?)
                        .or_default()
                        .add(task, inside, wait);
                }
            }
            query.pause(ROWS_PER_BATCH).await;
        }
    }
    Ok(objects)
}

async fn awaited(history: &mut History<'_>, task: TaskId, wait: Stretch) -> Result<Object> {
    let (cause, call) = if wait.state == State::Runnable {
        (Cause::Runnable, None)
    } else {
        history.explain(task, wait).await?
    };
    let Some(call) = call else {
        return Ok((cause, None, None));
    };
    let name = match object_of(history, call.id)? {
        Some(object) => object,
        None => history.query.trace.text(call.row.name_id())?.to_string(),
    };
    let is_local = name.starts_with("0x") || name.starts_with("descriptor ");
    Ok((
        cause,
        Some(name),
        history
            .query
            .catalog()
            .task(task)
            .and_then(|task| task.process)
            .filter(|_| is_local),
    ))
}

/// The names of the tasks with the most time.
fn names(catalog: &Catalog, time_by_task: &BTreeMap<TaskId, i64>) -> Option<String> {
    let mut by_name = BTreeMap::<String, (i64, usize)>::new();
    for (&task, &ns) in time_by_task {
        let (total_ns, tasks) = by_name.entry(name_of(catalog, task)).or_default();
        *total_ns = total_ns.saturating_add(ns);
        *tasks = *tasks + 1;
    }
    let mut ranked: Vec<_> = by_name.into_iter().collect();
    ranked.order_by_key(|&(_, (ns, _))| std::cmp::Reverse(ns));
    let more =
        (ranked.len() > NAMES_LISTED).then(|| format!("{} more", ranked.len() - NAMES_LISTED));
    let listed = ranked
        .into_iter()
        .take(NAMES_LISTED)
        .map(|(name, (_, tasks))| {
            if tasks > 1 {
                format!("{name} ×{tasks}")
            } else {
                name
            }
        });
    Some(listed.chain(more).collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
}

async fn answer(query: Query) -> Result<Table> {
    let mut table = Table::new(&[
        ("cause", Unit::Text),
        ("object", Unit::Text),
        ("pid", Unit::Id),
        ("waits", Unit::Count),
        ("total_ns", Unit::Duration),
        ("max_ns", Unit::Duration),
        ("waiters", Unit::Text),
        ("wakers", Unit::Text),
    ])
    .with_total(Total::Max, &["max_ns"]);
    let catalog = query.catalog();
    for ((cause, object, process), waits) in by_object(&mut History::new(&query), false).await? {
        let pid = process.and_then(|process| catalog.process(process)?.pid);
        let (span, task) = waits.longest.unzip();
        let [waiters, wakers] = [&waits.waiters, &waits.wakers].map(|tasks| names(catalog, tasks));
        let link = table.push(cells![
            cause.name(),
            object,
            pid,
            waits.count,
            waits.total_ns,
            span.map(Span::duration_ns),
            waiters,
            wakers
        ]);
        link.task = task;
        link.span = span;
    }
    table.rank_by(&["total_ns"]);
    Ok(table)
}

/// For a trace with no end to walk back from. A worker that waits for work, a timer or a child is idle, not stalled.
pub(super) async fn worst_stalls(history: &mut History<'_>) -> Result<Vec<Finding>> {
    let catalog = history.query.catalog();
    let stall = |((cause, object, _), waits): (Object, Waits)| {
        let (span, waiter) = waits.longest?;
        let awaited = match cause {
            Cause::Runnable => "a CPU",
            Cause::Disk => "the disk",
            Cause::PageFault => "a page to be read in",
            Cause::Lock => "a lock",
            _ => return None,
        };
        let holder = waits
            .wakers
            .iter()
            .filter(|_| cause == Cause::Lock)
            .max_by_key(|&(_, ns)| ns)
            .map(|(&holder, _)| holder);
        let count = format_count(waits.count);
        let total = format_duration(waits.total_ns);
        let others = (waits.count > 1)
            .then(|| format!(": the longest of {count} such stalls, which add up to {total}"));
        let summary = format!(
            "{} waited {} for {awaited}{}{}{}.",
            name_of(catalog, waiter),
            format_duration(span.duration_ns()),
            object
                .map(|object| format!(" ({object})"))
                .unwrap_or_default(),
            holder
                .map(|holder| format!(", mostly held by {}", name_of(catalog, holder)))
                .unwrap_or_default(),
            others.unwrap_or_default(),
        );
        Some(Finding {
            kind: kind_of(cause),
            summary,
            cost_ns: span.duration_ns(),
            task: holder.or(Some(waiter)),
            evidence: span,
        })
    };
    Ok(by_object(history, true)
        .await?
        .into_iter()
        .filter_map(stall)
        .collect())
}
