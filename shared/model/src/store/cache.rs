//! Caches decoded blocks in bounded memory.
//!
//! A block that is used goes into the young generation. When that is full it becomes the old generation, and the
//! blocks that were still in the old one are dropped.

use std::any::Any;
use std::sync::Arc;

use rustc_hash::FxHashMap;

const GENERATION_BYTES: usize = 64 << 20;
/// An analysis goes through the tracks in turn. With a small block for each of very many tasks, it would fill the cache
/// with blocks that it never comes back to.
const GENERATION_BLOCKS: usize = 1 << 14;

/// A decoded block, and about how many bytes it takes.
type Entry = (Arc<dyn Any + Send + Sync>, usize);

#[derive(Default)]
pub(super) struct Cache {
    young: FxHashMap<u64, Entry>,
    old: FxHashMap<u64, Entry>,
    young_bytes: usize,
    /// Lifts the limit on the number of blocks, since each frame reads the same ones again.
    pub serves_drawing: bool,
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
        let has_many_blocks = !self.serves_drawing && self.young.len() >= GENERATION_BLOCKS;
        if has_many_blocks || self.young_bytes + bytes > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young_bytes += bytes;
        self.young.insert(offset, (value, bytes));
    }
}
