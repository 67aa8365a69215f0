//! Frequencies and idle states as counters, and the phases of a suspend as slices.

use super::Moment;
use crate::build::{Builder, Label};
use crate::model::{Args, Owner};
use crate::table::Unit;

pub(super) fn frequency(at: Moment, trace: &mut Builder) -> Option<()> {
    cpu_counter(at, "frequency_khz", at.int("state")?, trace)
}

/// The state is -1 while the CPU is not idle.
pub(super) fn idle(at: Moment, trace: &mut Builder) -> Option<()> {
    cpu_counter(at, "idle_state", (at.int("state")? as i32).into(), trace)
}

fn cpu_counter(at: Moment, name: &str, value: i64, trace: &mut Builder) -> Option<()> {
    let track = trace.counter_track(
        Owner::Cpu(at.int("cpu_id")?.try_into().ok()?),
        name,
        Unit::Number,
    );
    trace.counter(track, at.ts_ns, value);
    Some(())
}

pub(super) fn clock_rate(at: Moment, trace: &mut Builder) -> Option<()> {
    let name = at.event.fields.text("name")?;
    let hertz = at.int("state")?;
    let track = trace.counter_track(Owner::Global, &name, Unit::Number);
    trace.counter(track, at.ts_ns, hertz);
    Some(())
}

pub(super) fn suspend_phase(at: Moment, trace: &mut Builder) -> Option<()> {
    let name = trace.string(&at.event.fields.text("action")?);
    let is_start = at.int("start")? != 0;
    // `val` may differ between the two ends of a phase, so they pair by name.
    let key = Builder::key(("suspend_resume", name));
    if is_start {
        let label = Label {
            name,
            category: trace.string("suspend"),
        };
        trace.async_begin(Owner::Global, key, at.ts_ns, label, Args::NONE);
    } else {
        trace.async_end(key, at.ts_ns, name, Args::NONE);
    }
    Some(())
}
