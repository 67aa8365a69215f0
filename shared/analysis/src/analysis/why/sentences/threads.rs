//! Names the threads of a trace of slices, in which there are no command lines to tell them apart.

use super::name_of;
use crate::model::{Catalog, Task, TaskId};

/// A longer name of a process is its whole command line, which does not fit in a sentence.
const MAX_PROCESS_NAME_BYTES: usize = 48;

/// The thread's name. If other threads have it too, what differs follows, as in `CrRendererMain (Renderer, pid 5704)`.
///
/// A thread's id alone would not do: on macOS and in sandboxes, the main threads of all processes have the same one.
pub(super) fn thread_name(catalog: &Catalog, id: TaskId) -> String {
    let name = name_of(catalog, id);
    let Some(task) = catalog.task(id).filter(|task| task.name.is_some()) else {
        return name;
    };
    let (siblings, strangers): (Vec<&Task>, Vec<&Task>) = catalog
        .tasks
        .iter()
        .filter(|other| other.name == task.name)
        .partition(|other| other.process == task.process);
    let process_of = |task: &Task| catalog.process(task.process?);

    let mut marks = Vec::new();
    if let Some(process) = process_of(task)
        && !strangers.is_empty()
    {
        let mut others = strangers.into_iter().filter_map(process_of);
        if others.any(|other| other.name != process.name) {
            let fits = |name: &String| name.len() <= MAX_PROCESS_NAME_BYTES;
            marks.extend(process.name.clone().filter(fits));
        }
        marks.extend(process.pid.map(|pid| format!("pid {pid}")));
    }
    // The thread itself is one of the siblings.
    if siblings.len() > 1 {
        marks.extend(task.tid.map(|tid| format!("thread {tid}")));
    }
    if marks.is_empty() {
        return name;
    }
    format!("{name} ({})", marks.join(", "))
}
