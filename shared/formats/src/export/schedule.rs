//! Turns runs on CPUs back into the switches and wakeups from which other tools derive thread states.

use rustc_hash::FxHashMap;

use super::edges::{each_edge, timed};
use super::ids::Ids;
use crate::Result;
use crate::build::Leaving;
use crate::import::linux::OTHER_TID;
use crate::model::{
    Actor, Catalog, Flags, LaneId, Owner, Row, RowId, State, TaskId, Trace, TrackKind,
};

pub enum Change {
    Switch {
        prev: Actor,
        leaving: Leaving,
        next: Actor,
        /// True if no switch happened, and this one only closes a run that the end of the trace cuts off.
        is_cut: bool,
    },
    Wakeup {
        waker: Actor,
        task: TaskId,
    },
}

impl Change {
    /// Who was on the CPU when it happened.
    pub fn current(&self) -> Actor {
        match *self {
            Self::Switch { prev, .. } => prev,
            Self::Wakeup { waker, .. } => waker,
        }
    }
}

/// Looks up the states of tasks, so that switches and wakeups claim no more than the trace knows.
pub struct Departures<'a> {
    trace: &'a Trace,
    states: FxHashMap<Owner, Vec<LaneId>>,
}

impl<'a> Departures<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let mut states = FxHashMap::<Owner, Vec<LaneId>>::default();
        for (id, track) in trace.catalog().tracks_of_kind(TrackKind::States) {
            states
                .entry(track.owner)
                .or_default()
                .extend(track.lane_ids(id));
        }
        Self { trace, states }
    }

    /// Other tools count a task as runnable until its next run. So if the trace loses sight of a task that waits for a
    /// CPU, this gives all of that wait as unsplit.
    fn state_at(&self, task: TaskId, ts_ns: i64) -> Result<Option<State>> {
        for &lane in self.states.get(&Owner::Task(task)).into_iter().flatten() {
            let Some((id, row)) = self.trace.row_at_or_before(lane, ts_ns)? else {
                continue;
            };
            if ts_ns >= row.end_ns() && ts_ns != row.start_ns {
                continue;
            }
            let state = row.as_state().state();
            if state != State::Runnable || self.reaches_end(&row) {
                return Ok(Some(state));
            }
            let ordinal = id.ordinal + 1;
            let next = self.trace.row(RowId { lane, ordinal })?;
            let gets_cpu = next.is_some_and(|next| next.as_state().cpu().is_some());
            return Ok(Some(if gets_cpu { state } else { State::Unsplit }));
        }
        Ok(None)
    }

    fn reaches_end(&self, row: &Row) -> bool {
        let span = self.trace.catalog().span;
        span.is_some_and(|span| span.end_ns <= row.end_ns())
    }

    /// True if the run was still going on when the trace ended.
    pub fn is_cut(&self, run: &Row) -> bool {
        self.reaches_end(run)
            && run.has(Flags::UNFINISHED | Flags::CLIPPED)
            && !run.has(Flags::SWITCHED_OUT)
    }

    /// How a run left its task.
    pub fn after(&self, run: &Row) -> Result<Leaving> {
        let task = match run.as_cpu().actor() {
            Actor::Task(task) => task,
            Actor::Other => return Ok(Leaving::Unknown),
            _ => return Ok(Leaving::Preempted),
        };
        let next_state = self.state_at(task, run.end_ns())?;
        let exit_ns = self.trace.catalog().task(task).and_then(|task| task.end_ns);
        Ok(match next_state {
            Some(State::Blocked) => Leaving::Blocked,
            Some(State::Unsplit) => Leaving::Unknown,
            _ if exit_ns.is_some_and(|exit_ns| exit_ns <= run.end_ns()) => Leaving::Dead,
            _ if run.has(Flags::PREEMPTED) || self.is_cut(run) => Leaving::Preempted,
            _ => Leaving::Sleeping,
        })
    }

    /// False for a wakeup after which the trace lost sight of the task.
    pub fn is_followed(&self, task: TaskId, wakeup: &Row) -> Result<bool> {
        let state = self.state_at(task, wakeup.start_ns)?;
        Ok(matches!(state, Some(State::Runnable | State::Running)))
    }
}

/// Visits each change with its time and CPU, in time order.
///
/// For example, a CPU runs `a` from 0 to 5, `b` from 5 to 8, and `c` from 10 on. That gives a switch from `a` to `b`
/// at 5. Nothing is known from 8 to 10, so `b` switches to [`Actor::Unknown`] at 8, and that switches to `c` at 10.
pub fn each_change(trace: &Trace, visit: impl FnMut(i64, u32, Change) -> Result<()>) -> Result<()> {
    let catalog = trace.catalog();
    let mut cpu_tracks = catalog.tracks_of_kind(TrackKind::Cpu);
    let Some(first_cpu) = cpu_tracks.find_map(|(_, track)| track.owner.cpu()) else {
        return Ok(());
    };
    let mut changes = Changes {
        departures: Departures::new(trace),
        runs: FxHashMap::default(),
        ended: Vec::new(),
        last_cpus: FxHashMap::default(),
        first_cpu,
        visit,
    };
    let tracks = timed(catalog, &[TrackKind::Cpu, TrackKind::Wakeups]);
    each_edge(trace, tracks, |edge| {
        changes.leave_for_gaps(edge.ts_ns)?;
        match edge.track.owner {
            Owner::Cpu(cpu) if edge.is_end => changes.ended.push((cpu, edge.row)),
            Owner::Cpu(cpu) => changes.begin_run(cpu, &edge.row)?,
            Owner::Task(task) => changes.wake(task, &edge.row)?,
            _ => {}
        }
        Ok(())
    })?;
    changes.leave_for_gaps(i64::MAX)
}

struct Changes<'a, Visit> {
    departures: Departures<'a>,
    /// The run that each CPU is in, or that it has just ended.
    runs: FxHashMap<u32, Row>,
    /// The runs that have just ended, with their CPUs. If the next run begins at once, the two make one switch.
    ended: Vec<(u32, Row)>,
    last_cpus: FxHashMap<TaskId, u32>,
    /// A wakeup is put on this CPU if its waker's is not known.
    first_cpu: u32,
    visit: Visit,
}

impl<Visit: FnMut(i64, u32, Change) -> Result<()>> Changes<'_, Visit> {
    /// Reports the runs that ended before `now_ns` and were not followed at once by another.
    fn leave_for_gaps(&mut self, now_ns: i64) -> Result<()> {
        while let Some(index) = self.ended.iter().position(|(_, run)| run.end_ns() < now_ns) {
            let (cpu, run) = self.ended.remove(index);
            if self.runs.get(&cpu) == Some(&run) {
                self.runs.remove(&cpu);
                self.switch(run.end_ns(), cpu, Some(run), Actor::Unknown)?;
            }
        }
        Ok(())
    }

    fn begin_run(&mut self, cpu: u32, run: &Row) -> Result<()> {
        let next = run.as_cpu().actor();
        if let Actor::Task(task) = next {
            self.last_cpus.insert(task, cpu);
        }
        self.ended.retain(|&(known, _)| known != cpu);
        let last_run = self.runs.insert(cpu, *run);
        self.switch(run.start_ns, cpu, last_run, next)
    }

    /// `last_run` is `None` if nothing is known of the time before.
    fn switch(&mut self, ts_ns: i64, cpu: u32, last_run: Option<Row>, next: Actor) -> Result<()> {
        let prev = last_run.map_or(Actor::Unknown, |run| run.as_cpu().actor());
        // Two sources that describe one CPU can give runs that overlap. The later run then ends the earlier one.
        let finished = last_run.filter(|run| run.end_ns() == ts_ns);
        let goes_on = prev == next && !finished.is_some_and(|run| run.has(Flags::SWITCHED_OUT));
        if goes_on || !(is_load(prev) || is_load(next)) {
            return Ok(());
        }
        let leaving = match finished {
            Some(run) => self.departures.after(&run)?,
            None if is_load(prev) => Leaving::Unknown,
            None => Leaving::Preempted,
        };
        let switch = Change::Switch {
            prev,
            leaving,
            next,
            is_cut: finished.is_some_and(|run| self.departures.is_cut(&run)),
        };
        (self.visit)(ts_ns, cpu, switch)
    }

    fn wake(&mut self, task: TaskId, wakeup: &Row) -> Result<()> {
        if !self.departures.is_followed(task, wakeup)? {
            return Ok(());
        }
        let waker = match wakeup.as_wakeup().waker() {
            Actor::Unknown => Actor::Other,
            known => known,
        };
        let wakers_cpu = waker.task().and_then(|waker| self.last_cpus.get(&waker));
        let cpu = wakers_cpu.copied().unwrap_or(self.first_cpu);
        (self.visit)(wakeup.start_ns, cpu, Change::Wakeup { waker, task })
    }
}

/// True if a CPU is known to be busy while this actor has it.
fn is_load(actor: Actor) -> bool {
    matches!(actor, Actor::Task(_) | Actor::Other)
}

/// The thread id and the name that Linux would give. Other tools count every thread but the idle one as load, so a
/// CPU of which nothing is known must be given to that.
pub fn identify<'a>(actor: Actor, ids: &Ids, catalog: &'a Catalog) -> (i64, &'a str) {
    match actor {
        Actor::Task(task) => (
            ids.tid(Owner::Task(task)),
            catalog
                .task(task)
                .and_then(|task| task.name.as_deref())
                .unwrap_or("<...>"),
        ),
        Actor::Idle | Actor::Interrupt | Actor::Unknown => (0, "swapper"),
        Actor::Other => (OTHER_TID, "other"),
    }
}

/// `prev_state`, as a letter and as the number of Linux 4.14 and later.
pub fn linux_state(leaving: Leaving) -> (&'static str, i64) {
    match leaving {
        Leaving::Preempted => ("R", 0),
        Leaving::Sleeping | Leaving::Waiting | Leaving::Unknown => ("S", 1),
        Leaving::Blocked => ("D", 2),
        Leaving::Dead => ("X", 16),
    }
}
