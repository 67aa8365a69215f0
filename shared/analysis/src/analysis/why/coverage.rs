//! What a trace shows of the time that its tasks spent on a CPU.

use super::kernel::pool_name;
use crate::model::{Catalog, TaskId, TrackKind};

/// True if the trace cannot tell running from waiting outside its calls. A task may have been in a call that a filter
/// left out, or may have got a CPU back at any time since it left one.
pub(super) fn hides_running(catalog: &Catalog) -> bool {
    catalog.lacks_arrivals() || (catalog.lacks_calls() && !catalog.records(TrackKind::States))
}

/// An RTOS runs its idle thread when no other wants the CPU. That thread is always ready, and never waits for anything.
pub(super) fn is_idle_thread(catalog: &Catalog, task: TaskId) -> bool {
    let has_process = catalog
        .task(task)
        .is_some_and(|task| task.process.is_some());
    !has_process && pool_name(catalog, task).is_some_and(|name| name.eq_ignore_ascii_case("idle"))
}
