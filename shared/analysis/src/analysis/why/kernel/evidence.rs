//! Looks up what stands behind a segment or a finding: its call's object, its hot functions, its rival for the CPU.

use super::facts::{NamedCall, Rival};
use super::history::History;
use crate::Result;
use crate::analysis::why::finding::Part;
use crate::analysis::why::hot::Stacks;
use crate::event::Fields;
use crate::model::system_calls::futex::FutexCall;
use crate::model::{Actor, LaneId, Owner, RowId, StringId, TaskId, Trace, TrackKind};
use crate::time::Span;

/// Of a wait for a CPU that spans more runs than this, only the end is looked at.
const MAX_RUNS_READ: usize = 256;

/// The file, pipe, socket or futex of a call.
pub fn object_of(trace: &Trace, call: RowId) -> Result<Option<String>> {
    let packed = trace.args(call)?;
    let args = packed.args();
    if let Some(name) = args.text("file").or(args.text("path")) {
        return Ok(Some(name.into()));
    }
    if let Some(address) = FutexCall::address_of(args) {
        return Ok(Some(format!("{address:#x}")));
    }
    Ok(args.int("fd").map(|fd| format!("descriptor {fd}")))
}

pub fn named_call(trace: &Trace, call: RowId, name: StringId) -> Result<NamedCall> {
    Ok(NamedCall {
        name: trace.text(name)?.to_string(),
        object: object_of(trace, call)?,
    })
}

/// The functions in which a large share of a task's samples were taken, by weight.
pub fn hottest_functions(history: &History<'_>, task: TaskId, span: Span) -> Result<Vec<Part>> {
    let trace = &history.query.trace;
    let Some(track) = history.samples_of(task) else {
        return Ok(Vec::new());
    };
    let mut stacks = Stacks::default();
    let mut rows = trace.rows(LaneId { track, index: 0 }, span);
    while let Some(row) = rows.next_row()? {
        stacks.add(row.as_sample());
    }
    let hottest = stacks.explain(trace)?.into_iter();
    Ok(hottest
        .map(|hot| Part {
            name: hot.name,
            percent: hot.percent,
        })
        .collect())
}

/// Who ran longest, during a wait, on the CPU that the task then got.
pub fn who_had_the_cpu(
    history: &mut History<'_>,
    task: TaskId,
    wait: Span,
) -> Result<Option<Rival>> {
    let Some(cpu) = history.cpu_at(task, wait.end_ns)? else {
        return Ok(None);
    };
    let trace = &history.query.trace;
    let mut cpus = trace.catalog().tracks_of_kind(TrackKind::Cpu);
    let Some((track, _)) = cpus.find(|(_, track)| track.owner == Owner::Cpu(cpu)) else {
        return Ok(None);
    };

    let mut latest = trace.row_at_or_before(LaneId { track, index: 0 }, wait.end_ns - 1)?;
    let mut rivals = Vec::<(Actor, i64)>::new();
    for _ in 0..MAX_RUNS_READ {
        let Some((id, run)) = latest.filter(|(_, run)| run.end_ns() > wait.start_ns) else {
            break;
        };
        let ns = run.span().intersection(wait).map_or(0, Span::duration_ns);
        let actor = run.as_cpu().actor();
        match rivals.iter_mut().find(|(rival, _)| *rival == actor) {
            Some((_, total_ns)) => *total_ns += ns,
            None => rivals.push((actor, ns)),
        }
        let Some(ordinal) = id.ordinal.checked_sub(1) else {
            break;
        };
        let earlier = RowId { ordinal, ..id };
        latest = trace.row(earlier)?.map(|run| (earlier, run));
    }
    Ok(match rivals.into_iter().max_by_key(|&(_, ns)| ns) {
        Some((Actor::Task(rival), _)) if rival != task => Some(Rival {
            task: Some(rival),
            cpu,
        }),
        Some((Actor::Other, _)) => Some(Rival { task: None, cpu }),
        _ => None,
    })
}
