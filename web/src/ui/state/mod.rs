//! The page's state, split by owner.
//!
//! An owner is a small `Copy` handle with private signals, and its methods are the only way to read or change them.
//! Owners fall into three groups:
//!
//! - what is open: [`OpenTrace`] and [`Comparing`];
//! - what the user made: [`Markers`], [`Pins`] and [`Queries`];
//! - where the user is looking: [`Axis`], [`Scroll`], [`Tracks`], [`Selection`], [`Tabs`] and the search.
//!
//! State that belongs to one feature, such as the search or saving, is defined beside that feature. [`App`] and [`Run`]
//! only hold the owners together. They are passed to the functions that lay out a part of the page or that act on most
//! of it, and those pass on the owners that each component needs.
//!
//! Unless its comment says otherwise, a method that returns a value subscribes the running effect to that value, and a
//! method that changes something subscribes to nothing.

mod appearance;
mod axis;
mod drawing;
mod messages;
mod navigator;
mod selection;
mod tabs;
mod trace;
mod tracks;
mod work;

pub use appearance::{Appearance, Mouse};
pub use axis::{Axis, TimeBase};
pub use drawing::Drawing;
pub use messages::Messages;
pub use navigator::Navigator;
pub use selection::Selection;
pub use tabs::Tabs;
pub use trace::{Comparing, OpenTrace};
pub use tracks::{Scroll, Tracks};
pub use work::{Marker, Markers, Pins, Queries};

use super::aside::Aside;
use super::intake::FilePicker;
use super::kept::Kept;
use super::opening::{Opener, Progress};
use super::panel::{EventList, TabChoices};
use super::recovery::Recovery;
use super::saving::Saving;
use super::search::Searching;
use super::why::Explaining;
use crate::Host;

/// The state lives as long as the page, so any callback may hold on to it.
pub type App = &'static AppState;
pub type Run = &'static RunState;

/// The owners of which the page has one.
pub struct AppState {
    /// The open trace. In a comparison it is the run after.
    pub main: Run,
    /// The run before. It is empty unless two runs are compared.
    pub before: Run,
    pub comparing: Comparing,
    pub progress: Progress,
    pub picker: FilePicker,
    pub saving: Saving,
    pub kept: Kept,
    pub shared: Shared,
}

/// The owners that both runs of a comparison use.
#[derive(Clone, Copy)]
pub struct Shared {
    pub messages: Messages,
    pub appearance: Appearance,
    pub mouse: Mouse,
    pub tabs: Tabs,
}

/// The owners of which each run of a comparison has its own.
pub struct RunState {
    pub side: Side,
    pub shared: Shared,

    // What is open.
    pub trace: OpenTrace,
    pub comparing: Comparing,
    pub recovery: Recovery,

    // What the user made.
    pub markers: Markers,
    pub pins: Pins,
    pub queries: Queries,

    // Where the user is looking.
    pub axis: Axis,
    pub scroll: Scroll,
    pub tracks: Tracks,
    pub selection: Selection,
    pub search: Searching,
    pub choices: TabChoices,
    pub events: EventList,
    pub why: Explaining,

    pub drawing: Drawing,
    /// For the run before, the run after, whose view is the one in the page's address.
    main: Option<Run>,
}

/// Which run of a comparison something belongs to. A trace that is open alone is the run after.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Before,
    After,
}

impl Side {
    /// Both timelines have the same elements, so their ids need a suffix to differ.
    pub fn element_id(self, name: &str) -> String {
        match self {
            Self::Before => format!("{name}-before"),
            Self::After => name.to_owned(),
        }
    }
}

impl AppState {
    pub fn new(host: &Host) -> App {
        let shared = Shared {
            messages: Messages::default(),
            appearance: Appearance::new(),
            mouse: Mouse::new(),
            tabs: Tabs::default(),
        };
        let main_trace = OpenTrace::new(host, shared.messages);
        main_trace.start_spare_worker();
        let trace_before = OpenTrace::new(host, shared.messages);
        let comparing = Comparing::new(trace_before, main_trace);
        let main = RunState::new(main_trace, comparing, shared, None);
        Box::leak(Box::new(Self {
            main,
            before: RunState::new(trace_before, comparing, shared, Some(main)),
            comparing,
            progress: Progress::default(),
            picker: FilePicker::new(),
            saving: Saving::new(main_trace, shared.messages),
            kept: Kept::new(host, main.pins),
            shared,
        }))
    }

    pub fn opener(&'static self) -> Opener {
        Opener::new(self)
    }
}

impl RunState {
    fn new(trace: OpenTrace, comparing: Comparing, shared: Shared, main: Option<Run>) -> Run {
        let side = if main.is_some() {
            Side::Before
        } else {
            Side::After
        };
        let pins = Pins::default();
        let queries = Queries::new(Aside::new(trace));
        let drawing = Drawing::new(trace);
        let selection = Selection::default();
        Box::leak(Box::new(Self {
            side,
            shared,
            trace,
            comparing,
            recovery: Recovery::default(),
            markers: Markers::default(),
            pins,
            queries,
            axis: Axis::new(trace, comparing),
            scroll: Scroll::new(side),
            tracks: Tracks::new(pins, queries),
            selection,
            search: Searching::new(trace, drawing, selection),
            choices: TabChoices::new(),
            events: EventList::new(shared.tabs),
            why: Explaining::new(drawing, selection),
            drawing,
            main,
        }))
    }

    pub fn navigator(&'static self) -> Navigator {
        Navigator::new(self, self.main.unwrap_or(self))
    }

    /// Forgets what refers to the previous trace by a time or an id. What goes by name is kept: the pins, the order of
    /// the tracks, the search and the SQL.
    pub fn reset_for_new_trace(&self) {
        self.markers.set(Vec::new());
        self.queries.set_tracks(Vec::new());

        self.drawing.reset();
        self.axis.reset();
        self.scroll.set_px(0.0);
        self.tracks.reset();
        self.selection.reset();
        self.search.forget_hits();
        self.events.clear();
        self.choices.reset();
        self.why.reset();
    }
}
