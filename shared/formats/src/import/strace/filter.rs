//! Tells whether strace was told to leave calls out, as by `-e trace=`, `-P` or `-z`.
//!
//! A log does not say so. But a program cannot start or end without certain calls, so a log that shows a start or an end
//! and lacks those calls is filtered. A filter that drops only a few calls, such as `-e trace=!futex`, leaves no sign.

use rustc_hash::FxHashSet;

use crate::model::TaskId;

const EXIT_CALLS: [&str; 3] = ["exit_group", "exit", "_exit"];
const MEMORY_CALLS: [&str; 3] = ["brk", "mmap", "mmap2"];
/// An older C library, or Go's runtime, makes one of these as it starts, and also asks for memory.
const SETUP_CALLS: [&str; 5] = [
    "arch_prctl",
    "set_thread_area",
    "set_tls",
    "set_robust_list",
    "sched_getaffinity",
];

#[derive(Default)]
pub(super) struct FilterSigns {
    has_started_program: bool,
    /// True if a thread exited while it was in no call, so that it cannot have been cut off by another.
    has_exit_outside_calls: bool,
    /// The threads whose last call never returned.
    cut_off: FxHashSet<TaskId>,
}

impl FilterSigns {
    pub fn start_program(&mut self) {
        self.has_started_program = true;
    }

    pub fn cut_off(&mut self, task: TaskId) {
        self.cut_off.insert(task);
    }

    /// Call it for a thread that exits with a status, and not for one that a signal kills.
    pub fn exit(&mut self, task: TaskId) {
        self.has_exit_outside_calls |= !self.cut_off.remove(&task);
    }

    /// `has_call` says whether the log has a call of some name.
    pub fn show_filter(&self, has_call: impl Fn(&str) -> bool) -> bool {
        let has_any = |names: &[&str]| names.iter().any(|name| has_call(name));
        // musl and today's glibc call `set_tid_address` in every program.
        let has_start_up =
            has_call("set_tid_address") || (has_any(&MEMORY_CALLS) && has_any(&SETUP_CALLS));
        (self.has_started_program && !has_start_up)
            || (self.has_exit_outside_calls && !has_any(&EXIT_CALLS))
    }
}
