//! The ways in which files reach the page: its address, the picker, a drop, a paste, and another page.

use js_sys::{Array, Promise, Reflect};
use leptos::{prelude::*, task::spawn_local};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    Blob, ClipboardEvent, DataTransfer, DragEvent, File, FileList, FileSystemDirectoryEntry,
    FileSystemEntry, FileSystemFileEntry, HtmlInputElement, MessageEvent,
};

use super::dom::{by_id, listen};
use super::opening::{Picked, Purpose};
use super::state::App;
use crate::protocol::describe;
use tracewell::sorting::Sorting;

/// The traces that the page's address or its own markup names: any that they are compared with, and then themselves.
pub fn named_by_page(app: App) -> [Vec<Picked>; 2] {
    let query = window().location().search().unwrap_or_default();
    let values = |key: &str| -> Vec<String> {
        let pairs = form_urlencoded::parse(query.trim_start_matches('?').as_bytes());
        pairs
            .filter(|(name, _)| name == key)
            .map(|(_, value)| value.into_owned())
            .collect()
    };
    let named = |key: &str, tag: &str, names: Vec<String>, embedded: Vec<File>| {
        let mut urls = values(key);
        if values("url").is_empty()
            && let Ok(tags) = document().query_selector_all(&format!("meta[name=tracewell-{tag}]"))
        {
            let content = |index| {
                tags.item(index)?
                    .unchecked_into::<web_sys::Element>()
                    .get_attribute("content")
            };
            urls.extend((0..tags.length()).filter_map(content));
        }
        let hosted = urls
            .iter()
            .enumerate()
            .map(|(index, url)| Picked::hosted(url, names.get(index).cloned()));
        hosted.chain(embedded.into_iter().map(picked)).collect()
    };
    [
        named("before", "before", Vec::new(), app.host.embedded_before()),
        named("url", "trace", values("name"), app.host.embedded()),
    ]
}

fn picked(file: File) -> Picked {
    let path = Reflect::get(&file, &"webkitRelativePath".into())
        .ok()
        .and_then(|path| path.as_string());
    Picked::local(
        path.filter(|path| !path.is_empty())
            .unwrap_or_else(|| file.name()),
        file.into(),
    )
}

fn listed(files: Option<FileList>) -> Vec<Picked> {
    files
        .iter()
        .flat_map(|files| (0..files.length()).filter_map(|index| files.item(index)))
        .map(picked)
        .collect()
}

pub fn pick(app: App, input_id: &str, purpose: Purpose) {
    app.picking_for.set(purpose);
    if let Some(input) = &by_id(input_id) {
        input.click();
    }
}

pub fn inputs(app: App) -> impl IntoView {
    let take = move |event: web_sys::Event| {
        let input: HtmlInputElement = event_target(&event);
        app.open(listed(input.files()), app.picking_for.get_untracked());
        app.picking_for.set(Purpose::Replace);
        // Or picking the same file again would be no change.
        input.set_value("");
    };
    let folder = NodeRef::<leptos::html::Input>::new();
    folder.on_load(|input| input.set_webkitdirectory(true));
    view! {
        <input id="pick-files" type="file" multiple hidden on:change=take />
        <input id="pick-folder" type="file" hidden node_ref=folder on:change=take />
    }
}

/// Listens for drops and pastes, and shows where to drop while files hover over the page.
pub fn drop_zones(app: App) -> impl IntoView {
    let hovered = RwSignal::new(None);
    let purpose_at = move |event: &DragEvent| {
        if document()
            .body()
            .is_some_and(|body| event.client_y() > body.client_height() * 3 / 4)
        {
            return Purpose::Compare;
        }
        let width_px = document().body().map_or(0, |body| body.client_width());
        let adds =
            app.summary.with_untracked(Option::is_some) && event.client_x() > width_px * 2 / 3;
        if adds { Purpose::Add } else { Purpose::Replace }
    };
    listen(&window(), "dragover", move |event: &DragEvent| {
        if event
            .data_transfer()
            .is_some_and(|data| data.types().includes(&"Files".into(), 0))
        {
            event.prevent_default();
            hovered.set(Some(purpose_at(event)));
        }
    });
    listen(&window(), "dragleave", move |event: &DragEvent| {
        if event.related_target().is_none() {
            hovered.set(None);
        }
    });
    listen(&window(), "drop", move |event: &DragEvent| {
        event.prevent_default();
        hovered.set(None);
        if let Some(data) = &event.data_transfer() {
            receive(app, data, purpose_at(event));
        }
    });
    listen(&window(), "paste", move |event: &ClipboardEvent| {
        let Some(data) = event.clipboard_data() else {
            return;
        };
        let text = data.get_data("text/plain").unwrap_or_default();
        if data.files().is_some_and(|files| files.length() > 0) {
            receive(app, &data, Purpose::Replace);
        } else if !super::actions::is_typing(event)
            && !text.trim().is_empty()
            && let Ok(blob) = Blob::new_with_str_sequence(&Array::of1(&text.into()))
        {
            app.open(
                vec![Picked::local("pasted text".to_owned(), blob)],
                Purpose::Replace,
            );
        }
    });
    let zone = move |purpose, text| view! { <div class:compare=purpose == Purpose::Compare class:active=move || hovered.get() == Some(purpose)>{text}</div> };
    view! {
        <div class="drop-zones" hidden=move || hovered.get().is_none()>
            {zone(Purpose::Replace, "Drop to open")}
            {move || app.summary.with(Option::is_some).then(|| zone(Purpose::Add, "Drop to add to this trace"))}
            {move || zone(Purpose::Compare, if app.summary.with(Option::is_some) { "Drop to compare with this run" } else { "Drop two runs to compare them" })}
        </div>
    }
}

fn receive(app: App, data: &DataTransfer, purpose: Purpose) {
    // The items are readable only while the event lasts.
    let items = data.items();
    let mut files = Vec::new();
    let mut folders = Vec::new();
    for item in (0..items.length()).filter_map(|index| items.get(index)) {
        match item
            .webkit_get_as_entry()
            .ok()
            .flatten()
            .filter(FileSystemEntry::is_directory)
        {
            Some(folder) => folders.push(folder),
            None => files.extend(item.get_as_file().ok().flatten().map(picked)),
        }
    }
    spawn_local(async move {
        for folder in folders {
            let name = folder.name();
            if let Err(error) = walk(folder, &mut files).await {
                return app.fail(format!(
                    "{name}: could not read the folder: {}",
                    describe(&error)
                ));
            }
        }
        app.open(files, purpose);
    });
}

async fn walk(folder: FileSystemEntry, files: &mut Vec<Picked>) -> Result<(), JsValue> {
    let known = files.len();
    let mut waiting = vec![folder];
    while let Some(entry) = waiting.pop() {
        if entry.is_file() {
            let file: &FileSystemFileEntry = entry.unchecked_ref();
            let blob =
                Promise::new(&mut |done, fail| file.file_with_callback_and_callback(&done, &fail));
            let name = entry.full_path().trim_start_matches('/').to_owned();
            files.push(Picked::local(
                name,
                JsFuture::from(blob).await?.unchecked_into(),
            ));
            continue;
        }
        let reader = entry
            .unchecked_ref::<FileSystemDirectoryEntry>()
            .create_reader();
        // Entries come in batches, until an empty one.
        loop {
            let batch = Promise::new(&mut |done, fail| {
                drop(reader.read_entries_with_callback_and_callback(&done, &fail))
            });
            let batch: Array = JsFuture::from(batch).await?.unchecked_into();
            if batch.length() == 0 {
                break;
            }
            waiting.extend(batch.iter().map(JsCast::unchecked_into));
        }
    }
    files[known..].order_by(|one, other| one.name.cmp(&other.name));
    if files.len() == known {
        Err("it holds no files".into())
    } else {
        Ok(())
    }
}

/// Takes `{tracewell: {name, data}}` from another page, and opens it only if the user agrees.
pub fn offers(app: App) -> impl IntoView {
    let offer = RwSignal::new(None::<(String, Picked)>);
    listen(&window(), "message", move |event: &MessageEvent| {
        let field =
            |object: &JsValue, key: &str| Reflect::get(object, &key.into()).unwrap_or_default();
        if event.data() == "tracewell-ping"
            && let Some(source) = event.source()
        {
            let _ = source
                .unchecked_ref::<web_sys::Window>()
                .post_message(&"tracewell-ready".into(), "*");
        }
        let trace = field(&event.data(), "tracewell");
        if let Some(name) = field(&trace, "name").as_string()
            && let Ok(blob) = Blob::new_with_blob_sequence(&Array::of1(&field(&trace, "data")))
        {
            offer.set(Some((event.origin(), Picked::local(name, blob))));
        }
    });
    move || {
        let (origin, file) = offer.get()?;
        let question = format!("{origin} offers the trace “{}”.", file.name);
        let accept = move |_| {
            app.open(vec![file.clone()], Purpose::Replace);
            offer.set(None);
        };
        Some(view! {
            <div class="banner" role="alertdialog" aria-label="Open a trace from another page?">
                <span>{question}</span>
                <button class="primary" on:click=accept>"Open it"</button>
                <button on:click=move |_| offer.set(None)>"Ignore"</button>
            </div>
        })
    }
}
