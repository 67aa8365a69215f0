//! Works out which thread a line belongs to, and which thread started which.
//!
//! On standard error strace prints an id only while it follows several threads, so the first
//! thread's id comes late or never. A child's lines may come before the clone that names it, or in
//! another file, so the tree is made at the end.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::arguments::Kind;
use super::line::Body;
use crate::build::Builder;
use crate::model::{CommandLine, StringId, TaskId};
use crate::sorting::Sorting;

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub name: StringId,
    pub kind: Kind,
    pub start_ns: i64,
}

#[derive(Default)]
pub(super) struct Thread {
    /// An unfinished call, and its arguments so far.
    pub open: Option<Call>,
    pub open_text: String,
    /// Where its last call ended.
    pub free_from_ns: i64,
    /// What `gettid` and `getpid` returned, for logs that say no more.
    pub own_tid: Option<i64>,
    pub own_pid: Option<i64>,
    pub has_execed: bool,
    /// As `-Y` last printed it.
    pub comm: Option<String>,
    is_listed: bool,
}

struct Birth {
    ts_ns: i64,
    parent: TaskId,
    is_thread: bool,
    /// The parent's name at that moment. It is `None` if the parent had only an inherited one.
    name: Option<String>,
    cmdline: Option<CommandLine>,
}

/// Threads are indexed as the builder's tasks are.
#[derive(Default)]
pub(super) struct Threads {
    all: Vec<Thread>,
    by_tid: FxHashMap<i64, TaskId>,
    /// The threads that strace follows, each after a flag that says whether it has called `exit`. A
    /// line with no id goes to the first of them, so those that are exiting are chosen last.
    followed: BTreeSet<(bool, TaskId)>,
    /// The first thread, for as long as no line has given its id.
    without_tid: Option<TaskId>,
    /// By the child's id, in the order read.
    births: FxHashMap<i64, Vec<Birth>>,
    /// Processes that `-p` attached to with all their threads.
    attached_pids: Vec<i64>,
}

impl Threads {
    #[inline]
    pub fn get(&mut self, task: TaskId) -> &mut Thread {
        &mut self.all[task.0 as usize]
    }

    pub fn find(&self, tid: i64) -> Option<TaskId> {
        self.by_tid.get(&tid).copied()
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> + use<> {
        (0..self.all.len() as u32).map(TaskId)
    }

    /// The thread that a line belongs to, given the id that it has, if any.
    #[inline]
    pub fn owner(&mut self, tid: Option<i64>, body: Body<'_>, trace: &mut Builder) -> TaskId {
        let Some(tid) = tid else {
            return match self.followed.first() {
                Some(&(_, task)) => task,
                None => self.add(None, trace),
            };
        };
        if let Some(task) = self.find(tid) {
            return task;
        }
        // A new id that no fork has returned is probably the first thread's. But while that thread
        // is in a fork, it is the child's, unless the line resumes a call, which a new thread
        // cannot do.
        if let Some(first) = self.without_tid
            && !self.births.contains_key(&tid)
        {
            let is_forking = self
                .get(first)
                .open
                .is_some_and(|call| call.kind == Kind::Fork);
            if !is_forking || matches!(body, Body::Resumed { .. }) {
                self.without_tid = None;
                self.by_tid.insert(tid, first);
                trace.task_mut(first).tid = Some(tid);
                return first;
            }
        }
        self.add(Some(tid), trace)
    }

    pub fn attach(&mut self, tid: i64, has_threads: bool, trace: &mut Builder) {
        if has_threads {
            self.attached_pids.push(tid);
        }
        if self.find(tid).is_none() {
            self.add(Some(tid), trace);
        }
    }

    fn add(&mut self, tid: Option<i64>, trace: &mut Builder) -> TaskId {
        let task = trace.add_task(tid, None);
        self.all.push(Thread {
            is_listed: true,
            free_from_ns: i64::MIN,
            ..Thread::default()
        });
        self.followed.insert((false, task));
        match tid {
            Some(tid) => {
                self.by_tid.insert(tid, task);
            }
            None => self.without_tid = Some(task),
        }
        task
    }

    /// Notes that the thread has called `exit`. With `-qq`, no later line will say that it is gone.
    pub fn mark_exiting(&mut self, task: TaskId) {
        if self.followed.remove(&(false, task)) {
            self.followed.insert((true, task));
        }
    }

    /// Stops following a thread, so that another can reuse its id.
    pub fn forget(&mut self, task: TaskId, trace: &mut Builder) {
        if std::mem::take(&mut self.get(task).is_listed) {
            self.followed.remove(&(false, task));
            self.followed.remove(&(true, task));
            self.without_tid.take_if(|first| *first == task);
            if let Some(tid) = trace.task_mut(task).tid {
                self.by_tid.remove(&tid);
            }
        }
    }

    pub fn forked(
        &mut self,
        ts_ns: i64,
        parent: TaskId,
        child_tid: i64,
        is_thread: bool,
        trace: &mut Builder,
    ) {
        let from = trace.task_mut(parent);
        let birth = Birth {
            ts_ns,
            parent,
            is_thread,
            name: from.name.clone(),
            cmdline: from.command_line(),
        };
        self.births.entry(child_tid).or_default().push(birth);
    }

    /// Gives each thread its parent, its process, and the name that it inherited.
    pub fn finish(mut self, trace: &mut Builder) {
        // An id can be reused. Its births are popped from the end, so the earliest goes to its
        // first thread.
        for births in self.births.values_mut() {
            births.order_by_key(|birth| std::cmp::Reverse(birth.ts_ns));
        }
        let mut children = FxHashMap::<TaskId, Vec<(TaskId, Birth)>>::default();
        let mut roots = Vec::new();
        for (task, thread) in self.tasks().zip(&self.all) {
            let known = trace.task_mut(task);
            let births = known.tid.and_then(|tid| self.births.get_mut(&tid));
            let is_its_own = |birth: &mut Birth| {
                birth.parent != task && known.end_ns.is_none_or(|end| birth.ts_ns <= end)
            };
            match births.and_then(|births| births.pop_if(is_its_own)) {
                Some(birth) => children
                    .entry(birth.parent)
                    .or_default()
                    .push((task, birth)),
                None => roots.push(task),
            }
            known.tid = known.tid.or(thread.own_tid).or(thread.own_pid);
        }
        for &root in &roots {
            let thread = &self.all[root.0 as usize];
            let tid = trace.task_mut(root).tid;
            let attached = match self.attached_pids[..] {
                [only] => Some(only),
                _ => None,
            };
            // A thread that has called `execve` leads its process, so its id is the pid. A lone
            // thread is taken to lead its process too, if nothing says otherwise.
            let is_leader = thread.has_execed || self.all.len() == 1;
            let pid = match tid {
                Some(tid) if thread.has_execed => Some(tid),
                _ if is_leader => attached.or(thread.own_pid).or(tid),
                _ => attached.or(thread.own_pid),
            };
            match pid {
                Some(pid) => trace.set_pid(root, pid),
                None if is_leader => trace.task_mut(root).process = Some(trace.add_process(None)),
                None => {}
            }
        }
        // Walk down from the roots, so that each parent has its process and name before its
        // children.
        let mut unvisited: Vec<_> = roots.into_iter().map(|root| (root, None, None)).collect();
        while let Some((parent, inherited_name, inherited_cmdline)) = unvisited.pop() {
            for (child, birth) in children.remove(&parent).unwrap_or_default() {
                let name = birth.name.or_else(|| inherited_name.clone());
                let cmdline = birth.cmdline.or_else(|| inherited_cmdline.clone());
                let process = if birth.is_thread {
                    trace.task_mut(parent).process
                } else {
                    let tid = trace.task_mut(child).tid;
                    Some(trace.add_process(tid))
                };
                let task = trace.task_mut(child);
                task.parent = Some(parent);
                task.start_ns = Some(birth.ts_ns);
                task.process = process;
                task.name = task.name.take().or_else(|| name.clone());
                task.inherit_command_line(cmdline.clone());
                unvisited.push((child, name, cmdline));
            }
        }
    }
}
