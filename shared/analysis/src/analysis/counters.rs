//! The range and the mean of each counter's values.

use serde::{Deserialize, Serialize};

use super::{Analysis, Query, Stored};
use crate::model::{Number, TrackId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Table, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "counters",
    title: "Counters",
    about: "The range and the mean of each counter",
    examples: &["trace.twl"],
    applies: |catalog| catalog.has(TrackKind::Counter),
    answer: |query| Box::pin(answer(query)),
    stored: Some(Stored {
        revision: 4,
        is_worthwhile: |_| true,
        work_out: |query| Stored::block(async move { ranges(&query).await }),
    }),
    ..Analysis::DEFAULTS
};

/// The values of one counter. One that is not a finite number is `None`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct CounterRange {
    pub name: String,
    pub track: Option<TrackId>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<i64>,
    pub samples: u64,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub mean: Option<f64>,
    pub last: Option<Number>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Counters {
    /// In the order of their names, and then of their owners.
    pub ranges: Vec<CounterRange>,
    pub notes: Vec<String>,
}

pub(crate) async fn ranges(query: &Query) -> Result<Counters> {
    let query = &query.without_settings();
    ANALYSIS.recall_or(query, work_out(query)).await
}

struct Extremes {
    min: Number,
    max: Number,
    last: Number,
}

async fn work_out(query: &Query) -> Result<Counters> {
    let mut counters = Counters::default();
    for (id, track) in query.tracks(TrackKind::Counter) {
        let mut samples = 0u64;
        let mut sum = 0.0;
        let mut seen = None;
        let scan = query.scan(id, |row, _| {
            let value = row.as_counter().number();
            let extremes = seen.get_or_insert(Extremes {
                min: value,
                max: value,
                last: value,
            });
            if value.is_less_than(extremes.min) {
                extremes.min = value;
            }
            if extremes.max.is_less_than(value) {
                extremes.max = value;
            }
            extremes.last = value;
            samples += 1;
            sum += value.as_f64();
        });
        scan.await?;
        let Some(extremes) = seen else {
            continue;
        };
        let if_finite = |value: Number| value.as_f64().is_finite().then_some(value);
        let mean = sum / samples as f64;
        counters.ranges.push(CounterRange {
            name: track.name.clone(),
            track: Some(id),
            pid: query.catalog().pid_of(track.owner),
            tid: query.catalog().tid_of(track.owner),
            cpu: track.owner.cpu().map(i64::from),
            samples,
            min: if_finite(extremes.min),
            max: if_finite(extremes.max),
            mean: mean.is_finite().then_some(mean),
            last: if_finite(extremes.last),
        });
    }
    if query.tasks.is_none() {
        add_uncounted(query, &mut counters)?;
    }
    counters.ranges.order_by(|left, right| {
        let owner = |range: &CounterRange| {
            // Unknown ids come last.
            [range.pid, range.tid, range.cpu].map(|id| (id.is_none(), id))
        };
        left.name
            .cmp(&right.name)
            .then(owner(left).cmp(&owner(right)))
    });
    Ok(counters)
}

/// Adds the counters that a source names but has no value for, such as those that `perf stat` calls not supported.
fn add_uncounted(query: &Query, counters: &mut Counters) -> Result<()> {
    for uncounted in query.trace.tables("uncounted")? {
        for row in 0..uncounted.rows.len() {
            let name = uncounted.cell(row, "name").as_str().unwrap_or_default();
            counters.ranges.push(CounterRange {
                name: name.to_owned(),
                cpu: uncounted.cell(row, "cpu").as_i64(),
                ..CounterRange::default()
            });
        }
        counters.notes.extend(uncounted.notes);
    }
    Ok(())
}

async fn answer(query: Query) -> Result<Table> {
    let counters = ranges(&query).await?;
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
    for range in counters.ranges {
        let link = table.push(cells![
            range.name,
            range.pid,
            range.tid,
            range.cpu,
            range.samples,
            range.min,
            range.max,
            range.mean,
            range.last
        ]);
        link.track = range.track;
    }
    table.notes = counters.notes;
    Ok(table)
}
