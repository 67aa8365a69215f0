//! The CPU time of the whole command, seen or not. What the polls did not see of it is reported as missed.
//!
//! When a parent waits for a child, the kernel adds the child's CPU time to the parent's total for its children. So the
//! time of a process that no poll ever found still shows up in an ancestor that one did.

use rustc_hash::FxHashMap;

use super::child::Ended;

#[derive(Default, Clone)]
pub struct CommandCpu {
    /// By process: its own time and that of the children that it has waited for, at the last poll.
    polled_ns: FxHashMap<u32, u64>,
    /// The same, of the processes that the recorder itself has waited for.
    reaped_ns: u64,
}

impl CommandCpu {
    pub fn update(&mut self, pid: u32, with_children_ns: u64) {
        self.polled_ns.insert(pid, with_children_ns);
    }

    /// The process has ended, and its time will be counted with its parent's.
    pub fn hand_to_parent(&mut self, pid: u32) {
        self.polled_ns.remove(&pid);
    }

    /// The recorder has waited for the process, and so has its exact time.
    pub fn add_reaped(&mut self, pid: u32, ended: &Ended) {
        self.polled_ns.remove(&pid);
        self.reaped_ns += ended.cpu_ns;
    }

    pub fn total_ns(&self) -> u64 {
        self.reaped_ns + self.polled_ns.values().sum::<u64>()
    }
}
