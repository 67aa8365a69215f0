//! Finds the rows of a comparison that belong together. A row is an index into the unsorted changes.

use std::collections::{BTreeMap, HashMap};

use super::change::Change;
use super::measure::{Kind, Run};
use super::names::TaskNames;
use crate::model::system_calls::{CallClass, Syscall};

/// The name of the samples that have no symbol.
pub(super) const UNKNOWN_FUNCTION: &str = "[unknown]";

/// The call whose time changed most in one task.
#[derive(Clone, Copy)]
pub(super) struct MainCall {
    /// The row of the call's time in all tasks.
    pub row: usize,
    pub class: CallClass,
    /// The change in this task alone.
    pub change_ns: f64,
}

/// The rows of one thing that both sides measure, by their metric.
type Metrics = HashMap<String, usize>;

pub(super) struct Rows {
    things: Vec<Metrics>,
    /// For each row, its index in `things`.
    thing_of_row: Vec<usize>,
    /// For each task's name, its index in `things`.
    tasks: BTreeMap<String, usize>,
    main_calls: HashMap<String, MainCall>,
}

impl Rows {
    /// The changes of one thing must be next to each other.
    pub fn new(changes: &[Change], before: &[Run], after: &[Run], names: &TaskNames<'_>) -> Self {
        let mut rows = Self {
            things: Vec::new(),
            thing_of_row: Vec::new(),
            tasks: BTreeMap::new(),
            main_calls: HashMap::new(),
        };
        let mut call_rows = HashMap::new();
        for of_thing in changes.chunk_by(Change::is_of_same_thing) {
            let thing = rows.things.len();
            let mut metrics = Metrics::new();
            for change in of_thing {
                // Functions may be very many, and nothing looks them up.
                if change.absolute().is_some() && change.kind != Kind::Function {
                    metrics.insert(change.metric.clone(), rows.thing_of_row.len());
                }
                rows.thing_of_row.push(thing);
            }
            let first = &of_thing[0];
            if first.kind == Kind::Task {
                rows.tasks.insert(first.name.clone(), thing);
            } else if first.kind == Kind::Syscall
                && let Some(&row) = metrics.get("total_ns")
            {
                call_rows.insert(first.name.as_str(), row);
            }
            rows.things.push(metrics);
        }

        for ((task, call), change_ns) in changes_of_calls(before, after, names) {
            let so_far = rows.main_calls.get(&task);
            if so_far.is_none_or(|main| change_ns.abs() > main.change_ns.abs())
                && let Some(&row) = call_rows.get(call)
            {
                let main = MainCall {
                    row,
                    class: Syscall::named(call).class,
                    change_ns,
                };
                rows.main_calls.insert(task, main);
            }
        }
        rows
    }

    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.tasks.keys().map(String::as_str)
    }

    pub fn of_task(&self, task: &str, metric: &str) -> Option<usize> {
        self.things[*self.tasks.get(task)?].get(metric).copied()
    }

    /// The row of another metric of the same thing.
    pub fn beside(&self, row: usize, metric: &str) -> Option<usize> {
        self.things[self.thing_of_row[row]].get(metric).copied()
    }

    /// The change in these metrics of a task together.
    pub fn sum(&self, changes: &[Change], task: &str, metrics: &[&str]) -> f64 {
        let rows = metrics.iter().filter_map(|it| self.of_task(task, it));
        rows.map(|row| changes[row].amount()).sum()
    }

    pub fn main_call(&self, task: &str) -> Option<MainCall> {
        self.main_calls.get(task).copied()
    }
}

/// The named function whose time changed most.
pub(super) fn top_function(changes: &[Change]) -> Option<usize> {
    largest(changes, |change| {
        change.kind == Kind::Function && change.name != UNKNOWN_FUNCTION
    })
}

/// The slice whose self time changed most.
pub(super) fn top_self_time(changes: &[Change]) -> Option<usize> {
    largest(changes, |change| {
        change.kind == Kind::Slice && change.metric == "self_ns"
    })
}

fn largest(changes: &[Change], is_wanted: impl Fn(&Change) -> bool) -> Option<usize> {
    let size = |row: usize| changes[row].amount().abs();
    (0..changes.len())
        .filter(|&row| is_wanted(&changes[row]) && changes[row].is_time() && !changes[row].is_echo)
        .max_by(|&left, &right| size(left).total_cmp(&size(right)))
}

/// By how much the mean time of each task in each call changed.
fn changes_of_calls<'a>(
    before: &'a [Run],
    after: &'a [Run],
    names: &TaskNames<'_>,
) -> BTreeMap<(String, &'a str), f64> {
    let mut changes = BTreeMap::new();
    for (runs, sign) in [(before, -1.0), (after, 1.0)] {
        for run in runs {
            for time in &run.call_times {
                let task = names.of(&run.measures[time.measure]);
                *changes.entry((task, time.call.as_str())).or_default() +=
                    sign * time.total_ns / runs.len() as f64;
            }
        }
    }
    changes
}
