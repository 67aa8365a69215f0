//! The CSV that FutureSDR's latency benchmarks keep: `time,event,cpu,block,samples`, usually with
//! no header.

use super::{Files, Format};
use crate::build::Builder;
use crate::model::{ArgsWriter, Owner, TrackKind};
use crate::source::Head;
use crate::{Result, WarningKind};

pub(crate) const FORMAT: Format = Format::new(
    "futuresdr",
    "FutureSDR's tx and rx events as CSV",
    sniff,
    import,
);

const HEADER: [&str; 5] = ["time", "event", "cpu", "block", "samples"];

fn sniff(head: &Head) -> bool {
    head.lines()
        .take(10)
        .any(|line| parse_line(line).is_some() || cells(line).eq(HEADER))
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut lines = files.first().lines();
    let mut args = ArgsWriter::default();
    while let Some(line) = lines.next_line()? {
        let Some(event) = parse_line(line.text) else {
            if cells(line.text).next().is_some() && !cells(line.text).eq(HEADER) {
                trace.warn(
                    WarningKind::Damaged,
                    line.position,
                    "skipped a line that is not time,event,cpu,block,samples",
                );
            }
            continue;
        };
        let track = trace.track(Owner::Cpu(event.cpu), TrackKind::Instants, "");
        let name = trace.string(event.name);
        trace.count_events(1);
        args.clear()
            .int("block", event.block)
            .int("samples", event.samples);
        trace.instant(track, event.ts_ns, name.into(), args.args());
    }
    lines.report_damage_or_cut(trace.warnings());
    Ok(())
}

/// The cells of a line. A spreadsheet may have quoted them, separated them with semicolons or tabs,
/// or added empty ones at the end.
fn cells(line: &str) -> impl Iterator<Item = &str> {
    const SEPARATORS: [char; 3] = [',', ';', '\t'];
    let filled = line.trim().trim_end_matches(SEPARATORS);
    filled
        .split_terminator(SEPARATORS)
        .map(|cell| cell.trim().trim_matches('"'))
}

struct Event<'a> {
    ts_ns: i64,
    name: &'a str,
    cpu: u32,
    block: i64,
    samples: i64,
}

fn parse_line(line: &str) -> Option<Event<'_>> {
    let mut cells = cells(line);
    let event = Event {
        ts_ns: cells.next()?.parse().ok()?,
        name: cells.next().filter(|&name| matches!(name, "tx" | "rx"))?,
        cpu: cells.next()?.parse().ok()?,
        block: cells.next()?.parse().ok()?,
        samples: cells.next()?.parse().ok()?,
    };
    cells.next().is_none().then_some(event)
}
