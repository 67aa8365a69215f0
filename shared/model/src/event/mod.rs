//! Named events with fields: what stream formats decode to, and what `agent events` prints.

mod merged;
mod originals;
mod select;
mod tournament;
mod tracks;
mod value;

#[doc(hidden)]
pub use merged::merge;
#[doc(hidden)]
pub use originals::{Originals, has_originals};
pub use select::{Condition, NamePattern};
#[doc(hidden)]
pub use tournament::Tournament;
#[doc(hidden)]
pub use tracks::{from_some_tracks, from_tracks};
pub use value::{Fields, NoFields, Value};

use crate::{Result, Warnings};

/// What a message of a stream is. All but `Event` come only when they are asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    Event,
    StreamBeginning,
    StreamEnd,
    PacketBeginning,
    PacketEnd,
    /// Its fields are `count`, which may be unknown, and `duration_ns`.
    DiscardedEvents,
    /// With the same fields.
    DiscardedPackets,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::StreamBeginning => "stream_beginning",
            Self::StreamEnd => "stream_end",
            Self::PacketBeginning => "packet_beginning",
            Self::PacketEnd => "packet_end",
            Self::DiscardedEvents => "discarded_events",
            Self::DiscardedPackets => "discarded_packets",
        }
    }
}

/// One event, borrowed from the stream that decoded it.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub kind: Kind,
    /// `None` in a trace that has order but no clock.
    pub ts_ns: Option<i64>,
    pub name: &'a str,
    pub cpu: Option<u32>,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub task_name: Option<&'a str>,
    /// The payload.
    pub fields: &'a dyn Fields,
    /// Every other scope.
    pub context: &'a dyn Fields,
}

impl<'a> Event<'a> {
    pub fn new(ts_ns: Option<i64>, name: &'a str) -> Self {
        Self {
            kind: Kind::Event,
            ts_ns,
            name,
            cpu: None,
            pid: None,
            tid: None,
            task_name: None,
            fields: &NoFields,
            context: &NoFields,
        }
    }
}

/// Events in time order, decoded one at a time.
pub trait EventStream {
    /// Moves to the next event; `false` at the end.
    fn advance(&mut self) -> Result<bool>;

    /// The current event. Call it only after [`advance`](Self::advance) returned `true`.
    fn event(&self) -> Event<'_>;

    /// Moves to the next event and lends it; `None` at the end.
    #[inline]
    fn next_event(&mut self) -> Result<Option<Event<'_>>> {
        Ok(self.advance()?.then(|| self.event()))
    }

    /// What to add to a time to get nanoseconds since 1970, where that is known.
    fn wall_clock_offset_ns(&self) -> Option<i64> {
        None
    }

    /// Whether the tracer has reported dropped events so far, other than through a warning.
    fn has_losses(&self) -> bool {
        false
    }

    /// Hands over the warnings gathered so far.
    fn take_warnings(&mut self) -> Warnings;
}
