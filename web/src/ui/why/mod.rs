//! Why it was slow, above the tracks: the top findings, and the critical path.

mod findings;
mod path;

use std::sync::Arc;

use leptos::prelude::*;
use tracewell_view::timeline::{PathScene, Target, Viewport};

use super::state::{App, State};
use crate::inquiry::Focus;
pub use findings::findings;
pub use path::{paint_path, ribbons};

pub const TAB: &str = tracewell::analysis::why::ANALYSIS.name;

#[derive(Clone, Copy, Default)]
pub struct Explaining {
    /// What the user asked to have explained, in place of the range or the whole trace.
    target: RwSignal<Option<Target>>,
    insists: RwSignal<bool>,
    /// What is drawn across the tracks.
    pub path: RwSignal<Option<Arc<PathScene>>>,
}

impl Explaining {
    /// For another trace.
    pub fn reset(self) {
        self.target.set(None);
        self.insists.set(false);
        self.path.set(None);
    }
}

/// `None` until the first frame is drawn, as the tracks come first.
fn focus(app: App) -> Memo<Option<Focus>> {
    Memo::new(move |_| {
        let target = app.why.target.get();
        let insists = app.why.insists.get();
        app.is_drawn.get().then(|| Focus {
            target,
            range: app.range.get().filter(|_| target.is_none()),
            insists,
        })
    })
}

fn selection(app: App) -> Option<Target> {
    app.selected.get().map(Target::Event).or(app.target.get())
}

/// With nothing selected, it goes back to the range or the whole trace.
pub fn explain_selection(app: App) {
    app.why.target.set(untrack(|| selection(app)));
}

impl State {
    /// As [`go_to`](Self::go_to), and the evidence fills the screen.
    pub fn show_evidence(&'static self, evidence: Target) {
        if let Target::Moment(_, span) = evidence {
            self.jump(|_| Viewport::around(span));
        }
        self.go_to(evidence);
    }
}
