//! Sums the parts of a path that are made of slices and flows into findings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::choice::Chooser;
use super::claims::Explainer;
use super::facts::SliceFacts;
use super::has_flows;
use super::names::suggests_waiting;
use super::slices::Slices;
use super::threads::Threads;
use super::tree::Tree;
use crate::Result;
use crate::analysis::Query;
use crate::analysis::why::finding::{Facts, Finding, Findings, Kind, Note, Part, Tally};
use crate::analysis::why::kernel::has_activity;
use crate::analysis::why::segment::{Object, Segment};
use crate::analysis::why::start::Start;
use crate::model::{StringId, TaskId, TaskRows, Trace};
use crate::sorting::Sorting;
use crate::time::Span;

/// A slice that has at least one such part of the time is told apart from others of its name.
const PARTS_OF_THE_TIME: i64 = 2000;
const MAX_FINDINGS_OFF_PATH: usize = 4;
const SLICES_NAMED: usize = 2;

struct FlowSum {
    tally: Tally,
    count: i64,
    slowest_sender: TaskId,
}

#[derive(Default)]
pub struct Sums {
    /// For each thread, the stretches in which the path is on it and not in a flow, the last one first.
    stretches: BTreeMap<TaskId, Vec<Span>>,
    flows: FxHashMap<(TaskId, StringId), FlowSum>,
}

impl Sums {
    /// The path of a trace without flows, which never leaves its thread and so needs no walk.
    pub fn of_one_thread(start: Start) -> Self {
        Self {
            stretches: BTreeMap::from([(start.task, vec![start.span])]),
            ..Self::default()
        }
    }

    /// Segments must come in the order of the walk.
    pub fn add(&mut self, segment: &Segment) {
        let Segment { task, span, .. } = *segment;
        if let Object::Flow { name, sender } = segment.object {
            let sum = self.flows.entry((task, name)).or_insert(FlowSum {
                tally: Tally::at(span),
                count: 0,
                slowest_sender: sender,
            });
            sum.count += 1;
            if sum.tally.add(span, span.duration_ns()) {
                sum.slowest_sender = sender;
            }
            return;
        }
        let stretches = self.stretches.entry(task).or_default();
        match stretches.last_mut() {
            Some(later) if later.start_ns == span.end_ns => later.start_ns = span.start_ns,
            _ => stretches.push(span),
        }
    }

    /// Adds the findings that cost at least `least_ns`, and their notes. `span` is the interval that is being explained.
    pub async fn add_to(
        mut self,
        findings: &mut Findings,
        query: &Query,
        span: Span,
        least_ns: i64,
    ) -> Result<()> {
        let catalog = query.catalog();
        findings
            .ranked
            .extend(self.flow_findings(&query.trace, least_ns)?);
        if self.stretches.is_empty() {
            return Ok(());
        }
        let reader = Reader {
            query,
            threads: Threads::new(catalog),
            span,
            least_ns,
        };
        let mut trees = Vec::new();
        let mut outside_ns = BTreeMap::new();
        for (&task, stretches) in &mut self.stretches {
            stretches.reverse();
            let tree = reader.tree(task, stretches).await?;
            let on_thread_ns: i64 = stretches.iter().map(|span| span.duration_ns()).sum();
            outside_ns.insert(task, on_thread_ns - tree.total_ns());
            trees.push((task, tree));
        }
        findings.notes.extend(note_on_gaps(&outside_ns, least_ns));

        let in_slices_ns = trees.iter().map(|(_, tree)| tree.total_ns()).sum();
        let mut unexplained_ns: i64 = outside_ns.values().sum();
        for (task, tree) in trees {
            let explainer = Explainer {
                chooser: Chooser::new(query, &tree, in_slices_ns, least_ns),
                task,
                is_on_path: true,
            };
            for finding in explainer.into_findings().await? {
                if is_in_wait(&finding) {
                    unexplained_ns += finding.cost_ns;
                }
                findings.ranked.push(finding);
            }
        }

        // Other threads are of no concern if the user chose a thread or a slice, or if the kernel shows what was awaited.
        if !query.settings.is_empty() || has_activity(catalog) {
            return Ok(());
        }
        if unexplained_ns > span.duration_ns() / 2 {
            let others = reader.off_path(&self.stretches).await?;
            findings
                .notes
                .extend((!others.is_empty()).then_some(Note::ListsOtherThreads));
            findings.ranked.extend(others);
        } else if !has_flows(catalog) {
            let others = reader.off_path(&self.stretches).await?;
            findings
                .notes
                .extend(others.into_iter().next().and_then(note_on_other_thread));
        }
        Ok(())
    }

    fn flow_findings(&self, trace: &Trace, least_ns: i64) -> Result<Vec<Finding>> {
        let mut flows: Vec<_> = self.flows.iter().collect();
        flows.retain(|(_, sum)| sum.tally.cost_ns >= least_ns);
        flows.order_by_key(|&(key, _)| *key);
        let mut findings = Vec::new();
        for (&(task, name), sum) in flows {
            findings.push(Finding {
                kind: Kind::Flow,
                cost_ns: sum.tally.cost_ns,
                task: Some(task),
                function: None,
                object: None,
                evidence: sum.tally.evidence(),
                facts: Facts::Slices(SliceFacts::AwaitedFlows {
                    name: trace.text(name)?.to_string(),
                    count: sum.count,
                    sender: sum.slowest_sender,
                }),
            });
        }
        Ok(findings)
    }
}

struct Reader<'q> {
    query: &'q Query,
    threads: Threads,
    span: Span,
    least_ns: i64,
}

impl Reader<'_> {
    async fn tree(&self, task: TaskId, parts: &[Span]) -> Result<Tree> {
        let lanes = self.threads.lanes_of(self.query.catalog(), task);
        let long_ns = self.span.duration_ns() / PARTS_OF_THE_TIME;
        Tree::read(self.query, &lanes, parts, long_ns).await
    }

    /// The largest work that threads did while the path was not on them, the most costly first.
    async fn off_path(&self, on_path: &BTreeMap<TaskId, Vec<Span>>) -> Result<Vec<Finding>> {
        let catalog = self.query.catalog();
        let markers = self.threads.session_markers(catalog);
        let mut findings = Vec::new();
        for task in self.threads.tasks() {
            let is_busy = self.threads.most_busy_ns(catalog, task) >= self.least_ns;
            if !is_busy || !self.query.includes(task) || markers.contains(&task) {
                continue;
            }
            let stretches = on_path.get(&task).map_or(&[][..], Vec::as_slice);
            let tree = self.tree(task, &gaps_between(stretches, self.span)).await?;
            let explainer = Explainer {
                chooser: Chooser::new(self.query, &tree, tree.total_ns(), self.least_ns),
                task,
                is_on_path: false,
            };
            findings.extend(explainer.into_findings().await?);
        }
        findings.retain(|finding| !is_in_wait(finding));
        findings.order_by_key(|finding| Reverse(finding.cost_ns));
        findings.truncate(MAX_FINDINGS_OFF_PATH);
        Ok(findings)
    }
}

fn is_in_wait(finding: &Finding) -> bool {
    finding.function.as_deref().is_some_and(suggests_waiting)
}

/// The parts of `whole` that lie in none of `stretches`, which are in time order.
fn gaps_between(stretches: &[Span], whole: Span) -> Vec<Span> {
    let mut gaps = Vec::new();
    let mut from_ns = whole.start_ns;
    for stretch in stretches {
        gaps.push(Span::new(from_ns, stretch.start_ns));
        from_ns = stretch.end_ns;
    }
    gaps.push(Span::new(from_ns, whole.end_ns));
    gaps.retain(|gap| gap.duration_ns() > 0);
    gaps
}

fn note_on_gaps(outside_ns: &BTreeMap<TaskId, i64>, least_ns: i64) -> Option<Note> {
    let total_ns = outside_ns.values().sum();
    let (&task, &task_ns) = outside_ns.iter().max_by_key(|&(_, ns)| ns)?;
    let note = Note::OutsideSlices {
        total_ns,
        task,
        task_ns,
    };
    (total_ns > least_ns).then_some(note)
}

fn note_on_other_thread(finding: Finding) -> Option<Note> {
    let Facts::Slices(SliceFacts::InSlices(time)) = finding.facts else {
        return None;
    };
    Some(Note::OnOtherThread {
        task: finding.task?,
        cost_ns: finding.cost_ns,
        time,
    })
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
