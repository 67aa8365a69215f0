//! Where every back end reports: it writes the journal, and knows from it which threads are alive.

use rustc_hash::FxHashMap;
use tracewell::import::journal::{Moment, Record};

use super::journal::Journal;
use super::now_ns;
use super::procfs::{self, Stat};

struct Thread {
    pid: u32,
    name: String,
}

pub struct Log {
    pub journal: Journal,
    threads: FxHashMap<u32, Thread>,
    pub start_ns: i64,
}

impl Log {
    pub fn new(journal: Journal) -> Self {
        Self { journal, threads: FxHashMap::default(), start_ns: now_ns() }
    }

    pub fn add_now(&mut self, record: &Record) {
        self.add(now_ns(), record);
    }

    #[inline]
    pub fn add(&mut self, ts_ns: i64, record: &Record) {
        match *record {
            Record::Present { pid, tid, name, .. } => self.insert(pid, tid, name),
            Record::Fork { pid, tid, parent_tid, .. } => {
                let name = self.name_of(parent_tid).unwrap_or_default().to_owned();
                self.insert(pid, tid, &name);
            }
            Record::Name { tid, name } => {
                self.threads.entry(tid).and_modify(|thread| thread.name = name.to_owned());
            }
            Record::Exec { pid, name } => {
                // A thread other than the first has called it, and has taken the first one's id.
                if !self.has(pid) {
                    self.threads.retain(|_, thread| thread.pid != pid);
                }
                self.insert(pid, pid, name);
            }
            Record::Exit { tid } => drop(self.threads.remove(&tid)),
            _ => {}
        }
        self.journal.add(ts_ns, record);
    }

    fn insert(&mut self, pid: u32, tid: u32, name: &str) {
        self.threads.insert(tid, Thread { pid, name: name.to_owned() });
    }

    #[inline]
    pub fn has(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid)
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    pub fn name_of(&self, tid: u32) -> Option<&str> {
        self.threads.get(&tid).map(|thread| thread.name.as_str())
    }

    /// Process and thread ids, in order.
    pub fn threads(&self) -> Vec<(u32, u32)> {
        let mut threads: Vec<_> = self.threads.iter().map(|(&tid, thread)| (thread.pid, tid)).collect();
        threads.sort_unstable();
        threads
    }

    /// Records threads that already exist, so that the journal can be read from here on.
    pub fn introduce(&mut self, ts_ns: i64, threads: &[(u32, u32)]) {
        for &(pid, tid) in threads {
            let Some(stat) = Stat::of(pid, tid).filter(|stat| !stat.is_dead()) else { continue };
            self.add(ts_ns, &Record::Present { pid, tid, parent_pid: stat.parent_pid, name: &stat.name });
            if pid == tid {
                if let Some(arguments) = procfs::arguments(pid) {
                    self.add(ts_ns, &Record::Program { pid, arguments: &arguments, is_32_bit: procfs::is_32_bit(pid) });
                }
                procfs::descriptors(pid, &mut |record| self.add(ts_ns, record));
            }
            procfs::statistics(pid, tid, Moment::Before, &mut |record| self.add_now(record));
        }
    }
}
