//! Signals as events of the recorder's loop.
//!
//! The agent stands between the command and whoever started it. So it passes signals on to the command, each exactly
//! once, and when Ctrl-C has killed the command it dies the same way.

use std::os::fd::{AsFd, BorrowedFd};
use std::process::{Command, ExitCode, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::helper::Helper;
use super::procfs;

pub struct Signals {
    descriptor: SignalFd,
    pub inherited: Inherited,
    witness: Witness,
}

/// How the agent was started, which is how the command must start too.
pub struct Inherited {
    mask: SigSet,
    ignores_sigchld: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Received {
    /// Its number, since real-time signals have no names.
    pub signal: i32,
    /// True if it was sent to the whole process group, as Ctrl-C is. The command then has a copy of its own.
    pub is_for_group: bool,
}

/// How the agent ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Status(u8),
    /// It dies of SIGINT. A shell reports 130 for that too, but it ends a loop only if its child really died.
    Interrupted,
}

impl Signals {
    pub fn catch() -> nix::Result<Self> {
        use Signal::*;
        let named = SigSet::from_iter([
            SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGCHLD, SIGXFSZ, SIGWINCH, SIGPWR,
        ]);
        let mut caught = with_real_time_signals(named);
        // Under `nohup` it stays ignored.
        if !is_ignored(SIGHUP) {
            caught.add(SIGHUP);
        }
        // While it is ignored, the kernel throws the command's status away.
        let ignores_sigchld = is_ignored(SIGCHLD);
        set_ignored(SIGCHLD, false);

        let mask = caught.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let descriptor =
            SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self {
            descriptor,
            inherited: Inherited {
                mask,
                ignores_sigchld,
            },
            witness: Witness::start(),
        })
    }

    /// The next signal that someone has sent. Those that only tell of the agent's own affairs are left out.
    pub fn receive(&mut self) -> Option<Received> {
        loop {
            let info = self.descriptor.read_signal().ok()??;
            let signal = info.ssi_signo as i32;
            if matches!(signal, libc::SIGCHLD | libc::SIGXFSZ) {
                continue;
            }
            let is_from_terminal = matches!(signal, libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH)
                && info.ssi_code == libc::SI_KERNEL;
            let is_for_group = self.witness.has_got(signal) || is_from_terminal;
            return Some(Received {
                signal,
                is_for_group,
            });
        }
    }

    /// Gives signals their usual effect again. A Ctrl-C that came after the command's end replaces `exit`.
    pub fn restore(mut self, mut exit: Exit) -> Exit {
        while let Some(received) = self.receive() {
            if received.is_interrupt() {
                exit = Exit::Interrupted;
            }
        }
        let _ = self.inherited.mask.thread_set_mask();
        exit
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Inherited {
    /// For a process that will never run a program.
    pub fn nothing() -> Self {
        Self {
            mask: SigSet::empty(),
            ignores_sigchld: false,
        }
    }

    /// Undoes what the agent has changed, in the forked process that becomes the command.
    pub fn apply(&self) -> nix::Result<()> {
        set_ignored(
            Signal::SIGPIPE,
            IGNORED_SIGPIPE_AT_START.load(Ordering::Relaxed),
        );
        set_ignored(Signal::SIGCHLD, self.ignores_sigchld);
        self.mask.thread_set_mask()
    }
}

impl Received {
    pub fn asks_to_stop(self) -> bool {
        matches!(
            self.signal,
            libc::SIGINT | libc::SIGTERM | libc::SIGHUP | libc::SIGQUIT
        )
    }

    /// Ctrl-C, or its like. A shell's background job ignores that, and so does the agent's way of ending.
    pub fn is_interrupt(self) -> bool {
        self.signal == libc::SIGINT && self.is_for_group && !is_ignored(Signal::SIGINT)
    }
}

impl Exit {
    /// For when the agent has failed at its own job. The command's failure says more, so it stays.
    pub fn as_failure(self) -> Self {
        match self {
            Self::Status(0) => Self::Status(1),
            other => other,
        }
    }

    /// Call it last: after an interrupt it does not return.
    pub fn finish(self) -> ExitCode {
        match self {
            Self::Status(status) => status.into(),
            Self::Interrupted => {
                set_ignored(Signal::SIGINT, false);
                let _ = SigSet::from(Signal::SIGINT).thread_unblock();
                let _ = raise(Signal::SIGINT);
                // The first process of a container cannot die of a signal of its own.
                (128 + Signal::SIGINT as u8).into()
            }
        }
    }
}

/// Tells a signal for the whole process group from one for the agent alone, which the kernel does not.
///
/// It is an idle `cat` in the agent's group. It inherits the agent's mask, so a signal that reaches it stays pending,
/// where `/proc` shows it. It is not a copy of the agent, since `pkill agent` would then reach it too.
struct Witness {
    process: Option<Helper>,
    /// A bit for each signal that was pending in an earlier witness, and has not been asked about.
    pending: u64,
}

impl Witness {
    fn start() -> Self {
        Self {
            process: Helper::start(Command::new("cat").stdout(Stdio::null())).ok(),
            pending: 0,
        }
    }

    fn has_got(&mut self, signal: i32) -> bool {
        let pending = self
            .process
            .as_ref()
            .and_then(|process| procfs::pending_signals(process.pid()))
            .unwrap_or(0);
        if pending != 0 {
            // Nothing can clear a signal that is pending in another process, so a new one takes over.
            self.process = Self::start().process;
            self.pending |= pending;
        }
        let bit = 1 << (signal - 1);
        let has_got = self.pending & bit != 0;
        self.pending &= !bit;
        has_got
    }
}

static IGNORED_SIGPIPE_AT_START: AtomicBool = AtomicBool::new(false);

/// Rust ignores SIGPIPE before `main` begins. The loader calls this earlier still.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note_sigpipe() {
        IGNORED_SIGPIPE_AT_START.store(is_ignored(Signal::SIGPIPE), Ordering::Relaxed);
    }
    note_sigpipe
};

fn with_real_time_signals(named: SigSet) -> SigSet {
    let mut signals = *named.as_ref();
    // SAFETY: the set is initialised, and stays so.
    unsafe {
        for signal in libc::SIGRTMIN()..=libc::SIGRTMAX() {
            libc::sigaddset(&mut signals, signal);
        }
        SigSet::from_sigset_t_unchecked(signals)
    }
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads the current one.
    unsafe {
        let mut action = std::mem::zeroed::<libc::sigaction>();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(which: Signal, is_ignored: bool) {
    // SAFETY: no handler is installed.
    let _ = unsafe {
        signal(
            which,
            if is_ignored {
                SigHandler::SigIgn
            } else {
                SigHandler::SigDfl
            },
        )
    };
}
