//! What recording added to each of a thread's system calls.

use crate::build::Builder;
use crate::model::TaskId;

/// The key of the fact that gives how many nanoseconds of CPU time recording adds to a call.
pub const CALL_COST_FACT: &str = "call_cost_ns";
/// The same for a call that names a path.
pub const PATH_CALL_COST_FACT: &str = "path_call_cost_ns";

/// How many calls of each kind a thread made.
#[derive(Default)]
pub(super) struct CallMix {
    plain: u64,
    with_path: u64,
}

impl CallMix {
    #[inline]
    pub fn add(&mut self, has_path: bool) {
        if has_path {
            self.with_path += 1;
        } else {
            self.plain += 1;
        }
    }

    /// Gives the task the mean cost of its calls.
    pub fn report(&self, task: TaskId, trace: &mut Builder) {
        trace.task_mut(task).call_cost_ns = self.mean_cost_ns(trace);
    }

    fn mean_cost_ns(&self, trace: &mut Builder) -> Option<u32> {
        let mut total_ns = 0;
        for (key, calls) in [
            (CALL_COST_FACT, self.plain),
            (PATH_CALL_COST_FACT, self.with_path),
        ] {
            let cost_ns: u32 = trace.source().fact(key)?.parse().ok()?;
            total_ns += u128::from(cost_ns) * u128::from(calls);
        }
        let mean_ns = total_ns.checked_div((self.plain + self.with_path).into())?;
        mean_ns.try_into().ok()
    }
}
