//! Allocations by call site or by size.

use rustc_hash::FxHashMap;

use super::settings::{Choice, choices};
use super::{Analysis, Query};
use crate::build::heap::{BLOCK_BYTES, BLOCKS, HEAP_COLUMNS, HEAP_TRACK};
use crate::event::Fields;
use crate::model::{OrderedRows, RowId, StringId, Track, TrackId, TrackKind};
use crate::table::{Table, Total, format_bytes};
use crate::time::Span;
use crate::{Result, cells};

/// A source that gives only totals keeps them in a table of this name.
const NAME: &str = "memory";

choices! {
    enum By {
        Site = "site",
        Size = "size",
    }
}

const BY: Choice<By> = Choice::new("by", "What a row stands for");

pub const ANALYSIS: Analysis = Analysis {
    name: NAME,
    title: "Memory",
    about: "Allocations by call site or by size: how many, their peak, and what was never freed",
    examples: &["lttng-session/ --by size"],
    options: &[BY.setting],
    applies: |catalog| {
        catalog.tracks.iter().any(is_heap) || catalog.table_names().any(|name| name == NAME)
    },
    answer: |query| Box::pin(answer(query)),
    ..Analysis::DEFAULTS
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

/// What one call site had not freed at the end.
pub struct LiveBytes {
    pub site: String,
    pub bytes: i64,
}

/// A site comes once for each source that gives its own totals.
pub async fn live_bytes_by_site(query: Query) -> Result<Vec<LiveBytes>> {
    let mut sites = Vec::new();
    let given = query.trace.tables(NAME)?;
    for totals in &given {
        for row in 0..totals.rows.len() {
            sites.push(LiveBytes {
                site: totals
                    .cell(row, "name")
                    .as_str()
                    .unwrap_or_default()
                    .to_owned(),
                bytes: totals.cell(row, "live_bytes").as_i64().unwrap_or(0),
            });
        }
    }
    if given.is_empty() {
        for (site, usage) in replay(&query, By::Site).await?.groups {
            let bytes = usage.live_bytes;
            sites.push(LiveBytes { site, bytes });
        }
    }
    Ok(sites)
}

impl Usage {
    /// Allocates blocks, or frees them if `blocks` is negative. A change before the query's range, for which `is_inside`
    /// is false, counts only towards what is live.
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

struct Heap {
    /// Each site or size, under its name.
    groups: Vec<(String, Usage)>,
    all: Usage,
}

fn heap_tracks(query: &Query) -> impl Iterator<Item = (TrackId, &Track)> {
    query
        .tracks(TrackKind::Instants)
        .filter(|(_, track)| is_heap(track))
}

/// Goes through every allocation and free in time order, from the start of the trace to the end of the query's range.
async fn replay(query: &Query, by: By) -> Result<Heap> {
    let until_end = Span::new(i64::MIN, query.span.end_ns);
    let lanes = heap_tracks(query).flat_map(|(id, track)| track.lane_ids(id));
    let cursors = lanes.map(|lane| query.trace.rows(lane, until_end).with_args());
    let mut changes = OrderedRows::new(cursors)?;
    let mut by_key = FxHashMap::<i64, Usage>::default();
    let mut all = Usage::default();
    while let Some((row, cursor)) = changes.next_row()? {
        let args = cursor.args();
        if let (Some(block_bytes), Some(blocks)) = (args.int(BLOCK_BYTES), args.int(BLOCKS)) {
            let key = match by {
                By::Site => row.name.into(),
                By::Size => block_bytes,
            };
            let is_inside = query.span.contains(row.start_ns);
            let group = by_key.entry(key).or_default();
            group.change(block_bytes, blocks, is_inside, cursor.id());
            all.change(block_bytes, blocks, is_inside, cursor.id());
        }
        query.pause(1).await;
    }

    let mut groups = Vec::new();
    for (key, usage) in by_key {
        if usage.allocations > 0 || usage.peak_bytes > 0 {
            let name = match by {
                By::Site => query.trace.text(StringId(key as u32))?.to_string(),
                By::Size => key.to_string(),
            };
            groups.push((name, usage));
        }
    }
    Ok(Heap { groups, all })
}

async fn answer(query: Query) -> Result<Table> {
    let by = BY.value(&query.settings)?;
    // Groups reach their peaks at different times, so the peak of several cannot be told from theirs.
    let mut table = Table::new(&HEAP_COLUMNS).with_total(Total::None, &["peak_bytes"]);
    let has_changes = heap_tracks(&query).next().is_some();
    if !has_changes
        && query.is_whole()
        && by == By::Site
        && let Some(given) = query.trace.tables(NAME)?.pop()
    {
        table.append(given);
        return Ok(table);
    }

    let heap = replay(&query, by).await?;
    let knows_live = !query.catalog().is_cut_before(i64::MIN);
    for (name, usage) in heap.groups {
        let link = table.push(cells![
            name,
            usage.allocations,
            usage.bytes,
            knows_live.then_some(usage.peak_bytes),
            knows_live.then_some(usage.live_bytes),
            knows_live.then_some(usage.live_blocks)
        ]);
        link.row = usage.peak_row;
    }
    table.rank_by(&["peak_bytes", "bytes"]);
    if has_changes && !knows_live {
        let note = "what was live is unknown, since the allocations before this range are cut off";
        table.notes.push(note.to_owned());
    } else if !table.rows.is_empty() {
        let peak = format_bytes(heap.all.peak_bytes);
        let live = format_bytes(heap.all.live_bytes);
        table.notes.push(format!(
            "in all, {peak} was live at the peak, and {live} at the end"
        ));
    }
    if has_changes && !query.catalog().losses.is_empty() {
        let note =
            "the tracer lost events, so a block may seem live only because its free is missing";
        table.notes.push(note.to_owned());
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
