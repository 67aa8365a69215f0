//! Time in system calls, by name.

use std::collections::BTreeMap;

use super::spread::{Passes, Spread};
use super::{Analysis, Query, Setting, SettingKind};
use crate::model::{Flags, StringId, TaskId, TrackKind};
use crate::table::{Table, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "syscalls",
    title: "System calls",
    about: "Time in system calls, by name",
    options: &[Setting { name: "by-task", help: "One row for each call name and thread", kind: SettingKind::Switch }],
    applies: |catalog| catalog.has(TrackKind::Syscalls),
    answer: |query| Box::pin(answer(query)),
};

#[derive(Default)]
struct Group {
    calls: u64,
    errors: u64,
    never_returned: u64,
    durations: Spread,
}

async fn answer(query: Query) -> Result<Table> {
    let is_by_task = query.setting("by-task").is_some();
    let (mut groups, mut passes) = (BTreeMap::<(StringId, Option<TaskId>), Group>::new(), Passes::default());
    loop {
        for (id, track) in query.tracks(TrackKind::Syscalls) {
            let task = track.owner.task().filter(|_| is_by_task);
            let scan = query.scan(id, |row, rows| {
                let group = groups.entry((row.name_id(), task)).or_default();
                if passes.is_first() {
                    group.calls += u64::from(!row.has(Flags::UNFINISHED));
                    group.never_returned += u64::from(row.has(Flags::UNFINISHED));
                    group.errors += u64::from(row.has(Flags::ERROR));
                }
                if !row.has(Flags::UNFINISHED | Flags::NO_DURATION) {
                    group.durations.add(row.dur_ns, Some(rows.id()), &mut passes);
                }
            });
            scan.await?;
        }
        if !passes.again() {
            break;
        }
    }

    let mut columns = vec![
        ("name", Unit::Text),
        ("calls", Unit::Count),
        ("errors", Unit::Count),
        ("total_ns", Unit::Duration),
        ("min_ns", Unit::Duration),
        ("p50_ns", Unit::Duration),
        ("p99_ns", Unit::Duration),
        ("max_ns", Unit::Duration),
        ("never_returned", Unit::Count),
    ];
    columns.extend(is_by_task.then_some(("tid", Unit::Id)));
    let mut table = Table::new(&columns);
    for ((name, task), Group { calls, errors, never_returned, mut durations }) in groups {
        let [p50_ns, _, p99_ns] = durations.p50_p95_p99_ns();
        let (name, total_ns, min_ns, max_ns) =
            (query.trace.text(name)?, durations.total_ns(), durations.min_ns(), durations.max_ns());
        let mut cells = cells![name, calls, errors, total_ns, min_ns, p50_ns, p99_ns, max_ns, never_returned];
        cells.extend(is_by_task.then(|| task.and_then(|task| query.catalog().task(task)?.tid).into()));
        let link = table.push(cells);
        (link.task, link.row) = (task, durations.longest_row());
    }
    table.rank_by(&["total_ns", "calls"]);
    Ok(table)
}
