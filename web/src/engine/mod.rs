//! The worker. It owns the trace, and works on long requests a little at a time, so that drawing goes on meanwhile.

mod files;
mod hosted;
mod inquiries;
mod session;
mod sources;
mod sql;
mod summary;
mod windows;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use gloo_events::EventListener;
use gloo_timers::future::TimeoutFuture;
use js_sys::{Array, Date, Uint8Array};
use tracewell::compose::{self, Part};
use tracewell::import::{self, Options};
use tracewell::source::{Input, ReadAt, ScratchSpace};
use tracewell::{Error, Result};
use wasm_bindgen::JsCast;
use web_sys::{DedicatedWorkerGlobalScope, MessageEvent};

use crate::protocol::{Kind, Notice, OUT_OF_MEMORY, Request, STOPPED, pack, to_bytes, unpack};
use session::Session;
use sources::Source;

const SLICE_MS: f64 = 20.0;
const PROGRESS_EVERY_MS: f64 = 100.0;
/// A request that takes longer shows its progress.
const PATIENCE_MS: f64 = 700.0;
/// Of the 4 GB that the module can address, the rest is for sorting and for caches.
const MAX_SCRATCH_GB: f64 = 3.0;

#[derive(Default)]
struct Engine {
    parts: RefCell<Vec<Part>>,
    session: RefCell<Option<Rc<Session>>>,
    /// A request that is no longer the newest of its kind is dropped.
    newest: RefCell<HashMap<Kind, u32>>,
    stops: Cell<u32>,
    /// The request whose progress the page shows.
    reporting: Cell<Option<u32>>,
}

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn tell(notice: &Notice, attachments: &Array) {
    // An answer's bytes are handed over, not copied. That, and cloning a blob, cannot fail.
    let answer: Array = attachments
        .get(0)
        .dyn_ref::<Uint8Array>()
        .map(Uint8Array::buffer)
        .into_iter()
        .collect();
    let _ = scope().post_message_with_transfer(&pack(notice, attachments), &answer);
}

fn options() -> Options {
    let mut options = Options::default();
    options.for_drawing = true;
    options.scratch = SCRATCH.with(Clone::clone);
    options
}

thread_local! {
    /// On a small device the tab is ended long before the module's addresses run out.
    static SCRATCH: ScratchSpace = {
        let device_gb = js_sys::Reflect::get(&scope().navigator(), &"deviceMemory".into()).ok().and_then(|gb| gb.as_f64());
        ScratchSpace::in_memory((device_gb.map_or(MAX_SCRATCH_GB, |gb| MAX_SCRATCH_GB.min(gb / 2.0)) * 1e9) as u64)
    };
}

fn explained(error: Error, name: &str) -> Error {
    match error {
        Error::Write(cause) if cause.kind() == io::ErrorKind::OutOfMemory => {
            Error::Unanswerable(format!("{name}: {OUT_OF_MEMORY}"))
        }
        error => error,
    }
}

pub fn start() {
    let engine: &'static Engine = Box::leak(Box::default());
    let receive = move |event: &web_sys::Event| {
        if let Some(((id, request), blobs)) =
            unpack::<(u32, Request)>(&event.unchecked_ref::<MessageEvent>().data())
        {
            engine.newest.borrow_mut().insert(request.kind(), id);
            wasm_bindgen_futures::spawn_local(engine.serve(id, request, blobs));
        }
    };
    EventListener::new(&scope(), "message", receive).forget();
}

impl Engine {
    async fn serve(&self, id: u32, request: Request, blobs: Array) {
        let kind = request.kind();
        let waits_for_data = matches!(request, Request::Scene(_) | Request::Overview(_));
        let work = self.answer(request, blobs);
        match if waits_for_data {
            Some(work.await)
        } else {
            self.in_slices(id, kind, work).await
        } {
            Some(Ok(attachments)) => tell(&Notice::Reply(id, Ok(())), &attachments),
            Some(Err(error)) => tell(&Notice::Reply(id, Err(error.to_string())), &Array::new()),
            None => {}
        }
    }

    /// `None` if a newer request took its place.
    async fn in_slices(
        &self,
        id: u32,
        kind: Kind,
        work: impl Future<Output = Result<Array>>,
    ) -> Option<Result<Array>> {
        let rows_scanned = || {
            self.session
                .borrow()
                .as_ref()
                .map_or(0, |open| open.timeline.trace().rows_scanned())
        };
        let mut work = Box::pin(work);
        let rows_before = rows_scanned();
        let stops_before = self.stops.get();
        let mut until_ms = Date::now() + SLICE_MS;
        let mut tell_ms = Date::now() + PATIENCE_MS;
        let outcome = loop {
            if let Poll::Ready(outcome) =
                work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
            {
                break Some(outcome);
            }
            if Date::now() < until_ms {
                continue;
            }
            if Date::now() >= tell_ms && self.reporting.get().is_none_or(|other| other == id) {
                self.reporting.set(Some(id));
                tell(
                    &Notice::Working(Some(rows_scanned().saturating_sub(rows_before))),
                    &Array::new(),
                );
                tell_ms = Date::now() + PROGRESS_EVERY_MS;
            }
            TimeoutFuture::new(0).await;
            if self.newest.borrow().get(&kind) != Some(&id) {
                break None;
            } else if self.stops.get() != stops_before {
                break Some(Err(Error::Unanswerable(STOPPED.to_owned())));
            }
            until_ms = Date::now() + SLICE_MS;
        };
        if self.reporting.get() == Some(id) {
            self.reporting.set(None);
            tell(&Notice::Working(None), &Array::new());
        }
        outcome
    }

    async fn answer(&self, request: Request, blobs: Array) -> Result<Array> {
        let mut parts = self.parts.borrow().clone();
        match request {
            Request::Open(files, earlier) => {
                let name = files
                    .first()
                    .map(|(name, _)| name.clone())
                    .unwrap_or_default();
                parts = import::load_parts(inputs(files, &blobs)?, &options())
                    .map_err(|error| explained(error, &name))?;
                for part in &mut parts {
                    let name = summary::name_of(part);
                    part.offset_ns = earlier
                        .iter()
                        .find(|known| known.name == name)
                        .map_or(0, |known| known.offset_ns);
                }
            }
            Request::Shift(offsets) => parts
                .iter_mut()
                .zip(offsets)
                .for_each(|(part, offset_ns)| part.offset_ns = offset_ns),
            Request::Stop => {
                self.stops.set(self.stops.get().wrapping_add(1));
                return Ok(Array::of1(&to_bytes(&())));
            }
            request => {
                let session = self
                    .session
                    .borrow()
                    .clone()
                    .ok_or_else(|| Error::Usage("no trace is open".to_owned()))?;
                return session.answer(request, blobs).await;
            }
        }
        let merged = compose::merge(&parts, &options())
            .map_err(|error| explained(error, "The merged trace"))?;
        let session = Session::new(merged);
        let summary = summary::of(&session.timeline, &parts);
        self.parts.replace(parts);
        self.session.replace(Some(Rc::new(session)));
        Ok(Array::of1(&to_bytes(&summary)))
    }
}

fn inputs(files: Vec<(String, Option<String>)>, blobs: &Array) -> Result<Vec<Input>> {
    let size = Rc::new(Cell::new(0));
    let read = Cell::new(0);
    let told_ms = Cell::new(Date::now());
    let known_size = size.clone();
    let on_fetch: Rc<dyn Fn(u64)> = Rc::new(move |bytes| {
        read.set(read.get() + bytes);
        if Date::now() - told_ms.get() >= PROGRESS_EVERY_MS || read.get() >= known_size.get() {
            told_ms.set(Date::now());
            tell(
                &Notice::Progress {
                    read: read.get(),
                    size: known_size.get(),
                },
                &Array::new(),
            );
        }
    });
    let input = |(name, url): (String, Option<String>)| {
        let source = match url {
            Some(url) => Source::of_url(&name, &url, on_fetch.clone())?,
            None => Source::of_blob(&name, blobs.shift().unchecked_into(), on_fetch.clone()),
        };
        size.set(size.get() + source.size());
        Ok(Input::new(name, Arc::new(source)))
    };
    files.into_iter().map(input).collect()
}
