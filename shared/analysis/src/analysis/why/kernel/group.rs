//! The time that tasks of one name spent on a CPU or waiting for one, and the facts that a finding states of it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::evidence;
use super::facts::{CallCount, KernelFacts};
use super::history::{Call, History};
use super::parts::Parts;
use crate::Result;
use crate::analysis::gist::main_file;
use crate::analysis::why::finding::{Facts, Finding, Kind, Tally};
use crate::analysis::why::segment::Segment;
use crate::model::system_calls::Syscall;
use crate::model::{Catalog, Row, RowId, StringId, TaskId, Trace, TrackKind};
use crate::sorting::Sorting;

const CALLS_NAMED: usize = 3;
/// A flood of calls gets its object from between this many of them and twice as many, evenly spread.
const CALLS_PROBED: usize = 16;
const SAME_OBJECT_PERCENT: i64 = 80;

#[derive(Default)]
pub struct Group {
    pub shares: Vec<Share>,
    calls: FxHashMap<StringId, CallTotals>,
}

/// One task's part of a group. A path may lead through every task of a trace, so this is kept small.
pub struct Share {
    pub task: TaskId,
    pub tally: Tally,
    /// The stack samples that were taken on the path.
    pub samples: Vec<Row>,
    pub calls: i64,
    /// The part of its run in which no other task wanted a CPU.
    pub alone_ns: i64,
    /// One call may be split over several segments in a row, and must be counted once.
    last_call: Option<RowId>,
}

#[derive(Default)]
struct CallTotals {
    cost_ns: i64,
    calls: i64,
    errors: i64,
    /// The sum of the results, which is bytes for a call that moves them.
    results: i64,
    /// One call in every `1 << probe_shift`.
    probes: Vec<RowId>,
    probe_shift: u32,
}

impl CallTotals {
    #[inline]
    fn count(&mut self, call: Call) {
        if self.calls.trailing_zeros() >= self.probe_shift {
            if self.probes.len() == 2 * CALLS_PROBED {
                self.probes = self.probes.iter().copied().step_by(2).collect();
                self.probe_shift += 1;
            }
            self.probes.push(call.id);
        }
        self.calls += 1;
        self.errors += i64::from(call.row.as_syscall().error().is_some());
        self.results = self
            .results
            .saturating_add(call.result().unwrap_or(0).max(0));
    }

    /// The object of nearly all calls, and whether any had another.
    fn common_object(&self, trace: &Trace) -> Result<(Option<String>, bool)> {
        let probes = self.probes.iter().map(|&id| evidence::object_of(trace, id));
        let objects = probes.collect::<Result<Vec<_>>>()?;
        let counts: Parts<_> = objects.iter().map(|object| (object, 1)).collect();
        let object = counts.with_percent(SAME_OBJECT_PERCENT).cloned().flatten();
        Ok((object, counts.count() > 1))
    }
}

/// The file that a process works on, if that is what tells it from others of its name.
fn input_file(catalog: &Catalog, id: TaskId) -> Option<String> {
    let task = catalog.task(id)?;
    // An argument with spaces in it is a script or a query, whose words only look like files.
    let has_plain_arguments = task.inner_spaces.as_ref().is_none_or(Vec::is_empty);
    let mut namesakes = catalog.tasks.iter().filter(|other| other.name == task.name);
    let has_other_input = namesakes.any(|other| other.cmdline != task.cmdline);
    let file = main_file(task.cmdline.as_deref()?)?;
    (has_plain_arguments && has_other_input).then(|| file.to_owned())
}

impl Share {
    pub fn beginning_with(segment: &Segment) -> Self {
        Self {
            task: segment.task,
            tally: Tally::at(segment.span),
            samples: Vec::new(),
            calls: 0,
            alone_ns: 0,
            last_call: None,
        }
    }
}

impl Group {
    /// Most groups have one task, and a trace may have very many groups.
    pub fn with_room_for_one() -> Self {
        Self {
            shares: Vec::with_capacity(1),
            calls: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn add(&mut self, share_index: usize, segment: &Segment, cost_ns: i64) {
        let share = &mut self.shares[share_index];
        share.tally.add(segment.span, cost_ns);
        let Some(call) = segment.call() else {
            return;
        };
        let totals = self.calls.entry(call.name()).or_default();
        totals.cost_ns += cost_ns;
        if share.last_call != Some(call.id) {
            share.last_call = Some(call.id);
            share.calls += 1;
            totals.count(call);
        }
    }

    pub fn cost_ns(&self) -> i64 {
        self.shares.iter().map(|share| share.tally.cost_ns).sum()
    }

    pub fn put_largest_first(&mut self) {
        self.shares
            .order_by_key(|share| (Reverse(share.tally.cost_ns), share.task));
    }

    /// Takes the tasks of one command line out, if they have a third of the cost and others do not share that command
    /// line. So the one slow file of a build is a finding of its own. The largest share must come first.
    pub fn take_outstanding(&mut self, catalog: &Catalog) -> Option<Self> {
        let cmdline = |share: &Share| catalog.task(share.task)?.cmdline.as_deref();
        let top = cmdline(self.shares.first()?)?;
        let alike = self
            .shares
            .iter()
            .filter(|share| cmdline(share) == Some(top));
        let alike_ns: i64 = alike.map(|share| share.tally.cost_ns).sum();
        if alike_ns < self.cost_ns() / 3 || alike_ns == self.cost_ns() {
            return None;
        }
        let taken = self
            .shares
            .extract_if(.., |share| cmdline(share) == Some(top));
        Some(Self {
            shares: taken.collect(),
            calls: FxHashMap::default(),
        })
    }

    /// The largest share must come first.
    pub fn finding(
        &self,
        history: &mut History<'_>,
        mut kind: Kind,
        cost_ns: i64,
    ) -> Result<Option<Finding>> {
        let trace = &history.query.trace;
        let catalog = trace.catalog();
        let shares = self.shares.iter();
        let tasks: Parts<_> = shares
            .map(|share| (share.task, share.tally.cost_ns))
            .collect();
        let Some(who) = tasks.who(catalog) else {
            return Ok(None);
        };
        let top = &self.shares[0];
        let samples = self.shares.iter().flat_map(|share| &share.samples);
        let mut function = None;
        let mut object = None;
        let facts = match kind {
            Kind::Runqueue => {
                let spans = self
                    .shares
                    .iter()
                    .map(|share| (share.task, share.tally.longest));
                let longest = spans.max_by_key(|(_, span)| span.duration_ns());
                let (task, span) = longest.unwrap_or((top.task, top.tally.longest));
                let rival = evidence::who_had_the_cpu(history, task, span)?;
                KernelFacts::WaitedForCpu { who, rival }
            }
            Kind::Syscalls => {
                let busiest = self.busiest_calls(trace)?;
                function = evidence::calling_function(history, samples)?;
                object = busiest.first().and_then(|call| call.object.clone());
                KernelFacts::MadeCalls { who, busiest }
            }
            _ => {
                let functions = evidence::hot_functions(trace, samples)?;
                function = evidence::own_function(&functions);
                object = input_file(catalog, top.task).filter(|_| who.tasks == 1);
                let alone_ns = self.shares.iter().map(|share| share.alone_ns).sum();
                if alone_ns > cost_ns / 2 {
                    kind = Kind::Serial;
                }
                KernelFacts::Ran {
                    alone_ns,
                    who,
                    functions,
                    is_part: self.running_ns_in_all(catalog) > cost_ns + cost_ns / 4,
                }
            }
        };
        Ok(Some(Finding {
            kind,
            cost_ns,
            task: Some(top.task),
            function,
            object,
            evidence: top.tally.evidence(),
            facts: Facts::Kernel(facts),
        }))
    }

    /// How long the processes of these tasks ran in the whole trace, with all their threads.
    fn running_ns_in_all(&self, catalog: &Catalog) -> i64 {
        let tasks = self
            .shares
            .iter()
            .filter_map(|share| catalog.task(share.task));
        let processes: BTreeSet<_> = tasks.map(|task| task.process).collect();
        let states = catalog.tracks_of_kind(TrackKind::States);
        states
            .filter(|(_, track)| processes.contains(&catalog.process_of(track.owner)))
            .map(|(_, track)| track.busy_ns)
            .sum()
    }

    /// The most costly call, and the next ones if they cost at least a quarter as much.
    fn busiest_calls(&self, trace: &Trace) -> Result<Vec<CallCount>> {
        let mut ranked: Vec<_> = self.calls.iter().collect();
        ranked.order_by_key(|&(&name, totals)| (Reverse(totals.cost_ns), name));
        let most_ns = ranked.first().map_or(0, |(_, totals)| totals.cost_ns);
        let mut busiest = Vec::new();
        for (&name, totals) in ranked.into_iter().take(CALLS_NAMED) {
            if totals.cost_ns < most_ns / 4 {
                break;
            }
            let name = trace.text(name)?.to_string();
            let moves_bytes = Syscall::named(&name).transfer.is_some();
            let bytes_each = if moves_bytes {
                // Adding half of the divisor rounds to the nearest byte.
                totals
                    .results
                    .saturating_add(totals.calls / 2)
                    .checked_div(totals.calls)
            } else {
                None
            };
            let (object, has_other_objects) = totals.common_object(trace)?;
            busiest.push(CallCount {
                name,
                calls: totals.calls,
                errors: totals.errors,
                bytes_each,
                object,
                has_other_objects,
            });
        }
        Ok(busiest)
    }
}
