//! Reads what perf events lack from `/proc`, at the moment when it is there: a command line just after `exec`, and
//! the kernel's totals and the exit status just after `exit`.
//!
//! BPF and ptrace get these without fail, but the one needs root and the other changes what a program can do. The
//! lookout stops nothing, so it races with the task. It is a thread with small rings of its own, which wake it for
//! every fork, exec and exit. Where it comes too late, the value is left unknown.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use perf_event_open_sys::bindings as sys;
use rustc_hash::FxHashSet;
use tracewell::import::journal::{Entries, Moment, Record};

use super::events::{self, Events, Source};
use super::wire::Wire;
use crate::record::log::Log;
use crate::record::procfs::{self, Stat};
use crate::record::statuses::{Fate, Statuses};
use crate::record::{now_ns, priority};

const RING_BYTES: usize = 64 << 10;
/// The kernel reports an `exec` before it has written the arguments, and an `exit` before the last thread has gone. So
/// the lookout tries again, after a pause that doubles each time.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// Journal entries, and the time just before they were read.
type Report = (i64, Entries);

pub struct Lookout {
    /// Until the start. The recorder forks before then, which it may do only while it has one thread.
    watcher: Option<Watcher>,
    /// Closing the pipe ends the thread.
    thread: Option<JoinHandle<()>>,
    lifeline: Option<PipeWriter>,
    reports: Receiver<Report>,
    /// A report that came before the recorder had reached its time.
    early: Option<Report>,
}

impl Lookout {
    pub fn open(threads: &[(u32, u32)]) -> io::Result<Self> {
        let mut events = Events::waking_for_each_record(RING_BYTES)?;
        let mut lives = events::dummy();
        lives.set_task(1);
        lives.set_comm(1);
        lives.set_comm_exec(1);
        let observed: Vec<_> = threads.iter().map(|&(_, tid)| Some(tid)).collect();
        events.add(Source::Tasks, lives, &observed, None)?;

        let mut statuses = Statuses::default();
        for &(pid, _) in threads.iter().filter(|(pid, tid)| pid == tid) {
            statuses.watch(pid);
        }
        let (far_end, lifeline) = io::pipe()?;
        let (outbox, reports) = channel();
        let watcher = Watcher {
            events,
            lifeline: far_end,
            outbox,
            statuses,
            starting: FxHashSet::default(),
            ending: FxHashSet::default(),
        };
        Ok(Self {
            watcher: Some(watcher),
            thread: None,
            lifeline: Some(lifeline),
            reports,
            early: None,
        })
    }

    pub fn add_threads(&mut self, threads: &[(u32, u32)]) -> io::Result<()> {
        self.watcher
            .as_mut()
            .map_or(Ok(()), |watcher| watcher.events.add_threads(threads))
    }

    pub fn start(&mut self) -> std::io::Result<()> {
        if let Some(mut watcher) = self.watcher.take() {
            watcher.events.start()?;
            self.thread = std::thread::Builder::new()
                .spawn(move || watcher.run())
                .ok();
        }
        Ok(())
    }

    /// Returns once the thread has sent its last reports.
    pub fn stop(&mut self) {
        self.lifeline = None;
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }

    /// Logs the reports from before `horizon_ns`, and keeps the later ones. `catch_up` logs other events up to a time.
    pub fn drain(
        &mut self,
        horizon_ns: i64,
        log: &mut Log,
        mut catch_up: impl FnMut(i64, &mut Log),
    ) {
        while let Some((ts_ns, entries)) =
            self.early.take().or_else(|| self.reports.try_recv().ok())
        {
            if ts_ns > horizon_ns {
                self.early = Some((ts_ns, entries));
                return;
            }
            catch_up(ts_ns, log);
            Entries::read(entries.bytes(), |ts_ns, record| match record {
                // The thread was held up with this one, and the process has run another program since.
                Record::Program { pid, .. } if log.last_exec_ns(pid) > Some(ts_ns) => {}
                // This is sooner than a poll would find it gone.
                Record::Status { pid, .. } if log.is_hidden(pid) => {
                    log.add(ts_ns, &record);
                    log.add(ts_ns, &Record::Exit { tid: pid });
                }
                _ => log.add(ts_ns, &record),
            });
        }
    }
}

/// The thread's side.
struct Watcher {
    events: Events,
    lifeline: PipeReader,
    outbox: Sender<Report>,
    statuses: Statuses,
    /// The processes whose command line is still to be read.
    starting: FxHashSet<u32>,
    /// The processes whose first thread has exited, and whose status is still to be read.
    ending: FxHashSet<u32>,
}

impl Watcher {
    fn run(mut self) {
        let _urgency = priority::Urgency::take();
        priority::ask_for_short_turns();
        let mut pause = FIRST_PAUSE;
        loop {
            let has_work_left = !self.starting.is_empty() || !self.ending.is_empty();
            let is_last_round = self.wait(has_work_left.then_some(pause));
            pause = if self.read_rings() {
                FIRST_PAUSE
            } else {
                (pause * 2).min(LONGEST_PAUSE)
            };
            if is_last_round {
                return;
            }
        }
    }

    /// Until a record comes, or for `limit`. True if the recorder has closed the lifeline.
    fn wait(&self, limit: Option<Duration>) -> bool {
        let rings = self.events.rings.iter().map(|ring| ring.owner.as_fd());
        let descriptors = [self.lifeline.as_fd()].into_iter().chain(rings);
        let mut descriptors: Vec<_> = descriptors
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let _ = ppoll(&mut descriptors, limit.map(Into::into), None);
        descriptors[0].any() == Some(true)
    }

    /// True if there were any records.
    fn read_rings(&mut self) -> bool {
        let mut changes = Vec::new();
        for ring in &mut self.events.rings {
            ring.synchronise();
            while let Some(record) = ring.first() {
                changes.extend(Wire::parse(record).and_then(Change::parse));
                ring.pass_first();
            }
            ring.synchronise();
        }
        changes.sort_by_key(|&(ts_ns, _)| ts_ns);

        let mut exited = Vec::new();
        for &(_, change) in &changes {
            match change {
                Change::NewProcess { pid } => self.statuses.watch(pid),
                Change::Exec { pid } => {
                    self.starting.insert(pid);
                    // If another thread has called `exec`, the first one has exited and the process goes on.
                    self.ending.remove(&pid);
                }
                Change::Exit { pid, tid } => {
                    exited.push((pid, tid));
                    if pid == tid {
                        self.ending.insert(pid);
                    }
                }
            }
        }
        // Command lines come first, since they tell users the most.
        self.read_command_lines();
        for (pid, tid) in exited {
            self.read_totals(pid, tid);
        }
        self.read_statuses();
        !changes.is_empty()
    }

    fn read_command_lines(&mut self) {
        self.starting.retain(|&pid| {
            let ts_ns = now_ns();
            let Some(arguments) = procfs::arguments(pid) else {
                return Stat::of(pid, pid).is_some_and(|stat| !stat.is_exiting);
            };
            send(&self.outbox, ts_ns, |emit| {
                emit(&Record::Program {
                    pid,
                    arguments: &arguments,
                    is_32_bit: false,
                });
            });
            false
        });
    }

    fn read_totals(&self, pid: u32, tid: u32) {
        // The kernel also reports an exit when it takes the events from a setuid program, which goes on.
        if let Some(stat) = Stat::of(pid, tid).filter(|stat| stat.is_exiting) {
            send(&self.outbox, now_ns(), |emit| {
                procfs::statistics_with(&stat, pid, tid, Moment::After, emit);
            });
        }
    }

    fn read_statuses(&mut self) {
        self.ending.retain(|&pid| match self.statuses.fate_of(pid) {
            Fate::Alive => true,
            Fate::Ended(None) => false,
            Fate::Ended(Some(wait_status)) => {
                send(&self.outbox, now_ns(), |emit| {
                    emit(&Record::Status { pid, wait_status });
                });
                false
            }
        });
    }
}

fn send(outbox: &Sender<Report>, ts_ns: i64, fill: impl FnOnce(procfs::Emit)) {
    let mut entries = Entries::default();
    fill(&mut |record| entries.push(ts_ns, record));
    let _ = outbox.send((ts_ns, entries));
}

#[derive(Clone, Copy)]
enum Change {
    NewProcess { pid: u32 },
    Exec { pid: u32 },
    Exit { pid: u32, tid: u32 },
}

impl Change {
    /// With its time.
    fn parse(mut wire: Wire) -> Option<(i64, Self)> {
        let pid = wire.body.u32()?;
        let change = match wire.kind {
            sys::PERF_RECORD_COMM if wire.flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 => {
                Self::Exec { pid }
            }
            sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
                let _parent_pid = wire.body.u32()?;
                let tid = wire.body.u32()?;
                match wire.kind {
                    sys::PERF_RECORD_EXIT => Self::Exit { pid, tid },
                    _ if pid == tid => Self::NewProcess { pid },
                    _ => return None,
                }
            }
            _ => return None,
        };
        Some((wire.ts_ns, change))
    }
}
