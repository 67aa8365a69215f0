//! Why it was slow: the critical path, what it adds up to, and the waits of all tasks by what they waited on.

mod endings;
mod findings;
mod history;
mod outliers;
mod parallelism;
mod path;
mod route;
mod sentences;
#[cfg(test)]
mod tests;
mod verdict;
mod waits;

pub use history::Cause;
pub use route::Leg;
pub use route::Route;
pub use verdict::{Conclusion, Verdict, verdict};
pub(super) use waits::ANALYSIS as WAITS;

use self::history::History;
use self::path::{Segment, Start};
use super::settings::{Switch, Text};
use super::{Analysis, Query, Stored};
use crate::model::{Catalog, Owner, TaskId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Role, Table, Total, Unit};
use crate::time::Span;
use crate::{Result, cells};

const PATH: Switch = Switch::new("path", "List the segments of the critical path");
const TASK: Text = Text::new(
    "task",
    "TID",
    "Explain this thread, not the recorded command",
);
const SLICE: Text = Text::new("slice", "NAME", "Explain the longest slice of this name");

pub const ANALYSIS: Analysis = Analysis {
    name: "why",
    title: "Why",
    about: "What the time was really spent on, most costly first",
    examples: &["trace.twl"],
    options: &[PATH.setting, TASK.setting, SLICE.setting],
    applies: |catalog| {
        catalog.span.is_some() && (has_activity(catalog) || catalog.has(TrackKind::Slices))
    },
    answer: |query| Box::pin(recall_or_answer(query)),
    stored: Some(Stored {
        revision: 4,
        // With no path to walk, `why` needs only the stored results of `slices`.
        is_worthwhile: has_activity,
        work_out: |query| Stored::block(recall_or_answer(query)),
    }),
    ..Analysis::DEFAULTS
};

/// Below either, a cause is not worth a line.
const LEAST_SHARE: f64 = 0.05;
const LEAST_COST_NS: i64 = 5_000_000;
const MAX_FINDINGS: usize = 10;
/// About a second of work in a browser.
const ROWS_READ_UNASKED: f64 = 3e6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Kind {
    Cpu,
    Runqueue,
    Io,
    Lock,
    Ipc,
    Child,
    Sleep,
    Syscalls,
    Memory,
    Serial,
    Throttled,
    Outlier,
}

struct Finding {
    kind: Kind,
    summary: String,
    cost_ns: i64,
    /// Where the cause lies.
    task: Option<TaskId>,
    evidence: Span,
}

/// Whether the trace tells when its tasks waited, without which there is no path.
pub fn has_activity(catalog: &Catalog) -> bool {
    catalog.has(TrackKind::States)
        || catalog
            .tracks_of_kind(TrackKind::Syscalls)
            .any(|(_, calls)| calls.busy_ns > 0)
}

/// Whether a viewer may look for the findings unasked. For a hosted file, reading rows means fetching them.
pub fn are_findings_quick(query: &Query) -> bool {
    let lists_slices = super::slices::ANALYSIS.is_stored_for(query)
        || has_few_rows(query, TrackKind::holds_slices);
    ANALYSIS.is_stored_for(query) || (lists_slices && is_path_quick(query))
}

pub fn is_path_quick(query: &Query) -> bool {
    has_few_rows(query, |kind| {
        matches!(kind, TrackKind::States | TrackKind::Syscalls)
    })
}

fn has_few_rows(query: &Query, is_read: fn(TrackKind) -> bool) -> bool {
    let rows = query
        .catalog()
        .tracks
        .iter()
        .filter(|track| is_read(track.kind))
        .filter_map(|track| {
            let whole = track.span()?;
            let inside = track.span()?.intersection(query.span)?;
            Some(
                track.rows() as f64 * inside.duration_ns() as f64
                    / whole.duration_ns().max(1) as f64,
            )
        });
    rows.sum::<f64>() <= ROWS_READ_UNASKED
}

async fn recall_or_answer(query: Query) -> Result<Table> {
    ANALYSIS.recall_or(&query, answer(query.clone())).await
}

async fn answer(query: Query) -> Result<Table> {
    let mut history = History::new(&query);
    let mut notes = Vec::new();
    let start = Start::find(&query).await?;
    let is_outside = query
        .catalog()
        .span
        .is_some_and(|span| span.intersection(query.span).is_none());
    let mut table = if PATH.is_on(&query.settings) {
        path_table(&mut history, start).await?
    } else {
        let mut findings = match start {
            Some(start) => findings::on_path(&mut history, start, &mut notes).await?,
            None if !has_activity(query.catalog()) => Vec::new(),
            None => waits::worst_stalls(&mut history).await?,
        };
        let span = start.map(|start| start.span).or(query
            .catalog()
            .span
            .and_then(|span| span.intersection(query.span)));
        if let Some(span) = span.filter(|_| query.settings.is_empty()) {
            findings.extend(outliers::find(&query, span).await?);
        }
        findings_table(query.catalog(), findings, span.map_or(0, Span::duration_ns))
    };
    let is_quiet = table.rows.is_empty() && notes.is_empty() && !PATH.is_on(&query.settings);
    notes.extend(
        (is_quiet && (ANALYSIS.applies)(query.catalog())).then(|| "Nothing stands out.".to_owned()),
    );
    notes.extend(what_is_lacking(query.catalog(), start.is_some()).map(str::to_owned));
    table.notes = if is_outside { Vec::new() } else { notes };
    Ok(table)
}

fn what_is_lacking(catalog: &Catalog, has_path: bool) -> Option<&'static str> {
    Some(if catalog.span.is_none() {
        "This trace has no times, so nothing can be said of where they went."
    } else if !has_activity(catalog) && catalog.has(TrackKind::Syscalls) {
        "The calls of this trace have no durations, so waiting cannot be told from running. Give strace -T."
    } else if !has_activity(catalog) {
        "This trace has no scheduling events and no system calls, so it has no critical path; only slices were examined."
    } else if !has_path {
        "No command ends in this trace, so there is no path to walk back; the worst stalls are ranked. Name a thread with --task."
    } else if !catalog.has(TrackKind::States) {
        "This trace has no scheduling events: the path comes from forks, exits and calls, and waiting for a CPU counts as running."
    } else if !catalog.has(TrackKind::Wakeups) {
        "This trace has no wakeups: the path comes from forks, exits and CPU time. Record as root to follow locks and pipes."
    } else {
        return None;
    })
}

fn findings_table(catalog: &Catalog, mut findings: Vec<Finding>, wall_ns: i64) -> Table {
    let mut table = Table::new(&[
        ("kind", Unit::Text),
        ("cost_ns", Unit::Duration),
        ("share", Unit::Share),
        ("summary", Unit::Text),
        ("tid", Unit::Id),
        ("name", Unit::Text),
        ("start_ns", Unit::Time),
        ("end_ns", Unit::Time),
    ])
    // Findings may overlap in time.
    .with_total(Total::None, &["cost_ns"])
    .with_details(&["tid", "name", "start_ns", "end_ns"]);
    let share = |finding: &Finding| finding.cost_ns as f64 / wall_ns.max(1) as f64;
    findings.retain(|finding| finding.cost_ns >= LEAST_COST_NS);
    findings.order_by_key(|finding| {
        (
            std::cmp::Reverse(finding.cost_ns),
            finding.kind,
            finding.task,
        )
    });
    for finding in findings.iter().take(MAX_FINDINGS) {
        let Finding {
            kind,
            summary,
            cost_ns,
            task,
            evidence,
        } = finding;
        let described = task.and_then(|task| catalog.task(task));
        let tid = described.and_then(|task| task.tid);
        let name = described.and_then(|task| task.name.as_deref());
        let kind = format!("{kind:?}").to_lowercase();
        let link = table.push(cells![
            kind,
            *cost_ns,
            share(finding),
            summary.as_str(),
            tid,
            name,
            evidence.start_ns,
            evidence.end_ns
        ]);
        link.task = *task;
        link.span = Some(*evidence);
    }
    table
}

async fn path_table(history: &mut History<'_>, start: Option<Start>) -> Result<Table> {
    let mut segments = Vec::<Segment>::new();
    if let Some(start) = start {
        let join = |segment: Segment| match segments.last_mut() {
            Some(later) if (later.task, later.cause) == (segment.task, segment.cause) => {
                later.span.start_ns = segment.span.start_ns
            }
            _ => segments.push(segment),
        };
        path::walk(history, start, join).await?;
    }
    let mut table = Table::new(&[
        ("start_ns", Unit::Time),
        ("end_ns", Unit::Time),
        ("dur_ns", Unit::Duration),
        ("cause", Unit::Text),
        ("pid", Unit::Id),
        ("tid", Unit::Id),
        ("name", Unit::Text),
        ("detail", Unit::Text),
    ])
    .with_role(Role::EventDuration, "dur_ns")
    .with_title("duration", "dur_ns")
    .with_details(&["end_ns", "pid"]);
    let catalog = history.query.catalog();
    for segment in segments.iter().rev() {
        let Segment {
            span, task, cause, ..
        } = *segment;
        let detail = sentences::detail(history, *segment)?;
        let owner = Owner::Task(task);
        let name = catalog.task(task).and_then(|task| task.name.as_deref());
        let pid = catalog.pid_of(owner);
        let tid = catalog.tid_of(owner);
        let link = table.push(cells![
            span.start_ns,
            span.end_ns,
            span.duration_ns(),
            cause.name(),
            pid,
            tid,
            name,
            detail
        ]);
        link.task = Some(task);
        link.span = Some(span);
        history.query.pause(64).await;
    }
    Ok(table)
}
