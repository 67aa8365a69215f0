//! What the Export menu saves: the trace in another format, a report, and a picture.

use js_sys::{Array, Promise};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{Blob, HtmlCanvasElement};

use super::aside::Aside;
use super::state::{Messages, OpenTrace, Run, Selection};
use super::{dom, fragment, timeline};
use crate::protocol::requests::{Export, Request, WriteReport};
use crate::protocol::wire::SavedFile;
use crate::protocol::{Format, MODULES, SQLITE_FORMAT, STOPPED};

pub fn formats() -> impl Iterator<Item = Format> {
    let streamed = tracewell::export::ALL.iter().map(|exporter| Format {
        name: exporter.name,
        about: exporter.about,
        extension: exporter.extensions.first().unwrap_or(&""),
    });
    streamed.chain([SQLITE_FORMAT])
}

/// The name of the first open file, with another ending.
pub fn file_name(trace: OpenTrace, ending: &str) -> String {
    let title = untrack(|| trace.title());
    match title.split(['.', ' ']).next() {
        None | Some("") => format!("trace{ending}"),
        Some(stem) => format!("{stem}{ending}"),
    }
}

/// Saves the tracks that are in sight as a PNG.
pub fn picture(run: Run) {
    let Some(picture): Option<HtmlCanvasElement> = untrack(|| timeline::picture(run)) else {
        return;
    };
    let save = Closure::once_into_js(move |blob: Blob| {
        dom::save(&file_name(run.trace, ".png"), &blob);
    });
    // This fails only for a canvas with pixels from another origin, and ours has none.
    let _ = picture.to_blob(save.unchecked_ref());
}

/// Writes exports and reports, one at a time, in a worker of their own.
#[derive(Clone, Copy)]
pub struct Saving {
    trace: OpenTrace,
    messages: Messages,
    writer: Aside,
    file_being_written: RwSignal<Option<String>>,
    masks_credentials: RwSignal<bool>,
}

impl Saving {
    pub fn new(trace: OpenTrace, messages: Messages) -> Self {
        Self {
            trace,
            messages,
            writer: Aside::new(trace),
            file_being_written: RwSignal::new(None),
            masks_credentials: RwSignal::new(true),
        }
    }

    pub fn file_being_written(self) -> Option<String> {
        self.file_being_written.get()
    }

    pub fn masks_credentials(self) -> bool {
        self.masks_credentials.get()
    }

    pub fn set_masks_credentials(self, masks: bool) {
        self.masks_credentials.set(masks);
    }

    pub fn cancel(self) {
        self.writer.stop();
    }

    /// Exports the selected range of time, or else the whole trace.
    pub fn export(self, format: Format, selection: Selection) {
        let request = Export {
            format: format.name.to_owned(),
            span: untrack(|| selection.range()).map(|range| range.span),
        };
        let attachments = if format.name == SQLITE_FORMAT.name {
            self.trace.host().sql_module()
        } else {
            Promise::resolve(&Array::new()).unchecked_into()
        };
        self.write(format.extension, request, attachments);
    }

    /// Saves a report that holds the whole trace, and opens on the present view of `run`.
    pub fn report(self, run: Run) {
        let request = WriteReport {
            view: untrack(|| fragment::view(run)),
            masks_credentials: self.masks_credentials.get_untracked(),
        };
        let modules = MODULES.map(str::to_owned).to_vec();
        self.write(".html", request, self.trace.host().report_parts(modules));
        if run.comparing.is_on_untracked() {
            self.messages.tell(
                "This report holds the run after. `agent report --diff` writes one with both.",
            );
        }
    }

    fn write(
        self,
        extension: &str,
        request: impl Request<Reply = SavedFile> + 'static,
        attachments: Promise,
    ) {
        if !untrack(|| self.trace.is_open()) {
            return;
        }
        if let Some(other) = self.file_being_written.get_untracked() {
            self.messages
                .tell(format!("Wait for {other}, or cancel it."));
            return;
        }
        let name = file_name(self.trace, extension);
        self.messages.clear_notice();
        self.file_being_written.set(Some(name.clone()));
        self.writer.ask(request, attachments, move |reply| {
            self.file_being_written.set(None);
            // Ending the worker frees its copy of the trace.
            self.writer.stop();
            match reply {
                Ok(file) => {
                    if !file.remarks.is_empty() {
                        self.messages
                            .tell_also(format!("{name}: {}", file.remarks.join(" ")));
                    }
                    dom::save(&name, &file.content);
                }
                Err(message) if message == STOPPED => {}
                Err(message) => self.messages.fail(format!("{name}: {message}")),
            }
        });
    }
}
