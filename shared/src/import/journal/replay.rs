//! Reports a journal's records to the builder.

use rustc_hash::FxHashMap;

use super::calls::{Call, Calls};
use super::glimpses::Glimpses;
use super::totals::Totals;
use super::usage::UsageTracks;
use super::{Left, Record, Setup, Who};
use crate::Position;
use crate::build::{Builder, Leaving, WakePhase};
use crate::import::scoreboard::Schedstat;
use crate::import::tracepoint::{ByteOrder, Tracepoint};
use crate::model::{Actor, ArgsWriter, Loss, Owner, StackId, State, StringId, TaskId, TrackKind, clocks};
use crate::table::Unit;
use crate::time::{Span, format_duration};

/// Times beyond this are damage. Below it, no sum or difference of two overflows.
const MAX_NS: i64 = 1 << 61;

pub(super) struct Thread {
    pub task: TaskId,
    pub pid: u32,
    pub call: Option<Call>,
    pub last_call_ns: i64,
    pub is_held: bool,
    pub is_32_bit: bool,
    /// For a thread that was there first: since when, until its first scheduling event.
    unseen_since_ns: Option<i64>,
    pub glimpses: Glimpses,
    pub totals: Totals,
}

#[derive(Default)]
pub(super) struct Replay {
    pub has_ended: bool,
    setup: Setup,
    /// The latest lifetime of each id. It stays after its exit, since totals and samples may come later.
    threads: FxHashMap<u32, Thread>,
    calls: Calls,
    usage: UsageTracks,
    schedstat: Schedstat,
    tracepoints: Vec<(String, Option<Tracepoint>)>,
    frames: FxHashMap<u32, (StringId, StringId)>,
    /// The time of each CPU's last switch.
    switched_ns: FxHashMap<u32, i64>,
    /// The CPU on which each task that another process has preempted is waiting.
    displaced: FxHashMap<u32, u32>,
    args: ArgsWriter,
    last_ns: i64,
    command_cpu_ns: Option<u64>,
    seen_cpu_ns: u64,
}

impl Replay {
    #[inline]
    pub fn apply(&mut self, ts_ns: i64, record: Record, trace: &mut Builder) {
        if !(0..MAX_NS).contains(&ts_ns) {
            return trace.warn(Position::Whole, "skipped a record with an impossible time");
        }
        trace.count_events(1);
        match record {
            Record::Enter { tid, .. }
            | Record::Return { tid, .. }
            | Record::Path { tid, .. }
            | Record::Pair { tid, .. } => {
                if let Some(thread) = self.threads.get_mut(&tid) {
                    self.calls.apply(ts_ns, &record, thread, trace);
                }
            }
            Record::Switch { cpu, from, left, to } => self.switch(ts_ns, cpu, from, left, to, trace),
            Record::Wake { tid, by, .. } => {
                if let Actor::Task(task) = self.scheduled(ts_ns, Who::Task(tid), true, trace) {
                    trace.wakeup(ts_ns, task, self.actor(by), WakePhase::Begun);
                }
            }
            Record::Sample { tid, frames, waited_ns, .. } => self.sample(ts_ns, tid, &frames, waited_ns, trace),
            Record::Frame { id, function, module } => {
                self.frames.insert(id, (trace.string(function), trace.string(module)));
            }
            Record::Tracepoint { cpu, tid, tracepoint, bytes } => {
                self.tracepoint(ts_ns, cpu, tid, tracepoint, bytes, trace)
            }
            Record::Descriptor { pid, fd, file } => self.calls.files.set(pid, fd, Some(file.into())),
            Record::Usage { pid, usage } => {
                if let Some(process) = self.threads.get(&pid).and_then(|leader| trace.task_mut(leader.task).process) {
                    self.usage.add(ts_ns, pid, process, usage, trace);
                }
            }
            Record::Count { counter, total } => {
                if let Some(name) = self.setup.counters.get(counter as usize) {
                    let track = trace.counter_track(Owner::Global, name, counter_unit(name));
                    trace.counter(track, ts_ns, total as i64);
                }
            }
            Record::Withheld { name, ns } => {
                let track = trace.counter_track(Owner::Global, name, Unit::Duration);
                trace.counter(track, ts_ns, ns as i64);
            }
            Record::Lost { cpu, count } => self.lose(ts_ns, cpu, Some(count), trace),
            other => self.apply_to_tasks(ts_ns, other, trace),
        }
    }

    fn apply_to_tasks(&mut self, ts_ns: i64, record: Record, trace: &mut Builder) {
        match record {
            Record::Present { pid, tid, parent_pid, name } => self.present(ts_ns, pid, tid, parent_pid, name, trace),
            Record::Fork { pid, tid, parent_pid, parent_tid } => {
                self.fork(ts_ns, pid, tid, parent_pid, parent_tid, trace)
            }
            Record::Exec { pid, name } => self.exec(ts_ns, pid, name, trace),
            Record::Exit { tid } => self.exit(ts_ns, tid, trace),
            Record::Held { pid: tid }
            | Record::Name { tid, .. }
            | Record::Program { pid: tid, .. }
            | Record::Status { pid: tid, .. }
            | Record::Glimpse { tid, .. }
            | Record::Totals { tid, .. }
            | Record::TaskSched { tid, .. }
            | Record::Region { tid, .. }
            | Record::TaskCount { tid, .. } => self.describe_thread(ts_ns, tid, record, trace),
            other => self.describe_recording(ts_ns, other, trace),
        }
    }

    fn describe_thread(&mut self, ts_ns: i64, tid: u32, record: Record, trace: &mut Builder) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        match record {
            Record::Held { .. } => {
                thread.is_held = true;
                let since_ns = thread.unseen_since_ns.take();
                trace.task_mut(thread.task).start_ns = since_ns.filter(|_| !self.setup.has_switches);
            }
            Record::Name { name, .. } => trace.name_task(thread.task, name),
            Record::Program { arguments, is_32_bit, .. } => {
                let words = String::from_utf8_lossy(arguments);
                trace.task_mut(thread.task).cmdline = Some(words.trim_end_matches('\0').replace('\0', " "));
                (thread.is_32_bit, thread.glimpses.was_stopped) = (is_32_bit, true);
            }
            Record::Status { wait_status, .. } => {
                let (signal, code) = (wait_status & 0x7f, wait_status >> 8 & 0xff);
                trace.task_mut(thread.task).exit_status = Some(if signal == 0 { code } else { 128 + signal }.into());
            }
            Record::Glimpse { state, times, .. } if !thread.totals.is_final() => {
                let ts_ns = trace.task_mut(thread.task).end_ns.map_or(ts_ns, |end_ns| end_ns.min(ts_ns));
                let drawn = Some(thread.task).filter(|_| !self.setup.has_switches);
                let runs = thread.glimpses.add(ts_ns, state, times, drawn, trace);
                if !self.setup.has_switches {
                    self.usage.count_switches(thread.pid, runs);
                }
            }
            Record::Totals { moment, values, .. } => thread.totals.add(moment, &values),
            Record::TaskSched { moment, text, .. } => thread.totals.add_sched(moment, text),
            Record::Region { name, dur_ns, counts, .. } => {
                let args = counts.iter().fold(self.args.clear(), |args, &(event, count)| args.int(event, count as i64));
                let (track, name) = (trace.task_track(thread.task, TrackKind::Slices), trace.string(name));
                trace.slice(track, ts_ns, dur_ns.min(MAX_NS as u64) as i64, name.into(), args.args());
            }
            Record::TaskCount { counter, amount, .. } => {
                if let Some(name) = self.setup.counters.get(counter as usize) {
                    thread.totals.count(name, counter_unit(name), amount);
                }
            }
            _ => {}
        }
    }

    fn describe_recording(&mut self, ts_ns: i64, record: Record, trace: &mut Builder) {
        match record {
            Record::Setup(setup) => {
                trace.link_clock(clocks::MONOTONIC, 0);
                trace.link_clock(clocks::REALTIME, setup.realtime_ns.saturating_sub(ts_ns));
                trace.source().facts.push(("machine".to_owned(), setup.machine.clone()));
                let order = if setup.is_big_endian { ByteOrder::Big } else { ByteOrder::Little };
                let parse = |(name, format): &(String, String)| (name.clone(), Tracepoint::parse(format, order));
                self.tracepoints = setup.tracepoints.iter().map(parse).collect();
                self.calls = Calls::new(&setup);
                self.setup = *setup;
            }
            Record::About { key, value } => trace.source().facts.push((key.to_owned(), value.to_owned())),
            Record::Note(note) => trace.source().notes.push(note.to_owned()),
            Record::Warning(message) => trace.warn(Position::Whole, message),
            Record::Schedstat { text, .. } => self.schedstat.add(text),
            Record::CommandCpu { ns } => self.command_cpu_ns = Some(ns),
            Record::End => {
                self.has_ended = true;
                // Once all tasks have ended, the rest is the recorder's own time.
                if self.threads.values().any(|thread| trace.task_mut(thread.task).end_ns.is_none()) {
                    trace.include_time(ts_ns);
                }
            }
            _ => {}
        }
    }

    fn living(&self, tid: u32, trace: &mut Builder) -> Option<&Thread> {
        self.threads.get(&tid).filter(|thread| trace.task_mut(thread.task).end_ns.is_none())
    }

    fn insert(&mut self, pid: u32, tid: u32, task: TaskId, born_ns: Option<i64>, trace: &mut Builder) -> &mut Thread {
        trace.set_pid(task, pid.into());
        let (glimpses, totals) = (Glimpses::new(born_ns), Totals::new(born_ns.is_some()));
        let thread = Thread {
            task,
            pid,
            call: None,
            last_call_ns: 0,
            is_held: false,
            is_32_bit: false,
            unseen_since_ns: None,
            glimpses,
            totals,
        };
        if let Some(former) = self.threads.remove(&tid) {
            self.conclude(former, trace);
        }
        self.threads.entry(tid).or_insert(thread)
    }

    fn present(&mut self, ts_ns: i64, pid: u32, tid: u32, parent_pid: u32, name: &str, trace: &mut Builder) {
        if self.living(tid, trace).is_some() {
            return;
        }
        trace.include_time(ts_ns);
        let task = trace.next_lifetime(tid.into());
        let creator = self.living(if pid == tid { parent_pid } else { pid }, trace);
        let (parent, is_32_bit) =
            (creator.map(|creator| creator.task), creator.is_some_and(|creator| creator.is_32_bit));
        let cmdline = parent.filter(|_| pid != tid).and_then(|leader| trace.task_mut(leader).cmdline.clone());
        let described = trace.task_mut(task);
        (described.parent, described.cmdline) = (parent, cmdline);
        described.name = Some(name.to_owned()).filter(|name| !name.is_empty());
        let thread = self.insert(pid, tid, task, None, trace);
        (thread.unseen_since_ns, thread.is_32_bit) = (Some(ts_ns), is_32_bit);
    }

    fn fork(&mut self, ts_ns: i64, pid: u32, tid: u32, parent_pid: u32, parent_tid: u32, trace: &mut Builder) {
        // Its exit may have been lost.
        self.exit(ts_ns, tid, trace);
        let parent = self.threads.get(&parent_tid);
        let is_32_bit = parent.is_some_and(|parent| parent.is_32_bit);
        let task = trace.fork(ts_ns, parent.map(|parent| parent.task), tid.into());
        self.insert(pid, tid, task, Some(ts_ns), trace).is_32_bit = is_32_bit;
        if pid == tid {
            self.calls.files.fork(parent_pid, pid);
            self.usage.begin(ts_ns, pid);
        }
    }

    fn exec(&mut self, ts_ns: i64, pid: u32, name: &str, trace: &mut Builder) {
        // A thread other than the first has called it, and has taken the first one's id.
        if self.living(pid, trace).is_none() {
            let mut others: Vec<u32> =
                self.threads.iter().filter(|(_, each)| each.pid == pid).map(|(&tid, _)| tid).collect();
            others.sort_unstable();
            others.into_iter().for_each(|tid| self.exit(ts_ns, tid, trace));
            let former = self.threads.get(&pid).map(|former| trace.task_mut(former.task).clone()).unwrap_or_default();
            let task = trace.next_lifetime(pid.into());
            let described = trace.task_mut(task);
            (described.process, described.parent, described.start_ns) = (former.process, former.parent, Some(ts_ns));
            self.insert(pid, pid, task, None, trace);
        }
        if let Some(thread) = self.threads.get_mut(&pid) {
            thread.is_held = false;
            trace.name_task(thread.task, name);
        }
    }

    fn exit(&mut self, ts_ns: i64, tid: u32, trace: &mut Builder) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let exit_code = self.calls.abandon(ts_ns, thread, trace);
        trace.exit(ts_ns, thread.task);
        let pid = thread.pid;
        if let Some(leader) = self.threads.get(&pid) {
            let status = &mut trace.task_mut(leader.task).exit_status;
            *status = status.or(exit_code);
        }
        if pid == tid {
            self.usage.end(ts_ns, pid, trace);
        }
    }

    #[inline]
    fn actor(&self, who: Who) -> Actor {
        match who {
            Who::Task(tid) => self.threads.get(&tid).map_or(Actor::Other, |thread| Actor::Task(thread.task)),
            Who::Other => Actor::Other,
            Who::Interrupt => Actor::Interrupt,
            Who::Idle => Actor::Idle,
            Who::Unknown => Actor::Unknown,
        }
    }

    /// As [`actor`](Self::actor), for one that is woken or gets a CPU. A first such event says what went before it.
    #[inline]
    fn scheduled(&mut self, ts_ns: i64, who: Who, is_woken: bool, trace: &mut Builder) -> Actor {
        if let Who::Task(tid) = who
            && let Some(thread) = self.threads.get_mut(&tid)
        {
            if thread.is_held {
                trace.task_mut(thread.task).start_ns.get_or_insert(ts_ns);
            } else if let Some(since_ns) = thread.unseen_since_ns.take() {
                trace.found_waiting(
                    since_ns,
                    thread.task,
                    if is_woken { thread.glimpses.wait() } else { State::Unsplit },
                );
            }
        }
        self.actor(who)
    }

    fn switch(&mut self, ts_ns: i64, cpu: u32, from: Who, left: Left, to: Who, trace: &mut Builder) {
        self.switched_ns.insert(cpu, ts_ns);
        self.last_ns = ts_ns;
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

    fn sample(&mut self, ts_ns: i64, tid: u32, frames: &[u32], waited_ns: Option<u64>, trace: &mut Builder) {
        let Some(&Thread { task, .. }) = self.threads.get(&tid) else { return };
        let known = frames.iter().rev().filter_map(|id| self.frames.get(id));
        let stack = known.fold(StackId::EMPTY, |caller, &(function, module)| trace.frame(caller, function, module));
        match waited_ns {
            Some(waited_ns) => trace.off_cpu_sample(task, ts_ns, waited_ns as i64, stack),
            None => {
                let track = trace.track(Owner::Task(task), TrackKind::Samples, "cpu-clock");
                trace.sample(track, ts_ns, stack, 1);
            }
        }
    }

    fn tracepoint(&mut self, ts_ns: i64, cpu: u32, tid: u32, index: u32, bytes: &[u8], trace: &mut Builder) {
        let Some((name, format)) = self.tracepoints.get(index as usize) else { return };
        self.args.clear();
        if let Some(format) = format {
            self.args.fields(&format.record(bytes));
        }
        let track = match self.threads.get_mut(&tid) {
            Some(thread) => {
                thread.totals.count(name, Unit::Count, 1);
                trace.task_track(thread.task, TrackKind::Instants)
            }
            None => trace.track(Owner::Cpu(cpu), TrackKind::Instants, ""),
        };
        let name = trace.string(name);
        trace.instant(track, ts_ns, name.into(), self.args.args());
    }

    pub fn skip_block(&mut self, trace: &mut Builder) {
        self.lose(self.last_ns, None, None, trace);
    }

    fn lose(&mut self, ts_ns: i64, cpu: Option<u32>, events: Option<u64>, trace: &mut Builder) {
        let mut since_ns = ts_ns;
        for (&number, &switched_ns) in
            self.switched_ns.iter().filter(|&(&number, _)| cpu.is_none_or(|cpu| cpu == number))
        {
            let occupant = trace.occupant(number).task().and_then(|task| trace.task_mut(task).tid);
            let last_call_ns =
                occupant.and_then(|tid| self.threads.get(&(tid as u32))).map_or(0, |thread| thread.last_call_ns);
            let last_ns = switched_ns.max(last_call_ns).min(ts_ns);
            trace.lose_sight(last_ns, number);
            since_ns = since_ns.min(last_ns);
        }
        self.calls.lose_returns();
        trace.lost(Loss { span: Some(Span::new(since_ns, ts_ns)), cpu, events, packets: events.is_none().into() });
    }

    fn conclude(&mut self, mut thread: Thread, trace: &mut Builder) {
        if let Some(since_ns) = thread.unseen_since_ns.filter(|_| self.setup.has_switches) {
            trace.found_waiting(since_ns, thread.task, thread.glimpses.wait());
        }
        self.calls.conclude(&mut thread, trace);
        self.seen_cpu_ns = self.seen_cpu_ns.saturating_add(thread.glimpses.running_ns());
        // Switches alone are better than totals that stop short of the end.
        let knows_better = self.setup.has_wakeups || self.setup.has_switches && !thread.totals.is_final();
        thread.glimpses.report(thread.task, !knows_better, self.setup.has_switches, trace);
        thread.totals.report(thread.task, &self.setup, trace);
    }

    pub fn finish(mut self, trace: &mut Builder) {
        let mut threads: Vec<Thread> = std::mem::take(&mut self.threads).into_values().collect();
        threads.sort_unstable_by_key(|thread| thread.task);
        threads.into_iter().for_each(|thread| self.conclude(thread, trace));
        std::mem::take(&mut self.schedstat).report(trace);
        let missed_ns = self.command_cpu_ns.unwrap_or(0).saturating_sub(self.seen_cpu_ns);
        if let Some(all_ns) = self.command_cpu_ns.filter(|&all_ns| missed_ns > (all_ns / 50).max(2_000_000)) {
            let [missed, all] = [missed_ns, all_ns].map(|ns| format_duration(ns as i64));
            trace.warn(Position::Whole, &format!("polling missed {missed} of the command's {all} of CPU time"));
        }
    }
}

fn counter_unit(name: &str) -> Unit {
    if name.starts_with("cpu-clock") || name.starts_with("task-clock") { Unit::Duration } else { Unit::Count }
}
