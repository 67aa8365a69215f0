//! Finds the rows that say again what another row says.
//!
//! When a program syncs for 400 ms more, that time is in the row of `fsync`, in its task's time in calls, in that task's
//! time blocked, and in the run's sums of both. The row that is nearest to the code stands for them all, and names the
//! task.

use super::change::Change;
use super::measure::Kind;
use super::rows::{Rows, UNKNOWN_FUNCTION, top_function, top_self_time};

/// Statistics of the kernel, each with the column of `tasks` that measures the same.
const KERNEL_TWINS: [(&str, &str); 11] = [
    ("sum_exec_runtime_ns", "running_ns"),
    ("wait_sum_ns", "runnable_ns"),
    ("sum_block_runtime_ns", "blocked_ns"),
    ("sum_sleep_runtime_ns", "sleeping_ns"),
    ("sum_sleep_runtime_ns", "unsplit_ns"),
    ("sum_idle_runtime_ns", "sleeping_ns"),
    ("nr_switches", "switches"),
    ("nr_voluntary_switches", "voluntary_switches"),
    ("nr_involuntary_switches", "involuntary_switches"),
    ("nr_migrations", "migrations"),
    ("nr_wakeups", "wakeups"),
];

const WAITING_STATES: [&str; 3] = ["sleeping_ns", "blocked_ns", "unsplit_ns"];

/// Two changes are one fact if the smaller is at least this share of the larger. Samples, calls and states do not
/// begin and end together, so they never agree exactly.
const SAME_FACT: f64 = 0.75;
/// The same for slices, whose times do add up exactly.
const SAME_SLICE_TIME: f64 = 0.95;

pub(super) fn mark(changes: &mut [Change], rows: &Rows) {
    mark_twins(changes, rows);
    let innermost = mark_callers(changes, rows);
    for task in rows.tasks() {
        mark_waits_of(task, changes, rows);
    }
    mark_work_of_one_task(changes, rows, "running_ns", top_function(changes));
    mark_work_of_one_task(changes, rows, "slice_ns", top_self_time(changes));
    mark_work_of_one_task(changes, rows, "slice_ns", innermost);
    mark_unknown_function(changes, rows);
    mark_sums(changes, rows);
}

fn are_alike(left: f64, right: f64, share: f64) -> bool {
    left * right > 0.0 && left.abs().min(right.abs()) >= share * left.abs().max(right.abs())
}

/// Marks the row `copy` as a repeat if the row `original` changed by about as much. Returns whether it did.
fn fold(changes: &mut [Change], copy: usize, original: usize, share: f64) -> bool {
    let amounts = [copy, original].map(|row| changes[row].amount());
    // A change that may be noise cannot stand for one that is not.
    let is_less_sure = changes[original].is_noise() && !changes[copy].is_noise();
    let is_repeat = copy != original && !is_less_sure && are_alike(amounts[0], amounts[1], share);
    if is_repeat {
        let kind = changes[original].kind;
        changes[copy].repeats.get_or_insert(kind);
    }
    is_repeat
}

/// Marks second measures of one quantity.
fn mark_twins(changes: &mut [Change], rows: &Rows) {
    for (row, change) in changes.iter_mut().enumerate() {
        if change.kind == Kind::Function && change.is_echo {
            change.repeats = Some(Kind::Function);
        }
        for (statistic, column) in KERNEL_TWINS {
            if change.metric == statistic && rows.beside(row, column).is_some() {
                change.repeats = Some(change.kind);
            }
        }
    }
    // A counter that only grows ends at its maximum.
    for row in 0..changes.len() {
        if changes[row].kind == Kind::Counter
            && changes[row].metric == "max"
            && let Some(last) = rows.beside(row, "last")
        {
            fold(changes, row, last, 1.0);
        }
    }
}

/// A slice's total holds its self time and that of all that it calls, so one slow slice shows in each of its callers.
///
/// Returns the innermost of the totals that changed most.
fn mark_callers(changes: &mut [Change], rows: &Rows) -> Option<usize> {
    let mut totals = Vec::new();
    for (row, change) in changes.iter().enumerate() {
        if change.is_slice_with_callees() && !change.is_echo {
            totals.push(row);
        }
    }
    let top_self = top_self_time(changes);
    // Time may also grow in many slices below one. Of its callers, which all changed as much, it is the shortest.
    let sizes = totals.iter().map(|&row| changes[row].amount().abs());
    let largest = sizes.fold(0.0, f64::max);
    let length = |row: usize| changes[row].after.map_or(0.0, |side| side.mean);
    let innermost = totals
        .iter()
        .copied()
        .filter(|&row| are_alike(changes[row].amount().abs(), largest, SAME_SLICE_TIME))
        .min_by(|&left, &right| length(left).total_cmp(&length(right)));
    for row in totals {
        let originals = [rows.beside(row, "self_ns"), top_self, innermost];
        for original in originals.into_iter().flatten() {
            fold(changes, row, original, SAME_SLICE_TIME);
        }
    }
    innermost
}

/// A task that waits in a call has that time in a state, in its time in calls, and in the row of the call.
fn mark_waits_of(task: &str, changes: &mut [Change], rows: &Rows) {
    let Some(in_calls) = rows.of_task(task, "syscall_ns") else {
        return;
    };
    mark_calls_as_state(in_calls, changes, rows);
    let Some(call) = rows.main_call(task) else {
        return;
    };
    // If other tasks have a part in the call's change, their rows say which.
    if !are_alike(call.change_ns, changes[call.row].amount(), SAME_FACT) {
        return;
    }
    changes[call.row].task = Some(task.to_owned());
    let states = WAITING_STATES.map(|state| rows.of_task(task, state));
    for copy in states.into_iter().flatten().chain([in_calls]) {
        fold(changes, copy, call.row, SAME_FACT);
    }
}

/// `in_calls` is the row of a task's or the run's time in calls.
fn mark_calls_as_state(in_calls: usize, changes: &mut [Change], rows: &Rows) {
    for state in WAITING_STATES {
        if let Some(row) = rows.beside(in_calls, state) {
            fold(changes, in_calls, row, SAME_FACT);
        }
    }
}

/// Functions and slices are summed over all tasks. But if only one task's `metric` changed much, and `part` changed by
/// as much, then `part` changed in that task.
fn mark_work_of_one_task(changes: &mut [Change], rows: &Rows, metric: &str, part: Option<usize>) {
    let Some(part) = part else {
        return;
    };
    let of_tasks: Vec<usize> = rows
        .tasks()
        .filter_map(|task| rows.of_task(task, metric))
        .collect();
    let all: f64 = of_tasks
        .iter()
        .map(|&row| changes[row].amount().abs())
        .sum();
    for row in of_tasks {
        if changes[row].amount().abs() >= SAME_FACT * all && fold(changes, row, part, SAME_FACT) {
            changes[part].task = Some(changes[row].name.clone());
        }
    }
}

/// Samples without a symbol say less than the running time of the task that they are in.
fn mark_unknown_function(changes: &mut [Change], rows: &Rows) {
    let is_unknown = |change: &Change| {
        change.kind == Kind::Function && change.name == UNKNOWN_FUNCTION && change.is_time()
    };
    let Some(unknown) = changes.iter().position(is_unknown) else {
        return;
    };
    for task in rows.tasks() {
        if let Some(running) = rows.of_task(task, "running_ns")
            && changes[running].repeats.is_none()
        {
            fold(changes, unknown, running, SAME_FACT);
        }
    }
}

/// Marks each sum of the run that is mostly the change of one task, or of another sum.
fn mark_sums(changes: &mut [Change], rows: &Rows) {
    for sum in 0..changes.len() {
        if changes[sum].kind != Kind::Run {
            continue;
        }
        if changes[sum].metric == "syscall_ns" {
            mark_calls_as_state(sum, changes, rows);
        }
        for part in 0..changes.len() {
            if changes[part].kind == Kind::Task && changes[part].metric == changes[sum].metric {
                fold(changes, sum, part, SAME_FACT);
            }
        }
    }
}
