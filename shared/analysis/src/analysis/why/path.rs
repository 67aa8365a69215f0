//! The critical path: from the end, backwards, always to whoever ended the wait.
//!
//! The walk stays with a waker until that one's own wait, or its birth, leads elsewhere. It does not return to the
//! waiter where the wait began: `make` starts to wait when some other job ends, and that job was not in the way.

use rustc_hash::FxHashMap;

use super::endings::{EXIT_TO_RUN_NS, Ending, Endings};
use super::history::{Call, CallClass, Cause, History, Stretch};
use crate::analysis::{self, Query};
use crate::model::{Actor, Catalog, Flags, State, TaskId, TrackKind};
use crate::sorting::Sorting;
use crate::time::Span;
use crate::{Error, Result};

/// So little time between two calls is the cost of making and recording them, not work of the program's own. That cost
/// grows with the calls' own on a slow or busy machine, so between these limits it is a multiple of the call before.
const LEAST_CALL_OVERHEAD_NS: i64 = 3_000;
const MOST_CALL_OVERHEAD_NS: i64 = 10_000;
/// strace stops the task twice a call.
const MOST_STRACE_OVERHEAD_NS: i64 = 60_000;
const OVERHEAD_PER_CALL: i64 = 4;

#[derive(Clone, Copy)]
pub struct Start {
    pub task: TaskId,
    pub span: Span,
    /// The task stands for its process: nobody asked for this very thread.
    is_command: bool,
}

impl Start {
    /// `None` where nothing has an end to walk back from.
    pub async fn find(query: &Query) -> Result<Option<Self>> {
        let catalog = query.catalog();
        let Some(whole) = catalog.span.filter(|_| super::has_activity(catalog)) else {
            return Ok(None);
        };
        let lifetime = |task: TaskId| {
            let task = &catalog.tasks[task.0 as usize];
            Span::new(
                task.start_ns.unwrap_or(whole.start_ns),
                task.end_ns.unwrap_or(whole.end_ns),
            )
        };
        let tasks = (0..catalog.tasks.len() as u32)
            .map(TaskId)
            .filter(|&task| query.includes(task));
        let longest = |tasks: &mut dyn Iterator<Item = TaskId>| {
            tasks.max_by_key(|&task| (lifetime(task).duration_ns(), std::cmp::Reverse(task)))
        };
        let mut is_command = false;
        let (task, span) = if let Some(name) = super::SLICE.value(&query.settings) {
            longest_slice(query, name).await?
        } else if let Some(tid) = super::TASK.value(&query.settings) {
            let named = longest(&mut tasks.filter(|task| {
                catalog.tasks[task.0 as usize]
                    .tid
                    .is_some_and(|known| known.to_string() == tid)
            }));
            named
                .map(|task| (task, lifetime(task)))
                .ok_or_else(|| Error::Unanswerable(format!("this trace has no thread {tid}")))?
        } else {
            let is_chosen = query.tasks.as_ref().is_some_and(|chosen| chosen.len() == 1);
            let all_end = catalog.tasks.iter().all(|task| task.end_ns.is_some());
            let may_be_command = |&task: &TaskId| {
                let is_long = lifetime(task).duration_ns() >= whole.duration_ns() / 2;
                all_end || (is_long && catalog.tasks[task.0 as usize].end_ns.is_some())
            };
            let Some(task) = longest(&mut tasks.filter(|task| is_chosen || may_be_command(task)))
            else {
                return Ok(None);
            };
            is_command = !is_chosen;
            let leader = if is_command {
                Endings::new(catalog).leader(task).unwrap_or(task)
            } else {
                task
            };
            (
                task,
                Span::new(
                    lifetime(leader).start_ns.min(lifetime(task).start_ns),
                    lifetime(task).end_ns,
                ),
            )
        };
        Ok(span.intersection(query.span).map(|span| Self {
            task,
            span,
            is_command,
        }))
    }
}

async fn longest_slice(query: &Query, name: &str) -> Result<(TaskId, Span)> {
    let slices = (analysis::slices::ANALYSIS.answer)(query.clone()).await?;
    let id = slices
        .rows
        .iter()
        .find(|row| row.cells[0].as_str() == Some(name))
        .and_then(|row| row.link.row);
    let task = id.and_then(|id| query.catalog().track(id.lane.track)?.owner.task());
    let found = task.zip(id.map(|id| query.trace.row(id)).transpose()?.flatten());
    found.map(|(task, row)| (task, row.span())).ok_or_else(|| {
        Error::Unanswerable(format!("no thread has a finished slice named {name:?}"))
    })
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub span: Span,
    /// Under a lock, the task that holds it.
    pub task: TaskId,
    pub cause: Cause,
    /// The call that the task is in; under a lock, the one that waits for it.
    pub call: Option<Call>,
}

/// Visits segments that cover `start.span` exactly, the last first.
pub async fn walk(
    history: &mut History<'_>,
    start: Start,
    visit: impl FnMut(Segment),
) -> Result<()> {
    history.is_one_way = true;
    let query = history.query;
    let Start {
        task,
        span,
        is_command,
    } = start;
    let (waiters, lock, tried) = Default::default();
    let exits = exits_by_parent(query.catalog());
    let most_overhead_ns = if query.catalog().has(TrackKind::States) {
        MOST_CALL_OVERHEAD_NS
    } else {
        MOST_STRACE_OVERHEAD_NS
    };
    let has_wakeups = query.catalog().has(TrackKind::Wakeups);
    let mut walk = Walk {
        history,
        exits,
        endings: Endings::new(query.catalog()),
        ender: None,
        most_overhead_ns,
        has_wakeups,
        task,
        now_ns: span.end_ns,
        begin_ns: span.start_ns,
        waiters,
        lock,
        tried,
        visit,
    };
    if is_command {
        let exit_ns = query
            .catalog()
            .task(task)
            .and_then(|task| task.end_ns)
            .unwrap_or(span.end_ns);
        match walk.endings.by_sibling(walk.history, task, exit_ns)? {
            // The range stops before another thread ends this one, so none of this one's time is on the path.
            Some(ending) if ending.ts_ns > span.end_ns => walk.task = ending.by,
            ending => walk.stay_until(ending),
        }
    }
    while walk.now_ns > span.start_ns {
        if let Some(ender) = walk.ender.take_if(|_| walk.now_ns <= walk.begin_ns) {
            walk.begin_ns = span.start_ns;
            walk.go_to(ender);
        }
        match walk.history.stretch_before(walk.task, walk.now_ns)? {
            None => walk.leave_newborn(),
            Some(stretch) if stretch.span.end_ns < walk.now_ns => walk.cross_gap(stretch),
            Some(stretch) if stretch.state == State::Running => {
                walk.run(stretch.span.start_ns).await?
            }
            Some(stretch) if stretch.state == State::Runnable => {
                walk.emit(stretch.span.start_ns, Cause::Runnable, None)
            }
            Some(stretch) => walk.wait(stretch).await?,
        }
        query.pause(1).await;
    }
    Ok(())
}

/// Each task's children, by the time of their exit.
fn exits_by_parent(catalog: &Catalog) -> FxHashMap<TaskId, Vec<(i64, TaskId)>> {
    let mut exits = FxHashMap::<TaskId, Vec<_>>::default();
    for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
        if let Some((parent, end_ns)) = task.parent.zip(task.end_ns) {
            exits.entry(parent).or_default().push((end_ns, id));
        }
    }
    for children in exits.values_mut() {
        children.order();
    }
    exits
}

struct Walk<'h, 'q, Visit> {
    history: &'h mut History<'q>,
    exits: FxHashMap<TaskId, Vec<(i64, TaskId)>>,
    endings: Endings<'q>,
    /// While the walk is with a task that is being ended: who ended it, at `begin_ns`.
    ender: Option<TaskId>,
    most_overhead_ns: i64,
    has_wakeups: bool,
    task: TaskId,
    now_ns: i64,
    begin_ns: i64,
    /// The waits that led here, to fall back on where a waker's history runs out.
    waiters: Vec<Segment>,
    /// Of the waits for a lock that led here, the one that began first.
    lock: Option<Segment>,
    /// The tasks met at `now_ns`. Meeting one again would be a loop.
    tried: Vec<TaskId>,
    visit: Visit,
}

impl<Visit: FnMut(Segment)> Walk<'_, '_, Visit> {
    #[inline]
    fn emit(&mut self, from_ns: i64, cause: Cause, call: Option<Call>) {
        let span = Span::new(from_ns.max(self.begin_ns), self.now_ns);
        if span.duration_ns() > 0 {
            (self.visit)(Segment {
                span,
                task: self.task,
                cause,
                call,
            });
            self.now_ns = span.start_ns;
            self.tried.clear();
        }
    }

    /// Whether the walk went there.
    fn go_to(&mut self, task: TaskId) -> bool {
        self.tried.push(self.task);
        let is_new =
            !self.tried.contains(&task) && self.history.query.catalog().task(task).is_some();
        if is_new {
            self.task = task;
        }
        is_new
    }

    fn stay_until(&mut self, ending: Option<Ending>) {
        if let Some(Ending { by, ts_ns }) = ending.filter(|ending| ending.ts_ns > self.begin_ns) {
            self.ender = Some(by);
            self.begin_ns = ts_ns;
        }
    }

    fn leave_newborn(&mut self) {
        let task = self.history.query.catalog().task(self.task);
        if let Some((parent, start_ns)) = task.and_then(|task| task.parent.zip(task.start_ns)) {
            self.emit(start_ns, Cause::Unknown, None);
            if self.go_to(parent) {
                return;
            }
        }
        match std::iter::from_fn(|| self.waiters.pop())
            .find(|wait| wait.span.start_ns < self.now_ns)
        {
            Some(wait) => {
                self.task = wait.task;
                self.emit(wait.span.start_ns, wait.cause, wait.call);
            }
            None => self.emit(self.begin_ns, Cause::Unknown, None),
        }
    }

    /// A task's events end a little before it wakes its parent, while it is still tearing itself down.
    fn cross_gap(&mut self, last: Stretch) {
        let has_ended = self
            .history
            .query
            .catalog()
            .task(self.task)
            .and_then(|task| task.end_ns)
            == Some(last.span.end_ns);
        self.emit(
            last.span.end_ns,
            if has_ended {
                Cause::Running
            } else {
                Cause::Unknown
            },
            None,
        );
    }

    async fn run(&mut self, start_ns: i64) -> Result<()> {
        while self.now_ns > start_ns.max(self.begin_ns) {
            let call = self
                .history
                .call_before(self.task, self.now_ns)?
                .filter(|call| !call.row.has(Flags::NO_DURATION));
            let end_ns = call.map_or(i64::MIN, |call| call.row.end_ns());
            let call = call.filter(|call| {
                let overhead_ns = call.row.dur_ns.saturating_mul(OVERHEAD_PER_CALL);
                end_ns.saturating_add(
                    overhead_ns.clamp(LEAST_CALL_OVERHEAD_NS, self.most_overhead_ns),
                ) >= self.now_ns
            });
            let from_ns = call.map_or(end_ns, |call| call.row.start_ns).max(start_ns);
            match self.lock.filter(|lock| lock.span.start_ns < self.now_ns) {
                _ if call.is_some_and(|call| call.class == CallClass::Sync) => {
                    self.emit(from_ns, Cause::Disk, call)
                }
                Some(lock) => self.emit(from_ns.max(lock.span.start_ns), Cause::Lock, lock.call),
                None => self.emit(from_ns, Cause::Running, call),
            }
            self.history.query.pause(1).await;
        }
        Ok(())
    }

    async fn wait(&mut self, stretch: Stretch) -> Result<()> {
        let (cause, call) = self.history.explain(self.task, stretch).await?;
        let wait = Segment {
            span: stretch.span,
            task: self.task,
            cause,
            call,
        };
        let waker = match (cause, stretch.waker) {
            (Cause::Disk | Cause::PageFault | Cause::Timer, _) => None,
            (_, Actor::Task(waker)) => Some(waker),
            (Cause::Child, _) | (_, Actor::Unknown) => {
                self.awaited_child(wait, stretch).map(|(end_ns, child)| {
                    self.emit(end_ns, Cause::Child, call);
                    child
                })
            }
            _ => None,
        };
        let ending = match waker.filter(|_| self.ender.is_none()) {
            Some(waker) if self.has_just_killed(waker, wait).await? => Some(Ending {
                by: self.task,
                ts_ns: wait.span.start_ns,
            }),
            Some(waker) => self.endings.by_sibling(self.history, waker, self.now_ns)?,
            None => None,
        };
        if waker.is_some_and(|waker| self.go_to(waker)) {
            self.stay_until(ending);
            while self
                .waiters
                .pop_if(|earlier| earlier.span.start_ns >= wait.span.start_ns)
                .is_some()
            {}
            self.waiters.push(wait);
            if cause == Cause::Lock
                && self
                    .lock
                    .is_none_or(|lock| wait.span.start_ns < lock.span.start_ns)
            {
                self.lock = Some(wait);
            }
        } else {
            // A sampled state says only that the task was off the CPU about then.
            let cause = if stretch.is_sampled && stretch.state != State::Blocked {
                Cause::Unknown
            } else {
                cause
            };
            self.emit(stretch.span.start_ns, cause, call);
        }
        Ok(())
    }

    /// `kill $!; wait`: the parent was busy with something else until a moment before the child died of a signal.
    async fn has_just_killed(&mut self, child: TaskId, wait: Segment) -> Result<bool> {
        let is_reaping =
            self.endings.was_killed(child) && self.endings.is_ending(child, wait.span.start_ns);
        if !is_reaping {
            return Ok(false);
        }
        let mut ts_ns = wait.span.start_ns;
        let since_ns = wait.span.start_ns.saturating_sub(EXIT_TO_RUN_NS);
        while ts_ns > since_ns
            && let Some(stretch) = self.history.stretch_before(self.task, ts_ns)?
        {
            ts_ns = stretch.span.start_ns;
            if matches!(
                stretch.state,
                State::Running | State::Runnable | State::Blocked
            ) {
                continue;
            }
            let (cause, call) = self.history.explain(self.task, stretch).await?;
            let earlier = Segment {
                span: stretch.span,
                task: self.task,
                cause,
                call,
            };
            let waker = stretch
                .waker
                .task()
                .or_else(|| self.awaited_child(earlier, stretch).map(|(_, other)| other));
            if cause == Cause::Timer || waker.is_some_and(|waker| waker != child) {
                return Ok(true);
            }
            // Woken from a long wait by a signal from outside, as `timeout` is, it was waiting for the child all along.
            if ts_ns <= since_ns {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The child whose exit ended a wait, where no wakeup names it.
    fn awaited_child(&self, wait: Segment, stretch: Stretch) -> Option<(i64, TaskId)> {
        let catalog = self.history.query.catalog();
        let children = self.exits.get(&self.task)?;
        // `vfork` waits for its child to run a program, and `wait4` for it to end. Both say which child.
        let names_child = |call: &Call| {
            matches!(call.class, CallClass::Wait | CallClass::Fork) && call.row.value > 0
        };
        if let Some(Call { row, .. }) = wait.call.filter(names_child) {
            let later =
                &children[children.partition_point(|&(end_ns, _)| end_ns <= wait.span.start_ns)..];
            let named = later
                .iter()
                .find(|&&(_, child)| catalog.tasks[child.0 as usize].tid == Some(row.value));
            return named.copied().filter(|&(_, child)| {
                catalog.tasks[child.0 as usize].start_ns < Some(self.now_ns)
            });
        }
        // A sampled wait may seem to end a little before the exit that ended it.
        let until_ns = wait.span.end_ns.saturating_add(if stretch.is_sampled {
            EXIT_TO_RUN_NS
        } else {
            0
        });
        let until_ns = until_ns.min(catalog.task(self.task)?.end_ns.unwrap_or(i64::MAX));
        let ended = &children[..children.partition_point(|&(end_ns, _)| end_ns <= until_ns)];
        let was_born = |&(_, child): &(i64, TaskId)| {
            catalog.tasks[child.0 as usize].start_ns < Some(self.now_ns)
        };
        let mut exits = ended
            .iter()
            .rev()
            .copied()
            .take_while(|&(end_ns, _)| end_ns > wait.span.start_ns)
            .filter(was_born);
        let last = exits.next()?;
        // Samples miss the moment in which a parent wakes for one child and kills another.
        let may_hide_kill = stretch.is_sampled && self.endings.was_killed(last.1);
        let (end_ns, child) = exits
            .take_while(|&(end_ns, _)| may_hide_kill && last.0 - end_ns < EXIT_TO_RUN_NS)
            .find(|&(_, child)| !self.endings.was_killed(child))
            .unwrap_or(last);
        let is_likely = wait.cause == Cause::Child
            || stretch.is_sampled
            || wait.span.end_ns - end_ns < EXIT_TO_RUN_NS;
        let is_blind =
            wait.cause == Cause::Child || stretch.state == State::Unsplit || !self.has_wakeups;
        (is_likely && is_blind).then_some((end_ns, child))
    }
}
