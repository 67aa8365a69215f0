//! Puts off the signals that end the agent, for the short time in which its files are half in place.

#[cfg(unix)]
use std::sync::atomic::{AtomicI32, Ordering};

#[cfg(unix)]
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

/// The number of a signal that arrived while signals were held, or 0.
#[cfg(unix)]
static PENDING: AtomicI32 = AtomicI32::new(0);

/// While this lives, SIGINT, SIGTERM, SIGHUP and SIGQUIT wait. One that arrived has its usual effect when this is
/// dropped. Holds may nest.
///
/// It uses a handler rather than a signal mask, since a mask covers only the calling thread.
pub struct HeldSignals {
    #[cfg(unix)]
    earlier_actions: Vec<(Signal, SigAction)>,
}

#[cfg(unix)]
impl HeldSignals {
    pub fn hold() -> Self {
        extern "C" fn remember(signal: std::ffi::c_int) {
            PENDING.store(signal, Ordering::SeqCst);
        }

        let action = SigAction::new(
            SigHandler::Handler(remember),
            SaFlags::SA_RESTART,
            SigSet::empty(),
        );
        let mut earlier_actions = Vec::new();
        for signal in [
            Signal::SIGINT,
            Signal::SIGTERM,
            Signal::SIGHUP,
            Signal::SIGQUIT,
        ] {
            // SAFETY: the handler only stores to an atomic.
            if let Ok(earlier) = unsafe { sigaction(signal, &action) } {
                earlier_actions.push((signal, earlier));
            }
        }
        Self { earlier_actions }
    }
}

#[cfg(unix)]
impl Drop for HeldSignals {
    fn drop(&mut self) {
        for (signal, earlier) in &self.earlier_actions {
            // SAFETY: this is the action that was in place before.
            let _ = unsafe { sigaction(*signal, earlier) };
        }
        if let Ok(signal) = Signal::try_from(PENDING.swap(0, Ordering::SeqCst)) {
            let _ = raise(signal);
        }
    }
}

#[cfg(not(unix))]
impl HeldSignals {
    pub fn hold() -> Self {
        Self {}
    }
}
