//! The words for findings that the kernel's events explain.

use super::{counted, name_of, optional, parts};
use crate::analysis::why::finding::{Facts, Finding, Kind, Part};
use crate::analysis::why::kernel::facts::{CallCount, Command, KernelFacts, NamedCall, Rival};
use crate::model::{Catalog, TaskId, TrackKind};
use crate::table::{format_bytes, format_count};
use crate::time::format_duration;

/// A task that sleeps this many times may be polling.
const POLLING_SLEEPS: i64 = 10;

impl Finding {
    pub(super) fn about_kernel(&self, facts: &KernelFacts, catalog: &Catalog) -> String {
        let who = self.subject(catalog);
        let cost = format_duration(self.cost_ns);
        match facts {
            KernelFacts::Ran {
                functions, command, ..
            } => self.ran(&who, functions, command.as_ref()),
            KernelFacts::WaitedForCpu { rival, .. } => {
                let rival = optional(rival.zip(self.task), |(rival, waiter)| {
                    format!(" In the longest wait, {}.", rival.words(catalog, waiter))
                });
                format!("{who} waited {cost} for a CPU.{rival}")
            }
            KernelFacts::MadeCalls { busiest, .. } => {
                let calls: Vec<_> = busiest.iter().map(CallCount::words).collect();
                let calls = calls.join("; ");
                format!("{who} spent {cost} making system calls: {calls}.")
            }
            KernelFacts::Waited {
                calls,
                longest_call,
                ..
            } => self.waited(catalog, *calls, longest_call.as_ref()),
            KernelFacts::ForkStorm { processes } => format!(
                "{who} spent {cost} starting and ending {processes} short-lived processes, one after another."
            ),
            KernelFacts::Throttled => {
                format!("The cgroup's CPU quota held the command back for {cost}.")
            }
            KernelFacts::Stall {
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
        }
    }

    /// The finding's task, and how many of other names share its cost.
    fn subject(&self, catalog: &Catalog) -> String {
        let name = self.name(catalog);
        let Facts::Kernel(facts) = &self.facts else {
            return name;
        };
        match *facts {
            KernelFacts::Ran { other_tasks, .. }
            | KernelFacts::WaitedForCpu { other_tasks, .. }
            | KernelFacts::MadeCalls { other_tasks, .. }
            | KernelFacts::Waited { other_tasks, .. }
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

impl Rival {
    pub(super) fn words(self, catalog: &Catalog, waiter: TaskId) -> String {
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
    pub(super) fn words(&self) -> String {
        match &self.object {
            Some(object) => format!("{} on {object}", self.name),
            None => self.name.clone(),
        }
    }
}

impl CallCount {
    pub(super) fn words(&self) -> String {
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
