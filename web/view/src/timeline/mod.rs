//! What the viewer shows of a trace, with no screen: from tracks, a time window and a size in pixels to what to draw.
//!
//! A [`Timeline`] lives beside the trace, in the worker. The page sends it a [`Camera`] and gets a [`Scene`] back, which
//! it turns into [`Pixels`], as often as it likes and for whichever [`Viewport`] the user has moved to since.

mod chart;
mod cname;
mod critical;
mod details;
mod events;
mod flame;
mod heat;
mod histogram;
mod lanes;
mod layout;
mod links;
mod moves;
mod outline;
mod overview;
mod pixels;
mod probe;
mod results;
mod ruler;
mod scene;
mod search;
mod strip;
#[cfg(test)]
mod tests;
mod viewport;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub use crate::palette::{Ink, Theme};
pub use chart::{Chart, Lens, Plot, Spot};
pub use critical::{Parallelism, PathScene, Ribbon};
pub use details::{Details, Entry};
pub use events::{Comparison, EventExtent, EventFilter};
pub use heat::HeatMap;
pub use histogram::Histogram;
pub use layout::{Arrangement, HEIGHT_PERCENTS, Order, Place};
pub use links::{Location, Step, Target};
pub use moves::{Destination, Move};
pub use outline::BandId;
pub(crate) use outline::TasksByTid;
pub use pixels::Pixels;
pub use probe::Probe;
pub use results::{link_result, trace_of_result};
pub use ruler::{Clock, Ruler};
pub use scene::{Arrow, Band, Camera, Colouring, Scene};
pub use search::{Found, Search};
pub use strip::Strip;
pub use viewport::Viewport;

use crate::model::{Catalog, LaneId, Row, RowId, TaskId, TaskRows, Trace, Track, TrackKind};
use crate::sorting::Sorting;
use crate::{Error, Result};
use layout::Layout;
use outline::Outline;

pub struct Timeline {
    trace: Trace,
    outline: Outline,
    first_folds: Vec<bool>,
    /// For the arrangement that was asked for last.
    layout: RefCell<Option<Rc<Layout>>>,
    hits: RefCell<Option<search::Hits>>,
    rows: TaskRows,
    /// By their SQL.
    results: RefCell<FxHashMap<String, Rc<Timeline>>>,
}

impl Timeline {
    pub fn new(trace: Trace) -> Self {
        trace.blocks.prepare_for_drawing();
        let outline = Outline::new(trace.catalog());
        let first_folds = layout::first_folds(trace.catalog(), &outline);
        let rows = TaskRows::new(&trace);
        let (layout, hits, results) = Default::default();
        Self {
            trace,
            outline,
            first_folds,
            rows,
            layout,
            hits,
            results,
        }
    }

    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// False for a trace that has no times, or no tracks.
    pub fn has_bands(&self) -> bool {
        !self.outline.nodes.is_empty()
    }

    /// The tasks that these bands show, folded ones included. `None` if that is no limit, as with a CPU.
    pub fn tasks_of(&self, bands: &[(BandId, bool)]) -> Option<Vec<TaskId>> {
        let mut tasks = Vec::new();
        for &(id, is_folded) in bands
            .iter()
            .filter(|(id, _)| (id.0 as usize) < self.outline.nodes.len())
        {
            let family = self.outline.family(id);
            if self.catalog().process_of(family[0].owner).is_none()
                && family[0].owner.task().is_none()
            {
                return None;
            }
            let shown = if is_folded || bands.len() == 1 {
                family
            } else {
                &family[..1]
            };
            tasks.extend(shown.iter().filter_map(|node| node.owner.task()));
        }
        tasks.order();
        tasks.dedup();
        Some(tasks).filter(|tasks| !tasks.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        self.trace.catalog()
    }

    /// Ids also come from links, which may have been made for another trace.
    fn track_of(&self, lane: LaneId) -> Result<&Track> {
        self.trace
            .lane(lane)
            .map(|(track, _)| track)
            .ok_or_else(no_such_event)
    }

    fn row(&self, id: RowId) -> Result<Row> {
        self.trace.row(id)?.ok_or_else(no_such_event)
    }

    fn layout(&self, arrangement: &Arrangement) -> Rc<Layout> {
        let mut last = self.layout.borrow_mut();
        last.take_if(|layout| layout.arrangement != *arrangement);
        let make = || Rc::new(Layout::new(self, arrangement));
        last.get_or_insert_with(make).clone()
    }
}

fn no_such_event() -> Error {
    Error::Unanswerable("this trace has no such event".to_owned())
}

fn kind_name(kind: TrackKind) -> &'static str {
    match kind {
        TrackKind::Cpu => "On CPU",
        TrackKind::States => "Thread state",
        TrackKind::Wakeups => "Wakeup",
        TrackKind::Syscalls => "System call",
        TrackKind::Slices => "Slice",
        TrackKind::AsyncSlices => "Async slice",
        TrackKind::Instants => "Instant",
        TrackKind::Counter => "Counter",
        TrackKind::Samples => "Sample",
        TrackKind::OffCpuSamples => "Off-CPU stack",
        TrackKind::FlowsOut | TrackKind::FlowsIn => "Flow",
        TrackKind::Unknown => "Event",
    }
}
