//! One counted run of a command, or one stretch of a running process.

use std::os::fd::AsFd;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::Signal;

use super::Plan;
use super::counters::{Counters, ManyDescriptors, Outcome, Reading, Scope};
use super::regions::{Call, Tracer};
use crate::events::Unavailable;
use crate::record::child::{Child, Program};
use crate::record::signals::Signals;
use crate::record::{now_ns, procfs};

const POLL_MS: u8 = 20;
const HIDDEN: &str =
    "the kernel stops counting a setuid program as it starts, so these counts lack its work; run this as its owner";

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
    /// One for each region, and None for one that was not found. With no regions, one for everything.
    pub totals: Vec<Option<Totals>>,
    pub warnings: Vec<String>,
    pub status: u8,
    pub was_interrupted: bool,
}

pub fn run(plan: &Plan, target: &Target, signals: &Signals, mut visit: impl FnMut(Call)) -> Result<Run> {
    let child =
        target.program.as_ref().map(|program| Child::hold(program, &signals.original_mask, false)).transpose()?;
    let pid = match target.pid {
        Some(pid) => procfs::family(pid).with_context(|| format!("there is no process {pid}"))?.0,
        None => child.as_ref().context("name a command, or a process with -p")?.pid(),
    };
    let is_running = target.pid.is_some();
    let tracer = (!plan.regions.is_empty()).then(|| Tracer::attach(plan, pid, is_running)).transpose()?;
    let (_limit, mut counters) = (ManyDescriptors::allow(), Vec::new());
    if tracer.is_none() {
        let (scope, tids) =
            if is_running { (Scope::Running, procfs::threads(pid)) } else { (Scope::Command, vec![pid]) };
        counters.extend(tids.into_iter().map(|tid| Counters::open(&plan.groups, tid.cast_signed(), scope)));
    }

    let start_ns = now_ns();
    let (status, was_interrupted) = wait(child, target, signals)?;
    let (readings, elapsed_ns) =
        (plan.events().map(|event| event.builders().map(|_| Reading::default())).collect(), now_ns() - start_ns);
    let mut none = Totals { readings, elapsed_ns: 0, calls: Some(0) };
    let Some(tracer) = tracer else {
        counters.iter_mut().for_each(|thread| none.add(&thread.read()));
        let totals = vec![Some(Totals { elapsed_ns, calls: None, ..none })];
        let is_hidden = !is_running && target.program.as_ref().is_some_and(Program::changes_user);
        return Ok(Run {
            totals,
            warnings: Vec::from_iter(is_hidden.then(|| HIDDEN.to_owned())),
            status,
            was_interrupted,
        });
    };
    let mut totals = vec![none; plan.regions.len()];
    let findings = tracer.finish(|call| {
        let sum = &mut totals[call.region];
        sum.add(&call.readings);
        sum.elapsed_ns += call.end_ns - call.start_ns;
        sum.calls = sum.calls.map(|calls| calls + 1);
        visit(call);
    })?;
    let totals = totals.into_iter().zip(findings.found).map(|(totals, found)| found.then_some(totals)).collect();
    Ok(Run { totals, warnings: findings.warnings, status, was_interrupted })
}

impl Totals {
    /// A sum that lacks a part would be wrong, so one failure fails it.
    fn add(&mut self, part: &[Outcome]) {
        for (sum, part) in self.readings.iter_mut().zip(part).filter(|(_, part)| **part != Err(Unavailable::TaskEnded))
        {
            *sum = sum.clone().and_then(|sum| Ok(sum.plus(part.clone()?)));
        }
    }
}

/// The exit status, and whether a signal asked to stop.
fn wait(mut child: Option<Child>, target: &Target, signals: &Signals) -> Result<(u8, bool)> {
    if let Some(child) = &mut child {
        child.nudge().and_then(|()| child.release(&[])).context("could not start the command")?;
    }
    let mut deadline_ns = target.duration_ns.map(|ns| now_ns().saturating_add(ns));
    let (mut was_interrupted, mut is_time_up) = (false, false);
    let has_ended =
        |pid| procfs::threads(pid).iter().all(|&tid| procfs::Stat::of(pid, tid).is_none_or(|stat| stat.is_dead()));
    loop {
        let left_ms = deadline_ns.map_or(i64::MAX, |deadline_ns| (deadline_ns - now_ns()) / 1_000_000);
        let _ = poll(&mut [PollFd::new(signals.as_fd(), PollFlags::POLLIN)], left_ms.clamp(1, POLL_MS.into()) as u8);
        while let Some(received) = signals.next() {
            child.iter().for_each(|child| child.pass_on(received));
            was_interrupted |= received.asks_to_stop();
        }
        if deadline_ns.take_if(|deadline_ns| now_ns() >= *deadline_ns).is_some() {
            child.iter().for_each(|child| child.signal(Signal::SIGTERM));
            is_time_up = true;
        }
        if let Some(child) = child.take_if(|child| child.has_ended()) {
            let status = child.reap().exit_status();
            return Ok((if is_time_up && status == 128 + Signal::SIGTERM as u8 { 0 } else { status }, was_interrupted));
        } else if child.is_none() && (was_interrupted || is_time_up || target.pid.is_some_and(has_ended)) {
            return Ok((0, was_interrupted));
        }
    }
}
