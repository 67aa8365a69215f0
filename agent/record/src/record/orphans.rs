//! Finds the command's orphans for the `procfs` back end.
//!
//! Polling finds a process through its parent. In `(job &)` or a daemon's start, the parent is gone before any poll, and
//! the process would go to `init` unseen. So the recorder asks the kernel to hand such processes to it, as
//! `systemd --user` does on a desktop, and reaps them as `init` would.

use nix::sys::prctl::set_child_subreaper;

use super::child::Ended;
use super::{helper, procfs};

pub struct Orphans {
    /// The recorder's children from before: the command, and any that it inherited from a shell's `exec`.
    others: Vec<u32>,
}

impl Orphans {
    pub fn adopt() -> Option<Self> {
        set_child_subreaper(true).ok()?;
        Some(Self {
            others: own_children(),
        })
    }

    pub fn list(&self) -> Vec<u32> {
        let mut orphans = own_children();
        orphans.retain(|pid| !self.others.contains(pid) && !helper::is_helper(*pid));
        orphans
    }
}

/// The agent may live on, to show the recording. A daemon that ends meanwhile must not stay a zombie.
impl Drop for Orphans {
    fn drop(&mut self) {
        let _ = set_child_subreaper(false);
        let orphans = self.list();
        for pid in orphans {
            let _ = std::thread::Builder::new().spawn(move || Ended::wait_for(pid, 0));
        }
    }
}

fn own_children() -> Vec<u32> {
    let recorder = std::process::id();
    procfs::children(recorder, recorder)
}
