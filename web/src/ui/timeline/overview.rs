//! The whole trace in small, with a window that shows what is in sight and can be dragged.

use std::sync::Arc;

use leptos::{html, prelude::*};
use tracewell_view::timeline::{Camera, Pixels, Strip, Viewport};
use web_sys::PointerEvent;

use super::{extent, share_at};
use crate::protocol::requests::DrawOverview;
use crate::ui::dom;
use crate::ui::state::{Appearance, Axis, Drawing, OpenTrace};

/// A press that moves less than this share of the width is a click.
const CLICK_SLACK: f64 = 0.003;

/// What a drag does. `from` is where it began, as a share of the width.
#[derive(Clone, Copy)]
enum Grip {
    /// It moves the window, which showed `viewport` when it began.
    Window { viewport: Viewport, from: f64 },
    /// It draws a new window.
    Edge { from: f64 },
}

pub fn overview(
    trace: OpenTrace,
    drawing: Drawing,
    axis: Axis,
    appearance: Appearance,
) -> impl IntoView {
    let node = NodeRef::<html::Div>::new();
    let canvas = NodeRef::<html::Canvas>::new();
    let size = dom::size_of(node);
    let whole = Viewport::of(axis.bounds());
    // The strips, and how many columns they were made for.
    let strips = RwSignal::new((Arc::<Vec<Strip>>::default(), 0));
    Effect::new(move || {
        drawing.track_invalidation();
        let size = size.get();
        if size.width_px <= 0.0 || !drawing.is_drawn() {
            return;
        }
        let camera = Camera {
            viewport: whole,
            width_px: size.width_px,
            height_px: size.height_px,
            columns: size.columns(),
            ..Camera::default()
        };
        trace.ask(DrawOverview(camera), move |made| {
            strips.try_set((Arc::new(made), size.columns()));
        });
    });
    dom::effect(move || {
        let mut pixels = Pixels::default();
        let size = size.get();
        let (strips, columns) = strips.get();
        pixels.reset(size.in_device_pixels(), size.scale, appearance.theme(), &[]);
        pixels.map(whole, columns, whole);
        for strip in strips.iter() {
            pixels.draw(strip, 0.0);
        }
        dom::put_pixels(&dom::context_of(&canvas.get()?, size)?, &pixels, size)
    });

    let grip = StoredValue::new(None);
    let press = move |event: PointerEvent| {
        dom::capture(&event);
        let from = share_at(node, &event);
        let viewport = untrack(|| axis.viewport());
        let is_on_window = viewport != whole && viewport.span().contains(whole.time_at(from));
        grip.set_value(Some(if is_on_window {
            Grip::Window { viewport, from }
        } else {
            Grip::Edge { from }
        }));
    };
    let follow = move |event: PointerEvent| {
        let share = share_at(node, &event);
        match grip.get_value() {
            Some(Grip::Window { viewport, from }) => {
                let screenfuls = (share - from) * whole.duration_ns() / viewport.duration_ns();
                axis.steer(|_| viewport.panned(screenfuls));
            }
            Some(Grip::Edge { from }) if (share - from).abs() > CLICK_SLACK => {
                axis.steer(|_| Viewport::of(whole.span_between(from, share)));
            }
            _ => {}
        }
    };
    let release = move |event: PointerEvent| {
        let share = share_at(node, &event);
        if let Some(Grip::Edge { from }) = grip.get_value()
            && (share - from).abs() <= CLICK_SLACK
        {
            axis.steer(|viewport| viewport.centred_on(whole.time_at(share)));
        }
        grip.set_value(None);
    };
    let window = Memo::new(move |_| extent(whole, axis.viewport().span()));
    view! {
        <div
            class="overview"
            title="The whole trace. Drag to choose what to look at"
            node_ref=node
            on:pointerdown=press
            on:pointermove=follow
            on:pointerup=release
        >
            <canvas aria-hidden="true" node_ref=canvas />
            <div class="window" style:left=move || window.get().left style:width=move || window.get().width />
        </div>
    }
}
