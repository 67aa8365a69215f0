//! The kernel's scheduler statistics: `/proc/PID/sched`, `/proc/schedstat`, and the log folders of
//! sched-scoreboard.

mod maps;
mod schedstat;
mod snapshots;
mod statistics;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use self::maps::{Maps, entry as map_entry};
pub(crate) use self::schedstat::Schedstat;
use self::snapshots::{Readings, Snapshots};
pub(crate) use self::statistics::Statistics;
pub use self::workload::workload_files;
use super::{Files, Format, Options};
use crate::build::Builder;
use crate::model::Owner;
use crate::source::{Head, Input};
use crate::table::Unit;
use crate::{Position, Result, WarningKind};

pub(super) const FORMAT: Format = Format::new(
    "scoreboard",
    "/proc/PID/sched, /proc/schedstat and sched-scoreboard folders",
    sniff,
    import,
)
.with_sets(claim);

/// The files that sched-scoreboard computes from its others. We compute the same, and so skip them.
const DERIVED: &str = "taskstat_fields.py report.csv report.json schedstat-summary topology-info migrations.csv \
    tasks-summary.log";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    ThreadsBefore,
    ThreadsAfter,
    /// Copies of `/proc/PID/sched` outside a log folder.
    Snapshots,
    Schedstat,
    Maps,
    QueueLengths,
    DomainNames,
    KernelConfig,
    Derived,
}

/// Goes by a file's name to find the log folder that it belongs to, and its role there.
fn place(input: &Input) -> Option<(&str, Role)> {
    let (above, folder) = input
        .folder()
        .rsplit_once('/')
        .unwrap_or(("", input.folder()));
    let role = match (folder, input.file_name()) {
        ("taskstat-before", _) => return Some((above, Role::ThreadsBefore)),
        ("taskstat-after", _) => return Some((above, Role::ThreadsAfter)),
        ("taskstat-workload" | "__pycache__", _) => return Some((above, Role::Derived)),
        (_, "schedstat-before" | "schedstat-after") => Role::Schedstat,
        (_, "pertask.bpftrace.output" | "sched-category.bpftrace.output") => Role::Maps,
        (_, "runqlen.csv") => Role::QueueLengths,
        (_, "domain_map.cfg") => Role::DomainNames,
        (_, name) if name.starts_with("config-") => Role::KernelConfig,
        (_, name) if DERIVED.split(' ').any(|derived| derived == name) => Role::Derived,
        _ => return None,
    };
    Some((input.folder(), role))
}

fn role_by_content(head: &Head) -> Option<Role> {
    let first = head.lines().next()?;
    if schedstat::begins(head.lines()) {
        Some(Role::Schedstat)
    } else if statistics::heading(first).is_some() {
        Some(Role::Snapshots)
    } else {
        head.lines()
            .take(3)
            .any(|line| queue_cpus(line).is_some())
            .then_some(Role::QueueLengths)
    }
}

fn sniff(head: &Head) -> bool {
    role_by_content(head).is_some()
}

/// A log folder is a set, and so are the snapshots of `/proc/schedstat` in one folder, whatever
/// their names. All other copies of `/proc/PID/sched` are one set, wherever they are.
fn claim(inputs: &[Input], _: &Options) -> Result<Vec<Vec<usize>>> {
    #[derive(Default)]
    struct Set {
        indices: Vec<usize>,
        has_data: bool,
    }
    let mut folders = BTreeMap::<&str, Set>::new();
    let mut snapshots = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let (folder, role) = match place(input) {
            Some(place) => place,
            None if input.first_bytes(8)? == b"version " && sniff(&input.head()?) => {
                (input.folder(), Role::Schedstat)
            }
            None => {
                if is_snapshot(input)? {
                    snapshots.push(index);
                }
                continue;
            }
        };
        let set = folders.entry(folder).or_default();
        set.indices.push(index);
        set.has_data |= !matches!(role, Role::DomainNames | Role::KernelConfig | Role::Derived);
    }
    Ok(folders
        .into_values()
        .filter(|set| set.has_data)
        .map(|set| set.indices)
        .chain([snapshots])
        .collect())
}

fn is_snapshot(input: &Input) -> Result<bool> {
    const MAX_HEADING_BYTES: u64 = 128;
    let start = input.first_bytes(MAX_HEADING_BYTES)?;
    let start = String::from_utf8_lossy(&start);
    Ok(start.lines().next().and_then(statistics::heading).is_some())
}

/// Reads the heading of `runqlen.csv`, `[   Timestamp],CPU  0,CPU  1,`, and returns its CPUs.
fn queue_cpus(line: &str) -> Option<Vec<u32>> {
    let cpus = line
        .strip_prefix('[')?
        .trim_start()
        .strip_prefix("Timestamp],")?
        .trim_end()
        .split_terminator(',');
    cpus.map(|cpu| cpu.strip_prefix("CPU")?.trim().parse().ok())
        .collect()
}

#[derive(Default)]
struct Folder {
    before: BTreeMap<i64, Statistics>,
    after: BTreeMap<i64, Statistics>,
    snapshots: Snapshots,
    /// The index of the file that is being read.
    file: usize,
    /// The thread whose lines are being read.
    tid: Option<i64>,
    schedstat: Schedstat,
    maps: Maps,
    queue_cpus: Vec<u32>,
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut folder = Folder::default();
    for (index, input) in files.inputs.iter().enumerate() {
        let role = match place(input) {
            Some((_, Role::Derived)) => continue,
            Some((_, role)) => role,
            None => role_by_content(&input.head()?).ok_or_else(|| {
                input.invalid(
                    Position::Whole,
                    "is neither /proc/PID/sched nor /proc/schedstat",
                )
            })?,
        };
        if let Some(release) = input.file_name().strip_prefix("config-") {
            trace
                .source()
                .facts
                .push(("kernel".to_owned(), release.to_owned()));
        }
        let mut lines = input.lines();
        folder.file = index;
        folder.tid = None;
        while let Some(line) = lines.next_line()? {
            if folder.read(role, line.text, trace).is_none() {
                trace.warnings().add_as(
                    WarningKind::Damaged,
                    input.name(),
                    line.position,
                    "skipped a line that could not be read",
                );
            }
        }
        lines.report_damage_or_cut(trace.warnings());
    }
    folder.report(trace);
    Ok(())
}

impl Folder {
    fn read(&mut self, role: Role, line: &str, trace: &mut Builder) -> Option<()> {
        match role {
            _ if line.trim().is_empty() => {}
            Role::ThreadsBefore | Role::ThreadsAfter => {
                let threads = if role == Role::ThreadsBefore {
                    &mut self.before
                } else {
                    &mut self.after
                };
                let Some((tid, thread)) = statistics::heading(line) else {
                    return threads.get_mut(&self.tid?)?.read(line).then_some(());
                };
                self.tid = Some(tid);
                // A thread that is dumped twice has a before and an after.
                if let Some(earlier) = threads.insert(tid, thread) {
                    self.before.entry(tid).or_insert(earlier);
                }
            }
            Role::Snapshots => {
                let Some((tid, thread)) = statistics::heading(line) else {
                    return self.snapshots.newest(self.tid?)?.read(line).then_some(());
                };
                self.tid = Some(tid);
                self.snapshots.add(tid, self.file, thread);
            }
            Role::Schedstat => self.schedstat.read(line)?,
            Role::Maps => self.maps.read(line).then_some(())?,
            Role::QueueLengths => self.read_queues(line, trace)?,
            Role::DomainNames => {
                let (level, name) = line.strip_prefix("domain")?.split_once(':')?;
                self.schedstat
                    .domain_names
                    .insert(level.parse().ok()?, name.trim().to_owned());
            }
            Role::KernelConfig => {
                if let Some(hz) = line.strip_prefix("CONFIG_HZ=") {
                    trace.source().facts.push(("hz".to_owned(), hz.to_owned()));
                }
            }
            Role::Derived => {}
        }
        Some(())
    }

    /// Reads a line of `runqlen.csv`. A row, such as `[   100234567],  1,  0,`, has a length for
    /// each CPU.
    fn read_queues(&mut self, line: &str, trace: &mut Builder) -> Option<()> {
        if let Some(cpus) = queue_cpus(line) {
            self.queue_cpus = cpus;
        } else if !line.starts_with("Attach") {
            let (ts_ns, lengths) = line.strip_prefix('[')?.split_once("],")?;
            let ts_ns = ts_ns.trim().parse().ok()?;
            let lengths = lengths
                .trim_end()
                .strip_suffix(',')?
                .split(',')
                .map(|length| length.trim().parse().ok());
            let lengths = lengths
                .collect::<Option<Vec<i64>>>()
                .filter(|all| all.len() == self.queue_cpus.len())?;
            for (&cpu, length) in self.queue_cpus.iter().zip(lengths) {
                let track = trace.counter_track(Owner::Cpu(cpu), "run queue length", Unit::Count);
                trace.counter(track, ts_ns, length);
            }
            trace.count_events(1);
        }
        Some(())
    }

    fn report(mut self, trace: &mut Builder) {
        let mut exits = self.maps.take_threads();
        if self.after.is_empty() && exits.is_empty() {
            self.after = std::mem::take(&mut self.before);
        }
        let mut threads = self.snapshots.into_readings();
        let has_before =
            !self.before.is_empty() || threads.iter().any(|thread| thread.before.is_some());
        let last_snapshots = threads.iter().filter_map(|thread| thread.after.as_ref());
        let notes = notes(
            has_before,
            self.after.values().chain(last_snapshots).collect(),
        );

        let tids: BTreeSet<i64> = self
            .before
            .keys()
            .chain(self.after.keys())
            .chain(exits.keys())
            .copied()
            .collect();
        for tid in tids {
            let before = self.before.remove(&tid);
            let after = self.after.remove(&tid);
            // An id can be both among the exits and in the second snapshot. It is the same thread
            // if that exited after the snapshot, or was a zombie in it. Then the snapshot is used.
            // Otherwise the id was reused, and there are two threads.
            let has_successor = |exit: &Statistics| {
                after.as_ref().is_none_or(|after| {
                    after.get("exec_start") > exit.get("exec_start")
                        && !(after.can_follow(exit) && after.name == exit.name)
                })
            };
            match exits.remove(&tid).filter(has_successor) {
                Some(exit) => {
                    let exit = Some(exit);
                    threads.push(Readings {
                        tid,
                        before,
                        after: exit,
                    });
                    threads.push(Readings {
                        tid,
                        before: None,
                        after,
                    });
                }
                None => threads.push(Readings { tid, before, after }),
            }
        }
        trace
            .source()
            .notes
            .extend(notes.into_iter().map(str::to_owned));
        for Readings { tid, before, after } in threads {
            report_thread(tid, before, after, trace);
        }
        self.schedstat.report(trace);
        self.maps.report(trace);
    }
}

fn notes(has_before: bool, last_snapshots: Vec<&Statistics>) -> Vec<&'static str> {
    let mut notes = Vec::new();
    if last_snapshots.is_empty() {
        return notes;
    }
    if !has_before {
        notes.push("There is no earlier snapshot, so these totals cover each thread's whole life.");
    }
    if last_snapshots
        .iter()
        .all(|thread| thread.get("wait_sum").is_none())
    {
        notes.push(
            "Waits and wakeups are missing: they need CONFIG_SCHEDSTATS, and `sysctl kernel.sched_schedstats=1`.",
        );
    }
    notes
}

fn report_thread(
    tid: i64,
    before: Option<Statistics>,
    after: Option<Statistics>,
    trace: &mut Builder,
) {
    if let (Some(first), Some(last)) = (&before, &after)
        && !last.can_follow(first)
    {
        // The id was reused, so these are two threads.
        report_thread(tid, before, None, trace);
        report_thread(tid, None, after, trace);
        return;
    }
    let readings = || after.iter().chain(&before);
    if readings().next().is_none() {
        return;
    }
    let task = trace.next_lifetime(tid);
    trace.task_mut(task).name = readings().find_map(|thread| thread.name.clone());
    if readings().any(|thread| thread.is_only_thread) {
        trace.set_pid(task, tid);
    }
    trace.count_events(readings().count() as u64);
    if let Some(after) = after {
        let change = match &before {
            Some(before) => after.since(before),
            None => after,
        };
        change.report_states(task, trace);
        change.report(task, false, trace);
    }
}
