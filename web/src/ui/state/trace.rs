//! What is open: the files of each run with the worker that holds them, and whether two runs are compared.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use js_sys::Array;
use leptos::prelude::*;
use send_wrapper::SendWrapper;
use tracewell::analysis::stacks::Measure;
use tracewell::time::Span;
use web_sys::Worker;

use super::Messages;
use crate::Host;
use crate::protocol::Summary;
use crate::protocol::requests::{Open, Request};
use crate::ui::client::Client;
use crate::ui::picked::{self, Picked};

/// The trace of one run. The trace itself is in a worker, and this is the way to ask about it.
#[derive(Clone, Copy)]
pub struct OpenTrace(&'static Inner);

struct Inner {
    host: SendWrapper<Host>,
    messages: Messages,
    workers: SendWrapper<RefCell<Workers>>,
    summary: RwSignal<Option<Arc<Summary>>>,
    title: RwSignal<String>,
    rows_scanned: RwSignal<Option<u64>>,
}

#[derive(Default)]
struct Workers {
    /// Started ahead of time, so that the first load begins at once.
    spare: Option<Worker>,
    /// The worker that is reading the next trace.
    loading: Option<Rc<Client>>,
    open: Option<Rc<Client>>,
    /// The files that `open` has read.
    files: Vec<Picked>,
}

impl OpenTrace {
    pub(super) fn new(host: &Host, messages: Messages) -> Self {
        Self(Box::leak(Box::new(Inner {
            host: SendWrapper::new(host.clone()),
            messages,
            workers: SendWrapper::new(RefCell::default()),
            summary: RwSignal::default(),
            title: RwSignal::default(),
            rows_scanned: RwSignal::default(),
        })))
    }

    pub fn host(self) -> &'static Host {
        &self.0.host
    }

    /// `None` while no trace is open.
    pub fn summary(self) -> Option<Arc<Summary>> {
        self.0.summary.get()
    }

    pub fn is_open(self) -> bool {
        self.0.summary.with(Option::is_some)
    }

    /// Makes the running effect run again when another trace is shown.
    pub fn track(self) {
        self.0.summary.track();
    }

    /// The summary, or an empty one, without subscribing. It suits components that are built anew for each trace.
    pub fn facts(self) -> Arc<Summary> {
        self.0.summary.get_untracked().unwrap_or_default()
    }

    /// `None` if the trace has no timeline. This does not subscribe.
    pub fn span(self) -> Option<Span> {
        self.0
            .summary
            .with_untracked(|summary| summary.as_ref()?.span)
    }

    /// A short name for the open files.
    pub fn title(self) -> String {
        self.0.title.get()
    }

    pub fn files(self) -> Vec<Picked> {
        self.0.workers.borrow().files.clone()
    }

    /// How many events a long request has read so far, or `None` if there is no such request.
    pub fn rows_scanned(self) -> Option<u64> {
        self.0.rows_scanned.get()
    }

    pub fn set_rows_scanned(self, rows: Option<u64>) {
        self.0.rows_scanned.set(rows);
    }

    pub fn client(self) -> Option<Rc<Client>> {
        self.0.workers.borrow().open.clone()
    }

    /// Asks the trace's worker, and shows a failure to the user.
    pub fn ask<R: Request>(self, request: R, then: impl FnOnce(R::Reply) + 'static) {
        self.try_ask(request, move |reply| match reply {
            Ok(reply) => then(reply),
            Err(message) => self.0.messages.fail(message),
        });
    }

    /// Asks the trace's worker. If there is none, `then` is never called.
    pub fn try_ask<R: Request>(
        self,
        request: R,
        then: impl FnOnce(Result<R::Reply, String>) + 'static,
    ) {
        if let Some(client) = self.client() {
            client.ask(request, &Array::new(), then);
        }
    }

    /// The request and the blobs that make another worker open the same trace.
    pub fn request_for_copy(self) -> (Open, Array) {
        picked::request_to_open(&self.files(), self.facts().parts.clone())
    }

    pub(super) fn start_spare_worker(self) {
        self.0.workers.borrow_mut().spare = Some(self.host().spawn_worker());
    }

    pub fn worker_for_loading(self) -> Worker {
        let spare = self.0.workers.borrow_mut().spare.take();
        spare.unwrap_or_else(|| self.host().spawn_worker())
    }

    pub fn begin_loading(self, client: Rc<Client>) {
        self.0.workers.borrow_mut().loading = Some(client);
    }

    /// Ends the worker that is loading, and returns true if there was one.
    pub fn abandon_loading(self) -> bool {
        self.0.workers.borrow_mut().loading.take().is_some()
    }

    /// Puts the worker that has loaded `files` in the place of the one that held the previous trace.
    pub fn finish_loading(self, files: Vec<Picked>) {
        self.0.title.set(picked::title_of(&files));
        let mut workers = self.0.workers.borrow_mut();
        workers.open = workers.loading.take();
        workers.files = files;
    }

    /// Makes the page show the trace that `summary` describes.
    pub fn show(self, summary: Summary) {
        self.0.summary.set(Some(Arc::new(summary)));
        self.0.rows_scanned.set(None);
    }

    /// Makes the page show no trace.
    pub fn hide(self) {
        self.0.summary.set(None);
    }

    /// Ends a worker that has crashed. The files are kept, so that they can be opened again.
    pub fn end_worker(self) {
        self.0.workers.borrow_mut().open = None;
    }

    /// Ends the workers, which frees the trace.
    pub fn close(self) {
        self.0.workers.replace(Workers::default());
    }
}

/// Whether two runs are compared, and what they have in common.
#[derive(Clone, Copy)]
pub struct Comparing {
    is_on: RwSignal<bool>,
    before: OpenTrace,
    after: OpenTrace,
}

impl Comparing {
    pub(super) fn new(before: OpenTrace, after: OpenTrace) -> Self {
        Self {
            is_on: RwSignal::new(false),
            before,
            after,
        }
    }

    pub fn is_on(self) -> bool {
        self.is_on.get()
    }

    pub fn is_on_untracked(self) -> bool {
        self.is_on.get_untracked()
    }

    pub fn set(self, is_on: bool) {
        self.is_on.set(is_on);
    }

    /// The duration of the longer run, or `None` outside a comparison. This does not subscribe.
    pub fn longest_ns(self) -> Option<i64> {
        if !self.is_on_untracked() {
            return None;
        }
        let duration_ns = |trace: OpenTrace| trace.span().map(Span::duration_ns);
        duration_ns(self.before).max(duration_ns(self.after))
    }

    /// What a flame graph can show of both runs. This does not subscribe.
    pub fn shared_measures(self) -> Vec<Measure> {
        let after = self.after.facts();
        let mut measures = self.before.facts().measures.clone();
        measures.retain(|measure| after.measures.contains(measure));
        measures
    }
}
