//! Puts findings, notes and the details of segments into words. Nothing here reads a row or decides what is true.

use super::detail::Detail;
use super::finding::{CallCount, Command, Facts, Finding, Kind, NamedCall, Note, Part, Rival};
use super::segment::Inference;
use crate::model::{Catalog, TaskId, TrackKind};
use crate::table::{format_bytes, format_count};
use crate::time::format_duration;

/// A task that sleeps this many times may be polling.
const POLLING_SLEEPS: i64 = 10;
/// The name of a GPU kernel may have thousands of characters.
const MAX_NAME_CHARS: usize = 100;

pub(super) fn name_of(catalog: &Catalog, task: TaskId) -> String {
    let task = catalog.task(task);
    if let Some(name) = task.and_then(|task| task.name.clone()) {
        return name;
    }
    match task.and_then(|task| task.tid) {
        Some(tid) => format!("thread {tid}"),
        None => "a task".to_owned(),
    }
}

fn counted(count: i64, thing: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {thing}{plural}", format_count(count))
}

fn quoted(name: &str) -> String {
    match name.char_indices().nth(MAX_NAME_CHARS) {
        Some((cut, _)) => format!("\"{}…\"", &name[..cut]),
        None => format!("\"{name}\""),
    }
}

/// The words for a value, or nothing if there is no value.
fn optional<T>(value: Option<T>, words: impl FnOnce(T) -> String) -> String {
    value.map(words).unwrap_or_default()
}

impl Finding {
    pub fn sentence(&self, catalog: &Catalog) -> String {
        let who = self.subject(catalog);
        let cost = format_duration(self.cost_ns);
        match &self.facts {
            Facts::Ran {
                functions, command, ..
            } => self.ran(&who, functions, command.as_ref()),
            Facts::WaitedForCpu { rival, .. } => {
                let rival = optional(rival.zip(self.task), |(rival, waiter)| {
                    format!(" In the longest wait, {}.", rival.words(catalog, waiter))
                });
                format!("{who} waited {cost} for a CPU.{rival}")
            }
            Facts::MadeCalls { busiest, .. } => {
                let calls: Vec<_> = busiest.iter().map(CallCount::words).collect();
                let calls = calls.join("; ");
                format!("{who} spent {cost} making system calls: {calls}.")
            }
            Facts::Waited {
                calls,
                longest_call,
                ..
            } => self.waited(catalog, *calls, longest_call.as_ref()),
            Facts::ForkStorm { processes } => format!(
                "{who} spent {cost} starting and ending {processes} short-lived processes, one after another."
            ),
            Facts::Throttled => format!("The cgroup's CPU quota held the command back for {cost}."),
            Facts::Stall {
                waiter,
                object,
                holder,
                count,
                total_ns,
            } => {
                let waiter = name_of(catalog, *waiter);
                let awaited = stalled_on(self.kind);
                let object = optional(object.as_ref(), |object| format!(" ({object})"));
                let holder = optional(*holder, |_| format!(", mostly held by {who}"));
                let others = other_stalls(*count, *total_ns);
                format!("{waiter} waited {cost} for {awaited}{object}{holder}{others}.")
            }
            Facts::Outlier {
                name,
                count,
                median_ns,
                longest_ns,
            } => format!(
                "One {name} took {}, where the median of {} is {}.",
                format_duration(*longest_ns),
                format_count(*count),
                format_duration(*median_ns)
            ),
            Facts::InSlice { name } => format!(
                "{who} spent {cost} of the path in {} (self time).",
                quoted(name)
            ),
            Facts::InSmallSlices {
                names,
                largest,
                largest_ns,
            } => format!(
                "{who} spent {cost} of the path in slices of {} that are not listed by themselves; the largest is {}, with {}.",
                counted(*names, "name"),
                quoted(largest),
                format_duration(*largest_ns)
            ),
            Facts::AwaitedFlows {
                name,
                count,
                sender,
            } => {
                let name = quoted(name);
                let sender = name_of(catalog, *sender);
                let flows = match count {
                    1 => format!("the flow {name} from {sender}"),
                    _ => format!(
                        "{} {name} (the slowest from {sender})",
                        counted(*count, "flow")
                    ),
                };
                format!(
                    "{cost} of the path passed between the sending of {flows} and the work that followed on {who}. The trace does not show why."
                )
            }
        }
    }

    /// The name of the finding's task.
    fn name(&self, catalog: &Catalog) -> String {
        optional(self.task, |task| name_of(catalog, task))
    }

    /// The finding's task, and how many of other names share its cost.
    fn subject(&self, catalog: &Catalog) -> String {
        let name = self.name(catalog);
        match self.facts {
            Facts::Ran { other_tasks, .. }
            | Facts::WaitedForCpu { other_tasks, .. }
            | Facts::MadeCalls { other_tasks, .. }
            | Facts::Waited { other_tasks, .. }
                if other_tasks > 0 =>
            {
                format!("{name} and {}", counted(other_tasks, "other task"))
            }
            _ => name,
        }
    }

    fn ran(&self, who: &str, functions: &[Part], command: Option<&Command>) -> String {
        let cost = format_duration(self.cost_ns);
        let how = match self.kind {
            Kind::Serial => "ran alone, with nothing else ready to run,",
            _ => "ran on a CPU",
        };
        let hottest = optional(parts(functions), |names| format!(", mostly in {names}"));
        let which = optional(command, |Command { text, cost_ns }| match cost_ns {
            Some(cost_ns) => format!(" ({} of it: {text})", format_duration(*cost_ns)),
            None => format!(" ({text})"),
        });
        format!("{who} {how} for {cost}{hottest}{which}.")
    }

    fn waited(&self, catalog: &Catalog, calls: i64, longest_call: Option<&NamedCall>) -> String {
        let who = self.subject(catalog);
        let cost = format_duration(self.cost_ns);
        let longest_call = longest_call.map(NamedCall::words);
        let place = match &longest_call {
            Some(call) if calls > 1 => {
                format!(" in {}; the longest is {call}", counted(calls, "call"))
            }
            Some(call) => format!(" in {call}"),
            None => String::new(),
        };
        match self.kind {
            Kind::Sleep if calls >= POLLING_SLEEPS => format!(
                "{who} slept for {cost}, in {} of about {}: it may be polling.",
                counted(calls, "sleep"),
                format_duration(self.cost_ns / calls)
            ),
            Kind::Sleep => format!("{who} slept for {cost}{place}."),
            Kind::Io => format!("{who} waited {cost} for the disk{place}."),
            Kind::Memory => format!("{who} waited {cost} for pages to be read in (major faults)."),
            Kind::Lock => {
                let holder = self.name(catalog);
                let call = optional(longest_call, |call| format!(": {call}"));
                format!("Tasks waited {cost} for a lock, mostly while {holder} held it{call}.")
            }
            Kind::Child => {
                format!("{who} waited {cost} for a child that the trace does not show at work.")
            }
            _ if catalog.records(TrackKind::Wakeups) => {
                format!("{who} waited {cost} for something outside the trace{place}.")
            }
            _ => format!("{who} waited {cost} for another task or machine{place}."),
        }
    }
}

fn stalled_on(kind: Kind) -> &'static str {
    match kind {
        Kind::Runqueue => "a CPU",
        Kind::Io => "the disk",
        Kind::Memory => "a page to be read in",
        _ => "a lock",
    }
}

fn other_stalls(count: i64, total_ns: i64) -> String {
    if count <= 1 {
        return String::new();
    }
    format!(
        ": the longest of {} such stalls, which add up to {}",
        format_count(count),
        format_duration(total_ns)
    )
}

fn parts(parts: &[Part]) -> Option<String> {
    if parts.is_empty() {
        return None;
    }
    let words = |part: &Part| format!("{} ({}%)", part.name, part.percent);
    Some(parts.iter().map(words).collect::<Vec<_>>().join(" and "))
}

impl Rival {
    fn words(self, catalog: &Catalog, waiter: TaskId) -> String {
        let cpu = self.cpu;
        match self.task.map(|rival| name_of(catalog, rival)) {
            Some(name) if name == name_of(catalog, waiter) => {
                format!("another {name} had CPU {cpu}")
            }
            Some(name) => format!("{name} had CPU {cpu}"),
            None => format!("a task outside the recording had CPU {cpu}"),
        }
    }
}

impl NamedCall {
    fn words(&self) -> String {
        match &self.object {
            Some(object) => format!("{} on {object}", self.name),
            None => self.name.clone(),
        }
    }
}

impl CallCount {
    fn words(&self) -> String {
        let remark = if self.errors * 2 > self.calls {
            format!(", of which {} fail", format_count(self.errors))
        } else {
            optional(self.bytes_each, |bytes| {
                format!(" of {} each", format_bytes(bytes))
            })
        };
        format!("{} {}{remark}", format_count(self.calls), self.name)
    }
}

impl Note {
    pub fn sentence(&self, catalog: &Catalog) -> String {
        match *self {
            Self::UnknownWaits {
                total_ns,
                task,
                task_ns,
            } => {
                let total = format_duration(total_ns);
                let name = catalog.task(task).and_then(|task| task.name.as_ref());
                let most = optional(name, |name| {
                    format!(" ({} in {name})", format_duration(task_ns))
                });
                format!("{total} of the path is waiting whose cause the trace does not show{most}.")
            }
            Self::OutsideSlices {
                total_ns,
                task,
                task_ns,
            } => format!(
                "{} of the path lies outside finished slices, with no flow to explain it ({} on {}).",
                format_duration(total_ns),
                format_duration(task_ns),
                name_of(catalog, task)
            ),
            Self::InferredSteps { count } => format!(
                "At {} between threads, the path infers that a flow ended a wait. The detail column of --path says where and why.",
                counted(count, "step")
            ),
            Self::Stolen { total_ns } => format!(
                "A hypervisor took {} from this machine's CPUs meanwhile, which counts as running.",
                format_duration(total_ns)
            ),
            Self::FollowsFlows { task } => format!(
                "The path follows flows back from {}; choose another end with --slice or --task. Time in a slice may be running or waiting.",
                name_of(catalog, task)
            ),
            Self::NothingStandsOut => "Nothing stands out.".into(),
            Self::NoTimes => "This trace has no times, so nothing can be said of where they went.".into(),
            Self::NoCallDurations => "The calls of this trace have no durations, so waiting cannot be told from running. Give strace -T.".into(),
            Self::OnlySlices => "This trace has no scheduling events and no system calls, so it has no critical path; only slices were examined.".into(),
            Self::NoCommandEnds => "No command ends in this trace, so there is no path to walk back; the worst stalls are ranked. Name a thread with --task.".into(),
            Self::NoSliceEnds => "No thread that sends or receives flows has a slice here, so there is no path to walk back. Name a thread with --task.".into(),
            Self::NoScheduling => "This trace has no scheduling events: the path comes from forks, exits and calls, and waiting for a CPU counts as running.".into(),
            Self::NoWakeups => "This trace has no wakeups: the path comes from forks, exits and CPU time. Record as root to follow locks and pipes.".into(),
        }
    }
}

/// The `detail` of a segment of `task`.
pub(super) fn detail(
    catalog: &Catalog,
    task: TaskId,
    detail: Option<Detail>,
    inference: Option<Inference>,
) -> Option<String> {
    let words = match detail {
        Some(Detail::Largest(largest)) => parts(&largest),
        Some(Detail::Rival(rival)) => Some(rival.words(catalog, task)),
        Some(Detail::Call(call)) => Some(call.words()),
        Some(Detail::Flow { name, sender }) => {
            Some(format!("{name} from {}", name_of(catalog, sender)))
        }
        None => None,
    };
    let assumption = match inference {
        Some(Inference::WaitInSlice) => "the next slice is taken to have waited for the flow",
        Some(Inference::SlowFlow) => {
            "the flow left long before, so something else may have ended the wait"
        }
        Some(Inference::SentAtSliceEnd) => {
            "the flow is taken to have left as late as its slice allows"
        }
        // A note says this of the whole trace.
        Some(Inference::ChildExit | Inference::EndedByOther) | None => return words,
    };
    let words = optional(words, |words| format!("{words}; "));
    Some(format!("{words}inferred: {assumption}"))
}
