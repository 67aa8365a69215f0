//! What an event of an export must say besides its time, name and arguments, to become the same row again.

use std::fmt;

use crate::export::edges::Edge;
use crate::model::{Flags, TrackId};

/// The tag of an event that only repeats, for other tools, what another event or the annex says.
pub const COPY: &str = "";

/// It is written as `TRACK`, `TRACK:PILE:FLAGS` or `TRACK:PILE:FLAGS:DURATION`, whichever is the shortest that will do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tag {
    pub track: TrackId,
    /// Slices nest only in others of their pile.
    pub pile: u32,
    pub flags: Flags,
    /// `None` if the event itself gives its duration, or has none.
    pub dur_ns: Option<i64>,
}

impl Tag {
    /// The tag of an event that marks only the beginning of its row.
    pub fn of_beginning(edge: &Edge<'_>) -> Self {
        Self {
            dur_ns: Some(edge.row.dur_ns).filter(|&dur_ns| dur_ns != 0),
            ..Self::of_whole(edge)
        }
    }

    /// The tag of an event that gives its row's duration.
    pub fn of_whole(edge: &Edge<'_>) -> Self {
        let lane = edge.id.lane;
        let depth = edge.track.lanes[lane.index as usize].depth;
        Self {
            track: lane.track,
            pile: lane.index.saturating_sub(depth),
            flags: edge.row.flags,
            dur_ns: None,
        }
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = std::str::from_utf8(text).ok()?.split(':');
        Some(Self {
            track: TrackId(parts.next()?.parse().ok()?),
            pile: parts.next().unwrap_or("0").parse().ok()?,
            flags: Flags(parts.next().unwrap_or("0").parse().ok()?),
            dur_ns: parts.next().map(str::parse).transpose().ok()?,
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.track.0)?;
        if self.pile != 0 || self.flags != Flags::NONE || self.dur_ns.is_some() {
            write!(out, ":{}:{}", self.pile, self.flags.0)?;
        }
        match self.dur_ns {
            Some(dur_ns) => write!(out, ":{dur_ns}"),
            None => Ok(()),
        }
    }
}
