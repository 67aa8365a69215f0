//! Opening files. Each load gets a worker of its own, so that it can fail or be cancelled without harm to what is open.

use std::cell::Cell;
use std::rc::Rc;

use leptos::{prelude::*, task::spawn_local};
use tracewell::sorting::Sorting;
use wasm_bindgen::JsCast;

use super::client::Client;
use super::picked::{self, Picked};
use super::state::{App, Run, Side};
use super::{fragment, panel, recovery};
use crate::protocol::requests::Shift;
use crate::protocol::{OUT_OF_MEMORY, Summary};

/// Why files are opened.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Replace,
    Add,
    Compare,
    /// The same files are opened with the same offsets, after a crash.
    Reopen,
}

#[derive(Clone)]
struct Loading {
    title: String,
    read_bytes: u64,
    total_bytes: u64,
}

/// How far the files that are being opened have been read.
#[derive(Clone, Copy, Default)]
pub struct Progress(RwSignal<Option<Loading>>);

impl Progress {
    pub fn is_loading(self) -> bool {
        self.0.with(Option::is_some)
    }

    /// The title of what is being opened.
    pub fn title(self) -> Option<String> {
        self.0.get().map(|loading| loading.title)
    }

    /// The bytes read, and the total.
    pub fn bytes(self) -> (u64, u64) {
        self.0
            .get()
            .map_or((0, 0), |loading| (loading.read_bytes, loading.total_bytes))
    }

    fn begin(self, title: String) {
        self.0.set(Some(Loading {
            title,
            read_bytes: 0,
            total_bytes: 0,
        }));
    }

    fn advance(self, read_bytes: u64, total_bytes: u64) {
        self.0.update(|loading| {
            if let Some(loading) = loading {
                loading.read_bytes = read_bytes;
                loading.total_bytes = total_bytes;
            }
        });
    }

    fn end(self) {
        self.0.set(None);
    }
}

/// The only way to change what is open. Another trace resets most of the state, so this holds all of it, privately.
#[derive(Clone, Copy)]
pub struct Opener {
    app: App,
}

impl Opener {
    pub fn new(app: App) -> Self {
        Self { app }
    }

    pub fn open(self, files: Vec<Picked>, purpose: Purpose) {
        let main = self.app.main;
        match purpose {
            Purpose::Replace => self.load(main, files, purpose, move || self.stop_comparing()),
            Purpose::Add | Purpose::Reopen => self.load(main, files, purpose, || {}),
            Purpose::Compare => self.compare_picked(files),
        }
    }

    /// Opens the two runs one after the other, since the view of the second depends on the length of the first.
    pub fn compare(self, files_before: Vec<Picked>, files_after: Vec<Picked>) {
        let app = self.app;
        self.load(app.before, files_before, Purpose::Replace, move || {
            app.comparing.set(false);
            spawn_local(async move {
                self.load(app.main, files_after, Purpose::Replace, move || {
                    app.comparing.set(true);
                    app.shared.tabs.choose(panel::CHANGES_TAB);
                });
            });
        });
    }

    /// Two runs are compared with each other, the older first. One run is compared with what is open.
    fn compare_picked(self, files: Vec<Picked>) {
        let app = self.app;
        let messages = app.shared.messages;
        let baseline = if app.comparing.is_on_untracked() {
            app.before
        } else {
            app.main
        };
        let open_files = baseline.trace.files();
        match &runs_in(&files)[..] {
            [] => {}
            [only] if open_files.is_empty() => self.load(app.main, only.clone(), Purpose::Replace, move || {
                // Showing the trace clears the notice, so this has to come after that.
                spawn_local(async move {
                    messages.tell("Now drop the other run at the foot of the page, or choose Open, Compare with.");
                });
            }),
            [after] => self.compare(open_files, after.clone()),
            [before, after] => self.compare(before.clone(), after.clone()),
            runs => messages.fail(format!("{} files or folders were given, and a comparison takes two", runs.len())),
        }
    }

    pub fn swap_runs(self) {
        self.compare(self.app.main.trace.files(), self.app.before.trace.files());
    }

    pub fn stop_comparing(self) {
        let app = self.app;
        if !app.comparing.is_on_untracked() {
            return;
        }
        app.comparing.set(false);
        app.before.queries.worker().stop();
        app.before.trace.close();
        app.before.recovery.reset();
        // The bounds may have shrunk, and the viewport has to stay within them.
        app.main.axis.steer(|viewport| viewport);
    }

    /// Sets the offset of each part of the run's trace.
    pub fn shift(self, run: Run, offsets_ns: Vec<i64>) {
        run.trace
            .ask(Shift { offsets_ns }, move |summary| self.show(run, summary));
    }

    /// What the Cancel button does.
    pub fn cancel(self) {
        self.end_loading(self.app.main);
    }

    /// `on_open` runs just before the trace is shown.
    fn load(
        self,
        run: Run,
        mut files: Vec<Picked>,
        purpose: Purpose,
        on_open: impl FnOnce() + 'static,
    ) {
        if files.is_empty() {
            return;
        }
        let app = self.app;
        let title = picked::title_of(&files);
        if purpose == Purpose::Add {
            files.splice(0..0, run.trace.files());
        }
        let earlier_parts = if purpose == Purpose::Replace {
            Vec::new()
        } else {
            run.trace.facts().parts.clone()
        };
        app.shared.messages.clear_error();
        self.end_loading(run);
        app.progress.begin(title.clone());

        let has_opened = Rc::new(Cell::new(false));
        let client = self.start_client(run, title, has_opened.clone());
        run.trace.begin_loading(client.clone());
        let (request, blobs) = picked::request_to_open(&files, earlier_parts);
        client.ask(request, &blobs, move |reply| {
            match reply {
                Ok(summary) => {
                    has_opened.set(true);
                    if run.side == Side::After {
                        app.kept.keep_copy(&files);
                    }
                    run.trace.finish_loading(files);
                    on_open();
                    self.show(run, summary);
                    if purpose == Purpose::Reopen {
                        fragment::apply(run, app.kept, &run.recovery.finish());
                    }
                }
                Err(message) => app.shared.messages.fail(message),
            }
            self.end_loading(run);
        });
    }

    /// Starts the worker of a load. `has_opened` tells its callbacks when the load is over.
    fn start_client(self, run: Run, title: String, has_opened: Rc<Cell<bool>>) -> Rc<Client> {
        let on_progress = {
            let has_opened = has_opened.clone();
            move |read_bytes, total_bytes| {
                if !has_opened.get() {
                    self.app.progress.advance(read_bytes, total_bytes);
                }
            }
        };
        let on_working = move |rows| run.trace.set_rows_scanned(rows);
        let on_crash = move |cause: String| {
            // A failed allocation aborts the module, which the browser reports as "unreachable".
            let cause = if cause.contains("unreachable") {
                OUT_OF_MEMORY
            } else {
                &cause
            };
            let message = format!("{title}: the viewer stopped: {cause}");
            if has_opened.get() {
                self.recover(run, message);
            } else {
                run.shared.messages.fail(message);
                self.end_loading(run);
            }
        };
        Client::new(
            run.trace.worker_for_loading(),
            on_progress,
            on_working,
            on_crash,
        )
    }

    /// Opens the files again after their worker has crashed, unless it keeps crashing.
    fn recover(self, run: Run, message: String) {
        let messages = run.shared.messages;
        let outcome = run.recovery.note_crash(untrack(|| fragment::view(run)));
        run.trace.end_worker();
        if outcome == recovery::Outcome::GiveUp {
            run.trace.hide();
            messages.fail(message);
            return;
        }
        // A load that the user has begun in the meantime takes precedence.
        if !untrack(|| self.app.progress.is_loading()) {
            self.load(run, run.trace.files(), Purpose::Reopen, || {});
        }
        messages.fail(format!(
            "{}. It was started again.",
            message.trim_end_matches('.')
        ));
    }

    /// Abandons whatever either run is loading.
    fn end_loading(self, run: Run) {
        let was_loading = run.trace.abandon_loading();
        self.app.main.trace.abandon_loading();
        self.app.before.trace.abandon_loading();
        self.app.progress.end();
        // If the load was a reopening after a crash, the trace on screen is left without a worker.
        if was_loading && run.trace.client().is_none() && untrack(|| run.trace.is_open()) {
            run.trace.hide();
        }
    }

    /// The first trace gets the view in the page's address. Later ones start afresh.
    fn show(self, run: Run, summary: Summary) {
        let is_main = run.side == Side::After;
        let is_first = is_main && !untrack(|| run.trace.is_open());
        document().set_title(&format!("{} – Tracewell", untrack(|| run.trace.title())));
        run.queries.worker().stop();
        if is_main {
            self.app.saving.cancel();
        }
        run.trace.show(summary);
        run.reset_for_new_trace();
        run.shared.messages.clear_notice();
        if is_first {
            fragment::apply(run, self.app.kept, &fragment::of_page());
        }
    }
}

/// Groups files into runs, the oldest first. Each folder is one run, and so is each file outside a folder.
pub fn runs_in(files: &[Picked]) -> Vec<Vec<Picked>> {
    let share_a_folder =
        |one: &Picked, next: &Picked| one.folder().is_some() && one.folder() == next.folder();
    let mut runs: Vec<_> = files.chunk_by(share_a_folder).map(<[_]>::to_vec).collect();
    runs.order_by_key(|run| modified_at_ms(&run[0]));
    runs
}

fn modified_at_ms(file: &Picked) -> Option<i64> {
    let file = file.blob.as_deref()?.dyn_ref::<web_sys::File>()?;
    Some(file.last_modified() as i64)
}
