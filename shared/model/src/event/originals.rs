//! The events of a source as its tracer wrote them, before the importer turned them into states, slices and calls.
//!
//! Loading a source does not copy them: the trace only remembers how to read the source again. They are stored when
//! the trace is saved as a `.twl` file.

use std::sync::Arc;

use super::{EventStream, merge};
use crate::model::Source;
use crate::time::Span;
use crate::{Result, Warnings};

/// The formats that are streams of named events. In any other, the rows of the tracks are the events.
const FORMATS_OF_EVENTS: [&str; 6] = [
    "ctf",
    "etl",
    "ftrace",
    "perf-data",
    "perf-script",
    "trace-dat",
];

pub fn has_originals(format: &str) -> bool {
    FORMATS_OF_EVENTS.contains(&format)
}

impl Source {
    /// True if the source had original events, whether or not this trace still has them.
    #[doc(hidden)]
    pub fn had_originals(&self) -> bool {
        has_originals(&self.format)
    }
}

type Open = dyn Fn() -> Result<Box<dyn EventStream>> + Send + Sync;

#[derive(Clone)]
pub struct Originals {
    /// An index into [`Catalog::sources`](crate::model::Catalog::sources).
    pub source: u32,
    open: Arc<Open>,
}

impl Originals {
    pub fn new(
        source: u32,
        open: impl Fn() -> Result<Box<dyn EventStream>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            source,
            open: Arc::new(open),
        }
    }

    /// Reads the events from the first.
    pub fn open(&self) -> Result<Box<dyn EventStream>> {
        (self.open)()
    }

    /// The events that fall in `kept` once `shift_ns` is added to their times.
    pub fn moved(&self, shift_ns: i64, kept: Span) -> Self {
        let unmoved = self.clone();
        Self::new(self.source, move || {
            let streams = vec![(unmoved.open()?, shift_ns)];
            Ok(merge(streams, Some(kept), Warnings::default()))
        })
    }
}
