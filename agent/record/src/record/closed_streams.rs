//! Lets the command start without the standard streams that the agent's caller had closed.
//!
//! Before `main` begins, Rust opens `/dev/null` in place of each closed stream. The command must not inherit those.

use std::sync::atomic::{AtomicBool, Ordering};

/// For stdin, stdout and stderr.
static WERE_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// The loader calls this before Rust's own start.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_CLOSED: extern "C" fn() = {
    extern "C" fn note_closed() {
        for (fd, was_closed) in (0..).zip(&WERE_CLOSED) {
            // SAFETY: the call takes no pointers, and changes nothing.
            let flags = unsafe { libc::fcntl(fd, libc::F_GETFD) };
            was_closed.store(flags == -1, Ordering::Relaxed);
        }
    }
    note_closed
};

/// For the forked process that becomes the command.
pub fn close_at_exec() {
    for (fd, was_closed) in (0..).zip(&WERE_CLOSED) {
        if was_closed.load(Ordering::Relaxed) {
            // SAFETY: the call takes no pointers.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}
