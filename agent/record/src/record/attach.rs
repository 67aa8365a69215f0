//! Finds the threads of running processes, which go on starting others while the recorder attaches.
//!
//! A new thread inherits the events of its creator. So one that starts before its creator has them must be given its own.

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashSet;
use tracewell::WarningKind;
use tracewell::import::journal::Record;

use super::log::Log;
use super::options::Options;
use super::sources::Sources;
use super::{now_ns, procfs};

/// Each round leaves out only the latecomers' own latecomers.
const ROUNDS_OF_ATTACHING: usize = 8;
/// A thread inherits its events, is listed in `/proc` and has its start reported, in that order and within this time.
const TIME_TO_START_NS: i64 = 10_000_000;
const ESCAPED: &str = "some threads started and ended too fast to be attached to, so all that descend from them are missing; \
    attach again, or record the program from its start";

/// Process and thread ids. `held` is the command, if that is what is recorded.
pub fn threads_to_record(options: &Options, held: Option<u32>) -> Result<Vec<(u32, u32)>> {
    let mut pids = if options.is_whole_system {
        procfs::processes()
    } else {
        Vec::new()
    };
    for &pid in &options.pids {
        let (pid, _) = procfs::family(pid).with_context(|| format!("there is no process {pid}"))?;
        ensure!(
            pid != std::process::id(),
            "the recorder cannot record itself"
        );
        pids.push(pid);
    }
    let mut processes = Vec::new();
    while let Some(pid) = pids.pop() {
        processes.push(pid);
        if !options.is_whole_system {
            let children = procfs::threads(pid)
                .into_iter()
                .flat_map(|tid| procfs::children(pid, tid));
            pids.extend(children.filter(|&child| child != std::process::id()));
        }
    }
    // Looking for children is slow, so the threads are listed afresh.
    let mut threads: Vec<_> = held.map(|pid| (pid, pid)).into_iter().collect();
    for pid in processes {
        threads.extend(procfs::threads(pid).into_iter().map(|tid| (pid, tid)));
    }
    // Parents come first, unless ids have wrapped.
    threads.sort_unstable_by_key(|&(pid, tid)| (pid, tid != pid, tid));
    threads.dedup();
    Ok(threads)
}

/// The threads that are there now and not among `known`.
fn threads_besides(known: &FxHashSet<(u32, u32)>, options: &Options) -> Vec<(u32, u32)> {
    // It fails if a process has ended meanwhile.
    let mut threads = threads_to_record(options, None).unwrap_or_default();
    threads.retain(|thread| !known.contains(thread));
    threads
}

pub fn add_latecomers(
    options: &Options,
    sources: &mut Sources,
    threads: &mut Vec<(u32, u32)>,
) -> Result<()> {
    for _ in 0..ROUNDS_OF_ATTACHING {
        std::thread::sleep(std::time::Duration::from_nanos(TIME_TO_START_NS as u64));
        let latecomers = threads_besides(&threads.iter().copied().collect(), options);
        if latecomers.is_empty() {
            break;
        }
        sources
            .add_threads(&latecomers)
            .context("could not watch the tasks")?;
        threads.extend(latecomers);
    }
    Ok(())
}

/// Threads that each start the next and end at once can outrun every round of attaching. So soon after the start, the
/// recorder checks that it was told of the threads that are new.
pub struct EscapeCheck {
    at_start: FxHashSet<(u32, u32)>,
    /// The new threads, once they have been listed.
    suspects: Option<Vec<(u32, u32)>>,
    due_ns: i64,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Pending,
    AllReported,
    SomeEscaped,
}

impl EscapeCheck {
    pub fn start(options: &Options, log: &mut Log) -> Self {
        log.started_threads = Some(FxHashSet::default());
        Self::after(threads_besides(&FxHashSet::default(), options))
    }

    fn after(at_start: Vec<(u32, u32)>) -> Self {
        Self {
            at_start: at_start.into_iter().collect(),
            suspects: None,
            due_ns: now_ns() + TIME_TO_START_NS,
        }
    }

    /// `drained_ns` is the time up to which the log is complete. Returns true once the check is over.
    pub fn advance(&mut self, options: &Options, drained_ns: i64, log: &mut Log) -> bool {
        let reported = log.started_threads.get_or_insert_default();
        match self.judge(drained_ns, reported, |known| {
            threads_besides(known, options)
        }) {
            Verdict::Pending => return false,
            Verdict::AllReported => {}
            Verdict::SomeEscaped => {
                log.add_now(&Record::Warning(WarningKind::NotRecorded, ESCAPED));
            }
        }
        log.started_threads = None;
        true
    }

    fn judge(
        &mut self,
        drained_ns: i64,
        reported: &FxHashSet<u32>,
        list_others: impl Fn(&FxHashSet<(u32, u32)>) -> Vec<(u32, u32)>,
    ) -> Verdict {
        if drained_ns < self.due_ns {
            return Verdict::Pending;
        }
        match &self.suspects {
            None => {
                self.suspects = Some(list_others(&self.at_start));
                self.due_ns = now_ns() + 5 * TIME_TO_START_NS;
                Verdict::Pending
            }
            Some(suspects) if suspects.iter().all(|(_, tid)| reported.contains(tid)) => {
                Verdict::AllReported
            }
            Some(_) => Verdict::SomeEscaped,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_thread_has_escaped_if_its_start_is_not_reported_in_time() {
        for (reported, expected) in [(2, Verdict::AllReported), (3, Verdict::SomeEscaped)] {
            let mut check = EscapeCheck::after(vec![(1, 1)]);
            let list = |_: &_| vec![(1, 2)];
            let nothing = FxHashSet::default();

            assert_eq!(check.judge(i64::MAX, &nothing, list), Verdict::Pending);
            assert_eq!(check.judge(0, &nothing, list), Verdict::Pending);
            let reported = FxHashSet::from_iter([reported]);
            assert_eq!(check.judge(i64::MAX, &reported, list), expected);
        }
    }
}
