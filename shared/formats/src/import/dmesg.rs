//! The kernel's log, as `dmesg`, `/dev/kmsg` and syslog print it. Lines are instants, and timed calls are slices too.

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::{Files, Format};
use crate::build::Builder;
use crate::model::{Args, ArgsWriter, Owner, TrackKind, clocks};
use crate::source::Head;
use crate::time::{MICROS, SECONDS, parse_decimal};
use crate::{Result, WarningKind};

pub const FORMAT: Format = Format::new("dmesg", "kernel log", sniff, import);

const LEVELS: [&str; 8] = [
    "emerg", "alert", "crit", "err", "warn", "notice", "info", "debug",
];

#[derive(Clone, Copy, PartialEq)]
enum Clock {
    Boot,
    Utc,
    /// `dmesg -T`: whole seconds, in a zone that is not named.
    Local,
}

struct Entry<'a> {
    ts_ns: i64,
    clock: Clock,
    level: Option<&'a str>,
    message: &'a str,
}

fn sniff(head: &Head) -> bool {
    let lines: Vec<&str> = head
        .lines()
        .filter(|line| !line.starts_with('#'))
        .take(40)
        .collect();
    lines
        .iter()
        .filter(|line| parse_line(line).is_some())
        .count()
        * 2
        > lines.len()
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let log = trace.track(Owner::Global, TrackKind::Instants, "kernel log");
    let calls = trace.track(Owner::Global, TrackKind::AsyncSlices, "kernel calls");
    let mut lines = files.first().lines();
    let mut args = ArgsWriter::default();
    let mut last = None;
    while let Some(line) = lines.next_line()? {
        let continued = || {
            let (ts_ns, clock) = last.filter(|_| line.text.starts_with([' ', '\t']))?;
            Some(Entry {
                ts_ns,
                clock,
                level: None,
                message: line.text.trim(),
            })
        };
        if line.text.starts_with('#') || line.text.trim().is_empty() {
            continue;
        }
        let Some(Entry {
            ts_ns,
            clock,
            level,
            message,
        }) = parse_line(line.text).or_else(continued)
        else {
            trace.warn(
                WarningKind::Irregular,
                line.position,
                "skipped a line that has no time",
            );
            continue;
        };
        last = Some((ts_ns, clock));
        args.clear();
        level.map(|level| args.text("level", level));
        let name = trace.string(message);
        trace.instant(log, ts_ns, name.into(), args.args());
        trace.count_events(1);
        if let Some((call, dur_ns)) = parse_return(message) {
            let name = trace.string(&call);
            trace.lone_slice(
                calls,
                ts_ns.saturating_sub(dur_ns),
                dur_ns,
                name.into(),
                Args::NONE,
            );
        }
    }
    lines.report_damage_or_cut(trace.warnings());
    match last {
        Some((_, Clock::Utc)) => trace.link_clock(clocks::REALTIME, 0),
        Some((_, Clock::Local)) => trace.source().notes.push(
            "These dates have whole seconds and no time zone, and are read as UTC. Plain `dmesg` keeps the kernel's \
             own times."
                .to_owned(),
        ),
        _ => {}
    }
    Ok(())
}

fn parse_line(line: &str) -> Option<Entry<'_>> {
    let (level, rest) =
        split_level(line.trim()).map_or((None, line.trim()), |(level, rest)| (Some(level), rest));
    let in_syslog = || rest.split_once(" kernel: [").map(|(_, stamped)| stamped);
    let (ts_ns, clock, message) = match rest.strip_prefix('[').or_else(in_syslog) {
        Some(stamped) => {
            let (stamp, message) = stamped.split_once(']')?;
            // `dmesg -d` adds the time since the line before.
            let (ts_ns, clock) = parse_stamp(stamp.split('<').next()?.trim())?;
            (ts_ns, clock, without_caller(message))
        }
        None => {
            let (stamp, message) = rest.split_once(' ').unwrap_or((rest, ""));
            let Ok(time) = stamp.parse::<jiff::Timestamp>() else {
                return parse_kmsg(rest);
            };
            // Many logs have such dates, but only dmesg writes them with a comma.
            (
                stamp
                    .contains(',')
                    .then_some(time.as_nanosecond())?
                    .try_into()
                    .ok()?,
                Clock::Utc,
                message,
            )
        }
    };
    Some(Entry {
        ts_ns,
        clock,
        level,
        message: message.trim(),
    })
}

/// `CONFIG_PRINTK_CALLER` adds `[    T1]` or `[    C0]`.
fn without_caller(message: &str) -> &str {
    let is_caller = |id: &str| {
        id.trim()
            .strip_prefix(['T', 'C'])
            .is_some_and(|id| id.parse::<u32>().is_ok())
    };
    let bracketed = message
        .trim_start()
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'));
    bracketed
        .filter(|(id, _)| is_caller(id))
        .map_or(message, |(_, rest)| rest)
}

/// `<6>` of `dmesg -r`, or `kern  :info  : ` of `dmesg -x`.
fn split_level(line: &str) -> Option<(&str, &str)> {
    if let Some((priority, rest)) = line.strip_prefix('<').and_then(|line| line.split_once('>')) {
        return Some((level_of(priority)?, rest));
    }
    let (level, rest) = line.split_once(':')?.1.split_once(':')?;
    LEVELS
        .contains(&level.trim())
        .then(|| (level.trim(), rest.trim_start()))
}

fn level_of(priority: &str) -> Option<&'static str> {
    Some(LEVELS[priority.parse::<usize>().ok()? % LEVELS.len()])
}

fn parse_stamp(stamp: &str) -> Option<(i64, Clock)> {
    if let Some(ts_ns) = parse_decimal(stamp.as_bytes(), SECONDS).filter(|_| stamp.contains('.')) {
        return Some((ts_ns, Clock::Boot));
    }
    let date = DateTime::strptime("%a %b %e %H:%M:%S %Y", stamp).ok()?;
    Some((
        Offset::UTC
            .to_timestamp(date)
            .ok()?
            .as_nanosecond()
            .try_into()
            .ok()?,
        Clock::Local,
    ))
}

/// `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;MESSAGE`
fn parse_kmsg(line: &str) -> Option<Entry<'_>> {
    let (header, message) = line.split_once(';')?;
    let mut parts = header.split(',');
    let level = level_of(parts.next()?)?;
    let micros = parts.nth(1)?;
    let ts_ns = parse_decimal(micros.as_bytes(), MICROS)
        .filter(|_| matches!(parts.next(), Some("-" | "c" | "+")))?;
    Some(Entry {
        ts_ns,
        clock: Clock::Boot,
        level: Some(level),
        message,
    })
}

/// `initcall_debug` prints `initcall ahci_init+0x0/0x20 returned 0 after 35 usecs`, and the like for devices.
fn parse_return(message: &str) -> Option<(String, i64)> {
    let (call, outcome) = message.strip_suffix(" usecs")?.rsplit_once(" returned ")?;
    let dur_ns = parse_decimal(outcome.split_once(" after ")?.1.as_bytes(), MICROS)?;
    let call = call
        .strip_prefix("initcall ")
        .or(call.strip_prefix("call "))
        .unwrap_or(call);
    let words = call.split(' ').map(|word| {
        word.split_once("+0x")
            .map_or(word.trim_end_matches('+'), |(name, _)| name)
    });
    Some((words.collect::<Vec<_>>().join(" "), dur_ns))
}

#[cfg(test)]
mod tests {
    use tracewell_analysis::analysis::Info;
    use tracewell_testing::{import_bytes, ints, table};

    #[test]
    fn every_layout_gives_the_time_and_the_call() {
        for (prefix, end_ns) in [
            ("[    2.500000] ", 2_500_000_000),
            ("<7>[    2.500000 <    0.100000>] ", 2_500_000_000),
            ("kern  :debug : [    2.500000] ", 2_500_000_000),
            ("[    2.500000][    T1] ", 2_500_000_000),
            ("7,41,2500000,-;", 2_500_000_000),
            ("Jan  1 10:00:00 box kernel: [    2.500000] ", 2_500_000_000),
            ("1970-01-01T01:00:02,500000+01:00 ", 2_500_000_000),
            ("[Thu Jan  1 00:00:02 1970] ", 2_000_000_000),
        ] {
            let trace = import_bytes(format!(
                "{prefix}initcall ahci_init+0x0/0x20 returned 0 after 35 usecs\n"
            ));

            assert_eq!(Info::of(trace.catalog()).end_ns, Some(end_ns), "{prefix}");
            assert_eq!(
                ints(
                    &table(&trace, "slices"),
                    ("name", "ahci_init"),
                    ["total_ns"]
                ),
                [Some(35_000)]
            );
        }
    }
}
