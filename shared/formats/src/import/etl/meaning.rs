//! What Windows' events mean: processes, threads, switches, wakeups, disk requests and activities.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::samples::Samples;
use super::stream::Stream;
use crate::build::{Builder, Label, Leaving, WakePhase};
use crate::event::{Event, EventStream};
use crate::model::{Actor, ArgsWriter, Owner, ProcessId, StringId, TaskId, TrackKind};
use crate::{Position, WarningKind};

const OPCODE_START: u8 = 1;
const OPCODE_STOP: u8 = 2;
/// A sample that was taken in a deferred call or an interrupt handler.
const IN_DPC_OR_ISR: i64 = 3;
/// The states of a thread that a context switch reports, from the kernel's `KTHREAD_STATE`.
const READY: i64 = 1;
const RUNNING: i64 = 2;
const STANDBY: i64 = 3;
const TERMINATED: i64 = 4;
const WAITING: i64 = 5;
const DEFERRED_READY: i64 = 7;

#[derive(Default)]
struct Program {
    command_line: Option<Arc<str>>,
    parent: Option<i64>,
    exit_status: Option<i64>,
}

#[derive(Default)]
pub(super) struct Windows {
    programs: FxHashMap<ProcessId, Program>,
    /// The first thread seen of each process, which stands for it as a parent.
    first_threads: FxHashMap<i64, TaskId>,
    samples: Samples,
    has_switches: bool,
    args: ArgsWriter,
}

impl Windows {
    pub fn event(&mut self, stream: &Stream, trace: &mut Builder) -> Option<()> {
        let event = stream.event();
        let (record, cpu) = stream.buffers.record()?;
        let ts_ns = event.ts_ns?;
        trace.count_events(1);
        trace.include_time(ts_ns);
        let understood = match event.name.split_once('/').unwrap_or_default() {
            _ if stream.describes_itself => None,
            ("EventTrace", _) => Some(()),
            ("Process", step) => self.process(step, &event, trace),
            ("Thread", "CSwitch") => self.switch(&event, trace),
            ("Thread", "ReadyThread") => {
                let waker = match trace.occupant(cpu) {
                    Actor::Idle => Actor::Interrupt,
                    occupant => occupant,
                };
                thread(&event, "TThreadId", trace)
                    .map(|task| trace.wakeup(ts_ns, task, waker, WakePhase::Done))
            }
            ("Thread", "CompactCSwitch") => {
                trace.warn(
                    WarningKind::Unsupported,
                    Position::Whole,
                    "a batch of compact context switches was skipped; record with CSWITCH",
                );
                Some(())
            }
            ("Thread", step) => self.thread(step, &event, trace),
            ("Image", _) => self.samples.image(&event),
            ("PerfInfo", _) => match thread(&event, "ThreadId", trace) {
                Some(task) => self.samples.sample(&event, record.ticks, Owner::Task(task)),
                None if event.fields.int("Flags")? & IN_DPC_OR_ISR != 0 => {
                    self.samples.sample(&event, record.ticks, Owner::Cpu(cpu))
                }
                None => Some(()),
            },
            ("StackWalk", "KeyDefinition") => return self.samples.define_key(&event),
            ("StackWalk", _) => return self.samples.stack(&event),
            ("DiskIo", operation) => {
                self.disk_request(operation, &event, stream.log.counter_hertz, trace)
            }
            _ => None,
        };
        if understood.is_some() {
            return understood;
        }
        let task = event.tid.filter(|&tid| tid > 0).map(|tid| trace.task(tid));
        if let Some((task, pid)) = task.zip(event.pid) {
            trace.set_pid(task, pid);
        }
        let owner = task.map_or(Owner::Cpu(cpu), Owner::Task);
        let label = Label::from(trace.string(event.name));
        // Without an activity's id, a start and a stop can only pair on their thread.
        let pairing_tid = if record.activity == [0; 16] {
            event.tid
        } else {
            None
        };
        let key = Builder::key((event.pid, record.activity, pairing_tid));
        let args = self.args.clear().fields(event.fields).args();
        match record.opcode {
            OPCODE_START if stream.describes_itself => {
                trace.async_begin(owner, key, ts_ns, label, args);
            }
            OPCODE_STOP if stream.describes_itself => {
                trace.async_end(key, ts_ns, StringId::EMPTY, args);
            }
            _ => {
                let track = trace.track(owner, TrackKind::Instants, "");
                trace.instant(track, ts_ns, label, args);
            }
        }
        Some(())
    }

    pub fn finish(&self, trace: &mut Builder) {
        self.samples.finish(trace);
        for id in (0..trace.task_count()).map(TaskId) {
            let Some((&process, program)) = trace
                .task_mut(id)
                .process
                .and_then(|process| self.programs.get_key_value(&process))
            else {
                continue;
            };
            let name = trace.process_mut(process).name.clone();
            let task = trace.task_mut(id);
            task.name = task.name.take().or(name);
            task.parent = task.parent.or(program
                .parent
                .and_then(|parent| self.first_threads.get(&parent).copied()));
            task.cmdline = program.command_line.clone();
            task.exit_status = program.exit_status;
        }
    }

    fn process(&mut self, step: &str, event: &Event, trace: &mut Builder) -> Option<()> {
        let fields = event.fields;
        let pid = event.fields.int("ProcessId")?;
        // Windows reuses ids quickly, so a start under the id of a process that has ended is a new process.
        let has_ended = self
            .programs
            .get(&trace.process(pid))
            .is_some_and(|program| program.exit_status.is_some());
        let process = if step == "Start" && has_ended {
            trace.next_process(pid)
        } else {
            trace.process(pid)
        };
        trace.process_mut(process).name = Some(fields.text("ImageFileName")?.into());
        let program = self.programs.entry(process).or_default();
        program.command_line = fields
            .text("CommandLine")
            .filter(|line| !line.is_empty())
            .map(Arc::from);
        program.parent = fields.int("ParentId");
        if step == "End" {
            program.exit_status = fields.int("ExitStatus");
        }
        Some(())
    }

    fn thread(&mut self, step: &str, event: &Event, trace: &mut Builder) -> Option<()> {
        let ts_ns = event.ts_ns?;
        let pid = event.fields.int("ProcessId")?;
        let tid = event.fields.int("TThreadId")?;
        if tid == 0 {
            return Some(());
        }
        let creator = event.tid.filter(|&creator| creator > 0 && creator != tid);
        let task = match step {
            "Start" => {
                let creator = creator.map(|creator| trace.task(creator));
                let task = trace.fork(ts_ns, creator, tid);
                trace.task_mut(task).name = None;
                task
            }
            _ => trace.task(tid),
        };
        trace.set_pid(task, pid);
        self.first_threads.entry(pid).or_insert(task);
        if let Some(name) = event.fields.text("ThreadName")
            && !name.is_empty()
        {
            trace.name_task(task, &name);
        }
        // In a trace with context switches, a thread ends at its last switch instead.
        if step == "End" && !self.has_switches {
            trace.exit(ts_ns, task);
        }
        Some(())
    }

    fn switch(&mut self, event: &Event, trace: &mut Builder) -> Option<()> {
        let leaving = match event.fields.int("OldThreadState")? {
            READY | RUNNING | STANDBY | DEFERRED_READY => Leaving::Preempted,
            TERMINATED => Leaving::Dead,
            WAITING => Leaving::Sleeping,
            _ => Leaving::Waiting,
        };
        let [old, new] = ["OldThreadId", "NewThreadId"]
            .map(|key| thread(event, key, trace).map_or(Actor::Idle, Actor::Task));
        self.has_switches = true;
        trace.switch(event.ts_ns?, event.cpu?, old, leaving, new);
        Some(())
    }

    /// Windows logs a request when it completes, with its duration, from which its start follows.
    fn disk_request(
        &mut self,
        operation: &str,
        event: &Event,
        hertz: u64,
        trace: &mut Builder,
    ) -> Option<()> {
        let ticks = u128::from(event.fields.int("HighResResponseTime")? as u64);
        let dur_ns = i64::try_from((ticks * 1_000_000_000).checked_div(hertz.into())?).ok()?;
        let track = trace.track(
            Owner::Global,
            TrackKind::AsyncSlices,
            &format!("disk {}", event.fields.int("DiskNumber")?),
        );
        let name = match operation {
            "Read" => "disk read",
            "Write" => "disk write",
            _ => "disk flush",
        };
        let label = Label {
            name: trace.string(name),
            category: trace.string("block"),
        };
        trace.lone_slice(
            track,
            event.ts_ns?.checked_sub(dur_ns)?,
            dur_ns,
            label,
            self.args.clear().fields(event.fields).args(),
        );
        Some(())
    }
}

/// The thread whose id is in the field `key`, or `None` for the idle thread.
fn thread(event: &Event, key: &str, trace: &mut Builder) -> Option<TaskId> {
    event
        .fields
        .int(key)
        .filter(|&tid| tid > 0 && tid != i64::from(u32::MAX))
        .map(|tid| trace.task(tid))
}
