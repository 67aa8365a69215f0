//! Events for people: the time, the delta to the line before, the CPU, the thread, the name and the fields.

use std::io::Write;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tracewell::event::{Event, Kind, Value};
use tracewell::table::printable;

use super::{Printer, put_integer};

const NANOS: u64 = 1_000_000_000;
const THREAD_WIDTH: usize = 20;

const PLAIN: &str = "\x1b[0m";
const FAINT: &str = "\x1b[2m";
const TIME: &str = "\x1b[33m";
const THREAD: &str = "\x1b[32m";
const NAME: &str = "\x1b[1;35m";
const NOTICE: &str = "\x1b[1;31m";
const KEY: &str = "\x1b[36m";

pub struct Readable {
    picked: Vec<String>,
    has_colour: bool,
    /// `None` to show seconds.
    zone: Option<TimeZone>,
    /// The last second that was shown, and its text.
    second: Option<(i64, String)>,
    previous_ns: Option<i64>,
}

impl Readable {
    pub fn new(picked: Vec<String>, has_colour: bool, shows_dates: bool) -> Self {
        Self {
            picked,
            has_colour,
            zone: shows_dates.then(TimeZone::system),
            second: None,
            previous_ns: None,
        }
    }

    #[inline]
    fn paint(&self, colour: &str, out: &mut Vec<u8>) {
        if self.has_colour {
            out.extend_from_slice(colour.as_bytes());
        }
    }

    fn time(&mut self, ts_ns: i64, wall_offset_ns: Option<i64>, out: &mut Vec<u8>) {
        self.paint(TIME, out);
        let wall_ns = wall_offset_ns.and_then(|offset_ns| ts_ns.checked_add(offset_ns));
        match self.zone.as_ref().zip(wall_ns) {
            Some((zone, wall_ns)) => {
                let second = wall_ns.div_euclid(NANOS as i64);
                self.second.take_if(|(shown, _)| *shown != second);
                let (_, text) = self.second.get_or_insert_with(|| {
                    let civil =
                        zone.to_datetime(Timestamp::from_second(second).unwrap_or_default());
                    (second, civil.to_string().replace('T', " "))
                });
                out.extend_from_slice(text.as_bytes());
                put_fraction(wall_ns.rem_euclid(NANOS as i64) as u64, out);
            }
            None => put_seconds(ts_ns, "", out),
        }
        self.paint(PLAIN, out);
        self.paint(FAINT, out);
        out.push(b' ');
        let previous_ns = self.previous_ns.replace(ts_ns).unwrap_or(ts_ns);
        put_seconds(ts_ns.saturating_sub(previous_ns), "+", out);
        self.paint(PLAIN, out);
        out.push(b' ');
    }

    fn place(&self, event: &Event, out: &mut Vec<u8>) {
        if let Some(cpu) = event.cpu {
            let padded_opening = match cpu {
                0..10 => "[00",
                10..100 => "[0",
                _ => "[",
            };
            out.extend_from_slice(padded_opening.as_bytes());
            put_integer(cpu, out);
            out.extend_from_slice(b"] ");
        }
        if event.task_name.is_none() && event.pid.is_none() && event.tid.is_none() {
            return;
        }
        self.paint(THREAD, out);
        let start = out.len();
        if let Some(name) = event.task_name {
            put_printable(name, out);
            out.push(b' ');
        }
        if let Some(pid) = event.pid.filter(|&pid| Some(pid) != event.tid) {
            put_integer(pid, out);
            out.push(b'/');
        }
        if let Some(tid) = event.tid {
            put_integer(tid, out);
        }
        out.resize((start + THREAD_WIDTH).max(out.len()) + 1, b' ');
        self.paint(PLAIN, out);
    }

    #[inline]
    fn field(&self, colour: &str, key: &str, value: &Value, is_hex: bool, out: &mut Vec<u8>) {
        out.push(b' ');
        self.paint(colour, out);
        put_printable(key, out);
        out.push(b'=');
        self.paint(PLAIN, out);
        match *value {
            Value::UInt(integer) if is_hex => put_hex(integer, out),
            Value::Int(integer @ 0..) if is_hex => put_hex(integer as u64, out),
            Value::UInt(integer) => put_integer(integer, out),
            Value::Int(integer) => put_integer(integer, out),
            _ => put_value(value, out),
        }
    }
}

impl Printer for Readable {
    fn event(&mut self, event: &Event, wall_offset_ns: Option<i64>, out: &mut Vec<u8>) {
        if let Some(ts_ns) = event.ts_ns {
            self.time(ts_ns, wall_offset_ns, out);
        }
        self.place(event, out);
        let colour = if event.kind == Kind::Event {
            NAME
        } else {
            NOTICE
        };
        self.paint(colour, out);
        put_printable(event.name, out);
        self.paint(PLAIN, out);
        if self.picked.is_empty() {
            let mut hex_mask = event.fields.hex_mask();
            event.fields.each(&mut |key, value| {
                // `uaddr` is the address of a futex, in the kernel's own events.
                let is_hex = hex_mask & 1 == 1 || key == "uaddr";
                self.field(KEY, key, &value, is_hex, out);
                hex_mask >>= 1;
            });
            event.context.each(&mut |key, value| {
                if !is_shown_before_name(key, &value, event) {
                    self.field(FAINT, key, &value, key == "ip", out);
                }
            });
        }
        for key in &self.picked {
            if let Some(value) = event.field(key) {
                self.field(KEY, key, &value, false, out);
            }
        }
        out.push(b'\n');
    }
}

#[inline]
fn is_shown_before_name(key: &str, value: &Value, event: &Event) -> bool {
    match key {
        "cpu_id" => event.cpu.is_some(),
        "procname" => event.task_name.is_some(),
        "pid" | "vpid" => value.as_i64() == event.pid,
        "tid" | "vtid" => value.as_i64() == event.tid,
        _ => false,
    }
}

fn put_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Text(text) => {
            out.push(b'"');
            if text.contains(['"', '\\']) {
                put_printable(&text.replace('\\', "\\\\").replace('"', "\\\""), out);
            } else {
                put_printable(text, out);
            }
            out.push(b'"');
        }
        Value::Enum { value, labels } => {
            put_printable(&labels.join("|"), out);
            out.push(b'(');
            put_integer(*value, out);
            out.push(b')');
        }
        Value::List(items) => put_group(*b"[]", items.iter().map(|item| ("", item)), out),
        Value::Map(members) => put_group(
            *b"{}",
            members.iter().map(|(key, member)| (&**key, member)),
            out,
        ),
        // A buffer takes any write.
        other => _ = write!(out, "{other}"),
    }
}

fn put_group<'a>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = (&'a str, &'a Value<'a>)>,
    out: &mut Vec<u8>,
) {
    out.push(open);
    for (index, (key, value)) in items.enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        if !key.is_empty() {
            put_printable(key, out);
            out.push(b'=');
        }
        put_value(value, out);
    }
    out.push(close);
}

#[inline]
fn put_printable(text: &str, out: &mut Vec<u8>) {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        out.extend_from_slice(text.as_bytes());
    } else {
        out.extend_from_slice(printable(text).as_bytes());
    }
}

#[inline]
fn put_seconds(ns: i64, plus: &str, out: &mut Vec<u8>) {
    out.extend_from_slice(if ns < 0 { "-" } else { plus }.as_bytes());
    put_integer(ns.unsigned_abs() / NANOS, out);
    put_fraction(ns.unsigned_abs() % NANOS, out);
}

/// Writes a point and nine digits. For 42 ns it writes 1000000042, which has the leading zeros, and then replaces the 1
/// by the point.
#[inline]
fn put_fraction(ns: u64, out: &mut Vec<u8>) {
    let point = out.len();
    put_integer((NANOS + ns) as u32, out);
    out[point] = b'.';
}

fn put_hex(integer: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(b"0x");
    let digits = (integer | 1).ilog2() / 4 + 1;
    for position in (0..digits).rev() {
        let digit = (integer >> (position * 4)) & 0xf;
        out.push(b"0123456789abcdef"[digit as usize]);
    }
}
