//! Time by slice name.

mod callers;
mod covered;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub(super) use self::callers::Callers;
use self::covered::Overlaps;
use super::spread::{Durations, Passes, Spread};
use super::{Analysis, Query, Stored};
use crate::model::{Flags, LaneId, Reads, StringId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Column, Link, Role, Table, TableRow, Total, Unit};
use crate::{Result, cells};

const KINDS: [TrackKind; 2] = [TrackKind::Slices, TrackKind::AsyncSlices];

pub const ANALYSIS: Analysis = Analysis {
    name: "slices",
    title: "Slices",
    about: "Time by slice name",
    examples: &["app.json --begin +1.5s"],
    reads: Reads::Rows(&KINDS),
    applies: |catalog| catalog.tracks.iter().any(|track| track.kind.holds_slices()),
    answer: |query| Box::pin(answer(query)),
    stored: Some(Stored {
        revision: 5,
        is_worthwhile: |_| true,
        work_out: |query| Stored::block(async move { by_name(&query).await }),
    }),
    ..Analysis::DEFAULTS
};

/// The slices that have one name. Those that never ended count only in `unfinished`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SliceTotals {
    pub name: String,
    pub count: u64,
    pub unfinished: u64,
    /// Their time, less that of the slices nested in them.
    pub self_ns: Option<i64>,
    /// The time during which at least one of them was open, summed over the tracks.
    pub covered_ns: Option<i64>,
    pub durations: Durations,
    /// True if they are all [summaries](crate::model::Track::is_summary), which have no self time.
    pub is_summary: bool,
}

/// The name that covers the most time comes first, and summaries come last.
pub async fn by_name(query: &Query) -> Result<Vec<SliceTotals>> {
    let query = &query.without_settings();
    ANALYSIS.recall_or(query, work_out(query)).await
}

#[derive(Default)]
struct Group {
    finished: u64,
    unfinished: u64,
    self_ns: i64,
    durations: Spread,
    /// True if one of the slices is no summary.
    has_work: bool,
    /// Where the last slice with a duration was found.
    last_lane: Option<LaneId>,
}

async fn work_out(query: &Query) -> Result<Vec<SliceTotals>> {
    let mut groups = FxHashMap::<StringId, Group>::default();
    let mut overlaps = Overlaps::default();
    let mut passes = Passes::default();
    loop {
        for (id, track) in KINDS.into_iter().flat_map(|kind| query.tracks(kind)) {
            let is_timed = query.catalog().has_durations(track);
            let is_work = !track.is_summary();
            let scan = query.scan(id, |row, rows| {
                let group = groups.entry(row.name_id()).or_default();
                let is_finished = !row.has(Flags::UNFINISHED);
                if passes.is_first() {
                    group.finished += u64::from(is_finished);
                    group.unfinished += u64::from(!is_finished);
                    group.has_work |= is_work;
                }
                if is_finished && is_timed {
                    if passes.is_first() {
                        let self_ns = if is_work { row.as_slice().self_ns() } else { 0 };
                        group.self_ns = group.self_ns.saturating_add(self_ns);
                        let lane = rows.id().lane;
                        if let Some(last_lane) = group.last_lane.replace(lane) {
                            overlaps.suspect(last_lane, lane);
                        }
                    }
                    group
                        .durations
                        .add(row.dur_ns, Some(rows.id()), &mut passes);
                }
            });
            scan.await?;
            overlaps.measure(query, id, track).await?;
        }
        if !passes.again() {
            break;
        }
    }

    // Names are read in the order in which they are stored.
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.order_by_key(|&(name, _)| name);
    let mut totals = Vec::with_capacity(groups.len());
    for (name, group) in groups {
        let durations = group.durations.finish();
        totals.push(SliceTotals {
            name: query.trace.text(name)?.to_string(),
            count: group.finished,
            unfinished: group.unfinished,
            self_ns: durations
                .total_ns
                .and(group.has_work.then_some(group.self_ns)),
            covered_ns: durations
                .total_ns
                .map(|total_ns| total_ns - overlaps.repeated_ns(name)),
            durations,
            is_summary: !group.has_work,
        });
    }
    totals.order_by(|left, right| {
        let by_kind = left.is_summary.cmp(&right.is_summary);
        let by_time = right.covered_ns.cmp(&left.covered_ns);
        let by_count = right.count.cmp(&left.count);
        by_kind
            .then(by_time)
            .then(by_count)
            .then_with(|| left.name.cmp(&right.name))
    });
    Ok(totals)
}

async fn answer(query: Query) -> Result<Table> {
    let mut columns = vec![
        Column::new("name", Unit::Text),
        Column::new("count", Unit::Count),
        // Slices nest, so a sum of their whole durations would count some time more than once.
        Column::new("total_ns", Unit::Duration).totalled(Total::None),
        Column::new("self_ns", Unit::Duration),
    ];
    columns.extend(Durations::range_columns());
    columns.push(Column::new("unfinished", Unit::Count).with_role(Role::Exception));
    columns.push(Column::new("covered_ns", Unit::Duration).totalled(Total::None));

    let mut table = Table::with_columns(columns);
    let slices = by_name(&query).await?;
    if let Some(first) = slices.iter().find(|slice| slice.is_summary) {
        table.notes.push(format!(
            "The tracer's own summaries, such as {:?}, come last. They stand for no further work.",
            first.name
        ));
    }
    for slice in slices {
        let mut cells = cells![
            slice.name,
            slice.count,
            slice.durations.total_ns,
            slice.self_ns
        ];
        cells.extend(slice.durations.range_cells());
        cells.push(slice.unfinished.into());
        cells.push(slice.covered_ns.into());
        table.rows.push(TableRow {
            cells,
            link: Link {
                row: slice.durations.longest_row,
                ..Link::default()
            },
            is_summary: slice.is_summary,
        });
    }
    Ok(table)
}
