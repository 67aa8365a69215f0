//! Recognises a parent that waits for its job until an alarm rings, and then kills it, as `timeout` does.
//!
//! No wakeup leads from such a parent to the job. Yet the job is what took the time.

use super::Kernel;
use super::history::Stretch;
use crate::Result;
use crate::analysis::why::segment::Segment;
use crate::model::TaskId;
use crate::model::system_calls::CallClass;

impl Kernel<'_> {
    /// If `wait` is such a parent's, the thread of the job that was at work when time ran out.
    pub(super) fn job_out_of_time(
        &mut self,
        wait: &Segment,
        stretch: Stretch,
    ) -> Result<Option<TaskId>> {
        let Some(call) = wait.call().filter(|_| stretch.waker.task().is_none()) else {
            return Ok(None);
        };
        let is_waiting_for_child = match call.class {
            CallClass::Wait => call.row.as_syscall().error().is_some(),
            _ => self.history.is_wait_for_signal(Some(call))?,
        };
        let end_ns = wait.span.end_ns;
        // A job that ended in time has an exit inside the wait.
        if !is_waiting_for_child || self.awaited_child(wait, stretch, end_ns).is_some() {
            return Ok(None);
        }
        let job = self.children.alive_at(wait.task, end_ns).find(|&child| {
            self.catalog.process_led_by(child).is_some() && self.endings.is_ending(child, end_ns)
        });
        let Some(job) = job else {
            return Ok(None);
        };

        // The main thread of a program with many threads may only be waiting for the others.
        let mut busiest = (0, job);
        for &thread in self.endings.threads_beside(job) {
            if let Some(last) = self.history.stretch_before(thread, end_ns)?
                && last.span.end_ns >= end_ns
                && !last.is_wait()
            {
                busiest = busiest.max((self.history.busy_ns(thread), thread));
            }
        }
        Ok(Some(busiest.1))
    }
}
