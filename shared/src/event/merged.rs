//! Several streams as one, each shifted by its own offset.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Event, EventStream};
use crate::{Result, Warnings};

pub(crate) fn merge(mut streams: Vec<(Box<dyn EventStream>, i64)>, warnings: Warnings) -> Box<dyn EventStream> {
    if warnings.is_empty() && matches!(streams[..], [(_, 0)]) {
        return streams.remove(0).0;
    }
    Box::new(Merged { to_advance: 0..streams.len(), streams, waiting: BinaryHeap::new(), warnings })
}

struct Merged {
    streams: Vec<(Box<dyn EventStream>, i64)>,
    waiting: BinaryHeap<Reverse<(Option<i64>, usize)>>,
    /// All the streams at first, and then the current one.
    to_advance: std::ops::Range<usize>,
    warnings: Warnings,
}

impl Merged {
    fn event_of(&self, index: usize) -> Event<'_> {
        let (stream, offset_ns) = &self.streams[index];
        let event = stream.event();
        Event { ts_ns: event.ts_ns.map(|ts_ns| ts_ns.saturating_add(*offset_ns)), ..event }
    }
}

impl EventStream for Merged {
    fn advance(&mut self) -> Result<bool> {
        for index in self.to_advance.clone() {
            if self.streams[index].0.advance()? {
                self.waiting.push(Reverse((self.event_of(index).ts_ns, index)));
            }
        }
        self.to_advance = self.waiting.pop().map_or(0..0, |Reverse((_, index))| index..index + 1);
        Ok(!self.to_advance.is_empty())
    }

    fn event(&self) -> Event<'_> {
        self.event_of(self.to_advance.start)
    }

    fn take_warnings(&mut self) -> Warnings {
        self.streams.iter_mut().for_each(|(stream, _)| self.warnings.extend(stream.take_warnings()));
        std::mem::take(&mut self.warnings)
    }
}
