//! The ruler above the tracks, with the selected range and the markers on it, and the choice of a clock beside it.

use leptos::{html, prelude::*};
use tracewell::time::{Span, format_duration};
use tracewell_view::timeline::Ruler;
use web_sys::{PointerEvent, WheelEvent};

use super::{Extent, extent, gestures, share_at};
use crate::protocol::Range;
use crate::ui::dom;
use crate::ui::state::{Axis, Marker, Markers, Selection, TimeBase};
use crate::ui::widgets::{picker, ticks};

pub fn clock_picker(axis: Axis) -> impl IntoView {
    let mut bases = vec![
        (TimeBase::Start, "From start"),
        (TimeBase::Trace, "Trace clock"),
    ];
    if axis.has_wall_clock() {
        bases.push((TimeBase::Wall, "UTC"));
    }
    let chosen = Signal::derive(move || axis.time_base());
    // The ticks' labels are relative to this time.
    let base = Memo::new(move |_| {
        Ruler::new(axis.viewport(), 0.0, axis.clock())
            .base
            .map(|base| base + " +")
    });
    view! {
        <div class="clock">
            {picker("Show time as", bases, chosen, move |base| axis.set_time_base(base))}
            <span class="base" title=base>{base}</span>
        </div>
    }
}

pub fn ruler(axis: Axis, selection: Selection, markers: Markers) -> impl IntoView {
    let node = NodeRef::<html::Div>::new();
    let size = dom::size_of(node);
    let ticks = move || ticks(axis.viewport(), size.get().width_px, axis.clock());
    let measure = move || {
        let span = selection.drawn_range()?.span;
        let Extent { left, width } = extent(axis.viewport(), span);
        let length = format_duration(span.duration_ns());
        Some(
            view! { <div class="measure" style:left=left style:width=width><span>{length}</span></div> },
        )
    };
    let notes = move || {
        let note = |(index, marker)| note(axis, markers, index, marker);
        markers
            .all()
            .into_iter()
            .enumerate()
            .map(note)
            .collect_view()
    };

    let pressed_at_ns = StoredValue::new(None);
    let press = move |event: PointerEvent| {
        dom::capture(&event);
        pressed_at_ns.set_value(Some(axis.time_at(share_at(node, &event))));
    };
    let follow = move |event: PointerEvent| {
        if let Some(start_ns) = pressed_at_ns.get_value() {
            let end_ns = axis.time_at(share_at(node, &event));
            selection.drag(Range::between(start_ns, end_ns, Vec::new()));
        }
    };
    let release = move |_| {
        let is_click = pressed_at_ns.get_value().is_some() && !untrack(|| selection.is_dragging());
        if is_click {
            selection.set_range(None);
        }
        pressed_at_ns.set_value(None);
        selection.finish_drag();
    };
    let wheel = move |event: WheelEvent| {
        if let Some(element) = node.get_untracked() {
            gestures::on_wheel(axis, &event, &element, true);
        }
    };
    view! {
        <div
            class="ruler"
            title="Drag to select a range"
            node_ref=node
            on:pointerdown=press
            on:pointermove=follow
            on:pointerup=release
            on:wheel=wheel
        >
            {ticks}
            {measure}
            {notes}
        </div>
    }
}

fn note(axis: Axis, markers: Markers, index: usize, marker: Marker) -> impl IntoView {
    let Marker { ts_ns, note } = marker;
    view! {
        <input
            class="marker"
            aria-label="Marker's note; empty it to remove the marker"
            size=note.chars().count().max(4)
            value=note
            style:left=move || extent(axis.viewport(), Span::new(ts_ns, ts_ns)).left
            hidden=move || !axis.viewport().span().contains(ts_ns)
            on:pointerdown=|event| event.stop_propagation()
            on:change=move |event| markers.set_note(index, event_target_value(&event))
        />
    }
}
