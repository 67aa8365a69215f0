//! Turns runs on CPUs back into the switches and wakeups from which other tools derive thread states.

use rustc_hash::FxHashMap;

use super::edges::{each_edge, timed};
use super::ids::Ids;
use crate::Result;
use crate::build::Leaving;
use crate::import::linux::OTHER_TID;
use crate::model::{Actor, Catalog, Flags, LaneId, Owner, Row, State, TaskId, Trace, TrackKind};

pub enum Change {
    Switch {
        prev: Actor,
        leaving: Leaving,
        next: Actor,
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

/// Finds the state in which a run left its task.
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

    pub fn after(&self, run: &Row) -> Result<Leaving> {
        let task = match run.as_cpu().actor() {
            Actor::Task(task) if !run.has(Flags::PREEMPTED) => task,
            _ => return Ok(Leaving::Preempted),
        };
        let exit_ns = self.trace.catalog().task(task).and_then(|task| task.end_ns);
        if exit_ns.is_some_and(|exit_ns| exit_ns <= run.end_ns()) {
            return Ok(Leaving::Dead);
        }
        for &lane in self.states.get(&Owner::Task(task)).into_iter().flatten() {
            let next = self.trace.row_at_or_before(lane, run.end_ns())?;
            if next.is_some_and(|(_, next)| {
                next.start_ns == run.end_ns() && next.as_state().state() == State::Blocked
            }) {
                return Ok(Leaving::Blocked);
            }
        }
        Ok(Leaving::Sleeping)
    }

    fn switch_after(&self, run: &Row, next: Actor) -> Result<Change> {
        Ok(Change::Switch {
            prev: run.as_cpu().actor(),
            leaving: self.after(run)?,
            next,
        })
    }
}

/// Visits each change with its time and CPU, in time order.
///
/// For example, a CPU runs `a` from 0 to 5, `b` from 5 to 8, and `c` from 10 on. That gives a switch from `a` to `b`
/// at 5. Nothing is known from 8 to 10, so `b` switches to [`Actor::Other`] at 8, and that switches to `c` at 10.
pub fn each_change(trace: &Trace, visit: impl FnMut(i64, u32, Change) -> Result<()>) -> Result<()> {
    let catalog = trace.catalog();
    let mut cpu_tracks = catalog.tracks_of_kind(TrackKind::Cpu);
    let Some(first_cpu) = cpu_tracks.find_map(|(_, track)| track.owner.cpu()) else {
        return Ok(());
    };
    let mut changes = Changes {
        departures: Departures::new(trace),
        ended: Vec::new(),
        occupants: FxHashMap::default(),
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
    changes.finish()
}

struct Changes<'a, Visit> {
    departures: Departures<'a>,
    /// The runs that have just ended, with their CPUs. If the next run begins at once, the two make one switch.
    ended: Vec<(u32, Row)>,
    /// Who the last switch put on each CPU.
    occupants: FxHashMap<u32, Actor>,
    last_cpus: FxHashMap<TaskId, u32>,
    /// A wakeup is put on this CPU if its waker's is not known.
    first_cpu: u32,
    visit: Visit,
}

impl<Visit: FnMut(i64, u32, Change) -> Result<()>> Changes<'_, Visit> {
    /// Reports the runs that ended before `now_ns` and were not followed at once by another.
    fn leave_for_gaps(&mut self, now_ns: i64) -> Result<()> {
        for (cpu, run) in self.ended.extract_if(.., |(_, run)| run.end_ns() < now_ns) {
            if self.occupants.insert(cpu, Actor::Other) != Some(Actor::Other) {
                let switch = self.departures.switch_after(&run, Actor::Other)?;
                (self.visit)(run.end_ns(), cpu, switch)?;
            }
        }
        Ok(())
    }

    fn begin_run(&mut self, cpu: u32, run: &Row) -> Result<()> {
        let next = match run.as_cpu().actor() {
            Actor::Unknown => Actor::Other,
            known => known,
        };
        let prev = match self.occupants.insert(cpu, next) {
            Some(prev) => prev,
            // A CPU that starts out idle needs no switch.
            None if next == Actor::Idle => Actor::Idle,
            None => Actor::Other,
        };
        if let Actor::Task(task) = next {
            self.last_cpus.insert(task, cpu);
        }
        let position = self.ended.iter().position(|&(known, _)| known == cpu);
        let last_run = position.map(|index| self.ended.swap_remove(index).1);
        if prev == next && !last_run.is_some_and(|run| run.has(Flags::SWITCHED_OUT)) {
            return Ok(());
        }
        let switch = match last_run {
            Some(last_run) => self.departures.switch_after(&last_run, next)?,
            None => Change::Switch {
                prev,
                leaving: Leaving::Preempted,
                next,
            },
        };
        (self.visit)(run.start_ns, cpu, switch)
    }

    fn wake(&mut self, task: TaskId, wakeup: &Row) -> Result<()> {
        let waker = wakeup.as_wakeup().waker();
        let wakers_cpu = waker.task().and_then(|waker| self.last_cpus.get(&waker));
        let cpu = wakers_cpu.copied().unwrap_or(self.first_cpu);
        (self.visit)(wakeup.start_ns, cpu, Change::Wakeup { waker, task })
    }

    /// The runs that are left were the last on their CPUs. One gets a switch only if the trace saw it end.
    fn finish(mut self) -> Result<()> {
        for (cpu, run) in self.ended {
            let is_task = run.as_cpu().actor().task().is_some();
            let is_cut_off = run.has(Flags::UNFINISHED | Flags::CLIPPED);
            if run.has(Flags::SWITCHED_OUT) || (is_task && !is_cut_off) {
                let switch = self.departures.switch_after(&run, Actor::Idle)?;
                (self.visit)(run.end_ns(), cpu, switch)?;
            }
        }
        Ok(())
    }
}

/// The thread id and the name that Linux would give.
pub fn identify<'a>(actor: Actor, ids: &Ids, catalog: &'a Catalog) -> (i64, &'a str) {
    match actor {
        Actor::Task(task) => (
            ids.tid(Owner::Task(task)),
            catalog
                .task(task)
                .and_then(|task| task.name.as_deref())
                .unwrap_or("<...>"),
        ),
        Actor::Idle | Actor::Interrupt => (0, "swapper"),
        Actor::Other | Actor::Unknown => (OTHER_TID, "other"),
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

pub fn omission(catalog: &Catalog) -> Option<String> {
    let message = "thread states are written as switches and wakeups, so other tools show an unsplit wait as sleep, \
        and what else ran on a CPU as a thread named \"other\"; a new thread's first wait is left out";
    catalog.has(TrackKind::Cpu).then(|| message.to_owned())
}
