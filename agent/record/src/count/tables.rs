//! Counts as tables.

use tracewell::cells;
use tracewell::table::{Cell, Column, Table, Unit};
use tracewell::time::format_duration;

use super::Plan;
use super::counters::{Outcome, Reading};
use super::regions::Call;
use super::run::{Run, Totals};
use crate::events::{Event, Kind, Mode, generic};

/// The mean of one event over the runs.
#[derive(Default)]
struct Mean {
    value: Option<f64>,
    stddev: Option<f64>,
    /// The mean time for which the event was enabled, and for which it was running.
    times_ns: Option<[u64; 2]>,
    note: Option<String>,
}

impl Mean {
    fn of<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Self {
        let readings = match outcomes.cloned().collect::<Result<Vec<Reading>, _>>() {
            Ok(readings) => readings,
            Err(reason) => {
                return Self {
                    note: Some(reason.to_string()),
                    ..Self::default()
                };
            }
        };
        let sum = readings
            .iter()
            .fold(Reading::default(), |sum, &reading| sum.plus(reading));
        let values: Option<Vec<f64>> = readings
            .iter()
            .map(|reading| Some(reading.value()? as f64))
            .collect();
        let note = match values {
            None => Some(
                "never had a turn on the CPU's counters: ask for fewer events, or a smaller group"
                    .to_owned(),
            ),
            Some(_) => sum.is_scaled().then(|| {
                format!(
                    "scaled up from {:.1}% of the time",
                    100.0 * sum.running_ns as f64 / sum.enabled_ns as f64
                )
            }),
        };
        let (value, stddev) = values.map_or((None, None), |values| spread(&values));
        Self {
            value,
            stddev,
            times_ns: Some(
                [sum.enabled_ns, sum.running_ns].map(|ns| ns / readings.len().max(1) as u64),
            ),
            note,
        }
    }
}

/// The mean and the sample standard deviation.
fn spread(values: &[f64]) -> (Option<f64>, Option<f64>) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (
        (count > 0.0).then_some(mean),
        (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()),
    )
}

fn whole(value: Option<f64>) -> Option<u64> {
    value.map(|value| value.round() as u64)
}

/// A row for each event and region.
pub fn summary_table(plan: &Plan, runs: &[Run]) -> Table {
    let mut table = Table::new(&[
        ("event", Unit::Text),
        ("region", Unit::Text),
        ("value", Unit::Count),
        ("enabled_ns", Unit::Duration),
        ("running_ns", Unit::Duration),
        ("calls", Unit::Count),
        ("stddev", Unit::Number),
        ("elapsed_ns", Unit::Duration),
        ("derived", Unit::Number),
        ("derived_unit", Unit::Text),
        ("note", Unit::Text),
    ])
    .with_details(&["enabled_ns", "running_ns", "elapsed_ns"]);
    let events: Vec<&Event> = plan.events().collect();
    for index in 0..plan.regions.len().max(1) {
        let region = plan.regions.get(index).map(|region| region.name.as_str());
        let totals: Vec<&Totals> = runs
            .iter()
            .filter_map(|run| run.totals[index].as_ref())
            .collect();
        let calls = spread(
            &totals
                .iter()
                .filter_map(|totals| Some(totals.calls? as f64))
                .collect::<Vec<_>>(),
        )
        .0;
        let (elapsed_ns, elapsed_stddev) = spread(
            &totals
                .iter()
                .map(|totals| totals.elapsed_ns as f64)
                .collect::<Vec<_>>(),
        );
        let mean = |event: usize| match totals.as_slice() {
            [] => Mean {
                note: Some("the region was not found".to_owned()),
                ..Mean::default()
            },
            totals => Mean::of(totals.iter().map(|totals| &totals.readings[event])),
        };
        let means: Vec<Mean> = (0..events.len()).map(mean).collect();
        for (
            event,
            Mean {
                value,
                stddev,
                times_ns,
                note,
            },
        ) in events.iter().zip(&means)
        {
            let (derived, unit) = value
                .and_then(|value| derive(event, value, &events, &means, elapsed_ns?))
                .unzip();
            let [enabled_ns, running_ns] = [0, 1].map(|which| times_ns.map(|times| times[which]));
            let ignores_mode =
                event.is_clock() && event.name.contains(':') && event.mode != Some(Mode::Both);
            let note = note
                .as_deref()
                .or(ignores_mode.then_some("a clock runs in both modes"));
            let name = event.name.as_str();
            let value = whole(*value);
            let calls = whole(calls);
            let elapsed_ns = whole(elapsed_ns);
            table.push(cells![
                name, region, value, enabled_ns, running_ns, calls, *stddev, elapsed_ns, derived,
                unit, note
            ]);
        }
        if let Some(elapsed_ns) = elapsed_ns {
            let spread = elapsed_stddev.map(|ns| {
                format!(
                    " ± {} over {} runs",
                    format_duration(ns as i64),
                    totals.len()
                )
            });
            let place = region.map(|name| format!(" in {name}")).unwrap_or_default();
            table.notes.push(format!(
                "{} elapsed{place}{}",
                format_duration(elapsed_ns as i64),
                spread.unwrap_or_default()
            ));
        }
    }
    for same in plan.left_out.chunk_by(|one, other| one.1 == other.1) {
        let names: Vec<_> = same.iter().map(|(name, _)| name.as_str()).collect();
        table
            .notes
            .push(format!("not counted: {} ({})", names.join(", "), same[0].1));
    }
    table
}

/// The usual ratio of an event to another, if that was counted in the same mode.
fn derive(
    event: &Event,
    value: f64,
    events: &[&Event],
    means: &[Mean],
    elapsed_ns: f64,
) -> Option<(f64, &'static str)> {
    use generic::*;
    let (config, scale, unit) = match (event.kind, event.config) {
        _ if event.is_clock() => {
            return (elapsed_ns > 0.0).then(|| (value / elapsed_ns, "CPUs in use"));
        }
        (Kind::Hardware, INSTRUCTIONS) => (CYCLES, 1.0, "instructions per cycle"),
        (Kind::Hardware, CACHE_MISSES) => (CACHE_REFERENCES, 100.0, "% of cache references"),
        (Kind::Hardware, BRANCH_MISSES) => (BRANCHES, 100.0, "% of branches"),
        (Kind::Hardware, STALLED_FRONTEND | STALLED_BACKEND) => (CYCLES, 100.0, "% of cycles"),
        (Kind::Cache, config @ CACHE_RESULT_MISS..) => {
            (config - CACHE_RESULT_MISS, 100.0, "% of accesses")
        }
        _ => return None,
    };
    let base = events.iter().position(|other| {
        (other.kind, other.config, other.mode) == (event.kind, config, event.mode)
    })?;
    Some((
        scale * value / means[base].value.filter(|&base| base > 0.0)?,
        unit,
    ))
}

/// A row for each call, with a column for each event.
pub fn calls_table(plan: &Plan, calls: &[Call]) -> Table {
    let mut table = Table::new(&[
        ("region", Unit::Text),
        ("pid", Unit::Id),
        ("tid", Unit::Id),
        ("start_ns", Unit::Time),
        ("elapsed_ns", Unit::Duration),
    ])
    .with_details(&["pid", "start_ns"]);
    for (index, event) in plan.events().enumerate() {
        let unit = if event.is_clock() {
            Unit::Duration
        } else {
            Unit::Count
        };
        table.columns.push(Column::new(&event.name, unit));
        let note = Mean::of(calls.iter().map(|call| &call.readings[index])).note;
        if let Some(note) = note {
            table.notes.push(format!("{}: {note}", event.name));
        }
    }
    for call in calls {
        let mut cells = cells![
            plan.regions[call.region].name.as_str(),
            call.pid,
            call.tid,
            call.start_ns,
            call.end_ns - call.start_ns
        ];
        cells.extend(call.values().map(Cell::from));
        table.push(cells);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::{Catalog, Unavailable};

    /// Each run gives each event's count, and the share of the time that it had a counter, in percent.
    fn summary(events: &str, runs: &[&[(u64, u64)]]) -> Table {
        let groups = vec![Catalog::of_this_machine().parse(events).unwrap()];
        let run = |counts: &&[(u64, u64)]| {
            let reading = |&(raw, running_ns)| {
                Ok::<_, Unavailable>(Reading {
                    raw,
                    enabled_ns: 100,
                    running_ns,
                })
            };
            let totals = Totals {
                readings: counts.iter().map(reading).collect(),
                elapsed_ns: 100,
                calls: None,
            };
            Run {
                totals: vec![Some(totals)],
                warnings: Vec::new(),
                exit: crate::record::signals::Exit::Status(0),
                was_interrupted: false,
            }
        };
        summary_table(
            &Plan {
                groups,
                regions: Vec::new(),
                left_out: Vec::new(),
            },
            &runs.iter().map(run).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn ratios_use_scaled_counts_of_the_same_mode() {
        let events = "cycles,instructions,instructions:u,LLC-loads,LLC-load-misses,branch-misses";
        let table = summary(
            events,
            &[&[
                (1000, 100),
                (500, 25),
                (700, 100),
                (80, 100),
                (20, 100),
                (0, 0),
            ]],
        );

        let derived: Vec<_> = (0..6)
            .map(|row| table.cell(row, "derived").as_f64())
            .collect();
        assert_eq!(derived, [None, Some(2.0), None, None, Some(25.0), None]);
        assert_eq!(
            table.cell(1, "note").as_str(),
            Some("scaled up from 25.0% of the time")
        );
        assert_eq!(
            (
                table.cell(1, "value").as_i64(),
                table.cell(5, "value").as_i64()
            ),
            (Some(2000), None)
        );
    }

    #[test]
    fn repeats_give_the_mean_and_the_sample_deviation() {
        let table = summary("faults", &[&[(7, 100)], &[(10, 100)], &[(13, 100)]]);
        assert_eq!(
            (
                table.cell(0, "value").as_i64(),
                table.cell(0, "stddev").as_f64()
            ),
            (Some(10), Some(3.0))
        );
    }
}
