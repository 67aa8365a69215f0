//! Trace clocks that count ticks, such as `x86-tsc`. Their readings become times only if their rate is known.

use std::num::NonZeroU64;

use crate::time::{SECONDS, parse_decimal};

const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

/// The warning of a stream of events whose clock has no known rate.
pub(crate) const EVENTS_LACK_TIMES: &str = "the trace clock counts ticks at a rate that the file does not give, so events \
    have `ticks` and no time; give the rate with --tick-rate";
/// Why such a stream does not become a trace.
pub(super) const RATE_IS_NEEDED: &str = "the trace clock counts ticks at a rate that the file does not give, so no \
    duration is known. Give the rate, as in `agent convert FILE --tick-rate 2.4GHz -o trace.twl`. For the clock x86-tsc \
    it is in `dmesg | grep tsc:` on the traced machine, and for uptime it is 100Hz. The clock counter only orders events, \
    which `agent events` lists. Or record again with the clock mono";

/// How fast a clock ticks: `ticks` of them take `nanoseconds`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TickRate {
    nanoseconds: u64,
    ticks: NonZeroU64,
}

impl TickRate {
    pub(crate) const NANOSECONDS: Self = Self::every(1);

    pub(crate) const fn every(nanoseconds: u64) -> Self {
        Self {
            nanoseconds,
            ticks: NonZeroU64::MIN,
        }
    }

    /// From the kernel's form, in which nanoseconds are `ticks * multiplier >> shift`.
    pub(crate) fn from_shift(multiplier: u64, shift: u64) -> Option<Self> {
        let ticks = NonZeroU64::new(1u64.checked_shl(shift.try_into().ok()?)?)?;
        (multiplier > 0).then_some(Self {
            nanoseconds: multiplier,
            ticks,
        })
    }

    /// Reads a frequency such as `2.4GHz`, `24MHz` or `100`.
    pub fn parse(text: &str) -> Option<Self> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let scale = match text[number.len()..].to_ascii_lowercase().as_str() {
            "" | "hz" => 0,
            "khz" => 3,
            "mhz" => 6,
            "ghz" => SECONDS,
            _ => return None,
        };
        let hertz = parse_decimal(number.trim().as_bytes(), scale)?;
        Some(Self {
            nanoseconds: NANOSECONDS_PER_SECOND,
            ticks: NonZeroU64::new(hertz.try_into().ok()?)?,
        })
    }

    #[inline]
    pub(crate) fn to_ns(self, ticks: u64) -> i64 {
        if self == Self::NANOSECONDS {
            return ticks as i64;
        }
        let ns = u128::from(ticks) * u128::from(self.nanoseconds) / u128::from(self.ticks.get());
        ns.try_into().unwrap_or(i64::MAX)
    }
}
