//! The time axis: round ticks with short labels, counted from a base that is written once.

use serde::{Deserialize, Serialize};

use super::Viewport;
use crate::time::format_seconds;

const SECOND_NS: i64 = 1_000_000_000;
const MIN_TICK_GAP_PX: f64 = 96.0;

/// How times are written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Clock {
    /// As the time since this moment; 0 gives the trace's own clock.
    Since(i64),
    /// As UTC, which is this many nanoseconds ahead of the trace's clock.
    Wall(i64),
}

impl Clock {
    fn reading_ns(self, ts_ns: i64) -> i64 {
        match self {
            Self::Since(origin_ns) => ts_ns.saturating_sub(origin_ns),
            Self::Wall(ahead_ns) => ts_ns.saturating_add(ahead_ns),
        }
    }

    /// Writes a time with all nine decimals.
    pub fn format_in_full(self, ts_ns: i64) -> String {
        let reading_ns = self.reading_ns(ts_ns);
        if let Self::Wall(_) = self
            && let Ok(time) = jiff::Timestamp::from_nanosecond(reading_ns.into())
        {
            let text = format!("{time:.9}");
            let (_date, time_of_day) = text.split_once('T').unwrap_or_default();
            return time_of_day.to_owned();
        }
        format!("{} s", format_seconds(reading_ns))
    }

    fn format_reading(self, reading_ns: i64) -> String {
        match (self, jiff::Timestamp::from_nanosecond(reading_ns.into())) {
            (Self::Wall(_), Ok(time)) => time.to_string().replacen('T', " ", 1),
            _ => exact(reading_ns, SECOND_NS),
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Ruler {
    /// What the labels count from; `None` if that is zero.
    pub base: Option<String>,
    /// Shares of the width, with their labels.
    pub ticks: Vec<(f64, String)>,
}

impl Ruler {
    /// For example, take the 17 ns from 12.345678003 s on, in 400 pixels. Ticks are then 5 ns apart, and their unit is
    /// the nanosecond. The base is the start rounded down to a thousand units, "12.345678 s", and the labels are
    /// "5 ns", "10 ns", "15 ns" and "20 ns".
    pub fn new(viewport: Viewport, width_px: f64, clock: Clock) -> Self {
        let step_ns =
            round_step(viewport.duration_ns() * MIN_TICK_GAP_PX / width_px.max(MIN_TICK_GAP_PX));
        let mut units = [1, 1_000, 1_000_000].into_iter();
        let unit_ns = units
            .find(|&unit| viewport.duration_ns() <= unit as f64 * 1e3)
            .unwrap_or(SECOND_NS);

        let span = viewport.span();
        let first_ns = clock.reading_ns(span.start_ns);
        let base_step_ns = match clock {
            Clock::Wall(_) if unit_ns == SECOND_NS => 60 * SECOND_NS,
            _ => unit_ns * 1_000,
        };
        let base_ns = first_ns.saturating_sub(first_ns.rem_euclid(base_step_ns));
        let lead_ns = first_ns - base_ns;
        let offsets = (lead_ns / step_ns..).map_while(|index| index.checked_mul(step_ns));
        let ticks = offsets
            .skip_while(|&offset_ns| offset_ns < lead_ns)
            .take_while(|&offset_ns| offset_ns - lead_ns <= span.duration_ns())
            .map(|offset_ns| {
                (
                    viewport.share_of(span.start_ns + (offset_ns - lead_ns)),
                    exact(offset_ns, unit_ns),
                )
            });
        Self {
            base: (base_ns != 0).then(|| clock.format_reading(base_ns)),
            ticks: ticks.collect(),
        }
    }
}

/// The least of 1, 2 or 5 times a power of ten that reaches `least_ns`.
pub(super) fn round_step(least_ns: f64) -> i64 {
    let mut steps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10i64.pow(power)));
    steps
        .find(|&step| step as f64 >= least_ns)
        .unwrap_or(i64::MAX)
}

/// `ns` in a unit, with as many decimals as it needs.
fn exact(ns: i64, unit_ns: i64) -> String {
    let digits = unit_ns.ilog10() as usize;
    let sign = if ns < 0 { "-" } else { "" };
    let whole = ns.unsigned_abs() / unit_ns.unsigned_abs();
    let fraction = ns.unsigned_abs() % unit_ns.unsigned_abs();
    let number = format!("{sign}{whole}.{fraction:0digits$}");
    let unit = ["ns", "µs", "ms", "s"][digits / 3];
    format!(
        "{} {unit}",
        number.trim_end_matches('0').trim_end_matches('.')
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Span;

    fn labels(start_ns: i64, end_ns: i64, clock: Clock) -> (Option<String>, Vec<String>) {
        let ruler = Ruler::new(Viewport::of(Span::new(start_ns, end_ns)), 400.0, clock);
        (
            ruler.base,
            ruler.ticks.into_iter().map(|(_, label)| label).collect(),
        )
    }

    #[test]
    fn a_whole_trace_counts_from_zero() {
        let (base, ticks) = labels(7, 2_000_000_007, Clock::Since(7));
        assert_eq!(base, None);
        assert_eq!(ticks, ["0 s", "0.5 s", "1 s", "1.5 s", "2 s"]);
    }

    #[test]
    fn a_close_view_writes_the_common_digits_once() {
        let (base, ticks) = labels(12_345_678_003, 12_345_678_020, Clock::Since(0));
        assert_eq!(base.unwrap(), "12.345678 s");
        assert_eq!(ticks, ["5 ns", "10 ns", "15 ns", "20 ns"]);
    }

    #[test]
    fn the_wall_clock_is_a_date() {
        let (base, ticks) = labels(
            61 * SECOND_NS,
            64 * SECOND_NS,
            Clock::Wall(1_735_689_600 * SECOND_NS),
        );
        assert_eq!(base.unwrap(), "2025-01-01 00:01:00Z");
        assert_eq!(ticks, ["1 s", "2 s", "3 s", "4 s"]);
    }
}
