//! Names the futexes that lie in static variables, such as a global `pthread_mutex_t`. Files are read on a thread of its own.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use rustc_hash::{FxHashMap, FxHashSet};
use tracewell::import::journal::Record;
use tracewell::model::system_calls::futex::FutexCall;

use super::journal::Journal;
use super::procfs;
use super::symbols::{Mapping, Variables};

/// A process that waits on more addresses than this has them on its heap, where they have no names.
const MAX_ADDRESSES_OF_PROCESS: usize = 1 << 16;

#[derive(Clone, Default)]
struct Process {
    /// The code that it has mapped from files. `None` unless all of that was reported, from its `exec` on.
    code: Option<Arc<Vec<Mapping>>>,
    asked: FxHashSet<u64>,
}

struct Question {
    ts_ns: i64,
    pid: u32,
    address: u64,
    code: Option<Arc<Vec<Mapping>>>,
}

struct Worker {
    questions: Sender<Vec<Question>>,
    answers: Receiver<(Question, String)>,
}

pub struct FutexNames {
    futex_number: Option<i32>,
    processes: FxHashMap<u32, Process>,
    batch: Vec<Question>,
    /// Started for the first question. Most programs wait on no futex.
    worker: Option<Worker>,
}

impl FutexNames {
    pub fn new() -> Self {
        let number = super::architecture().and_then(|native| native.syscall_number("futex"));
        Self {
            futex_number: number.map(|number| number as i32),
            processes: FxHashMap::default(),
            batch: Vec::new(),
            worker: None,
        }
    }

    /// Asks for the name of a futex that process `pid` waited on at `ts_ns`. If it has one, a [`Record::FutexSymbol`] follows.
    /// Asking again costs next to nothing.
    pub fn ask(&mut self, ts_ns: i64, pid: u32, address: u64) {
        let process = self.processes.entry(pid).or_default();
        if process.asked.len() < MAX_ADDRESSES_OF_PROCESS && process.asked.insert(address) {
            self.batch.push(Question {
                ts_ns,
                pid,
                address,
                code: process.code.clone(),
            });
        }
    }

    /// The address that a call waits on, if it is a futex wait.
    #[inline]
    pub fn awaited_by(&self, number: i32, [address, op, _]: [u64; 3]) -> Option<u64> {
        let is_wait = Some(number) == self.futex_number
            && FutexCall::from_registers(address, op, None)
                .command
                .is_wait();
        is_wait.then_some(address)
    }

    pub fn fork(&mut self, parent_pid: u32, pid: u32) {
        let parent = self.processes.get(&parent_pid);
        let child = Process {
            code: parent.and_then(|parent| parent.code.clone()),
            asked: FxHashSet::default(),
        };
        self.processes.insert(pid, child);
    }

    /// The process has ended, or runs another program.
    pub fn forget(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    /// Call it after an `exec` if [`map`](Self::map) will follow. Otherwise mappings are read from `/proc`, which is too
    /// late for a process that has ended.
    pub fn expect_mappings(&mut self, pid: u32) {
        self.processes.entry(pid).or_default().code = Some(Arc::default());
    }

    pub fn map(&mut self, pid: u32, mapping: &Mapping) {
        let process = self.processes.get_mut(&pid);
        if let Some(code) = process.and_then(|process| process.code.as_mut())
            && mapping.is_file()
        {
            let code = Arc::make_mut(code);
            code.retain(|old| old.end <= mapping.start || mapping.end <= old.start);
            code.push(mapping.clone());
        }
    }

    /// A segment of the journal must hold its own names, since the earlier ones may be dropped.
    pub fn begin_segment(&mut self) {
        for process in self.processes.values_mut() {
            process.asked.clear();
        }
    }

    /// Hands over the new questions, and writes the answers that are ready.
    pub fn collect(&mut self, journal: &mut Journal) {
        if !self.batch.is_empty() {
            let worker = self.worker.get_or_insert_with(Worker::start);
            let _ = worker.questions.send(std::mem::take(&mut self.batch));
        }
        if let Some(worker) = &self.worker {
            write(worker.answers.try_iter(), journal);
        }
    }

    /// Waits for the last answers.
    pub fn finish(&mut self, journal: &mut Journal) {
        self.collect(journal);
        if let Some(Worker { questions, answers }) = self.worker.take() {
            drop(questions);
            write(answers.iter(), journal);
        }
    }
}

fn write(answers: impl Iterator<Item = (Question, String)>, journal: &mut Journal) {
    for (question, symbol) in answers {
        let record = Record::FutexSymbol {
            pid: question.pid,
            address: question.address,
            symbol: &symbol,
        };
        journal.add(question.ts_ns, &record);
    }
}

impl Worker {
    fn start() -> Self {
        let (questions, inbox) = channel();
        let (outbox, answers) = channel();
        let _ = std::thread::Builder::new().spawn(move || answer(&inbox, &outbox));
        Self { questions, answers }
    }
}

fn answer(inbox: &Receiver<Vec<Question>>, outbox: &Sender<(Question, String)>) {
    let mut variables = Variables::default();
    for batch in inbox {
        let mut read_from_proc = FxHashMap::default();
        for question in batch {
            let pid = question.pid;
            let code: &Vec<Mapping> = match &question.code {
                Some(code) => code,
                None if procfs::is_ours() => read_from_proc
                    .entry(pid)
                    .or_insert_with(|| Mapping::of_process(pid).unwrap_or_default()),
                None => continue,
            };
            if let Some(symbol) = variables.name(pid, code, question.address) {
                let _ = outbox.send((question, symbol));
            }
        }
    }
}
