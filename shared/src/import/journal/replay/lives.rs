//! Threads come and go.

use super::{Glimpses, Replay, Thread, Totals};
use crate::build::Builder;
use crate::model::TaskId;
use crate::sorting::Sorting;

impl Replay {
    fn living(&self, tid: u32, trace: &mut Builder) -> Option<&Thread> {
        self.threads.get(&tid).filter(|thread| trace.task_mut(thread.task).end_ns.is_none())
    }

    fn insert(&mut self, pid: u32, tid: u32, task: TaskId, born_ns: Option<i64>, trace: &mut Builder) -> &mut Thread {
        trace.set_pid(task, pid.into());
        let (glimpses, totals) = (Glimpses::new(born_ns), Totals::new(born_ns.is_some()));
        let thread = Thread {
            task,
            pid,
            call: None,
            last_call_ns: 0,
            found_ns: None,
            is_held: false,
            was_forked: born_ns.is_some(),
            is_32_bit: false,
            unseen_since_ns: None,
            glimpses,
            totals,
        };
        self.calls.files.add_thread(pid);
        if let Some(former) = self.threads.remove(&tid) {
            self.conclude(former, trace);
        }
        self.threads.entry(tid).or_insert(thread)
    }

    pub(super) fn present(&mut self, ts_ns: i64, pid: u32, tid: u32, parent_pid: u32, name: &str, trace: &mut Builder) {
        if self.living(tid, trace).is_some() {
            return;
        }
        self.start_ns.get_or_insert(ts_ns);
        trace.include_time(ts_ns);
        let task = trace.next_lifetime(tid.into());
        let creator = self.living(if pid == tid { parent_pid } else { pid }, trace);
        let (parent, is_32_bit) =
            (creator.map(|creator| creator.task), creator.is_some_and(|creator| creator.is_32_bit));
        let cmdline = parent.filter(|_| pid != tid).and_then(|leader| trace.task_mut(leader).cmdline.clone());
        let described = trace.task_mut(task);
        (described.parent, described.cmdline) = (parent, cmdline);
        described.name = Some(name.to_owned()).filter(|name| !name.is_empty());
        let thread = self.insert(pid, tid, task, None, trace);
        (thread.unseen_since_ns, thread.found_ns, thread.is_32_bit) = (Some(ts_ns), Some(ts_ns), is_32_bit);
    }

    pub(super) fn fork(
        &mut self,
        ts_ns: i64,
        pid: u32,
        tid: u32,
        parent_pid: u32,
        parent_tid: u32,
        trace: &mut Builder,
    ) {
        // Its exit may have been lost.
        self.exit(ts_ns, tid, trace);
        let parent = self.threads.get(&parent_tid);
        let is_32_bit = parent.is_some_and(|parent| parent.is_32_bit);
        let task = trace.fork(ts_ns, parent.map(|parent| parent.task), tid.into());
        self.insert(pid, tid, task, Some(ts_ns), trace).is_32_bit = is_32_bit;
        if pid == tid {
            self.calls.files.fork(parent_pid, pid);
            self.usage.begin(ts_ns, pid);
        }
    }

    pub(super) fn exec(&mut self, ts_ns: i64, pid: u32, name: &str, trace: &mut Builder) {
        // A thread other than the first has called it, and has taken the first one's id.
        if self.living(pid, trace).is_none() {
            let mut others: Vec<u32> =
                self.threads.iter().filter(|(_, each)| each.pid == pid).map(|(&tid, _)| tid).collect();
            others.order();
            others.into_iter().for_each(|tid| self.exit(ts_ns, tid, trace));
            let former = self.task_of(pid).map(|former| trace.task_mut(former).clone()).unwrap_or_default();
            let task = trace.next_lifetime(pid.into());
            let described = trace.task_mut(task);
            (described.process, described.parent, described.start_ns) = (former.process, former.parent, Some(ts_ns));
            self.insert(pid, pid, task, None, trace);
        }
        if let Some(thread) = self.threads.get_mut(&pid) {
            thread.is_held = false;
            trace.name_task(thread.task, name);
        }
    }

    pub(super) fn exit(&mut self, ts_ns: i64, tid: u32, trace: &mut Builder) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let exit_code = self.calls.abandon(ts_ns, thread, trace);
        trace.exit(ts_ns, thread.task);
        let Thread { pid, task, was_forked, .. } = *thread;
        if let Some(leader) = self.task_of(pid) {
            let status = &mut trace.task_mut(leader).exit_status;
            *status = status.or(exit_code);
        }
        if pid == tid {
            self.usage.end(ts_ns, pid, trace);
        }
        if was_forked {
            self.retire_later(ts_ns, tid, task, trace);
        }
    }
}
