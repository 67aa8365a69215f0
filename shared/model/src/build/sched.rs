//! Derives each task's states, and who is on each CPU, from context switches and wakeups. All formats share this code.
//!
//! Each task is always in one open stretch. An event closes that stretch, which becomes a row, and opens the next:
//!
//! ```text
//! event         switch in     switch out     wakeup         switch in
//!               |             |              |              |
//! with wakeup   |  running    |  sleeping    |  runnable    |  running
//! without       |  running    |  unsplit                    |  running
//! ```
//!
//! A wait counts as `sleeping` or `blocked` only once its wakeup is seen. Without the wakeup, nothing says where the
//! wait ended and the wait for a CPU began, so all of it is `unsplit`.

use super::Builder;
use super::cpus::Cpu;
use crate::model::{Actor, Args, Flags, State, StateRow, TaskId, TrackKind, WakeupRow};
use crate::time::Span;
use crate::{Position, WarningKind};

/// A task on another CPU can begin a wakeup while its target is still leaving its own CPU. The wakeup then comes
/// before the switch that it undoes, by at most this long.
const WAKE_RACE_NS: i64 = 100_000;

/// The state in which a task leaves the CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Preempted,
    Sleeping,
    Blocked,
    /// It waits, but the source does not say how.
    Waiting,
    /// The source does not say whether it waits or was preempted.
    Unknown,
    Dead,
}

/// Linux reports a wakeup in two events, either of which may be missing or doubled. It is counted once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WakePhase {
    /// `sched_waking`.
    Begun,
    /// `sched_wakeup`, and the only event of other systems.
    Done,
    /// `sched_wakeup_new`: not counted.
    NewTask,
}

/// What a task is doing now. The flags are those that its row will have.
#[derive(Default, Clone, Copy)]
enum Stretch {
    /// The task has had no scheduling event yet.
    #[default]
    Unseen,
    /// The task was forked by this parent, but there is no sign yet that the source has scheduling events.
    Born(Actor),
    Running(Flags),
    /// The task waits for a CPU, and was woken by this actor.
    Runnable(Actor, Flags),
    Waiting(State),
    Dead,
}

#[derive(Default, Clone, Copy)]
pub(super) struct TaskSchedule {
    stretch: Stretch,
    since_ns: i64,
    /// The CPU of the current run, or of the last one.
    cpu: Option<u32>,
    /// The time and the waker of a `sched_waking` whose `sched_wakeup` has not come yet.
    begun_wake: Option<(i64, Actor)>,
    last_wake_ns: Option<i64>,
    /// True if the task has come out of a wait without a wakeup in the trace.
    lacks_wakeups: bool,
}

impl TaskSchedule {
    /// True unless the task's run is known to be on another CPU than `cpu`.
    #[inline]
    fn may_be_on(&self, cpu: Option<u32>) -> bool {
        cpu.is_none() || self.cpu.is_none() || self.cpu == cpu
    }
}

#[derive(Default)]
pub(super) struct Scheduler {
    pub cpus: Vec<Cpu>,
    has_wakeups: bool,
    has_lost_sight: bool,
    /// True if a task may have come to a CPU unseen before the first switch there.
    doubts_first_runs: bool,
    /// The time in which switches were recorded, if that is not the whole trace.
    watched: Option<Span>,
    /// How many runs lacked the switch that began or ended them.
    unknown_runs: u64,
}

impl Builder {
    /// Reports a context switch from `prev` to `next`. `next` may be [`Actor::Unknown`] where a later record gives the arrival.
    #[inline]
    pub fn switch(&mut self, ts_ns: i64, cpu: u32, prev: Actor, leaving: Leaving, next: Actor) {
        self.include_time(ts_ns);
        self.leave(ts_ns, Some(cpu), prev, leaving);
        self.switch_in(ts_ns, Some(cpu), next);
    }

    /// Reports only that a task left its CPU. It is ignored if the task is already known to be off the CPU.
    pub fn switch_out(&mut self, ts_ns: i64, cpu: Option<u32>, task: TaskId, leaving: Leaving) {
        self.include_time(ts_ns);
        let TaskSchedule {
            stretch,
            cpu: last_cpu,
            ..
        } = *self.schedule(task);
        if matches!(
            stretch,
            Stretch::Running(_) | Stretch::Unseen | Stretch::Born(_)
        ) {
            self.leave(ts_ns, cpu.or(last_cpu), Actor::Task(task), leaving);
        }
    }

    /// Reports only that `next` got a CPU. It is ignored if `next` is already known to run there.
    #[inline]
    #[doc(hidden)]
    pub fn switch_in(&mut self, ts_ns: i64, cpu: Option<u32>, next: Actor) {
        self.include_time(ts_ns);
        if let Some(cpu) = cpu
            && self.occupant(cpu) != next
        {
            self.evict(ts_ns, cpu);
            self.hand_over(ts_ns, cpu, next, Flags::NONE);
        }
        let Actor::Task(task) = next else { return };
        let schedule = *self.schedule(task);
        match schedule.stretch {
            Stretch::Dead => return,
            Stretch::Running(_) if schedule.may_be_on(cpu) => {
                self.schedule(task).cpu = cpu.or(schedule.cpu);
                return;
            }
            Stretch::Running(_) => self.forget_run(ts_ns, task),
            // The task comes straight out of a wait. Either its wakeup raced with the switch, or the trace lacks it.
            Stretch::Waiting(_) => match schedule.begun_wake {
                Some((at_ns, waker)) if schedule.since_ns.saturating_sub(at_ns) < WAKE_RACE_NS => {
                    self.schedule(task).stretch = Stretch::Runnable(waker, Flags::NONE);
                }
                _ => {
                    self.schedule(task).lacks_wakeups = true;
                    self.schedule(task).stretch = Stretch::Waiting(State::Unsplit);
                }
            },
            Stretch::Born(parent) => {
                self.schedule(task).stretch = Stretch::Runnable(parent, Flags::NEW_TASK);
            }
            Stretch::Unseen | Stretch::Runnable(..) => {}
        }
        let migrated = schedule.cpu.zip(cpu).is_some_and(|(from, to)| from != to);
        self.enter(
            ts_ns,
            task,
            Stretch::Running(Flags::MIGRATED.when(migrated)),
            Flags::NONE,
        );
        let schedule = self.schedule(task);
        schedule.cpu = cpu;
        schedule.begun_wake = None;
        schedule.last_wake_ns = None;
    }

    /// Reports that `waker` made a task runnable.
    ///
    /// Linux reports one wakeup twice. For example, `sched_waking` at 40 names the waker, and `sched_wakeup` at 42 may
    /// fire on the target's CPU and name nobody. The task is then runnable from 40, and has one row on its track of
    /// wakeups, at 40.
    #[inline]
    pub fn wakeup(&mut self, ts_ns: i64, task: TaskId, waker: Actor, phase: WakePhase) {
        self.include_time(ts_ns);
        self.scheduler.has_wakeups = true;
        // After a loss, a second event may have lost its first, so it too can be the start of a new wakeup.
        let may_start = phase == WakePhase::Begun || self.scheduler.has_lost_sight;
        let schedule = self.schedule(task);
        let starts_another = may_start && schedule.begun_wake.is_none();
        let pending = schedule.begun_wake.take();
        let begun = if phase == WakePhase::Done {
            pending
        } else {
            None
        };
        // The second event may fire on the target's CPU, so only the first knows the waker.
        let waker = begun.map_or(waker, |(_, waker)| waker);
        if phase == WakePhase::Begun {
            schedule.begun_wake = Some((ts_ns, waker));
        }
        let is_woken = matches!(schedule.stretch, Stretch::Runnable(by, _) if by != Actor::Unknown)
            && schedule.last_wake_ns == Some(schedule.since_ns);
        if is_woken && starts_another {
            // It has run and waited again since its last wakeup, and those switches were lost.
            schedule.stretch = Stretch::Waiting(State::Unsplit);
        }
        let is_repeat = begun.is_some()
            || (is_woken && !starts_another)
            || schedule.last_wake_ns == Some(ts_ns);
        let flags = Flags::NEW_TASK.when(phase == WakePhase::NewTask);
        match schedule.stretch {
            Stretch::Born(parent) => {
                let waker = if parent == Actor::Unknown {
                    waker
                } else {
                    parent
                };
                schedule.stretch = Stretch::Runnable(waker, Flags::NEW_TASK);
                // Until now its parent was still making it, and it could not have run.
                schedule.since_ns = ts_ns;
                self.task_mut(task).start_ns = Some(ts_ns);
                return;
            }
            Stretch::Unseen | Stretch::Waiting(_) => {
                self.enter(ts_ns, task, Stretch::Runnable(waker, flags), Flags::NONE);
            }
            Stretch::Running(_) | Stretch::Runnable(..) | Stretch::Dead => {}
        }
        if !is_repeat && phase != WakePhase::NewTask {
            self.schedule(task).last_wake_ns = Some(ts_ns);
            let track = self.task_track(task, TrackKind::Wakeups);
            self.push(track, WakeupRow::pack(ts_ns, waker), Args::NONE);
        }
    }

    /// A task that has had no scheduling event yet was in this wait at `ts_ns`.
    #[doc(hidden)]
    pub fn found_waiting(&mut self, ts_ns: i64, task: TaskId, state: State) {
        if matches!(self.schedule(task).stretch, Stretch::Unseen) {
            self.enter(ts_ns, task, Stretch::Waiting(state), Flags::NONE);
        }
    }

    /// Events of a CPU were dropped after `ts_ns`: the run and the system call there end, and what follows is unknown.
    #[doc(hidden)]
    pub fn lose_sight(&mut self, ts_ns: i64, cpu: u32) {
        self.scheduler.has_lost_sight = true;
        if let Actor::Task(task) = self.occupant(cpu) {
            self.abandon_syscall(task, ts_ns);
            if matches!(self.schedule(task).stretch, Stretch::Running(_)) {
                self.enter(
                    ts_ns,
                    task,
                    Stretch::Waiting(State::Unsplit),
                    Flags::UNFINISHED,
                );
            }
        }
        self.hand_over(ts_ns, cpu, Actor::Unknown, Flags::UNFINISHED);
    }

    /// A state that was sampled, not observed. It must not overlap the time that the task's switches cover.
    #[doc(hidden)]
    pub fn sampled_state(&mut self, task: TaskId, start_ns: i64, dur_ns: i64, state: State) {
        let track = self.task_track(task, TrackKind::States);
        let row = StateRow::pack(
            start_ns,
            dur_ns,
            state,
            Actor::Unknown,
            None,
            Flags::ESTIMATED,
        );
        self.push(track, row, Args::NONE);
    }

    /// A task lives on, but the source has no more switches of it. Sampled states may follow.
    #[doc(hidden)]
    pub fn end_switches(&mut self, ts_ns: i64, task: TaskId) {
        self.schedule_death(task, ts_ns);
    }

    /// A task is created, but need not be ready to run, as an RTOS's thread that starts after a delay.
    #[doc(hidden)]
    pub fn create_waiting(&mut self, ts_ns: i64, task: TaskId) {
        if matches!(self.schedule(task).stretch, Stretch::Unseen) {
            self.task_mut(task).start_ns = Some(ts_ns);
            self.enter(ts_ns, task, Stretch::Waiting(State::Unsplit), Flags::NONE);
        }
    }

    /// Says that the source lacks arrivals, so the first task to leave a CPU need not have been there from the start.
    #[doc(hidden)]
    pub fn doubt_first_runs(&mut self) {
        self.scheduler.doubts_first_runs = true;
    }

    /// Says that switches were recorded only in `span`, so that no first run or last state is stretched beyond it.
    #[inline]
    #[doc(hidden)]
    pub fn limit_switches_to(&mut self, span: Span) {
        self.scheduler.watched = Some(span);
    }

    /// Withdraws the warning about runs that lack a switch. It is for a source that never has both switches of a run.
    #[doc(hidden)]
    pub fn excuse_unknown_runs(&mut self) {
        self.scheduler.unknown_runs = 0;
    }

    pub(super) fn schedule_birth(&mut self, task: TaskId, ts_ns: i64, parent: Option<TaskId>) {
        let schedule = self.schedule(task);
        if matches!(schedule.stretch, Stretch::Unseen) {
            schedule.stretch = Stretch::Born(parent.map_or(Actor::Unknown, Actor::Task));
            schedule.since_ns = ts_ns;
        }
    }

    pub(super) fn schedule_death(&mut self, task: TaskId, ts_ns: i64) {
        match self.schedule(task).stretch {
            Stretch::Running(_) => self.vacate(ts_ns, task),
            // It must have run to exit.
            Stretch::Runnable(..) | Stretch::Waiting(_) => {
                self.schedule(task).stretch = Stretch::Waiting(State::Unsplit);
            }
            Stretch::Unseen | Stretch::Born(_) | Stretch::Dead => {}
        }
        self.enter(ts_ns, task, Stretch::Dead, Flags::NONE);
    }

    pub(super) fn end_schedules(&mut self) {
        let end_ns = self.watched().end_ns;
        for task in (0..self.catalog.tasks.len() as u32).map(TaskId) {
            // If the trace has every wakeup, a wait without one really lasted to the end of the trace.
            let is_complete = self.scheduler.has_wakeups && !self.scheduler.has_lost_sight;
            let schedule = self.schedule(task);
            if matches!(schedule.stretch, Stretch::Waiting(_))
                && (schedule.lacks_wakeups || !is_complete)
            {
                schedule.stretch = Stretch::Waiting(State::Unsplit);
            }
            self.enter(end_ns, task, Stretch::Dead, Flags::UNFINISHED);
        }
        for cpu in 0..self.scheduler.cpus.len() as u32 {
            self.hand_over(end_ns, cpu, Actor::Unknown, Flags::UNFINISHED);
        }
        let message = "a run lacks one of its two switches, so its time is counted as unsplit, not as running";
        self.warn_many(
            WarningKind::Lost,
            Position::Whole,
            message,
            self.scheduler.unknown_runs,
        );
    }

    fn watched(&self) -> Span {
        self.scheduler.watched.unwrap_or(self.seen)
    }

    #[inline]
    fn schedule(&mut self, task: TaskId) -> &mut TaskSchedule {
        &mut self.tasks.get(task).schedule
    }

    /// Takes `prev` off its CPU. If this is the first event of that CPU, `prev` is taken to have been on it since the
    /// recording of switches began.
    #[inline]
    fn leave(&mut self, ts_ns: i64, cpu: Option<u32>, prev: Actor, leaving: Leaving) {
        let flags = Flags::SWITCHED_OUT
            | Flags::PREEMPTED.when(leaving == Leaving::Preempted)
            | Flags::NO_REASON.when(leaving == Leaving::Unknown);
        let is_unseen = |cpu: u32| {
            let cpu = self.scheduler.cpus.get(cpu as usize);
            cpu.is_none_or(|cpu| !cpu.was_seen)
        };
        let is_first_on_cpu = !self.scheduler.doubts_first_runs && cpu.is_none_or(is_unseen);
        let mut run_start_ns = if is_first_on_cpu && prev.task().is_none() {
            self.watched().start_ns
        } else {
            ts_ns
        };
        if let Actor::Task(task) = prev {
            run_start_ns = self.ensure_running(ts_ns, cpu, task, is_first_on_cpu);
        }
        if let Some(cpu) = cpu {
            if self.occupant(cpu) != prev {
                self.evict(ts_ns, cpu);
                if self.occupant(cpu) == Actor::Idle && prev.task().is_some() {
                    // The task's arrival is missing, and with it the end of the idle time.
                    self.scheduler.cpus[cpu as usize].occupant = Actor::Unknown;
                }
                self.hand_over(run_start_ns, cpu, prev, Flags::NONE);
            }
            self.hand_over(ts_ns, cpu, Actor::Unknown, flags);
        }
        let Actor::Task(task) = prev else { return };
        if matches!(self.schedule(task).stretch, Stretch::Dead) {
            return;
        }
        let next = match leaving {
            Leaving::Preempted => Stretch::Runnable(Actor::Unknown, Flags::NONE),
            Leaving::Sleeping => Stretch::Waiting(State::Sleeping),
            Leaving::Blocked => Stretch::Waiting(State::Blocked),
            Leaving::Waiting | Leaving::Unknown => Stretch::Waiting(State::Unsplit),
            Leaving::Dead => Stretch::Dead,
        };
        self.enter(ts_ns, task, next, flags);
        if leaving == Leaving::Dead {
            self.exit(ts_ns, task);
        }
    }

    /// Opens a run for a task that is leaving a CPU, unless it has one. Returns the start of the run.
    #[inline]
    fn ensure_running(
        &mut self,
        ts_ns: i64,
        cpu: Option<u32>,
        task: TaskId,
        is_first_on_cpu: bool,
    ) -> i64 {
        let schedule = *self.schedule(task);
        let start_ns = match schedule.stretch {
            Stretch::Running(_) if schedule.may_be_on(cpu) => {
                self.schedule(task).cpu = cpu;
                return schedule.since_ns;
            }
            Stretch::Dead => return ts_ns,
            Stretch::Unseen if is_first_on_cpu => self
                .task_mut(task)
                .start_ns
                .unwrap_or(i64::MIN)
                .max(self.watched().start_ns),
            _ => {
                self.forget_run(ts_ns, task);
                ts_ns
            }
        };
        self.enter(
            start_ns.min(ts_ns),
            task,
            Stretch::Running(Flags::NONE),
            Flags::NONE,
        );
        self.schedule(task).cpu = cpu;
        start_ns.min(ts_ns)
    }

    /// Called when another actor appears on a CPU. The task that was there left at a time that the trace does not give.
    #[inline]
    fn evict(&mut self, ts_ns: i64, cpu: u32) {
        if let Actor::Task(task) = self.occupant(cpu) {
            let schedule = *self.schedule(task);
            if matches!(schedule.stretch, Stretch::Running(_)) && schedule.cpu == Some(cpu) {
                self.forget_run(ts_ns, task);
            }
        }
    }

    /// Turns a task's open stretch into `unsplit` time, because it holds a run of unknown length.
    fn forget_run(&mut self, ts_ns: i64, task: TaskId) {
        self.scheduler.unknown_runs += 1;
        let TaskSchedule { stretch, cpu, .. } = *self.schedule(task);
        if let Some(cpu) = cpu
            && self.occupant(cpu) == Actor::Task(task)
        {
            self.scheduler.cpus[cpu as usize].occupant = Actor::Unknown;
        }
        let schedule = self.schedule(task);
        if matches!(stretch, Stretch::Unseen) {
            schedule.since_ns = ts_ns;
        }
        schedule.stretch = Stretch::Waiting(State::Unsplit);
        schedule.lacks_wakeups = true;
    }

    /// Takes a task off the track of the CPU that it is on.
    fn vacate(&mut self, ts_ns: i64, task: TaskId) {
        if let Some(cpu) = self.schedule(task).cpu
            && self.occupant(cpu) == Actor::Task(task)
        {
            self.hand_over(ts_ns, cpu, Actor::Unknown, Flags::NONE);
        }
    }

    /// Closes a task's open stretch, with `closing` flags, and opens the next.
    #[inline]
    fn enter(&mut self, ts_ns: i64, task: TaskId, next: Stretch, closing: Flags) {
        let schedule = self.schedule(task);
        let TaskSchedule {
            stretch,
            since_ns,
            cpu,
            ..
        } = *schedule;
        // Clocks of different CPUs can be a little apart; time never runs backwards for a task.
        let ts_ns = if matches!(stretch, Stretch::Unseen) {
            ts_ns
        } else {
            ts_ns.max(since_ns)
        };
        schedule.stretch = next;
        schedule.since_ns = ts_ns;
        let (state, waker, cpu, flags) = match stretch {
            Stretch::Unseen | Stretch::Born(_) | Stretch::Dead => return,
            Stretch::Running(flags) => (State::Running, Actor::Unknown, cpu, flags),
            Stretch::Runnable(waker, flags) => (State::Runnable, waker, None, flags),
            Stretch::Waiting(state) => (state, Actor::Unknown, None, Flags::NONE),
        };
        let dur_ns = ts_ns.saturating_sub(since_ns);
        let row = StateRow::pack(since_ns, dur_ns, state, waker, cpu, flags | closing);
        let track = self.task_track(task, TrackKind::States);
        self.push(track, row, Args::NONE);
    }
}
