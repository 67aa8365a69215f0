//! Wheel, drag, pinch and held keys, turned into moves of the viewport and into selections.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use gloo_events::{EventListener, EventListenerOptions};
use leptos::{html, prelude::*};
use send_wrapper::SendWrapper;
use tracewell_view::timeline::{Camera, Probe};
use wasm_bindgen::JsCast;
use web_sys::{Element, Event, KeyboardEvent, PointerEvent, WheelEvent};

use crate::protocol::{Range, Request};
use crate::ui::dom::{self, listen};
use crate::ui::state::App;

/// A press that moves less than this is a click.
const CLICK_SLACK_PX: f64 = 4.0;

/// Where the pointer hovers: on the stage, as `dom::place_on` gives it, and on the page.
pub type Pointer = RwSignal<Option<((f64, f64), (i32, i32))>>;

/// Ctrl+wheel, which is also what a trackpad's pinch sends, zooms; a sideways wheel pans.
pub fn on_wheel(app: App, event: &WheelEvent, element: &Element, always_zooms: bool) {
    let unit_px = if event.delta_mode() == WheelEvent::DOM_DELTA_PIXEL {
        1.0
    } else {
        20.0
    };
    let across_px = event.delta_x() * unit_px;
    let down_px = event.delta_y() * unit_px;
    let is_sideways = across_px.abs() > down_px.abs() || event.shift_key();
    if event.ctrl_key() || event.meta_key() || (always_zooms && !is_sideways) {
        // A mouse's notch is about 100, a pinch's step about 5; both should feel right.
        let factor = (down_px.signum() * down_px.abs().ln_1p() * 0.03
            + down_px.clamp(-300.0, 300.0) * 0.002)
            .exp();
        app.steer(|viewport| viewport.zoomed(factor, dom::place_on(element, event).0));
    } else if is_sideways {
        let distance_px = if across_px == 0.0 { down_px } else { across_px };
        app.steer(|viewport| {
            viewport.panned(distance_px / f64::from(element.client_width().max(1)))
        });
    } else {
        return;
    }
    event.prevent_default();
}

struct Drag {
    start: (f64, f64),
    start_ns: i64,
    selects: bool,
    has_moved: bool,
}

struct Stage {
    app: App,
    element: Element,
    camera: Memo<Camera>,
    pointer: Pointer,
    /// Where each finger or button that is down was seen last.
    pressed: BTreeMap<i32, (f64, f64)>,
    drag: Option<Drag>,
}

pub fn attach(app: App, stage: NodeRef<html::Div>, camera: Memo<Camera>, pointer: Pointer) {
    dom::effect(move || {
        let element: Element = stage.get()?.into();
        let stage = Stage {
            app,
            element: element.clone(),
            camera,
            pointer,
            pressed: BTreeMap::new(),
            drag: None,
        };
        let stage = Rc::new(RefCell::new(stage));
        let names = [
            "wheel",
            "pointerdown",
            "pointermove",
            "pointerup",
            "pointercancel",
            "pointerleave",
            "dblclick",
        ];
        let listeners = SendWrapper::new(names.map(|name| {
            let stage = stage.clone();
            let handle = move |event: &Event| untrack(|| stage.borrow_mut().handle(name, event));
            EventListener::new_with_options(
                &element,
                name,
                EventListenerOptions::enable_prevent_default(),
                handle,
            )
        }));
        on_cleanup(move || drop(listeners));
        Some(())
    });
}

impl Stage {
    fn handle(&mut self, name: &str, event: &Event) {
        let place = dom::place_on(&self.element, event.unchecked_ref());
        match name {
            "wheel" => on_wheel(self.app, event.unchecked_ref(), &self.element, false),
            "pointerdown" => self.press(event.unchecked_ref(), place),
            "pointermove" => self.follow(event.unchecked_ref(), place),
            "pointerup" => self.release(event.unchecked_ref(), place),
            "dblclick" => self.app.zoom_to_selection(),
            "pointercancel" => {
                (self.drag, self.pressed) = Default::default();
                self.app.dragged.set(None);
            }
            _ => self.pointer.set(None),
        }
    }

    fn press(&mut self, event: &PointerEvent, place: (f64, f64)) {
        if event.button() > 1 {
            return;
        }
        dom::capture(event);
        self.pressed.insert(event.pointer_id(), place);
        let selects = event.button() == 0
            && self.pressed.len() == 1
            && event.shift_key() != self.app.drag_selects.get();
        let start_ns = self.app.viewport.get().time_at(place.0);
        self.drag = Some(Drag {
            start: place,
            start_ns,
            selects,
            has_moved: self.pressed.len() > 1,
        });
    }

    fn follow(&mut self, event: &PointerEvent, place: (f64, f64)) {
        let app = self.app;
        app.anchor.set(place.0.clamp(0.0, 1.0));
        let (Some(drag), Some(last)) = (
            &mut self.drag,
            self.pressed.get(&event.pointer_id()).copied(),
        ) else {
            return self
                .pointer
                .set(Some((place, (event.client_x(), event.client_y()))));
        };
        let across_px = (place.0 - drag.start.0) * f64::from(self.element.client_width());
        drag.has_moved |= across_px.hypot(place.1 - drag.start.1) > CLICK_SLACK_PX;
        if !drag.has_moved {
            return;
        }
        self.pointer.set(None);
        self.pressed.insert(event.pointer_id(), place);
        if let Some((_, still)) = self
            .pressed
            .iter()
            .find(|&(&id, _)| id != event.pointer_id())
        {
            let factor = (last.0 - still.0).abs().max(0.01) / (place.0 - still.0).abs().max(0.01);
            app.steer(|viewport| viewport.zoomed(factor, still.0));
        } else if drag.selects {
            let from_px = drag.start.1.min(place.1);
            let to_px = drag.start.1.max(place.1);
            let scene = app.scene.get();
            let scroll_px = app.scroll_px.get();
            let visible_from = |is_pinned| {
                if is_pinned {
                    from_px
                } else {
                    from_px.max(scene.pinned_px.into())
                }
            };
            let touched = scene.bands.iter().map(|(band, _)| band).filter(|band| {
                visible_from(band.place.is_pinned) <= to_px
                    && band
                        .place
                        .touches(scroll_px, visible_from(band.place.is_pinned), to_px)
            });
            let bands = touched
                .map(|band| (band.id, band.is_folded == Some(true)))
                .collect();
            app.dragged.set(Some(Range::between(
                drag.start_ns,
                app.time_at(place.0),
                bands,
            )));
        } else {
            app.steer(|viewport| viewport.panned(last.0 - place.0));
            app.scroll_to(app.scroll_px.get() + last.1 - place.1);
        }
    }

    fn release(&mut self, event: &PointerEvent, (share, y_px): (f64, f64)) {
        let app = self.app;
        self.pressed.remove(&event.pointer_id());
        match self.drag.take_if(|_| self.pressed.is_empty()) {
            Some(drag) if !drag.has_moved => {
                let request = Request::Pick(self.camera.get(), share, y_px);
                app.target.set(None);
                app.ask(request, move |probe: Option<Probe>| {
                    match probe.as_ref().and_then(|probe| probe.stands_for) {
                        Some(target) => app.go_to(target),
                        None => app.selected.set(probe.map(|probe| probe.row)),
                    }
                });
            }
            _ => app.finish_range(),
        }
    }
}

/// W and S zoom, and A and D pan, for as long as they are held. They go by their place on the keyboard.
pub fn steer_by_keys(app: App) {
    let held = StoredValue::new(BTreeSet::new());
    listen(&window(), "keydown", move |event: &KeyboardEvent| {
        let is_plain = !(event.ctrl_key()
            || event.meta_key()
            || event.alt_key()
            || crate::ui::actions::is_typing(event));
        if is_plain
            && !event.repeat()
            && ["KeyW", "KeyA", "KeyS", "KeyD"].contains(&event.code().as_str())
        {
            let was_still = held.with_value(BTreeSet::is_empty);
            held.update_value(|held| _ = held.insert(event.code()));
            // Even the shortest tap moves.
            step(app, &event.code(), 0.06);
            if was_still {
                keep_steering(app, held, js_sys::Date::now());
            }
        }
    });
    listen(&window(), "keyup", move |event: &KeyboardEvent| {
        held.update_value(|held| _ = held.remove(&event.code()))
    });
    listen(&window(), "blur", move |_: &Event| {
        held.update_value(BTreeSet::clear)
    });
}

fn keep_steering(app: App, held: StoredValue<BTreeSet<String>>, last_ms: f64) {
    request_animation_frame(move || {
        let keys = held.get_value();
        let now_ms = js_sys::Date::now();
        for key in keys.iter() {
            step(app, key, ((now_ms - last_ms) / 1e3).min(0.1));
        }
        if !keys.is_empty() {
            keep_steering(app, held, now_ms);
        }
    });
}

fn step(app: App, key: &str, seconds: f64) {
    let anchor = app.anchor.get_untracked();
    app.steer(|viewport| match key {
        "KeyW" => viewport.zoomed((-4.0 * seconds).exp(), anchor),
        "KeyS" => viewport.zoomed((4.0 * seconds).exp(), anchor),
        "KeyA" => viewport.panned(-seconds),
        _ => viewport.panned(seconds),
    });
}
