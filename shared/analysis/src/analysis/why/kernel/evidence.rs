//! Looks up what stands behind a segment or a finding: its call's object, its hot functions, its rival for the CPU.

use rustc_hash::FxHashMap;

use super::history::History;
use crate::Result;
use crate::analysis::why::finding::{NamedCall, Part, Rival};
use crate::event::Fields;
use crate::model::{
    Actor, Frame, LaneId, Owner, RowId, StackId, StringId, TaskId, Trace, TrackKind,
};
use crate::sorting::Sorting;
use crate::time::Span;

/// Of a wait for a CPU that spans more runs than this, only the end is looked at.
const MAX_RUNS_READ: usize = 256;
const FUNCTIONS_NAMED: usize = 2;
const LEAST_FUNCTION_PERCENT: i64 = 20;

/// The file, pipe, socket or futex of a call.
pub fn object_of(trace: &Trace, call: RowId) -> Result<Option<String>> {
    let packed = trace.args(call)?;
    let args = packed.args();
    if let Some(name) = args.text("file").or(args.text("path")) {
        return Ok(Some(name.into()));
    }
    if let Some(address) = args.int("address") {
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

/// The samples that were taken in one function.
struct Sampled {
    function: StringId,
    samples: i64,
    weight: f64,
}

/// The functions in which a large share of a task's samples were taken, by weight.
pub fn hottest_functions(history: &History<'_>, task: TaskId, span: Span) -> Result<Vec<Part>> {
    let trace = &history.query.trace;
    let Some(track) = history.samples_of(task) else {
        return Ok(Vec::new());
    };
    let mut sampled = Vec::<Sampled>::new();
    let mut indexes = FxHashMap::default();
    let mut rows = trace.rows(LaneId { track, index: 0 }, span);
    while let Some(row) = rows.next_row()? {
        let sample = row.as_sample();
        if sample.stack() == StackId::EMPTY {
            continue;
        }
        let Frame {
            function,
            definition,
            ..
        } = trace.frame(sample.stack())?;
        let index = *indexes.entry((function, definition)).or_insert_with(|| {
            sampled.push(Sampled {
                function,
                samples: 0,
                weight: 0.0,
            });
            sampled.len() - 1
        });
        sampled[index].samples = sampled[index].samples.saturating_add(sample.samples());
        sampled[index].weight += sample.weight().as_f64();
    }

    let all: f64 = sampled.iter().map(|each| each.weight).sum();
    sampled.order_by(|left, right| {
        let by_weight = right.weight.total_cmp(&left.weight);
        by_weight.then(left.function.cmp(&right.function))
    });
    let mut hottest = Vec::new();
    for Sampled {
        function,
        samples,
        weight,
    } in sampled
    {
        let percent = (weight * 100.0 / all) as i64;
        if percent < LEAST_FUNCTION_PERCENT || hottest.len() == FUNCTIONS_NAMED {
            break;
        }
        let name = trace.text(function)?.to_string();
        // A single sample may be chance.
        if samples != 1 && !matches!(name.as_str(), "" | "[unknown]") {
            hottest.push(Part { name, percent });
        }
    }
    Ok(hottest)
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
