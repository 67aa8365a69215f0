//! Copies of the last few dropped traces in the browser's own storage, since a page cannot read a dropped file again.
//!
//! Each trace is a cache with an entry for each file. Where there is no such storage, as on plain HTTP, nothing is kept.

use gloo_timers::future::TimeoutFuture;
use js_sys::{Array, Reflect};
use leptos::{prelude::*, task::spawn_local};
use wasm_bindgen::prelude::*;
use web_sys::Blob;

use super::opening::{Picked, Purpose};
use super::state::App;

const PREFIX: &str = "tracewell: ";
/// Entries need an address. It is never fetched.
const ADDRESS: &str = "https://tracewell.invalid/";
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
async fn titles() -> Vec<String> {
    let names = cache_names().await.map_or_else(|_| Array::new(), JsCast::unchecked_into);
    names.iter().rev().filter_map(|name| Some(name.as_string()?.strip_prefix(PREFIX)?.to_owned())).collect()
}

async fn forget(title: &str) {
    // What cannot be deleted could not be listed either.
    let _ = delete_cache(&format!("{PREFIX}{title}")).await;
}

fn tab_storage() -> Option<web_sys::Storage> {
    window().session_storage().ok()?
}

/// Only traces that are local and small are kept.
pub fn keep(title: String, files: &[Picked]) {
    tab_storage().map(|storage| storage.remove_item(OPEN_IN_THIS_TAB));
    let local = |file: &Picked| Some((file.name.clone(), file.blob.as_deref()?.clone()));
    let Some(files) = files.iter().map(local).collect::<Option<Vec<_>>>() else { return };
    if files.len() > MAX_FILES || files.iter().map(|(_, blob)| blob.size()).sum::<f64>() > MAX_BYTES {
        return;
    }
    spawn_local(async move {
        TimeoutFuture::new(COPY_AFTER_MS).await;
        match copy(&title, files).await {
            Ok(()) => _ = tab_storage().map(|storage| storage.set_item(OPEN_IN_THIS_TAB, &title)),
            Err(_) => forget(&title).await,
        }
        for old in titles().await.iter().skip(MAX_TRACES) {
            forget(old).await;
        }
    });
}

async fn copy(title: &str, files: Vec<(String, Blob)>) -> Result<(), JsValue> {
    forget(title).await;
    let cache: Cache = open_cache(&format!("{PREFIX}{title}")).await?.unchecked_into();
    for (index, (name, blob)) in files.iter().enumerate() {
        // The count shows a copy that the closing of its tab cut short.
        let address = format!("{ADDRESS}{index}/{}?{}", files.len(), js_sys::encode_uri_component(name));
        cache.put(&address, Response::new(blob)).await?;
    }
    Ok(())
}

async fn files_of(title: &str) -> Option<Vec<Picked>> {
    let cache: Cache = open_cache(&format!("{PREFIX}{title}")).await.ok()?.unchecked_into();
    let (requests, mut files) = (cache.keys().await.ok()?.unchecked_into::<Array>(), Vec::new());
    for request in requests.iter() {
        let address = Reflect::get(&request, &"url".into()).ok()?.as_string()?;
        let (_, name) = address.split_once(&format!("/{}?", requests.length()))?;
        let blob = cache.find(&request).await.ok()?.unchecked_into::<Response>().blob().await.ok()?;
        files.push(Picked::local(js_sys::decode_uri_component(name).ok()?.into(), blob.unchecked_into()));
    }
    Some(files).filter(|files| !files.is_empty())
}

fn reopen(app: App, title: String) {
    spawn_local(async move {
        match files_of(&title).await {
            Some(files) => app.open(files, Purpose::Replace),
            None => {
                forget(&title).await;
                app.notice.set(Some(format!("The browser no longer has its copy of {title}. Open it again.")));
            }
        }
    });
}

/// A reload keeps the fragment, which going to the viewer afresh does not.
pub fn reopen_after_reload(app: App) {
    let has_view = window().location().hash().is_ok_and(|fragment| !fragment.is_empty());
    if let Some(title) = tab_storage().and_then(|storage| storage.get_item(OPEN_IN_THIS_TAB).ok()?).filter(|_| has_view)
    {
        reopen(app, title);
    }
}

pub fn list(app: App) -> impl IntoView {
    let known = RwSignal::new(Vec::new());
    spawn_local(async move { _ = known.try_set(titles().await) });
    let forget_all = move |_| {
        let titles: Vec<String> = known.try_update(std::mem::take).unwrap_or_default();
        spawn_local(async move {
            for title in titles {
                forget(&title).await;
            }
        });
    };
    let item = move |title: String| {
        let text = title.clone();
        view! { <button on:click=move |_| reopen(app, title.clone())>{text}</button> }
    };
    view! {
        <div hidden=move || known.with(Vec::is_empty)>
            <h3>"Recent"</h3>
            <p class="row recent">
                {move || known.get().into_iter().map(item).collect_view()}
                <button class="link" on:click=forget_all>"Delete this browser's copies"</button>
            </p>
        </div>
    }
}
