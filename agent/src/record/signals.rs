//! Signals as events of the recorder's loop.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

pub struct Signals {
    descriptor: SignalFd,
    /// The mask that the recorder was started with, which the command gets.
    pub original_mask: SigSet,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Received {
    pub signal: Signal,
    /// A key such as Ctrl-C reaches the command by itself.
    pub is_from_keyboard: bool,
}

impl Signals {
    pub fn catch() -> nix::Result<Self> {
        use Signal::*;
        let mut caught: SigSet = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD, SIGXFSZ].into_iter().collect();
        // SAFETY: no handler is installed.
        unsafe {
            // If it were ignored, the command's status would be thrown away.
            signal(SIGCHLD, SigHandler::SigDfl)?;
            // Under `nohup` it stays ignored.
            if !matches!(signal(SIGHUP, SigHandler::SigIgn)?, SigHandler::SigIgn) {
                signal(SIGHUP, SigHandler::SigDfl)?;
                caught.add(SIGHUP);
            }
        }
        let original_mask = caught.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let descriptor = SignalFd::with_flags(&caught, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Self { descriptor, original_mask })
    }

    pub fn next(&self) -> Option<Received> {
        let info = self.descriptor.read_signal().ok()??;
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        let is_key = matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        Some(Received { signal, is_from_keyboard: is_key && info.ssi_code == libc::SI_KERNEL })
    }

    /// Gives signals their usual effect again, from the next one on.
    pub fn restore(self) {
        while self.next().is_some() {}
        let _ = self.original_mask.thread_set_mask();
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Received {
    pub fn asks_to_stop(self) -> bool {
        matches!(self.signal, Signal::SIGINT | Signal::SIGTERM | Signal::SIGHUP | Signal::SIGQUIT)
    }
}
