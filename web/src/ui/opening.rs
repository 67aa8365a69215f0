//! Opening files. Each load gets a worker of its own, so that it can fail or be cancelled without harm to what is open.

use std::rc::Rc;
use std::sync::Arc;

use js_sys::Array;
use leptos::prelude::*;
use send_wrapper::SendWrapper;
use tracewell::table::format_bytes;
use tracewell_view::timeline::{Arrangement, Viewport};
use web_sys::{Blob, Worker};

use super::client::Client;
use super::dom::icons;
use super::recovery::Recovery;
use super::state::{App, State};
use super::widgets::icon_button;
use crate::Host;
use crate::protocol::{OUT_OF_MEMORY, Part, Request, Summary};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Replace,
    Add,
    Compare,
    /// The same files, as they were shifted.
    Reopen,
}

#[derive(Clone)]
pub struct Picked {
    pub name: String,
    url: Option<String>,
    pub blob: Option<SendWrapper<Blob>>,
}

impl Picked {
    pub fn local(name: String, blob: Blob) -> Self {
        Self {
            name,
            url: None,
            blob: Some(SendWrapper::new(blob)),
        }
    }

    /// The address is made absolute, as a worker has a base of its own.
    pub fn hosted(url: &str, name: Option<String>) -> Self {
        let absolute =
            web_sys::Url::new_with_base(url, &window().location().href().unwrap_or_default()).ok();
        let file_name = || {
            let path = js_sys::decode_uri_component(&absolute.as_ref()?.pathname())
                .ok()?
                .as_string()?;
            Some(path.rsplit('/').next()?.to_owned()).filter(|name| !name.is_empty())
        };
        let name = name.or_else(file_name).unwrap_or_else(|| url.to_owned());
        Self {
            name,
            url: Some(absolute.map_or_else(|| url.to_owned(), |url| url.href())),
            blob: None,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Loading {
    name: String,
    read: u64,
    size: u64,
}

#[derive(Default)]
pub struct Workers {
    /// Started ahead, so that a load begins at once.
    spare: Option<Worker>,
    loading: Option<Rc<Client>>,
    pub open: Option<Rc<Client>>,
    pub files: Vec<Picked>,
    pub recovery: Recovery,
}

impl Workers {
    pub fn new(host: &Host) -> Self {
        Self {
            spare: Some(host.spawn_worker()),
            ..Self::default()
        }
    }
}

/// The first name, or the folder that it is in, and how many more there are.
pub fn title_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut tops: Vec<&str> = names
        .map(|name| {
            name.split_once('/')
                .filter(|(top, _)| !["", ".", ".."].contains(top))
                .map_or(name, |(top, _)| top)
        })
        .collect();
    tops.dedup();
    match tops[..] {
        [] => String::new(),
        [only] => only.to_owned(),
        [first, ..] => format!("{first} and {} more", tops.len() - 1),
    }
}

fn request_to_open(files: &[Picked], earlier: Vec<Part>) -> (Request, Array) {
    let blobs = files
        .iter()
        .filter_map(|file| file.blob.as_deref().cloned())
        .collect();
    (
        Request::Open(
            files
                .iter()
                .map(|file| (file.name.clone(), file.url.clone()))
                .collect(),
            earlier,
        ),
        blobs,
    )
}

impl State {
    /// What makes another worker open the same trace.
    pub fn request_for_copy(&self) -> (Request, Array) {
        request_to_open(
            &self.workers.borrow().files,
            self.summary
                .get_untracked()
                .unwrap_or_default()
                .parts
                .clone(),
        )
    }

    pub fn client(&self) -> Option<Rc<Client>> {
        self.workers.borrow().open.clone()
    }

    pub fn files(&self) -> Vec<Picked> {
        self.workers.borrow().files.clone()
    }

    /// Ends the worker, which frees the trace.
    pub fn close(&self) {
        self.querier.stop();
        self.writer.stop();
        self.workers.replace(Workers::default());
    }

    pub fn open(&'static self, files: Vec<Picked>, purpose: Purpose) {
        match purpose {
            Purpose::Replace => self.load(files, purpose, || self.stop_comparing()),
            Purpose::Add | Purpose::Reopen => self.load(files, purpose, || {}),
            Purpose::Compare => self.compare_picked(files),
        }
    }

    /// `on_open` runs just before the trace is shown.
    pub fn load(
        &'static self,
        mut files: Vec<Picked>,
        purpose: Purpose,
        on_open: impl FnOnce() + 'static,
    ) {
        if files.is_empty() {
            return;
        }
        let name = title_of(files.iter().map(|file| file.name.as_str()));
        let mut earlier = Vec::new();
        if purpose == Purpose::Add {
            files.splice(0..0, self.workers.borrow().files.clone());
        }
        if purpose != Purpose::Replace {
            earlier = self
                .summary
                .get_untracked()
                .unwrap_or_default()
                .parts
                .clone();
        }
        self.error.set(None);
        self.cancel_loading();
        self.loading.set(Some(Loading {
            name: name.clone(),
            read: 0,
            size: 0,
        }));

        let worker = self
            .workers
            .borrow_mut()
            .spare
            .take()
            .unwrap_or_else(|| self.host.spawn_worker());
        let is_open = Rc::new(std::cell::Cell::new(false));
        let was_opened = is_open.clone();
        let is_reading = is_open.clone();
        let on_progress = move |read, size| {
            if !is_reading.get() {
                self.loading.update(|loading| {
                    loading
                        .iter_mut()
                        .for_each(|loading| (loading.read, loading.size) = (read, size))
                });
            }
        };
        let on_crash = move |cause: String| {
            // That is how a failed allocation ends.
            let cause = if cause.contains("unreachable") {
                OUT_OF_MEMORY
            } else {
                &cause
            };
            let message = format!("{name}: the viewer stopped: {cause}");
            if was_opened.get() {
                return super::recovery::recover(self, message);
            }
            self.fail(message);
            self.cancel_loading();
        };
        let client = Client::new(
            worker,
            on_progress,
            move |rows| self.rows_scanned.set(rows),
            on_crash,
        );
        let (request, blobs) = request_to_open(&files, earlier);
        self.workers.borrow_mut().loading = Some(client.clone());
        client.exchange(request, &blobs, move |reply: Result<Summary, String>, _| {
            match reply {
                Ok(summary) => {
                    is_open.set(true);
                    self.title
                        .set(title_of(files.iter().map(|file| file.name.as_str())));
                    if !self.is_before {
                        super::kept::keep_copy(self, self.title.get_untracked(), &files);
                    }
                    let mut workers = self.workers.borrow_mut();
                    workers.open = workers.loading.take();
                    workers.files = files;
                    drop(workers);
                    on_open();
                    self.show(summary);
                    if purpose == Purpose::Reopen {
                        super::recovery::restore(self);
                    }
                }
                Err(message) => self.fail(message),
            }
            self.cancel_loading();
        });
    }

    pub fn cancel_loading(&self) {
        let was_loading = self.workers.borrow_mut().loading.take().is_some();
        if let Some(twin) = &self.twin.get() {
            twin.workers.borrow_mut().loading = None;
        }
        self.loading.set(None);
        // What is on screen has no worker while it is being reopened.
        if was_loading && self.client().is_none() && self.summary.with_untracked(Option::is_some) {
            self.summary.set(None);
        }
    }

    pub fn shift(&'static self, offsets_ns: Vec<i64>) {
        self.ask(Request::Shift(offsets_ns), move |summary| {
            self.show(summary)
        });
    }

    /// The first trace gets the view of the page's address. Later ones keep only what goes by name.
    fn show(&'static self, summary: Summary) {
        let is_first = self.summary.with_untracked(Option::is_none) && !self.is_before;
        document().set_title(&format!("{} – Tracewell", self.title.get_untracked()));
        self.querier.stop();
        self.writer.stop();
        self.summary.set(Some(Arc::new(summary)));
        self.is_drawn.set(false);
        self.scene.set(Arc::default());
        self.viewport.set(Viewport::of(self.bounds()));
        self.scroll_px.set(0.0);
        self.arrangement.update(|now| {
            *now = Arrangement {
                pinned: now.pinned.clone(),
                order: now.order,
                ..Arrangement::default()
            }
        });
        self.selected.set(None);
        self.target.set(None);
        self.range.set(None);
        self.markers.set(Vec::new());
        self.found.set(None);
        self.event_filter.set(Default::default());
        self.choices.reset();
        self.notice.set(None);
        self.rows_scanned.set(None);
        self.why.reset();
        if is_first {
            super::fragment::apply(self, &super::fragment::of_page());
        }
    }
}

pub fn banners(app: App) -> impl IntoView {
    let name = Memo::new(move |_| {
        app.loading
            .with(|loading| Some(loading.as_ref()?.name.clone()))
    });
    let bytes = move || {
        app.loading.with(|loading| {
            loading
                .as_ref()
                .map_or((0, 0), |loading| (loading.read, loading.size))
        })
    };
    // A bar with no value would be animated, and take time from the load.
    let share = move || bytes().0 as f64 / bytes().1.max(1) as f64;
    let amount = move || match bytes() {
        (0, _) => String::new(),
        (read, size) if read < size => format!(
            "{} of {}",
            format_bytes(read as i64),
            format_bytes(size as i64)
        ),
        _ => "Indexing".to_owned(),
    };
    let progress = move |name: String| {
        view! {
            <div class="banner" role="status">
                <span>"Reading " <b>{name}</b></span>
                <progress aria-label="Share of the file that is read" value=share />
                <span class="muted amount">{amount}</span>
                <button on:click=move |_| app.cancel_loading()>"Cancel"</button>
            </div>
        }
    };
    let message = move |signal: RwSignal<Option<String>>, role: &'static str| {
        let text = signal.get()?;
        Some(view! {
            <div class="banner" class:failure=role == "alert">
                <span role=role>{text}</span>
                {icon_button("Dismiss", icons::CLOSE, move || signal.set(None))}
            </div>
        })
    };
    view! {
        <div class="banners">
            {move || name.get().map(progress)}
            {super::working::banner(app)}
            {move || super::saving::banner(app)}
            {move || message(app.error, "alert")}
            {move || message(app.notice, "status")}
        </div>
    }
}
