//! W and S zoom, and A and D pan, for as long as they are held. They go by their place on the keyboard, in any layout.

use std::collections::BTreeSet;

use leptos::prelude::*;
use web_sys::{Event, KeyboardEvent};

use crate::ui::actions::is_typing;
use crate::ui::dom::listen;
use crate::ui::state::{Axis, Mouse};

const KEYS: [&str; 4] = ["KeyW", "KeyA", "KeyS", "KeyD"];
/// A press counts as held this long at once, so that even the shortest tap moves the view.
const TAP_SECONDS: f64 = 0.06;
/// A slow frame counts as no longer than this, so that the view does not leap.
const MAX_FRAME_SECONDS: f64 = 0.1;
/// Holding a key for a second zooms by e to this power. It pans by one screenful.
const ZOOM_RATE: f64 = 4.0;

#[derive(Clone, Copy)]
struct Steering {
    axis: Axis,
    mouse: Mouse,
    held: StoredValue<BTreeSet<String>>,
}

pub fn steer_by_keys(axis: Axis, mouse: Mouse) {
    let held = StoredValue::new(BTreeSet::new());
    let steering = Steering { axis, mouse, held };
    listen(&window(), "keydown", move |event| steering.press(event));
    listen(&window(), "keyup", move |event: &KeyboardEvent| {
        held.write_value().remove(&event.code());
    });
    listen(&window(), "blur", move |_: &Event| {
        held.update_value(BTreeSet::clear);
    });
}

impl Steering {
    fn press(self, event: &KeyboardEvent) {
        let has_modifier = event.ctrl_key() || event.meta_key() || event.alt_key();
        if has_modifier
            || is_typing(event)
            || event.repeat()
            || !KEYS.contains(&event.code().as_str())
        {
            return;
        }
        let was_still = self.held.with_value(BTreeSet::is_empty);
        self.held.write_value().insert(event.code());
        self.step(&event.code(), TAP_SECONDS);
        if was_still {
            self.step_each_frame(js_sys::Date::now());
        }
    }

    fn step_each_frame(self, last_frame_ms: f64) {
        request_animation_frame(move || {
            let keys = self.held.get_value();
            let now_ms = js_sys::Date::now();
            let seconds = ((now_ms - last_frame_ms) / 1e3).min(MAX_FRAME_SECONDS);
            for key in &keys {
                self.step(key, seconds);
            }
            if !keys.is_empty() {
                self.step_each_frame(now_ms);
            }
        });
    }

    fn step(self, key: &str, seconds: f64) {
        let anchor = self.mouse.anchor();
        self.axis.steer(|viewport| match key {
            "KeyW" => viewport.zoomed((-ZOOM_RATE * seconds).exp(), anchor),
            "KeyS" => viewport.zoomed((ZOOM_RATE * seconds).exp(), anchor),
            "KeyA" => viewport.panned(-seconds),
            _ => viewport.panned(seconds),
        });
    }
}
