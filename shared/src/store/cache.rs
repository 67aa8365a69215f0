//! Decoded blocks, in bounded memory: what was not used for a whole generation is dropped.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashMap;

const GENERATION_BYTES: usize = 64 << 20;

type Entry = (Arc<dyn Any + Send + Sync>, usize);

#[derive(Default)]
pub(super) struct Cache {
    young: FxHashMap<u64, Entry>,
    old: FxHashMap<u64, Entry>,
    young_bytes: usize,
}

impl Cache {
    pub fn contains(&self, offset: u64) -> bool {
        self.young.contains_key(&offset) || self.old.contains_key(&offset)
    }

    pub fn get<T: Send + Sync + 'static>(&mut self, offset: u64) -> Option<Arc<T>> {
        if !self.young.contains_key(&offset) {
            let (value, bytes) = self.old.remove(&offset)?;
            self.insert(offset, value, bytes);
        }
        self.young.get(&offset)?.0.clone().downcast().ok()
    }

    pub fn insert(&mut self, offset: u64, value: Arc<dyn Any + Send + Sync>, bytes: usize) {
        if self.young_bytes + bytes > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(offset, (value, bytes));
    }
}
