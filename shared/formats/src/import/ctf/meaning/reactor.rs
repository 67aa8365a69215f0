//! reactor-cpp, laid out as its own `ctf_to_json.py` does: workers under process 0, and a process for each reactor.

use rustc_hash::FxHashMap;

use super::report::Report;
use crate::build::Label;
use crate::model::{ProcessId, StringId, TaskId, TrackKind};

#[derive(Clone, Copy, PartialEq)]
pub enum ReactorEvent {
    Starts,
    Finishes,
    Schedule,
    Trigger,
}

impl ReactorEvent {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("reactor_cpp:")? {
            "reaction_execution_starts" => Self::Starts,
            "reaction_execution_finishes" => Self::Finishes,
            "schedule_action" => Self::Schedule,
            "trigger_reaction" => Self::Trigger,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Reactors {
    execution: Option<ProcessId>,
    /// The key is the real process id and the worker's number, as each program numbers its workers from 0.
    workers: FxHashMap<(Option<i64>, i64), TaskId>,
    reactors: FxHashMap<StringId, (ProcessId, FxHashMap<StringId, TaskId>)>,
}

impl Reactors {
    /// `None` if the event lacks one of its usual fields.
    pub fn report(&mut self, kind: ReactorEvent, report: &mut Report) -> Option<()> {
        let fields = report.event.fields;
        let logical_ns = report.int("timestamp_ns");
        report.args.clear();
        if let Some((microstep, logical_ns)) = report.int("timestamp_microstep").zip(logical_ns) {
            report
                .args
                .int("microstep", microstep)
                .int("timestamp_ns", logical_ns);
        }
        let element = fields.text(if kind == ReactorEvent::Schedule {
            "action_name"
        } else {
            "reaction_name"
        })?;
        if matches!(kind, ReactorEvent::Schedule | ReactorEvent::Trigger) {
            let task = self.element(&fields.text("reactor_name")?, &element, report);
            let is_schedule = kind == ReactorEvent::Schedule;
            let (name, cname) = if is_schedule {
                ("schedule", "terrible")
            } else {
                ("trigger", "light_memory_dump")
            };
            let name = report.trace.string(name);
            report.args.text("cname", cname);
            let label = Label {
                name,
                category: report.trace.string("Reactors"),
            };
            let track = report.trace.task_track(task, TrackKind::Instants);
            report.trace.instant(
                track,
                logical_ns.unwrap_or(report.ts_ns),
                label,
                report.args.args(),
            );
            return Some(());
        }
        let task = self.worker(report.int("worker_id")?, report);
        let track = report.trace.task_track(task, TrackKind::Slices);
        let name = report.trace.string(&element);
        if kind == ReactorEvent::Starts {
            let label = Label {
                name,
                category: report.trace.string("Execution"),
            };
            report
                .trace
                .begin(track, report.ts_ns, label, report.args.args());
        } else {
            report
                .trace
                .end(track, report.ts_ns, name, report.args.clear().args());
        }
        Some(())
    }

    fn worker(&mut self, id: i64, report: &mut Report) -> TaskId {
        let process = *self
            .execution
            .get_or_insert_with(|| add_process(0, "Execution", report));
        let key = (report.event.pid, id);
        *self
            .workers
            .entry(key)
            .or_insert_with(|| add_task(id, &format!("Worker {id}"), process, report))
    }

    fn element(&mut self, reactor: &str, element: &str, report: &mut Report) -> TaskId {
        let key = report.trace.string(reactor);
        let pid = self.reactors.len() as i64 + 1;
        let (process, elements) = self
            .reactors
            .entry(key)
            .or_insert_with(|| (add_process(pid, reactor, report), FxHashMap::default()));
        let key = report.trace.string(element);
        let tid = elements.len() as i64;
        *elements
            .entry(key)
            .or_insert_with(|| add_task(tid, element, *process, report))
    }
}

fn add_process(pid: i64, name: &str, report: &mut Report) -> ProcessId {
    let process = report.trace.add_process(Some(pid));
    report.trace.process_mut(process).name = Some(name.to_owned());
    process
}

fn add_task(tid: i64, name: &str, process: ProcessId, report: &mut Report) -> TaskId {
    let task = report.trace.add_task(Some(tid), Some(process));
    report.trace.name_task(task, name);
    task
}
