//! Turns runs on CPUs back into the switches and wakeups from which other tools derive thread states.

use rustc_hash::FxHashMap;

use super::edges::{each_edge, timed};
use super::labels::Ids;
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
        let Some(task) = run
            .as_cpu()
            .actor()
            .task()
            .filter(|_| !run.has(Flags::PREEMPTED))
        else {
            return Ok(Leaving::Preempted);
        };
        if self
            .trace
            .catalog()
            .task(task)
            .and_then(|task| task.end_ns)
            .is_some_and(|end_ns| end_ns <= run.end_ns())
        {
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
}

/// Visits each change with its time and CPU, in time order.
pub fn each_change(
    trace: &Trace,
    mut visit: impl FnMut(i64, u32, Change) -> Result<()>,
) -> Result<()> {
    let catalog = trace.catalog();
    let departures = Departures::new(trace);
    let Some(first_cpu) = catalog
        .tracks_of_kind(TrackKind::Cpu)
        .find_map(|(_, track)| track.owner.cpu())
    else {
        return Ok(());
    };
    // Runs that have just ended. Each makes one switch with the run that follows it, if that begins at once.
    let mut ended = Vec::<(u32, Row)>::new();
    let mut occupants = FxHashMap::<u32, Actor>::default();
    let mut cpus_of_tasks = FxHashMap::<TaskId, u32>::default();
    let leave = |run: &Row, next| {
        Ok(Change::Switch {
            prev: run.as_cpu().actor(),
            leaving: departures.after(run)?,
            next,
        })
    };
    each_edge(
        trace,
        timed(catalog, &[TrackKind::Cpu, TrackKind::Wakeups]),
        |edge| {
            for (cpu, run) in ended.extract_if(.., |(_, run)| run.end_ns() < edge.ts_ns) {
                if occupants.insert(cpu, Actor::Other) != Some(Actor::Other) {
                    visit(run.end_ns(), cpu, leave(&run, Actor::Other)?)?;
                }
            }
            match edge.track.owner {
                Owner::Cpu(cpu) if edge.is_end => ended.push((cpu, edge.row)),
                Owner::Cpu(cpu) => {
                    let next = if edge.row.as_cpu().actor() == Actor::Unknown {
                        Actor::Other
                    } else {
                        edge.row.as_cpu().actor()
                    };
                    let prev = occupants
                        .insert(cpu, next)
                        .unwrap_or(if next == Actor::Idle {
                            next
                        } else {
                            Actor::Other
                        });
                    cpus_of_tasks.extend(next.task().map(|task| (task, cpu)));
                    match ended
                        .iter()
                        .position(|&(known, _)| known == cpu)
                        .map(|index| ended.swap_remove(index).1)
                    {
                        run if prev == next
                            && !run.is_some_and(|run| run.has(Flags::SWITCHED_OUT)) => {}
                        Some(run) => visit(edge.ts_ns, cpu, leave(&run, next)?)?,
                        None => visit(
                            edge.ts_ns,
                            cpu,
                            Change::Switch {
                                prev,
                                leaving: Leaving::Preempted,
                                next,
                            },
                        )?,
                    }
                }
                Owner::Task(task) => {
                    let waker = edge.row.as_wakeup().waker();
                    let cpu = waker
                        .task()
                        .and_then(|waker| cpus_of_tasks.get(&waker).copied());
                    visit(
                        edge.ts_ns,
                        cpu.unwrap_or(first_cpu),
                        Change::Wakeup { waker, task },
                    )?;
                }
                _ => {}
            }
            Ok(())
        },
    )?;
    // What is left ended with the trace, and is a switch only if the trace saw one.
    ended.retain(|(_, run)| {
        run.has(Flags::SWITCHED_OUT)
            || (run.as_cpu().actor().task().is_some()
                && !run.has(Flags::UNFINISHED | Flags::CLIPPED))
    });
    ended
        .iter()
        .try_for_each(|(cpu, run)| visit(run.end_ns(), *cpu, leave(run, Actor::Idle)?))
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
