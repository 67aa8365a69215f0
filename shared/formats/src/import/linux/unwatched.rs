//! Finds out whether only some CPUs were recorded, as by `perf record -C` or `trace-cmd record -M`.
//!
//! A task that is off the recorded CPUs may then be running on another, so no wait is known. Only perf.data says which
//! CPUs it has. Elsewhere a CPU without events may just have been idle, so it takes a sign that a task ran there.

use super::{Kernel, Moment};
use crate::build::{Builder, Leaving};
use crate::model::{Actor, Source, TaskId};
use crate::time::Span;

/// A CPU that is given a task switches at once if it is idle, and else at one of its next ticks. This is two ticks of
/// the slowest kernel.
const LONGEST_SILENCE_NS: i64 = 20_000_000;

/// What the events have shown of one CPU.
#[derive(Default)]
pub(super) struct Signs {
    /// True if it has an event of its own. perf's records about tasks do not count, since they may come from all CPUs.
    pub is_watched: bool,
    /// True if a task is known to have run there.
    has_run_task: bool,
    /// When a task was first put on its queue.
    given_task_ns: Option<i64>,
}

/// Follows a trace that has the switches of one CPU, to see whether a task is moved off it.
///
/// To move a running task, the kernel's thread `migration/N` preempts it. That thread has other work too, but then the
/// task comes back before the CPU goes idle.
#[derive(Default)]
pub(super) struct LoneCpu {
    cpu: Option<u32>,
    is_one_of_several: bool,
    /// The task that the last switch preempted.
    preempted: Option<TaskId>,
    /// A task that `migration/N` preempted, and that has not come back.
    displaced: Option<TaskId>,
    has_lost_task: bool,
}

impl LoneCpu {
    #[inline]
    pub fn switch(
        &mut self,
        cpu: u32,
        prev: Actor,
        leaving: Leaving,
        next: Actor,
        trace: &mut Builder,
    ) {
        self.is_one_of_several |= *self.cpu.get_or_insert(cpu) != cpu;
        if self.is_one_of_several {
            return;
        }
        let name = prev
            .task()
            .and_then(|task| trace.task_mut(task).name.as_deref());
        if name.is_some_and(|name| name.starts_with("migration/")) {
            self.displaced = self.preempted.or(self.displaced);
        }
        self.preempted = prev.task().filter(|_| leaving == Leaving::Preempted);
        self.displaced.take_if(|task| next == Actor::Task(*task));
        self.has_lost_task |= next == Actor::Idle && self.displaced.is_some();
    }
}

impl Kernel {
    /// Reads a `sched_waking`, whose `target_cpu` is where the task last ran, and not where it will run.
    #[inline]
    pub(super) fn note_last_cpu(&mut self, at: Moment, task: TaskId) -> Option<()> {
        // The first time, that run may have been before the trace began.
        if std::mem::replace(&mut self.task(task).was_awake, true) {
            self.signs_of(at, "target_cpu")?.has_run_task = true;
        }
        Some(())
    }

    /// Reads an event that puts the task `pid` on the queue of the CPU in the field `key`.
    #[inline]
    pub(super) fn note_next_cpu(&mut self, at: Moment, key: &str) -> Option<()> {
        if self.sees_arrivals_of(at.int("pid")?) {
            let signs = self.signs_of(at, key)?;
            signs.given_task_ns.get_or_insert(at.ts_ns);
        }
        Some(())
    }

    #[inline]
    fn signs_of(&mut self, at: Moment, key: &str) -> Option<&mut Signs> {
        // If an event does not say where it happened, any CPU may be its own.
        at.event.cpu?;
        let cpu = at.int(key)?.try_into().ok()?;
        Some(&mut self.cpu(Some(cpu))?.signs)
    }

    pub(super) fn finish_unwatched_cpus(&self, trace: &mut Builder) {
        if self.has_switches && (self.lacks_cpus || self.has_sign_of_unwatched_cpu()) {
            trace.may_lack_runs(Span::ALL);
            trace.source().notes.push(Source::UNWATCHED_CPUS.to_owned());
        }
    }

    /// For perf's text with no wakeups.
    fn has_sign_in_switches(&self) -> bool {
        let Some(strays) = &self.strays else {
            return false;
        };
        // perf goes to each CPU to turn its events on and off, so each recorded CPU has a switch.
        let mut cpus = self.cpus.iter();
        let skips_cpu = self.has_cpu_switch_records && cpus.any(|cpu| cpu.last_switch_ns.is_none());
        !self.has_wakeups && self.losses == 0 && (skips_cpu || strays.has_any())
    }

    fn has_sign_of_unwatched_cpu(&self) -> bool {
        let last_events = self.cpus.iter().filter_map(|cpu| cpu.last_event);
        let end_ns = last_events.map(|(ts_ns, _)| ts_ns).max().unwrap_or(0);
        let is_long_ago = |ts_ns: i64| end_ns.saturating_sub(ts_ns) > LONGEST_SILENCE_NS;
        // A CPU whose events were lost or cut off has been reported as such.
        let mut silent = self
            .cpus
            .iter()
            .filter(|cpu| !cpu.signs.is_watched && cpu.unseen_since_ns.is_none());
        let lone = &self.lone_cpu;
        self.has_sign_in_switches()
            || (lone.has_lost_task && !lone.is_one_of_several && self.losses == 0)
            || silent.any(|cpu| {
                cpu.signs.has_run_task || cpu.signs.given_task_ns.is_some_and(is_long_ago)
            })
    }
}
