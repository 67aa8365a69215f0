//! Finds which of several streams is earliest.

/// A tournament tree: each inner entry holds the lesser of its two children. Changing the time of a stream costs one
/// comparison on each level, with no branch to mispredict.
///
/// Of equal times, the stream with the lower index wins.
#[doc(hidden)]
pub struct Tournament {
    /// Each entry has a time in its high 64 bits and a stream's index in the low ones. The children of entry `n` are
    /// `2n` and `2n + 1`, so the leaves are the second half and the winner is entry 1.
    entries: Vec<i128>,
}

const ENDED: i128 = i128::MAX;

impl Tournament {
    pub fn new(streams: usize) -> Self {
        Self {
            entries: vec![ENDED; streams.max(1) * 2],
        }
    }

    /// `None` takes the stream out.
    #[inline]
    pub fn set(&mut self, stream: usize, ts_ns: Option<i64>) {
        let mut winner = ts_ns.map_or(ENDED, |ts_ns| i128::from(ts_ns) << 64 | stream as i128);
        let mut at = self.entries.len() / 2 + stream;
        while at > 1 {
            self.entries[at] = winner;
            let sibling = self.entries[at ^ 1];
            winner = std::hint::select_unpredictable(winner < sibling, winner, sibling);
            at /= 2;
        }
        self.entries[1] = winner;
    }

    #[inline]
    pub fn earliest(&self) -> Option<usize> {
        (self.entries[1] != ENDED).then_some(self.entries[1] as u32 as usize)
    }
}
