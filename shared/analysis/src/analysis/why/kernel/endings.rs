//! Recognises tasks that did not finish by themselves, but were ended by another.
//!
//! When a process exits, a busy background thread is often the last to go, and so it is the one that wakes the parent.
//! Its work held nobody up. The path should go through it only while it dies, and then on to the thread that called `exit`.

use rustc_hash::FxHashMap;

use super::history::History;
use crate::Result;
use crate::analysis::why::segment::Inference;
use crate::analysis::why::walker::Handover;
use crate::model::{Catalog, ProcessId, TaskId};

/// An exit, and what it brings about in another task, are at most this far apart.
pub const EXIT_TO_RUN_NS: i64 = 50_000_000;
/// The exit statuses that a shell reports for SIGKILL and SIGTERM.
const KILLED_STATUSES: [i64; 2] = [128 + 9, 128 + 15];

pub struct Endings<'c> {
    catalog: &'c Catalog,
    threads: FxHashMap<ProcessId, Vec<TaskId>>,
    leaders: FxHashMap<ProcessId, TaskId>,
    /// The thread that ended each process, for the processes that have been looked up.
    group_exits: FxHashMap<ProcessId, Option<Handover>>,
}

impl<'c> Endings<'c> {
    pub fn new(catalog: &'c Catalog) -> Self {
        let mut threads = FxHashMap::<_, Vec<_>>::default();
        let mut leaders = FxHashMap::default();
        for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
            let Some(process) = task.process else {
                continue;
            };
            threads.entry(process).or_default().push(id);
            if task.tid.is_some() && catalog.process_led_by(id).is_some() {
                leaders.insert(process, id);
            }
        }
        Self {
            catalog,
            threads,
            leaders,
            group_exits: FxHashMap::default(),
        }
    }

    /// The main thread of a task's process.
    pub fn leader(&self, task: TaskId) -> Option<TaskId> {
        self.leaders
            .get(&self.catalog.task(task)?.process?)
            .copied()
    }

    /// All threads of a task's process, that task included.
    pub fn threads_beside(&self, task: TaskId) -> &[TaskId] {
        let process = self.catalog.task(task).and_then(|task| task.process);
        let threads = process.and_then(|process| self.threads.get(&process));
        threads.map_or(&[], Vec::as_slice)
    }

    pub fn was_killed(&self, task: TaskId) -> bool {
        let status = self
            .catalog
            .task(self.leader(task).unwrap_or(task))
            .and_then(|leader| leader.exit_status);
        status.is_some_and(|status| KILLED_STATUSES.contains(&status))
    }

    /// Whether the task has exited by `now_ns`, or is about to.
    pub fn is_ending(&self, task: TaskId, now_ns: i64) -> bool {
        let end_ns = self.catalog.task(task).and_then(|task| task.end_ns);
        end_ns.is_some_and(|end_ns| end_ns.saturating_sub(now_ns) < EXIT_TO_RUN_NS)
    }

    /// If another thread had ended the task's process by `now_ns`, the handover to that thread.
    pub fn by_sibling(
        &mut self,
        history: &mut History,
        task: TaskId,
        now_ns: i64,
    ) -> Result<Option<Handover>> {
        if !self.is_ending(task, now_ns) {
            return Ok(None);
        }
        let Some(process) = self.catalog.task(task).and_then(|task| task.process) else {
            return Ok(None);
        };
        let ending = match self.group_exits.get(&process) {
            Some(&known) => known,
            None => self.find_group_exit(history, process)?,
        };
        self.group_exits.insert(process, ending);
        Ok(ending.filter(|ending| ending.to != task && ending.ts_ns <= now_ns))
    }

    fn find_group_exit(
        &self,
        history: &mut History,
        process: ProcessId,
    ) -> Result<Option<Handover>> {
        let threads = &self.threads[&process];
        if threads.len() == 1 {
            return Ok(None);
        }
        let mut leader = self.leaders.get(&process).copied();
        for &thread in threads {
            let Some(last_call) = history.call_before(thread, i64::MAX)? else {
                continue;
            };
            match &*history.query.trace.text(last_call.name())? {
                "exit_group" => {
                    return Ok(Some(Handover {
                        to: thread,
                        ts_ns: last_call.row.start_ns,
                        inference: None,
                    }));
                }
                // The main thread called `pthread_exit`, and left the others running.
                "exit" if leader == Some(thread) => leader = None,
                _ => {}
            }
        }

        // Without such a call, the main thread is taken to have ended the others if none outlived it by much.
        if let Some(leader) = leader
            && let Some(ts_ns) = self.catalog.task(leader).and_then(|task| task.end_ns)
            && threads.iter().all(|&thread| self.is_ending(thread, ts_ns))
        {
            return Ok(Some(Handover {
                to: leader,
                ts_ns,
                inference: Some(Inference::EndedByOther),
            }));
        }
        Ok(None)
    }
}
