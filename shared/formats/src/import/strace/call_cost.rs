//! Estimates how much time strace added to each call, from the calls that take next to none of their own.
//!
//! strace stops a thread at a call's entry and at its return. The duration that `-T` prints holds one of these round
//! trips, and the gap before the next call holds the other. The gap also holds the time in which strace decodes and
//! prints, which is about as long again. So a call of `getpid` that took 9 µs shows a cost of 27 µs.

use crate::build::Builder;
use crate::model::{StringId, TaskId};

/// Without strace, each of these takes well under a microsecond. Most programs make some as they start.
const TRIVIAL_CALLS: &str = "getpid getppid gettid getuid geteuid getgid getegid brk lseek fstat arch_prctl prlimit64 rseq \
    set_tid_address set_robust_list rt_sigaction rt_sigprocmask sigaltstack umask uname";
const LEAST_CALLS: usize = 5;
const MOST_CALLS: usize = 10_000;

#[derive(Default)]
pub(super) struct CallCost {
    trivial: Vec<StringId>,
    durations_ns: Vec<u32>,
}

impl CallCost {
    /// Call it once for each name in the log.
    pub fn learn_name(&mut self, name: &str, id: StringId) {
        if TRIVIAL_CALLS.split_whitespace().any(|each| each == name) {
            self.trivial.push(id);
        }
    }

    #[inline]
    pub fn add(&mut self, name: StringId, dur_ns: i64) {
        if self.durations_ns.len() < MOST_CALLS && self.trivial.contains(&name) {
            self.durations_ns.extend(u32::try_from(dur_ns).ok());
        }
    }

    pub fn report(mut self, tasks: impl IntoIterator<Item = TaskId>, trace: &mut Builder) {
        if self.durations_ns.len() < LEAST_CALLS {
            return;
        }
        // A call takes longer if strace has to wait for a CPU, so the quicker ones are the ones to go by.
        self.durations_ns.sort_unstable();
        let round_trip_ns = self.durations_ns[self.durations_ns.len() / 4];
        let cost_ns = round_trip_ns.saturating_mul(3);
        if cost_ns == 0 {
            return;
        }
        for task in tasks {
            trace.task_mut(task).call_cost_ns = Some(cost_ns);
        }
        let fact = ("estimated_call_cost_ns".to_owned(), cost_ns.to_string());
        trace.source().facts.push(fact);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tracewell_testing::import_bytes;

    fn cost_ns(log: &str) -> Option<i64> {
        let trace = import_bytes(log);
        trace.catalog().recording_cost_per_call_ns(TaskId(0))
    }

    #[test]
    fn the_cost_of_strace_is_estimated_from_trivial_calls_only() {
        let slow = "fsync(3) = 0 <0.000100>\n".repeat(100);
        let trivial = "getpid() = 7 <0.000009>\n".repeat(5);
        assert_eq!(cost_ns(&format!("{trivial}{slow}")), Some(3 * 9000));
        assert_eq!(cost_ns(&slow), None);
    }
}
