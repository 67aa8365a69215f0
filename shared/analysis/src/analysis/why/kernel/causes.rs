//! Tells what a wait was for, from the task's state, the call that it was in and who woke it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::{Call, History, Stretch};
use crate::Result;
use crate::analysis::Query;
use crate::analysis::why::segment::{Cause, Segment};
use crate::event::Fields;
use crate::model::system_calls::CallClass;
use crate::model::system_calls::futex::FutexCall;
use crate::model::{ProcessId, State, TaskId, TrackKind};

#[derive(PartialEq, Eq, Hash)]
pub struct Futex {
    process: Option<ProcessId>,
    address: u64,
}

/// What one task did with one futex.
#[derive(Default)]
struct FutexUse {
    has_waited: bool,
    has_woken: bool,
}

impl History<'_> {
    /// A wait as a segment, with its cause and the call that it was in.
    pub async fn explain(&mut self, task: TaskId, wait: Stretch) -> Result<Segment> {
        let call = self
            .call_before(task, wait.span.start_ns.saturating_add(1))?
            .filter(|call| call.row.end_ns() > wait.span.start_ns);
        let cause = match call {
            Some(call) => self.cause_in_call(task, wait, call).await?,
            None if wait.state != State::Blocked => Cause::Unknown,
            // Outside a system call, only a page fault blocks a task.
            None if self.has_calls(task) => Cause::PageFault,
            None if self.may_lack_calls() => Cause::Unknown,
            None => Cause::Disk,
        };
        Ok(Segment {
            span: wait.span,
            task,
            cause,
            object: call.into(),
            inference: None,
        })
    }

    /// True if a task that has no calls may have made some outside the range that the trace was cut to.
    fn may_lack_calls(&self) -> bool {
        let catalog = self.query.catalog();
        catalog.is_range() && catalog.records(TrackKind::Syscalls)
    }

    /// False if a wait is plainly for work, a timer or a child. Unlike [`explain`](Self::explain), it reads no arguments.
    pub fn may_be_stall(&mut self, task: TaskId, wait: Stretch) -> Result<bool> {
        if matches!(wait.state, State::Runnable | State::Blocked) {
            return Ok(true);
        }
        let call = self.call_before(task, wait.span.start_ns.saturating_add(1))?;
        Ok(matches!(
            call.map(|call| call.class),
            Some(CallClass::Futex | CallClass::Lock | CallClass::Sync)
        ))
    }

    async fn cause_in_call(&mut self, task: TaskId, wait: Stretch, call: Call) -> Result<Cause> {
        Ok(match call.class {
            CallClass::Wait | CallClass::Fork => Cause::Child,
            CallClass::Sync => Cause::Disk,
            CallClass::Memory => Cause::Unknown,
            _ if wait.state == State::Blocked => Cause::Disk,
            CallClass::Sleep => Cause::Timer,
            _ if self.has_timed_out(wait, call)? => Cause::Timer,
            CallClass::Futex => self.futex_cause(task, wait, call).await?,
            CallClass::Lock => Cause::Lock,
            CallClass::Poll | CallClass::Message => Cause::Ipc,
            CallClass::Transfer => self.transfer_cause(wait, call)?,
            CallClass::Other => Cause::Unknown,
        })
    }

    fn has_timed_out(&self, wait: Stretch, call: Call) -> Result<bool> {
        if call.class == CallClass::Poll {
            return Ok(call.result() == Some(0));
        }
        let Some(error) = call.row.as_syscall().error() else {
            return Ok(false);
        };
        if wait.waker.task().is_some() {
            return Ok(false);
        }
        let error = self.query.trace.text(error)?;
        Ok(matches!(&*error, "ETIMEDOUT" | "EAGAIN"))
    }

    /// The cause of a wait in `read`, `write` or the like.
    fn transfer_cause(&self, wait: Stretch, call: Call) -> Result<Cause> {
        // Neither a timer nor a disk wakes through a task, so the file need not be looked up.
        if wait.waker.task().is_some() {
            return Ok(Cause::Ipc);
        }
        let args = self.query.trace.args(call.id)?;
        Ok(match args.args().text("file") {
            Some(file) if file.contains("timerfd") => Cause::Timer,
            Some(file) if !file.starts_with('/') => Cause::Ipc,
            // A wait for a disk is not interruptible, so this file is a pipe or a device.
            _ if wait.state == State::Sleeping => Cause::Ipc,
            _ => Cause::Unknown,
        })
    }

    async fn futex_cause(&mut self, task: TaskId, wait: Stretch, call: Call) -> Result<Cause> {
        if self.mutexes.is_none() {
            self.mutexes = Some(self.find_mutexes().await?);
        }
        let args = self.query.trace.args(call.id)?;
        let task = self.query.catalog().task(task);
        let process = task.and_then(|task| task.process);
        if let Some(address) = FutexCall::address_of(args.args())
            && let Some(mutexes) = &self.mutexes
            && mutexes.contains(&Futex { process, address })
        {
            return Ok(Cause::Lock);
        }
        // `pthread_join` is woken by the kernel as the thread exits, so the waker is in no futex call.
        if let Some(waker) = wait.waker.task()
            && !self.query.catalog().is_cut_after(wait.span.end_ns)
            && let Some(waking_call) = self.call_before(waker, wait.span.end_ns)?
            && waking_call.class != CallClass::Futex
        {
            return Ok(Cause::Child);
        }
        Ok(Cause::Ipc)
    }

    /// A task both waits on a mutex and wakes it. With a condition variable, it does only one or the other.
    async fn find_mutexes(&mut self) -> Result<FxHashSet<Futex>> {
        let whole = Query::new(&self.query.trace);
        let mut mutexes = FxHashSet::default();
        for (id, track) in whole.tracks(TrackKind::Syscalls) {
            let mut uses = FxHashMap::<u64, FutexUse>::default();
            let scan = whole.scan_with_args(id, |row, rows| {
                if let Ok(CallClass::Futex) = self.class_of(row.as_syscall().name())
                    && let Some(address) = FutexCall::address_of(rows.args())
                {
                    let is_wake = match FutexCall::of(rows.args()) {
                        Some(call) => call.command.is_wake(),
                        // Only a wake returns a count of the tasks that it woke.
                        None => row.as_syscall().result() > Some(0),
                    };
                    let used = uses.entry(address).or_default();
                    used.has_woken |= is_wake;
                    used.has_waited |= !is_wake;
                }
            });
            scan.await?;
            let process = whole.catalog().process_of(track.owner);
            for (address, used) in uses {
                if used.has_waited && used.has_woken {
                    mutexes.insert(Futex { process, address });
                }
            }
        }
        Ok(mutexes)
    }
}
