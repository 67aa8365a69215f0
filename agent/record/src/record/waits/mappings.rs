//! Reads where a polled process has its code. Perf events report that for the others.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::record::log::Log;
use crate::record::procfs;
use crate::record::stacks::{Job, Stacks};
use crate::record::symbols::Mapping;

#[derive(Default)]
pub struct Mappings {
    /// Each process's [`procfs::code_signature`] when its mappings were last read. It is far cheaper to read than they are.
    signatures: FxHashMap<u32, Vec<u8>>,
    /// The processes that have been checked since the last poll.
    checked: FxHashSet<u32>,
}

impl Mappings {
    pub fn begin_round(&mut self, log: &Log) {
        self.checked.clear();
        self.signatures.retain(|&pid, _| log.has(pid));
    }

    /// They are read through the waiting thread, since the process's first thread may have ended.
    pub fn update(&mut self, pid: u32, tid: u32, stacks: &mut Stacks) {
        if !self.checked.insert(pid) {
            return;
        }
        let signature = procfs::code_signature(tid);
        if self.signatures.get(&pid) == Some(&signature) {
            return;
        }
        self.signatures.insert(pid, signature);
        // A child of no process starts with no mappings.
        stacks.send(Job::Fork { parent_pid: 0, pid });
        for mapping in Mapping::of_process(tid).into_iter().flatten() {
            stacks.send(Job::Map(pid, mapping));
        }
    }
}
