//! The CSV that FutureSDR's latency benchmarks keep: `time,event,cpu,block,samples`, usually with no header.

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
        let Some((ts_ns, name, cpu, block, samples)) = parse_line(line.text) else {
            if cells(line.text).next().is_some() && !cells(line.text).eq(HEADER) {
                trace.warn(
                    WarningKind::Damaged,
                    line.position,
                    "skipped a line that is not time,event,cpu,block,samples",
                );
            }
            continue;
        };
        let track = trace.track(Owner::Cpu(cpu), TrackKind::Instants, "");
        let name = trace.string(name);
        trace.count_events(1);
        trace.instant(
            track,
            ts_ns,
            name.into(),
            args.clear()
                .int("block", block)
                .int("samples", samples)
                .args(),
        );
    }
    lines.report_damage_or_cut(trace.warnings());
    Ok(())
}

/// A spreadsheet may quote them, part them with semicolons or tabs, and add empty ones.
fn cells(line: &str) -> impl Iterator<Item = &str> {
    const SEPARATORS: [char; 3] = [',', ';', '\t'];
    let filled = line.trim().trim_end_matches(SEPARATORS);
    filled
        .split_terminator(SEPARATORS)
        .map(|cell| cell.trim().trim_matches('"'))
}

fn parse_line(line: &str) -> Option<(i64, &str, u32, i64, i64)> {
    let mut cells = cells(line);
    let ts_ns = cells.next()?.parse().ok()?;
    let name = cells.next().filter(|&name| matches!(name, "tx" | "rx"))?;
    let parsed = (
        ts_ns,
        name,
        cells.next()?.parse().ok()?,
        cells.next()?.parse().ok()?,
        cells.next()?.parse().ok()?,
    );
    cells.next().is_none().then_some(parsed)
}
