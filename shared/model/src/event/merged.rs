//! Several streams as one, each shifted by its own offset, and cut to a time range.

use std::ops::Range;

use super::{Event, EventStream, Tournament};
use crate::time::Span;
use crate::{Position, Result, WarningKind, Warnings};

/// A stream, and the nanoseconds to add to its times.
type Shifted = (Box<dyn EventStream>, i64);

#[doc(hidden)]
pub fn merge(
    mut streams: Vec<Shifted>,
    window: Option<Span>,
    mut warnings: Warnings,
) -> Box<dyn EventStream> {
    if warnings.is_empty() && window.is_none() && matches!(streams[..], [(_, 0)]) {
        return streams.remove(0).0;
    }
    let has_date = |(stream, _): &Shifted| stream.wall_clock_offset_ns().is_some();
    if streams
        .windows(2)
        .any(|pair| has_date(&pair[0]) != has_date(&pair[1]) && pair[0].1 == pair[1].1)
    {
        let message = "some of these traces count from 1970 and others do not, so their order means nothing; \
                       shift one with --clock-offset FILE=DURATION";
        warnings.add_as(WarningKind::Clock, "", Position::Whole, message);
    }
    let order = Tournament::new(streams.len());
    let window = window.unwrap_or(Span::ALL);
    Box::new(Merged {
        to_advance: 0..streams.len(),
        streams,
        order,
        window,
        warnings,
    })
}

struct Merged {
    streams: Vec<Shifted>,
    order: Tournament,
    /// The streams that must move on before the next event is known: all of them at first, and then the current one.
    to_advance: Range<usize>,
    window: Span,
    warnings: Warnings,
}

fn shifted((stream, offset_ns): &Shifted) -> Event<'_> {
    let event = stream.event();
    Event {
        ts_ns: event.ts_ns.map(|ts_ns| ts_ns.saturating_add(*offset_ns)),
        ..event
    }
}

impl EventStream for Merged {
    fn advance(&mut self) -> Result<bool> {
        for index in self.to_advance.clone() {
            let stream = &mut self.streams[index];
            let mut next_ns = None;
            while next_ns.is_none() && stream.0.advance()? {
                next_ns = match shifted(stream).ts_ns {
                    // Events without a time come before all others.
                    None => Some(i64::MIN),
                    Some(ts_ns) => self.window.contains(ts_ns).then_some(ts_ns),
                };
            }
            self.order.set(index, next_ns);
        }
        self.to_advance = self.order.earliest().map_or(0..0, |index| index..index + 1);
        Ok(!self.to_advance.is_empty())
    }

    fn event(&self) -> Event<'_> {
        shifted(&self.streams[self.to_advance.start])
    }

    fn wall_clock_offset_ns(&self) -> Option<i64> {
        self.streams
            .iter()
            .find_map(|(stream, _)| stream.wall_clock_offset_ns())
    }

    fn has_losses(&self) -> bool {
        self.streams.iter().any(|(stream, _)| stream.has_losses())
    }

    fn take_warnings(&mut self) -> Warnings {
        for (stream, _) in self.streams.iter_mut() {
            self.warnings.extend(stream.take_warnings());
        }
        std::mem::take(&mut self.warnings)
    }
}
