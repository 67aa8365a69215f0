//! The column of titles beside the bands, and the controls above it.

use leptos::prelude::*;
use tracewell::timeline::{Arrangement, Band, Order};

use crate::ui::dom::{icon, icons, px};
use crate::ui::state::App;
use crate::ui::widgets::{icon_button, picker};

pub const FILTER_ID: &str = "track-filter";

pub fn controls(app: App) -> impl IntoView {
    let orders = vec![(Order::Busiest, "Busiest"), (Order::Start, "By start"), (Order::Name, "By name")];
    let order = Signal::derive(move || app.arrangement.with(|arrangement| arrangement.order));
    view! {
        <div class="track-controls">
            <input
                id=FILTER_ID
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
        let bands = Memo::new(move |_| of_layer());
        view! { <For each=move || bands.get() key=|band| band.id children=move |band| title(app, band, bands) /> }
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
    let Band { id, title, note, cmdline, key, level, ink, .. } = first.clone();
    let now = Memo::new(move |_| {
        bands.with(|bands| {
            bands.iter().find(|band| band.id == id).map(|band| (band.place, band.is_folded)).unwrap_or_default()
        })
    });
    let arrange = move |change: &dyn Fn(&mut Arrangement)| app.arrangement.update(change);
    let fold = move |_| {
        let is_folded = now.get_untracked().1;
        arrange(&|arrangement| arrangement.folded.extend(is_folded.map(|is_folded| (id, !is_folded))));
    };
    let key = StoredValue::new(key);
    let position =
        move |arrangement: &Arrangement| arrangement.pinned.iter().position(|pinned| *pinned == key.get_value());
    let pin = move || {
        arrange(&|arrangement| match position(arrangement) {
            Some(index) => drop(arrangement.pinned.remove(index)),
            None => arrangement.pinned.push(key.get_value()),
        });
    };
    let raise = move || {
        arrange(&|arrangement| {
            _ = position(arrangement).map(|index| arrangement.pinned.swap(index, index.saturating_sub(1)))
        });
    };
    let resize =
        move || arrange(&|arrangement| _ = arrangement.enlarged.remove(&id) || arrangement.enlarged.insert(id));
    let hide = move || arrange(&|arrangement| _ = arrangement.hidden.insert(id));
    let is_pinned = first.place.is_pinned;
    let hint = format!("{title} {note}\n{cmdline}");
    view! {
        <div
            class="title"
            class:root=level == 0
            style:top=move || px(now.get().0.top_px)
            style:height=move || px(now.get().0.height_px)
        >
            <button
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
                <span class="command">{tracewell::grid::command_gist(&cmdline)}</span>
            </button>
            <span class="tools">
                {icon_button(format!("{} {title}", if is_pinned { "Unpin" } else { "Pin" }), icons::PIN, pin)}
                {icon_button(format!("Resize {title}"), icons::EXPAND, resize)}
                {if is_pinned {
                    icon_button(format!("Move {title} up"), icons::UP, raise)
                } else {
                    icon_button(format!("Hide {title}"), icons::HIDE, hide)
                }}
            </span>
        </div>
    }
}
