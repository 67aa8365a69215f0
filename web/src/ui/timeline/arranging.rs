//! Moving and resizing a band by its title, with the pointer or the keyboard.

use leptos::prelude::*;
use tracewell_view::timeline::{BandId, Destination, Place};
use web_sys::{KeyboardEvent, PointerEvent};

use crate::protocol::requests::MoveBand;
use crate::ui::dom;
use crate::ui::state::{OpenTrace, Scroll, Tracks};

/// A press that moves less than this is a click.
const DRAG_SLACK_PX: i32 = 5;
const RESIZE_STEP: f64 = 1.25;

/// What the pointer has pressed. `from_px` is the height on the page at which it did.
#[derive(Clone, Copy)]
enum Grip {
    Title {
        from_px: i32,
    },
    /// The lower edge of a band that had this size at the time.
    Edge {
        from_px: i32,
        percent: u32,
        height_px: u32,
    },
}

/// The handle by which one band is moved and resized.
#[derive(Clone, Copy)]
pub struct Handle {
    trace: OpenTrace,
    tracks: Tracks,
    scroll: Scroll,
    id: BandId,
    place: Signal<Place>,
    grip: StoredValue<Option<Grip>>,
    dragged_px: RwSignal<Option<i32>>,
}

pub fn element_id(id: BandId, is_pinned: bool) -> String {
    format!("{}-{}", if is_pinned { "pinned" } else { "band" }, id.0)
}

impl Handle {
    pub fn new(
        trace: OpenTrace,
        tracks: Tracks,
        scroll: Scroll,
        id: BandId,
        place: Signal<Place>,
    ) -> Self {
        Self {
            trace,
            tracks,
            scroll,
            id,
            place,
            grip: StoredValue::new(None),
            dragged_px: RwSignal::new(None),
        }
    }

    /// How far the title is dragged from its place.
    pub fn dragged_px(self) -> Option<i32> {
        self.dragged_px.get()
    }

    pub fn percent(self) -> u32 {
        untrack(|| self.tracks.height_percent(self.id))
    }

    pub fn resize(self, percent: f64) {
        self.tracks.resize(self.id, percent);
    }

    fn move_to(self, destination: Destination) {
        let request = MoveBand {
            arrangement: untrack(|| self.tracks.arrangement()),
            band: self.id,
            is_pinned: self.place.get_untracked().is_pinned,
            destination,
        };
        self.trace.ask(request, move |moved| {
            if let Some((arrangement, place)) = moved {
                self.tracks.set_arrangement(arrangement);
                self.scroll.set_goal(Some(place));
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
        // The pointer is captured at once, since its first move may leave the title. It is the button that captures it,
        // so that the press can still end as a click.
        let _ = event_target::<web_sys::Element>(event).set_pointer_capture(event.pointer_id());
        let can_move = event.button() == 0 && !self.id.is_of_query();
        let grip = Grip::Title {
            from_px: event.client_y(),
        };
        self.grip.set_value(can_move.then_some(grip));
    }

    pub fn press_edge(self, event: &PointerEvent) {
        event.stop_propagation();
        dom::capture(event);
        self.grip.set_value(Some(Grip::Edge {
            from_px: event.client_y(),
            percent: self.percent(),
            height_px: self.place.get_untracked().height_px,
        }));
    }

    pub fn follow(self, event: &PointerEvent) {
        if event.buttons() != 1 {
            self.let_go();
            return;
        }
        match self.grip.get_value() {
            Some(Grip::Edge {
                from_px,
                percent,
                height_px,
            }) => {
                let growth = f64::from(event.client_y() - from_px) / f64::from(height_px.max(1));
                self.resize(f64::from(percent) * (1.0 + growth));
            }
            Some(Grip::Title { from_px }) => {
                let distance_px = event.client_y() - from_px;
                if distance_px.abs() >= DRAG_SLACK_PX || self.dragged_px.get_untracked().is_some() {
                    // The title takes the pointer from its button, so that the release will not count as a click.
                    dom::capture(event);
                    self.dragged_px.set(Some(distance_px));
                }
            }
            None => self.let_go(),
        }
    }

    pub fn release(self, event: &PointerEvent) {
        if self.dragged_px.get_untracked().is_some()
            && let Some(scroller) = self.scroll.element()
        {
            let scroll_px = if self.place.get_untracked().is_pinned {
                0.0
            } else {
                untrack(|| self.scroll.px())
            };
            self.move_to(Destination::At(
                dom::point_on(&scroller, event).y_px + scroll_px,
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
