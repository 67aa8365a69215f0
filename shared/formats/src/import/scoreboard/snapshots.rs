//! The copies of `/proc/PID/sched` that are not sorted into a log folder's before and after.

use std::collections::{BTreeMap, BTreeSet};

use super::Statistics;

/// For each thread id, its snapshots, each with the index of its file.
#[derive(Default)]
pub(super) struct Snapshots(BTreeMap<i64, Vec<(usize, Statistics)>>);

/// The two ends of what is known of one thread.
pub(super) struct Readings {
    pub tid: i64,
    pub before: Option<Statistics>,
    pub after: Option<Statistics>,
}

impl Snapshots {
    pub fn add(&mut self, tid: i64, file: usize, thread: Statistics) {
        self.0.entry(tid).or_default().push((file, thread));
    }

    pub fn newest(&mut self, tid: i64) -> Option<&mut Statistics> {
        Some(&mut self.0.get_mut(&tid)?.last_mut()?.1)
    }

    /// Gives each thread's first and last snapshot.
    ///
    /// Files may come in any order, so the snapshots are ordered by when their thread last ran. A thread that appears
    /// once has exited, and has no last snapshot, if it is in a file of first ones or had stopped running by their time.
    pub fn into_readings(mut self) -> Vec<Readings> {
        let mut earlier_files = BTreeSet::new();
        let mut start_ns = None;
        for snapshots in self.0.values_mut() {
            snapshots.sort_by_key(|(_, thread)| thread.get("exec_start"));
            if let [(first_file, first), .., (last_file, last)] = &snapshots[..]
                && first.get("exec_start") < last.get("exec_start")
            {
                start_ns = start_ns.max(first.get("exec_start"));
                if first_file != last_file {
                    earlier_files.insert(*first_file);
                }
            }
        }
        let is_early = |file: &usize, thread: &Statistics| {
            earlier_files.contains(file) || thread.get("exec_start") < start_ns
        };

        let mut readings = Vec::new();
        for (tid, snapshots) in self.0 {
            // A count that goes down means that the id has gone to another thread.
            let mut threads = snapshots
                .chunk_by(|(_, earlier), (_, later)| later.can_follow(earlier))
                .peekable();
            while let Some(thread) = threads.next() {
                let (before, after) = match thread {
                    [(_, first), .., (_, last)] => (Some(first), Some(last)),
                    [(file, only)] if is_early(file, only) || threads.peek().is_some() => {
                        (Some(only), None)
                    }
                    _ => (None, thread.first().map(|(_, only)| only)),
                };
                readings.push(Readings {
                    tid,
                    before: before.cloned(),
                    after: after.cloned(),
                });
            }
        }
        readings
    }
}
