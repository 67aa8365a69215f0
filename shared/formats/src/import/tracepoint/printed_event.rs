//! An event that outlives the line that it was read from.

use super::Printed;
use crate::event::{Event, Fields};
use crate::source::Line;
use crate::{WarningKind, Warnings};

#[derive(Default)]
pub(crate) struct PrintedEvent {
    pub name: String,
    pub fields: Printed,
    pub context: Printed,
    ts_ns: Option<i64>,
    cpu: Option<u32>,
    pid: Option<i64>,
    tid: Option<i64>,
    task_name: String,
}

impl PrintedEvent {
    /// Begins a new event. `task_name` is empty if it is not known.
    #[inline]
    pub fn start(
        &mut self,
        ts_ns: Option<i64>,
        cpu: Option<u32>,
        pid: Option<i64>,
        tid: Option<i64>,
        task_name: &str,
    ) {
        self.ts_ns = ts_ns;
        self.cpu = cpu;
        self.pid = pid;
        self.tid = tid;
        self.context.clear();
        self.task_name.clear();
        self.task_name.push_str(task_name);
    }

    /// Sets the event's name, which is the pieces of `name` joined, and reads its fields from `payload`.
    /// The name may start with the event's system.
    #[inline]
    pub fn parse(&mut self, name: &[&str], payload: &str) {
        self.name.clear();
        self.name.extend(name.iter().copied());
        self.fields.parse(without_system(&self.name), payload);
    }

    /// Whether to keep the event. A last line with no newline may have been cut inside a task's id, which
    /// would make up a task. So a switch or wakeup there is kept only if a later field is present.
    #[inline]
    pub fn accept(&self, line: &Line, file: &str, warnings: &mut Warnings) -> bool {
        if line.is_terminated {
            return true;
        }
        let is_whole = match without_system(&self.name) {
            "sched_switch" => self.fields.int("next_prio").is_some(),
            "sched_waking" | "sched_wakeup" | "sched_wakeup_new" => {
                self.fields.int("prio").is_some()
            }
            _ => true,
        };
        let message = if is_whole {
            Line::MAY_BE_CUT
        } else {
            "the last line is cut"
        };
        warnings.add_as(WarningKind::Damaged, file, line.position, message);
        is_whole
    }

    #[inline]
    pub fn event(&self) -> Event<'_> {
        let Self { cpu, pid, tid, .. } = *self;
        let task_name = Some(self.task_name.as_str()).filter(|name| !name.is_empty());
        Event {
            cpu,
            pid,
            tid,
            task_name,
            fields: &self.fields,
            context: &self.context,
            ..Event::new(self.ts_ns, &self.name)
        }
    }
}

/// perf says `sched:sched_switch` where ftrace says `sched_switch`.
#[inline]
pub(crate) fn without_system(name: &str) -> &str {
    name.bytes()
        .position(|byte| byte == b':')
        .map_or(name, |colon| &name[colon + 1..])
}
