//! Above the tracks: the whole trace in small, and the ruler.

use std::sync::Arc;

use leptos::{html, prelude::*};
use tracewell::time::{Span, format_duration};
use tracewell_view::timeline::{Camera, Pixels, Ruler, Strip, Viewport};
use web_sys::PointerEvent;

use super::{extent, gestures};
use crate::protocol::{Range, Request};
use crate::ui::dom;
use crate::ui::state::{App, TimeBase};
use crate::ui::widgets::{picker, ticks};

fn share_at(node: NodeRef<html::Div>, event: &PointerEvent) -> f64 {
    node.get_untracked().map_or(0.0, |element| {
        dom::place_on(&element, event).0.clamp(0.0, 1.0)
    })
}

#[derive(Clone, Copy)]
enum Grip {
    /// The window, as it was when it was taken at this place.
    Window(Viewport, f64),
    /// One edge of a new window is here.
    Edge(f64),
}

pub fn overview(app: App) -> impl IntoView {
    let node = NodeRef::<html::Div>::new();
    let canvas = NodeRef::<html::Canvas>::new();
    let size = dom::size_of(node);
    let whole = Viewport::of(untrack(|| app.bounds()));
    let strips = RwSignal::new((0, Arc::<Vec<Strip>>::default()));
    dom::effect(move || {
        app.found.track();
        // The tracks come first.
        let size = Some(size.get()).filter(|size| size.width_px > 0.0 && app.is_drawn.get())?;
        let width_px = size.width_px;
        let height_px = size.height_px;
        let columns = size.in_device_pixels().0 as u16;
        let camera = Camera {
            viewport: whole,
            width_px,
            height_px,
            columns,
            ..Camera::default()
        };
        app.ask(Request::Overview(camera), move |made: Vec<Strip>| {
            _ = strips.try_set((columns, Arc::new(made)))
        });
        Some(())
    });
    dom::effect(move || {
        let mut pixels = Pixels::default();
        let size = size.get();
        let (columns, strips) = strips.get();
        pixels.reset(size.in_device_pixels(), size.scale, app.theme.get(), &[]);
        pixels.map(whole, columns, whole);
        for strip in strips.iter() {
            pixels.draw(strip, 0.0);
        }
        dom::put_pixels(&dom::context_of(&canvas.get()?, size)?, &pixels, size)
    });

    let grip = StoredValue::new(None);
    let press = move |event: PointerEvent| {
        dom::capture(&event);
        let share = share_at(node, &event);
        let viewport = app.viewport.get_untracked();
        let is_on_window = viewport != whole && viewport.span().contains(whole.time_at(share));
        grip.set_value(Some(if is_on_window {
            Grip::Window(viewport, share)
        } else {
            Grip::Edge(share)
        }));
    };
    let follow = move |event: PointerEvent| {
        let share = share_at(node, &event);
        match grip.get_value() {
            Some(Grip::Window(viewport, from)) => {
                app.steer(|_| {
                    viewport.panned((share - from) * whole.duration_ns() / viewport.duration_ns())
                });
            }
            Some(Grip::Edge(from)) if (share - from).abs() > 0.003 => {
                app.steer(|_| Viewport::of(whole.span_between(from, share)))
            }
            _ => {}
        }
    };
    let release = move |event: PointerEvent| {
        let share = share_at(node, &event);
        if matches!(grip.get_value(), Some(Grip::Edge(from)) if (share - from).abs() <= 0.003) {
            app.steer(|viewport| viewport.centred_on(whole.time_at(share)));
        }
        grip.set_value(None);
    };
    let window = Memo::new(move |_| extent(whole, app.viewport.get().span()));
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
            <div class="window" style:left=move || window.get().0 style:width=move || window.get().1 />
        </div>
    }
}

pub fn clock_picker(app: App) -> impl IntoView {
    let mut bases = vec![
        (TimeBase::Start, "From start"),
        (TimeBase::Trace, "Trace clock"),
    ];
    if app.summary.with_untracked(|summary| {
        summary
            .as_ref()
            .is_some_and(|summary| summary.wall_offset_ns.is_some())
    }) {
        bases.push((TimeBase::Wall, "UTC"));
    }
    let base = Memo::new(move |_| {
        Ruler::new(app.viewport.get(), 0.0, app.clock.get())
            .base
            .map(|base| base + " +")
    });
    view! {
        <div class="clock">
            {picker("Show time as", bases, app.time_base.into(), move |base| app.time_base.set(base))}
            <span class="base" title=base>{base}</span>
        </div>
    }
}

pub fn ruler(app: App) -> impl IntoView {
    let node = NodeRef::<html::Div>::new();
    let size = dom::size_of(node);
    let ticks = move || ticks(app.viewport.get(), size.get().width_px, app.clock.get());
    let measure = move || {
        let span = app.dragged.get().or(app.range.get())?.span;
        let (left, width) = extent(app.viewport.get(), span);
        let length = format_duration(span.duration_ns());
        Some(
            view! { <div class="measure" style:left=left style:width=width><span>{length}</span></div> },
        )
    };
    let marker = move |(index, (ts_ns, note)): (usize, (i64, String))| {
        let rename = move |event| {
            let note = event_target_value(&event);
            app.markers.update(|markers| {
                if note.is_empty() {
                    _ = markers.remove(index)
                } else {
                    markers[index].1 = note
                }
            });
        };
        view! {
            <input
                class="marker"
                aria-label="Marker's note; empty it to remove the marker"
                size=note.chars().count().max(4)
                value=note
                style:left=move || extent(app.viewport.get(), Span::new(ts_ns, ts_ns)).0
                hidden=move || !app.viewport.get().span().contains(ts_ns)
                on:pointerdown=|event| event.stop_propagation()
                on:change=rename
            />
        }
    };

    let start_ns = StoredValue::new(None);
    let press = move |event: PointerEvent| {
        dom::capture(&event);
        start_ns.set_value(Some(app.time_at(share_at(node, &event))));
    };
    let follow = move |event: PointerEvent| {
        if let Some(start_ns) = start_ns.get_value() {
            app.dragged.set(Some(Range::between(
                start_ns,
                app.time_at(share_at(node, &event)),
                Vec::new(),
            )));
        }
    };
    let release = move |_| {
        if start_ns.get_value().is_some() && app.dragged.with_untracked(Option::is_none) {
            app.range.set(None);
        }
        start_ns.set_value(None);
        app.finish_range();
    };
    view! {
        <div
            class="ruler"
            title="Drag to select a range"
            node_ref=node
            on:pointerdown=press
            on:pointermove=follow
            on:pointerup=release
            on:wheel=move |event| _ = node.get_untracked().inspect(|element| gestures::on_wheel(app, &event, element, true))
        >
            {ticks}
            {measure}
            {move || app.markers.get().into_iter().enumerate().map(marker).collect_view()}
        </div>
    }
}
