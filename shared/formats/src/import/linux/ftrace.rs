//! Imports the events of ftrace's ring buffers. trace.dat and ftrace text both come through here, so they give the
//! same trace.

use super::ticks::RATE_IS_NEEDED;
use super::{Coverage, Kernel, Loss, filter};
use crate::build::Builder;
use crate::event::EventStream;
use crate::import::Files;
use crate::time::Span;
use crate::{Position, Result};

/// What is missing just before a stream's current event, or after its last.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Gap {
    Lost(Loss),
    /// The oldest events of some CPUs were overwritten.
    Overwritten,
    /// The file lacks all further events of this CPU, or of CPUs that it cannot name.
    Cut(Option<u32>),
}

pub(crate) trait FtraceStream: EventStream {
    fn gaps(&self) -> &[Gap];

    /// Whether the clock has been found to count ticks at an unknown rate.
    fn lacks_tick_rate(&self) -> bool;
}

/// Imports all events of `stream`. `open` opens the stream again from its start, for looking ahead.
pub(crate) fn import_ftrace<Stream: FtraceStream>(
    mut kernel: Kernel,
    stream: &mut Stream,
    open: impl Fn() -> Result<Stream>,
    files: &Files<'_>,
    trace: &mut Builder,
) -> Result<()> {
    kernel.doubts_task_names = true;
    // The tools that put ftrace text into another trace never filter it by task.
    let mut may_be_filtered = !files.options.is_embedded;
    while stream.advance()? {
        if stream.lacks_tick_rate() {
            return Err(files.first().invalid(Position::Whole, RATE_IS_NEEDED));
        }
        let event = stream.event();
        for &gap in stream.gaps() {
            report(gap, event.ts_ns, &mut kernel, trace);
        }
        if may_be_filtered && event.name.starts_with("sched_") {
            may_be_filtered = false;
            if let Some(followed) = filter::followed_tasks(&mut open()?)? {
                kernel.coverage = Coverage::Filtered;
                kernel.followed = followed;
            }
        }
        if kernel.needs_architecture_for(&event) {
            kernel.guess_architecture(&mut open()?, trace)?;
        }
        kernel.event(&event, trace);
    }
    for &gap in stream.gaps() {
        report(gap, None, &mut kernel, trace);
    }
    kernel.finish(trace);
    Ok(())
}

fn report(gap: Gap, next_event_ns: Option<i64>, kernel: &mut Kernel, trace: &mut Builder) {
    match gap {
        Gap::Lost(loss) => kernel.lost(loss, next_event_ns, trace),
        Gap::Overwritten => kernel.has_overwritten_events = true,
        Gap::Cut(Some(cpu)) => {
            kernel.lose_sight(cpu, trace);
        }
        Gap::Cut(None) => trace.may_lack_runs(Span::ALL),
    }
}
