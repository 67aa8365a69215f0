//! One counted run of a command, or one stretch of a running process.

use std::collections::BTreeSet;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use super::Plan;
use super::counters::{Counters, ManyDescriptors, Outcome, Reading, Scope};
use super::regions::{Call, Tracer};
use crate::events::Unavailable;
use crate::record::child::{Child, Program};
use crate::record::signals::{Exit, Signals};
use crate::record::{Descendants, now_ns, procfs};

const POLL_MS: u8 = 20;
const MOST_ATTEMPTS_TO_ATTACH: u32 = 10;
/// Starting the command takes a little CPU time before the counters begin.
const LEAST_SHORTFALL_NS: u64 = 10_000_000;
const LATECOMERS: &str = "threads kept starting while the agent attached, so these counts may lack some, with all that those start";
const LEFT_RUNNING: &str =
    "the command left tasks running; what they do from now on is not counted";
const HIDDEN: &str = "the kernel stops counting a setuid program as it starts, so these counts lack its work; run this as its owner";

pub struct Target {
    /// If there is a process too, the command only says for how long to count.
    pub program: Option<Program>,
    pub pid: Option<u32>,
    pub duration_ns: Option<i64>,
}

/// The counts of the whole run, or of all calls of one region.
#[derive(Clone)]
pub struct Totals {
    pub readings: Vec<Outcome>,
    pub elapsed_ns: i64,
    pub calls: Option<u64>,
}

pub struct Run {
    /// The totals of each region, or `None` for one that was not found. Without regions, there is one
    /// entry for the whole run.
    pub totals: Vec<Option<Totals>>,
    pub warnings: Vec<String>,
    pub exit: Exit,
    pub was_interrupted: bool,
}

pub fn run(
    plan: &Plan,
    target: &Target,
    signals: &mut Signals,
    mut visit: impl FnMut(Call),
) -> Result<Run> {
    let child = target
        .program
        .as_ref()
        .map(|program| Child::hold(program, &signals.inherited, false))
        .transpose()?;
    let pid = process_to_count(target, child.as_ref())?;
    let is_running = target.pid.is_some();
    let tracer = if plan.regions.is_empty() {
        None
    } else {
        Some(Tracer::attach(plan, pid, is_running)?)
    };
    let _limit = ManyDescriptors::allow();
    let mut counters = Vec::new();
    let mut warnings = Vec::new();
    if tracer.is_none() && is_running {
        counters = attach(plan, pid, &mut warnings);
    } else if tracer.is_none() {
        counters.push(Counters::open(
            &plan.groups,
            pid.cast_signed(),
            Scope::Command,
        ));
    }
    let descendants = (!is_running).then(|| Descendants::follow(pid)).flatten();
    let before_start: Vec<_> = counters.iter_mut().map(Counters::read).collect();

    let start_ns = now_ns();
    let Ending {
        exit,
        was_interrupted,
        cpu_ns,
    } = wait(child, target, signals)?;
    if descendants.is_some_and(|tasks| tasks.is_any_running()) {
        warnings.push(LEFT_RUNNING.to_owned());
    }
    let readings = plan
        .events()
        .map(|event| event.builders().map(|_| Reading::default()))
        .collect();
    let elapsed_ns = now_ns() - start_ns;
    let mut sum = Totals {
        readings,
        elapsed_ns: 0,
        calls: Some(0),
    };
    let Some(tracer) = tracer else {
        for (thread, before_start) in counters.iter_mut().zip(before_start) {
            let readings = thread.read().into_iter().zip(before_start);
            let during = readings.map(|(end, start)| Ok(end?.since(start?)));
            sum.add(&during.collect::<Vec<_>>());
        }
        let is_hidden = !is_running && target.program.as_ref().is_some_and(Program::changes_user);
        let shortfall = match cpu_ns {
            Some(cpu_ns) if !is_running => sum.shortfall(cpu_ns),
            _ => None,
        };
        if is_hidden {
            warnings.push(HIDDEN.to_owned());
        } else {
            warnings.extend(shortfall);
        }
        let totals = vec![Some(Totals {
            elapsed_ns,
            calls: None,
            ..sum
        })];
        return Ok(Run {
            totals,
            warnings,
            exit,
            was_interrupted,
        });
    };
    let mut totals = vec![sum; plan.regions.len()];
    let findings = tracer.finish(|call| {
        let sum = &mut totals[call.region];
        sum.add(&call.readings);
        sum.elapsed_ns += call.end_ns - call.start_ns;
        sum.calls = sum.calls.map(|calls| calls + 1);
        visit(call);
    })?;
    let totals = totals
        .into_iter()
        .zip(findings.found)
        .map(|(totals, found)| found.then_some(totals))
        .collect();
    warnings.extend(findings.warnings);
    Ok(Run {
        totals,
        warnings,
        exit,
        was_interrupted,
    })
}

fn process_to_count(target: &Target, child: Option<&Child>) -> Result<u32> {
    let Some(id) = target.pid else {
        return Ok(child.context("name a command, or a process with -p")?.pid());
    };
    let (pid, _) = procfs::family(id).with_context(|| format!("there is no process {id}"))?;
    Ok(pid)
}

/// Opens counters on every thread of a running process.
///
/// Nothing says whether a thread that started meanwhile has inherited counters from its creator. With counters of its
/// own it might count twice, and without them not at all. So the whole is done again until no thread has started.
fn attach(plan: &Plan, pid: u32, warnings: &mut Vec<String>) -> Vec<Counters> {
    let mut attempts = 1;
    loop {
        // The newest threads are the likeliest to end soon, or to start others.
        let tids: BTreeSet<u32> = procfs::threads(pid).into_iter().collect();
        let open = |tid: &u32| Counters::open(&plan.groups, tid.cast_signed(), Scope::Running);
        let counters = tids.iter().rev().map(open).collect();
        if procfs::threads(pid).iter().all(|tid| tids.contains(tid)) {
            return counters;
        } else if attempts == MOST_ATTEMPTS_TO_ATTACH {
            warnings.push(LATECOMERS.to_owned());
            return counters;
        }
        attempts += 1;
    }
}

impl Totals {
    /// Returns a warning if the counters missed much of `cpu_ns`, the CPU time that the kernel charged to the command.
    fn shortfall(&self, cpu_ns: u64) -> Option<String> {
        // A counter is enabled for as long as its tasks are on a CPU.
        let counted_ns = self
            .readings
            .iter()
            .flatten()
            .map(|reading| reading.enabled_ns)
            .max()?;
        let missed_ns = cpu_ns.saturating_sub(counted_ns);
        if missed_ns <= (cpu_ns / 10).max(LEAST_SHORTFALL_NS) {
            return None;
        }
        // The share is rounded down to a multiple of ten.
        let percent = missed_ns * 10 / cpu_ns * 10;
        Some(format!(
            "these counts lack over {percent}% of the command's CPU time: the kernel stops counting a setuid \
                 program as it starts, and any process as it begins to exit"
        ))
    }

    /// Adds the readings of one thread or call. A sum that lacks a part would be wrong, so if a part has
    /// failed, the sum fails too. A thread that ended before it could be counted is left out.
    fn add(&mut self, part: &[Outcome]) {
        for (sum, part) in self
            .readings
            .iter_mut()
            .zip(part)
            .filter(|(_, part)| **part != Err(Unavailable::TaskEnded))
        {
            *sum = sum.clone().and_then(|sum| Ok(sum.plus(part.clone()?)));
        }
    }
}

struct Ending {
    exit: Exit,
    /// True if a signal asked to stop.
    was_interrupted: bool,
    /// The CPU time of the command and of the children that it waited for.
    cpu_ns: Option<u64>,
}

fn wait(mut child: Option<Child>, target: &Target, signals: &mut Signals) -> Result<Ending> {
    if let Some(child) = &mut child {
        child
            .nudge()
            .and_then(|()| child.release(&[], signals))
            .context("could not start the command")?;
    }
    let mut deadline_ns = target.duration_ns.map(|ns| now_ns().saturating_add(ns));
    let mut was_interrupted = false;
    let mut is_time_up = false;
    let mut exit_without_command = Exit::Status(0);
    let has_ended = |pid| {
        procfs::threads(pid)
            .iter()
            .all(|&tid| procfs::Stat::of(pid, tid).is_none_or(|stat| stat.is_dead()))
    };
    loop {
        let left_ms =
            deadline_ns.map_or(i64::MAX, |deadline_ns| (deadline_ns - now_ns()) / 1_000_000);
        let _ = poll(
            &mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)],
            left_ms.clamp(1, POLL_MS.into()) as u8,
        );
        while let Some(received) = signals.receive() {
            if let Some(child) = &mut child {
                child.pass_on(received);
            }
            was_interrupted |= received.asks_to_stop();
            if received.is_interrupt() {
                exit_without_command = Exit::Interrupted;
            }
        }
        if deadline_ns
            .take_if(|deadline_ns| now_ns() >= *deadline_ns)
            .is_some()
        {
            if let Some(child) = &child {
                child.signal(Signal::SIGTERM);
            }
            is_time_up = true;
        }
        if let Some(child) = child.take_if(|child| child.has_ended()) {
            let ended = child.reap();
            let exit = if is_time_up {
                ended.exit_after_duration()
            } else {
                ended.exit()
            };
            return Ok(Ending {
                exit,
                was_interrupted,
                cpu_ns: Some(ended.cpu_ns),
            });
        } else if child.is_none()
            && (was_interrupted || is_time_up || target.pid.is_some_and(has_ended))
        {
            return Ok(Ending {
                exit: exit_without_command,
                was_interrupted,
                cpu_ns: None,
            });
        }
    }
}
