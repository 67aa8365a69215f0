//! After a crash of the worker that owns the trace, a new one opens the same files, and the view comes back.

use leptos::prelude::*;

use super::opening::Purpose;
use super::state::App;
use super::{fragment, panel};
use crate::protocol::encode_view;

/// A crash this soon after the last is taken to have the same cause.
const RELAPSE_MS: f64 = 30_000.0;

#[derive(Default)]
pub struct Recovery {
    view: String,
    crashes: u32,
    reopened_ms: f64,
}

/// The view may be what caused it, so the second attempt restores only the markers, and there is no third.
pub fn recover(app: App, message: String) {
    let mut view = untrack(|| fragment::view(app));
    let mut workers = app.workers.borrow_mut();
    let files = workers.files.clone();
    let recovery = &mut workers.recovery;
    recovery.crashes = if js_sys::Date::now() - recovery.reopened_ms < RELAPSE_MS {
        recovery.crashes + 1
    } else {
        1
    };
    let crashes = recovery.crashes;
    if crashes > 1 {
        view.retain(|(key, _)| ["of", "mark"].contains(&key.as_str()));
        view.push(("tab".to_owned(), panel::FILES_TAB.to_owned()));
    }
    recovery.view = encode_view(&view);
    workers.open = None;
    drop(workers);
    if crashes > 2 {
        app.summary.set(None);
        return app.fail(message);
    }
    // A load that the user began meanwhile goes first.
    if app.loading.with_untracked(Option::is_none) {
        app.open(files, Purpose::Reopen);
    }
    app.fail(format!(
        "{}. It was started again.",
        message.trim_end_matches('.')
    ));
}

pub fn restore(app: App) {
    let mut workers = app.workers.borrow_mut();
    workers.recovery.reopened_ms = js_sys::Date::now();
    let view = std::mem::take(&mut workers.recovery.view);
    drop(workers);
    fragment::apply(app, &view);
}
