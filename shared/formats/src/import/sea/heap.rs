//! The collector reports the heap as counters of live blocks, one for each size, and as totals in
//! `stat.mem`.

use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;

use super::record::Reader;
use crate::build::Builder;
use crate::build::heap::HEAP_COLUMNS;
use crate::cells;
use crate::model::{Owner, StringId};
use crate::table::{Cell, Table};

/// The live blocks of one size.
#[derive(Default)]
struct Blocks {
    live: i64,
    /// The tasks that hold them, each with its number of blocks, in the order in which they
    /// allocated.
    holders: Vec<(StringId, i64)>,
}

#[derive(Default)]
pub(super) struct Heap {
    /// By the name of the counter.
    counters: FxHashMap<StringId, Blocks>,
    has_noted_frees: bool,
}

const FREES_ARE_INFERRED: &str = "The collector records no addresses, so each free is charged to the newest block of its \
    size. Live and peak bytes by task are estimates; those by size are exact.";

impl Heap {
    /// `counter` is named like `malloc:size<64>(count)`. Blocks have no addresses, so a free takes
    /// the newest.
    pub fn count(
        &mut self,
        owner: Owner,
        ts_ns: i64,
        counter: StringId,
        live: i64,
        site: StringId,
        trace: &mut Builder,
    ) -> Option<()> {
        let (_, size) = trace.text(counter).split_once(":size<")?;
        let block_bytes = size.strip_suffix(">(count)")?.parse().ok()?;
        let blocks = self.counters.entry(counter).or_default();
        let live = live.max(0);
        let mut change = live - blocks.live;
        blocks.live = live;
        let holders = &mut blocks.holders;
        if change > 0 {
            holders.push((site, change));
            trace.change_heap(owner, ts_ns, site, block_bytes, change);
        }
        if change < 0 && !self.has_noted_frees {
            self.has_noted_frees = true;
            let notes = &mut trace.source().notes;
            if !notes.iter().any(|note| note == FREES_ARE_INFERRED) {
                notes.push(FREES_ARE_INFERRED.to_owned());
            }
        }
        while change < 0 {
            let (holder, held) = holders.pop()?;
            let freed = held.min(-change);
            if held > freed {
                holders.push((holder, held - freed));
            }
            trace.change_heap(owner, ts_ns, holder, block_bytes, -freed);
            change += freed;
        }
        Some(())
    }
}

#[derive(Default)]
struct Totals {
    peak_bytes: i64,
    live_bytes: i64,
    live_blocks: i64,
}

/// Reads `stat.mem`, which is a tree of tasks. A node is a list of block sizes, each with its live
/// and peak count, and then its number of children. Each child starts with its domain and its name.
/// The collector puts every task directly under the root, so the nodes are read as a flat list.
pub(super) fn totals(
    from: &mut Reader,
    pointer_bytes: usize,
    mut name_of: impl FnMut(u64) -> String,
) -> io::Result<Table> {
    let mut by_name = BTreeMap::<String, Totals>::new();
    let mut name = super::process::NO_TASK.to_owned();
    let mut nodes_left = 0u64;
    loop {
        for _ in 0..from.number(4)? {
            let bytes = from.number(4)? as i64;
            let live = i64::from(from.number(4)? as i32);
            let peak = from.number(4)? as i64;
            let sums = by_name.entry(name.clone()).or_default();
            sums.peak_bytes = sums.peak_bytes.saturating_add(bytes.saturating_mul(peak));
            sums.live_bytes = sums.live_bytes.saturating_add(bytes.saturating_mul(live));
            sums.live_blocks = sums.live_blocks.saturating_add(live);
        }
        nodes_left = nodes_left.saturating_add(from.number(4)?);
        let Some(left) = nodes_left.checked_sub(1) else {
            break;
        };
        let _domain = from.number(pointer_bytes)?;
        name = name_of(from.number(pointer_bytes)?);
        nodes_left = left;
    }
    let mut table = Table::new(&HEAP_COLUMNS);
    for (name, sums) in by_name {
        table.push(cells![
            name,
            Cell::Empty,
            Cell::Empty,
            sums.peak_bytes,
            sums.live_bytes,
            sums.live_blocks
        ]);
    }
    table.notes.push(
        "A peak is the sum of the peaks of each size, which need not have come together."
            .to_owned(),
    );
    table.rank_by(&["peak_bytes"]);
    Ok(table)
}
