//! Allocations. Each heap gets a track of its changes, which the `memory` analysis reads, and one of its live bytes.

use rustc_hash::FxHashMap;

use super::{Builder, Label};
use crate::model::{ArgsWriter, Owner, StringId, TrackId, TrackKind};
use crate::table::Unit;
use crate::{Position, WarningKind};

/// The name of the tracks of changes. Each change is an instant that is named after its site, and has the arguments
/// [`BLOCK_BYTES`] and [`BLOCKS`].
#[doc(hidden)]
pub const HEAP_TRACK: &str = "heap";
#[doc(hidden)]
pub const BLOCK_BYTES: &str = "block_bytes";
/// How many blocks were allocated; negative for blocks that were freed.
#[doc(hidden)]
pub const BLOCKS: &str = "blocks";
/// The columns of the `memory` table. The importer of a source that has only totals fills that table itself.
#[doc(hidden)]
pub const HEAP_COLUMNS: [(&str, Unit); 6] = [
    ("name", Unit::Text),
    ("allocations", Unit::Count),
    ("bytes", Unit::Bytes),
    ("peak_bytes", Unit::Bytes),
    ("live_bytes", Unit::Bytes),
    ("live_blocks", Unit::Count),
];

#[derive(Clone, Copy)]
struct Heap {
    changes: TrackId,
    counter: TrackId,
    live_bytes: i64,
}

#[derive(Default)]
pub(super) struct Heaps {
    by_owner: FxHashMap<Owner, Heap>,
    /// The site and the size of each live block, by its heap and address.
    live_blocks: FxHashMap<(Owner, u64), (StringId, u64)>,
    args: ArgsWriter,
    has_noted_earlier_blocks: bool,
}

/// The facts of one heap must come in time order. `heap` is usually a process.
impl Builder {
    /// `site` is the call site or slice that the block is charged to.
    pub fn allocate(&mut self, heap: Owner, ts_ns: i64, site: StringId, address: u64, bytes: u64) {
        if let Some((site, bytes)) = self
            .heaps
            .live_blocks
            .insert((heap, address), (site, bytes))
        {
            self.warn(
                WarningKind::Estimated,
                Position::Whole,
                "an address was allocated again with no free between; the first block ends there",
            );
            self.change_heap(heap, ts_ns, site, bytes, -1);
        }
        self.change_heap(heap, ts_ns, site, bytes, 1);
    }

    pub fn free(&mut self, heap: Owner, ts_ns: i64, address: u64) {
        if let Some((site, bytes)) = self.heaps.live_blocks.remove(&(heap, address)) {
            self.change_heap(heap, ts_ns, site, bytes, -1);
        } else if !self.heaps.has_noted_earlier_blocks {
            self.heaps.has_noted_earlier_blocks = true;
            let note = "some blocks were allocated before the trace began; their sizes are unknown and are not counted";
            self.source.notes.push(note.to_owned());
        }
    }

    /// For sources that count blocks and give no addresses. `blocks` is negative for frees.
    pub fn change_heap(
        &mut self,
        heap: Owner,
        ts_ns: i64,
        site: StringId,
        block_bytes: u64,
        blocks: i64,
    ) {
        let mut state = match self.heaps.by_owner.get(&heap) {
            Some(&known) => known,
            None => Heap {
                changes: self.track(heap, TrackKind::Instants, HEAP_TRACK),
                counter: self.counter_track(heap, "live bytes", Unit::Bytes),
                live_bytes: 0,
            },
        };
        let block_bytes = i64::try_from(block_bytes).unwrap_or(i64::MAX);
        state.live_bytes = state
            .live_bytes
            .saturating_add(block_bytes.saturating_mul(blocks));
        self.heaps.by_owner.insert(heap, state);
        self.counter(state.counter, ts_ns, state.live_bytes);

        let label = Label {
            name: site,
            category: self.string(if blocks < 0 { "free" } else { "allocation" }),
        };
        let mut args = std::mem::take(&mut self.heaps.args);
        args.clear()
            .int(BLOCK_BYTES, block_bytes)
            .int(BLOCKS, blocks);
        self.instant(state.changes, ts_ns, label, args.args());
        self.heaps.args = args;
    }
}
