//! What perf adds to tracepoints: samples, and records of its own about tasks, switches and losses.
//!
//! perf.data and its script text both come through here, so they give the same trace.

use rustc_hash::FxHashMap;

use super::life::born;
use super::perf_survey::Survey;
use super::strays::Strays;
use super::{Coverage, Kernel, Loss, Moment, hybrid};
use crate::Result;
use crate::build::{Builder, Leaving};
use crate::event::{Event, EventStream};
use crate::model::{self, Actor, StackId, TrackKind};
use crate::time::Span;

pub(super) const RECORD: &str = "PERF_RECORD_";

/// perf's own records are events named `PERF_RECORD_…`; those about what existed beforehand have no time.
pub(crate) trait PerfStream: EventStream {
    /// Whether the current event is a sample of a clock or a counter, and not a tracepoint or a record.
    fn is_sample(&self) -> bool;

    /// Empty if the current event has none.
    fn stack(&mut self, trace: &mut Builder) -> StackId;

    /// Whether the file says that switches were recorded on only some of the machine's CPUs. `None` if its format
    /// cannot say.
    fn lacks_cpus(&self) -> Option<bool> {
        None
    }
}

/// Imports all events of `stream`. `open` opens the stream again from its start, for looking ahead.
pub(crate) fn import_perf<Stream: PerfStream>(
    mut kernel: Kernel,
    stream: &mut Stream,
    open: impl Fn() -> Result<Stream>,
    trace: &mut Builder,
) -> Result<()> {
    kernel.namespace.is_possible = true;
    kernel.strays = stream.lacks_cpus().is_none().then(Strays::default);
    let mut perf = Perf::default();
    perf.adopt(Survey::of_start(&mut open()?)?, &mut kernel, trace);
    while stream.advance()? {
        let event = stream.event();
        perf.has_begun |= !event.name.starts_with(RECORD) || event.name.contains("SWITCH");
        if !perf.has_switch_tracepoints && event.name == "sched:sched_switch" {
            // The first survey ended before the first switch.
            perf.adopt(Survey::of_switches(&mut open()?)?, &mut kernel, trace);
            perf.has_switch_tracepoints = true;
        }
        if !event.name.starts_with(RECORD)
            && let Some(ts_ns) = event.ts_ns
        {
            let now = Span::new(ts_ns, ts_ns);
            let enabled = perf.enabled.map_or(now, |so_far| so_far.union(now));
            perf.enabled = Some(enabled);
            if perf.has_switch_tracepoints && kernel.coverage == Coverage::System {
                trace.limit_switches_to(enabled);
            }
        }
        if let Some(record) = event.name.strip_prefix(RECORD) {
            perf.record(record, &event, &mut kernel, trace);
        } else if stream.is_sample() {
            if let Some(tid) = event.tid
                && let Some((ts_ns, parent)) = perf.unsampled.remove(&tid)
            {
                born(ts_ns, trace.find_task(parent), tid, trace);
            }
            let at = kernel.moment(&event, trace);
            let ts_ns = at.ts_ns;
            let common_name = hybrid::common_name(event.name);
            let name = common_name.as_deref().unwrap_or(event.name);
            let track = trace.track(at.owner(), TrackKind::Samples, name);
            let period = event.fields.int("period").filter(|&period| period > 0);
            let stack = stream.stack(trace);
            match period {
                Some(period) => trace.weighted_sample(track, ts_ns, stack, 1, period),
                None => trace.sample(track, ts_ns, stack, 1),
            }
        } else if event.ts_ns.is_none() {
            // Without times, the calls and waits that tracepoints stand for would all seem to last 0 ns.
            let at = kernel.moment(&event, trace);
            kernel.instant(at, event.name, trace);
        } else {
            if kernel.needs_architecture_for(&event) {
                kernel.guess_architecture(&mut open()?, trace)?;
            }
            kernel.event(&event, trace);
        }
    }
    // `LOST` and `LOST_SAMPLES` records count the same losses, but only the totals in the second kind
    // include a loss at the very end.
    if perf.lost_in_totals > perf.lost {
        trace.lost(model::Loss {
            events: Some(perf.lost_in_totals - perf.lost),
            ..model::Loss::default()
        });
    }
    trace.warnings().extend(stream.take_warnings());
    kernel.lacks_cpus = stream.lacks_cpus() == Some(true);
    kernel.finish(trace);
    Ok(())
}

#[derive(Default)]
struct Perf {
    has_switch_tracepoints: bool,
    has_begun: bool,
    /// From the first tracepoint or sample to the latest. perf's own records begin before these are turned on, and may
    /// go on after they are turned off.
    enabled: Option<Span>,
    /// True if the recording has only samples. Only the threads that were sampled are then shown, as
    /// in the text of `perf script`.
    is_profile: bool,
    /// The start time and parent of each thread that has not been sampled yet.
    unsampled: FxHashMap<i64, (i64, i64)>,
    lost: u64,
    lost_in_totals: u64,
}

impl Perf {
    fn adopt(&mut self, survey: Survey, kernel: &mut Kernel, trace: &mut Builder) {
        self.has_switch_tracepoints = survey.switches > 0;
        self.is_profile = !survey.has_more_than_samples;
        kernel.has_exit_records = survey.has_task_records;
        kernel.coverage = survey.coverage();
        if survey.switches > 0
            && matches!(kernel.coverage, Coverage::Handovers | Coverage::Departures)
        {
            trace.doubt_first_runs();
        }
        if kernel.coverage == Coverage::Handovers {
            kernel.followed = survey.leavers;
        }
    }

    fn record(
        &mut self,
        record: &str,
        event: &Event,
        kernel: &mut Kernel,
        trace: &mut Builder,
    ) -> Option<()> {
        let lost = || event.fields.int("lost").map(|events| events as u64);
        match record {
            "LOST" => {
                self.lost = self.lost.saturating_add(lost()?);
                kernel.lost(
                    Loss {
                        cpu: event.cpu,
                        events: lost(),
                    },
                    event.ts_ns,
                    trace,
                );
            }
            "LOST_SAMPLES" => self.lost_in_totals = self.lost_in_totals.saturating_add(lost()?),
            _ if event.ts_ns.is_none() => {}
            // perf logs its own threads before it turns the events on, and the trace must not reach back to them.
            "FORK" if !self.has_begun && kernel.coverage == Coverage::System => {}
            "FORK" if self.is_profile => {
                self.unsampled.insert(
                    event.fields.int("tid")?,
                    (event.ts_ns?, event.fields.int("ptid")?),
                );
            }
            "COMM" | "EXIT"
                if self.is_profile && trace.find_task(event.fields.int("tid")?).is_none() => {}
            "SWITCH" => own_switch(kernel.moment(event, trace), kernel, trace)?,
            "SWITCH_CPU_WIDE" if !self.has_switch_tracepoints => {
                cpu_switch(kernel.moment(event, trace), kernel, trace)?;
            }
            "COMM" | "FORK" | "EXIT" => {
                task_record(record, kernel.moment(event, trace), kernel, trace)?;
            }
            _ => {}
        }
        Some(())
    }
}

fn task_record(record: &str, at: Moment, kernel: &mut Kernel, trace: &mut Builder) -> Option<()> {
    let tid = at.int("tid").filter(|&tid| tid > 0)?;
    let task = if record == "FORK" {
        let parent = at
            .int("ptid")
            .filter(|&tid| tid > 0)
            .map(|tid| trace.task(tid));
        if let Some(parent) = parent {
            kernel.task(parent).newest_child = Some(tid);
        }
        born(at.ts_ns, parent, tid, trace)?
    } else {
        trace.task(tid)
    };
    trace.set_pid(task, at.int("pid")?);
    match record {
        "EXIT" => kernel.exiting(at, task, trace),
        "COMM" => trace.name_task(task, &at.event.fields.text("comm")?),
        _ => {}
    }
    if at.int("exec") == Some(1) {
        kernel.start_program(task, trace);
    }
    // perf starts to record a command as it calls exec, so its first run has no switch.
    if kernel.coverage == Coverage::SwitchRecords && at.int("exec") == Some(1) {
        trace.switch_in(at.ts_ns, at.event.cpu, Actor::Task(task));
    }
    Some(())
}

fn own_switch(at: Moment, kernel: &mut Kernel, trace: &mut Builder) -> Option<()> {
    let task = at.actor.task()?;
    kernel.coverage = Coverage::SwitchRecords;
    if at.int("out")? == 0 {
        trace.switch_in(at.ts_ns, at.event.cpu, at.actor);
    } else {
        let leaving = kernel
            .task(task)
            .leaving
            .take()
            .unwrap_or_else(|| leaving(at));
        trace.switch_out(at.ts_ns, at.event.cpu, task, leaving);
    }
    Some(())
}

/// Handles a `SWITCH_CPU_WIDE` record. Each switch has two, and the outgoing one names both tasks.
fn cpu_switch(at: Moment, kernel: &mut Kernel, trace: &mut Builder) -> Option<()> {
    kernel.has_cpu_switch_records = true;
    if at.int("out")? == 0 {
        trace.switch_in(at.ts_ns, at.event.cpu, at.actor);
        return Some(());
    }
    let next = match kernel.actor(at.int("other_tid")?, trace) {
        Actor::Other => Actor::Unknown,
        next => next,
    };
    let is_exiting = at
        .actor
        .task()
        .is_some_and(|task| kernel.task(task).is_exiting);
    let leaving = match leaving(at) {
        Leaving::Waiting if is_exiting => Leaving::Dead,
        leaving => leaving,
    };
    kernel.report_switch(at, at.actor, leaving, next, trace)
}

fn leaving(at: Moment) -> Leaving {
    if at.int("preempt") == Some(1) {
        Leaving::Preempted
    } else {
        Leaving::Waiting
    }
}
