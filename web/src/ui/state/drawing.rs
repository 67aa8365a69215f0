//! What the worker drew last.

use std::sync::Arc;

use leptos::prelude::*;
use tracewell::time::Span;
use tracewell_view::timeline::{Band, Scene};

use super::OpenTrace;

#[derive(Clone, Copy)]
pub struct Drawing {
    trace: OpenTrace,
    scene: RwSignal<Arc<Scene>>,
    is_drawn: RwSignal<bool>,
    outdated: Trigger,
}

impl Drawing {
    pub(super) fn new(trace: OpenTrace) -> Self {
        Self {
            trace,
            scene: RwSignal::default(),
            is_drawn: RwSignal::default(),
            outdated: Trigger::new(),
        }
    }

    pub fn scene(self) -> Arc<Scene> {
        self.scene.get()
    }

    pub fn set_scene(self, scene: Scene) {
        self.scene.set(Arc::new(scene));
    }

    /// The time of the selected event.
    pub fn selected_span(self) -> Option<Span> {
        self.scene().selected.map(|(span, _)| span)
    }

    /// The band that holds the selected event.
    pub fn selected_band(self) -> Option<Band> {
        let scene = self.scene();
        let (_, place) = scene.selected?;
        let mut bands = scene.bands.iter().map(|(band, _)| band);
        let band = bands.rfind(|band| {
            band.place.is_pinned == place.is_pinned && band.place.top_px <= place.top_px
        });
        band.cloned()
    }

    /// True once the trace has had its first frame. Other requests wait for this, so that the tracks appear first.
    pub fn is_drawn(self) -> bool {
        self.is_drawn.get()
    }

    pub fn mark_drawn(self) {
        if !self.is_drawn.get_untracked() {
            self.is_drawn.set(true);
        }
    }

    /// Call this when a tab has its content. A trace without a timeline has no frame to wait for, so it is then drawn.
    pub fn mark_tab_ready(self) {
        if untrack(|| self.trace.is_open()) && self.trace.span().is_none() {
            self.mark_drawn();
        }
    }

    /// Call this when the worker would now draw something else for the same camera: after a search has changed the
    /// hits, or a query's track was added.
    pub fn invalidate(self) {
        self.outdated.notify();
    }

    pub fn track_invalidation(self) {
        self.outdated.track();
    }

    pub(super) fn reset(self) {
        self.is_drawn.set(false);
        self.scene.set(Arc::default());
    }
}
