//! Tracepoint fields hold the host's thread ids, while everything else holds those of the recorder's pid namespace.

use rustc_hash::FxHashMap;
use tracewell::import::journal::Who;

/// A task wakes its parent some time after its events have closed, once it has freed its memory.
const LAST_WAKEUP_NS: i64 = 2_000_000_000;

#[derive(Default)]
pub struct Identities {
    /// By host id: the local id, and when the task ended.
    tasks: FxHashMap<u32, (u32, Option<i64>)>,
    host_ids: FxHashMap<u32, u32>,
    last_ended: [u32; 32],
}

impl Identities {
    /// Notes that a thread has this id on the host. Returns true if that was not known.
    #[inline]
    pub fn learn(&mut self, host_id: u32, tid: u32) -> bool {
        let is_new = self.host_ids.get(&tid) != Some(&host_id);
        if is_new {
            if let Some(former) = self.host_ids.insert(tid, host_id) {
                self.tasks.remove(&former);
            }
            self.tasks.insert(host_id, (tid, None));
        }
        is_new
    }

    pub fn end(&mut self, tid: u32, ts_ns: i64) {
        self.last_ended.rotate_right(1);
        self.last_ended[0] = tid;
        if let Some(host_id) = self.host_ids.remove(&tid) {
            self.tasks.insert(host_id, (tid, Some(ts_ns)));
        }
        if self.tasks.len() == self.tasks.capacity() {
            self.tasks.retain(|_, (_, end_ns)| {
                end_ns.is_none_or(|end_ns| ts_ns - end_ns < LAST_WAKEUP_NS)
            });
            self.tasks.reserve(self.tasks.len());
        }
    }

    /// A task may leave a few records after that of its exit.
    pub fn has_just_ended(&self, tid: u32) -> bool {
        self.last_ended.contains(&tid)
    }

    #[inline]
    pub fn living(&self, host_id: u32) -> Who {
        match self.tasks.get(&host_id) {
            Some(&(tid, None)) => Who::Task(tid),
            _ if host_id == 0 => Who::Idle,
            _ => Who::Other,
        }
    }

    pub fn waker(&self, host_id: u32, ts_ns: i64) -> Who {
        match self.tasks.get(&host_id) {
            Some(&(tid, Some(end_ns))) if ts_ns - end_ns < LAST_WAKEUP_NS => Who::Task(tid),
            _ => self.living(host_id),
        }
    }
}
