//! Finds the child whose exit ended a wait, where no wakeup names it.

use rustc_hash::FxHashMap;

use super::endings::{EXIT_TO_RUN_NS, Endings};
use super::history::Stretch;
use crate::analysis::why::segment::{Cause, Segment};
use crate::model::system_calls::CallClass;
use crate::model::{Catalog, State, Task, TaskId, TrackKind};
use crate::sorting::Sorting;

const EXITS_EXAMINED: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit {
    pub ts_ns: i64,
    pub child: TaskId,
}

pub struct Children<'c> {
    catalog: &'c Catalog,
    /// The exits of each task's children, in time order.
    exits: FxHashMap<TaskId, Vec<Exit>>,
    has_wakeups: bool,
}

impl<'c> Children<'c> {
    pub fn new(catalog: &'c Catalog) -> Self {
        let mut exits = FxHashMap::<TaskId, Vec<_>>::default();
        for (child, task) in (0..).map(TaskId).zip(&catalog.tasks) {
            if let Some(parent) = task.parent
                && let Some(ts_ns) = task.end_ns
            {
                exits.entry(parent).or_default().push(Exit { ts_ns, child });
            }
        }
        for of_one_parent in exits.values_mut() {
            of_one_parent.order();
        }
        Self {
            catalog,
            exits,
            has_wakeups: catalog.records(TrackKind::Wakeups),
        }
    }

    /// The exit that ended `wait`. Only children that were born before `now_ns` count.
    pub fn awaited(
        &self,
        wait: &Segment,
        stretch: Stretch,
        now_ns: i64,
        endings: &Endings,
    ) -> Option<Exit> {
        let exits = self.exits.get(&wait.task)?;
        let exits = &exits[exits.partition_point(|exit| exit.ts_ns <= wait.span.start_ns)..];
        let was_born = |exit: &Exit| self.child_of(exit).start_ns < Some(now_ns);

        // `vfork` waits for its child to run a program, and `wait4` for it to end. Both return the child's id.
        if let Some(call) = wait.call()
            && matches!(call.class, CallClass::Wait | CallClass::Fork)
            && let Some(tid @ 1..) = call.result()
        {
            let is_named = |exit: &&Exit| self.child_of(exit).tid == Some(tid);
            return exits.iter().find(is_named).copied().filter(was_born);
        }

        // If the trace could have named a waker and did not, the wait was not for a child.
        let may_lack_wakeup =
            wait.cause == Cause::Child || stretch.state == State::Unsplit || !self.has_wakeups;
        if !may_lack_wakeup {
            return None;
        }

        // A wait that goes on after the range was ended by no exit inside it.
        if self.catalog.is_cut_after(wait.span.end_ns) {
            return None;
        }

        // A sampled wait may seem to end a little before the exit that ended it.
        let slack_ns = if stretch.is_sampled {
            EXIT_TO_RUN_NS
        } else {
            0
        };
        let own_end_ns = self.catalog.task(wait.task)?.end_ns.unwrap_or(i64::MAX);
        let until_ns = wait.span.end_ns.saturating_add(slack_ns).min(own_end_ns);
        let during = &exits[..exits.partition_point(|exit| exit.ts_ns <= until_ns)];
        let mut latest_first = during.iter().rev().copied().filter(was_born);
        let last = latest_first.next()?;

        // Samples miss the moment in which a parent wakes for one child and kills another.
        let mut exit = last;
        if stretch.is_sampled && endings.was_killed(last.child) {
            exit = latest_first
                .take_while(|earlier| last.ts_ns - earlier.ts_ns < EXIT_TO_RUN_NS)
                .find(|earlier| !endings.was_killed(earlier.child))
                .unwrap_or(last);
        }
        let is_likely = wait.cause == Cause::Child
            || stretch.is_sampled
            || wait.span.end_ns - exit.ts_ns < EXIT_TO_RUN_NS;
        is_likely.then_some(exit)
    }

    /// The first few children to end of those that were alive at `ts_ns`.
    pub fn alive_at(&self, parent: TaskId, ts_ns: i64) -> impl Iterator<Item = TaskId> {
        let exits = self.exits.get(&parent).map_or(&[][..], Vec::as_slice);
        let later = &exits[exits.partition_point(|exit| exit.ts_ns < ts_ns)..];
        let next_few = later.iter().take(EXITS_EXAMINED);
        next_few
            .filter(move |exit| self.child_of(exit).start_ns < Some(ts_ns))
            .map(|exit| exit.child)
    }

    fn child_of(&self, exit: &Exit) -> &Task {
        &self.catalog.tasks[exit.child.0 as usize]
    }
}
