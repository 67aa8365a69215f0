//! The page's end of the conversation with a worker.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use gloo_events::EventListener;
use js_sys::Array;
use serde::de::DeserializeOwned;
use wasm_bindgen::JsCast;
use web_sys::{ErrorEvent, MessageEvent, Worker};

use crate::protocol::{Kind, Notice, Request, pack, unpack};

type Callback = Box<dyn FnOnce(Result<Vec<u8>, String>, Array)>;

struct Call {
    id: u32,
    callback: Callback,
    /// The newest request of this kind, which waits for the answer.
    next: Option<(Request, Callback)>,
}

/// Dropping it ends the worker, and no callback runs after that.
pub struct Client {
    worker: Worker,
    last_id: Cell<u32>,
    calls: RefCell<HashMap<Kind, Call>>,
    _listeners: [EventListener; 2],
}

impl Client {
    /// `on_progress` hears how many bytes were read, and of how many.
    pub fn new(
        worker: Worker,
        on_progress: impl Fn(u64, u64) + 'static,
        on_working: impl Fn(Option<u64>) + 'static,
        on_crash: impl Fn(String) + 'static,
    ) -> Rc<Self> {
        Rc::new_cyclic(|client: &std::rc::Weak<Self>| {
            let client = client.clone();
            let messages = EventListener::new(&worker, "message", move |event| {
                match (
                    client.upgrade(),
                    unpack(&event.unchecked_ref::<MessageEvent>().data()),
                ) {
                    (Some(client), Some((Notice::Reply(id, reply), blobs))) => {
                        client.receive(id, reply, blobs)
                    }
                    (_, Some((Notice::Progress { read, size }, _))) => on_progress(read, size),
                    (_, Some((Notice::Working(rows), _))) => on_working(rows),
                    _ => {}
                }
            });
            let errors = EventListener::new(&worker, "error", move |event| {
                on_crash(
                    event
                        .dyn_ref()
                        .map_or_else(|| "it could not start".to_owned(), ErrorEvent::message),
                );
            });
            Self {
                worker,
                last_id: Cell::new(0),
                calls: RefCell::default(),
                _listeners: [messages, errors],
            }
        })
    }

    /// Only the newest request of a kind is sure to be answered.
    pub fn ask<R: DeserializeOwned>(
        &self,
        request: Request,
        then: impl FnOnce(Result<R, String>) + 'static,
    ) {
        self.exchange(request, &Array::new(), |reply, _| then(reply));
    }

    /// As [`Self::ask`], with blobs going both ways.
    pub fn exchange<R: DeserializeOwned>(
        &self,
        request: Request,
        blobs: &Array,
        then: impl FnOnce(Result<R, String>, Array) + 'static,
    ) {
        let decode =
            |bytes: Vec<u8>| postcard::from_bytes(&bytes).map_err(|error| error.to_string());
        let callback: Callback = Box::new(move |reply, blobs| then(reply.and_then(decode), blobs));
        if let Some(call) = self
            .calls
            .borrow_mut()
            .get_mut(&request.kind())
            .filter(|_| request.waits_its_turn())
        {
            call.next = Some((request, callback));
            return;
        }
        self.send(request, blobs, callback);
    }

    /// For a worker that will answer no more.
    pub fn fail_all(&self, reason: &str) {
        for call in self.calls.take().into_values() {
            (call.callback)(Err(reason.to_owned()), Array::new());
        }
    }

    fn send(&self, request: Request, blobs: &Array, callback: Callback) {
        let id = self.last_id.get().wrapping_add(1);
        self.last_id.set(id);
        match self.worker.post_message(&pack(&(id, &request), blobs)) {
            Ok(()) => drop(self.calls.borrow_mut().insert(
                request.kind(),
                Call {
                    id,
                    callback,
                    next: None,
                },
            )),
            Err(error) => callback(Err(crate::protocol::describe(&error)), Array::new()),
        }
    }

    fn receive(&self, id: u32, reply: Result<(), String>, blobs: Array) {
        let Some((_, call)) = self
            .calls
            .borrow_mut()
            .extract_if(|_, call| call.id == id)
            .next()
        else {
            return;
        };
        if let Some((request, callback)) = call.next {
            self.send(request, &Array::new(), callback);
        }
        (call.callback)(
            reply.map(|()| js_sys::Uint8Array::new(&blobs.shift()).to_vec()),
            blobs,
        );
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}
