//! Shares independent pieces of work among threads. The browser has no extra ones.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Scope, ScopedJoinHandle};

use crate::Result;

/// The caller works too. Each thread begins with a state of its own, and stops at its first error.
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
    /// An item, or the thread that has it.
    pending: VecDeque<Result<Item, usize>>,
    pushed: usize,
}

impl<'scope, 'env, Item: Send + 'scope> Pipeline<'scope, 'env, Item> {
    pub fn new(
        scope: &'scope Scope<'scope, 'env>,
        extra_threads: usize,
        prepare: fn(&mut Item),
    ) -> Self {
        // The caller takes the items alone, and cannot keep up with more.
        let most_threads = extra_threads.min(3);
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
        self.pending.len() <= 8 * self.most_threads
    }

    pub fn push(&mut self, item: Item) {
        if self.threads.len() < self.most_threads {
            let (sender, items) = channel();
            let (done, receiver) = channel();
            let prepare = self.prepare;
            let work = move || {
                items.into_iter().try_for_each(|mut item| {
                    prepare(&mut item);
                    done.send(item).ok()
                })
            };
            self.threads
                .extend(start(self.scope, work).map(|_| (sender, receiver)));
        }
        self.pending
            .push_back(match self.pushed.checked_rem(self.threads.len()) {
                Some(thread) => self.threads[thread]
                    .0
                    .send(item)
                    .map_or_else(|unsent| Ok(unsent.0), |()| Err(thread)),
                None => Ok(item),
            });
        self.pushed += 1;
    }
}

impl<Item> Iterator for Pipeline<'_, '_, Item> {
    type Item = Item;

    /// If a thread panics, the items end early, and its scope passes the panic on.
    fn next(&mut self) -> Option<Item> {
        self.pending
            .pop_front()?
            .map_or_else(|thread| self.threads[thread].1.recv().ok(), Some)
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
