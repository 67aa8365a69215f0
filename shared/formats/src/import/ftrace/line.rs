//! The columns of one line of ftrace text.
//!
//! A task's name may hold anything, so the time is found first, and the columns are read leftwards from it:
//!
//! ```text
//! my-app [2]-77  (   75) [005] d..2.  12.000345: sched_waking: comm=sh pid=80
//! task_name  tid    pid   cpu  flags  time       rest
//! ```

use crate::import::tracepoint::MAX_NAME_LENGTH;
use crate::time::{MICROS, SECONDS, parse_decimal};

/// How far into a line its time can end.
const MAX_PREFIX_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Columns<'a> {
    pub task_name: &'a str,
    pub tid: Option<i64>,
    pub pid: Option<i64>,
    pub cpu: Option<u32>,
    /// Such as `d.h1.`; empty if the column is off.
    pub flags: &'a str,
    pub ts_ns: Option<i64>,
    /// True if the time is a bare count of ticks, as with the `counter` and `x86-tsc` clocks.
    pub lacks_unit: bool,
    pub rest: &'a str,
}

#[inline]
pub(super) fn parse(line: &str) -> Option<Columns<'_>> {
    let prefix = &line.as_bytes()[..line.len().min(MAX_PREFIX_BYTES)];
    let mut readings = memchr::memchr_iter(b':', prefix)
        .filter(|&colon| prefix.get(colon + 1) == Some(&b' '))
        .filter_map(|colon| {
            Some(Columns {
                rest: &line[colon + 2..],
                ..before_colon(&line[..colon])?
            })
        });
    let first = readings.next()?;

    // A task may be called `a-1 [0] 1.5: x`. If all these columns would fit in a name, the real ones may follow.
    let columns = line[..line.len() - first.rest.len()].trim_ascii();
    let fits_in_name = |text: &str| text.chars().nth(MAX_NAME_LENGTH).is_none();
    if !fits_in_name(columns) {
        return Some(first);
    }
    let later = readings.take_while(|later| fits_in_name(later.task_name));
    Some(later.last().unwrap_or(first))
}

#[inline]
fn before_colon(text: &str) -> Option<Columns<'_>> {
    // The latency format counts microseconds from its start, and marks long gaps: `1042us+:`.
    let (text, is_micros) = if text.as_bytes().last()?.is_ascii_digit() {
        (text, false)
    } else {
        (text.get(..text.len() - 1)?.strip_suffix("us")?, true)
    };
    let (text, time) = last_word(text);
    let lacks_unit = !is_micros && !time.as_bytes().contains(&b'.');
    let scale = if is_micros {
        MICROS
    } else if lacks_unit {
        0
    } else {
        SECONDS
    };
    let ts_ns = parse_decimal(time.as_bytes(), scale)?;
    let (text, cpu, flags) = cpu_and_flags(text)?;
    let (text, pid) = match text
        .strip_suffix(')')
        .and_then(|open| open.rsplit_once('('))
    {
        Some((text, pid)) => (text.trim_ascii_end(), pid.trim_ascii_start().parse().ok()),
        None => (text, None),
    };
    let (task_name, tid) = task(text)?;
    Some(Columns {
        task_name,
        tid: Some(tid),
        pid,
        cpu: Some(cpu),
        flags,
        ts_ns: Some(ts_ns),
        lacks_unit,
        rest: "",
    })
}

/// Takes the CPU and the flags off the end of `text`, in any of the forms `[002]`, `[002] d..1.` and `2d..1.`.
#[inline]
fn cpu_and_flags(text: &str) -> Option<(&str, u32, &str)> {
    fn bracketed(text: &str) -> Option<(&str, u32)> {
        let (text, cpu) = split_digits(text.strip_suffix(']')?);
        Some((text.strip_suffix('[')?.trim_ascii_end(), cpu.parse().ok()?))
    }
    let (before, flags) = last_word(text);
    if let Some((text, cpu)) = bracketed(text) {
        return Some((text, cpu, ""));
    }
    if let Some((text, cpu)) = bracketed(before) {
        return Some((text, cpu, flags));
    }
    let (cpu, flags) = flags.split_at(flags.bytes().position(|byte| !byte.is_ascii_digit())?);
    if flags.len() <= 2 {
        return None;
    }
    Some((before, cpu.parse().ok()?, flags))
}

/// Splits `name-12` into a task's name and id.
#[inline]
pub(super) fn task(text: &str) -> Option<(&str, i64)> {
    let (name, tid) = split_digits(text.trim_ascii_end());
    Some((
        name.strip_suffix('-')?.trim_ascii_start(),
        tid.parse().ok()?,
    ))
}

#[inline]
fn last_word(text: &str) -> (&str, &str) {
    let (before, word) = text.split_at(
        text.bytes()
            .rposition(|byte| byte == b' ')
            .map_or(0, |space| space + 1),
    );
    (before.trim_ascii_end(), word)
}

#[inline]
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.len() - text.bytes().rev().take_while(u8::is_ascii_digit).count())
}

/// Reads the CPU and the number of lost events from the kernel's `CPU:1 [LOST 299 EVENTS]`, or from
/// trace-cmd's `CPU:1 [299 EVENTS DROPPED]`. The number may be absent.
pub(super) fn loss(line: &str) -> Option<(u32, Option<u64>)> {
    let (cpu, notice) = line.trim().strip_prefix("CPU:")?.split_once(" [")?;
    let count = notice.split(' ').find_map(|word| word.parse().ok());
    notice
        .contains("EVENTS")
        .then_some((cpu.parse().ok()?, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_column_layout_gives_the_same_task_and_time() {
        for line in [
            " a-1 [2]: 3-77 [005] 12.000345: ev: x",
            " a-1 [2]: 3-77   [005] d..2.  12.000345: ev: x",
            " a-1 [2]: 3-77   (-------) [005] ...1  12.000345000: ev: x",
            " a-1 [2]: 3-77      5dNs2.  12.000345: ev: x",
            " a-1 [2]: 3-77      5d..1 12000345us+: ev: x",
        ] {
            let Columns {
                task_name,
                tid,
                pid,
                cpu,
                ts_ns,
                rest,
                ..
            } = parse(line).unwrap();
            assert_eq!(
                (task_name, tid, pid, cpu),
                ("a-1 [2]: 3", Some(77), None, Some(5)),
                "{line}"
            );
            assert_eq!((ts_ns, rest), (Some(12_000_345_000), "ev: x"), "{line}");
        }
        assert_eq!(
            parse("sh-7 (   6) [000] .... 1.5: ev: x").unwrap().pid,
            Some(6)
        );
    }

    #[test]
    fn a_loss_may_lack_its_number() {
        let lines = [
            "CPU:1 [LOST 299 EVENTS]",
            "CPU:2 [LOST EVENTS]",
            "CPU:3 [5 EVENTS DROPPED]",
        ];
        assert_eq!(
            lines.map(loss),
            [Some((1, Some(299))), Some((2, None)), Some((3, Some(5)))]
        );
    }
}
