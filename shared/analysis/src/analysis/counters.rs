//! The range and the mean of each counter's values.

use super::{Analysis, Query};
use crate::model::{Number, TrackKind};
use crate::table::{Table, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "counters",
    title: "Counters",
    about: "The range and the mean of each counter",
    options: &[],
    applies: |catalog| catalog.has(TrackKind::Counter),
    answer: |query| Box::pin(answer(query)),
};

async fn answer(query: Query) -> Result<Table> {
    let mut table = Table::new(&[
        ("name", Unit::Text),
        ("pid", Unit::Id),
        ("tid", Unit::Id),
        ("cpu", Unit::Id),
        ("samples", Unit::Count),
        ("min", Unit::Number),
        ("max", Unit::Number),
        ("mean", Unit::Number),
        ("last", Unit::Number),
    ]);
    for (id, track) in query.tracks(TrackKind::Counter) {
        let mut samples = 0u64;
        let mut sum = 0.0;
        let mut seen = None::<[Number; 3]>;
        let scan = query.scan(id, |row, _| {
            let value = row.as_counter().number();
            let [min, max, _] = seen.unwrap_or([value; 3]);
            let min = if value.is_less_than(min) { value } else { min };
            let max = if max.is_less_than(value) { value } else { max };
            samples = samples + 1;
            sum = sum + value.as_f64();
            seen = Some([min, max, value]);
        });
        scan.await?;
        let Some([min, max, last]) = seen else {
            continue;
        };
        let pid = query.catalog().pid_of(track.owner);
        let tid = query.catalog().tid_of(track.owner);
        let cells = cells![
            track.name.as_str(),
            pid,
            tid,
            track.owner.cpu(),
            samples,
            min,
            max,
            sum / samples as f64,
            last
        ];
        table.push(cells).track = Some(id);
    }
    // Counters that a source names but has no value for.
    for uncounted in query
        .trace
        .tables("uncounted")?
        .into_iter()
        .filter(|_| query.tasks.is_none())
    {
        for row in 0..uncounted.rows.len() {
            let [name, cpu] = ["name", "cpu"].map(|column| uncounted.cell(row, column).clone());
            let none = None::<i64>;
            table.push(cells![name, none, none, cpu, 0, none, none, none, none]);
        }
        table.notes.extend(uncounted.notes);
    }
    for column in ["cpu", "tid", "pid", "name"] {
        table.sort_by(column, false);
    }
    Ok(table)
}
