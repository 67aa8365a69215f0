//! The waits of all tasks, by what they waited on: each lock, pipe, socket and file, with who waited and who ended it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::coverage::is_idle_thread;
use super::finding::{Facts, Finding, Kind, LEAST_COST_NS, Note};
use super::kernel::evidence::{object_of, text_of};
use super::kernel::facts::KernelFacts;
use super::kernel::parts::Parts;
use super::kernel::{History, ROWS_PER_BATCH, Stretch, has_activity};
use super::segment::Cause;
use super::sentences::name_of;
use crate::analysis::{Analysis, Query};
use crate::model::system_calls::CallClass;
use crate::model::{Catalog, ProcessId, State, StringId, TaskId};
use crate::sorting::Sorting;
use crate::table::{Table, Total, Unit};
use crate::time::Span;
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

/// What tasks waited on.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Awaited {
    cause: Cause,
    /// The file, address or descriptor, or else the name of the call.
    name: Option<String>,
    /// Set for a futex or a descriptor, which means something only within its process.
    process: Option<ProcessId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Which {
    AllWaits,
    /// Long waits for a CPU, the disk, a page or a lock.
    Stalls,
}

#[derive(Default)]
struct Waits {
    count: i64,
    total_ns: i64,
    longest: Option<(Span, TaskId)>,
    /// The time in each of the program's own functions, of the waits that have a stack.
    functions: Parts<StringId>,
    /// The time that each task waited.
    waiters: BTreeMap<TaskId, i64>,
    /// The time of the waits that each task ended.
    wakers: BTreeMap<TaskId, i64>,
}

impl Waits {
    fn main_function(&self, query: &Query) -> Result<Option<String>> {
        text_of(&query.trace, self.functions.largest().map(|(name, _)| name))
    }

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

async fn by_object(query: &Query, which: Which) -> Result<BTreeMap<Awaited, Waits>> {
    let catalog = query.catalog();
    let mut objects = BTreeMap::<Awaited, Waits>::new();
    let Some(range) = catalog.span.and_then(|span| span.intersection(query.span)) else {
        return Ok(objects);
    };
    let least_ns = match which {
        Which::AllWaits => 1,
        Which::Stalls => LEAST_COST_NS,
    };
    let mut history = History::new(query);
    let mut batch = Vec::new();
    let tasks = (0..catalog.tasks.len() as u32).map(TaskId);
    for task in tasks.filter(|&task| query.includes(task) && !is_idle_thread(catalog, task)) {
        let Some(mut cursor) = history.waits_of(task, range, least_ns) else {
            continue;
        };
        let mut has_more = true;
        while has_more {
            has_more = history.read_waits(&mut cursor, &mut batch)?;
            for mut wait in batch.drain(..) {
                let inside = wait.span.intersection(range).unwrap_or(wait.span);
                if inside.duration_ns() < least_ns {
                    continue;
                }
                // The row that names the waker of this wait lies after the range.
                if wait.span.end_ns > range.end_ns {
                    wait = history
                        .stretch_before(task, wait.span.end_ns)?
                        .unwrap_or(wait);
                }
                if which == Which::Stalls && !history.may_be_stall(task, wait)? {
                    continue;
                }
                let awaited = awaited(&mut history, task, wait).await?;
                let waits = objects.entry(awaited).or_default();
                waits.add(task, inside, wait);
                if wait.state != State::Runnable
                    && let Some(function) = history.function_waiting(task, wait.span)?
                {
                    waits.functions.add(function, inside.duration_ns());
                }
            }
            query.pause(ROWS_PER_BATCH).await;
        }
    }
    Ok(objects)
}

async fn awaited(history: &mut History<'_>, task: TaskId, wait: Stretch) -> Result<Awaited> {
    let mut awaited = Awaited {
        cause: Cause::Runnable,
        name: None,
        process: None,
    };
    if wait.state == State::Runnable {
        return Ok(awaited);
    }
    let segment = history.explain(task, wait).await?;
    awaited.cause = segment.cause;
    if let Some(call) = segment.call() {
        let trace = &history.query.trace;
        let object = match segment.cause {
            Cause::Lock => history.lock_name(task, call.id)?,
            _ => object_of(trace, call.id)?,
        };
        let name = match object {
            Some(object) => object,
            None => trace.text(call.name())?.to_string(),
        };
        if call.class == CallClass::Futex || name.starts_with("descriptor ") {
            awaited.process = trace.catalog().task(task).and_then(|task| task.process);
        }
        awaited.name = Some(name);
    }
    Ok(awaited)
}

/// The names of the tasks with the most time, such as `cc ×4, ld, 2 more`.
fn names(catalog: &Catalog, time_by_task: &BTreeMap<TaskId, i64>) -> Option<String> {
    #[derive(Default)]
    struct Namesakes {
        total_ns: i64,
        tasks: usize,
    }

    if time_by_task.is_empty() {
        return None;
    }
    let mut by_name = BTreeMap::<String, Namesakes>::new();
    for (&task, &ns) in time_by_task {
        let namesakes = by_name.entry(name_of(catalog, task)).or_default();
        namesakes.total_ns = namesakes.total_ns.saturating_add(ns);
        namesakes.tasks += 1;
    }
    let mut ranked: Vec<_> = by_name.into_iter().collect();
    ranked.order_by_key(|(_, namesakes)| Reverse(namesakes.total_ns));
    let mut listed = Vec::new();
    for (name, namesakes) in ranked.iter().take(NAMES_LISTED) {
        listed.push(match namesakes.tasks {
            1 => name.clone(),
            tasks => format!("{name} ×{tasks}"),
        });
    }
    if ranked.len() > NAMES_LISTED {
        listed.push(format!("{} more", ranked.len() - NAMES_LISTED));
    }
    Some(listed.join(", "))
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
        ("function", Unit::Text),
    ])
    .with_total(Total::Max, &["max_ns"]);
    let catalog = query.catalog();
    for (awaited, waits) in by_object(&query, Which::AllWaits).await? {
        let process = awaited.process.and_then(|id| catalog.process(id));
        let (span, task) = waits.longest.unzip();
        let link = table.push(cells![
            awaited.cause.name(),
            awaited.name,
            process.and_then(|process| process.pid),
            waits.count,
            waits.total_ns,
            span.map(Span::duration_ns),
            names(catalog, &waits.waiters),
            names(catalog, &waits.wakers),
            waits.main_function(&query)?
        ]);
        link.task = task;
        link.span = span;
    }
    table.rank_by(&["total_ns"]);
    if catalog.lacks_arrivals() {
        table.notes.push(Note::NoArrivals.sentence(catalog));
    } else if catalog.lacks_calls() {
        table.notes.push(Note::FilteredCalls.sentence(catalog));
    }
    Ok(table)
}

/// The findings of a trace that has no end to walk back from: the longest stall on each object. A worker that waits for
/// work, a timer or a child is idle, not stalled.
pub(super) async fn worst_stalls(query: &Query) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (awaited, waits) in by_object(query, Which::Stalls).await? {
        let Some(kind @ (Kind::Runqueue | Kind::Io | Kind::Memory | Kind::Lock)) =
            Kind::of(awaited.cause)
        else {
            continue;
        };
        let Some((span, waiter)) = waits.longest else {
            continue;
        };
        // Whoever ends a wait for a lock has just released it.
        let main_waker = waits.wakers.iter().max_by_key(|&(_, ns)| ns);
        let holder = match (kind, main_waker) {
            (Kind::Lock, Some((&waker, _))) => Some(waker),
            _ => None,
        };
        findings.push(Finding {
            kind,
            cost_ns: span.duration_ns(),
            task: holder.or(Some(waiter)),
            evidence: span,
            function: waits.main_function(query)?,
            object: awaited.name,
            facts: Facts::Kernel(KernelFacts::Stall {
                waiter,
                holder,
                count: waits.count,
                total_ns: waits.total_ns,
            }),
        });
    }
    Ok(findings)
}
