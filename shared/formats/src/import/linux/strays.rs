//! Finds out from the switches alone that a task has run on a CPU that was not recorded.
//!
//! A preempted task is on the queue of some CPU, and that CPU cannot be idle. So if all the recorded CPUs are idle while
//! the task is away, it is on another. For example, CPU 0 preempts `cc` at 10 ms, and CPUs 0 and 1 are both idle from
//! 12 to 900 ms. Then `cc` was not waiting for either of them.

use rustc_hash::FxHashMap;

use crate::build::Leaving;
use crate::model::{Actor, TaskId};

/// A busy hypervisor can take tens of milliseconds to wake an idle CPU, and a cgroup's limit holds a task for up to this long.
const LONGEST_DELAY_NS: i64 = 100_000_000;

#[derive(Default)]
pub(super) struct Strays {
    /// Whether each CPU that has switches is busy.
    is_busy: FxHashMap<u32, bool>,
    busy_cpus: usize,
    last_switch_ns: i64,
    /// For how long, in all, every CPU has been idle.
    all_idle_ns: i64,
    /// The tasks that have not come back, each with what `all_idle_ns` was as it left.
    preempted: FxHashMap<TaskId, i64>,
    has_returned_late: bool,
    /// In a container, the tasks outside it have the idle task's id, so a CPU that seems idle may be busy.
    has_false_idle_time: bool,
}

impl Strays {
    pub fn switch(&mut self, ts_ns: i64, cpu: u32, prev: Actor, leaving: Leaving, next: Actor) {
        if self.busy_cpus == 0 {
            let idle_ns = ts_ns.saturating_sub(self.last_switch_ns).max(0);
            self.all_idle_ns = self.all_idle_ns.saturating_add(idle_ns);
        }
        self.last_switch_ns = ts_ns;
        self.has_false_idle_time |= prev == Actor::Idle && next == Actor::Idle;

        let is_busy = next != Actor::Idle;
        self.busy_cpus += usize::from(is_busy);
        match self.is_busy.insert(cpu, is_busy) {
            Some(was_busy) => self.busy_cpus -= usize::from(was_busy),
            None => {
                // Any task that was missed so far may have been on this CPU.
                self.preempted.clear();
                self.has_returned_late = false;
            }
        }

        // A task that is preempted with no other to take over has used up its cgroup's share, and is on no queue.
        if let Some(task) = prev.task() {
            if leaving == Leaving::Preempted && is_busy {
                self.preempted.insert(task, self.all_idle_ns);
            } else {
                self.preempted.remove(&task);
            }
        }
        match next {
            Actor::Task(task) => {
                let left_at_ns = self.preempted.remove(&task);
                self.has_returned_late |= left_at_ns.is_some_and(|at_ns| self.is_long_ago(at_ns));
            }
            Actor::Idle => {}
            // A task that is exiting has no id, so this may be any of them.
            _ => self.preempted.clear(),
        }
    }

    pub fn has_any(&self) -> bool {
        let is_any_missing = self
            .preempted
            .values()
            .any(|&at_ns| self.is_long_ago(at_ns));
        (self.has_returned_late || is_any_missing) && !self.has_false_idle_time
    }

    fn is_long_ago(&self, all_idle_ns: i64) -> bool {
        self.all_idle_ns - all_idle_ns > LONGEST_DELAY_NS
    }
}
