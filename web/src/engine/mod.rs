//! The worker. It owns the trace, and works on long requests a little at a time, so that drawing goes on meanwhile.

mod session;
mod sources;
mod summary;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use gloo_events::EventListener;
use gloo_timers::future::TimeoutFuture;
use js_sys::{Array, Date, Uint8Array};
use tracewell::compose::{self, Part};
use tracewell::import::{self, Options};
use tracewell::source::{Input, ReadAt};
use tracewell::{Error, Result};
use wasm_bindgen::JsCast;
use web_sys::{DedicatedWorkerGlobalScope, MessageEvent};

use crate::protocol::{Kind, Notice, Request, pack, to_bytes, unpack};
use session::Session;
use sources::Source;

const SLICE_MS: f64 = 20.0;
const PROGRESS_EVERY_MS: f64 = 100.0;

#[derive(Default)]
struct Engine {
    parts: RefCell<Vec<Part>>,
    session: RefCell<Option<Rc<Session>>>,
    /// A request that is no longer the newest of its kind is dropped.
    newest: RefCell<HashMap<Kind, u32>>,
}

fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

fn tell(notice: &Notice, attachments: &Array) {
    // Bytes and blobs can always be cloned.
    let _ = scope().post_message(&pack(notice, attachments));
}

fn options() -> Options {
    let mut options = Options::default();
    options.for_drawing = true;
    options
}

pub fn start() {
    let engine: &'static Engine = Box::leak(Box::default());
    let receive = move |event: &web_sys::Event| {
        if let Some(((id, request), blobs)) = unpack::<(u32, Request)>(&event.unchecked_ref::<MessageEvent>().data()) {
            engine.newest.borrow_mut().insert(request.kind(), id);
            wasm_bindgen_futures::spawn_local(engine.serve(id, request, blobs));
        }
    };
    EventListener::new(&scope(), "message", receive).forget();
}

impl Engine {
    async fn serve(&self, id: u32, request: Request, blobs: Array) {
        let kind = request.kind();
        let mut work = Box::pin(self.answer(request, blobs));
        let mut until_ms = Date::now() + SLICE_MS;
        let outcome = loop {
            if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                break outcome;
            }
            if Date::now() >= until_ms {
                TimeoutFuture::new(0).await;
                if self.newest.borrow().get(&kind) != Some(&id) {
                    return;
                }
                until_ms = Date::now() + SLICE_MS;
            }
        };
        match outcome {
            Ok(attachments) => tell(&Notice::Reply(id, Ok(())), &attachments),
            Err(error) => tell(&Notice::Reply(id, Err(error.to_string())), &Array::new()),
        }
    }

    async fn answer(&self, request: Request, blobs: Array) -> Result<Array> {
        let mut parts = self.parts.borrow().clone();
        match request {
            Request::Open(files, earlier) => {
                parts = import::load_parts(inputs(files, &blobs)?, &options())?;
                for part in &mut parts {
                    let name = summary::name_of(part);
                    part.offset_ns = earlier.iter().find(|known| known.name == name).map_or(0, |known| known.offset_ns);
                }
            }
            Request::Shift(offsets) => {
                parts.iter_mut().zip(offsets).for_each(|(part, offset_ns)| part.offset_ns = offset_ns)
            }
            request => {
                let session =
                    self.session.borrow().clone().ok_or_else(|| Error::Usage("no trace is open".to_owned()))?;
                return session.answer(request).await;
            }
        }
        let session = Session::new(compose::merge(&parts, &options())?);
        let summary = summary::of(&session.timeline, &parts);
        self.parts.replace(parts);
        self.session.replace(Some(Rc::new(session)));
        Ok(Array::of1(&to_bytes(&summary)))
    }
}

fn inputs(files: Vec<(String, Option<String>)>, blobs: &Array) -> Result<Vec<Input>> {
    let (size, read, told_ms) = (Rc::new(Cell::new(0)), Cell::new(0), Cell::new(Date::now()));
    let known_size = size.clone();
    let on_fetch: Rc<dyn Fn(u64)> = Rc::new(move |bytes| {
        read.set(read.get() + bytes);
        if Date::now() - told_ms.get() >= PROGRESS_EVERY_MS || read.get() >= known_size.get() {
            told_ms.set(Date::now());
            tell(&Notice::Progress { read: read.get(), size: known_size.get() }, &Array::new());
        }
    });
    let input = |(name, url): (String, Option<String>)| {
        let source = match url {
            Some(url) => {
                Source::of_url(&url, on_fetch.clone()).map_err(|cause| Error::Read { file: name.clone(), cause })?
            }
            None => Source::of_blob(blobs.shift().unchecked_into(), on_fetch.clone()),
        };
        size.set(size.get() + source.size());
        Ok(Input::new(name, Arc::new(source)))
    };
    files.into_iter().map(input).collect()
}

/// Collects a file outside the module's memory, as the parts of a blob.
struct BlobWriter(Array);

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(&Uint8Array::from(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
