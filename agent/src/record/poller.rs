//! Looks at `/proc` at intervals, for what no event reports.

use nix::time::{ClockId, clock_gettime};
use rustc_hash::FxHashMap;
use tracewell::import::journal::{Moment, Record};

use super::log::Log;
use super::procfs::{self, Stat};
use super::{nanoseconds, now_ns};

/// What the poller has to find out. Each includes the ones before it.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Duty {
    Usage,
    States,
    Programs,
    Lives,
}

pub struct Poller {
    duty: Duty,
    due_ns: i64,
    start_ticks: FxHashMap<u32, u64>,
    arguments: FxHashMap<u32, Vec<u8>>,
}

impl Poller {
    pub fn new(duty: Duty) -> Self {
        Self { duty, due_ns: 0, start_ticks: FxHashMap::default(), arguments: FxHashMap::default() }
    }

    /// With many tasks it looks less often, so that it takes a bounded share of one CPU.
    pub fn poll_if_due(&mut self, log: &mut Log) {
        if now_ns() < self.due_ns {
            return;
        }
        let cpu_ns = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(0, nanoseconds);
        let before_ns = cpu_ns();
        self.poll(log);
        let (interval_ns, rest_per_work) = if self.duty == Duty::Usage { (40_000_000, 100) } else { (5_000_000, 25) };
        self.due_ns = now_ns() + ((cpu_ns() - before_ns) * rest_per_work).max(interval_ns);
    }

    pub fn poll(&mut self, log: &mut Log) {
        if self.duty == Duty::Lives {
            self.discover(log);
        }
        for (pid, tid) in log.threads() {
            if pid == tid {
                self.look_at_process(pid, log);
            }
            if self.duty >= Duty::States {
                self.look_at_thread(pid, tid, log);
            }
        }
    }

    fn discover(&mut self, log: &mut Log) {
        let mut pending = log.threads();
        while let Some((pid, tid)) = pending.pop() {
            let siblings = if pid == tid { procfs::threads(pid) } else { Vec::new() };
            let children = procfs::children(pid, tid).into_iter().map(|child| (child, child));
            for (new_pid, new_tid) in siblings.into_iter().map(|sibling| (pid, sibling)).chain(children) {
                if log.has(new_tid) {
                    continue;
                }
                let Some(stat) = Stat::of(new_pid, new_tid) else { continue };
                // One that has ended stays listed until its parent waits for it.
                if self.start_ticks.insert(new_tid, stat.start_ticks) != Some(stat.start_ticks) {
                    // It has lived for at least as long as it has run or waited to run.
                    let times = procfs::sched_times(new_pid, new_tid).unwrap_or_default();
                    let born_ns = (now_ns() - (times.running_ns + times.runnable_ns) as i64).max(log.start_ns);
                    log.add(born_ns, &Record::Fork { pid: new_pid, tid: new_tid, parent_pid: pid, parent_tid: tid });
                    pending.push((new_pid, new_tid));
                }
            }
        }
    }

    fn look_at_process(&mut self, pid: u32, log: &mut Log) {
        if let Some(usage) = procfs::usage(pid) {
            log.add_now(&Record::Usage { pid, usage });
        }
        if self.duty >= Duty::Programs
            && let Some(arguments) = procfs::arguments(pid)
            && self.arguments.get(&pid) != Some(&arguments)
        {
            log.add_now(&Record::Program { pid, arguments: &arguments, is_32_bit: false });
            self.arguments.insert(pid, arguments);
        }
    }

    fn look_at_thread(&mut self, pid: u32, tid: u32, log: &mut Log) {
        let stat = Stat::of(pid, tid);
        if let Some(stat) = &stat {
            if log.name_of(tid) != Some(&stat.name) {
                log.add_now(&Record::Name { tid, name: &stat.name });
            }
            log.add_now(&Record::Glimpse { tid, state: stat.state, times: procfs::sched_times(pid, tid) });
        }
        if self.duty < Duty::Lives {
            return;
        }
        let stat = stat.filter(|stat| *self.start_ticks.entry(tid).or_insert(stat.start_ticks) == stat.start_ticks);
        match stat {
            Some(stat) if !stat.is_dead() => return,
            // A process lives on in its other threads, which are found through the first.
            Some(_) if pid == tid && procfs::threads(pid).len() > 1 => return,
            Some(stat) => {
                procfs::statistics(pid, tid, Moment::After, &mut |record| log.add_now(record));
                // The kernel shows 0 to those who may not trace the task.
                if let Some(wait_status) = stat.wait_status.filter(|&status| pid == tid && status != 0) {
                    log.add_now(&Record::Status { pid, wait_status });
                }
            }
            None => {}
        }
        self.arguments.remove(&tid);
        log.add_now(&Record::Exit { tid });
    }
}
