//! Time is `i64` nanoseconds everywhere. Decimal text is parsed exactly, never through a float.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Powers of ten from a unit to nanoseconds, for [`parse_decimal`].
pub const MICROS: u32 = 3;
pub const MILLIS: u32 = 6;
pub const SECONDS: u32 = 9;

/// A stretch of time; both ends are inside it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start_ns: i64,
    pub end_ns: i64,
}

impl Span {
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);
    /// Half the range of an `i64`, so that no difference of two times overflows. On the wall clock it ends in 2116.
    #[doc(hidden)]
    pub const VALID: Self = Self::new(-(1 << 62) + 1, (1 << 62) - 1);

    pub const fn new(start_ns: i64, end_ns: i64) -> Self {
        Self { start_ns, end_ns }
    }

    pub fn duration_ns(self) -> i64 {
        self.end_ns.saturating_sub(self.start_ns)
    }

    pub fn contains(self, ts_ns: i64) -> bool {
        self.start_ns <= ts_ns && ts_ns <= self.end_ns
    }

    pub fn covers(self, other: Self) -> bool {
        self.start_ns <= other.start_ns && other.end_ns <= self.end_ns
    }

    pub fn shifted(self, by_ns: i64) -> Self {
        Self::new(
            self.start_ns.saturating_add(by_ns),
            self.end_ns.saturating_add(by_ns),
        )
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(
            self.start_ns.min(other.start_ns),
            self.end_ns.max(other.end_ns),
        )
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let common = Self::new(
            self.start_ns.max(other.start_ns),
            self.end_ns.min(other.end_ns),
        );
        (common.start_ns <= common.end_ns).then_some(common)
    }
}

/// Reads `-12.5` or `1.25e3` times `10^scale`, rounded to the nearest integer. `None` if it is no number or too large.
#[inline]
#[doc(hidden)]
pub fn parse_decimal(text: &[u8], scale: u32) -> Option<i64> {
    parse_short_decimal(text, scale).or_else(|| parse_any_decimal(text, scale))
}

/// The fast path, for an unsigned number that needs no rounding. Its 19 digits at most cannot overflow a `u64`.
#[inline]
fn parse_short_decimal(text: &[u8], scale: u32) -> Option<i64> {
    if text.len() > 19 || !text.first()?.is_ascii_digit() {
        return None;
    }
    let mut digits = 0u64;
    let mut point = None;
    for (index, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' if point.is_none() => point = Some(index),
            _ => return None,
        }
    }
    let decimals = point.map_or(0, |point| text.len() - point - 1) as u32;
    i64::try_from(digits)
        .ok()?
        .checked_mul(10i64.checked_pow(scale.checked_sub(decimals)?)?)
}

#[cold]
fn parse_any_decimal(text: &[u8], scale: u32) -> Option<i64> {
    let text = std::str::from_utf8(text).ok()?;
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // How many digits stand before the point once the number is scaled. The digit after them decides the rounding.
    let kept = whole.len() as i64 + i64::from(scale) + i64::from(exponent.parse::<i16>().ok()?);
    let mut value = 0i64;
    for _ in 0..kept {
        value = value
            .checked_mul(10)?
            .checked_add(i64::from(digits.next().unwrap_or(b'0') - b'0'))?;
    }
    let rounds_up = kept >= 0 && digits.next().is_some_and(|digit| digit >= b'5');
    Some(sign * value.checked_add(i64::from(rounds_up))?)
}

/// Reads `10s`, `-1.5ms`, `2m` or a bare number of seconds, as nanoseconds.
pub fn parse_duration(text: &str) -> Result<i64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[number.len()..] {
        "ns" => Some((0, 1)),
        "us" | "µs" | "μs" => Some((MICROS, 1)),
        "ms" => Some((MILLIS, 1)),
        "s" | "" => Some((SECONDS, 1)),
        "m" | "min" => Some((SECONDS, 60)),
        "h" => Some((SECONDS, 3600)),
        _ => None,
    };
    unit.and_then(|(scale, factor)| {
        parse_decimal(number.trim().as_bytes(), scale)?.checked_mul(factor)
    })
    .ok_or_else(|| {
        Error::Usage(format!(
            "{text:?} is not a duration; write it like 10s, 1.5ms or 250us"
        ))
    })
}

/// Three significant digits and a unit, for people.
pub fn format_duration(ns: i64) -> String {
    let (per_unit, unit) = match ns.unsigned_abs() {
        0..1_000 => return format!("{ns} ns"),
        1_000..999_500 => (1e3, "µs"),
        999_500..999_500_000 => (1e6, "ms"),
        _ => (1e9, "s"),
    };
    let value = ns as f64 / per_unit;
    // The limits are where a value rounds up to 10.0 and to 100.
    let decimals = match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {unit}")
}

/// Seconds with all nine decimals.
pub fn format_seconds(ns: i64) -> String {
    let sign = if ns < 0 { "-" } else { "" };
    let size = ns.unsigned_abs();
    format!("{sign}{}.{:09}", size / 1_000_000_000, size % 1_000_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_exact_beyond_a_double() {
        let micros = |text: &str| parse_decimal(text.as_bytes(), MICROS);
        assert_eq!(
            micros("1735689600200000.001"),
            Some(1_735_689_600_200_000_001)
        );
        assert_eq!(micros("12"), Some(12_000));
        assert_eq!(micros("-0.0015"), Some(-2));
        assert_eq!(micros("0.00049"), Some(0));
        assert_eq!(micros("1.5e3"), Some(1_500_000));
        assert_eq!(micros("25E-4"), Some(3));
        for wrong in [
            "",
            ".",
            "-",
            "1.2.3",
            "1e",
            "abc",
            "9999999999999999999",
            "1e30",
        ] {
            assert_eq!(micros(wrong), None, "{wrong:?}");
        }
    }

    #[test]
    fn durations_take_units() {
        let parsed =
            ["10s", "-1.5ms", "2m", "0.1", "7ns"].map(|text| parse_duration(text).unwrap());
        assert_eq!(
            parsed,
            [10_000_000_000, -1_500_000, 120_000_000_000, 100_000_000, 7]
        );
        assert!(parse_duration("3 weeks").is_err());
    }

    #[test]
    fn a_duration_that_rounds_up_takes_the_next_unit() {
        assert_eq!(
            [999, 12_345, 999_999, 1_500_000_000].map(format_duration),
            ["999 ns", "12.3 µs", "1.00 ms", "1.50 s"]
        );
    }
}
