//! Allocations by call site or by size.

use rustc_hash::FxHashMap;

use super::{Analysis, Query, Setting, SettingKind};
use crate::build::heap::{BLOCK_BYTES, BLOCKS, HEAP_COLUMNS, HEAP_TRACK};
use crate::event::Fields;
use crate::model::{OrderedRows, RowId, StringId, Track, TrackKind};
use crate::table::{Table, format_bytes};
use crate::time::Span;
use crate::{Result, cells};

/// A source that gives only totals keeps them in a table of this name.
const NAME: &str = "memory";

pub const ANALYSIS: Analysis = Analysis {
    name: NAME,
    title: "Memory",
    about: "Allocations by call site or by size: how many, their peak, and what was never freed",
    options: &[Setting {
        name: "by",
        help: "What a row stands for",
        kind: SettingKind::Choice(&["site", "size"]),
    }],
    applies: |catalog| {
        catalog.tracks.iter().any(is_heap) || catalog.table_names().any(|name| name == NAME)
    },
    answer: |query| Box::pin(answer(query)),
};

fn is_heap(track: &Track) -> bool {
    track.kind == TrackKind::Instants && track.name == HEAP_TRACK
}

#[derive(Default)]
struct Usage {
    allocations: i64,
    bytes: i64,
    live_blocks: i64,
    live_bytes: i64,
    peak_bytes: i64,
    peak_row: Option<RowId>,
}

impl Usage {
    /// A change before the time range counts only towards what is live in it.
    fn change(&mut self, block_bytes: i64, blocks: i64, is_inside: bool, row: RowId) {
        let bytes = block_bytes.saturating_mul(blocks);
        self.live_blocks = self.live_blocks.saturating_add(blocks);
        self.live_bytes = self.live_bytes.saturating_add(bytes);
        if is_inside && blocks > 0 {
            self.allocations = self.allocations.saturating_add(blocks);
            self.bytes = self.bytes.saturating_add(bytes);
        }
        if !is_inside || self.live_bytes > self.peak_bytes {
            self.peak_bytes = self.live_bytes;
            self.peak_row = Some(row);
        }
    }
}

async fn answer(query: Query) -> Result<Table> {
    let is_by_size = query.setting("by") == Some("size");
    let heaps: Vec<_> = query
        .tracks(TrackKind::Instants)
        .filter(|(_, track)| is_heap(track))
        .collect();
    if let Some(totals) = query
        .trace
        .tables(NAME)?
        .pop()
        .filter(|_| heaps.is_empty() && query.is_whole() && !is_by_size)
    {
        return Ok(totals);
    }
    let until_end = Span::new(i64::MIN, query.span.end_ns);
    let lanes = heaps.iter().flat_map(|(id, track)| track.lane_ids(*id));
    let mut changes =
        OrderedRows::new(lanes.map(|lane| query.trace.rows(lane, until_end).with_args()))?;
    let mut groups = FxHashMap::<i64, Usage>::default();
    let mut all = Usage::default();
    while let Some((row, cursor)) = changes.next_row()? {
        if let Some((block_bytes, blocks)) = cursor
            .args()
            .int(BLOCK_BYTES)
            .zip(cursor.args().int(BLOCKS))
        {
            let group = groups
                .entry(if is_by_size {
                    block_bytes
                } else {
                    row.name.into()
                })
                .or_default();
            for usage in [group, &mut all] {
                usage.change(
                    block_bytes,
                    blocks,
                    query.span.contains(row.start_ns),
                    cursor.id(),
                );
            }
        }
        query.pause(1).await;
    }

    let mut table = Table::new(&HEAP_COLUMNS);
    for (key, usage) in groups
        .into_iter()
        .filter(|(_, usage)| usage.allocations > 0 || usage.peak_bytes > 0)
    {
        let name = if is_by_size {
            key.to_string()
        } else {
            query.trace.text(StringId(key as u32))?.to_string()
        };
        let Usage {
            allocations,
            bytes,
            peak_bytes,
            live_bytes,
            live_blocks,
            peak_row,
        } = usage;
        table
            .push(cells![
                name,
                allocations,
                bytes,
                peak_bytes,
                live_bytes,
                live_blocks
            ])
            .row = peak_row;
    }
    table.rank_by(&["peak_bytes", "bytes"]);
    if !table.rows.is_empty() {
        let [peak, live] = [all.peak_bytes, all.live_bytes].map(format_bytes);
        table.notes.push(format!(
            "in all, {peak} was live at the peak, and {live} at the end"
        ));
    }
    if !heaps.is_empty() && !query.catalog().losses.is_empty() {
        table.notes.push(
            "the tracer lost events, so a block may seem live only because its free is missing"
                .to_owned(),
        );
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Owner;
    use crate::testing::{answer, build, ints};

    #[test]
    fn a_free_is_charged_to_the_site_that_allocated() {
        let trace = build(|trace| {
            let [parse, draw] = ["parse", "draw"].map(|site| trace.string(site));
            trace.allocate(Owner::Global, 10, parse, 0xa0, 100);
            trace.allocate(Owner::Global, 20, parse, 0xb0, 50);
            trace.free(Owner::Global, 30, 0xa0);
            trace.allocate(Owner::Global, 40, draw, 0xa0, 50);
            trace.free(Owner::Global, 50, 0xdead);
        });
        let row = |query, name| {
            ints(
                &answer(query, NAME),
                ("name", name),
                ["allocations", "bytes", "peak_bytes", "live_bytes"],
            )
        };

        assert_eq!(
            row(Query::new(&trace), "parse"),
            [2, 150, 150, 50].map(Some)
        );
        assert_eq!(
            row(Query::new(&trace).with("by", "size"), "50"),
            [2, 100, 100, 100].map(Some)
        );
        assert_eq!(
            row(Query::new(&trace).within(Span::new(15, 25)), "parse"),
            [1, 50, 150, 150].map(Some)
        );
        assert_eq!(
            row(Query::new(&trace).within(Span::new(35, 45)), "parse"),
            [0, 0, 50, 50].map(Some)
        );
    }
}
