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
use super::opening::{Opener, Purpose};
use super::picked::Picked;
use super::state::{Messages, OpenTrace};
use crate::Host;
use crate::protocol::describe;
use tracewell::sorting::Sorting;

const FILES_INPUT_ID: &str = "pick-files";
const FOLDER_INPUT_ID: &str = "pick-folder";

/// The traces that the page's address or its own markup names.
pub struct Named {
    pub files: Vec<Picked>,
    /// The run to compare them with, if any.
    pub files_before: Vec<Picked>,
}

pub fn named_by_page(host: &Host) -> Named {
    let mut urls = query_values("url");
    let mut urls_before = query_values("before");
    // A trace in the address takes the place of those in the markup.
    if urls.is_empty() {
        urls = meta_values("tracewell-trace");
        urls_before.extend(meta_values("tracewell-before"));
    }
    let mut names = query_values("name").into_iter();
    let mut files: Vec<_> = urls
        .iter()
        .map(|url| Picked::hosted(url, names.next()))
        .collect();
    files.extend(host.embedded().into_iter().map(picked));
    let mut files_before: Vec<_> = urls_before
        .iter()
        .map(|url| Picked::hosted(url, None))
        .collect();
    files_before.extend(host.embedded_before().into_iter().map(picked));
    Named {
        files,
        files_before,
    }
}

/// Every value of `key` in the query string of the page's address.
fn query_values(key: &str) -> Vec<String> {
    let query = window().location().search().unwrap_or_default();
    form_urlencoded::parse(query.trim_start_matches('?').as_bytes())
        .filter(|(name, _)| name == key)
        .map(|(_, value)| value.into_owned())
        .collect()
}

/// The content of every `<meta>` tag with this name.
fn meta_values(name: &str) -> Vec<String> {
    let Ok(tags) = document().query_selector_all(&format!("meta[name={name}]")) else {
        return Vec::new();
    };
    let content = |index| {
        let tag: web_sys::Element = tags.item(index)?.unchecked_into();
        tag.get_attribute("content")
    };
    (0..tags.length()).filter_map(content).collect()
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
    let Some(files) = files else {
        return Vec::new();
    };
    (0..files.length())
        .filter_map(|index| files.item(index))
        .map(picked)
        .collect()
}

/// The browser's dialogs for choosing files, and what the chosen files will be opened for.
#[derive(Clone, Copy)]
pub struct FilePicker {
    purpose: StoredValue<Purpose>,
}

impl FilePicker {
    pub fn new() -> Self {
        Self {
            purpose: StoredValue::new(Purpose::Replace),
        }
    }

    pub fn pick_files(self, purpose: Purpose) {
        self.pick(FILES_INPUT_ID, purpose);
    }

    pub fn pick_folder(self, purpose: Purpose) {
        self.pick(FOLDER_INPUT_ID, purpose);
    }

    fn pick(self, input_id: &str, purpose: Purpose) {
        self.purpose.set_value(purpose);
        if let Some(input) = by_id(input_id) {
            input.click();
        }
    }

    /// The hidden inputs that open the dialogs.
    pub fn inputs(self, opener: Opener) -> impl IntoView {
        let take = move |event: web_sys::Event| {
            let input: HtmlInputElement = event_target(&event);
            opener.open(listed(input.files()), self.purpose.get_value());
            self.purpose.set_value(Purpose::Replace);
            // Otherwise picking the same file again would send no `change` event.
            input.set_value("");
        };
        let folder = NodeRef::<leptos::html::Input>::new();
        folder.on_load(|input| input.set_webkitdirectory(true));
        view! {
            <input id=FILES_INPUT_ID type="file" multiple hidden on:change=take />
            <input id=FOLDER_INPUT_ID type="file" hidden node_ref=folder on:change=take />
        }
    }
}

/// The bottom quarter of the page compares. Above it the right third adds to the open trace, and the rest replaces it.
fn purpose_at(event: &DragEvent, trace: OpenTrace) -> Purpose {
    let Some(body) = document().body() else {
        return Purpose::Replace;
    };
    if event.client_y() > body.client_height() * 3 / 4 {
        Purpose::Compare
    } else if untrack(|| trace.is_open()) && event.client_x() > body.client_width() * 2 / 3 {
        Purpose::Add
    } else {
        Purpose::Replace
    }
}

/// Listens for drops and pastes, and shows where to drop while files hover over the page.
pub fn drop_zones(trace: OpenTrace, opener: Opener, messages: Messages) -> impl IntoView {
    let hovered = RwSignal::new(None);
    listen(&window(), "dragover", move |event: &DragEvent| {
        if event
            .data_transfer()
            .is_some_and(|data| data.types().includes(&"Files".into(), 0))
        {
            event.prevent_default();
            hovered.set(Some(purpose_at(event, trace)));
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
        if let Some(data) = event.data_transfer() {
            receive(&data, purpose_at(event, trace), opener, messages);
        }
    });
    listen(&window(), "paste", move |event: &ClipboardEvent| {
        let Some(data) = event.clipboard_data() else {
            return;
        };
        let text = data.get_data("text/plain").unwrap_or_default();
        if data.files().is_some_and(|files| files.length() > 0) {
            receive(&data, Purpose::Replace, opener, messages);
        } else if !super::actions::is_typing(event)
            && !text.trim().is_empty()
            && let Ok(blob) = Blob::new_with_str_sequence(&Array::of1(&text.into()))
        {
            opener.open(
                vec![Picked::local("pasted text".to_owned(), blob)],
                Purpose::Replace,
            );
        }
    });
    let zone = move |purpose, text| {
        let is_active = move || hovered.get() == Some(purpose);
        view! { <div class:compare=purpose == Purpose::Compare class:active=is_active>{text}</div> }
    };
    let compare_text = move || {
        if trace.is_open() {
            "Drop to compare with this run"
        } else {
            "Drop two runs to compare them"
        }
    };
    view! {
        <div class="drop-zones" hidden=move || hovered.get().is_none()>
            {zone(Purpose::Replace, "Drop to open")}
            {move || trace.is_open().then(|| zone(Purpose::Add, "Drop to add to this trace"))}
            {move || zone(Purpose::Compare, compare_text())}
        </div>
    }
}

/// Opens the files and folders of a drop or a paste.
fn receive(data: &DataTransfer, purpose: Purpose, opener: Opener, messages: Messages) {
    // The items are readable only while the event lasts.
    let items = data.items();
    let mut files = Vec::new();
    let mut folders = Vec::new();
    for item in (0..items.length()).filter_map(|index| items.get(index)) {
        if let Ok(Some(entry)) = item.webkit_get_as_entry()
            && entry.is_directory()
        {
            folders.push(entry);
        } else if let Ok(Some(file)) = item.get_as_file() {
            files.push(picked(file));
        }
    }
    spawn_local(async move {
        for folder in folders {
            let name = folder.name();
            if let Err(error) = walk(folder, &mut files).await {
                messages.fail(format!(
                    "{name}: could not read the folder: {}",
                    describe(&error)
                ));
                return;
            }
        }
        opener.open(files, purpose);
    });
}

/// Appends every file under `folder` to `files`, sorted by path.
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
                // Errors are passed to `fail`.
                let _ = reader.read_entries_with_callback_and_callback(&done, &fail);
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
pub fn offers(opener: Opener) -> impl IntoView {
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
            opener.open(vec![file.clone()], Purpose::Replace);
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
