//! The column of titles beside the bands, and the controls above it.

use leptos::prelude::*;
use tracewell_view::timeline::{Arrangement, Band, Order};

use super::arranging::{Handle, element_id};
use crate::ui::dom::{self, icon, icons, px};
use crate::ui::state::App;
use crate::ui::widgets::{icon_button, picker};

pub const FILTER_ID: &str = "track-filter";

pub fn controls(app: App) -> impl IntoView {
    let orders = vec![
        (Order::Busiest, "Busiest"),
        (Order::Start, "By start"),
        (Order::Name, "By name"),
    ];
    let order = Signal::derive(move || app.arrangement.with(|arrangement| arrangement.order));
    view! {
        <div class="track-controls">
            <input
                id=app.id(FILTER_ID)
                type="search"
                placeholder="Filter tracks"
                aria-label="Filter tracks"
                prop:value=move || app.arrangement.with(|arrangement| arrangement.filter.clone())
                on:input=move |event| app.arrangement.update(|arrangement| arrangement.filter = event_target_value(&event))
            />
            {picker("Order of processes", orders, order, move |order| app.arrangement.update(|now| now.order = order))}
            {icon_button("Collapse all tracks", icons::COLLAPSE, move || app.fold_all(true))}
            {icon_button("Expand all tracks", icons::EXPAND, move || app.fold_all(false))}
        </div>
    }
}

pub fn toggle_pin(arrangement: &mut Arrangement, key: &str) {
    if arrangement
        .pinned
        .extract_if(.., |pinned| pinned == key)
        .count()
        == 0
    {
        arrangement.pinned.push(key.to_owned());
    }
}

/// A title that moves among the others leaves the document for a moment, and would lose the keyboard's focus.
fn keep_focus() {
    if let Some(focused) = document()
        .active_element()
        .filter(|element| element.class_name() == "name")
    {
        request_animation_frame(move || {
            if document()
                .active_element()
                .is_none_or(|now| now.tag_name() == "BODY")
            {
                dom::focus(&focused.id());
            }
        });
    }
}

pub fn titles(app: App) -> impl IntoView {
    let bands = move |pinned: bool| {
        let of_layer = move || {
            let scene = app.scene.get();
            scene
                .bands
                .iter()
                .map(|(band, _)| band.clone())
                .filter(|band| band.place.is_pinned == pinned)
                .collect::<Vec<_>>()
        };
        let bands = Memo::new(move |_| {
            keep_focus();
            of_layer()
        });
        view! { <For each=move || bands.get() key=|band| (band.id, band.key.clone()) children=move |band| title(app, band, bands) /> }
    };
    let hidden = Memo::new(move |_| app.arrangement.with(|arrangement| arrangement.hidden.len()));
    view! {
        <div class="titles">
            <div style:transform=move || format!("translateY({}px)", -app.scroll_px.get())>{bands(false)}</div>
            <div class="pinned" style:height=move || px(app.scene.with(|scene| scene.pinned_px))>{bands(true)}</div>
            <button
                class="unhide"
                hidden=move || hidden.get() == 0
                on:click=move |_| app.arrangement.update(|arrangement| arrangement.hidden.clear())
            >
                "Show " {hidden} " hidden"
            </button>
        </div>
    }
}

/// It stays the same element while its band moves and folds, so that it keeps the keyboard's focus.
fn title(app: App, first: Band, bands: Memo<Vec<Band>>) -> impl IntoView {
    let Band {
        id,
        title,
        note,
        cmdline,
        key,
        level,
        ink,
        ..
    } = first.clone();
    let now = Memo::new(move |_| {
        bands.with(|bands| {
            bands
                .iter()
                .find(|band| band.id == id)
                .map(|band| (band.place, band.is_folded))
                .unwrap_or_default()
        })
    });
    let arrange = move |change: &dyn Fn(&mut Arrangement)| app.arrangement.update(change);
    let fold = move |_| {
        let is_folded = now.get_untracked().1;
        arrange(&|arrangement| {
            arrangement
                .folded
                .extend(is_folded.map(|is_folded| (id, !is_folded)))
        });
    };
    let key = StoredValue::new(key);
    let pin = move || arrange(&|arrangement| toggle_pin(arrangement, &key.get_value()));
    let remove = move || {
        arrange(&|arrangement| {
            arrangement.queries.retain(|sql| *sql != key.get_value());
            // The ids of the other queries' bands go by their places.
            arrangement.heights.retain(|id, _| !id.is_of_query());
            arrangement.folded.retain(|id, _| !id.is_of_query());
        });
    };
    let handle = Handle::new(app, id, Signal::derive(move || now.get().0));
    let resize = move || {
        handle.resize(if handle.percent() == 100 {
            300.0
        } else {
            100.0
        })
    };
    let hide = move || arrange(&|arrangement| _ = arrangement.hidden.insert(id));
    let is_pinned = first.place.is_pinned;
    let hint = format!("{title} {note}\n{cmdline}");
    view! {
        <div
            class="title"
            class:root=level == 0
            style:top=move || px(now.get().0.top_px)
            style:height=move || px(now.get().0.height_px)
            class:dragged=move || handle.dragged_px.get().is_some()
            style:translate=move || format!("0 {}px", handle.dragged_px.get().unwrap_or(0))
            on:pointerdown=move |event| handle.press_title(&event)
            on:pointermove=move |event| handle.follow(&event)
            on:pointerup=move |event| handle.release(&event)
            on:pointercancel=move |_| handle.let_go()
            on:keydown=move |event| handle.on_key(&event)
        >
            <button
                id=app.id(&element_id(id, is_pinned))
                class="name"
                title=hint.trim().to_owned()
                style:padding-left=px(4 + 12 * u32::from(level))
                aria-expanded=move || now.get().1.map(|is_folded| (!is_folded).to_string())
                on:click=fold
            >
                {icon(icons::CHEVRON)}
                {ink.map(|ink| app.swatch(ink))}
                <span class="text">{title.clone()}</span>
                <span class="note">{note}</span>
                <span class="command">{tracewell::analysis::command_gist(&cmdline)}</span>
            </button>
            <span class="tools">
                {(!id.is_of_query()).then(|| icon_button(format!("{} {title}", if is_pinned { "Unpin" } else { "Pin" }), icons::PIN, pin))}
                {icon_button(format!("Resize {title}"), icons::EXPAND, resize)}
                {(!is_pinned).then(|| icon_button(format!("Hide {title}"), icons::HIDE, hide))}
                {id.is_of_query().then(|| icon_button("Remove this query's track", icons::CLOSE, remove))}
            </span>
            <span
                class="edge"
                on:pointerdown=move |event| handle.press_edge(&event)
                on:dblclick=move |_| handle.resize(100.0)
            />
        </div>
    }
}
