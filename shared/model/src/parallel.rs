//! Shares independent pieces of work among threads. The browser has no extra ones.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Scope, ScopedJoinHandle};

use crate::Result;

/// Does `work` for each item, on the calling thread and up to `extra_threads` others.
///
/// Each thread begins with a state of its own, and stops at its first error.
pub fn for_each<Item, State>(
    items: impl Iterator<Item = Item> + Send,
    extra_threads: usize,
    begin: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, Item) -> Result<()> + Sync,
) -> Result<()> {
    let items = Mutex::new(items);
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = || {
        let mut state = begin();
        std::iter::from_fn(next).try_for_each(|item| work(&mut state, item))
    };
    thread::scope(|scope| {
        let others: Vec<_> = (0..extra_threads)
            .map_while(|_| start(scope, drain))
            .collect();
        let own = drain();
        others.into_iter().map(result_of).fold(own, Result::and)
    })
}

/// Does `aside` on another thread while `work` goes on, or if there is none, when `work` asks for its result.
pub fn meanwhile<Aside: Send, Outcome>(
    aside: impl Fn() -> Aside + Sync,
    work: impl FnOnce(Box<dyn FnOnce() -> Aside + '_>) -> Outcome,
) -> Outcome {
    thread::scope(|scope| {
        let other = start(scope, &aside);
        work(Box::new(|| other.map_or_else(&aside, result_of)))
    })
}

/// Has other threads prepare items, and gives them back in their order. With no thread, they come back as they were.
pub struct Pipeline<'scope, 'env, Item> {
    scope: &'scope Scope<'scope, 'env>,
    prepare: fn(&mut Item),
    most_threads: usize,
    /// Each starts when it is first needed.
    threads: Vec<(Sender<Item>, Receiver<Item>)>,
    pending: VecDeque<Pending<Item>>,
    pushed: usize,
}

enum Pending<Item> {
    /// No thread could take the item, so it comes back unprepared.
    Kept(Item),
    /// The thread with this index has the item.
    Sent(usize),
}

/// The caller consumes the items alone, and cannot keep up with more threads than this.
const MAX_PIPELINE_THREADS: usize = 3;
const PENDING_ITEMS_PER_THREAD: usize = 8;

impl<'scope, 'env, Item: Send + 'scope> Pipeline<'scope, 'env, Item> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        extra_threads: usize,
        prepare: fn(&mut Item),
    ) -> Self {
        let most_threads = extra_threads.min(MAX_PIPELINE_THREADS);
        Self {
            scope,
            prepare,
            most_threads,
            threads: Vec::new(),
            pending: VecDeque::new(),
            pushed: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        self.pending.len() <= PENDING_ITEMS_PER_THREAD * self.most_threads
    }

    pub fn push(&mut self, item: Item) {
        if self.threads.len() < self.most_threads {
            let (sender, items) = channel();
            let (done, receiver) = channel();
            let prepare = self.prepare;
            let work = move || {
                for mut item in items {
                    prepare(&mut item);
                    if done.send(item).is_err() {
                        return;
                    }
                }
            };
            if start(self.scope, work).is_some() {
                self.threads.push((sender, receiver));
            }
        }
        // The threads take the items in turn.
        let pending = match self.pushed.checked_rem(self.threads.len()) {
            Some(thread) => match self.threads[thread].0.send(item) {
                Ok(()) => Pending::Sent(thread),
                Err(unsent) => Pending::Kept(unsent.0),
            },
            None => Pending::Kept(item),
        };
        self.pending.push_back(pending);
        self.pushed += 1;
    }
}

impl<Item> Iterator for Pipeline<'_, '_, Item> {
    type Item = Item;

    /// If a thread panics, the items end early, and its scope passes the panic on.
    fn next(&mut self) -> Option<Item> {
        match self.pending.pop_front()? {
            Pending::Kept(item) => Some(item),
            Pending::Sent(thread) => self.threads[thread].1.recv().ok(),
        }
    }
}

fn start<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Option<ScopedJoinHandle<'scope, T>> {
    if cfg!(target_family = "wasm") {
        None
    } else {
        thread::Builder::new().spawn_scoped(scope, work).ok()
    }
}

fn result_of<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
