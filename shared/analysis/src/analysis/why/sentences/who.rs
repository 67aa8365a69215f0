//! Names tasks so that a reader can tell them from others of the same name.

use super::{counted, name_of};
use crate::analysis::command_gist;
use crate::analysis::why::kernel::facts::Who;
use crate::analysis::why::kernel::pool_name;
use crate::model::{Catalog, Task, TaskId};
use crate::table::format_count;
use crate::time::format_duration;

/// Longer arguments do not fit in a sentence.
const MAX_GIST_CHARS: usize = 60;

/// The task's name. If another task has it too, its input file or arguments follow, or else its id.
pub(super) fn told_apart(catalog: &Catalog, id: TaskId) -> String {
    let name = name_of(catalog, id);
    let has_name = |task: &&Task| task.name.as_ref().is_some_and(|name| !name.is_empty());
    let Some(task) = catalog.task(id).filter(has_name) else {
        let process = catalog
            .task(id)
            .and_then(|task| catalog.process(task.process?));
        return match process.and_then(|process| process.name.as_ref()) {
            Some(program) if !program.is_empty() => format!("{program} ({name})"),
            _ => name,
        };
    };
    let tasks = (0..).map(TaskId).zip(&catalog.tasks);
    let namesakes: Vec<_> = tasks
        .filter(|&(other_id, other)| other_id != id && other.name == task.name)
        .map(|(_, other)| other)
        .collect();
    if namesakes.is_empty() {
        return name;
    }

    let is_main_thread = catalog.process_led_by(id).is_some();
    let mut marks = Vec::new();
    let mut strangers = namesakes
        .iter()
        .filter(|other| other.process != task.process);
    let mut is_told_apart = true;
    if strangers.clone().next().is_some() {
        let gist = task.cmdline.as_deref().and_then(gist_of);
        let has_same_gist = |cmdline: &str| gist_of(cmdline) == gist;
        is_told_apart = gist.is_some()
            && !strangers.any(|other| other.cmdline.as_deref().is_some_and(has_same_gist));
        marks.extend(gist);
    }
    let has_siblings = namesakes.iter().any(|other| other.process == task.process);
    match task.tid {
        Some(tid) if !is_main_thread => marks.push(format!("thread {tid}")),
        Some(pid) if !is_told_apart => marks.push(format!("pid {pid}")),
        _ if has_siblings && is_main_thread => marks.push("main thread".to_owned()),
        _ => {}
    }
    if marks.is_empty() {
        return name;
    }
    format!("{name} ({})", marks.join(", "))
}

fn gist_of(cmdline: &str) -> Option<String> {
    let gist = command_gist(cmdline);
    let gist = gist.trim_matches(['…', ' ']);
    match gist.char_indices().nth(MAX_GIST_CHARS) {
        Some((cut, _)) => Some(format!("{}…", &gist[..cut])),
        None => (!gist.is_empty()).then(|| gist.to_owned()),
    }
}

impl Who {
    /// Such as `cc1 (parser.c)`, `12 cc1 processes` or `make and 4 other tasks`.
    pub(super) fn words(&self, catalog: &Catalog) -> String {
        if self.tasks == 1 {
            return told_apart(catalog, self.largest);
        }
        let count = format_count(self.tasks);
        match pool_name(catalog, self.largest).filter(|_| self.have_one_name) {
            Some(name) if self.are_processes => format!("{count} {name} processes"),
            Some(name) => format!("{count} {name} threads"),
            None => {
                let others = counted(self.tasks - 1, "other task");
                format!("{} and {others}", name_of(catalog, self.largest))
            }
        }
    }

    /// A sentence on the task with the largest part of `cost_ns`, if there are several and its part is notable.
    pub(super) fn largest_part(&self, catalog: &Catalog, cost_ns: i64) -> String {
        if self.tasks == 1 || self.largest_ns < cost_ns / 5 {
            return String::new();
        }
        let part = format_duration(self.largest_ns);
        let task = told_apart(catalog, self.largest);
        format!(" The largest part, {part}, is that of {task}.")
    }
}
