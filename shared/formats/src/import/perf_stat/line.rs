//! One line of `perf stat`: `[TIME] [SCOPE [CPUS]] VALUE [UNIT] EVENT …`.

use serde_json::Value;

use crate::model::Number;
use crate::time::{SECONDS, parse_decimal};

/// In the plain layout, `UNIT EVENT` and `EVENT CGROUP` look alike, so units must be known by name.
const UNITS: [&str; 12] = [
    "msec", "ns", "us", "ms", "Joules", "Watts", "MiB", "MB", "Bytes", "C", "'C", "rpm",
];
const SCOPE_KEYS: [&str; 7] = [
    "thread", "core", "cache", "cluster", "die", "socket", "node",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Plain,
    Separated(char),
    Json,
}

#[derive(Default)]
pub struct Reading {
    pub ts_ns: Option<i64>,
    /// `CPU3`, a core, a socket or a thread; empty for all.
    pub scope: String,
    /// `None` for `<not supported>` and `<not counted>`.
    pub value: Option<Number>,
    pub unit: String,
    pub event: String,
    pub is_scaled: bool,
}

pub fn is_interval_header(line: &str) -> bool {
    line.starts_with('#')
        && line.split_whitespace().nth(1) == Some("time")
        && line.contains(" counts ")
}

/// Whether a line is a comment, perf's advice, or only more metrics for the line before.
pub fn is_remark(line: &str) -> bool {
    let (first, rest) = line.split_at(line.find([' ', ',', ';', '|', '\t']).unwrap_or(0));
    let after_time = if is_time(first) {
        rest.trim_start()
    } else {
        line
    };
    line.is_empty()
        || ["#", ",,", ";;", "||"]
            .iter()
            .any(|start| after_time.starts_with(start))
        || (line.contains("\"metric-value\"") && !line.contains("\"counter-value\""))
        || ["Some events weren't counted", "echo ", "perf stat ..."]
            .iter()
            .any(|advice| line.starts_with(advice))
}

fn is_time(column: &str) -> bool {
    column
        .split_once('.')
        .is_some_and(|(_, fraction)| fraction.len() == 9 && !fraction.contains(['.', ',']))
}

impl Layout {
    pub fn parse(self, line: &str) -> Option<Reading> {
        match self {
            Self::Plain => parse_plain(line),
            Self::Separated(separator) => parse_separated(line, separator),
            Self::Json => parse_json(line),
        }
    }
}

fn parse_plain(line: &str) -> Option<Reading> {
    let line = line.replace("<not ", "<not-");
    let share = line
        .trim_end()
        .strip_suffix("%)")
        .and_then(|line| line.rsplit_once('('))
        .map(|(_, share)| share);
    let counts = line.split(" #").next()?.split(" (").next()?;
    let words: Vec<&str> = counts
        .split([' ', '\t'])
        .filter(|word| !word.is_empty())
        .collect();
    let (mut reading, rest) = parse_start(&words)?;
    let (unit, event) = match rest {
        [unit, event @ ..] if UNITS.contains(unit) && !event.is_empty() => (*unit, event),
        event => ("", event),
    };
    reading.is_scaled =
        share.is_some_and(|share| !share.contains("+-") && !share.starts_with("100"));
    reading.unit = unit.to_owned();
    reading.event = event.join(" ");
    (1..=2).contains(&event.len()).then_some(reading)
}

fn parse_separated(line: &str, separator: char) -> Option<Reading> {
    let columns: Vec<&str> = line
        .split(separator)
        .map(|column| column.trim().trim_matches('"'))
        .collect();
    let (mut reading, [unit, rest @ ..]) = parse_start(&columns)? else {
        return None;
    };
    // An event's terms may hold the separator. So the event is taken to end where the next two columns
    // look like the running time and its share, such as `1000000,100.00`.
    let is_share =
        |text: &str| text.len() >= 4 && matches!(text.as_bytes()[text.len() - 3], b'.' | b',');
    let running = rest
        .windows(2)
        .position(|pair| pair[0].parse::<u64>().is_ok() && is_share(pair[1]))?;
    let event: Vec<&str> = rest[..running]
        .iter()
        .copied()
        .filter(|part| !part.is_empty() && !part.ends_with('%'))
        .collect();
    reading.is_scaled = parse_number(rest[running + 1])?.as_f64() < 100.0;
    reading.unit = (*unit).to_owned();
    reading.event = event.join(",");
    (reading.event.contains(char::is_alphabetic) && parse_number(unit).is_none()).then_some(reading)
}

/// Reads the columns up to and including the value, and returns the others too.
fn parse_start<'a, 'b>(columns: &'a [&'b str]) -> Option<(Reading, &'a [&'b str])> {
    let mut reading = Reading::default();
    let mut rest = columns;
    if is_time(rest.first()?) {
        reading.ts_ns = Some(parse_decimal(rest.split_off_first()?.as_bytes(), SECONDS)?);
    }
    if parse_value(rest.first()?).is_none() {
        reading.scope = (*rest.split_off_first()?).to_owned();
        // A core or a socket is followed by its number of CPUs.
        if rest
            .get(1)
            .is_some_and(|second| parse_value(second).is_some())
        {
            rest.split_off_first();
        }
    }
    reading.value = parse_value(rest.split_off_first()?)?;
    Some((reading, rest))
}

fn parse_json(line: &str) -> Option<Reading> {
    if !line.contains("\"counter-value\"") {
        return None;
    }
    let object: Value = serde_json::from_str(line).ok()?;
    let text = |key: &str| {
        object.get(key).map(|value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        })
    };
    let cpu = text("cpu").map(|cpu| format!("CPU{cpu}"));
    Some(Reading {
        ts_ns: text("interval").and_then(|seconds| parse_decimal(seconds.as_bytes(), SECONDS)),
        scope: cpu
            .or_else(|| SCOPE_KEYS.into_iter().find_map(text))
            .unwrap_or_default(),
        value: parse_value(&text("counter-value")?)?,
        unit: text("unit").unwrap_or_default(),
        event: format!("{} {}", text("event")?, text("cgroup").unwrap_or_default())
            .trim_end()
            .to_owned(),
        is_scaled: object["pcnt-running"]
            .as_f64()
            .is_some_and(|percent| percent < 100.0),
    })
}

/// Returns `Some(None)` for `<not counted>` and `<not supported>`, and `None` for text that is no value.
fn parse_value(text: &str) -> Option<Option<Number>> {
    if text.starts_with("<not") {
        Some(None)
    } else {
        parse_number(text).map(Some)
    }
}

/// Reads a number in any locale. perf never prints three decimals, so a mark before three digits
/// separates thousands: `1,234` and `1.234` are both 1234, while `1,23` is 1.23.
fn parse_number(text: &str) -> Option<Number> {
    let (whole, fraction) = text
        .rsplit_once(['.', ','])
        .filter(|(_, last)| last.len() != 3)
        .unwrap_or((text, ""));
    let whole = whole.replace([',', '.', '\'', '’', '\u{a0}', '\u{202f}'], "");
    if whole.is_empty()
        || !whole
            .bytes()
            .chain(fraction.bytes())
            .all(|byte| byte.is_ascii_digit())
    {
        return None;
    }
    let is_integer = fraction.bytes().all(|digit| digit == b'0');
    if is_integer && let Ok(exact) = whole.parse() {
        return Some(Number::Int(exact));
    }
    format!("{whole}.{fraction}")
        .parse()
        .ok()
        .map(Number::Float)
}
