//! Tasks that did not finish, but were ended. A busy one is often the last to go, yet its work held nobody up.

use rustc_hash::FxHashMap;

use super::history::History;
use crate::Result;
use crate::model::{Catalog, ProcessId, TaskId};

/// An exit, and what it brings about in another task, are at most this far apart.
pub const EXIT_TO_RUN_NS: i64 = 50_000_000;
/// As a shell gives them: SIGKILL and SIGTERM.
const KILLED_STATUSES: [i64; 2] = [128 + 9, 128 + 15];

#[derive(Clone, Copy)]
pub struct Ending {
    pub by: TaskId,
    pub ts_ns: i64,
}

pub struct Endings<'c> {
    catalog: &'c Catalog,
    threads: FxHashMap<ProcessId, Vec<TaskId>>,
    leaders: FxHashMap<ProcessId, TaskId>,
    group_exits: FxHashMap<ProcessId, Option<Ending>>,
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

    pub fn was_killed(&self, task: TaskId) -> bool {
        let status = self
            .catalog
            .task(self.leader(task).unwrap_or(task))
            .and_then(|leader| leader.exit_status);
        status.is_some_and(|status| KILLED_STATUSES.contains(&status))
    }

    pub fn is_ending(&self, task: TaskId, now_ns: i64) -> bool {
        let end_ns = self.catalog.task(task).and_then(|task| task.end_ns);
        end_ns.is_some_and(|end_ns| end_ns.saturating_sub(now_ns) < EXIT_TO_RUN_NS)
    }

    /// Where another thread had ended the task's process by `now_ns`.
    pub fn by_sibling(
        &mut self,
        history: &mut History,
        task: TaskId,
        now_ns: i64,
    ) -> Result<Option<Ending>> {
        let process = self.catalog.task(task).and_then(|task| task.process);
        let Some(process) = process.filter(|_| self.is_ending(task, now_ns)) else {
            return Ok(None);
        };
        let ending = match self.group_exits.get(&process) {
            Some(&known) => known,
            None => self.find_group_exit(history, process)?,
        };
        self.group_exits.insert(process, ending);
        Ok(ending.filter(|ending| ending.by != task && ending.ts_ns <= now_ns))
    }

    fn find_group_exit(&self, history: &mut History, process: ProcessId) -> Result<Option<Ending>> {
        let threads = &self.threads[&process];
        let mut leader = self.leaders.get(&process).copied();
        if threads.len() == 1 {
            return Ok(None);
        }
        for &thread in threads {
            let Some(call) = history.call_before(thread, i64::MAX)? else {
                continue;
            };
            match &*history.query.trace.text(call.row.name_id())? {
                "exit_group" => {
                    return Ok(Some(Ending {
                        by: thread,
                        ts_ns: call.row.start_ns,
                    }));
                }
                "exit" if leader == Some(thread) => leader = None,
                _ => {}
            }
        }
        // Without such a call, the main thread is taken to have ended the others if none outlived it by much.
        let ending = leader.and_then(|by| {
            Some(Ending {
                by,
                ts_ns: self.catalog.task(by)?.end_ns?,
            })
        });
        Ok(ending.filter(|ending| {
            threads
                .iter()
                .all(|&thread| self.is_ending(thread, ending.ts_ns))
        }))
    }
}
