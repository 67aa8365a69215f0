//! How tasks begin, change their names and end.

use rustc_hash::FxHashMap;

use super::{Coverage, Kernel, Moment};
use crate::build::Builder;
use crate::model::{Actor, TaskId};

const CLONE_THREAD: i64 = 0x1_0000;
/// Up to three events report one fork. Reports of the same parent and child that are closer than this
/// are taken for the same fork.
const SAME_FORK_NS: i64 = 1_000_000_000;
/// The kernel cuts a task's name to this length.
const MAX_TASK_NAME_BYTES: usize = 15;

/// In a container, perf stamps a record with the container's ids, while the tracepoint's fields hold the host's.
#[derive(Default)]
pub(super) struct Namespace {
    pub is_possible: bool,
    local_ids: FxHashMap<i64, i64>,
}

impl Namespace {
    /// Learns the container's id of the task in which the event happened. `host_id` is its id on the host.
    #[inline]
    pub fn learn(&mut self, host_id: i64, at: Moment) {
        if self.is_possible
            && let Some(tid @ 1..) = at.event.tid
            && tid != host_id
        {
            self.local_ids.insert(host_id, tid);
        }
    }

    /// Translates a host id to the container's. Returns `None` for a task that has not been seen in it.
    #[inline]
    pub fn local(&self, id: i64) -> Option<i64> {
        if self.local_ids.is_empty() || id == 0 {
            Some(id)
        } else {
            self.local_ids.get(&id).copied()
        }
    }
}

impl Kernel {
    pub(super) fn fork(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        // LTTng gives thread and process ids; the others give thread ids under the name `pid`.
        let (child_id, child_pid) = match at.int("child_tid") {
            Some(tid) => (tid, at.int("child_pid")),
            None => (at.int("child_pid")?, None),
        };
        let parent_id = ["parent_tid", "parent_pid", "pid"]
            .into_iter()
            .find_map(|key| at.int(key))?;
        self.namespace.learn(parent_id, at);
        let parent = self.actor(parent_id, trace).task();
        if child_pid.is_some()
            && let Some(parent) = parent
            && let Some(pid) = at.int("parent_pid")
        {
            trace.set_pid(parent, pid);
        }
        if !self.namespace.local_ids.is_empty() {
            let local_id = self.task(parent?).newest_child.take()?;
            self.namespace.local_ids.insert(child_id, local_id);
            return Some(());
        }
        let child = born(at.ts_ns, parent, child_id, trace)?;
        if let Some(pid) = child_pid {
            trace.set_pid(child, pid);
        }
        if let Some(name) = at.event.fields.text("child_comm") {
            trace.name_task(child, &name);
        }
        Some(())
    }

    pub(super) fn new_task(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        if !self.namespace.local_ids.is_empty() {
            return None;
        }
        let tid = at.int("pid")?;
        let parent = at.actor.task();
        let child = born(at.ts_ns, parent, tid, trace)?;
        if let Some(name) = at.event.fields.text("comm") {
            trace.name_task(child, &name);
        }
        match at.int("clone_flags") {
            Some(flags) if flags & CLONE_THREAD == 0 => trace.set_pid(child, tid),
            Some(_) => {
                let process = parent.and_then(|parent| trace.task_mut(parent).process);
                trace.task_mut(child).process = trace.task_mut(child).process.or(process);
            }
            None => {}
        }
        Some(())
    }

    pub(super) fn rename(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let task = at
            .int("pid")
            .map_or(at.actor, |id| self.actor(id, trace))
            .task()?;
        trace.name_task(task, &at.event.fields.text("newcomm")?);
        Some(())
    }

    pub(super) fn exec(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let id = at.int("pid").or_else(|| at.int("tid"))?;
        self.namespace.learn(id, at);
        let mut task = self.actor(id, trace).task()?;
        let pid = self.namespace.local(id)?;
        let old_id = at
            .int("old_pid")
            .or_else(|| at.int("old_tid"))
            .filter(|&old_id| old_id != id);
        if let Some(thread) = old_id.and_then(|old_id| self.actor(old_id, trace).task()) {
            // A thread that calls exec takes over the id of the main thread, which is gone.
            let process = trace.task_mut(task).process;
            trace.exit(at.ts_ns, thread);
            trace.exit(at.ts_ns, task);
            task = trace.next_lifetime(pid);
            trace.task_mut(task).process = process;
            trace.task_mut(task).start_ns = Some(at.ts_ns);
        }
        if self.coverage == Coverage::SwitchRecords || old_id.is_some() && self.has_switches {
            trace.switch_in(at.ts_ns, at.event.cpu, Actor::Task(task));
        }
        trace.set_pid(task, pid);
        self.start_program(task, trace);
        let needs_name = self.doubts_task_names || at.event.task_name.is_none();
        if needs_name && let Some(path) = at.event.fields.text("filename") {
            let name = path.rsplit('/').next().unwrap_or_default();
            trace.name_task(task, &name[..name.floor_char_boundary(MAX_TASK_NAME_BYTES)]);
        }
        // Returning `None` keeps the event as an instant too, which shows the program's path.
        None
    }

    pub(super) fn exit(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let id = at.int("pid").or_else(|| at.int("tid"))?;
        self.namespace.learn(id, at);
        let task = self.actor(id, trace).task()?;
        if let Some(name) = at.event.fields.text("comm") {
            trace.name_task(task, &name);
        }
        if !self.has_exit_records {
            self.exiting(at, task, trace);
        }
        Some(())
    }

    /// Notes that a task has reported its exit. It runs on for a while, so if the trace will show its
    /// last context switch, it ends there instead of here.
    pub(super) fn exiting(&mut self, at: Moment, task: TaskId, trace: &mut Builder) {
        self.task(task).is_exiting = true;
        self.release_held_calls(task, trace);
        let has_last_switch = matches!(self.coverage, Coverage::System | Coverage::Filtered);
        if !has_last_switch || !self.has_switches {
            trace.exit(at.ts_ns, task);
        }
    }
}

/// Starts a new task, unless another event has already reported the same fork.
pub(super) fn born(
    ts_ns: i64,
    parent: Option<TaskId>,
    tid: i64,
    trace: &mut Builder,
) -> Option<TaskId> {
    let reported = trace.find_task(tid).filter(|&known| {
        let known = trace.task_mut(known);
        let is_recent = known
            .start_ns
            .is_some_and(|start_ns| ts_ns.saturating_sub(start_ns) < SAME_FORK_NS);
        is_recent && known.parent == parent && known.end_ns.is_none()
    });
    if tid <= 0 {
        return None;
    }
    Some(reported.unwrap_or_else(|| trace.fork(ts_ns, parent, tid)))
}

/// LTTng lists the tasks that exist as it starts.
pub(super) fn dumped_task(at: Moment, trace: &mut Builder) -> Option<()> {
    let task = trace.task(at.int("tid").filter(|&tid| tid > 0)?);
    trace.set_pid(task, at.int("pid")?);
    trace.name_task(task, &at.event.fields.text("name")?);
    if let Some(parent @ 1..) = at.int("ppid")
        && trace.task_mut(task).parent.is_none()
    {
        trace.task_mut(task).parent = Some(trace.task(parent));
    }
    Some(())
}
