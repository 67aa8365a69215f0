//! Time by slice name.

use rustc_hash::FxHashMap;

use super::spread::{Passes, Spread};
use super::{Analysis, Query};
use crate::model::{Flags, StringId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Table, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "slices",
    title: "Slices",
    about: "Time by slice name",
    options: &[],
    applies: |catalog| catalog.tracks.iter().any(|track| track.kind.holds_slices()),
    answer: |query| Box::pin(answer(query)),
};

#[derive(Default)]
struct Group {
    finished: u64,
    unfinished: u64,
    self_ns: i64,
    durations: Spread,
}

async fn answer(query: Query) -> Result<Table> {
    let mut groups = FxHashMap::<StringId, Group>::default();
    let mut passes = Passes::default();
    loop {
        for (id, track) in query
            .tracks(TrackKind::Slices)
            .chain(query.tracks(TrackKind::AsyncSlices))
        {
            let is_timed = query.catalog().has_durations(track);
            let scan = query.scan(id, |row, rows| {
                let group = groups.entry(row.name_id()).or_default();
                let is_finished = !row.has(Flags::UNFINISHED);
                if passes.is_first() {
                    group.finished += u64::from(is_finished);
                    group.unfinished += u64::from(!is_finished);
                    group.self_ns = group.self_ns.saturating_add(if is_finished && is_timed {
                        row.as_slice().self_ns()
                    } else {
                        0
                    });
                }
                if is_finished && is_timed {
                    group
                        .durations
                        .add(row.dur_ns, Some(rows.id()), &mut passes);
                }
            });
            scan.await?;
        }
        if !passes.again() {
            break;
        }
    }

    let mut table = Table::new(&[
        ("name", Unit::Text),
        ("count", Unit::Count),
        ("total_ns", Unit::Duration),
        ("self_ns", Unit::Duration),
        ("min_ns", Unit::Duration),
        ("p50_ns", Unit::Duration),
        ("p99_ns", Unit::Duration),
        ("max_ns", Unit::Duration),
        ("unfinished", Unit::Count),
    ]);
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.order_by_key(|&(name, _)| name);
    for (
        name,
        Group {
            finished,
            unfinished,
            self_ns,
            mut durations,
        },
    ) in groups
    {
        let [p50_ns, _, p99_ns] = durations.p50_p95_p99_ns();
        let name = query.trace.text(name)?;
        let total_ns = durations.total_ns();
        let min_ns = durations.min_ns();
        let max_ns = durations.max_ns();
        let cells = cells![
            name,
            finished,
            total_ns,
            total_ns.and(Some(self_ns)),
            min_ns,
            p50_ns,
            p99_ns,
            max_ns,
            unfinished
        ];
        table.push(cells).row = durations.longest_row();
    }
    table.rank_by(&["total_ns", "count"]);
    Ok(table)
}
