//! Copies of the last few dropped traces in the browser's own storage, since a page cannot read a dropped file again.
//!
//! Each trace is a cache with an entry for each file. Where there is no such storage, as on plain HTTP, nothing is kept.

use std::hash::{DefaultHasher, Hash, Hasher};

use gloo_timers::future::TimeoutFuture;
use js_sys::{Array, Reflect};
use leptos::{prelude::*, task::spawn_local};
use wasm_bindgen::prelude::*;
use web_sys::Blob;

use super::{Deletion, Place};
use crate::ui::opening::{Picked, Purpose};
use crate::ui::state::App;

const PREFIX: &str = "tracewell: ";
/// Entries need an address. It is never fetched.
const ADDRESS: &str = "https://tracewell.invalid/";
/// The key, in the tab's own storage, of the copy that a reload opens.
const OPEN_IN_THIS_TAB: &str = "tracewell.open";
const MAX_TRACES: usize = 5;
const MAX_FILES: usize = 200;
const MAX_BYTES: f64 = (64 << 20) as f64;
/// The first frame comes first.
const COPY_AFTER_MS: u32 = 500;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_namespace = caches, js_name = keys)]
    async fn cache_names() -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_namespace = caches, js_name = open)]
    async fn open_cache(name: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(catch, js_namespace = caches, js_name = delete)]
    async fn delete_cache(name: &str) -> Result<JsValue, JsValue>;

    type Cache;
    #[wasm_bindgen(method, catch)]
    async fn keys(this: &Cache) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn put(this: &Cache, address: &str, content: Response) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = match)]
    async fn find(this: &Cache, request: &JsValue) -> Result<JsValue, JsValue>;

    type Response;
    #[wasm_bindgen(constructor)]
    fn new(body: &Blob) -> Response;
    #[wasm_bindgen(method, catch)]
    async fn blob(this: &Response) -> Result<JsValue, JsValue>;
}

/// The newest first.
pub async fn titles() -> Vec<String> {
    let names = cache_names()
        .await
        .map_or_else(|_| Array::new(), JsCast::unchecked_into);
    names
        .iter()
        .rev()
        .filter_map(|name| Some(name.as_string()?.strip_prefix(PREFIX)?.to_owned()))
        .collect()
}

async fn forget(title: &str) {
    // What cannot be deleted could not be listed either.
    let _ = delete_cache(&format!("{PREFIX}{title}")).await;
}

fn tab_storage() -> Option<web_sys::Storage> {
    window().session_storage().ok()?
}

/// A tab stores this in place of the title, because a deletion in another tab cannot reach the tab's own storage.
fn digest(title: &str) -> String {
    let mut hasher = DefaultHasher::new();
    title.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn digest_of_open_copy() -> Option<String> {
    tab_storage()?.get_item(OPEN_IN_THIS_TAB).ok()?
}

fn forget_open_copy() {
    tab_storage().map(|storage| storage.remove_item(OPEN_IN_THIS_TAB));
}

/// Call this for each trace that has opened. Only those that are local and small are kept.
pub fn keep_copy(app: App, title: String, files: &[Picked]) {
    let kept = &app.kept;
    if kept.place != Place::Site {
        return;
    }
    forget_open_copy();
    kept.planned_copy.set_value(None);
    let local = |file: &Picked| Some((file.name.clone(), file.blob.as_deref()?.clone()));
    let Some(files) = files.iter().map(local).collect::<Option<Vec<_>>>() else {
        return;
    };
    if files.len() > MAX_FILES || files.iter().map(|(_, blob)| blob.size()).sum::<f64>() > MAX_BYTES
    {
        return;
    }
    kept.copies_planned.update_value(|count| *count += 1);
    let plan = Some((title.clone(), kept.copies_planned.get_value()));
    kept.planned_copy.set_value(plan.clone());
    // A deletion, or the opening of another trace, calls the copy off.
    let is_wanted = move || kept.planned_copy.with_value(|planned| *planned == plan);
    spawn_local(async move {
        TimeoutFuture::new(COPY_AFTER_MS).await;
        if !is_wanted() {
            return;
        }
        if copy(&title, files).await.is_err() {
            forget(&title).await;
        } else if is_wanted() {
            tab_storage().map(|storage| storage.set_item(OPEN_IN_THIS_TAB, &digest(&title)));
        }
        for old in titles().await.iter().skip(MAX_TRACES) {
            forget(old).await;
        }
        kept.changes.notify();
    });
}

pub async fn delete(app: App, deletion: Deletion) {
    app.kept
        .planned_copy
        .update_value(|planned| _ = planned.take_if(|(title, _)| deletion.covers(title)));
    let (deleted, remaining): (Vec<_>, Vec<_>) = titles()
        .await
        .into_iter()
        .partition(|title| deletion.covers(title));
    if !remaining
        .iter()
        .any(|title| Some(digest(title)) == digest_of_open_copy())
    {
        forget_open_copy();
    }
    for title in deleted {
        forget(&title).await;
    }
}

async fn copy(title: &str, files: Vec<(String, Blob)>) -> Result<(), JsValue> {
    forget(title).await;
    let cache: Cache = open_cache(&format!("{PREFIX}{title}"))
        .await?
        .unchecked_into();
    for (index, (name, blob)) in files.iter().enumerate() {
        // The count shows a copy that the closing of its tab cut short.
        let address = format!(
            "{ADDRESS}{index}/{}?{}",
            files.len(),
            js_sys::encode_uri_component(name)
        );
        cache.put(&address, Response::new(blob)).await?;
    }
    Ok(())
}

async fn files_of(title: &str) -> Option<Vec<Picked>> {
    let cache: Cache = open_cache(&format!("{PREFIX}{title}"))
        .await
        .ok()?
        .unchecked_into();
    let requests = cache.keys().await.ok()?.unchecked_into::<Array>();
    let mut files = Vec::new();
    for request in requests.iter() {
        let address = Reflect::get(&request, &"url".into()).ok()?.as_string()?;
        let (_, name) = address.split_once(&format!("/{}?", requests.length()))?;
        let blob = cache
            .find(&request)
            .await
            .ok()?
            .unchecked_into::<Response>()
            .blob()
            .await
            .ok()?;
        files.push(Picked::local(
            js_sys::decode_uri_component(name).ok()?.into(),
            blob.unchecked_into(),
        ));
    }
    Some(files).filter(|files| !files.is_empty())
}

pub fn reopen(app: App, title: String) {
    spawn_local(async move {
        match files_of(&title).await {
            Some(files) => app.open(files, Purpose::Replace),
            None => {
                forget(&title).await;
                app.kept.changes.notify();
                app.notice.set(Some(format!(
                    "The browser no longer has its copy of {title}. Open it again."
                )));
            }
        }
    });
}

/// Call this on a page that names no trace. A reload keeps the fragment, which going to the viewer afresh does not.
pub fn reopen_after_reload(app: App) {
    let has_view = window()
        .location()
        .hash()
        .is_ok_and(|fragment| !fragment.is_empty());
    let wanted = digest_of_open_copy().filter(|_| has_view && app.kept.place == Place::Site);
    spawn_local(async move {
        if let Some(title) = titles()
            .await
            .into_iter()
            .find(|title| Some(digest(title)) == wanted)
        {
            return reopen(app, title);
        }
        forget_open_copy();
        if has_view {
            app.notice.set(Some(
                "No copy of the trace is kept here. Open it again, and its view returns."
                    .to_owned(),
            ));
        }
    });
}
