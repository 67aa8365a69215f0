//! The stretch of time that is in sight, and how times are written.

use leptos::prelude::*;
use tracewell::time::Span;
use tracewell_view::timeline::{Clock, Viewport};

use super::{Comparing, OpenTrace};

/// What times are counted from.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum TimeBase {
    /// The start of the trace.
    #[default]
    Start,
    /// The zero of the trace's own clock.
    Trace,
    /// Times are written as UTC.
    Wall,
}

#[derive(Clone, Copy)]
pub struct Axis {
    trace: OpenTrace,
    comparing: Comparing,
    viewport: RwSignal<Viewport>,
    time_base: RwSignal<TimeBase>,
    clock: Memo<Clock>,
}

impl Axis {
    pub(super) fn new(trace: OpenTrace, comparing: Comparing) -> Self {
        let time_base = RwSignal::default();
        let clock = Memo::new(move |_| {
            let summary = trace.summary().unwrap_or_default();
            match (time_base.get(), summary.wall_offset_ns) {
                (TimeBase::Wall, Some(ahead_ns)) => Clock::Wall(ahead_ns),
                (TimeBase::Trace, _) => Clock::Since(0),
                _ => Clock::Since(summary.span.map_or(0, |span| span.start_ns)),
            }
        });
        Self {
            trace,
            comparing,
            viewport: RwSignal::default(),
            time_base,
            clock,
        }
    }

    pub fn viewport(self) -> Viewport {
        self.viewport.get()
    }

    pub fn clock(self) -> Clock {
        self.clock.get()
    }

    pub fn time_base(self) -> TimeBase {
        self.time_base.get()
    }

    pub fn set_time_base(self, base: TimeBase) {
        self.time_base.set(base);
    }

    /// True if the trace's times can be written as UTC. This does not subscribe.
    pub fn has_wall_clock(self) -> bool {
        self.trace.facts().wall_offset_ns.is_some()
    }

    /// The time that the viewport may show. Two runs that are compared have one scale, so the shorter is padded to the
    /// length of the longer. This does not subscribe.
    pub fn bounds(self) -> Span {
        let Span { start_ns, end_ns } = self.trace.span().unwrap_or(Span::new(0, 0));
        let least_ns = self.comparing.longest_ns().unwrap_or(0);
        Span::new(start_ns, end_ns.max(start_ns.saturating_add(least_ns)))
    }

    /// The time at a share of the tracks' width. This does not subscribe.
    pub fn time_at(self, share: f64) -> i64 {
        self.viewport.get_untracked().time_at(share.clamp(0.0, 1.0))
    }

    /// Moves the viewport, and keeps it within the bounds.
    pub fn steer(self, change: impl FnOnce(Viewport) -> Viewport) {
        if let Some(next) = self.after(change) {
            self.viewport.set(next);
        }
    }

    /// Where `change` would take the viewport, or `None` if it would stay.
    pub(super) fn after(self, change: impl FnOnce(Viewport) -> Viewport) -> Option<Viewport> {
        let now = self.viewport.get_untracked();
        let next = change(now).within(self.bounds());
        (next != now).then_some(next)
    }

    pub(super) fn set(self, viewport: Viewport) {
        self.viewport.set(viewport);
    }

    pub(super) fn reset(self) {
        self.viewport.set(Viewport::of(self.bounds()));
    }

    /// Keeps this axis at the same time since its start as `leader`, for as long as the calling component lives.
    pub fn follow(self, leader: Self) {
        Effect::new(move || {
            let offset_ns = self
                .bounds()
                .start_ns
                .saturating_sub(leader.bounds().start_ns);
            let followed = leader.viewport().shifted(offset_ns);
            let both_have_times = leader.trace.span().is_some() && self.trace.span().is_some();
            if both_have_times && self.viewport.get_untracked() != followed {
                self.viewport.set(followed);
            }
        });
    }
}
