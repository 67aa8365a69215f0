//! Process and thread ids for formats in which everything has one, and no two are the same.
//!
//! A trace's own id is kept wherever it can be. One that is missing, used twice or out of range is made up.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::import::linux::OTHER_TID;
use crate::model::{Catalog, Owner, ProcessId, TaskId, TrackKind};

/// This is above any id that Linux gives.
const FIRST_MADE_UP: i64 = 1 << 30;

pub struct Ids {
    /// The owner, the id and the name of each process. The whole trace, a CPU, and a thread without a process each get
    /// a process of their own.
    pub processes: Vec<(Owner, i64, Option<String>)>,
    pids: FxHashMap<Owner, i64>,
    /// Indexed by `TaskId`.
    tids: Vec<i64>,
    /// How many of the trace's processes and tasks have an id that was made up.
    replaced: u64,
}

impl Ids {
    /// Ids below `lowest` are replaced.
    pub fn new(catalog: &Catalog, lowest: i64) -> Self {
        let mut pool = Pool::new(catalog, lowest);
        let mut ids = Self {
            processes: Vec::new(),
            pids: FxHashMap::default(),
            tids: Vec::new(),
            replaced: 0,
        };
        for (id, process) in (0..).map(ProcessId).zip(&catalog.processes) {
            let pid = pool.claim(Scope::Processes, process.pid);
            ids.replaced += u64::from(Some(pid) != process.pid);
            ids.add_process(Owner::Process(id), pid, process.name.clone());
        }

        // Scheduling events name a thread without its process, and use 0 for an idle CPU.
        let has_switches = catalog.has(TrackKind::Cpu);
        for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
            let owner = Owner::Task(id);
            let process = task.process.map(Owner::Process);
            match process.and_then(|process| ids.pids.get(&process).copied()) {
                Some(pid) => {
                    ids.pids.insert(owner, pid);
                }
                None => {
                    let pid = pool.claim(Scope::Processes, task.tid);
                    ids.add_process(owner, pid, task.name.clone());
                }
            }
            let tid = if has_switches {
                pool.claim(Scope::AllThreads, task.tid.filter(|&tid| tid > 0))
            } else {
                pool.claim(Scope::ThreadsOf(ids.pid(owner)), task.tid)
            };
            ids.replaced += u64::from(Some(tid) != task.tid);
            ids.tids.push(tid);
        }

        for track in &catalog.tracks {
            if track.kind != TrackKind::Cpu && !ids.pids.contains_key(&track.owner) {
                let name = match track.owner {
                    Owner::Cpu(cpu) => format!("CPU {cpu}"),
                    _ => "Trace".to_owned(),
                };
                ids.add_process(track.owner, pool.make_up(), Some(name));
            }
        }
        ids
    }

    fn add_process(&mut self, owner: Owner, pid: i64, name: Option<String>) {
        self.processes.push((owner, pid, name));
        self.pids.insert(owner, pid);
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
        let count = self.replaced;
        if count == 0 {
            return None;
        }
        Some(format!(
            "for other tools, process and thread ids that were missing, reused or out of range \
             are made up, from {FIRST_MADE_UP} on ({count})"
        ))
    }
}

/// A set of things whose ids must differ.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Processes,
    AllThreads,
    /// The threads of the process with this id.
    ThreadsOf(i64),
}

/// Hands out ids.
struct Pool {
    lowest: i64,
    /// Every id that the trace has. None of them is ever made up.
    in_trace: FxHashSet<i64>,
    taken: FxHashSet<(Scope, i64)>,
    next_made_up: i64,
}

impl Pool {
    fn new(catalog: &Catalog, lowest: i64) -> Self {
        let pids = catalog.processes.iter().filter_map(|process| process.pid);
        let tids = catalog.tasks.iter().filter_map(|task| task.tid);
        Self {
            lowest,
            in_trace: pids.chain(tids).collect(),
            taken: FxHashSet::default(),
            next_made_up: FIRST_MADE_UP,
        }
    }

    /// Gives `wanted` if it is valid and still free in `scope`, and otherwise a new id.
    fn claim(&mut self, scope: Scope, wanted: Option<i64>) -> i64 {
        if let Some(id) = wanted
            && (self.lowest..=i32::MAX.into()).contains(&id)
            && id != OTHER_TID
            && self.taken.insert((scope, id))
        {
            return id;
        }
        self.make_up()
    }

    fn make_up(&mut self) -> i64 {
        while self.in_trace.contains(&self.next_made_up) {
            self.next_made_up += 1;
        }
        let id = self.next_made_up;
        self.next_made_up += 1;
        id
    }
}
