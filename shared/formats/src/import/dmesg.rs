//! The kernel's log, as `dmesg`, `/dev/kmsg` and syslog print it. Lines are instants, and timed
//! calls are slices too.

use std::borrow::Cow;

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
    let lines: Vec<_> = head
        .lines()
        .map(with_plain_spaces)
        .filter(|line| !line.starts_with('#'))
        .take(40)
        .collect();
    let entries = lines.iter().filter_map(|line| parse_line(line)).count();
    entries * 2 > lines.len()
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let log = trace.track(Owner::Global, TrackKind::Instants, "kernel log");
    let calls = trace.track(Owner::Global, TrackKind::AsyncSlices, "kernel calls");
    let mut lines = files.first().lines();
    let mut args = ArgsWriter::default();
    let mut last = None;
    while let Some(line) = lines.next_line()? {
        if line.text.starts_with('#') || line.text.trim().is_empty() {
            continue;
        }
        let text = with_plain_spaces(line.text);
        let entry = parse_line(&text).or_else(|| parse_continuation(&text, last));
        let Some(Entry {
            ts_ns,
            clock,
            level,
            message,
        }) = entry
        else {
            // A syslog also has other programs' lines, but one that opens a bracket is the
            // kernel's.
            let kind = if line.text.starts_with(['[', '<']) {
                WarningKind::Damaged
            } else {
                WarningKind::Irregular
            };
            trace.warn(kind, line.position, "skipped a line that has no time");
            continue;
        };
        last = Some((ts_ns, clock));
        args.clear();
        if let Some(level) = level {
            args.text("level", level);
        }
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

/// A log that is copied from a web page or a mail has no-break spaces where the kernel wrote plain ones.
fn with_plain_spaces(line: &str) -> Cow<'_, str> {
    if line.is_ascii() {
        return line.into();
    }
    let is_other_space = |letter: char| letter.is_whitespace() && !letter.is_ascii();
    line.replace(is_other_space, " ").into()
}

/// The further lines of a message are indented. They take the time of the entry before.
fn parse_continuation(line: &str, last: Option<(i64, Clock)>) -> Option<Entry<'_>> {
    let (ts_ns, clock) = last?;
    if !line.starts_with([' ', '\t']) {
        return None;
    }
    Some(Entry {
        ts_ns,
        clock,
        level: None,
        message: line.trim(),
    })
}

/// Reads any of these forms, each of which may follow a level:
///
/// ```text
/// [    1.500000] message                            dmesg
/// [Thu Jan  1 10:00:00 2026] message                dmesg -T
/// Jan  1 10:00:00 host kernel: [1.500000] message   syslog
/// 2026-01-01T10:00:00,500000+00:00 message          dmesg --time-format iso
/// 6,339,1500000,-;message                           /dev/kmsg
/// ```
fn parse_line(line: &str) -> Option<Entry<'_>> {
    let line = line.trim();
    let (level, rest) = match split_level(line) {
        Some((level, rest)) => (Some(level), rest),
        None => (None, line),
    };
    let in_syslog = || rest.split_once(" kernel: [").map(|(_, stamped)| stamped);
    if let Some(stamped) = rest.strip_prefix('[').or_else(in_syslog) {
        let (stamp, message) = stamped.split_once(']')?;
        // `dmesg -d` adds the time since the line before, in angle brackets.
        let (ts_ns, clock) = parse_stamp(stamp.split('<').next()?.trim())?;
        return Some(Entry {
            ts_ns,
            clock,
            level,
            message: without_caller(message).trim(),
        });
    }

    let (stamp, message) = rest.split_once(' ').unwrap_or((rest, ""));
    let Ok(time) = stamp.parse::<jiff::Timestamp>() else {
        return parse_kmsg(rest);
    };
    // Many logs have such dates, but only dmesg writes them with a comma.
    if !stamp.contains(',') {
        return None;
    }
    Some(Entry {
        ts_ns: time.as_nanosecond().try_into().ok()?,
        clock: Clock::Utc,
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
    match bracketed {
        Some((id, rest)) if is_caller(id) => rest,
        _ => message,
    }
}

/// Splits off the log level, which `dmesg -r` prints as `<6>`, and `dmesg -x` as `kern  :info  : `.
fn split_level(line: &str) -> Option<(&str, &str)> {
    if let Some((priority, rest)) = line.strip_prefix('<').and_then(|line| line.split_once('>')) {
        return Some((level_of(priority)?, rest));
    }
    let (level, rest) = line.split_once(':')?.1.split_once(':')?;
    LEVELS
        .contains(&level.trim())
        .then(|| (level.trim(), rest.trim_start()))
}

/// A syslog priority is the facility times 8, plus the level.
fn level_of(priority: &str) -> Option<&'static str> {
    Some(LEVELS[priority.parse::<usize>().ok()? % LEVELS.len()])
}

fn parse_stamp(stamp: &str) -> Option<(i64, Clock)> {
    if stamp.contains('.')
        && let Some(ts_ns) = parse_decimal(stamp.as_bytes(), SECONDS)
    {
        return Some((ts_ns, Clock::Boot));
    }
    let date = DateTime::strptime("%a %b %e %H:%M:%S %Y", stamp).ok()?;
    let time = Offset::UTC.to_timestamp(date).ok()?;
    Some((time.as_nanosecond().try_into().ok()?, Clock::Local))
}

/// Reads a record of `/dev/kmsg`: `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;MESSAGE`.
fn parse_kmsg(line: &str) -> Option<Entry<'_>> {
    let (header, message) = line.split_once(';')?;
    let mut parts = header.split(',');
    let level = level_of(parts.next()?)?;
    let micros = parts.nth(1)?;
    let flags = parts.next()?;
    if !matches!(flags, "-" | "c" | "+") {
        return None;
    }
    let ts_ns = parse_decimal(micros.as_bytes(), MICROS)?;
    Some(Entry {
        ts_ns,
        clock: Clock::Boot,
        level: Some(level),
        message,
    })
}

/// The name and duration of a call that `initcall_debug` timed. For example, `initcall
/// ahci_init+0x0/0x20 returned 0 after 35 usecs` gives `ahci_init` and 35,000 ns.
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
            let line = format!("{prefix}initcall ahci_init+0x0/0x20 returned 0 after 35 usecs\n");
            // A log that is copied from a web page has no-break spaces.
            for space in [" ", "\u{a0}", "\u{202f}"] {
                let trace = import_bytes(line.replace(' ', space));

                assert_eq!(Info::of(trace.catalog()).end_ns, Some(end_ns), "{prefix}");
                let slices = table(&trace, "slices");
                assert_eq!(
                    ints(&slices, ("name", "ahci_init"), ["total_ns"]),
                    [Some(35_000)]
                );
            }
        }
    }
}
