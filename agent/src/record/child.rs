//! The command: forked first, and held before `exec` until everything is ready to watch it.

use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{AccessFlags, ForkResult, Pid, access, execvp, fork};

use super::ptrace::seccomp;
use super::signals::Received;

const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

pub struct Program {
    path: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Program {
    /// Searches as a shell does, and fails with a shell's exit status.
    pub fn find(arguments: &[OsString]) -> Result<Self, (u8, String)> {
        let name = Path::new(&arguments[0]);
        let candidates: Vec<PathBuf> = if name.as_os_str().as_bytes().contains(&b'/') {
            vec![name.to_owned()]
        } else {
            let folders = std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
            std::env::split_paths(&folders).map(|folder| Path::new(".").join(folder).join(name)).collect()
        };
        match candidates.iter().find(|path| path.is_file() && access(*path, AccessFlags::X_OK).is_ok()) {
            Some(path) => Ok(Self { path: path.clone(), arguments: arguments.to_vec() }),
            None if candidates.iter().any(|path| path.exists()) => {
                Err((CANNOT_RUN, format!("{name:?} is not executable")))
            }
            None => Err((NOT_FOUND, format!("{name:?}: command not found"))),
        }
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// As `/proc/PID/cmdline` has them.
    pub(super) fn packed_arguments(&self) -> Vec<u8> {
        self.arguments.iter().flat_map(|word| word.as_bytes().iter().copied().chain([0])).collect()
    }

    /// A traced program gains no privilege at `exec`, and cannot be traced by another.
    pub fn resists_tracing(&self) -> bool {
        const TRACERS: [&str; 7] = ["gdb", "lldb", "strace", "ltrace", "rr", "dlv", "proot"];
        self.changes_user() || TRACERS.contains(&self.name().as_str())
    }

    /// Whether it is setuid or setgid, to an id that the caller does not have.
    pub fn changes_user(&self) -> bool {
        self.path.metadata().is_ok_and(|file| {
            (file.mode() & libc::S_ISUID != 0 && file.uid() != nix::unistd::geteuid().as_raw())
                || (file.mode() & libc::S_ISGID != 0 && file.gid() != nix::unistd::getegid().as_raw())
        })
    }
}

pub struct Child {
    pid: Pid,
    gate: Option<UnixStream>,
}

pub struct Ended {
    pub wait_status: i32,
    pub cpu_ns: u64,
}

impl Child {
    /// Call this while the process has one thread.
    pub fn hold(program: &Program, signal_mask: &SigSet, stdout_is_taken: bool) -> Result<Self> {
        let (mut waiting, mut gate) = UnixStream::pair()?;
        let recorder = std::process::id();
        // SAFETY: there is one thread, so the child may go on as any program does.
        if let ForkResult::Parent { child } = unsafe { fork() }.context("could not start the command")? {
            drop(waiting);
            gate.read_exact(&mut [0]).context("the command ended before it started")?;
            return Ok(Self { pid: child, gate: Some(gate) });
        }
        drop(gate);
        // SAFETY: these calls take no pointers, and restore what the command would have had without the recorder.
        unsafe {
            // Under Yama, the tracer needs leave: it is this process's sibling.
            libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(recorder));
            let _ = signal(Signal::SIGPIPE, SigHandler::SigDfl);
            if stdout_is_taken {
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
            }
        }
        let Err(error) = (|| -> io::Result<std::convert::Infallible> {
            let c_string = |text: &OsStr| CString::new(text.as_bytes());
            let arguments = program.arguments.iter().map(|each| c_string(each)).collect::<Result<Vec<_>, _>>()?;
            let path = c_string(program.path.as_os_str())?;
            let calls = await_release(&mut waiting).inspect_err(|_| exit_now(CANNOT_RUN))?;
            signal_mask.thread_set_mask()?;
            if !calls.is_empty() {
                seccomp::stop_at(&calls)?;
            }
            Ok(execvp(&path, &arguments)?)
        })();
        eprintln!("error: could not run {:?}: {error}", program.path);
        exit_now(if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Makes it run for a moment, once. In a pid namespace, its events then tell its id on the host.
    pub fn nudge(&mut self) -> io::Result<()> {
        self.gate.as_mut().map_or(Ok(()), |gate| gate.write_all(&[0]).and_then(|()| gate.read_exact(&mut [0])))
    }

    /// Lets the command start, with a seccomp filter that stops it at these calls, if there are any.
    pub fn release(&mut self, calls: &[u32]) -> io::Result<()> {
        let words = [calls.len() as u32].into_iter().chain(calls.iter().copied());
        let message: Vec<u8> = words.flat_map(u32::to_ne_bytes).collect();
        self.gate.take().map_or(Ok(()), |mut gate| gate.write_all(&message))
    }

    pub fn signal(&self, signal: Signal) {
        let _ = kill(self.pid, signal);
    }

    pub fn pass_on(&self, received: Received) {
        if !received.is_from_keyboard && !matches!(received.signal, Signal::SIGCHLD | Signal::SIGXFSZ) {
            self.signal(received.signal);
        }
    }

    /// It is not reaped, so its statistics can still be read.
    pub fn has_ended(&self) -> bool {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        waitid(Id::Pid(self.pid), flags) != Ok(WaitStatus::StillAlive)
    }

    pub fn reap(self) -> Ended {
        // SAFETY: all zeros are a valid `rusage`, and both pointers outlive the call.
        let (wait_status, usage) = unsafe {
            let (mut wait_status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
            libc::wait4(self.pid.as_raw(), &mut wait_status, 0, &mut usage);
            (wait_status, usage)
        };
        let ns = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        Ended { wait_status, cpu_ns: ns(usage.ru_utime) + ns(usage.ru_stime) }
    }
}

impl Ended {
    /// As a shell reports it.
    pub fn exit_status(&self) -> u8 {
        let status = self.wait_status;
        (if libc::WIFSIGNALED(status) { 128 + libc::WTERMSIG(status) } else { libc::WEXITSTATUS(status) }) as u8
    }
}

/// Fails if the recorder gave up, and then the command must not run.
fn await_release(gate: &mut UnixStream) -> io::Result<Vec<u32>> {
    gate.write_all(&[0])?;
    gate.read_exact(&mut [0])?;
    gate.write_all(&[0])?;
    let mut word = || {
        let mut bytes = [0; 4];
        gate.read_exact(&mut bytes).map(|()| u32::from_ne_bytes(bytes))
    };
    (0..word()?).map(|_| word()).collect()
}

/// Ends a forked process without the clean-up that belongs to its parent.
pub fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
