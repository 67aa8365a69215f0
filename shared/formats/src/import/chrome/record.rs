//! One event's members, found in place. Parsing keeps no state, so blocks of events can be parsed
//! side by side.

use super::scan::{self, Piece, Scanner};
use crate::time::{MICROS, parse_decimal};

/// A process or thread id, which some writers give as a name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Id {
    #[default]
    Missing,
    Number(i64),
    Name(Piece),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Record {
    pub whole: Piece,
    /// The letter in `ph`. It is 0 if the event has none, and `?` if `ph` is not one letter.
    pub phase: u8,
    /// How many members the event has that no field here holds, not counting `tts`.
    other_count: u32,
    /// Where the first three of those members begin.
    other_starts: [u32; 3],
    pub has_control_character: bool,
    pub ts_ns: Option<i64>,
    pub dur_ns: Option<i64>,
    pub thread_dur_ns: Option<i64>,
    pub pid: Id,
    pub tid: Id,
    pub name: Piece,
    pub category: Piece,
    pub args: Piece,
}

impl Record {
    /// Visits the key and value of each member that the record has no field for. If there are more
    /// than three, it visits every member from the third on, so the caller must ignore keys that it
    /// does not know.
    #[inline]
    pub fn each_other_member<'a>(
        &self,
        bytes: &'a [u8],
        mut visit: impl FnMut(&'a [u8], &'a [u8]),
    ) {
        let has_unlisted = self.other_count as usize > self.other_starts.len();
        for (number, &start) in (1..=self.other_count as usize).zip(&self.other_starts) {
            let count = if has_unlisted && number == self.other_starts.len() {
                usize::MAX
            } else {
                1
            };
            for (key, value) in scan::members_from(bytes, start as usize).take(count) {
                visit(key, value);
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// The bytes end within an event, or between two.
    RanOut,
    ArrayEnd,
    Malformed,
}

/// Parses events from `start` on. Returns why it stopped, and where the text that it did not use
/// begins.
pub fn parse_events(bytes: &[u8], start: usize, records: &mut Vec<Record>) -> (Stop, usize) {
    let mut scanner = Scanner::new(bytes, start);
    loop {
        let first = scanner.peek_item();
        let start = scanner.at;
        match first {
            None => return (Stop::RanOut, start),
            Some(b']') => return (Stop::ArrayEnd, start + 1),
            Some(_) => match parse_record(&mut scanner, bytes) {
                Some(record) => records.push(record),
                None if scanner.is_at_end() => return (Stop::RanOut, start),
                None => return (Stop::Malformed, start),
            },
        }
    }
}

#[inline(always)]
pub fn parse_record(scanner: &mut Scanner<'_>, bytes: &[u8]) -> Option<Record> {
    let start = scanner.at;
    let mut record = Record::default();
    scanner.saw_control_character = false;
    scanner.expect(b'{')?;
    while scanner.peek()? != b'}' {
        let member_start = scanner.at as u32;
        match key(scanner)? {
            Key::Phase => {
                record.phase = match scan::unquoted(scanner.value()?.of(bytes)) {
                    [phase] => *phase,
                    _ => b'?',
                };
            }
            Key::Ts => record.ts_ns = micros(scanner, bytes)?,
            Key::Dur => record.dur_ns = micros(scanner, bytes)?,
            Key::ThreadDur => record.thread_dur_ns = micros(scanner, bytes)?,
            Key::Pid => record.pid = id(scanner, bytes)?,
            Key::Tid => record.tid = id(scanner, bytes)?,
            Key::Name => record.name = scanner.value()?,
            Key::Category => record.category = scanner.value()?,
            Key::Args => record.args = scanner.value()?,
            Key::ThreadTs => _ = scanner.value()?,
            Key::Other => {
                scanner.value()?;
                if let Some(start) = record.other_starts.get_mut(record.other_count as usize) {
                    *start = member_start;
                }
                record.other_count += 1;
            }
        }
        if scanner.expect(b',').is_none() && scanner.peek()? != b'}' {
            return None;
        }
    }
    scanner.at += 1;
    Some(Record {
        whole: Piece::new(start, scanner.at),
        has_control_character: scanner.saw_control_character,
        ..record
    })
}

enum Key {
    Phase,
    Ts,
    Dur,
    ThreadTs,
    ThreadDur,
    Pid,
    Tid,
    Name,
    Category,
    Args,
    Other,
}

#[inline(always)]
fn key(scanner: &mut Scanner<'_>) -> Option<Key> {
    let (key, length) = match scanner.rest() {
        [b'"', b'p', b'h', b'"', ..] => (Key::Phase, 4),
        [b'"', b't', b's', b'"', ..] => (Key::Ts, 4),
        [b'"', b'p', b'i', b'd', b'"', ..] => (Key::Pid, 5),
        [b'"', b't', b'i', b'd', b'"', ..] => (Key::Tid, 5),
        [b'"', b'd', b'u', b'r', b'"', ..] => (Key::Dur, 5),
        [b'"', b'c', b'a', b't', b'"', ..] => (Key::Category, 5),
        [b'"', b't', b't', b's', b'"', ..] => (Key::ThreadTs, 5),
        [b'"', b'n', b'a', b'm', b'e', b'"', ..] => (Key::Name, 6),
        [b'"', b'a', b'r', b'g', b's', b'"', ..] => (Key::Args, 6),
        [b'"', b't', b'd', b'u', b'r', b'"', ..] => (Key::ThreadDur, 6),
        _ => return scanner.key().map(|_| Key::Other),
    };
    scanner.at += length;
    scanner.expect(b':').map(|()| key)
}

/// Reads a time in microseconds, and returns it in nanoseconds. The outer `None` means that the
/// JSON is cut or malformed, and the inner one that the value is not a time.
#[inline(always)]
fn micros(scanner: &mut Scanner<'_>, bytes: &[u8]) -> Option<Option<i64>> {
    scanner.peek()?;
    let start = scanner.at;
    let mut number = 0;
    let whole_digits = scanner.digits(&mut number);
    let decimals = if scanner.rest().first() == Some(&b'.') {
        scanner.at += 1;
        scanner.digits(&mut number)
    } else {
        0
    };
    // A plain number with up to 16 whole digits and 3 decimals cannot overflow a `u64`. Anything
    // else, such as an exponent or a quoted number, is parsed again in the general way.
    match [1000, 100, 10, 1].get(decimals) {
        Some(scale)
            if (1..=16).contains(&whole_digits) && matches!(scanner.rest(), [b',' | b'}', ..]) =>
        {
            Some((number * scale).try_into().ok())
        }
        _ => {
            scanner.at = start;
            Some(parse_decimal(
                scan::unquoted(scanner.value()?.of(bytes)),
                MICROS,
            ))
        }
    }
}

#[inline(always)]
fn id(scanner: &mut Scanner<'_>, bytes: &[u8]) -> Option<Id> {
    scanner.peek()?;
    let start = scanner.at;
    let mut number = 0;
    // Up to 18 digits always fit in an `i64`.
    if (1..=18).contains(&scanner.digits(&mut number))
        && matches!(scanner.rest(), [b',' | b'}', ..])
    {
        return Some(Id::Number(number as i64));
    }
    scanner.at = start;
    let value = scanner.value()?;
    let text = value.of(bytes);
    if text == b"null" {
        return Some(Id::Missing);
    }
    // A table that went through pandas has ids such as `10.0`.
    let digits = text.strip_suffix(b".0").unwrap_or(text);
    Some(scan::integer(digits).map_or(Id::Name(value), Id::Number))
}
