//! Puts findings and their evidence into words.

use std::collections::BTreeMap;

use super::Kind;
use super::findings::{CallTotals, Group, Share};
use super::history::{Cause, History};
use super::path::Segment;
use crate::Result;
use crate::event::Fields;
use crate::grid::command_gist;
use crate::model::{Actor, Catalog, LaneId, Owner, RowId, StackId, StringId, TaskId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{format_bytes, format_count};
use crate::time::{Span, format_duration};

const COMMAND_CHARS: usize = 70;
const POLLING_SLEEPS: i64 = 10;
/// Of a longer wait for a CPU, only the end is looked at.
const MAX_RUNS_READ: usize = 256;

pub fn name_of(catalog: &Catalog, task: TaskId) -> String {
    let task = catalog.task(task);
    let unnamed = || task.and_then(|task| task.tid).map_or("a task".to_owned(), |tid| format!("thread {tid}"));
    task.and_then(|task| task.name.clone()).unwrap_or_else(unnamed)
}

fn counted(count: i64, thing: &str) -> String {
    format!("{} {thing}{}", format_count(count), if count == 1 { "" } else { "s" })
}

pub fn fork_storm(catalog: &Catalog, starter: TaskId, processes: usize, cost_ns: i64) -> String {
    let (cost, starter) = (format_duration(cost_ns), name_of(catalog, starter));
    format!("{starter} spent {cost} starting and ending {processes} short-lived processes, one after another.")
}

/// The task with the largest share, and how many of other names have the rest.
fn subject(catalog: &Catalog, shares: &[Share], cost_ns: i64) -> String {
    let name = name_of(catalog, shares[0].task);
    let others = shares.iter().filter(|share| name_of(catalog, share.task) != name);
    let (count, others_ns) = others.fold((0, 0), |(count, ns), share| (count + 1, ns + share.cost_ns));
    if others_ns > cost_ns / 10 { format!("{name} and {}", counted(count, "other task")) } else { name }
}

/// The group has its largest share first.
pub fn summary(history: &mut History<'_>, kind: Kind, group: &Group, cost_ns: i64) -> Result<String> {
    let shares = &group.shares;
    let (catalog, top) = (history.query.catalog(), &shares[0]);
    let (name, cost) = (subject(catalog, shares, cost_ns), format_duration(cost_ns));
    let calls = group.calls.values().map(|totals| totals.calls).sum();
    let worst_call = top.longest_call.map(|(id, name)| call_and_object(history, id, name)).transpose()?;
    let place = match &worst_call {
        Some(call) if calls > 1 => format!(" in {}; the longest is {call}", counted(calls, "call")),
        Some(call) => format!(" in {call}"),
        None => String::new(),
    };
    Ok(match kind {
        Kind::Cpu | Kind::Serial => {
            let how = if kind == Kind::Serial { "ran alone, with nothing else ready to run," } else { "ran on a CPU" };
            let hottest =
                hottest_functions(history, top.task, top.hull)?.map(|functions| format!(", mostly in {functions}"));
            format!("{name} {how} for {cost}{}{}.", hottest.unwrap_or_default(), which_one(catalog, shares))
        }
        Kind::Runqueue => {
            let rival =
                who_had_the_cpu(history, top.task, top.longest)?.map(|rival| format!(" In the longest wait, {rival}."));
            format!("{name} waited {cost} for a CPU.{}", rival.unwrap_or_default())
        }
        Kind::Syscalls => format!("{name} spent {cost} making system calls: {}.", busiest_calls(history, group)?),
        Kind::Sleep if calls >= POLLING_SLEEPS => {
            format!(
                "{name} slept for {cost}, in {} of about {}: it may be polling.",
                counted(calls, "sleep"),
                format_duration(cost_ns / calls)
            )
        }
        Kind::Sleep => format!("{name} slept for {cost}{place}."),
        Kind::Io => format!("{name} waited {cost} for the disk{place}."),
        Kind::Memory => format!("{name} waited {cost} for pages to be read in (major faults)."),
        Kind::Lock => format!(
            "Tasks waited {cost} for a lock, mostly while {} held it{}.",
            name_of(catalog, top.task),
            worst_call.map(|call| format!(": {call}")).unwrap_or_default()
        ),
        Kind::Child => format!("{name} waited {cost} for a child that the trace does not show at work."),
        _ if !catalog.has(TrackKind::Wakeups) => format!("{name} waited {cost} for another task or machine{place}."),
        _ => format!("{name} waited {cost} for something outside the trace{place}."),
    })
}

/// Tasks of one name are told apart by their command lines, and most by the files that those name.
fn which_one(catalog: &Catalog, shares: &[Share]) -> String {
    let task = catalog.task(shares[0].task);
    let is_ambiguous = |cmdline: &&str| {
        catalog.tasks.iter().any(|other| {
            Some(&other.name) == task.map(|task| &task.name)
                && other.cmdline.as_deref().is_some_and(|other| other != *cmdline)
        })
    };
    let Some(cmdline) = task.and_then(|task| task.cmdline.as_deref()).filter(is_ambiguous) else {
        return String::new();
    };
    let shown = if cmdline.chars().count() <= COMMAND_CHARS { cmdline.to_owned() } else { command_gist(cmdline) };
    let shown = shown.trim_matches(['…', ' ']);
    if shares.len() == 1 {
        format!(" ({shown})")
    } else {
        format!(" ({} of it: {shown})", format_duration(shares[0].cost_ns))
    }
}

fn busiest_calls(history: &History<'_>, group: &Group) -> Result<String> {
    let mut ranked: Vec<_> = group.calls.iter().map(|(&name, &totals)| (name, totals)).collect();
    ranked.order_by_key(|&(name, totals)| (std::cmp::Reverse(totals.cost_ns), name));
    let most_ns = ranked.first().map_or(0, |(_, totals)| totals.cost_ns);
    let describe = |&(name, CallTotals { calls, errors, results, .. }): &(_, CallTotals)| {
        let name = history.query.trace.text(name)?;
        let moves_bytes =
            matches!(&*name, "read" | "write" | "pread64" | "pwrite64" | "readv" | "writev" | "sendto" | "recvfrom");
        let remark = match results.checked_div(calls) {
            _ if errors * 2 > calls => format!(", of which {} fail", format_count(errors)),
            Some(each) if moves_bytes => format!(" of {} each", format_bytes(each)),
            _ => String::new(),
        };
        Ok(format!("{} {name}{remark}", format_count(calls)))
    };
    Ok(ranked
        .iter()
        .take(3)
        .filter(|(_, totals)| totals.cost_ns >= most_ns / 4)
        .map(describe)
        .collect::<Result<Vec<_>>>()?
        .join("; "))
}

/// What there is to say of a segment beyond its cause.
pub fn detail(history: &mut History<'_>, Segment { span, task, cause, call }: Segment) -> Result<Option<String>> {
    match cause {
        Cause::Running => hottest_functions(history, task, span),
        Cause::Runnable => who_had_the_cpu(history, task, span),
        _ => call.map(|call| call_and_object(history, call.id, call.row.name_id())).transpose(),
    }
}

/// The file, pipe, socket or futex of a call.
pub fn object_of(history: &History<'_>, call: RowId) -> Result<Option<String>> {
    let packed = history.query.trace.args(call)?;
    let args = packed.args();
    let named = args.text("file").or(args.text("path")).map(String::from);
    Ok(named
        .or(args.int("address").map(|address| format!("{address:#x}")))
        .or(args.int("fd").map(|fd| format!("descriptor {fd}"))))
}

fn call_and_object(history: &History<'_>, call: RowId, name: StringId) -> Result<String> {
    let name = history.query.trace.text(name)?;
    Ok(object_of(history, call)?.map_or(name.to_string(), |object| format!("{name} on {object}")))
}

pub fn hottest_functions(history: &History<'_>, task: TaskId, span: Span) -> Result<Option<String>> {
    let (trace, mut samples) = (&history.query.trace, BTreeMap::<_, i64>::new());
    if let Some(track) = history.samples_of(task) {
        let mut rows = trace.rows(LaneId { track, index: 0 }, span);
        while let Some(row) = rows.next_row()? {
            if row.stack() != StackId::EMPTY {
                *samples.entry(trace.frame(row.stack())?.function).or_default() += row.value;
            }
        }
    }
    let all: i64 = samples.values().sum();
    samples.retain(|&function, _| trace.text(function).is_ok_and(|name| !matches!(&*name, "" | "[unknown]")));
    let mut ranked: Vec<_> = samples.into_iter().filter(|&(_, count)| count > 1 && count * 5 >= all).collect();
    ranked.order_by_key(|&(_, count)| std::cmp::Reverse(count));
    let named = ranked
        .iter()
        .take(2)
        .map(|&(function, count)| Ok(format!("{} ({}%)", trace.text(function)?, count * 100 / all.max(1))));
    Ok(Some(named.collect::<Result<Vec<_>>>()?.join(" and ")).filter(|text| !text.is_empty()))
}

/// Who ran longest, during a wait, on the CPU that the task then got.
pub fn who_had_the_cpu(history: &mut History<'_>, task: TaskId, wait: Span) -> Result<Option<String>> {
    let (trace, Some(cpu)) = (&history.query.trace, history.cpu_at(task, wait.end_ns)?) else { return Ok(None) };
    let Some((track, _)) =
        trace.catalog().tracks_of_kind(TrackKind::Cpu).find(|(_, track)| track.owner == Owner::Cpu(cpu))
    else {
        return Ok(None);
    };
    let (mut latest, mut rivals) = (trace.row_at_or_before(LaneId { track, index: 0 }, wait.end_ns - 1)?, Vec::new());
    for _ in 0..MAX_RUNS_READ {
        let Some((id, run)) = latest.filter(|(_, run)| run.end_ns() > wait.start_ns) else { break };
        let ns = run.span().intersection(wait).map_or(0, Span::duration_ns);
        match rivals.iter_mut().find(|(rival, _)| *rival == run.actor()) {
            Some((_, total_ns)) => *total_ns += ns,
            None => rivals.push((run.actor(), ns)),
        }
        let earlier = id.ordinal.checked_sub(1).map(|ordinal| RowId { ordinal, ..id });
        latest = earlier.zip(earlier.map(|id| trace.row(id)).transpose()?.flatten());
    }
    Ok(match rivals.into_iter().max_by_key(|&(_, ns)| ns).map(|(rival, _)| rival) {
        Some(Actor::Task(rival)) if rival != task => {
            let [name, own] = [rival, task].map(|task| name_of(trace.catalog(), task));
            Some(format!("{}{name} had CPU {cpu}", if name == own { "another " } else { "" }))
        }
        Some(Actor::Other) => Some(format!("a task outside the recording had CPU {cpu}")),
        _ => None,
    })
}
