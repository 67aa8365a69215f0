//! Replays context switches, and marks the time in which records were lost as unknown.

use super::{Left, Replay, Who};
use crate::build::{Builder, Leaving};
use crate::model::{Actor, Loss, State};
use crate::time::Span;

impl Replay {
    #[inline]
    pub(super) fn actor(&self, who: Who) -> Actor {
        match who {
            Who::Task(tid) => self.task_of(tid).map_or(Actor::Other, Actor::Task),
            Who::Other => Actor::Other,
            Who::Interrupt => Actor::Interrupt,
            Who::Idle => Actor::Idle,
            Who::Unknown => Actor::Unknown,
        }
    }

    /// As [`actor`](Self::actor), for one that is woken or gets a CPU. A first such event says what went before it.
    #[inline]
    pub(super) fn scheduled(
        &mut self,
        ts_ns: i64,
        who: Who,
        is_woken: bool,
        trace: &mut Builder,
    ) -> Actor {
        if let Who::Task(tid) = who
            && let Some(thread) = self.threads.get_mut(&tid)
        {
            if thread.is_held {
                trace.task_mut(thread.task).start_ns.get_or_insert(ts_ns);
            } else if let Some(since_ns) = thread.unseen_since_ns.take() {
                trace.found_waiting(
                    since_ns,
                    thread.task,
                    if is_woken {
                        thread.glimpses.wait()
                    } else {
                        State::Unsplit
                    },
                );
            }
        }
        self.actor(who)
    }

    pub(super) fn switch(
        &mut self,
        ts_ns: i64,
        cpu: u32,
        from: Who,
        left: Left,
        to: Who,
        trace: &mut Builder,
    ) {
        self.switched_ns.insert(cpu, ts_ns);
        self.last_ns = ts_ns;
        self.switch_waits(ts_ns, from, left, to, trace);
        self.count_run(
            ts_ns,
            from,
            if left == Left::Runnable {
                State::Runnable
            } else {
                State::Unsplit
            },
        );
        self.count_run(ts_ns, to, State::Running);
        if let Who::Task(tid) = to
            && let Some(waited_on) = self.displaced.remove(&tid)
            && trace.occupant(waited_on) == Actor::Other
        {
            trace.switch_in(ts_ns, Some(waited_on), Actor::Unknown);
        }
        // Only the command's own switches are seen, so a CPU is known to be taken just while one of its tasks waits there.
        let next = match (from, left, to) {
            _ if self.setup.is_whole_system => self.scheduled(ts_ns, to, false, trace),
            (_, _, Who::Task(_)) => self.scheduled(ts_ns, to, false, trace),
            (Who::Task(tid), Left::Runnable, Who::Other) => {
                self.displaced.insert(tid, cpu);
                Actor::Other
            }
            _ => Actor::Unknown,
        };
        let leaving = match left {
            _ if from == Who::Unknown => return trace.switch_in(ts_ns, Some(cpu), next),
            Left::Runnable => Leaving::Preempted,
            Left::Sleeping => Leaving::Sleeping,
            Left::Blocked => Leaving::Blocked,
            Left::Waiting => Leaving::Waiting,
            Left::Dead => Leaving::Dead,
        };
        if let Who::Task(tid) = from
            && let Some(thread) = self.threads.get(&tid)
        {
            self.usage.count_switches(thread.pid, 1);
        }
        trace.switch(ts_ns, cpu, self.actor(from), leaving, next);
    }

    fn count_run(&mut self, ts_ns: i64, who: Who, state: State) {
        if let Who::Task(tid) = who
            && let Some(thread) = self.threads.get_mut(&tid)
        {
            thread.glimpses.runs.enter(ts_ns, state);
        }
    }

    pub(super) fn found_running(&mut self, ts_ns: i64, cpu: u32, tid: u32, trace: &mut Builder) {
        let is_first_on_cpu = !self.switched_ns.contains_key(&cpu);
        let thread = self.threads.get_mut(&tid).filter(|_| is_first_on_cpu);
        let since_ns = thread
            .and_then(|thread| thread.unseen_since_ns.take())
            .unwrap_or(ts_ns);
        self.switch(
            since_ns,
            cpu,
            Who::Unknown,
            Left::Waiting,
            Who::Task(tid),
            trace,
        );
    }

    pub fn skip_block(&mut self, trace: &mut Builder) {
        self.lose(self.last_ns, None, None, trace);
    }

    pub(super) fn lose(
        &mut self,
        ts_ns: i64,
        cpu: Option<u32>,
        events: Option<u64>,
        trace: &mut Builder,
    ) {
        let mut since_ns = ts_ns;
        for (&number, &switched_ns) in self
            .switched_ns
            .iter()
            .filter(|&(&number, _)| cpu.is_none_or(|cpu| cpu == number))
        {
            let occupant = trace
                .occupant(number)
                .task()
                .and_then(|task| trace.task_mut(task).tid);
            let last_call_ns = occupant
                .and_then(|tid| self.threads.get(&(tid as u32)))
                .map_or(0, |thread| thread.last_call_ns);
            let last_ns = switched_ns.max(last_call_ns).min(ts_ns);
            trace.lose_sight(last_ns, number);
            since_ns = since_ns.min(last_ns);
        }
        trace.may_lack_runs(Span::new(since_ns, ts_ns));
        self.calls.lose_returns();
        self.split_waits(Span::new(since_ns, ts_ns), trace);
        for thread in self.threads.values_mut() {
            thread.glimpses.runs.lose_track();
        }
        trace.lost(Loss {
            span: Some(Span::new(since_ns, ts_ns)),
            cpu,
            events,
            packets: events.is_none().into(),
        });
    }
}
