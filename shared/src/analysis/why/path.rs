//! The critical path: from the end, backwards, always to whoever ended the wait.
//!
//! The walk stays with a waker until that one's own wait, or its birth, leads elsewhere. It does not return to the
//! waiter where the wait began: `make` starts to wait when some other job ends, and that job was not in the way.

use rustc_hash::FxHashMap;

use super::history::{Call, CallClass, Cause, History, Stretch};
use crate::analysis::{self, Query};
use crate::model::{Actor, Catalog, Flags, State, TaskId, TrackKind};
use crate::time::Span;
use crate::{Error, Result};

/// So little time between two calls is the cost of making them, not work of the program's own.
const CALL_OVERHEAD_NS: i64 = 3_000;
/// Where there are no wakeups, a wait that ends this soon after a child's exit was for that child.
const EXIT_TO_RUN_NS: i64 = 50_000_000;

#[derive(Clone, Copy)]
pub struct Start {
    pub task: TaskId,
    pub span: Span,
}

impl Start {
    /// `None` where nothing has an end to walk back from.
    pub async fn find(query: &Query) -> Result<Option<Self>> {
        let catalog = query.catalog();
        let Some(whole) = catalog.span.filter(|_| super::has_activity(catalog)) else { return Ok(None) };
        let lifetime = |task: TaskId| {
            let task = &catalog.tasks[task.0 as usize];
            Span::new(task.start_ns.unwrap_or(whole.start_ns), task.end_ns.unwrap_or(whole.end_ns))
        };
        let tasks = (0..catalog.tasks.len() as u32).map(TaskId).filter(|&task| query.includes(task));
        let longest = |tasks: &mut dyn Iterator<Item = TaskId>| {
            tasks.max_by_key(|&task| (lifetime(task).duration_ns(), std::cmp::Reverse(task)))
        };
        let (task, span) = if let Some(name) = query.setting("slice") {
            longest_slice(query, name).await?
        } else if let Some(tid) = query.setting("task") {
            let named = longest(
                &mut tasks
                    .filter(|task| catalog.tasks[task.0 as usize].tid.is_some_and(|known| known.to_string() == tid)),
            );
            named
                .map(|task| (task, lifetime(task)))
                .ok_or_else(|| Error::Unanswerable(format!("this trace has no thread {tid}")))?
        } else {
            let is_chosen = query.tasks.as_ref().is_some_and(|chosen| chosen.len() == 1);
            let all_end = catalog.tasks.iter().all(|task| task.end_ns.is_some());
            let is_command = |&task: &TaskId| {
                let is_long = lifetime(task).duration_ns() >= whole.duration_ns() / 2;
                all_end || (is_long && catalog.tasks[task.0 as usize].end_ns.is_some())
            };
            let Some(task) = longest(&mut tasks.filter(|task| is_chosen || is_command(task))) else { return Ok(None) };
            (task, lifetime(task))
        };
        Ok(span.intersection(query.span).map(|span| Self { task, span }))
    }
}

async fn longest_slice(query: &Query, name: &str) -> Result<(TaskId, Span)> {
    let slices = (analysis::slices::ANALYSIS.answer)(query.clone()).await?;
    let id = slices.rows.iter().find(|row| row.cells[0].as_str() == Some(name)).and_then(|row| row.link.row);
    let task = id.and_then(|id| query.catalog().track(id.lane.track)?.owner.task());
    let found = task.zip(id.map(|id| query.trace.row(id)).transpose()?.flatten());
    found
        .map(|(task, row)| (task, row.span()))
        .ok_or_else(|| Error::Unanswerable(format!("no thread has a finished slice named {name:?}")))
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
pub async fn walk(history: &mut History<'_>, start: Start, visit: impl FnMut(Segment)) -> Result<()> {
    let (query, Start { task, span }) = (history.query, start);
    let (waiters, lock, tried) = Default::default();
    let exits = exits_by_parent(query.catalog());
    let mut walk =
        Walk { history, exits, task, now_ns: span.end_ns, begin_ns: span.start_ns, waiters, lock, tried, visit };
    while walk.now_ns > span.start_ns {
        match walk.history.stretch_before(walk.task, walk.now_ns)? {
            None => walk.leave_newborn(),
            Some(stretch) if stretch.span.end_ns < walk.now_ns => walk.cross_gap(stretch),
            Some(stretch) if stretch.state == State::Running => walk.run(stretch.span.start_ns).await?,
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
    exits.values_mut().for_each(|children| children.sort_unstable());
    exits
}

struct Walk<'h, 'q, Visit> {
    history: &'h mut History<'q>,
    exits: FxHashMap<TaskId, Vec<(i64, TaskId)>>,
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
            (self.visit)(Segment { span, task: self.task, cause, call });
            self.now_ns = span.start_ns;
            self.tried.clear();
        }
    }

    /// Whether the walk went there.
    fn go_to(&mut self, task: TaskId) -> bool {
        self.tried.push(self.task);
        let is_new = !self.tried.contains(&task) && self.history.query.catalog().task(task).is_some();
        if is_new {
            self.task = task;
        }
        is_new
    }

    fn leave_newborn(&mut self) {
        let task = self.history.query.catalog().task(self.task);
        if let Some((parent, start_ns)) = task.and_then(|task| task.parent.zip(task.start_ns)) {
            self.emit(start_ns, Cause::Unknown, None);
            if self.go_to(parent) {
                return;
            }
        }
        match std::iter::from_fn(|| self.waiters.pop()).find(|wait| wait.span.start_ns < self.now_ns) {
            Some(wait) => {
                self.task = wait.task;
                self.emit(wait.span.start_ns, wait.cause, wait.call);
            }
            None => self.emit(self.begin_ns, Cause::Unknown, None),
        }
    }

    /// A task's events end a little before it wakes its parent, while it is still tearing itself down.
    fn cross_gap(&mut self, last: Stretch) {
        let has_ended =
            self.history.query.catalog().task(self.task).and_then(|task| task.end_ns) == Some(last.span.end_ns);
        self.emit(last.span.end_ns, if has_ended { Cause::Running } else { Cause::Unknown }, None);
    }

    async fn run(&mut self, start_ns: i64) -> Result<()> {
        while self.now_ns > start_ns.max(self.begin_ns) {
            let call =
                self.history.call_before(self.task, self.now_ns)?.filter(|call| !call.row.has(Flags::NO_DURATION));
            let end_ns = call.map_or(i64::MIN, |call| call.row.end_ns());
            let call = call.filter(|_| end_ns.saturating_add(CALL_OVERHEAD_NS) >= self.now_ns);
            let from_ns = call.map_or(end_ns, |call| call.row.start_ns).max(start_ns);
            match self.lock.filter(|lock| lock.span.start_ns < self.now_ns) {
                _ if call.is_some_and(|call| call.class == CallClass::Sync) => self.emit(from_ns, Cause::Disk, call),
                Some(lock) => self.emit(from_ns.max(lock.span.start_ns), Cause::Lock, lock.call),
                None => self.emit(from_ns, Cause::Running, call),
            }
            self.history.query.pause(1).await;
        }
        Ok(())
    }

    async fn wait(&mut self, stretch: Stretch) -> Result<()> {
        let (cause, call) = self.history.explain(self.task, stretch).await?;
        let wait = Segment { span: stretch.span, task: self.task, cause, call };
        let waker = match (cause, stretch.waker) {
            (Cause::Disk | Cause::PageFault | Cause::Timer, _) => None,
            (_, Actor::Task(waker)) => Some(waker),
            (Cause::Child, _) | (_, Actor::Unknown) => self.awaited_child(wait, stretch).map(|(end_ns, child)| {
                self.emit(end_ns, Cause::Child, call);
                child
            }),
            _ => None,
        };
        if waker.is_some_and(|waker| self.go_to(waker)) {
            while self.waiters.pop_if(|earlier| earlier.span.start_ns >= wait.span.start_ns).is_some() {}
            self.waiters.push(wait);
            if cause == Cause::Lock && self.lock.is_none_or(|lock| wait.span.start_ns < lock.span.start_ns) {
                self.lock = Some(wait);
            }
        } else {
            // A sampled state says only that the task was off the CPU about then.
            let cause = if stretch.is_sampled && stretch.state != State::Blocked { Cause::Unknown } else { cause };
            self.emit(stretch.span.start_ns, cause, call);
        }
        Ok(())
    }

    /// The child whose exit ended a wait, where no wakeup names it.
    fn awaited_child(&self, wait: Segment, stretch: Stretch) -> Option<(i64, TaskId)> {
        let (catalog, children) = (self.history.query.catalog(), self.exits.get(&self.task)?);
        // A sampled wait may seem to end a little before the exit that ended it.
        let until_ns = wait.span.end_ns.saturating_add(if stretch.is_sampled { EXIT_TO_RUN_NS } else { 0 });
        let ended = &children[..children.partition_point(|&(end_ns, _)| end_ns <= until_ns)];
        let was_born = |&(_, child): &(i64, TaskId)| catalog.tasks[child.0 as usize].start_ns < Some(self.now_ns);
        let mut during =
            ended.iter().rev().copied().take_while(|&(end_ns, _)| end_ns > wait.span.start_ns).filter(was_born);
        let reaped =
            wait.call.filter(|call| call.class == CallClass::Wait && call.row.value > 0).map(|call| call.row.value);
        let (end_ns, child) =
            during.find(|&(_, child)| reaped.is_none_or(|pid| catalog.tasks[child.0 as usize].tid == Some(pid)))?;
        let is_likely = wait.cause == Cause::Child || stretch.is_sampled || wait.span.end_ns - end_ns < EXIT_TO_RUN_NS;
        let is_blind =
            wait.cause == Cause::Child || stretch.state == State::Unsplit || !catalog.has(TrackKind::Wakeups);
        (is_likely && is_blind).then_some((end_ns, child))
    }
}
