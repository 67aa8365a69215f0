//! A cache of the ranges of a file that were fetched last, called windows. They stay outside the module's memory.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use js_sys::Uint8Array;

/// Chromium reads a dropped file twice as fast in pieces of this size as in pieces of 4 MiB.
pub const MAX_WINDOW_BYTES: u64 = 16 << 20;
const KEPT_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub struct Windows {
    /// The end and the content of each window, by its start.
    by_start: BTreeMap<u64, (u64, Uint8Array)>,
    oldest_first: VecDeque<u64>,
    bytes: u64,
}

impl Windows {
    pub fn add(&mut self, range: Range<u64>, bytes: Uint8Array) {
        self.remove(range.start);
        while self.bytes > KEPT_BYTES
            && let Some(start) = self.oldest_first.pop_front()
        {
            self.remove(start);
        }
        self.bytes += range.end - range.start;
        self.oldest_first.push_back(range.start);
        self.by_start.insert(range.start, (range.end, bytes));
    }

    pub fn remove(&mut self, start: u64) {
        if let Some((end, bytes)) = self.by_start.remove(&start) {
            self.bytes -= end - start;
            // This frees the buffer now. The garbage collector would not run until the import has ended.
            // Old browsers lack the method, and then the error is ignored.
            let _ = bytes.buffer().transfer_with_length(0);
        }
    }

    /// The last window that starts at or before `offset`.
    pub fn before(&self, offset: u64) -> Option<Range<u64>> {
        self.by_start
            .range(..=offset)
            .next_back()
            .map(|(&start, &(end, _))| start..end)
    }

    /// The first offset of `range` that no window holds.
    pub fn first_missing(&self, mut range: Range<u64>) -> Option<u64> {
        while !range.is_empty() {
            let Some((held, _)) = self.holding(range.start) else {
                return Some(range.start);
            };
            range.start = held.end;
        }
        None
    }

    /// Copies what a window has from `offset` on, and says how much that was.
    pub fn copy(&self, offset: u64, buffer: &mut [u8]) -> Option<usize> {
        let (held, bytes) = self.holding(offset)?;
        let from = (offset - held.start) as u32;
        let length = (held.end - offset).min(buffer.len() as u64) as u32;
        bytes
            .subarray(from, from + length)
            .copy_to(&mut buffer[..length as usize]);
        Some(length as usize)
    }

    fn holding(&self, offset: u64) -> Option<(Range<u64>, &Uint8Array)> {
        let near = self
            .by_start
            .range(offset.saturating_sub(MAX_WINDOW_BYTES)..=offset)
            .rev();
        near.map(|(&start, (end, bytes))| (start..*end, bytes))
            .find(|(held, _)| held.contains(&offset))
    }
}
