//! A second worker with its own copy of the open trace, for work that cannot pause: SQL and exports.
//!
//! The first worker goes on drawing meanwhile. The work is stopped by ending the second worker.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Array, Promise};
use leptos::{prelude::*, task::spawn_local};
use send_wrapper::SendWrapper;
use wasm_bindgen_futures::JsFuture;

use super::client::Client;
use super::state::OpenTrace;
use crate::protocol::requests::Request;
use crate::protocol::{STOPPED, describe};

/// Sends a request once the worker has opened the trace, or fails it.
type Waiting = Box<dyn FnOnce(Result<&Client, String>)>;

#[derive(Default)]
enum Stage {
    #[default]
    Closed,
    Opening(Rc<Client>, Vec<Waiting>),
    Open(Rc<Client>),
    /// The files have changed since they were opened, so only the first worker has the trace, and it does the work.
    Shared,
}

#[derive(Clone, Copy)]
pub struct Aside {
    trace: OpenTrace,
    stage: &'static SendWrapper<RefCell<Stage>>,
    unanswered: RwSignal<u32>,
    /// How often [`Self::stop`] was called.
    stops: StoredValue<u32>,
}

/// Counts a request as unanswered until its callback has run, or was dropped for that of a newer request.
struct Ticket(RwSignal<u32>);

impl Ticket {
    fn new(unanswered: RwSignal<u32>) -> Self {
        unanswered.update(|count| *count += 1);
        Self(unanswered)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.update(|count| *count -= 1);
    }
}

impl Aside {
    pub fn new(trace: OpenTrace) -> Self {
        Self {
            trace,
            stage: Box::leak(Box::new(SendWrapper::new(RefCell::default()))),
            unanswered: RwSignal::new(0),
            stops: StoredValue::new(0),
        }
    }

    pub fn is_busy(self) -> bool {
        self.unanswered.get() > 0
    }

    /// Like [`Client::ask`], but first waits for `attachments`, which must resolve to an array.
    pub fn ask<R: Request + 'static>(
        self,
        request: R,
        attachments: Promise,
        then: impl FnOnce(Result<R::Reply, String>) + 'static,
    ) {
        let ticket = Ticket::new(self.unanswered);
        let then = move |reply| {
            drop(ticket);
            then(reply);
        };
        let stops_before = self.stops.get_value();
        spawn_local(async move {
            let attachments = JsFuture::from(attachments).await;
            if self.stops.get_value() != stops_before {
                then(Err(STOPPED.to_owned()));
                return;
            }
            match attachments {
                Ok(attachments) => self.when_open(Box::new(move |client| match client {
                    Ok(client) => client.ask(request, &Array::from(&attachments), then),
                    Err(message) => then(Err(message)),
                })),
                Err(error) => then(Err(describe(&error))),
            }
        });
    }

    /// Sends a request that needs SQLite.
    pub fn ask_with_sqlite<R: Request + 'static>(
        self,
        request: R,
        then: impl FnOnce(Result<R::Reply, String>) + 'static,
    ) {
        self.ask(request, self.trace.host().sql_module(), then);
    }

    /// Ends the worker, and fails its requests with [`STOPPED`].
    pub fn stop(self) {
        self.stops.update_value(|stops| *stops += 1);
        self.close(STOPPED);
    }

    fn close(self, reason: &str) {
        match self.stage.replace(Stage::Closed) {
            Stage::Opening(_client, waiting) => {
                for go_on in waiting {
                    go_on(Err(reason.to_owned()));
                }
            }
            Stage::Open(client) => client.fail_all(reason),
            Stage::Closed | Stage::Shared => {}
        }
    }

    fn when_open(self, go_on: Waiting) {
        let client = match &mut *self.stage.borrow_mut() {
            Stage::Opening(_, waiting) => {
                waiting.push(go_on);
                return;
            }
            Stage::Open(client) => Some(client.clone()),
            Stage::Shared => self.trace.client(),
            Stage::Closed => None,
        };
        match client {
            Some(client) => go_on(Ok(&client)),
            None => self.open(go_on),
        }
    }

    fn open(self, go_on: Waiting) {
        let on_crash = move |cause: String| self.close(&format!("its worker stopped: {cause}"));
        let worker = self.trace.host().spawn_worker();
        let client = Client::new(worker, |_, _| {}, |_| {}, on_crash);
        self.stage
            .replace(Stage::Opening(client.clone(), vec![go_on]));
        let (request, blobs) = self.trace.request_for_copy();
        client.ask(request, &blobs, move |copy| {
            let Stage::Opening(client, waiting) = self.stage.replace(Stage::Shared) else {
                return;
            };
            let original = self.trace.facts();
            if copy.is_ok_and(|copy| copy.span == original.span && copy.parts == original.parts) {
                self.stage.replace(Stage::Open(client));
            }
            for go_on in waiting {
                self.when_open(go_on);
            }
        });
    }
}
