//! A second worker with its own copy of the open trace, for work that cannot pause: SQL and exports.
//!
//! Drawing goes on meanwhile, and stopping the work is ending that worker.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::Array;
use leptos::{prelude::*, task::spawn_local};
use send_wrapper::SendWrapper;
use serde::de::DeserializeOwned;

use super::client::Client;
use super::state::App;
use crate::protocol::{Request, STOPPED, Summary, describe};

type Waiting = Box<dyn FnOnce(Result<&Client, String>)>;

#[derive(Default)]
enum Stage {
    #[default]
    Closed,
    Opening(Rc<Client>, Vec<Waiting>),
    Open(Rc<Client>),
    /// The files are no longer as they were read, so only the drawing worker has the trace.
    Shared,
}

pub struct Aside {
    stage: SendWrapper<RefCell<Stage>>,
    unanswered: RwSignal<u32>,
    stops: StoredValue<u32>,
}

/// Counts a request until its callback has run, or was dropped for a newer one.
struct Ticket(RwSignal<u32>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.update(|count| *count -= 1);
    }
}

impl Aside {
    pub fn new() -> Self {
        Self {
            stage: SendWrapper::new(RefCell::default()),
            unanswered: RwSignal::new(0),
            stops: StoredValue::new(0),
        }
    }

    pub fn is_busy(&self) -> bool {
        self.unanswered.get() > 0
    }

    /// As [`Client::exchange`]. The request waits for `attachments`, which give an array.
    pub fn exchange<R: DeserializeOwned>(
        &'static self,
        app: App,
        request: Request,
        attachments: js_sys::Promise,
        then: impl FnOnce(Result<R, String>, Array) + 'static,
    ) {
        self.unanswered.update(|count| *count += 1);
        let ticket = Ticket(self.unanswered);
        let stops = self.stops.get_value();
        let then = move |reply, blobs| {
            drop(ticket);
            then(reply, blobs);
        };
        spawn_local(async move {
            match wasm_bindgen_futures::JsFuture::from(attachments).await {
                _ if self.stops.get_value() != stops => then(Err(STOPPED.to_owned()), Array::new()),
                Ok(blobs) => self.when_open(
                    app,
                    Box::new(move |client| match client {
                        Ok(client) => client.exchange(request, &blobs.into(), then),
                        Err(message) => then(Err(message), Array::new()),
                    }),
                ),
                Err(error) => then(Err(describe(&error)), Array::new()),
            }
        });
    }

    pub fn stop(&self) {
        self.stops.update_value(|stops| *stops += 1);
        self.close(STOPPED.to_owned());
    }

    fn close(&self, reason: String) {
        match self.stage.replace(Stage::Closed) {
            Stage::Opening(_client, waiting) => waiting
                .into_iter()
                .for_each(|go_on| go_on(Err(reason.clone()))),
            Stage::Open(client) => client.fail_all(&reason),
            Stage::Closed | Stage::Shared => {}
        }
    }

    fn when_open(&'static self, app: App, go_on: Waiting) {
        let client = match &mut *self.stage.borrow_mut() {
            Stage::Opening(_, waiting) => return waiting.push(go_on),
            Stage::Open(client) => Some(client.clone()),
            Stage::Shared => app.client(),
            Stage::Closed => None,
        };
        if let Some(client) = client {
            return go_on(Ok(&client));
        }
        let on_crash = move |cause: String| self.close(format!("its worker stopped: {cause}"));
        let client = Client::new(app.host.spawn_worker(), |_, _| {}, |_| {}, on_crash);
        self.stage
            .replace(Stage::Opening(client.clone(), vec![go_on]));
        let (request, blobs) = app.request_for_copy();
        client.exchange(request, &blobs, move |copy: Result<Summary, String>, _| {
            let Stage::Opening(client, waiting) = self.stage.replace(Stage::Shared) else {
                return;
            };
            let open = app.summary.get_untracked().unwrap_or_default();
            if copy.is_ok_and(|copy| copy.span == open.span && copy.parts == open.parts) {
                self.stage.replace(Stage::Open(client));
            }
            for go_on in waiting {
                self.when_open(app, go_on);
            }
        });
    }
}
