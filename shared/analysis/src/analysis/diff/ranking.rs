//! Puts causes before their effects.
//!
//! When the consumer of a pipe gets slower, the producer waits longer, and on a busy machine it may wait for much more
//! time than the consumer gained. So size alone does not give the order. A row that is probably an effect is placed just
//! behind the main causes. It stays near the top, since the totals of two runs do not prove who waited for whom.

use std::collections::HashMap;

use super::change::{Change, Role};
use super::measure::Kind;
use super::rows::{Rows, UNKNOWN_FUNCTION, top_function};
use crate::model::system_calls::{CallClass, Syscall};
use crate::sorting::Sorting;
use crate::table::Unit;

/// A change explains another if it is at least this share of it.
const EXPLAINS: f64 = 0.5;
/// The same for a wait for a CPU. A task that shares its CPU with nine others waits 9 ms for each that it runs.
const EXPLAINS_QUEUEING: f64 = 0.1;
/// The main causes are those that are at least this share of the largest.
const MAIN_CAUSE: f64 = 0.25;

const BUSY_STATES: [&str; 3] = ["running_ns", "runnable_ns", "blocked_ns"];
const IDLE_STATES: [&str; 2] = ["sleeping_ns", "unsplit_ns"];

/// Sets the role and the rank of each change.
pub(super) fn rank(changes: &mut [Change], rows: &Rows) {
    for change in changes.iter_mut() {
        change.rank = change.weight();
    }
    find_idle_parents(changes, rows);
    for task in rows.tasks() {
        // Beside the task's states and the rows of the calls, its time in calls is only a sum.
        if rows.of_task(task, "running_ns").is_some()
            && let Some(row) = rows.of_task(task, "syscall_ns")
        {
            changes[row].is_echo = true;
        }
    }
    let busy = Totals::of(rows, |task| busy_ns(task, changes, rows));
    let function_ns = top_function(changes).map_or(0.0, |row| changes[row].amount());
    let largest = Largest::of(changes);
    for (row, change) in changes.iter_mut().enumerate() {
        let amount = change.amount();
        let is_for_another_task = |task: Option<&str>, class: Option<CallClass>| match class {
            // Only a thread of the same program ends such a wait, whatever kept that thread.
            Some(CallClass::Futex) => explains(largest.toward(amount), amount, EXPLAINS),
            None
            | Some(CallClass::Transfer | CallClass::Poll | CallClass::Message | CallClass::Lock) => {
                explains(busy.without(task), amount, EXPLAINS)
            }
            Some(_) => false,
        };
        let role = match (change.kind, change.metric.as_str()) {
            (Kind::Function, _) if change.name == UNKNOWN_FUNCTION => Role::Whole,
            (Kind::Slice, _) if change.is_slice_with_callees() => {
                let has_self_time = rows.beside(row, "self_ns").is_some();
                Role::Whole.only_if(has_self_time)
            }
            (Kind::Task, "slice_ns") => Role::Whole,
            (Kind::Task, "running_ns") => {
                Role::Whole.only_if(explains(function_ns, amount, EXPLAINS))
            }
            (Kind::Task, "runnable_ns") => {
                let cause_ns = largest.toward(amount);
                Role::Queueing.only_if(explains(cause_ns, amount, EXPLAINS_QUEUEING))
            }
            (Kind::Task, "sleeping_ns" | "unsplit_ns" | "syscall_ns") => {
                let class = rows.main_call(&change.name).map(|call| call.class);
                Role::Waiter.only_if(is_for_another_task(Some(&change.name), class))
            }
            (Kind::Syscall, "total_ns") => {
                let class = Syscall::named(&change.name).class;
                Role::Waiter.only_if(is_for_another_task(change.task.as_deref(), Some(class)))
            }
            _ => Role::Cause,
        };
        change.role = role;
    }
    place_behind_causes(changes, 1.0);
    place_behind_causes(changes, -1.0);
}

pub(super) fn sort(changes: &mut [Change]) {
    changes.order_by(|left, right| {
        left.group()
            .cmp(&right.group())
            .then_with(|| right.rank.total_cmp(&left.rank))
            .then_with(|| left.role.cmp(&right.role))
            .then_with(|| right.weight().total_cmp(&left.weight()))
    });
}

fn explains(cause: f64, effect: f64, share: f64) -> bool {
    cause * effect > 0.0 && cause.abs() >= share * effect.abs()
}

/// A parent's sleep counts as a wait for its children, unless no other task's time changed enough to explain it.
fn find_idle_parents(changes: &mut [Change], rows: &Rows) {
    let alive = Totals::of(rows, |task| {
        rows.sum(changes, task, &BUSY_STATES) + rows.sum(changes, task, &IDLE_STATES)
    });
    for task in rows.tasks() {
        let call = rows.main_call(task);
        if call.is_some_and(|call| matches!(call.class, CallClass::Wait | CallClass::Fork)) {
            continue;
        }
        for row in IDLE_STATES.iter().filter_map(|it| rows.of_task(task, it)) {
            let others_ns = alive.without(Some(task));
            changes[row].is_echo &= explains(others_ns, changes[row].amount(), EXPLAINS);
        }
    }
}

/// The change in the time that a task spent on anything but waiting for other tasks.
fn busy_ns(task: &str, changes: &[Change], rows: &Rows) -> f64 {
    let has_states = rows.of_task(task, "blocked_ns").is_some();
    let in_call_ns = match rows.main_call(task) {
        Some(call) if call.class == CallClass::Sleep => call.change_ns,
        Some(call) if call.class == CallClass::Sync && !has_states => call.change_ns,
        _ => 0.0,
    };
    rows.sum(changes, task, &BUSY_STATES) + in_call_ns
}

/// An amount for each task, and the sum of them.
struct Totals<'a> {
    of_task: HashMap<&'a str, f64>,
    all: f64,
}

impl<'a> Totals<'a> {
    fn of(rows: &'a Rows, amount_of: impl Fn(&str) -> f64) -> Self {
        let amounts: Vec<_> = rows.tasks().map(|task| (task, amount_of(task))).collect();
        Self {
            all: amounts.iter().map(|(_, amount)| amount).sum(),
            of_task: amounts.into_iter().collect(),
        }
    }

    fn without(&self, task: Option<&str>) -> f64 {
        self.all - task.and_then(|task| self.of_task.get(task)).unwrap_or(&0.0)
    }
}

/// The largest rise and fall in what a program does: running, I/O, slices, and calls that do not just wait for its own tasks.
#[derive(Default)]
struct Largest {
    rise: f64,
    fall: f64,
}

impl Largest {
    fn of(changes: &[Change]) -> Self {
        let mut largest = Self::default();
        for change in changes {
            let is_deed = match change.kind {
                Kind::Task => matches!(change.metric.as_str(), "running_ns" | "blocked_ns"),
                Kind::Syscall => Syscall::named(&change.name).class != CallClass::Futex,
                kind => kind == Kind::Slice,
            };
            if is_deed && change.unit == Unit::Duration && !change.is_echo && !change.is_noise() {
                largest.rise = largest.rise.max(change.amount());
                largest.fall = largest.fall.min(change.amount());
            }
        }
        largest
    }

    fn toward(&self, amount: f64) -> f64 {
        if amount > 0.0 { self.rise } else { self.fall }
    }
}

/// Lowers the rank of each effect to that of the last main cause. `sign` chooses between rises and falls.
fn place_behind_causes(changes: &mut [Change], sign: f64) {
    let is_concerned = |change: &Change| change.is_leading_time() && change.amount() * sign > 0.0;
    let causes: Vec<f64> = changes
        .iter()
        .filter(|change| is_concerned(change) && change.role == Role::Cause)
        .map(|change| change.rank)
        .collect();
    let largest = causes.iter().copied().fold(0.0, f64::max);
    let main_causes = causes.iter().filter(|&&rank| rank >= MAIN_CAUSE * largest);
    let last_main = main_causes.copied().fold(f64::INFINITY, f64::min);
    for change in changes {
        // A whole whose parts each changed little says more than any of them.
        let is_spread_thin = change.role == Role::Whole && largest < MAIN_CAUSE * change.rank;
        if is_concerned(change) && change.role != Role::Cause && !is_spread_thin {
            change.rank = change.rank.min(last_main);
        }
    }
}
