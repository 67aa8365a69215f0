//! Recognises the stacks that are not the program at work.

use rustc_hash::FxHashMap;

use super::Quantity;
use crate::Result;
use crate::model::{Origin, StackId, Trace};

/// A stack that holds one of these is of a thread or a CPU with nothing to do.
const IDLE: [&str; 9] = [
    "(idle)",
    "do_idle",
    "cpu_idle",
    "cpu_idle_loop",
    "cpu_startup_entry",
    "native_safe_halt",
    "pv_native_safe_halt",
    "intel_idle",
    "default_idle",
];
/// Event loops and thread pools wait for work in these. They mean idleness only to a profiler that samples waiting threads.
const WAITS_FOR_WORK: [&str; 16] = [
    "epoll_wait",
    "epoll_pwait",
    "kevent",
    "mach_msg_trap",
    "mach_msg2_trap",
    "__psynch_cvwait",
    "__workq_kernreturn",
    "pthread_cond_wait",
    "pthread_cond_timedwait",
    "__pthread_cond_wait",
    "__pthread_cond_timedwait",
    "NtWaitForAlertByThreadId",
    "ZwWaitForAlertByThreadId",
    "NtRemoveIoCompletion",
    "NtUserMsgWaitForMultipleObjectsEx",
    "ZwUserMsgWaitForMultipleObjectsEx",
];
const COLLECTORS: [&str; 9] = [
    "(garbage collector)",
    "runtime.gcBgMarkWorker",
    "runtime.gcAssistAlloc",
    "runtime.bgsweep",
    "runtime._GC",
    "gc_collect_main",
    "<GC>",
    "v8::internal::Heap::CollectGarbage",
    "GCTaskThread::run",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    Work,
    Idle,
    Collecting,
    /// V8 was outside JavaScript.
    Engine,
}

pub(super) struct Activities<'t> {
    trace: &'t Trace,
    quantity: &'t Quantity,
    known: FxHashMap<StackId, Activity>,
}

impl<'t> Activities<'t> {
    pub fn new(trace: &'t Trace, quantity: &'t Quantity) -> Self {
        Self {
            trace,
            quantity,
            known: FxHashMap::default(),
        }
    }

    /// The outermost frame that tells anything decides.
    pub fn of(&mut self, mut stack: StackId) -> Result<Activity> {
        if !self.quantity.is_time() {
            return Ok(Activity::Work);
        }
        let mut unknown = Vec::new();
        while stack != StackId::EMPTY && !self.known.contains_key(&stack) {
            let frame = self.trace.frame(stack)?;
            unknown.push((stack, frame.function));
            stack = frame.caller;
        }
        let mut activity = self.known.get(&stack).copied().unwrap_or(Activity::Work);
        for (stack, function) in unknown.into_iter().rev() {
            if activity == Activity::Work {
                activity = self.of_function(&self.trace.text(function)?);
            }
            self.known.insert(stack, activity);
        }
        Ok(activity)
    }

    fn of_function(&self, name: &str) -> Activity {
        let name = name.trim_end_matches("_[k]");
        let name = name.split_once('@').map_or(name, |(name, _version)| name);
        if IDLE.contains(&name)
            || *self.quantity == Quantity::Time && WAITS_FOR_WORK.contains(&name)
        {
            Activity::Idle
        } else if COLLECTORS.contains(&name) {
            Activity::Collecting
        } else if name == "(program)" {
            Activity::Engine
        } else {
            Activity::Work
        }
    }
}

/// Why a stack gave no function to name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Interpreter,
    /// Its innermost function, which is in this module, has no name.
    Unnamed(String),
}

pub(super) fn obstacle_in(trace: &Trace, stack: StackId) -> Result<Option<Obstacle>> {
    let frames = trace.frames(stack)?;
    for frame in &frames {
        let name = trace.text(frame.function)?;
        if !Origin::is_unnamed(&name) && trace.origin_of(frame)? == Origin::Hidden {
            return Ok(Some(Obstacle::Interpreter));
        }
    }
    let leaf = frames.first().copied().unwrap_or_default();
    if Origin::is_unnamed(&trace.text(leaf.function)?) {
        return Ok(Some(Obstacle::Unnamed(
            trace.text(leaf.module)?.to_string(),
        )));
    }
    Ok(None)
}
