//! Interrupts, as slices of their CPU, and the deferred work of kernel threads.

use std::fmt::Write;

use super::{Kernel, Moment};
use crate::build::{Builder, Label};
use crate::model::{Args, Owner, StringId, TrackId, TrackKind};
use crate::{Position, WarningKind};

const SOFTIRQS: [&str; 10] = [
    "HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU",
];
/// The interrupts that x86 reports with tracepoints of their own, in place of `irq_handler_entry`.
const VECTORS: [&str; 6] = [
    "local_timer",
    "reschedule",
    "call_function",
    "call_function_single",
    "irq_work",
    "x86_platform_ipi",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Handler,
    Soft,
    Vector,
}

/// The interrupts that a CPU is handling, outermost first. Two of the same kind never nest.
#[derive(Default)]
pub(super) struct Stack {
    open: Vec<(Kind, TrackId, i64, Label)>,
    name: String,
}

impl Stack {
    pub fn innermost(&self) -> Option<Kind> {
        self.open.last().map(|open| open.0)
    }

    pub fn forget(&mut self, trace: &mut Builder) {
        self.forget_from(0, trace);
    }

    pub fn finish(&mut self, trace: &mut Builder) {
        for (_, track, start_ns, label) in self.open.drain(..) {
            trace.unfinished_slice(track, start_ns, label, Args::NONE);
        }
    }

    /// An interrupt whose exit is missing cannot have lasted to the end of the trace, so only its entry is kept.
    fn forget_from(&mut self, depth: usize, trace: &mut Builder) {
        for (_, track, start_ns, label) in self.open.drain(depth..) {
            let owner = trace.track_mut(track).owner;
            let instants = trace.track(owner, TrackKind::Instants, "");
            trace.instant(instants, start_ns, label, Args::NONE);
            trace.warn(
                WarningKind::Lost,
                Position::Whole,
                "an interrupt lacks its exit, and is shown as an instant",
            );
        }
    }

    fn depth_of(&self, kind: Kind) -> Option<usize> {
        self.open.iter().position(|open| open.0 == kind)
    }
}

impl Kernel {
    pub(super) fn irq_entry(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let irq = at.int("irq")?;
        let name = at.event.fields.text("name")?;
        self.interrupt_entry(at, Kind::Handler, format_args!("irq {irq}: {name}"), trace)
    }

    pub(super) fn softirq_entry(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let vector = at.int("vec")?;
        let name = SOFTIRQS.get(usize::try_from(vector).ok()?)?;
        self.note_soft_entry(at, vector);
        self.interrupt_entry(at, Kind::Soft, format_args!("softirq: {name}"), trace)
    }

    pub(super) fn vector(&mut self, at: Moment, event: &str, trace: &mut Builder) -> Option<()> {
        let (event, is_entry) = match event.strip_suffix("_entry") {
            Some(event) => (event, true),
            None => (event.strip_suffix("_exit")?, false),
        };
        let name = event.trim_start_matches("x86_irq_vectors_");
        if !VECTORS.contains(&name) {
            return None;
        }
        if is_entry {
            self.interrupt_entry(at, Kind::Vector, format_args!("irq: {name}"), trace)
        } else {
            self.interrupt_exit(at, Kind::Vector, trace)
        }
    }

    fn interrupt_entry(
        &mut self,
        at: Moment,
        kind: Kind,
        name: std::fmt::Arguments,
        trace: &mut Builder,
    ) -> Option<()> {
        let stack = &mut self.cpu(at.event.cpu)?.interrupts;
        stack.forget_from(stack.depth_of(kind).unwrap_or(stack.open.len()), trace);
        stack.name.clear();
        stack.name.write_fmt(name).ok()?;
        let label = Label {
            name: trace.string(&stack.name),
            category: trace.string("irq"),
        };
        stack.open.push((
            kind,
            trace.track(Owner::Cpu(at.event.cpu?), TrackKind::Slices, "interrupts"),
            at.ts_ns,
            label,
        ));
        Some(())
    }

    pub(super) fn interrupt_exit(
        &mut self,
        at: Moment,
        kind: Kind,
        trace: &mut Builder,
    ) -> Option<()> {
        self.note_interrupt_exit(at, kind);
        let stack = &mut self.cpu(at.event.cpu)?.interrupts;
        stack.forget_from(stack.depth_of(kind)? + 1, trace);
        let (_, track, start_ns, label) = stack.open.pop()?;
        trace.slice(
            track,
            start_ns,
            at.ts_ns.saturating_sub(start_ns),
            label,
            Args::NONE,
        );
        Some(())
    }
}

pub(super) fn work_start(at: Moment, trace: &mut Builder) -> Option<()> {
    let track = work_track(at, trace)?;
    let address = || {
        at.int("function")
            .map(|address| format!("{address:#x}").into())
    };
    let name = trace.string(&at.event.fields.text("function").or_else(address)?);
    let label = Label {
        name,
        category: trace.string("workqueue"),
    };
    trace.begin(track, at.ts_ns, label, Args::NONE);
    Some(())
}

pub(super) fn work_end(at: Moment, trace: &mut Builder) -> Option<()> {
    let track = work_track(at, trace)?;
    trace.end(track, at.ts_ns, StringId::EMPTY, Args::NONE);
    Some(())
}

fn work_track(at: Moment, trace: &mut Builder) -> Option<TrackId> {
    Some(trace.track(
        Owner::Task(at.actor.task()?),
        TrackKind::Slices,
        "workqueue",
    ))
}
