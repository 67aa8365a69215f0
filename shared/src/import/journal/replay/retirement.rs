//! Lets go of threads that ended some time ago.
//!
//! A thread's totals are written around its exit, so its [`Thread`](super::Thread) stays for a while after that. Then it
//! is reported and dropped. Samples and regions may come much later, and need only its task.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::Replay;
use crate::build::Builder;
use crate::model::TaskId;

/// A thread retires once this long has passed since its exit, and this many others have ended after it.
const GRACE_NS: i64 = 1_000_000_000;
const ENDED_THREADS_KEPT: usize = 1024;

#[derive(Default)]
pub(super) struct Retirement {
    /// The time, thread id and task of each exit, oldest first.
    waiting: VecDeque<(i64, u32, TaskId)>,
    retired: FxHashMap<u32, TaskId>,
}

impl Replay {
    /// The latest lifetime of a thread id, even if it has retired.
    #[inline]
    pub(super) fn task_of(&self, tid: u32) -> Option<TaskId> {
        match self.threads.get(&tid) {
            Some(thread) => Some(thread.task),
            None => self.retirement.retired.get(&tid).copied(),
        }
    }

    /// Call it when a thread has ended.
    pub(super) fn retire_later(&mut self, ts_ns: i64, tid: u32, task: TaskId, trace: &mut Builder) {
        self.retirement.waiting.push_back((ts_ns, tid, task));
        while self.retirement.waiting.len() > ENDED_THREADS_KEPT
            && let Some((_, tid, task)) =
                self.retirement.waiting.pop_front_if(|(end_ns, ..)| ts_ns - *end_ns > GRACE_NS)
        {
            // Its id may have gone to another thread, and then it has been reported already.
            if self.task_of(tid) == Some(task)
                && let Some(thread) = self.threads.remove(&tid)
            {
                self.retirement.retired.insert(tid, task);
                self.conclude(thread, trace);
            }
        }
    }
}
