//! Moving and resizing a band by its title, with the pointer or the keyboard.

use leptos::prelude::*;
use tracewell_view::timeline::{Arrangement, BandId, Destination, HEIGHT_PERCENTS, Place};
use web_sys::{KeyboardEvent, PointerEvent};

use crate::protocol::Request;
use crate::ui::dom;
use crate::ui::state::App;

/// A press that moves less than this is a click.
const DRAG_SLACK_PX: i32 = 5;
const RESIZE_STEP: f64 = 1.25;

#[derive(Clone, Copy)]
enum Grip {
    /// At this height on the page.
    Title(i32),
    /// The same, with the band's percentage and its height then.
    Edge(i32, u32, u32),
}

#[derive(Clone, Copy)]
pub struct Handle {
    app: App,
    id: BandId,
    place: Signal<Place>,
    grip: StoredValue<Option<Grip>>,
    /// How far the title is dragged from its place.
    pub dragged_px: RwSignal<Option<i32>>,
}

pub fn element_id(id: BandId, is_pinned: bool) -> String {
    format!("{}-{}", if is_pinned { "pinned" } else { "band" }, id.0)
}

impl Handle {
    pub fn new(app: App, id: BandId, place: Signal<Place>) -> Self {
        Self {
            app,
            id,
            place,
            grip: StoredValue::new(None),
            dragged_px: RwSignal::new(None),
        }
    }

    pub fn percent(self) -> u32 {
        self.app
            .arrangement
            .with_untracked(|now| now.heights.get(&self.id).copied().unwrap_or(100))
    }

    pub fn resize(self, percent: f64) {
        let percent =
            (percent.round() as u32).clamp(*HEIGHT_PERCENTS.start(), *HEIGHT_PERCENTS.end());
        self.app.arrangement.update(|now| {
            now.heights.insert(self.id, percent);
            now.heights.retain(|_, percent| *percent != 100);
        });
    }

    fn move_to(self, destination: Destination) {
        let app = self.app;
        let band = (self.id, self.place.get_untracked().is_pinned);
        let request = Request::Move(app.arrangement.get_untracked(), band, destination);
        app.ask(request, move |moved: Option<(Arrangement, Place)>| {
            if let Some((arrangement, place)) = moved {
                app.arrangement.set(arrangement);
                app.scroll_goal.set(Some(place));
            }
        });
    }

    pub fn on_key(self, event: &KeyboardEvent) {
        match (event.key().as_str(), event.alt_key(), event.shift_key()) {
            ("ArrowUp", true, false) => self.move_to(Destination::Up),
            ("ArrowDown", true, false) => self.move_to(Destination::Down),
            ("ArrowUp", false, true) => self.resize(f64::from(self.percent()) / RESIZE_STEP),
            ("ArrowDown", false, true) => self.resize(f64::from(self.percent()) * RESIZE_STEP),
            _ => return,
        }
        event.prevent_default();
    }

    pub fn press_title(self, event: &PointerEvent) {
        // The first move may already leave the title. Captured by the button itself, a press can still end as a click.
        let _ = event_target::<web_sys::Element>(event).set_pointer_capture(event.pointer_id());
        self.grip.set_value(
            (event.button() == 0 && !self.id.is_of_query()).then(|| Grip::Title(event.client_y())),
        );
    }

    pub fn press_edge(self, event: &PointerEvent) {
        event.stop_propagation();
        dom::capture(event);
        self.grip.set_value(Some(Grip::Edge(
            event.client_y(),
            self.percent(),
            self.place.get_untracked().height_px,
        )));
    }

    pub fn follow(self, event: &PointerEvent) {
        match self.grip.get_value().filter(|_| event.buttons() == 1) {
            Some(Grip::Edge(from_px, percent, height_px)) => {
                let growth = f64::from(event.client_y() - from_px) / f64::from(height_px.max(1));
                self.resize(f64::from(percent) * (1.0 + growth));
            }
            Some(Grip::Title(from_px)) => {
                let distance_px = event.client_y() - from_px;
                if distance_px.abs() >= DRAG_SLACK_PX || self.dragged_px.get_untracked().is_some() {
                    // From here on the release is no click on the title's button.
                    dom::capture(event);
                    self.dragged_px.set(Some(distance_px));
                }
            }
            None => self.let_go(),
        }
    }

    pub fn release(self, event: &PointerEvent) {
        if let Some(scroller) = dom::by_id(&self.app.id(super::SCROLLER_ID))
            .filter(|_| self.dragged_px.get_untracked().is_some())
        {
            let scroll_px = if self.place.get_untracked().is_pinned {
                0.0
            } else {
                self.app.scroll_px.get_untracked()
            };
            self.move_to(Destination::At(
                dom::place_on(&scroller, event).1 + scroll_px,
            ));
        }
        self.let_go();
    }

    pub fn let_go(self) {
        self.grip.set_value(None);
        self.dragged_px
            .maybe_update(|dragged| dragged.take().is_some());
    }
}
