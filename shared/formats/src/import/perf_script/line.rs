//! The lines of `perf script`: `NAME PID/TID [CPU] TIME: PERIOD EVENT: …`, of which any column may be missing, and
//! frames, `ADDRESS FUNCTION+OFFSET (MODULE)`. Android's simpleperf prints the same with tabs.

use crate::import::tracepoint::{Printed, hex};
use crate::time::{SECONDS, parse_decimal};

pub(super) const UNKNOWN: &str = "[unknown]";
/// The kernel cuts a thread's name to this length.
pub(super) const MAX_NAME_BYTES: usize = 15;
/// What `-F +misc` prints between the CPU and the time.
const MODES: [&str; 9] = ["K", "U", "H", "G", "g", "M", "E", "S", "Sp"];
const EVENT_MODIFIERS: &str = "ukhpPGHISDWebR";

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Heading<'a> {
    pub task_name: &'a str,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub cpu: Option<u32>,
    pub ts_ns: Option<i64>,
    pub period: Option<i64>,
    /// Empty if it was not printed.
    pub event: &'a str,
    pub rest: &'a str,
}

impl Heading<'_> {
    /// Whether the event is a tracepoint, like `sched:sched_switch`, and not a counter with
    /// modifiers, like `cycles:ppp`.
    pub fn is_tracepoint(&self) -> bool {
        let is_name = |name: &str| !name.chars().all(|each| EVENT_MODIFIERS.contains(each));
        self.event
            .split_once(':')
            .is_some_and(|(system, name)| system != "mem" && !system.contains('/') && is_name(name))
    }
}

/// Reads a line that has a time.
///
/// A thread may be called `io [0] 1.5: x`. So a time that could lie within a name gives way to a later one, provided
/// that what comes before that one is short enough to be a name.
pub(super) fn heading(line: &str) -> Option<Heading<'_>> {
    let line = line.trim_ascii_start();
    let mut found = None;
    for colon in memchr::memchr_iter(b':', line.as_bytes()) {
        let Some(heading) = heading_with_time_before(line, colon) else {
            continue;
        };
        if found.is_none() || heading.task_name.len() <= MAX_NAME_BYTES {
            found = Some(heading);
        }
        if colon >= MAX_NAME_BYTES {
            break;
        }
    }
    found
}

fn heading_with_time_before(line: &str, colon: usize) -> Option<Heading<'_>> {
    let (before, time) = last_word(&line[..colon]);
    let rest = &line[colon + 1..];
    let (seconds, fraction) = time.split_once('.')?;
    if !rest.is_empty() && !rest.starts_with(is_space) {
        return None;
    }
    // Early versions of simpleperf print microseconds without their leading zeros.
    let ts_ns = if rest.starts_with('\t') && fraction.len() < 6 {
        parse_decimal(format!("{seconds}.{fraction:0>6}").as_bytes(), SECONDS)?
    } else {
        parse_decimal(time.as_bytes(), SECONDS)?
    };
    let rest = rest.trim_ascii_start();

    let (word, after) = first_word(rest);
    let next = first_word(after).0;
    // A number here is the period or an address that happens to be all digits. A function's name
    // follows an address, while the event's name, an address or nothing follows a period.
    let period = match word.parse() {
        Ok(period) if next.is_empty() || next.ends_with(':') => Some(period),
        Ok(period) if hex(next).is_some() && next.len() > 3 => Some(period),
        _ => None,
    };
    let rest = if period.is_some() { after } else { rest };
    let (event, rest) = event_and_rest(rest);
    Some(Heading {
        ts_ns: Some(ts_ns),
        period,
        event,
        rest,
        ..task_columns(before)
    })
}

/// Reads `NAME PID/TID [CPU]` from the right, since a name may hold anything.
pub(super) fn task_columns(text: &str) -> Heading<'_> {
    let (shorter, word) = last_word(text);
    let follows_number = shorter.ends_with(|last: char| last.is_ascii_digit() || last == ']');
    let text = if follows_number && MODES.contains(&word) {
        shorter
    } else {
        text
    };
    let (shorter, word) = last_word(text);
    let cpu = word
        .strip_prefix('[')
        .and_then(|open| open.strip_suffix(']')?.parse::<i64>().ok());
    let text = if cpu.is_some() { shorter } else { text };
    let (shorter, ids) = last_word(text);
    let (pid, tid) = ids
        .split_once('/')
        .map_or((None, ids), |(pid, tid)| (pid.parse().ok(), tid));
    let tid = tid.parse().ok();
    Heading {
        task_name: if tid.is_some() { shorter } else { text }.trim_ascii_start(),
        pid,
        tid,
        cpu: cpu.and_then(|cpu| cpu.try_into().ok()),
        ..Heading::default()
    }
}

/// Splits off the name of the event, which is empty if the text does not begin with one.
pub(super) fn event_and_rest(text: &str) -> (&str, &str) {
    if text.starts_with("PERF_RECORD_") {
        return text.split_at(text.find([' ', ':', '(']).unwrap_or(text.len()));
    }
    let (word, after) = first_word(text);
    word.strip_suffix(':')
        .map_or(("", text), |event| (event, after))
}

/// Reads a frame's function and the file name of its module. The second is empty for an inlined function.
pub(super) fn frame(line: &str) -> Option<(&str, &str)> {
    let (address, rest) = first_word(line.trim());
    // A function's name may end in parentheses too, and a path may hold some.
    let opening = rest.strip_suffix(')').and_then(|open| {
        let is_module = |&(at, _): &(usize, &str)| {
            let inside = &open[at + 1..];
            let is_bare_file = inside.contains('.') && !inside.contains([' ', ')']);
            (at == 0 || open[..at].ends_with(' '))
                && (inside.starts_with(['/', '[']) || inside == "inlined" || is_bare_file)
        };
        open.rmatch_indices('(')
            .find(is_module)
            .map(|(at, _)| (open[..at].trim_end(), &open[at + 1..]))
    });
    let (function, path) = opening.unwrap_or((rest, UNKNOWN));
    let function = function
        .rsplit_once("+0x")
        .filter(|(_, offset)| hex(offset).is_some())
        .map_or(function, |(name, _)| name);
    let module = if path == "inlined" {
        ""
    } else {
        path.trim_end_matches(" (deleted)").rsplit('/').next()?
    };
    hex(address)?;
    let function = if function.is_empty() {
        UNKNOWN
    } else {
        function
    };
    Some((function, module))
}

/// Fills in the fields that the same record has in a perf.data.
pub(super) fn record(name: &str, text: &str, fields: &mut Printed) -> Option<()> {
    match name {
        "PERF_RECORD_COMM" => {
            let (kind, rest) = text.split_once(": ")?;
            let (task_name, ids) = rest.rsplit_once(':')?;
            numbers(ids, ["pid", "tid"], fields)?;
            fields.push_text("comm", task_name);
            fields.push_int("exec", kind.ends_with("exec").into());
        }
        "PERF_RECORD_FORK" | "PERF_RECORD_EXIT" => {
            numbers(text, ["pid", "tid", "ppid", "ptid"], fields)?;
        }
        "PERF_RECORD_SWITCH" | "PERF_RECORD_SWITCH_CPU_WIDE" => {
            let is_out = text.contains("OUT");
            if !is_out && !text.contains("IN") {
                return None;
            }
            fields.push_int("out", is_out.into());
            fields.push_int("preempt", text.contains("preempt").into());
            if name.ends_with("WIDE") {
                numbers(text, ["other_pid", "other_tid"], fields)?;
            }
        }
        "PERF_RECORD_LOST" | "PERF_RECORD_LOST_SAMPLES" => {
            fields.push_int("lost", last_word(text.trim_end()).1.parse().ok()?);
        }
        _ => {}
    }
    Some(())
}

fn numbers<const COUNT: usize>(
    text: &str,
    keys: [&'static str; COUNT],
    fields: &mut Printed,
) -> Option<()> {
    let mut numbers = text
        .split(|each: char| !each.is_ascii_digit() && each != '-')
        .filter_map(|word| word.parse().ok());
    for key in keys {
        fields.push_int(key, numbers.next()?);
    }
    Some(())
}

fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t')
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(is_space)
        .map_or((text, ""), |(word, rest)| (word, rest.trim_ascii_start()))
}

pub(super) fn last_word(text: &str) -> (&str, &str) {
    text.rsplit_once(is_space)
        .map_or(("", text), |(before, word)| (before.trim_ascii_end(), word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_end_in_a_number_and_columns_may_be_missing() {
        let full = heading("  worker: 0  12/14 [003]  1.5:   250 cycles:ppp:  4011 main+0x1 (/a)")
            .unwrap();
        assert_eq!(
            (full.task_name, full.pid, full.tid, full.cpu),
            ("worker: 0", Some(12), Some(14), Some(3))
        );
        assert_eq!(
            (full.period, full.event, full.is_tracepoint()),
            (Some(250), "cycles:ppp", false)
        );

        let bare = heading("app 14 1.5:   401136 main (/a)").unwrap();
        assert_eq!(
            (bare.tid, bare.period, bare.event, bare.rest),
            (Some(14), None, "", "401136 main (/a)")
        );
    }

    #[test]
    fn a_name_may_look_like_the_columns() {
        for name in [
            "io [0] 1.5: x",
            "a 1 1.500000: x",
            "1.5: 2.5: 3.5:",
            "x prev_pid=1",
        ] {
            let line = format!("{name:>16} 28554 [001] 11605.539267: ev:print: text 7 8.5: more");
            let found = heading(&line).unwrap();
            assert_eq!(
                (found.task_name, found.tid, found.ts_ns, found.rest),
                (
                    name,
                    Some(28554),
                    Some(11_605_539_267_000),
                    "text 7 8.5: more"
                )
            );
        }
    }

    #[test]
    fn parentheses_belong_to_the_function_unless_they_hold_a_module() {
        assert_eq!(
            frame("\t1f f(int (*)(char))+0x2 (/my (old)/a.so (deleted))"),
            Some(("f(int (*)(char))", "a.so"))
        );
        assert_eq!(
            frame("\t1f run<void (int)>(long)"),
            Some(("run<void (int)>(long)", UNKNOWN))
        );
        assert_eq!(frame("\t1f ([vdso])"), Some((UNKNOWN, "[vdso]")));
    }
}
