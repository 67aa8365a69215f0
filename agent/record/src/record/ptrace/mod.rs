//! The tracer: a process of its own that stops tasks at fork, exec and exit, and at system calls if asked.
//!
//! As a process it answers stops at once, whatever the recorder is doing, and it can outlive the recorder. A command
//! under a seccomp filter needs that, because the filtered calls fail when nobody traces them.

mod calls;
pub mod seccomp;
mod sockets;
mod stops;

use std::io::{self, PipeReader, Read};
use std::os::fd::AsRawFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setpgid};
use tracewell::import::journal::Entries;

use super::child::exit_now;
use super::log::Log;
use stops::Stops;

#[derive(Debug, Clone, PartialEq)]
pub enum Stepping {
    Never,
    EveryCall,
    /// Only where the command's seccomp filter asks.
    Filtered,
}

pub struct Tracer {
    pid: Pid,
    /// The tracer's reports. Each is a 32-bit length and then that many bytes: a time and journal entries.
    reports: PipeReader,
    unread: Vec<u8>,
    must_outlive: bool,
}

impl Tracer {
    /// Call this while the process has one thread. Without `reports_lives`, forks and exits are left to perf_event.
    pub fn attach(
        threads: &[(u32, u32)],
        stepping: Stepping,
        reports_lives: bool,
    ) -> io::Result<Self> {
        let (mut reports, pipe) = io::pipe()?;
        let _ = fcntl(&pipe, FcntlArg::F_SETPIPE_SZ(1 << 20));
        let must_outlive = stepping == Stepping::Filtered;
        // SAFETY: there is one thread, so the child may go on as any program does.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            isolate(pipe.as_raw_fd(), must_outlive);
            Stops::new(pipe, stepping, reports_lives).serve(threads);
            exit_now(0)
        };
        drop(pipe);
        let mut errno = [0; 4];
        let greeting = reports.read_exact(&mut errno);
        fcntl(&reports, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let tracer = Self {
            pid: child,
            reports,
            unread: Vec::new(),
            must_outlive,
        };
        match greeting.map(|()| i32::from_ne_bytes(errno))? {
            0 => Ok(tracer),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    /// Logs the reports from before `horizon_ns`, and keeps the later ones. `catch_up` logs other events up to a time.
    pub fn drain(
        &mut self,
        horizon_ns: i64,
        log: &mut Log,
        mut catch_up: impl FnMut(i64, &mut Log),
    ) {
        // It fails once the pipe is empty.
        let _ = (&self.reports).take(4 << 20).read_to_end(&mut self.unread);
        let mut rest = self.unread.as_slice();
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((frame, after)) =
                after.split_at_checked(u32::from_ne_bytes(*length) as usize)
            && let Some((ts_ns, entries)) = frame.split_first_chunk()
            && i64::from_ne_bytes(*ts_ns) <= horizon_ns
        {
            catch_up(i64::from_ne_bytes(*ts_ns), log);
            Entries::read(entries, |ts_ns, record| log.add(ts_ns, &record));
            rest = after;
        }
        self.unread.drain(..self.unread.len() - rest.len());
    }
}

/// Killing the tracer is enough: the kernel then detaches its tasks and lets the stopped ones go on.
impl Drop for Tracer {
    fn drop(&mut self) {
        if !self.must_outlive {
            let _ = kill(self.pid, Signal::SIGKILL);
            let _ = waitpid(self.pid, None);
        }
    }
}

/// Keeps the tracer from holding the recorder's files open, and from the signals meant for the command.
fn isolate(kept_fd: i32, must_outlive: bool) {
    let _ = SigSet::all().thread_block();
    let _ = setpgid(Pid::from_raw(0), Pid::from_raw(0));
    if !must_outlive {
        let _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
    }
    let open: Vec<i32> = (std::fs::read_dir("/proc/self/fd").into_iter().flatten())
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    for fd in open.into_iter().filter(|&fd| fd != kept_fd) {
        // SAFETY: the tracer never returns to the code that owns these.
        unsafe { libc::close(fd) };
    }
}
