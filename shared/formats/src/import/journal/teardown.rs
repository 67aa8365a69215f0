//! The end of an exit, which perf events do not see.
//!
//! The kernel closes a task's events before it frees the task's memory, and that can take a tenth of a second for each
//! gigabyte. The recorder polls a task that is slow to go, and the growth of its totals is added to its life.

use super::SchedTimes;
use super::runs::CpuTimes;
use crate::build::Builder;
use crate::model::{State, TaskId};

/// The kernel's totals can be a timer tick behind, so a smaller growth may be no more than their catching up.
const LEAST_NS: i64 = 4_000_000;

/// The last poll of a thread that was exiting.
#[derive(Clone, Copy)]
pub(super) struct Teardown {
    pub ts_ns: i64,
    pub times: SchedTimes,
}

/// Moves the task's end by `growth`, and draws that time. Gives what was added.
pub(super) fn lengthen(
    task: TaskId,
    polled_ns: i64,
    growth: CpuTimes,
    trace: &mut Builder,
) -> CpuTimes {
    let Some(exit_ns) = trace.task_mut(task).end_ns else {
        return CpuTimes::default();
    };
    let elapsed_ns = (polled_ns - exit_ns).max(0);
    let running_ns = growth.running_ns.clamp(0, elapsed_ns);
    let runnable_ns = growth.runnable_ns.clamp(0, elapsed_ns - running_ns);
    if running_ns < LEAST_NS {
        return CpuTimes::default();
    }
    if runnable_ns > 0 {
        trace.sampled_state(task, exit_ns, runnable_ns, State::Runnable);
    }
    trace.sampled_state(task, exit_ns + runnable_ns, running_ns, State::Running);
    let end_ns = exit_ns + runnable_ns + running_ns;
    trace.task_mut(task).end_ns = Some(end_ns);
    trace.include_time(end_ns);
    CpuTimes {
        running_ns,
        runnable_ns,
    }
}
