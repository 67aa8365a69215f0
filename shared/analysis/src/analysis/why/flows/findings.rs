//! Sums the parts of a path that are made of slices and flows, by thread and by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::facts::SliceFacts;
use super::slices::Slices;
use crate::Result;
use crate::analysis::why::finding::{Facts, Finding, Kind, LEAST_COST_NS, Note, Part, Tally};
use crate::analysis::why::segment::{Object, Segment};
use crate::model::{StringId, TaskId, TaskRows, Trace};
use crate::sorting::Sorting;
use crate::time::Span;

const SLICES_NAMED: usize = 2;

struct FlowSum {
    tally: Tally,
    count: i64,
    slowest_sender: TaskId,
}

/// The slices of one thread that are too small to be findings by themselves.
struct SmallSlices {
    tally: Tally,
    names: i64,
    largest: StringId,
    largest_ns: i64,
}

#[derive(Default)]
pub struct Sums {
    slices: FxHashMap<(TaskId, StringId), Tally>,
    flows: FxHashMap<(TaskId, StringId), FlowSum>,
    outside_slices_ns: BTreeMap<TaskId, i64>,
}

impl Sums {
    pub fn add(&mut self, segment: &Segment) {
        let Segment { task, span, .. } = *segment;
        match segment.object {
            Object::Slice { name, .. } => {
                let tally = self.slices.entry((task, name)).or_insert(Tally::at(span));
                tally.add(span, span.duration_ns());
            }
            Object::Flow { name, sender } => {
                let sum = self.flows.entry((task, name)).or_insert(FlowSum {
                    tally: Tally::at(span),
                    count: 0,
                    slowest_sender: sender,
                });
                sum.count += 1;
                if sum.tally.add(span, span.duration_ns()) {
                    sum.slowest_sender = sender;
                }
            }
            _ => *self.outside_slices_ns.entry(task).or_default() += span.duration_ns(),
        }
    }

    pub fn note(&self, least_ns: i64) -> Option<Note> {
        let total_ns = self.outside_slices_ns.values().sum();
        let (&task, &task_ns) = self.outside_slices_ns.iter().max_by_key(|&(_, ns)| ns)?;
        let note = Note::OutsideSlices {
            total_ns,
            task,
            task_ns,
        };
        (total_ns > least_ns.max(LEAST_COST_NS)).then_some(note)
    }

    /// The sums that cost at least `least_ns`.
    pub fn into_findings(self, trace: &Trace, least_ns: i64) -> Result<Vec<Finding>> {
        let least_ns = least_ns.max(LEAST_COST_NS);
        let text = |name| -> Result<String> { Ok(trace.text(name)?.to_string()) };
        let mut findings = Vec::new();
        let mut add = |kind, task, tally: Tally, facts| {
            findings.push(Finding {
                kind,
                cost_ns: tally.cost_ns,
                task: Some(task),
                function: None,
                object: None,
                evidence: tally.evidence(),
                facts: Facts::Slices(facts),
            });
        };

        let mut slices: Vec<_> = self.slices.into_iter().collect();
        slices.order_by_key(|&(key, tally)| (Reverse(tally.cost_ns), key));
        let mut small = BTreeMap::<TaskId, SmallSlices>::new();
        for ((task, name), tally) in slices {
            if tally.cost_ns >= least_ns {
                let name = text(name)?;
                add(Kind::Slice, task, tally, SliceFacts::InSlice { name });
                continue;
            }
            let rest = small.entry(task).or_insert(SmallSlices {
                tally: Tally::at(tally.longest),
                names: 0,
                largest: name,
                largest_ns: tally.cost_ns,
            });
            rest.names += 1;
            rest.tally.add(tally.longest, tally.cost_ns);
            rest.tally.hull = rest.tally.hull.union(tally.hull);
        }
        for (task, rest) in small {
            if rest.tally.cost_ns >= least_ns {
                let facts = SliceFacts::InSmallSlices {
                    names: rest.names,
                    largest: text(rest.largest)?,
                    largest_ns: rest.largest_ns,
                };
                add(Kind::Slice, task, rest.tally, facts);
            }
        }

        let mut flows: Vec<_> = self.flows.into_iter().collect();
        flows.order_by_key(|&(key, _)| key);
        for ((task, name), sum) in flows {
            if sum.tally.cost_ns >= least_ns {
                let facts = SliceFacts::AwaitedFlows {
                    name: text(name)?,
                    count: sum.count,
                    sender: sum.slowest_sender,
                };
                add(Kind::Flow, task, sum.tally, facts);
            }
        }
        Ok(findings)
    }
}

/// The names of the innermost slices in which a task spent most of `span`.
pub fn largest_slices(
    trace: &Trace,
    rows: &TaskRows,
    task: TaskId,
    span: Span,
) -> Result<Vec<Part>> {
    let mut slices = Slices::new(trace);
    let mut self_ns = BTreeMap::<StringId, i64>::new();
    let mut now_ns = span.end_ns;
    while now_ns > span.start_ns {
        let piece = slices.piece_before(rows, task, now_ns)?;
        let from_ns = piece.span().start_ns.max(span.start_ns);
        if let Some((_, row)) = piece.innermost {
            *self_ns.entry(row.as_slice().name()).or_default() += now_ns - from_ns;
        }
        now_ns = from_ns;
    }

    let mut ranked: Vec<_> = self_ns.into_iter().collect();
    ranked.order_by_key(|&(_, ns)| Reverse(ns));
    let mut parts = Vec::new();
    for (name, ns) in ranked.into_iter().take(SLICES_NAMED) {
        let percent = (100.0 * ns as f64 / span.duration_ns() as f64).round() as i64;
        if percent > 0 {
            let name = trace.text(name)?.to_string();
            parts.push(Part { name, percent });
        }
    }
    Ok(parts)
}
