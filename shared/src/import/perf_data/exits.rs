//! Says when a process has been gone for so long that no more of its samples will come.
//!
//! A process lasts until its last thread ends, and is still sampled while the kernel tears it down.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

/// A process is forgotten once this many others have ended after it.
const ENDED_PROCESSES_KEPT: usize = 4096;

#[derive(Default)]
pub(super) struct Exits {
    /// The living threads of each process whose fork was recorded. Other processes are never forgotten.
    threads: FxHashMap<u32, u32>,
    /// Oldest first.
    ended: VecDeque<u32>,
    /// How often each pid stands in `ended`, which is more than once where it has been reused.
    times_ended: FxHashMap<u32, u32>,
}

impl Exits {
    pub fn process_started(&mut self, pid: u32) {
        self.threads.insert(pid, 1);
    }

    pub fn thread_started(&mut self, pid: u32) {
        if let Some(threads) = self.threads.get_mut(&pid) {
            *threads = threads.saturating_add(1);
        }
    }

    /// Gives a process that can now be forgotten, if there is one.
    pub fn thread_ended(&mut self, pid: u32) -> Option<u32> {
        let threads = self.threads.get_mut(&pid)?;
        *threads = threads.checked_sub(1)?;
        if *threads > 0 {
            return None;
        }
        self.ended.push_back(pid);
        *self.times_ended.entry(pid).or_default() += 1;
        if self.ended.len() <= ENDED_PROCESSES_KEPT {
            return None;
        }

        let oldest = self.ended.pop_front()?;
        let times_ended = self.times_ended.remove(&oldest)?;
        if times_ended > 1 {
            self.times_ended.insert(oldest, times_ended - 1);
            return None;
        }
        if self.threads.get(&oldest) != Some(&0) {
            return None;
        }
        self.threads.remove(&oldest);
        Some(oldest)
    }

    /// The lost records may have started threads, so no count can be trusted.
    pub fn records_were_lost(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs enough short processes to push out all that had ended before, and gives those of them that were forgotten.
    fn forgotten(exits: &mut Exits) -> Vec<u32> {
        let others = (100..).take(ENDED_PROCESSES_KEPT);
        let all = others.filter_map(|pid| {
            exits.process_started(pid);
            exits.thread_ended(pid)
        });
        all.filter(|&pid| pid < 100).collect()
    }

    #[test]
    fn a_process_is_kept_while_it_has_a_thread_or_its_id_has_a_new_owner() {
        let mut exits = Exits::default();
        for pid in 1..=3 {
            exits.process_started(pid);
        }
        exits.thread_started(2);
        for pid in 1..=4 {
            exits.thread_ended(pid);
        }
        exits.process_started(3);

        assert_eq!(forgotten(&mut exits), [1]);
        exits.thread_ended(2);
        assert_eq!(forgotten(&mut exits), [2]);
    }

    #[test]
    fn a_process_that_may_have_started_a_thread_unseen_is_kept() {
        let mut exits = Exits::default();
        exits.process_started(1);
        exits.records_were_lost();
        exits.thread_ended(1);

        assert_eq!(forgotten(&mut exits), [0; 0]);
    }
}
