//! Decides which processes and tasks of different parts are the same.

use rustc_hash::FxHashMap;

use super::Part;
use crate::model::{Catalog, Process, ProcessId, Source, Task, TaskId};
use crate::time::Span;

pub(super) fn are_apart(left: &Source, right: &Source) -> bool {
    fn differ<T: PartialEq>(left: &Option<T>, right: &Option<T>) -> bool {
        left.is_some() && right.is_some() && left != right
    }
    differ(&left.host, &right.host) || differ(&left.rank, &right.rank)
}

/// A label for each part's machine, or none at all where they are on one.
pub(super) fn machines(parts: &[Part]) -> Vec<Option<String>> {
    let sources: Vec<Option<&Source>> = parts.iter().map(|part| part.trace.catalog().sources.first()).collect();
    let known = || sources.iter().flatten();
    if !known().any(|left| known().any(|right| are_apart(left, right))) {
        return vec![None; parts.len()];
    }
    let label = |source: &Source| match (&source.host, source.rank) {
        (Some(host), Some(rank)) => Some(format!("{host}, rank {rank}")),
        (None, Some(rank)) => Some(format!("rank {rank}")),
        (host, None) => host.clone(),
    };
    // A part that names no machine joins the first that does.
    let first = known().find_map(|source| label(source));
    sources.iter().map(|source| source.and_then(label).or_else(|| first.clone())).collect()
}

/// The ids that one part's processes and tasks have in the merged trace.
pub(super) struct Ids {
    pub processes: Vec<ProcessId>,
    pub tasks: Vec<TaskId>,
}

#[derive(Default)]
pub(super) struct Identities {
    by_pid: FxHashMap<(Option<String>, i64), ProcessId>,
    by_tid: FxHashMap<(Option<String>, i64), Vec<TaskId>>,
}

fn lifetime(task: &Task) -> Span {
    Span::new(task.start_ns.unwrap_or(i64::MIN), task.end_ns.unwrap_or(i64::MAX))
}

impl Identities {
    /// `tasks` are the part's own, already on the merged clock. Nothing is joined within one part.
    pub fn add(
        &mut self,
        merged: &mut Catalog,
        processes: &[Process],
        tasks: Vec<Task>,
        machine: Option<&String>,
    ) -> Ids {
        let (earlier_processes, earlier_tasks) = (merged.processes.len(), merged.tasks.len());
        let mut ids = Ids { processes: Vec::new(), tasks: Vec::new() };
        for process in processes {
            let machine = process.machine.clone().or(machine.cloned());
            let next = ProcessId(merged.processes.len() as u32);
            let known = process.pid.map(|pid| *self.by_pid.entry((machine.clone(), pid)).or_insert(next));
            let id = known.filter(|known| (known.0 as usize) < earlier_processes).unwrap_or(next);
            match merged.processes.get_mut(id.0 as usize) {
                Some(known) => known.name = known.name.take().or(process.name.clone()),
                None => merged.processes.push(Process { machine, ..process.clone() }),
            }
            ids.processes.push(id);
        }

        let parents: Vec<Option<TaskId>> = tasks.iter().map(|task| task.parent).collect();
        for mut task in tasks {
            (task.process, task.parent) = (task.process.map(|process| ids.processes[process.0 as usize]), None);
            let process = task.process.and_then(|process| merged.process(process));
            let machine = process.and_then(|process| process.machine.as_ref()).or(machine).cloned();
            let mut same_tid = task.tid.map(|tid| self.by_tid.entry((machine, tid)).or_default());
            let earlier =
                same_tid.iter().flat_map(|known| known.iter()).take_while(|known| (known.0 as usize) < earlier_tasks);
            let same = earlier.copied().find(|known| {
                let known = &merged.tasks[known.0 as usize];
                let shares_process = known.process.zip(task.process).is_none_or(|(left, right)| left == right);
                shares_process && lifetime(known).intersection(lifetime(&task)).is_some()
            });
            let id = same.unwrap_or(TaskId(merged.tasks.len() as u32));
            match merged.tasks.get_mut(id.0 as usize) {
                Some(known) => fill_in(known, task),
                None => {
                    same_tid.iter_mut().for_each(|known| known.push(id));
                    merged.tasks.push(task);
                }
            }
            ids.tasks.push(id);
        }
        for (id, parent) in ids.tasks.iter().zip(parents) {
            let known = &mut merged.tasks[id.0 as usize].parent;
            *known = known.or(parent.map(|parent| ids.tasks[parent.0 as usize])).filter(|parent| parent != id);
        }
        ids
    }
}

fn fill_in(known: &mut Task, other: Task) {
    known.process = known.process.or(other.process);
    known.inherit_command_line(other.command_line());
    known.name = known.name.take().or(other.name);
    known.start_ns = known.start_ns.or(other.start_ns);
    known.end_ns = known.end_ns.or(other.end_ns);
    known.exit_status = known.exit_status.or(other.exit_status);
    known.sort_index = known.sort_index.or(other.sort_index);
    for (column, value) in other.stats.iter() {
        if known.stats.get(column).is_none() {
            known.stats.set(column, &value);
        }
    }
}
