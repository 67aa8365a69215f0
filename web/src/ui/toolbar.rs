//! The bar at the top of the page.

use leptos::prelude::*;
use tracewell::time::format_duration;
use tracewell_view::timeline::Colouring;

use super::dom::{icon, icons};
use super::opening::Purpose;
use super::state::App;
use super::widgets::{icon_button, menu};
use super::{actions, dialogs, intake, kept, panel, saving, search};

pub fn toolbar(app: App) -> impl IntoView {
    let is_open = Memo::new(move |_| app.summary.with(Option::is_some));
    let has_timeline = Memo::new(move |_| {
        app.summary.with(|summary| {
            summary
                .as_ref()
                .is_some_and(|summary| summary.span.is_some())
        })
    });
    let about = move || {
        let summary = app.summary.get()?;
        let warnings = match summary.warnings.len() {
            0 => None,
            1 => Some("1 warning".to_owned()),
            count => Some(format!("{count} warnings")),
        };
        let caution = |text| view! { <button class="caution" on:click=move |_| app.tab.set(panel::FILES_TAB.to_owned())>{text}</button> };
        Some(view! {
            <span class="file-name">{app.title}</span>
            <span class="muted">{summary.span.map(|span| format_duration(span.duration_ns()))}</span>
            {summary.losses.clone().map(caution)}
            {warnings.map(caution)}
            {super::compare::offer(app)}
        })
    };
    let drag_mode = move |selects: bool, text: &'static str, hint: &'static str| {
        let is_on = move || (app.drag_selects.get() == selects).to_string();
        view! { <button title=hint aria-pressed=is_on on:click=move |_| actions::set_drag_selects(app, selects)>{text}</button> }
    };
    let tools = move || {
        view! {
            {search::search_box(app)}
            <span class="segments" role="group" aria-label="What dragging does">
                {drag_mode(false, "Pan", "Dragging pans; with Shift it selects")}
                {drag_mode(true, "Select", "Dragging selects a range; with Shift it pans")}
            </span>
            {view_menu(app)}
        }
    };
    view! {
        <header class="toolbar">
            <h1>{icon(icons::LOGO)}"Tracewell"</h1>
            <span class="about">{about}</span>
            {move || has_timeline.get().then(tools)}
            {move || is_open.get().then(|| view! { {open_menu(app)} {export_menu(app, has_timeline)} })}
            {icon_button("Switch between light and dark", icons::THEME, move || actions::switch_theme(app))}
            <button class="quiet" title="Keys and gestures" aria-label="Keys and gestures" on:click=|_| dialogs::show(dialogs::HELP_ID)>
                "?"
            </button>
        </header>
    }
}

/// A click on it closes its menu.
fn item(
    menu_id: &'static str,
    text: &'static str,
    hint: &'static str,
    act: impl Fn() + 'static,
) -> AnyView {
    view! { <button popovertarget=menu_id on:click=move |_| act()>{text}<span class="muted">{hint}</span></button> }
        .into_any()
}

fn open_menu(app: App) -> AnyView {
    let items = [
        ("Open files…", "pick-files", Purpose::Replace),
        ("Open a folder…", "pick-folder", Purpose::Replace),
        ("Add files to this trace…", "pick-files", Purpose::Add),
        ("Add a folder to this trace…", "pick-folder", Purpose::Add),
        ("Compare with…", "pick-files", Purpose::Compare),
    ];
    let items = items.map(|(text, input, purpose)| {
        item("open-menu", text, "", move || {
            intake::pick(app, input, purpose)
        })
    });
    let kept = app.kept.has_list().then(|| {
        let show = move || request_animation_frame(move || kept::show_dialog(app));
        view! { <hr /> {item("open-menu", "Kept in this browser…", "", show)} }
    });
    menu("open-menu", "Open", view! { {items} {kept} }.into_any())
}

fn view_menu(app: App) -> AnyView {
    let colouring = move |(colouring, name): (Colouring, &'static str)| {
        let is_chosen = move || app.colouring.get() == colouring;
        let choose = move |_| app.colouring.set(colouring);
        view! { <label><input type="radio" name="colouring" prop:checked=is_chosen on:change=choose />"Colour by "{name}</label> }
    };
    let content = view! {
        {Colouring::ALL.map(colouring)}
        <hr />
        {item("view-menu", "Reset the order and heights of tracks", "", move || actions::reset_tracks(app))}
        {item("view-menu", "All commands…", "Ctrl+K", || request_animation_frame(|| dialogs::show(dialogs::PALETTE_ID)))}
    };
    menu("view-menu", "View", content.into_any())
}

fn export_menu(app: App, has_timeline: Memo<bool>) -> AnyView {
    let formats = saving::formats().map(|format| {
        item("export-menu", format.about, format.extension, move || {
            saving::export(app, format)
        })
    });
    let mask = move |event| app.masks_credentials.set(event_target_checked(&event));
    let content = view! {
        <p class="muted">"This view"</p>
        {item("export-menu", "Report, with the whole trace", ".html", move || saving::report(app))}
        <label class="option"><input type="checkbox" prop:checked=app.masks_credentials on:change=mask />"Mask credentials in it"</label>
        {move || has_timeline.get().then(|| item("export-menu", "Picture of the tracks", ".png", move || _ = saving::picture(app)))}
        <hr />
        <p class="muted">{move || if app.range.with(Option::is_some) { "The selected time, all tracks" } else { "The whole trace" }}</p>
        {formats.collect_view()}
    };
    menu("export-menu", "Export", content.into_any())
}
