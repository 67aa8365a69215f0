//! Infers who ended a wait, in a trace that has no wakeups.
//!
//! The recorder notes which recorded processes could end a wait, such as those at the other end of its pipe. A private
//! futex can be woken only by a thread of the same process. Of those tasks, the waker is the one that was on a CPU
//! as the wait ended. If two were, the trace cannot tell, and the wait itself stays on the path.

use rustc_hash::FxHashMap;

use super::endings::EXIT_TO_RUN_NS;
use super::history::{Call, History};
use crate::Result;
use crate::analysis::why::segment::{Cause, Segment};
use crate::event::Fields;
use crate::model::system_calls::CallClass;
use crate::model::system_calls::futex::FutexCall;
use crate::model::{Catalog, Flags, Owner, State, TaskId, TrackKind};
use crate::time::Span;

/// Two tasks that last ran within this time of each other are as likely as each other to be the waker.
const TIE_NS: i64 = 10_000;
/// A wait that no poll caught is taken to be for the same partner as a later one, if that ran so shortly before its end.
const WAKE_TO_RUN_NS: i64 = 200_000;
const MOST_CANDIDATES: usize = 256;
/// Between a task's run and the moment asked about lie at most a wait and the wait for a CPU that follows it.
const MOST_STRETCHES_SINCE_RUN: usize = 3;

#[derive(Default)]
pub struct Partners {
    /// Empty if the trace has no polled calls.
    threads_by_pid: FxHashMap<i64, Vec<TaskId>>,
    /// For each task, the waker of its last wait that the walk has been through.
    last_wakers: FxHashMap<TaskId, TaskId>,
    /// The waits that the walk has left on the strength of such an inference, the latest last.
    waits: Vec<(TaskId, i64)>,
}

impl Partners {
    pub fn new(catalog: &Catalog) -> Self {
        let mut partners = Self::default();
        if catalog.has(TrackKind::PolledCalls) && !catalog.records(TrackKind::Wakeups) {
            for task in (0..catalog.tasks.len() as u32).map(TaskId) {
                if let Some(pid) = catalog.pid_of(Owner::Task(task)) {
                    partners.threads_by_pid.entry(pid).or_default().push(task);
                }
            }
        }
        partners
    }

    pub fn forget_walk(&mut self) {
        self.last_wakers.clear();
        self.waits.clear();
    }

    pub fn waker_of(
        &mut self,
        history: &mut History<'_>,
        wait: &Segment,
    ) -> Result<Option<TaskId>> {
        if self.threads_by_pid.is_empty() {
            return Ok(None);
        }
        let (candidates, most_delay_ns) = match (wait.cause, wait.call()) {
            (Cause::Ipc | Cause::Lock, Some(call)) if call.row.has(Flags::ESTIMATED) => {
                (self.candidates(history, wait.task, call)?, EXIT_TO_RUN_NS)
            }
            (Cause::Unknown, None) => {
                let last_waker = self.last_wakers.get(&wait.task);
                (last_waker.into_iter().copied().collect(), WAKE_TO_RUN_NS)
            }
            _ => return Ok(None),
        };
        let end_ns = wait.span.end_ns;
        let recently = Span::new(wait.span.start_ns.max(end_ns - most_delay_ns), end_ns);
        let mut runs = Vec::new();
        for task in candidates {
            if let Some(ts_ns) = last_ran_ns(history, task, recently)? {
                runs.push((ts_ns, task));
            }
        }
        let Some(&(last_ns, waker)) = runs.iter().max() else {
            return Ok(None);
        };
        if runs
            .iter()
            .any(|&(ts_ns, task)| task != waker && last_ns - ts_ns < TIE_NS)
        {
            return Ok(None);
        }
        self.last_wakers.insert(wait.task, waker);
        self.waits.retain(|&(task, _)| task != wait.task);
        self.waits.push((wait.task, wait.span.start_ns));
        Ok(Some(waker))
    }

    fn candidates(&self, history: &History<'_>, waiter: TaskId, call: Call) -> Result<Vec<TaskId>> {
        let packed = history.query.trace.args(call.id)?;
        let args = packed.args();
        let mut pids = Vec::new();
        if call.class == CallClass::Futex {
            if FutexCall::of(args).is_some_and(|futex| futex.is_private) {
                pids.extend(history.query.catalog().pid_of(Owner::Task(waiter)));
            }
        } else if let Some(partners) = args.text("partners") {
            pids.extend(
                partners
                    .split(' ')
                    .filter_map(|pid| pid.parse::<i64>().ok()),
            );
        }
        let threads = pids.iter().filter_map(|pid| self.threads_by_pid.get(pid));
        let others = threads.flatten().copied().filter(|&task| task != waiter);
        let candidates: Vec<_> = others.take(MOST_CANDIDATES + 1).collect();
        Ok(if candidates.len() > MOST_CANDIDATES {
            Vec::new()
        } else {
            candidates
        })
    }

    /// For a wait whose waker is unknown: a task that led the walk here and was not yet waiting when it began, and the
    /// time at which that task began to wait. A server's wait for its client's request is such a wait. It held nobody up.
    pub fn busy_during(&mut self, wait: &Segment) -> Option<(TaskId, i64)> {
        if let Some(index) = self.waits.iter().position(|&(task, _)| task == wait.task) {
            self.waits.truncate(index);
        }
        self.waits
            .pop_if(|(_, since_ns)| *since_ns > wait.span.start_ns)
    }
}

/// The last moment of `span` at which the task was on a CPU.
fn last_ran_ns(history: &mut History<'_>, task: TaskId, span: Span) -> Result<Option<i64>> {
    let mut ts_ns = span.end_ns;
    for _ in 0..MOST_STRETCHES_SINCE_RUN {
        let stretch = history.stretch_before(task, ts_ns)?;
        let Some(stretch) = stretch.filter(|stretch| stretch.span.end_ns > span.start_ns) else {
            break;
        };
        if stretch.state == State::Running {
            return Ok(Some(stretch.span.end_ns.min(span.end_ns)));
        }
        ts_ns = stretch.span.start_ns;
    }
    Ok(None)
}
