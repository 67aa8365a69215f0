//! The page's end of the conversation with a worker.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use gloo_events::EventListener;
use js_sys::Array;

use wasm_bindgen::JsCast;
use web_sys::{ErrorEvent, MessageEvent, Worker};

use crate::protocol::describe;
use crate::protocol::requests::{AnyRequest, Kind, Request};
use crate::protocol::wire::{Notice, Reply, pack, unpack};

/// Takes the parts of a reply, or the message of an error.
type Callback = Box<dyn FnOnce(Result<Array, String>)>;

/// A request that was sent and has not been answered.
struct Call {
    id: u32,
    callback: Callback,
    /// A newer request of the same kind, which is sent when this one is answered.
    next: Option<(AnyRequest, Callback)>,
}

/// Dropping it ends the worker, and no callback runs after that.
pub struct Client {
    worker: Worker,
    last_id: Cell<u32>,
    calls: RefCell<HashMap<Kind, Call>>,
    _listeners: [EventListener; 2],
}

impl Client {
    /// `on_progress` is called with the bytes read and the total size, and `on_working` as [`Notice::Working`] says.
    pub fn new(
        worker: Worker,
        on_progress: impl Fn(u64, u64) + 'static,
        on_working: impl Fn(Option<u64>) + 'static,
        on_crash: impl Fn(String) + 'static,
    ) -> Rc<Self> {
        Rc::new_cyclic(|client: &std::rc::Weak<Self>| {
            let client = client.clone();
            let messages = EventListener::new(&worker, "message", move |event| {
                let data = event.unchecked_ref::<MessageEvent>().data();
                let Some((notice, parts)) = unpack(&data) else {
                    return;
                };
                match notice {
                    Notice::Reply(id, outcome) => {
                        if let Some(client) = client.upgrade() {
                            client.receive(id, outcome.map(|()| parts));
                        }
                    }
                    Notice::Progress { read, size } => on_progress(read, size),
                    Notice::Working(rows) => on_working(rows),
                }
            });
            let errors = EventListener::new(&worker, "error", move |event| {
                let cause = match event.dyn_ref::<ErrorEvent>() {
                    Some(error) => error.message(),
                    None => "it could not start".to_owned(),
                };
                on_crash(cause);
            });
            Self {
                worker,
                last_id: Cell::new(0),
                calls: RefCell::default(),
                _listeners: [messages, errors],
            }
        })
    }

    /// Sends `request`, and calls `then` with its reply. Only the newest request of a kind is sure to be answered.
    pub fn ask<R: Request>(
        &self,
        request: R,
        attachments: &Array,
        then: impl FnOnce(Result<R::Reply, String>) + 'static,
    ) {
        let callback: Callback =
            Box::new(move |parts| then(parts.and_then(|parts| Reply::decode(&parts))));
        self.send_or_queue(request.into(), attachments, callback);
    }

    /// Fails every request that has been sent and not answered. Call this before the worker is ended.
    pub fn fail_all(&self, reason: &str) {
        for call in self.calls.take().into_values() {
            (call.callback)(Err(reason.to_owned()));
        }
    }

    fn send_or_queue(&self, request: AnyRequest, attachments: &Array, callback: Callback) {
        if request.waits_its_turn()
            && let Some(call) = self.calls.borrow_mut().get_mut(&request.kind())
        {
            call.next = Some((request, callback));
            return;
        }
        self.send(&request, attachments, callback);
    }

    fn send(&self, request: &AnyRequest, attachments: &Array, callback: Callback) {
        let id = self.last_id.get().wrapping_add(1);
        self.last_id.set(id);
        if let Err(error) = self.worker.post_message(&pack(&(id, request), attachments)) {
            callback(Err(describe(&error)));
            return;
        }
        let call = Call {
            id,
            callback,
            next: None,
        };
        self.calls.borrow_mut().insert(request.kind(), call);
    }

    fn receive(&self, id: u32, reply: Result<Array, String>) {
        let answered = self
            .calls
            .borrow_mut()
            .extract_if(|_, call| call.id == id)
            .next();
        let Some((_, call)) = answered else {
            return;
        };
        if let Some((request, callback)) = call.next {
            self.send(&request, &Array::new(), callback);
        }
        (call.callback)(reply);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.worker.terminate();
    }
}
