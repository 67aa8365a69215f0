//! Tasks and processes. Ids are reused, so an id names whichever lifetime is current.

use rustc_hash::FxHashMap;

use super::Builder;
use super::events::OpenSyscall;
use super::sched::TaskSchedule;
use crate::model::{Process, ProcessId, Task, TaskId, TrackId, TrackKind};
use crate::table::{Cell, Column, Total, Unit};

#[derive(Default)]
pub(super) struct Tasks {
    progress: Vec<TaskProgress>,
    by_tid: FxHashMap<i64, TaskId>,
    by_pid: FxHashMap<i64, ProcessId>,
    /// The main thread of each process, which is the thread whose id is the process id.
    leaders: FxHashMap<ProcessId, TaskId>,
    pub(super) stat_columns: FxHashMap<String, u32>,
}

/// What the builder must remember of a task between facts.
#[derive(Default)]
pub(super) struct TaskProgress {
    pub tracks: [Option<TrackId>; TrackKind::Unknown as usize + 1],
    pub schedule: TaskSchedule,
    pub syscall: OpenSyscall,
}

impl Tasks {
    #[inline]
    pub fn get(&mut self, task: TaskId) -> &mut TaskProgress {
        &mut self.progress[task.0 as usize]
    }
}

impl Builder {
    /// The current task with this thread id, made if there is none. It stays current after its exit.
    #[inline]
    pub fn task(&mut self, tid: i64) -> TaskId {
        self.find_task(tid)
            .unwrap_or_else(|| self.next_lifetime(tid))
    }

    #[inline]
    #[doc(hidden)]
    pub fn find_task(&self, tid: i64) -> Option<TaskId> {
        self.tasks.by_tid.get(&tid).copied()
    }

    /// Makes a task that takes over a thread id.
    #[doc(hidden)]
    pub fn next_lifetime(&mut self, tid: i64) -> TaskId {
        let task = self.add_task(Some(tid), None);
        self.tasks.by_tid.insert(tid, task);
        task
    }

    /// Makes a task that [`task`](Self::task) does not find, for sources whose thread ids are not unique.
    #[doc(hidden)]
    pub fn add_task(&mut self, tid: Option<i64>, process: Option<ProcessId>) -> TaskId {
        self.catalog.tasks.push(Task {
            tid,
            process,
            ..Task::default()
        });
        self.tasks.progress.push(TaskProgress::default());
        TaskId(self.catalog.tasks.len() as u32 - 1)
    }

    #[doc(hidden)]
    pub fn task_count(&self) -> u32 {
        self.catalog.tasks.len() as u32
    }

    #[inline]
    #[doc(hidden)]
    pub fn task_mut(&mut self, task: TaskId) -> &mut Task {
        &mut self.catalog.tasks[task.0 as usize]
    }

    /// Allocates only when the name changes, so it can be called for every event.
    #[inline]
    pub fn name_task(&mut self, task: TaskId, name: &str) {
        let known = &mut self.task_mut(task).name;
        if known.as_deref() != Some(name) {
            *known = Some(name.to_owned());
        }
    }

    /// The current process with this id, made if there is none.
    pub fn process(&mut self, pid: i64) -> ProcessId {
        match self.tasks.by_pid.get(&pid) {
            Some(&process) => process,
            None => self.next_process(pid),
        }
    }

    /// Makes a process that [`process`](Self::process) does not find.
    #[doc(hidden)]
    pub fn add_process(&mut self, pid: Option<i64>) -> ProcessId {
        self.catalog.processes.push(Process {
            pid,
            ..Process::default()
        });
        ProcessId(self.catalog.processes.len() as u32 - 1)
    }

    #[doc(hidden)]
    pub fn process_mut(&mut self, process: ProcessId) -> &mut Process {
        &mut self.catalog.processes[process.0 as usize]
    }

    /// Puts a task in its process, unless it has one. A second main thread means that the id was reused.
    #[inline]
    pub fn set_pid(&mut self, task: TaskId, pid: i64) {
        if self.task_mut(task).process.is_some() {
            return;
        }
        let mut process = self.process(pid);
        if self.task_mut(task).tid == Some(pid) {
            if self.tasks.leaders.contains_key(&process) {
                process = self.next_process(pid);
            }
            self.tasks.leaders.insert(process, task);
        }
        self.task_mut(task).process = Some(process);
    }

    /// A task is created. It inherits its parent's name and command line until it has its own.
    pub fn fork(&mut self, ts_ns: i64, parent: Option<TaskId>, child_tid: i64) -> TaskId {
        // Some sources show the child at work before they show the fork.
        let is_this_lifetime = |task: &Task| {
            task.end_ns.is_none_or(|end_ns| end_ns > ts_ns)
                && (task.parent.is_none() || task.start_ns == Some(ts_ns))
        };
        let child = match self.find_task(child_tid) {
            Some(known) if Some(known) != parent && is_this_lifetime(self.task_mut(known)) => known,
            _ => self.next_lifetime(child_tid),
        };
        let mut name = None;
        let mut cmdline = None;
        if let Some(parent) = parent {
            let parent = self.task_mut(parent);
            name.clone_from(&parent.name);
            cmdline = parent.command_line();
        }
        let task = self.task_mut(child);
        task.parent = parent;
        task.start_ns = Some(ts_ns);
        task.name = task.name.take().or(name);
        task.inherit_command_line(cmdline);
        self.include_time(ts_ns);
        self.schedule_birth(child, ts_ns, parent);
        child
    }

    /// A task is gone: its state and any open system call end here. Only the first report sets the time.
    pub fn exit(&mut self, ts_ns: i64, task: TaskId) {
        if self.task_mut(task).end_ns.is_none() {
            self.task_mut(task).end_ns = Some(ts_ns);
            self.include_time(ts_ns);
            self.abandon_syscall(task, ts_ns);
            // This frees the buffer that it kept for the arguments of its next call.
            self.tasks.get(task).syscall = OpenSyscall::default();
            self.schedule_death(task, ts_ns);
        }
    }

    /// Gives a task a total for the whole trace, as a column of the `tasks` table.
    ///
    /// The name of one of that table's own columns, such as `running_ns`, replaces what the rows would give there.
    pub fn stat(&mut self, task: TaskId, name: &str, unit: Unit, value: impl Into<Cell>) {
        let column = match self.tasks.stat_columns.get(name) {
            Some(&column) => column,
            None => {
                let column = self.catalog.stat_columns.len() as u32;
                self.catalog.stat_columns.push(Column::new(name, unit));
                self.tasks.stat_columns.insert(name.to_owned(), column);
                column
            }
        };
        self.task_mut(task).stats.set(column, &value.into());
    }

    /// Declares how a column that [`stat`](Self::stat) has made is totalled over tasks, if its values do not add up.
    pub fn set_stat_total(&mut self, name: &str, total: Total) {
        if let Some(&column) = self.tasks.stat_columns.get(name) {
            self.catalog.stat_columns[column as usize].total = total;
        }
    }

    /// Makes a process that takes over an id.
    #[doc(hidden)]
    pub fn next_process(&mut self, pid: i64) -> ProcessId {
        let process = self.add_process(Some(pid));
        self.tasks.by_pid.insert(pid, process);
        process
    }

    /// Names each process that has no name after its main thread.
    pub(super) fn name_processes(&mut self) {
        for task in &mut self.catalog.tasks {
            // The source may give the process id only for the other threads. The main thread is then the task with that id.
            if task.process.is_none()
                && let Some(tid) = task.tid
                && let Some(process) = self.tasks.by_pid.get(&tid)
                && !self.tasks.leaders.contains_key(process)
            {
                task.process = Some(*process);
            }
            let Some(process) = task.process else {
                continue;
            };
            let process = &mut self.catalog.processes[process.0 as usize];
            if process.name.is_none() && process.pid == task.tid {
                process.name.clone_from(&task.name);
            }
        }
    }
}
