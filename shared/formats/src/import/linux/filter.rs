//! Finds out whether ftrace followed only some tasks, as for `trace-cmd record -F`, and which. No file says so.
//!
//! Under such a filter the kernel records a switch or a wakeup only if a followed task takes part. The other task is a
//! bystander, whose other switches are missing:
//!
//! ```text
//! what happened   app -> kworker -> idle -> sshd -> app
//! the trace       app -> kworker            sshd -> app
//! ```
//!
//! Here kworker never leaves and sshd never arrives, which exposes both. A trace of the whole system may lack a switch
//! too. But it also has switches between an exposed task and the idle task, which no filter would have let through.

use rustc_hash::{FxHashMap, FxHashSet};

use super::OTHER_TID;
use super::ftrace::{FtraceStream, Gap};
use crate::Result;
use crate::event::Event;

const IDLE: i64 = 0;
/// A trace that gives no sign of a filter in this many switches has none.
const SWITCHES_SURVEYED: u64 = 2000;
/// With fewer switches, it may be chance that a single program takes part in them all.
const SWITCHES_BEYOND_CHANCE: u64 = 16;
/// In a trace of the whole system, a woken task runs within this time, and more than one program has switches.
const LONG_TIME_NS: i64 = 100_000_000;

/// The ids of the tasks that were followed, or `None` if all were.
pub(super) fn followed_tasks(stream: &mut impl FtraceStream) -> Result<Option<FxHashSet<i64>>> {
    let mut survey = Survey::default();
    while stream.advance()? {
        for gap in stream.gaps() {
            survey.forget(gap);
        }
        survey.read(&stream.event());
        if survey.is_unfiltered || survey.switches >= SWITCHES_SURVEYED && !survey.suspects_filter()
        {
            return Ok(None);
        }
    }
    Ok(survey.finish())
}

#[derive(Default)]
struct Survey {
    switches: u64,
    first_ns: Option<i64>,
    last_ns: i64,
    /// The last task that was seen to arrive on each CPU, unless it may have left unseen for another reason.
    occupants: FxHashMap<u32, Option<i64>>,
    /// For each task, those with which it has switched.
    partners: FxHashMap<i64, FxHashSet<i64>>,
    /// The tasks that lack a switch.
    exposed: FxHashSet<i64>,
    /// The tasks that have events which a bystander would not have.
    with_own_events: FxHashSet<i64>,
    /// The time and the target CPU of each wakeup whose task has not run yet.
    woken: FxHashMap<i64, (i64, Option<i64>)>,
    /// For each task that was forked in the trace, its oldest known ancestor.
    ancestors: FxHashMap<i64, i64>,
    /// The tasks that have taken part in every switch so far, themselves or through their descendants.
    in_every_switch: Vec<i64>,
    has_gaps: bool,
    is_unfiltered: bool,
}

impl Survey {
    fn forget(&mut self, gap: &Gap) {
        self.has_gaps = true;
        if let Gap::Lost(loss) = gap
            && let Some(cpu) = loss.cpu
        {
            self.occupants.remove(&cpu);
        }
    }

    fn read(&mut self, event: &Event) -> Option<()> {
        self.last_ns = event.ts_ns?;
        self.first_ns.get_or_insert(self.last_ns);
        let tid = event.tid?;
        match event.name {
            "sched_switch" => {
                let prev = event.fields.int("prev_pid")?;
                let next = event.fields.int("next_pid")?;
                self.switch(event.cpu, prev, next);
            }
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => {
                self.seen_on(event.cpu, tid);
                let target = event.fields.int("pid")?;
                // A task can be woken before it has left its CPU, and then needs no switch.
                if !self.occupants.values().any(|&task| task == Some(target)) {
                    let wakeup = (self.last_ns, event.fields.int("target_cpu"));
                    self.woken.entry(target).or_insert(wakeup);
                }
            }
            "sched_process_fork" => {
                self.with_own_events.insert(tid);
                let child = event.fields.int("child_pid")?;
                self.ancestors.insert(child, self.ancestor(tid));
            }
            "sched_process_exit" => {
                self.with_own_events.insert(tid);
                // Old kernels stop following a task here, before its last switch.
                self.occupants.insert(event.cpu?, None);
            }
            // Anyone can write a marker, and the scheduler's other events may be about a followed task.
            "print" | "tracing_mark_write" | "kernel_stack" | "user_stack" => {}
            name if name == "sched_process_exec" || !name.starts_with("sched_") => {
                self.with_own_events.insert(tid);
            }
            _ => {}
        }
        Some(())
    }

    fn switch(&mut self, cpu: Option<u32>, prev: i64, next: i64) {
        // Tracewell's own exports say what they do not know.
        self.is_unfiltered |= prev == OTHER_TID || next == OTHER_TID;
        self.seen_on(cpu, prev);
        if let Some(cpu) = cpu {
            self.occupants.insert(cpu, Some(next));
        }
        self.woken.remove(&prev);
        self.woken.remove(&next);
        self.partners.entry(prev).or_default().insert(next);
        self.partners.entry(next).or_default().insert(prev);
        self.is_unfiltered |= self.is_bystander(prev) && self.is_bystander(next);

        let families = [self.ancestor(prev), self.ancestor(next)];
        if self.switches == 0 {
            self.in_every_switch = families.into();
        }
        self.in_every_switch
            .retain(|task| *task != IDLE && families.contains(task));
        self.switches += 1;
    }

    /// An event has happened in the task `tid`. If another task was on that CPU, each of them lacks a switch.
    fn seen_on(&mut self, cpu: Option<u32>, tid: i64) {
        if let Some(occupant) = cpu.and_then(|cpu| self.occupants.get_mut(&cpu))
            && let Some(other) = occupant.take_if(|occupant| *occupant != tid)
        {
            self.expose(other);
            self.expose(tid);
        }
    }

    fn expose(&mut self, task: i64) {
        if self.exposed.insert(task) {
            let mut partners = self.partners.get(&task).into_iter().flatten();
            self.is_unfiltered |= partners.any(|&partner| self.is_bystander(partner));
        }
    }

    fn is_bystander(&self, task: i64) -> bool {
        task == IDLE || self.exposed.contains(&task)
    }

    fn ancestor(&self, task: i64) -> i64 {
        self.ancestors.get(&task).copied().unwrap_or(task)
    }

    fn suspects_filter(&self) -> bool {
        !self.exposed.is_empty()
            || !self.in_every_switch.is_empty()
            || self.never_ran().next().is_some()
    }

    /// The tasks that were woken long ago for a CPU whose switches are recorded, and have not arrived.
    fn never_ran(&self) -> impl Iterator<Item = i64> {
        let is_recorded = |cpu: i64| self.occupants.contains_key(&(cpu as u32));
        let overdue = self.woken.iter().filter(move |&(_, &(ts_ns, cpu))| {
            !self.has_gaps
                && self.last_ns.saturating_sub(ts_ns) > LONG_TIME_NS
                && cpu.is_some_and(is_recorded)
        });
        overdue.map(|(&task, _)| task)
    }

    fn finish(mut self) -> Option<FxHashSet<i64>> {
        for task in self.never_ran().collect::<Vec<_>>() {
            self.expose(task);
        }
        if self.is_unfiltered || self.switches == 0 {
            return None;
        }
        let followed = self.followed()?;
        let has_bystander = self
            .partners
            .keys()
            .any(|task| *task != IDLE && !followed.contains(task));
        let is_long = self.last_ns.saturating_sub(self.first_ns?) > LONG_TIME_NS;
        let is_one_program = !self.in_every_switch.is_empty()
            && (has_bystander && is_long || self.switches >= SWITCHES_BEYOND_CHANCE);
        (is_one_program || !self.exposed.is_empty()).then_some(followed)
    }

    /// A switch with a bystander is in the trace only because its other task was followed. `None` if a filter
    /// would explain too little.
    fn followed(&self) -> Option<FxHashSet<i64>> {
        let mut followed = self.with_own_events.clone();
        followed.extend(&self.in_every_switch);
        for (&task, partners) in &self.partners {
            if partners.iter().any(|&partner| self.is_bystander(partner)) {
                followed.insert(task);
            }
        }
        followed.retain(|&task| !self.is_bystander(task));

        // Some switches may still have no followed task. One of their two was followed, but nothing shows which.
        let unexplained = self.partners.iter().filter(|(task, partners)| {
            !self.is_bystander(**task) && !followed.contains(task) && !partners.is_subset(&followed)
        });
        (unexplained.count() <= followed.len()).then_some(followed)
    }
}
