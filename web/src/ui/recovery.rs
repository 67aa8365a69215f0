//! Decides what comes back after a crash of the worker that owns the trace.
//!
//! After the first crash a new worker opens the same files, and the whole view is restored. The view itself may have
//! caused the crash, so after a second one only the markers are restored. After a third the trace is closed.

use leptos::prelude::*;

use super::panel;
use crate::protocol::encode_view;

/// A crash this soon after the trace was reopened is taken to have the same cause as the last.
const RELAPSE_MS: f64 = 30_000.0;

#[derive(Clone, Copy, Default)]
pub struct Recovery(StoredValue<Attempt>);

#[derive(Default)]
struct Attempt {
    /// The view to restore, as the fragment of a link.
    fragment: String,
    crashes_in_a_row: u32,
    reopened_at_ms: f64,
}

#[derive(PartialEq)]
pub enum Outcome {
    Reopen,
    GiveUp,
}

impl Recovery {
    /// `view` has the keys and values of the link at the time of the crash.
    pub fn note_crash(self, mut view: Vec<(String, String)>) -> Outcome {
        let mut attempt = self.0.write_value();
        if js_sys::Date::now() - attempt.reopened_at_ms < RELAPSE_MS {
            attempt.crashes_in_a_row += 1;
        } else {
            attempt.crashes_in_a_row = 1;
        }
        if attempt.crashes_in_a_row > 1 {
            view.retain(|(key, _)| key == "of" || key == "mark");
            view.push(("tab".to_owned(), panel::FILES_TAB.to_owned()));
        }
        attempt.fragment = encode_view(&view);
        if attempt.crashes_in_a_row > 2 {
            Outcome::GiveUp
        } else {
            Outcome::Reopen
        }
    }

    /// Call this once the trace is open again. It returns the fragment of the view to restore.
    pub fn finish(self) -> String {
        let mut attempt = self.0.write_value();
        attempt.reopened_at_ms = js_sys::Date::now();
        std::mem::take(&mut attempt.fragment)
    }

    pub fn reset(self) {
        self.0.set_value(Attempt::default());
    }
}
