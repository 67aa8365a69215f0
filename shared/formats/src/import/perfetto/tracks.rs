//! Track descriptors: a tree whose nodes belong to a thread, a process or nobody.

use rustc_hash::FxHashMap;

use super::schema::{counter, process, thread, track};
use crate::annex::Identities;
use crate::build::Builder;
use crate::model::{Owner, ProcessId, TaskId, TrackId, TrackKind};
use crate::protobuf::Message;
use crate::table::Unit;

const MAX_ANCESTORS: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct Counter {
    pub multiplier: Option<i64>,
    pub is_incremental: bool,
    unit: Unit,
}

#[derive(Default)]
struct Descriptor {
    parent: Option<u64>,
    name: String,
    /// Set for the track of a thread or a process itself.
    owner: Option<Owner>,
    counter: Counter,
    has_state: bool,
    /// The tracks of the trace that were made for it, at most one of each kind.
    made: Vec<(TrackKind, TrackId)>,
}

#[derive(Default)]
pub struct Tracks {
    descriptors: FxHashMap<u64, Descriptor>,
    tasks: FxHashMap<(i64, i64), TaskId>,
}

impl Identities for Tracks {
    fn process_with_id(&mut self, pid: i64, trace: &mut Builder) -> ProcessId {
        trace.process(pid)
    }

    fn task_with_ids(&mut self, pid: i64, tid: i64, trace: &mut Builder) -> TaskId {
        self.task(pid, tid, trace)
    }
}

impl Tracks {
    pub fn describe(&mut self, message: &Message<'_>, trace: &mut Builder) {
        let task = message
            .message(track::THREAD)
            .and_then(|thread| self.describe_thread(&thread, trace));
        let process = message
            .message(track::PROCESS)
            .and_then(|process| self.describe_process(&process, trace));
        let descriptor = self
            .descriptors
            .entry(message.uint(track::UUID).unwrap_or(0))
            .or_default();
        descriptor.parent = message
            .uint(track::PARENT)
            .filter(|&parent| parent != 0)
            .or(descriptor.parent);
        descriptor.owner = task
            .map(Owner::Task)
            .or(process.map(Owner::Process))
            .or(descriptor.owner);
        let mut name = [track::NAME, track::STATIC_NAME, track::ATRACE_NAME]
            .into_iter()
            .find_map(|number| message.text(number));
        if let Some(described) = message.message(track::COUNTER) {
            let builtin = match described.uint(counter::BUILTIN) {
                Some(counter::BUILTIN_THREAD_TIME) => Some(("thread_time", Unit::Duration)),
                Some(counter::BUILTIN_THREAD_INSTRUCTIONS) => {
                    Some(("thread_instruction_count", Unit::Count))
                }
                _ => None,
            };
            let unit = counter::UNITS
                .into_iter()
                .find(|&(code, _)| described.uint(counter::UNIT) == Some(code));
            name = name.or(builtin.map(|(name, _)| name.into()));
            descriptor.counter = Counter {
                multiplier: described
                    .int(counter::MULTIPLIER)
                    .filter(|&multiplier| multiplier != 0),
                is_incremental: described.is_set(counter::IS_INCREMENTAL),
                unit: unit
                    .map(|(_, unit)| unit)
                    .or(builtin.map(|(_, unit)| unit))
                    .unwrap_or_default(),
            };
        }
        if let Some(name) = name {
            descriptor.name = name.into_owned();
        }
        if let Some(task) = task
            && !descriptor.name.is_empty()
        {
            trace
                .task_mut(task)
                .name
                .get_or_insert_with(|| descriptor.name.clone());
        }
    }

    pub fn describe_process(
        &mut self,
        message: &Message<'_>,
        trace: &mut Builder,
    ) -> Option<ProcessId> {
        let id = trace.process(message.int(process::PID)?);
        let process = trace.process_mut(id);
        let name = message
            .text(process::NAME)
            .or(message.text(process::CMDLINE));
        process.name = name.map(String::from).or(process.name.take());
        process.sort_index = message.int(process::SORT_INDEX).or(process.sort_index);
        Some(id)
    }

    pub fn describe_thread(
        &mut self,
        message: &Message<'_>,
        trace: &mut Builder,
    ) -> Option<TaskId> {
        let id = self.thread_of(message, trace)?;
        let task = trace.task_mut(id);
        task.name = message
            .text(thread::NAME)
            .map(String::from)
            .or(task.name.take());
        task.sort_index = message.int(thread::SORT_INDEX).or(task.sort_index);
        Some(id)
    }

    pub fn thread_of(&mut self, message: &Message<'_>, trace: &mut Builder) -> Option<TaskId> {
        Some(self.task(
            message.int(thread::PID).unwrap_or(0),
            message.int(thread::TID)?,
            trace,
        ))
    }

    /// Finds or adds a thread. Sandboxed processes can have the same thread ids, so the pid is part
    /// of the key. Kernel events give only a tid, and go to the first thread that had it.
    pub fn task(&mut self, pid: i64, tid: i64, trace: &mut Builder) -> TaskId {
        *self.tasks.entry((pid, tid)).or_insert_with(|| {
            let task = if trace.find_task(tid).is_some() {
                trace.add_task(Some(tid), None)
            } else {
                trace.task(tid)
            };
            trace.set_pid(task, pid);
            task
        })
    }

    pub fn is_described(&self, uuid: u64) -> bool {
        self.descriptors.contains_key(&uuid)
    }

    /// The thread or process of the nearest ancestor that has one, and whether that is this track
    /// itself.
    #[inline]
    pub fn owner(&self, uuid: u64) -> (Owner, bool) {
        let mut next = self.descriptors.get(&uuid);
        for depth in 0..MAX_ANCESTORS {
            let Some(descriptor) = next else { break };
            if let Some(owner) = descriptor.owner {
                return (owner, depth == 0);
            }
            next = descriptor
                .parent
                .and_then(|parent| self.descriptors.get(&parent));
        }
        (Owner::Global, false)
    }

    /// Gives whether the track had a state until now.
    pub fn set_state(&mut self, uuid: u64, has_state: bool) -> bool {
        std::mem::replace(
            &mut self.descriptors.entry(uuid).or_default().has_state,
            has_state,
        )
    }

    pub fn counter(&self, uuid: u64) -> Option<Counter> {
        self.descriptors
            .get(&uuid)
            .map(|descriptor| descriptor.counter)
    }

    /// Descriptors of one owner that have the same name share a track, unless they are counters.
    #[inline]
    pub fn track(&mut self, uuid: u64, kind: TrackKind, trace: &mut Builder) -> TrackId {
        let mut made = self
            .descriptors
            .get(&uuid)
            .into_iter()
            .flat_map(|descriptor| &descriptor.made);
        if let Some(&(_, track)) = made.find(|(known, _)| *known == kind) {
            return track;
        }
        let (owner, is_own) = self.owner(uuid);
        let descriptor = self.descriptors.entry(uuid).or_default();
        let name = if is_own { "" } else { &descriptor.name };
        let track = if kind == TrackKind::Counter {
            trace.add_track(owner, kind, name)
        } else {
            trace.track(owner, kind, name)
        };
        trace.track_mut(track).unit = descriptor.counter.unit;
        descriptor.made.push((kind, track));
        track
    }
}
