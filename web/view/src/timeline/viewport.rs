//! The stretch of time on screen. Places on screen are shares of its width, from 0 to 1.

use serde::{Deserialize, Serialize};

use crate::time::Span;

const MIN_DURATION_NS: f64 = 10.0;
/// A span that takes less than this share of the width is too thin to see.
const MIN_VISIBLE_SHARE: f64 = 0.004;
/// Revealing such a span makes the viewport this many times as long as the span.
const REVEALED_WIDTHS: f64 = 12.0;

/// The start is an integer and a fraction, as a double alone cannot tell the nanoseconds of a date apart.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Viewport {
    start_ns: i64,
    fraction_ns: f64,
    duration_ns: f64,
}

impl Default for Viewport {
    fn default() -> Self {
        Self::of(Span::new(0, 0))
    }
}

impl Viewport {
    pub fn of(span: Span) -> Self {
        Self {
            start_ns: span.start_ns,
            fraction_ns: 0.0,
            duration_ns: (span.duration_ns() as f64).max(MIN_DURATION_NS),
        }
    }

    /// Shows `span` with some room on both sides.
    pub fn around(span: Span) -> Self {
        Self::of(span).zoomed(1.25, 0.5)
    }

    /// The whole nanoseconds that cover it.
    pub fn span(self) -> Span {
        Span::new(
            self.start_ns,
            self.start_ns
                .saturating_add((self.fraction_ns + self.duration_ns).ceil() as i64),
        )
    }

    pub fn duration_ns(self) -> f64 {
        self.duration_ns
    }

    pub fn share_of(self, ts_ns: i64) -> f64 {
        (ts_ns.saturating_sub(self.start_ns) as f64 - self.fraction_ns) / self.duration_ns
    }

    pub fn time_at(self, share: f64) -> i64 {
        self.start_ns
            .saturating_add((self.fraction_ns + share * self.duration_ns).round() as i64)
    }

    /// The time between two places, in either order.
    pub fn span_between(self, one: f64, other: f64) -> Span {
        Span::new(self.time_at(one.min(other)), self.time_at(one.max(other)))
    }

    /// Where `other` starts and ends on this viewport.
    pub(super) fn place_of(self, other: Self) -> (f64, f64) {
        let start = self.share_of(other.start_ns) + other.fraction_ns / self.duration_ns;
        (start, start + other.duration_ns / self.duration_ns)
    }

    pub fn panned(self, share: f64) -> Self {
        let offset_ns = self.fraction_ns + share * self.duration_ns;
        let whole_ns = offset_ns.floor();
        Self {
            start_ns: self.start_ns.saturating_add(whole_ns as i64),
            fraction_ns: offset_ns - whole_ns,
            ..self
        }
    }

    pub fn shifted(self, by_ns: i64) -> Self {
        Self {
            start_ns: self.start_ns.saturating_add(by_ns),
            ..self
        }
    }

    /// Multiplies the duration by `factor`; the time at `anchor` stays where it is.
    pub fn zoomed(self, factor: f64, anchor: f64) -> Self {
        let duration_ns = (self.duration_ns * factor).clamp(MIN_DURATION_NS, i64::MAX as f64);
        Self {
            duration_ns,
            ..self.panned(anchor * (1.0 - duration_ns / self.duration_ns))
        }
    }

    pub fn centred_on(self, ts_ns: i64) -> Self {
        Self {
            start_ns: ts_ns,
            fraction_ns: 0.0,
            ..self
        }
        .panned(-0.5)
    }

    /// Moves and zooms as little as it takes for `span` to be in sight and wide enough to see.
    pub fn revealing(self, span: Span) -> Self {
        let start = self.share_of(span.start_ns);
        let end = self.share_of(span.end_ns);
        if span.duration_ns() > 0 && end - start < MIN_VISIBLE_SHARE {
            Self::of(span).zoomed(REVEALED_WIDTHS, 0.5)
        } else if end <= 0.0 || start >= 1.0 {
            // This centres the span. A very long one starts a tenth of the way from the left edge.
            self.centred_on(span.start_ns)
                .panned((end - start).min(0.8) / 2.0)
        } else {
            self
        }
    }

    /// Moves the viewport inside `bounds`, and shortens it if it is longer.
    pub fn within(self, bounds: Span) -> Self {
        let whole = Self::of(bounds);
        if self.duration_ns >= whole.duration_ns {
            whole
        } else if self.start_ns < bounds.start_ns {
            Self {
                duration_ns: self.duration_ns,
                ..whole
            }
        } else if self.share_of(bounds.end_ns) < 1.0 {
            Self {
                start_ns: bounds.end_ns,
                fraction_ns: 0.0,
                ..self
            }
            .panned(-1.0)
        } else {
            self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATE_NS: i64 = 1_735_689_600_000_000_000;

    #[test]
    fn zooming_reaches_single_nanoseconds_of_a_date_and_keeps_its_anchor() {
        let mut view = Viewport::of(Span::new(DATE_NS, DATE_NS + 4_000_000_004));
        for _ in 0..200 {
            view = view.zoomed(0.8, 0.25);
        }

        assert_eq!(view.duration_ns(), 10.0);
        assert_eq!(view.time_at(0.25), DATE_NS + 1_000_000_001);
        assert_eq!(view.time_at(0.35), DATE_NS + 1_000_000_002);
    }

    #[test]
    fn the_view_stays_inside_the_trace() {
        let bounds = Span::new(1_000, 2_000);
        let half = Viewport::of(Span::new(1_200, 1_700));

        assert_eq!(
            half.panned(-5.0).within(bounds).span(),
            Span::new(1_000, 1_500)
        );
        assert_eq!(
            half.panned(5.0).within(bounds).span(),
            Span::new(1_500, 2_000)
        );
        assert_eq!(half.zoomed(1e30, 0.3).within(bounds).span(), bounds);
    }

    #[test]
    fn revealing_leaves_alone_what_is_in_sight() {
        let view = Viewport::of(Span::new(0, 100_000));

        assert_eq!(view.revealing(Span::new(10_000, 20_000)), view);
        assert_eq!(
            view.revealing(Span::new(500_000, 525_000)).span(),
            Span::new(462_500, 562_500)
        );
        assert_eq!(
            view.revealing(Span::new(1_000, 1_100)).span(),
            Span::new(450, 1_650)
        );
    }
}
