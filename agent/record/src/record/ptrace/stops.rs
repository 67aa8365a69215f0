//! The tracer's loop: wait for a stop, note what it shows, and let the task go on.

use std::io::{PipeWriter, Write};

use libc::c_int;
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};
use tracewell::import::journal::{Entries, Moment, Record};

use super::Stepping;
use super::calls::{self, Call};
use super::sockets::SocketReader;
use crate::record::now_ns;
use crate::record::procfs::{self, Stat};

const SYSCALL_STOP: c_int = libc::SIGTRAP | 0x80;

struct Thread {
    pid: u32,
    call: Option<Call>,
    has_exited: bool,
}

pub struct Stops {
    /// `None` once the recorder has gone.
    pipe: Option<PipeWriter>,
    sockets: SocketReader,
    stepping: Stepping,
    reports_lives: bool,
    threads: FxHashMap<u32, Thread>,
    /// New tasks that stopped before their parent did. They may even end before it.
    early: FxHashSet<u32>,
    entries: Entries,
    stop_ns: i64,
}

impl Stops {
    pub fn new(pipe: PipeWriter, stepping: Stepping, reports_lives: bool) -> Self {
        Self {
            pipe: Some(pipe),
            sockets: SocketReader::new(stepping == Stepping::Filtered),
            stepping,
            reports_lives,
            threads: FxHashMap::default(),
            early: FxHashSet::default(),
            entries: Entries::default(),
            stop_ns: 0,
        }
    }

    pub fn serve(&mut self, threads: &[(u32, u32)]) {
        let errno = threads
            .iter()
            .try_for_each(|&(pid, tid)| self.seize(pid, tid))
            .err();
        self.send(&errno.map_or(0, |errno| errno as i32).to_ne_bytes());
        while errno.is_none() && (self.pipe.is_some() || self.stepping == Stepping::Filtered) {
            let Some((tid, status)) = next_change() else {
                return;
            };
            self.stop_ns = now_ns();
            if libc::WIFSTOPPED(status) {
                self.stopped(tid as u32, libc::WSTOPSIG(status), status >> 16);
            } else {
                self.ended(tid as u32, status);
            }
        }
    }

    fn seize(&mut self, pid: u32, tid: u32) -> nix::Result<()> {
        let mut options = Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT
            | Options::PTRACE_O_TRACESYSGOOD;
        options.set(
            Options::PTRACE_O_TRACESECCOMP,
            self.stepping == Stepping::Filtered,
        );
        match ptrace::seize(Pid::from_raw(tid as i32), options) {
            Err(Errno::ESRCH) => return Ok(()),
            // A zombie refuses as if it were forbidden.
            Err(Errno::EPERM) if Stat::of(pid, tid).is_some_and(|stat| stat.is_dead()) => {
                return Ok(());
            }
            other => other?,
        }
        self.threads.insert(
            tid,
            Thread {
                pid,
                call: None,
                has_exited: false,
            },
        );
        if self.stepping == Stepping::EveryCall {
            // Stepping can only be switched on from a stop.
            let _ = ptrace::interrupt(Pid::from_raw(tid as i32));
        }
        Ok(())
    }

    fn stopped(&mut self, tid: u32, signal: c_int, event: c_int) {
        let message = || {
            ptrace::getevent(Pid::from_raw(tid as i32))
                .ok()
                .map(|value| value as u32)
        };
        if event != libc::PTRACE_EVENT_EXEC && !self.threads.contains_key(&tid) {
            self.born(tid, None);
            self.early.insert(tid);
        }
        let mut signal_to_deliver = 0;
        match event {
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                if let Some(child) = message().filter(|child| !self.early.remove(child)) {
                    self.born(child, Some(tid));
                }
            }
            libc::PTRACE_EVENT_EXEC => self.executed(tid, message().unwrap_or(tid)),
            libc::PTRACE_EVENT_EXIT => self.exiting(tid),
            libc::PTRACE_EVENT_SECCOMP => self.at_call(tid),
            // A stop by job control lasts until SIGCONT.
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                return resume(libc::PTRACE_LISTEN as _, tid, 0);
            }
            0 if signal == SYSCALL_STOP => self.at_call(tid),
            0 => signal_to_deliver = signal,
            _ => {}
        }
        let is_in_call = self
            .threads
            .get(&tid)
            .is_some_and(|thread| thread.call.is_some());
        let steps = is_in_call || self.stepping == Stepping::EveryCall;
        // The report goes first, so that the recorder has it when it learns that the command has ended.
        self.report();
        resume(
            if steps {
                libc::PTRACE_SYSCALL
            } else {
                libc::PTRACE_CONT
            } as _,
            tid,
            signal_to_deliver,
        );
    }

    fn born(&mut self, tid: u32, creator: Option<u32>) {
        let (pid, parent_pid) = procfs::family(tid).unwrap_or((tid, 0));
        let parent_pid = if pid == tid { parent_pid } else { pid };
        self.threads.insert(
            tid,
            Thread {
                pid,
                call: None,
                has_exited: false,
            },
        );
        self.note_life(&Record::Fork {
            pid,
            tid,
            parent_pid,
            parent_tid: creator.unwrap_or(parent_pid),
        });
    }

    fn executed(&mut self, pid: u32, former_tid: u32) {
        let call = self
            .threads
            .remove(&former_tid)
            .and_then(|thread| thread.call);
        self.threads.insert(
            pid,
            Thread {
                pid,
                call,
                has_exited: false,
            },
        );
        self.note_life(&Record::Exec {
            pid,
            name: &Stat::of(pid, pid).map(|stat| stat.name).unwrap_or_default(),
        });
        if let Some(arguments) = procfs::arguments(pid) {
            let is_32_bit = self.stepping != Stepping::Never && procfs::is_32_bit(pid);
            self.entries.push(
                self.stop_ns,
                &Record::Program {
                    pid,
                    arguments: &arguments,
                    is_32_bit,
                },
            );
        }
    }

    fn exiting(&mut self, tid: u32) {
        let Some(thread) = self.threads.get_mut(&tid) else {
            return;
        };
        thread.has_exited = true;
        let pid = thread.pid;
        let ts_ns = self.stop_ns;
        if let Some(stat) = Stat::of(pid, tid) {
            self.note_life(&Record::Name {
                tid,
                name: &stat.name,
            });
        }
        procfs::statistics(pid, tid, Moment::After, &mut |record| {
            self.entries.push(ts_ns, record);
        });
        self.note_life(&Record::Exit { tid });
    }

    fn ended(&mut self, tid: u32, wait_status: c_int) {
        let Some(thread) = self.threads.remove(&tid) else {
            return;
        };
        // SIGKILL may end a task with no stop.
        if !thread.has_exited {
            self.note_life(&Record::Exit { tid });
        }
        if thread.pid == tid {
            self.entries.push(
                self.stop_ns,
                &Record::Status {
                    pid: tid,
                    wait_status,
                },
            );
        }
        self.report();
    }

    fn at_call(&mut self, tid: u32) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            calls::observe(
                thread.pid,
                tid,
                &mut thread.call,
                &mut self.sockets,
                &mut |record| {
                    self.entries.push(self.stop_ns, record);
                },
            );
        }
    }

    fn note_life(&mut self, record: &Record) {
        if self.reports_lives {
            self.entries.push(self.stop_ns, record);
        }
    }

    fn report(&mut self) {
        if !self.entries.bytes().is_empty() {
            let time = self.stop_ns.to_ne_bytes();
            let entries = self.entries.bytes();
            let frame = [
                &((time.len() + entries.len()) as u32).to_ne_bytes()[..],
                &time,
                entries,
            ]
            .concat();
            self.send(&frame);
            self.entries.clear();
        }
    }

    fn send(&mut self, bytes: &[u8]) {
        self.pipe.take_if(|pipe| pipe.write_all(bytes).is_err());
    }
}

/// The task and its wait status. A stop for a signal is left uncollected, so that the kernel still delivers the signal
/// if the tracer is killed first. nix's own functions fail on real-time signals.
fn next_change() -> Option<(libc::pid_t, c_int)> {
    let changes = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
    loop {
        // SAFETY: both results outlive their calls, zeros are a valid `siginfo_t`, and `waitid` fills in these fields.
        unsafe {
            let mut seen = std::mem::zeroed::<libc::siginfo_t>();
            let mut status = 0;
            Errno::result(libc::waitid(libc::P_ALL, 0, &mut seen, changes)).ok()?;
            if seen.si_code == libc::CLD_TRAPPED && seen.si_status() < 0x80 {
                return Some((seen.si_pid(), libc::W_STOPCODE(seen.si_status())));
            } else if libc::waitpid(seen.si_pid(), &mut status, libc::__WALL | libc::WNOHANG) > 0 {
                return Some((seen.si_pid(), status));
            }
        }
    }
}

/// It fails only for a task that was killed meanwhile, which the next wait reports.
fn resume(request: u32, tid: u32, signal: c_int) {
    // SAFETY: these requests take no pointers.
    unsafe { libc::ptrace(request as _, tid as libc::pid_t, 0usize, signal as usize) };
}
