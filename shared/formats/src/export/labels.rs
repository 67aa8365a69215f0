//! What exports call a row and its owner.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::event::Value;
use crate::import::linux::OTHER_TID;
use crate::model::{
    Args, Catalog, Flags, Owner, ProcessId, Row, StringId, TaskId, Trace, Track, TrackKind,
};

pub const SYSCALL_CATEGORY: &str = "syscall";

/// A trace's strings, without a look-up in its pages for each row.
pub struct Texts<'a> {
    trace: &'a Trace,
    known: FxHashMap<StringId, Arc<str>>,
    syscall: Arc<str>,
}

impl<'a> Texts<'a> {
    const MAX_KEPT: usize = 1 << 18;

    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            known: FxHashMap::default(),
            syscall: SYSCALL_CATEGORY.into(),
        }
    }

    #[inline]
    pub fn get(&mut self, id: StringId) -> Result<Arc<str>> {
        if let Some(text) = self.known.get(&id) {
            return Ok(text.clone());
        }
        if self.known.len() == Self::MAX_KEPT {
            self.known.clear();
        }
        Ok(self.known.entry(id).or_insert(self.trace.text(id)?).clone())
    }

    /// The name and the category of a slice, system call or instant.
    #[inline]
    pub fn label(&mut self, track: &Track, row: &Row) -> Result<(Arc<str>, Arc<str>)> {
        let category = if track.kind == TrackKind::Syscalls {
            self.syscall.clone()
        } else {
            self.get(row.as_slice().category())?
        };
        Ok((self.get(row.name_id())?, category))
    }

    /// A row's arguments, and the outcome of a system call.
    pub fn each_arg(
        &mut self,
        track: &Track,
        row: &Row,
        args: Args<'_>,
        visit: &mut dyn FnMut(&str, Value<'_>),
    ) -> Result<()> {
        args.visit(&mut |key, value| visit(key, value));
        if track.kind == TrackKind::Syscalls {
            if let Some(result) = row.as_syscall().result() {
                visit("result", Value::Int(result));
            }
            if let Some(error) = row.as_syscall().error() {
                visit("error", Value::Text((&*self.get(error)?).into()));
            }
            if row.has(Flags::UNFINISHED) {
                visit("returned", Value::Bool(false));
            }
        }
        Ok(())
    }
}

/// Process and thread ids for formats in which everything has one, and no two are the same.
pub struct Ids {
    /// With their names. Those that are made up stand for the whole trace, a CPU, or a thread with no process.
    pub processes: Vec<(Owner, i64, Option<String>)>,
    pids: FxHashMap<Owner, i64>,
    tids: Vec<i64>,
    replaced: u64,
}

impl Ids {
    /// Above any id that Linux gives.
    const FIRST_MADE_UP: i64 = 1 << 30;

    /// Ids below `lowest` are replaced.
    pub fn new(catalog: &Catalog, lowest: i64) -> Self {
        let own = catalog
            .processes
            .iter()
            .map(|process| process.pid)
            .chain(catalog.tasks.iter().map(|task| task.tid));
        let own: FxHashSet<i64> = own.flatten().collect();
        let mut unused = (Self::FIRST_MADE_UP..).filter(|id| !own.contains(id));
        let mut taken = FxHashSet::default();
        let mut replaced = 0;
        // Ids must differ within a scope: `None` for processes.
        let mut claim = |scope: Option<i64>, id: Option<i64>, is_own: bool| {
            id.filter(|&id| {
                (lowest..=i32::MAX.into()).contains(&id)
                    && id != OTHER_TID
                    && taken.insert((scope, id))
            })
            .unwrap_or_else(|| {
                replaced += u64::from(is_own);
                unused.next().unwrap_or_default()
            })
        };
        let mut processes = Vec::new();
        for (id, process) in (0..).map(ProcessId).zip(&catalog.processes) {
            processes.push((
                Owner::Process(id),
                claim(None, process.pid, true),
                process.name.clone(),
            ));
        }
        let mut pids: FxHashMap<_, _> = processes
            .iter()
            .map(|&(owner, pid, _)| (owner, pid))
            .collect();
        // Scheduling events name a thread without its process.
        let has_switches = catalog.has(TrackKind::Cpu);
        let mut tids = Vec::new();
        for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
            let pid = task
                .process
                .and_then(|process| pids.get(&Owner::Process(process)).copied())
                .unwrap_or_else(|| {
                    processes
                        .push_mut((
                            Owner::Task(id),
                            claim(None, task.tid, false),
                            task.name.clone(),
                        ))
                        .1
                });
            pids.insert(Owner::Task(id), pid);
            let tid = task.tid.filter(|&tid| tid > 0 || !has_switches);
            tids.push(claim(Some(if has_switches { 0 } else { pid }), tid, true));
        }
        for track in catalog
            .tracks
            .iter()
            .filter(|track| track.kind != TrackKind::Cpu)
        {
            pids.entry(track.owner).or_insert_with(|| {
                let name = track
                    .owner
                    .cpu()
                    .map_or_else(|| "Trace".to_owned(), |cpu| format!("CPU {cpu}"));
                processes
                    .push_mut((track.owner, claim(None, None, false), Some(name)))
                    .1
            });
        }
        Self {
            processes,
            pids,
            tids,
            replaced,
        }
    }

    pub fn pid(&self, owner: Owner) -> i64 {
        self.pids.get(&owner).copied().unwrap_or(OTHER_TID)
    }

    /// What belongs to no thread goes to the main thread of its process.
    pub fn tid(&self, owner: Owner) -> i64 {
        owner
            .task()
            .and_then(|task| self.tids.get(task.0 as usize).copied())
            .unwrap_or_else(|| self.pid(owner))
    }

    pub fn omission(&self) -> Option<String> {
        (self.replaced > 0).then(|| {
            let count = self.replaced;
let first = Self::FIRST_MADE_UP;
            format!("process and thread ids that were missing, reused or out of range are made up, from {first} on ({count})")
        })
    }
}

/// Intel SEAPI's frames, which its own converter keeps apart from tasks.
pub fn is_seapi_frame(catalog: &Catalog, track: &Track) -> bool {
    track.kind == TrackKind::AsyncSlices
        && matches!(track.owner, Owner::Process(_))
        && is_from_seapi(catalog, track)
}

pub fn is_from_seapi(catalog: &Catalog, track: &Track) -> bool {
    catalog
        .sources
        .get(track.source as usize)
        .is_some_and(|source| source.format == "sea")
}
