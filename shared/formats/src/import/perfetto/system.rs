//! What the tracing service reads from procfs, and says of its own buffers.

use rustc_hash::FxHashMap;

use super::schema::{stats, tree};
use crate::build::Builder;
use crate::model::{CommandLine, Owner, TaskId};
use crate::protobuf::{Field, Message};
use crate::table::Unit;
use crate::{Position, WarningKind};

/// The fields of `ProcessStats.Process` that are in KiB.
const MEMORY_COUNTERS: [(u32, &str); 8] = [
    (2, "mem.virt"),
    (3, "mem.rss"),
    (4, "mem.rss.anon"),
    (5, "mem.rss.file"),
    (6, "mem.rss.shmem"),
    (7, "mem.swap"),
    (8, "mem.locked"),
    (9, "mem.rss.watermark"),
];

/// What a process tree says about one process or thread.
#[derive(Default)]
struct Listed {
    pid: Option<i64>,
    parent: Option<i64>,
    name: Option<String>,
    cmdline: Vec<String>,
}

/// The tasks in the process trees, by id. A tree lists the whole system, so it only adds names and
/// parents to the tasks that have events in the trace.
#[derive(Default)]
pub struct System(FxHashMap<i64, Listed>);

impl System {
    pub fn add_process_tree(&mut self, message: &Message<'_>) {
        for process in message.messages(tree::PROCESSES) {
            let Some(pid) = process.int(tree::PROCESS_PID) else {
                continue;
            };
            let listed = self.0.entry(pid).or_default();
            listed.pid = Some(pid);
            listed.parent = process.int(tree::PROCESS_PARENT);
            listed.cmdline = process
                .each(tree::PROCESS_CMDLINE)
                .map(Field::text)
                .map(String::from)
                .collect();
        }
        for thread in message.messages(tree::THREADS) {
            let Some(tid) = thread.int(tree::THREAD_TID) else {
                continue;
            };
            let listed = self.0.entry(tid).or_default();
            listed.pid = thread.int(tree::THREAD_PID);
            listed.name = thread.text(tree::THREAD_NAME).map(String::from);
        }
    }

    pub fn name_tasks(&self, trace: &mut Builder) {
        // The threads of a process share one copy of its command line.
        let mut lines = FxHashMap::<Option<i64>, CommandLine>::default();
        for id in (0..trace.task_count()).map(TaskId) {
            let Some(listed) = trace.task_mut(id).tid.and_then(|tid| self.0.get(&tid)) else {
                continue;
            };
            if let Some(pid) = listed.pid {
                trace.set_pid(id, pid);
            }
            let cmdline = listed
                .pid
                .and_then(|pid| self.0.get(&pid))
                .map_or(&[][..], |process| &process.cmdline);
            let parent = listed
                .parent
                .and_then(|pid| trace.find_task(pid))
                .filter(|&parent| parent != id);
            let task = trace.task_mut(id);
            task.parent = task.parent.or(parent);
            task.name = task
                .name
                .take()
                .or(listed.name.clone())
                .or(listed.cmdline.first().cloned());
            let line = lines
                .entry(listed.pid)
                .or_insert_with(|| CommandLine::from_arguments(cmdline));
            if cmdline.iter().any(|argument| !argument.is_empty()) {
                task.set_command_line(Some(line.clone()));
            }
            if let Some((process, program)) = task.process.zip(cmdline.first()) {
                trace
                    .process_mut(process)
                    .name
                    .get_or_insert_with(|| program.clone());
            }
        }
    }
}

pub fn process_counters(message: &Message<'_>, ts_ns: i64, trace: &mut Builder) {
    trace.count_events(1);
    for process in message.messages(stats::PROCESSES) {
        let Some(pid) = process.int(stats::PROCESS_PID) else {
            continue;
        };
        for (number, name) in MEMORY_COUNTERS {
            let Some(kib) = process.int(number) else {
                continue;
            };
            let owner = Owner::Process(trace.process(pid));
            let track = trace.counter_track(owner, name, Unit::Bytes);
            trace.counter(track, ts_ns, kib.saturating_mul(1024));
        }
    }
}

/// Warns if a `TraceStats` says that one of the service's buffers was full.
pub fn report_buffers(message: &Message<'_>, trace: &mut Builder) {
    for (number, end) in [
        (stats::BUFFER_OVERWRITTEN, "start"),
        (stats::BUFFER_DISCARDED, "end"),
    ] {
        if message
            .messages(stats::BUFFERS)
            .any(|buffer| buffer.is_set(number))
        {
            let message = format!(
                "a buffer was full, so the {end} of the trace is incomplete; raise its size_kb"
            );
            trace.warn(WarningKind::Lost, Position::Whole, &message);
            trace.lost(crate::model::Loss::default());
        }
    }
}
