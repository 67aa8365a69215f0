//! What changed between two runs, or two sets of runs.

mod change;
mod gate;
mod measure;
mod names;
mod noise;
mod profiles;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use self::change::Change;
pub use self::gate::Gate;
pub use self::measure::Run;
use self::measure::{Kind, Measure};
use self::names::TaskNames;
use self::noise::Side;
use self::profiles::Functions;
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Link, Table, Total, Unit};
use crate::{Error, Result, cells};

/// One metric of one thing, in every run.
struct Series<'a> {
    /// The first measure of the last run that has one.
    latest: &'a Measure,
    /// Indexed by run. Those of the side before come first.
    values: Vec<Option<f64>>,
}

/// The changes, with the largest first.
pub struct Diff {
    changes: Vec<Change>,
    /// Says by which event functions were compared.
    note: Option<String>,
}

impl Diff {
    pub fn new(before: &[Run], after: &[Run]) -> Self {
        Self::of_event(before, after, None)
    }

    /// Compares functions by the sampled event of this name, or else by the first one that the runs share.
    pub fn of_event(before: &[Run], after: &[Run], event: Option<&str>) -> Self {
        let functions = Functions::new(before, after, event);
        let run_count = before.len() + after.len();
        let names = TaskNames::new(before, after);
        let mut all = BTreeMap::new();
        // Which metrics each run measures, for anything at all.
        let mut measured = HashSet::new();
        for (run_index, run) in before.iter().chain(after).enumerate() {
            for measure in run.measures.iter().chain(&functions.measures[run_index]) {
                measured.insert((run_index, measure.kind, &measure.metric));
                let key = (measure.kind, names.of(measure), &measure.metric);
                let series = all.entry(key).or_insert_with(|| Series {
                    latest: measure,
                    values: vec![None; run_count],
                });
                match &mut series.values[run_index] {
                    Some(value) => *value = measure.combined_with(*value),
                    unset => {
                        *unset = Some(measure.value);
                        series.latest = measure;
                    }
                }
            }
        }

        let mut changes = Vec::with_capacity(all.len());
        for ((kind, name, metric), series) in all {
            let side = |runs: Range<usize>| {
                let mut values = Vec::new();
                for run in runs {
                    match series.values[run] {
                        Some(value) => values.push(value),
                        None if kind.is_zero_if_absent()
                            && measured.contains(&(run, kind, metric)) =>
                        {
                            values.push(0.0);
                        }
                        None => {}
                    }
                }
                Side::of(&values)
            };
            let is_in_last_run = series.values[run_count - 1].is_some();
            changes.push(Change {
                kind,
                name,
                metric: metric.clone(),
                unit: series.latest.unit,
                is_echo: series.latest.is_echo,
                is_copy: false,
                link: if is_in_last_run {
                    series.latest.link
                } else {
                    Link::default()
                },
                before: side(0..before.len()),
                after: side(before.len()..run_count),
            });
        }
        for metrics in
            changes.chunk_by_mut(|left, right| left.kind == right.kind && left.name == right.name)
        {
            prefer_time_covered(metrics);
        }
        changes.order_by(|left, right| {
            let by_group = left.group().cmp(&right.group());
            by_group.then_with(|| right.weight().total_cmp(&left.weight()))
        });
        Self {
            changes,
            note: functions.note,
        }
    }

    /// The table for programs has every row, with numbers as numbers.
    pub fn table(&self) -> Table {
        let numbers = [
            "before",
            "after",
            "change",
            "relative",
            "before_stddev",
            "after_stddev",
            "within_noise",
        ];
        let mut table = empty_table(&numbers, Unit::Number);
        table.notes.extend(self.note.clone());
        for change in &self.changes {
            table.push(cells![
                change.kind.name(),
                change.name.as_str(),
                change.metric.as_str(),
                change.mean_cell(change.before),
                change.mean_cell(change.after),
                change.cell(change.absolute()),
                change.relative(),
                change.deviation_cell(change.before),
                change.deviation_cell(change.after),
                change.is_within_noise(),
            ]);
        }
        table
    }

    /// The rows that changed, each in its own unit.
    pub fn table_for_people(&self) -> Table {
        let mut table = empty_table(
            &["before", "after", "change", "relative", "noise"],
            Unit::Number,
        );
        for change in &self.changes {
            if change.is_copy || change.absolute().is_none_or(|size| size == 0.0) {
                continue;
            }
            let noise = match change.is_within_noise() {
                Some(true) => Cell::from("within"),
                _ => Cell::Empty,
            };
            table.push(cells![
                change.kind.name(),
                change.name.as_str(),
                change.metric_for_people(),
                change.side_for_people(change.before),
                change.side_for_people(change.after),
                change.absolute_for_people(),
                change.relative_for_people(),
                noise,
            ]);
        }
        table.notes.extend(self.note.clone());
        if self
            .changes
            .iter()
            .any(|change| change.absolute().is_none())
        {
            let note = "What only one side measured is left out here; CSV and JSON have it.";
            table.notes.push(note.to_owned());
        }
        table
    }

    /// The rows of one unit, so that they can be sorted by any column. They lead to their evidence in the last run.
    pub fn table_in(&self, unit: Unit) -> Table {
        let mut table = empty_table(&["before", "after", "change"], unit);
        table.columns.push(Column::new("relative", Unit::Share));
        table.notes.extend(self.note.clone());
        for change in &self.changes {
            let mut sides = [change.before, change.after].into_iter().flatten();
            if change.is_copy || change.unit != unit || sides.all(|side| side.mean == 0.0) {
                continue;
            }
            let link = table.push(cells![
                change.kind.name(),
                change.name.as_str(),
                change.metric_for_people(),
                change.mean_cell(change.before),
                change.mean_cell(change.after),
                change.cell(change.absolute()),
                change.relative(),
            ]);
            *link = change.link;
        }
        table
    }

    /// The change in wall time, as a sentence.
    pub fn headline(&self) -> Option<String> {
        let is_wall = |change: &&Change| change.kind == Kind::Run && change.metric == "wall_ns";
        let wall = self.changes.iter().find(is_wall)?;
        wall.absolute().is_some().then(|| wall.sentence())
    }

    /// A sentence for each row that grew past the gate by more than noise.
    pub fn breaches(&self, gate: &Gate) -> Result<Vec<String>> {
        let mut is_measured = false;
        let mut breaches = Vec::new();
        for change in self.changes.iter().filter(|change| gate.applies_to(change)) {
            let Some(relative) = change.relative() else {
                continue;
            };
            is_measured = true;
            if relative > gate.percent / 100.0 && change.is_within_noise() != Some(true) {
                breaches.push(format!(
                    "{} The limit is {}%.",
                    change.sentence(),
                    gate.percent
                ));
            }
        }
        if !is_measured {
            let metric = &gate.metric;
            return Err(Error::Unanswerable(format!(
                "{metric:?} is not measured on both sides; --format csv lists what is"
            )));
        }
        Ok(breaches)
    }
}

/// Takes the metrics of one name. If its slices nest in each other, their total counts some time more than once, and the
/// time covered is ranked in its place. Otherwise the two are equal, and the total stands for both.
fn prefer_time_covered(metrics: &mut [Change]) {
    let find = |metric| {
        let is_wanted = |change: &Change| change.kind == Kind::Slice && change.metric == metric;
        metrics.iter().position(is_wanted)
    };
    let (Some(covered), Some(total)) = (find("covered_ns"), find("total_ns")) else {
        return;
    };
    let means =
        |change: &Change| [change.before, change.after].map(|side| side.map(|side| side.mean));
    if means(&metrics[covered]) == means(&metrics[total]) {
        metrics[covered].is_copy = true;
        metrics[covered].is_echo = true;
    } else {
        metrics[total].is_echo = true;
    }
}

/// The columns that say what a row is about, and then `numbers`. Rows have different metrics, so nothing is totalled.
fn empty_table(numbers: &[&str], unit: Unit) -> Table {
    let mut table = Table::new(&[
        ("kind", Unit::Text),
        ("name", Unit::Text),
        ("metric", Unit::Text),
    ]);
    for name in numbers {
        table
            .columns
            .push(Column::new(name, unit).totalled(Total::None));
    }
    table
}
