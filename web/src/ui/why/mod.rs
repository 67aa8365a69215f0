//! Why it was slow, above the tracks: the top findings, and the critical path.

mod findings;
mod path;

use std::sync::Arc;

use leptos::prelude::*;
use tracewell_view::timeline::{PathScene, Target};

use super::state::{Drawing, Selection};
use crate::protocol::why::Focus;
pub use findings::findings;
pub use path::ribbons;

pub const TAB: &str = tracewell::analysis::why::ANALYSIS.name;

/// What the findings and the critical path are about.
#[derive(Clone, Copy)]
pub struct Explaining {
    drawing: Drawing,
    selection: Selection,
    /// What the user asked to have explained, in place of the range or the whole trace.
    target: RwSignal<Option<Target>>,
    /// True once the user has asked for an answer that takes long.
    insists: RwSignal<bool>,
    drawn_path: RwSignal<Option<Arc<PathScene>>>,
}

impl Explaining {
    pub fn new(drawing: Drawing, selection: Selection) -> Self {
        Self {
            drawing,
            selection,
            target: RwSignal::default(),
            insists: RwSignal::default(),
            drawn_path: RwSignal::default(),
        }
    }

    pub fn reset(self) {
        self.target.set(None);
        self.insists.set(false);
        self.drawn_path.set(None);
    }

    /// The critical path to draw across the tracks.
    pub fn drawn_path(self) -> Option<Arc<PathScene>> {
        self.drawn_path.get()
    }

    /// With nothing selected, this goes back to explaining the range or the whole trace.
    pub fn explain_selection(self) {
        self.target
            .set(untrack(|| self.selection.event_or_target()));
    }

    /// What to ask the worker about. It is `None` until the first frame is drawn, so that the tracks appear first.
    fn focus(self) -> Memo<Option<Focus>> {
        Memo::new(move |_| {
            if !self.drawing.is_drawn() {
                return None;
            }
            let target = self.target.get();
            Some(Focus {
                target,
                range: if target.is_some() {
                    None
                } else {
                    self.selection.range()
                },
                insists: self.insists.get(),
            })
        })
    }
}
