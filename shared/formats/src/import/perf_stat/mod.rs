//! The output of `perf stat`: plain, `-x` or `-j`, with or without `-I`. Each event is a counter, in its printed unit.

mod line;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::line::{Layout, Reading};
use super::{Files, Format};
use crate::build::Builder;
use crate::model::{Owner, TrackKind};
use crate::source::Head;
use crate::table::{Table, Unit};
use crate::{Position, Result, WarningKind, cells};

pub const FORMAT: Format = Format::new(
    "perf-stat",
    "perf stat output",
    |head| layout(head).is_some(),
    import,
);

const BANNER: &str = "Performance counter stats for ";

fn layout(head: &Head) -> Option<Layout> {
    head.lines().take(1000).find_map(|line| {
        if line.trim_start().starts_with(BANNER) || line::is_interval_header(line) {
            return Some(Layout::Plain);
        }
        [Layout::Json]
            .into_iter()
            .chain([',', ';', '\t', '|'].map(Layout::Separated))
            .find(|layout| layout.parse(line).is_some())
    })
}

#[derive(Default)]
struct Seen {
    has_times: bool,
    /// By counter and CPU: whether it ever had a value.
    counters: BTreeMap<(String, Option<u32>), bool>,
    scaled: BTreeSet<String>,
    units: BTreeSet<String>,
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let layout = layout(&input.head()?)
        .ok_or_else(|| input.invalid(Position::Whole, "holds no perf stat output"))?;
    // In the plain layout, what the command itself printed may come first.
    let mut lines = input.lines();
    let mut seen = Seen::default();
    let mut has_begun = layout != Layout::Plain;
    while let Some(line) = lines.next_line()? {
        let text = line.text.trim();
        if let Some(command) = text.strip_prefix(BANNER) {
            has_begun = true;
            trace.source().facts.push((
                "command".to_owned(),
                command.trim_end_matches(':').replace('\'', ""),
            ));
        } else if has_begun && let Some((seconds, what)) = text.split_once(" seconds ") {
            let what = what.split('(').next().unwrap_or(what).trim();
            trace
                .source()
                .facts
                .push((what.to_owned(), format!("{seconds} s")));
        } else if let Some(reading) = layout
            .parse(text)
            .filter(|reading| has_begun || reading.ts_ns.is_some())
        {
            seen.report(reading, trace);
        } else if has_begun && !line::is_remark(text) {
            trace.warn(
                WarningKind::Damaged,
                line.position,
                "skipped a line that is not a count",
            );
        }
    }
    lines.report_damage_or_cut(trace.warnings());
    seen.finish(trace);
    Ok(())
}

impl Seen {
    fn report(&mut self, reading: Reading, trace: &mut Builder) {
        trace.count_events(1);
        // `--summary` repeats the intervals as a total.
        if self.has_times && reading.ts_ns.is_none() {
            return;
        }
        self.has_times |= reading.ts_ns.is_some();
        let cpu = reading
            .scope
            .strip_prefix("CPU")
            .and_then(|cpu| cpu.parse().ok());
        let has_scope = cpu.is_none() && !reading.scope.is_empty();
        let name = if has_scope {
            format!("{} {}", reading.event, reading.scope)
        } else {
            reading.event.clone()
        };
        trace.include_time(reading.ts_ns.unwrap_or(0));
        if let Some(value) = reading.value {
            let track = trace.track(
                cpu.map_or(Owner::Global, Owner::Cpu),
                TrackKind::Counter,
                &name,
            );
            trace.counter(track, reading.ts_ns.unwrap_or(0), value);
            if !reading.unit.is_empty() {
                self.units
                    .insert(format!("{} is in {}", reading.event, reading.unit));
            }
            if reading.is_scaled {
                self.scaled.insert(reading.event);
            }
        }
        *self.counters.entry((name, cpu)).or_default() |= reading.value.is_some();
    }

    fn finish(self, trace: &mut Builder) {
        if !self.has_times {
            trace.set_untimed();
        }
        let mut uncounted = Table::new(&[("name", Unit::Text), ("cpu", Unit::Id)]);
        for ((name, cpu), _) in self
            .counters
            .into_iter()
            .filter(|(_, has_value)| !has_value)
        {
            uncounted.push(cells![name, cpu]);
        }
        uncounted.notes.extend(self.units);
        let scaled = self
            .scaled
            .iter()
            .map(|event| format!("{event} is an estimate: it was counted for part of the time"));
        uncounted.notes.extend(scaled);
        trace.table("uncounted", uncounted);
    }
}
