//! Copies of the last few dropped traces in the browser's own storage, since a page cannot read a dropped file again.
//!
//! Each trace is a cache with an entry for each file. Where there is no such storage, as on plain HTTP, nothing is kept.

use std::hash::{DefaultHasher, Hash, Hasher};

use gloo_timers::future::TimeoutFuture;
use js_sys::{Array, Reflect};
use leptos::{prelude::*, task::spawn_local};
use wasm_bindgen::prelude::*;
use web_sys::Blob;

use super::{Deletion, Kept, Place};
use crate::ui::opening::{Opener, Purpose};
use crate::ui::picked::{self, Picked};
use crate::ui::state::Messages;

const PREFIX: &str = "tracewell: ";
/// Entries need an address. It is never fetched.
const ADDRESS: &str = "https://tracewell.invalid/";
/// The key, in the tab's own storage, of the copy that a reload opens.
const OPEN_IN_THIS_TAB: &str = "tracewell.open";
const MAX_TRACES: usize = 5;
const MAX_FILES: usize = 200;
const MAX_BYTES: f64 = (64 << 20) as f64;
/// Copying waits this long, so that it does not delay the first frame.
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

/// The titles of the copies, the newest first.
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
    if let Some(storage) = tab_storage() {
        let _ = storage.remove_item(OPEN_IN_THIS_TAB);
    }
}

impl Kept {
    /// Call this for each trace that has opened. Only those that are local and small are kept.
    pub fn keep_copy(self, files: &[Picked]) {
        if self.place != Place::Site {
            return;
        }
        forget_open_copy();
        self.planned_copy.set_value(None);
        let title = picked::title_of(files);
        let local = |file: &Picked| Some((file.name.clone(), file.blob.as_deref()?.clone()));
        let Some(files) = files.iter().map(local).collect::<Option<Vec<_>>>() else {
            return;
        };
        let bytes: f64 = files.iter().map(|(_, blob)| blob.size()).sum();
        if files.len() > MAX_FILES || bytes > MAX_BYTES {
            return;
        }
        self.copies_planned.update_value(|count| *count += 1);
        let plan = Some((title.clone(), self.copies_planned.get_value()));
        self.planned_copy.set_value(plan.clone());
        // A deletion, or the opening of another trace, calls the copy off.
        let is_wanted = move || self.planned_copy.with_value(|planned| *planned == plan);
        spawn_local(async move {
            TimeoutFuture::new(COPY_AFTER_MS).await;
            if !is_wanted() {
                return;
            }
            if copy(&title, files).await.is_err() {
                forget(&title).await;
            } else if is_wanted()
                && let Some(storage) = tab_storage()
            {
                // If this fails, a reload says that no copy is kept.
                let _ = storage.set_item(OPEN_IN_THIS_TAB, &digest(&title));
            }
            for old in titles().await.iter().skip(MAX_TRACES) {
                forget(old).await;
            }
            self.changes.notify();
        });
    }

    pub(super) async fn delete_copies(self, deletion: Deletion) {
        if let Some((title, _)) = self.planned_copy.get_value()
            && deletion.covers(&title)
        {
            self.planned_copy.set_value(None);
        }
        let (deleted, remaining): (Vec<_>, Vec<_>) = titles()
            .await
            .into_iter()
            .partition(|title| deletion.covers(title));
        let open_copy = digest_of_open_copy();
        if !remaining
            .iter()
            .any(|title| Some(digest(title)) == open_copy)
        {
            forget_open_copy();
        }
        for title in deleted {
            forget(&title).await;
        }
    }

    pub(super) fn reopen(self, title: String, opener: Opener, messages: Messages) {
        spawn_local(async move {
            if let Some(files) = files_of(&title).await {
                opener.open(files, Purpose::Replace);
                return;
            }
            forget(&title).await;
            self.changes.notify();
            messages.tell(format!(
                "The browser no longer has its copy of {title}. Open it again."
            ));
        });
    }

    /// Call this on a page that names no trace. It opens the copy that this tab had open, if the page was reloaded.
    pub fn reopen_after_reload(self, opener: Opener, messages: Messages) {
        // A reload keeps the fragment of the address, and going to the viewer afresh does not.
        let has_view = window()
            .location()
            .hash()
            .is_ok_and(|fragment| !fragment.is_empty());
        let wanted = if has_view && self.place == Place::Site {
            digest_of_open_copy()
        } else {
            None
        };
        spawn_local(async move {
            let titles = titles().await;
            if let Some(title) = titles
                .into_iter()
                .find(|title| Some(digest(title)) == wanted)
            {
                self.reopen(title, opener, messages);
                return;
            }
            forget_open_copy();
            if has_view {
                messages.tell(
                    "No copy of the trace is kept here. Open it again, and its view returns.",
                );
            }
        });
    }
}

async fn copy(title: &str, files: Vec<(String, Blob)>) -> Result<(), JsValue> {
    forget(title).await;
    let cache: Cache = open_cache(&format!("{PREFIX}{title}"))
        .await?
        .unchecked_into();
    for (index, (name, blob)) in files.iter().enumerate() {
        // Each address holds the number of files, so that a copy that was cut short can be recognised.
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
        let response: Response = cache.find(&request).await.ok()?.unchecked_into();
        let blob = response.blob().await.ok()?;
        files.push(Picked::local(
            js_sys::decode_uri_component(name).ok()?.into(),
            blob.unchecked_into(),
        ));
    }
    (!files.is_empty()).then_some(files)
}
