//! The segments that may become one finding, and the facts that such a finding states.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::evidence;
use super::facts::{CallCount, Command, KernelFacts};
use super::history::History;
use crate::Result;
use crate::analysis::command_gist;
use crate::analysis::why::finding::{Kind, Tally};
use crate::analysis::why::segment::Segment;
use crate::analysis::why::sentences::name_of;
use crate::model::system_calls::Syscall;
use crate::model::{Catalog, RowId, StringId, TaskId, Trace};
use crate::sorting::Sorting;

/// A longer command line is shortened to the files that it names.
const MAX_COMMAND_CHARS: usize = 70;
const CALLS_NAMED: usize = 3;

/// The time of one kind that the tasks of one name spent on the path.
#[derive(Default)]
pub struct Group {
    pub shares: Vec<Share>,
    calls: FxHashMap<StringId, CallTotals>,
}

/// One task's part of a group. A path may lead through every task of a trace, so this is kept small.
pub struct Share {
    pub task: TaskId,
    pub tally: Tally,
    /// The call that the longest segment was in, and its name.
    longest_call: Option<(RowId, StringId)>,
    /// One call may be split over several segments in a row, and must be counted once.
    last_call: Option<RowId>,
}

#[derive(Default, Clone, Copy)]
struct CallTotals {
    cost_ns: i64,
    calls: i64,
    errors: i64,
    /// The sum of the results, which is bytes for a call that moves them.
    results: i64,
}

#[inline]
fn call_of(segment: &Segment) -> Option<(RowId, StringId)> {
    segment.call().map(|call| (call.id, call.name()))
}

impl Share {
    pub fn beginning_with(segment: &Segment) -> Self {
        Self {
            task: segment.task,
            tally: Tally::at(segment.span),
            longest_call: call_of(segment),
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
        if share.tally.add(segment.span, cost_ns) {
            share.longest_call = call_of(segment);
        }
        let Some(call) = segment.call() else {
            return;
        };
        let totals = self.calls.entry(call.name()).or_default();
        totals.cost_ns += cost_ns;
        if share.last_call != Some(call.id) {
            share.last_call = Some(call.id);
            totals.calls += 1;
            totals.errors += i64::from(call.row.as_syscall().error().is_some());
            let result = call.result().unwrap_or(0);
            totals.results = totals.results.saturating_add(result.max(0));
        }
    }

    pub fn cost_ns(&self) -> i64 {
        self.shares.iter().map(|share| share.tally.cost_ns).sum()
    }

    pub fn put_largest_first(&mut self) {
        self.shares
            .order_by_key(|share| (Reverse(share.tally.cost_ns), share.task));
    }

    /// The largest share must come first.
    pub fn facts(
        &self,
        history: &mut History<'_>,
        kind: Kind,
        cost_ns: i64,
    ) -> Result<KernelFacts> {
        let trace = &history.query.trace;
        let top = &self.shares[0];
        let other_tasks = self.other_tasks(trace.catalog(), cost_ns);
        Ok(match kind {
            Kind::Cpu | Kind::Serial => KernelFacts::Ran {
                other_tasks,
                functions: evidence::hottest_functions(history, top.task, top.tally.hull)?,
                command: self.command(trace.catalog()),
            },
            Kind::Runqueue => KernelFacts::WaitedForCpu {
                other_tasks,
                rival: evidence::who_had_the_cpu(history, top.task, top.tally.longest)?,
            },
            Kind::Syscalls => KernelFacts::MadeCalls {
                other_tasks,
                busiest: self.busiest_calls(trace)?,
            },
            _ => KernelFacts::Waited {
                other_tasks,
                calls: self.calls.values().map(|totals| totals.calls).sum(),
                longest_call: match top.longest_call {
                    Some((id, name)) => Some(evidence::named_call(trace, id, name)?),
                    None => None,
                },
            },
        })
    }

    /// How many tasks have another name than the largest share's, if together they have over a tenth of the cost.
    fn other_tasks(&self, catalog: &Catalog, cost_ns: i64) -> i64 {
        let name = name_of(catalog, self.shares[0].task);
        let mut count = 0;
        let mut others_ns = 0;
        for share in &self.shares {
            if name_of(catalog, share.task) != name {
                count += 1;
                others_ns += share.tally.cost_ns;
            }
        }
        if others_ns > cost_ns / 10 { count } else { 0 }
    }

    /// The command line of the largest share, if another task of the same name has a different one.
    fn command(&self, catalog: &Catalog) -> Option<Command> {
        let top = &self.shares[0];
        let task = catalog.task(top.task)?;
        let cmdline = task.cmdline.as_deref()?;
        let namesakes = catalog.tasks.iter().filter(|other| other.name == task.name);
        let mut their_cmdlines = namesakes.filter_map(|other| other.cmdline.as_deref());
        if their_cmdlines.all(|other| other == cmdline) {
            return None;
        }
        let text = if cmdline.chars().count() <= MAX_COMMAND_CHARS {
            cmdline.to_owned()
        } else {
            command_gist(cmdline)
        };
        Some(Command {
            text: text.trim_matches(['…', ' ']).to_owned(),
            cost_ns: (self.shares.len() > 1).then_some(top.tally.cost_ns),
        })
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
                totals.results.checked_div(totals.calls)
            } else {
                None
            };
            busiest.push(CallCount {
                name,
                calls: totals.calls,
                errors: totals.errors,
                bytes_each,
            });
        }
        Ok(busiest)
    }
}
