//! The range of each counter's values, and their mean over time.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Analysis, Query, Stored};
use crate::model::{Catalog, Number, Owner, TaskId, TrackId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Table, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "counters",
    title: "Counters",
    about: "The range of each counter, and its mean over time",
    examples: &["trace.twl"],
    applies: |catalog| catalog.has(TrackKind::Counter),
    answer: |query| Box::pin(answer(query)),
    stored: Some(Stored {
        revision: 5,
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

/// A value counts for as long as it holds. For example, 100 for 9 s and then 0 for 1 s have the mean 90.
#[derive(Default)]
struct Mean {
    /// The latest value, and since when it holds.
    current: Option<(f64, i64)>,
    weighted_sum: f64,
    total_ns: f64,
    sum: f64,
    samples: u64,
}

impl Mean {
    fn add(&mut self, ts_ns: i64, value: f64) {
        self.hold_until(ts_ns);
        self.current = Some((value, ts_ns));
        self.sum += value;
        self.samples += 1;
    }

    fn hold_until(&mut self, end_ns: i64) {
        if let Some((value, since_ns)) = self.current.take() {
            let held_ns = end_ns.saturating_sub(since_ns).max(0) as f64;
            self.weighted_sum += value * held_ns;
            self.total_ns += held_ns;
        }
    }

    /// Values that have no times, or that span no time, count alike.
    fn value(&self) -> f64 {
        if self.total_ns > 0.0 && self.samples > 1 {
            self.weighted_sum / self.total_ns
        } else {
            self.sum / self.samples as f64
        }
    }
}

/// When each thread and each process ended. It is `i64::MAX` for one that outlives the trace.
fn ends_of_owners(catalog: &Catalog) -> FxHashMap<Owner, i64> {
    let mut ends = FxHashMap::default();
    for (id, task) in (0..).map(TaskId).zip(&catalog.tasks) {
        let end_ns = task.end_ns.unwrap_or(i64::MAX);
        ends.insert(Owner::Task(id), end_ns);
        if let Some(process) = task.process {
            let latest_ns = ends.entry(Owner::Process(process)).or_insert(end_ns);
            *latest_ns = end_ns.max(*latest_ns);
        }
    }
    ends
}

async fn work_out(query: &Query) -> Result<Counters> {
    let ends = ends_of_owners(query.catalog());
    let mut counters = Counters::default();
    for (id, track) in query.tracks(TrackKind::Counter) {
        let mut mean = Mean::default();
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
            mean.add(row.start_ns, value.as_f64());
        });
        scan.await?;
        let Some(extremes) = seen else {
            continue;
        };
        let if_finite = |value: Number| value.as_f64().is_finite().then_some(value);
        let source = query.catalog().sources.get(track.source as usize);
        if let Some(time) = source.and_then(|source| source.span?.intersection(query.span)) {
            let owner_end_ns = ends.get(&track.owner).copied().unwrap_or(i64::MAX);
            mean.hold_until(time.end_ns.min(owner_end_ns));
        }
        let samples = mean.samples;
        let mean = mean.value();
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

#[cfg(test)]
mod tests {
    use tracewell_testing::{import_bytes, table};

    #[test]
    fn a_value_counts_for_as_long_as_it_holds() {
        let trace = import_bytes(
            r#"[{"ph": "C", "name": "queue", "pid": 1, "ts": 0, "args": {"value": 100}},
                {"ph": "C", "name": "queue", "pid": 1, "ts": 1, "args": {"value": 50}},
                {"ph": "C", "name": "queue", "pid": 1, "ts": 3, "args": {"value": 10}},
                {"ph": "X", "name": "work", "pid": 1, "ts": 0, "dur": 10}]"#,
        );
        let mean = table(&trace, "counters").cell(0, "mean").as_f64();
        assert_eq!(mean, Some((100.0 + 50.0 * 2.0 + 10.0 * 7.0) / 10.0));
    }
}
