//! All the streams of some traces, merged in time order.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::cursor::Cursor;
use super::decode::Layout;
use super::discover::TraceFiles;
use super::silences::{self, Silences};
use super::stream::Stream;
use crate::event::{Event, EventStream, Kind, Tournament};
use crate::time::Span;
use crate::{Position, Result, WarningKind, Warnings};

/// The memory that the read buffers of all streams share.
const BUFFER_BYTES: usize = 16 << 20;
const MIN_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 128 << 10;

pub struct Collection {
    streams: Vec<Stream>,
    order: Tournament,
    current: Option<usize>,
    all_messages: bool,
    pub warnings: Warnings,
    /// How many silences may be longer than their short timestamps say.
    pub unconfirmed_silences: usize,
}

impl Collection {
    /// Each trace comes with the span of time to keep from it. With `all_messages`, losses and the
    /// bounds of packets and streams are delivered as well as events.
    pub fn new(
        parts: Vec<(TraceFiles, Span)>,
        all_messages: bool,
        mut warnings: Warnings,
    ) -> Result<Self> {
        let count = parts
            .iter()
            .map(|(trace, _)| trace.streams.len())
            .sum::<usize>();
        let read_bytes = (BUFFER_BYTES / count.max(1)).clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        let mut streams = Vec::new();
        let mut unconfirmed_silences = 0;
        for (trace, window) in parts {
            for mut files in trace.streams.into_iter().filter(|files| !files.is_empty()) {
                let silences = match &files[..] {
                    [only] => silences::survey(only, read_bytes, &mut warnings)?,
                    _ => Silences::default(),
                };
                unconfirmed_silences += silences.unconfirmed;
                let mut stream = Stream::new(files.remove(0), files, read_bytes);
                stream.hidden_wraps = silences.hidden;
                stream.window = window;
                stream.with_bounds = all_messages;
                streams.push(stream);
            }
        }
        Ok(Self {
            order: Tournament::new(streams.len()),
            streams,
            current: None,
            all_messages,
            warnings,
            unconfirmed_silences,
        })
    }

    /// Moves to the next message in time order, and returns the index of its stream. A message is an
    /// event, a loss, or (with `all_messages`) the start or end of a packet or stream.
    #[inline(always)]
    pub fn next_message(&mut self) -> Result<Option<usize>> {
        match self.current {
            Some(index) => self
                .order
                .set(index, self.streams[index].advance(&mut self.warnings)?),
            None => self.start()?,
        }
        self.current = self.order.earliest();
        Ok(self.current)
    }

    /// Reads the first message of every stream. Calling it again after the end is harmless, because
    /// a stream that has ended stays ended.
    #[cold]
    fn start(&mut self) -> Result<()> {
        for (index, stream) in self.streams.iter_mut().enumerate() {
            self.order.set(index, stream.advance(&mut self.warnings)?);
        }
        Ok(())
    }

    #[inline]
    pub fn cursor(&self, stream: usize) -> &Cursor {
        self.streams[stream].cursor()
    }

    #[inline(always)]
    pub fn message(&self, stream: usize) -> Event<'_> {
        self.streams[stream].message()
    }

    /// The distinct layouts of the streams, in the order of the streams.
    pub fn layouts(&self) -> Vec<Rc<Layout>> {
        let mut seen = FxHashSet::default();
        self.streams
            .iter()
            .flat_map(Stream::layouts)
            .filter(|layout| seen.insert(Rc::as_ptr(layout)))
            .cloned()
            .collect()
    }

    #[cold]
    fn warn_of_loss(&mut self, stream: usize) {
        let loss = self.streams[stream].message();
        let file = &self.streams[stream].cursor().file.name;
        let (message, count) = match (loss.kind, loss.fields.int("count")) {
            (Kind::DiscardedPackets, count) => {
                ("a packet was lost, with an unknown number of events", count)
            }
            (_, None) => (
                "the tracer may have discarded events before the end of the first packet",
                None,
            ),
            (_, count) => (
                "the tracer discarded an event; record with larger buffers",
                count,
            ),
        };
        self.warnings.add_many(
            WarningKind::Lost,
            file,
            Position::Whole,
            message,
            count.map_or(1, |count| count as u64),
        );
    }
}

impl EventStream for Collection {
    fn advance(&mut self) -> Result<bool> {
        while let Some(stream) = self.next_message()? {
            let kind = self.streams[stream].kind();
            if matches!(kind, Kind::DiscardedEvents | Kind::DiscardedPackets) {
                self.warn_of_loss(stream);
            }
            if kind == Kind::Event || self.all_messages {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn event(&self) -> Event<'_> {
        self.current.map_or(Event::new(None, ""), |stream| {
            self.streams[stream].message()
        })
    }

    fn wall_clock_offset_ns(&self) -> Option<i64> {
        let mut classes = self
            .streams
            .iter()
            .flat_map(Stream::layouts)
            .flat_map(|layout| &layout.streams);
        classes
            .any(|class| class.clock.as_ref().is_some_and(|clock| clock.is_unix_time))
            .then_some(0)
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }
}
