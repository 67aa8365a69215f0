//! What the Export menu saves: the trace in another format, a report, and a picture.

use js_sys::{Array, Promise};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{Blob, HtmlCanvasElement};

use super::state::App;
use super::{dom, fragment, timeline};
use crate::protocol::{Format, MODULES, Report, Request, SQLITE_FORMAT, STOPPED};

pub fn formats() -> impl Iterator<Item = Format> {
    let streamed = tracewell::export::ALL.iter().map(|exporter| Format {
        name: exporter.name,
        about: exporter.about,
        extension: exporter.extensions.first().unwrap_or(&""),
    });
    streamed.chain([SQLITE_FORMAT])
}

/// The name of the first open file, with another ending.
pub fn file_name(app: App, ending: &str) -> String {
    let title = app.title.get_untracked();
    let name = title.split(['.', ' ']).next();
    format!(
        "{}{ending}",
        name.filter(|name| !name.is_empty()).unwrap_or("trace")
    )
}

pub fn picture(app: App) -> Option<()> {
    let picture: HtmlCanvasElement = timeline::picture(app)?;
    let save =
        Closure::once_into_js(move |blob: Blob| _ = dom::save(&file_name(app, ".png"), &blob));
    picture.to_blob(save.unchecked_ref()).ok()
}

/// Of the selected range, if there is one.
pub fn export(app: App, format: Format) {
    let request = Request::Export(
        format.name.to_owned(),
        app.range.get_untracked().map(|range| range.span),
    );
    let parts = if format.name == SQLITE_FORMAT.name {
        app.host.sql_module()
    } else {
        Promise::resolve(&Array::new()).unchecked_into()
    };
    write(app, format.extension, request, parts);
}

/// Of the whole trace. It opens on the present view.
pub fn report(app: App) {
    let view = untrack(|| fragment::view(app));
    let parts = app.host.report_parts(MODULES.map(str::to_owned).to_vec());
    let request = Request::Report(Report {
        view,
        masks_credentials: app.masks_credentials.get_untracked(),
    });
    write(app, ".html", request, parts);
    if app.peer().is_some() {
        app.notice.set(Some(
            "This report holds the run after. `agent report --diff` writes one with both."
                .to_owned(),
        ));
    }
}

fn write(app: App, extension: &str, request: Request, attachments: Promise) {
    if app.summary.with_untracked(Option::is_none) {
        return;
    } else if let Some(other) = app.writing.get_untracked() {
        return app
            .notice
            .set(Some(format!("Wait for {other}, or cancel it.")));
    }
    let name = file_name(app, extension);
    app.notice.set(None);
    app.writing.set(Some(name.clone()));
    app.writer.exchange(
        app,
        request,
        attachments,
        move |reply: Result<Vec<String>, String>, blobs| {
            app.writing.set(None);
            // Its copy of the trace is let go.
            app.writer.stop();
            match reply {
                Ok(remarks) => {
                    let remarks =
                        (!remarks.is_empty()).then(|| format!("{name}: {}", remarks.join(" ")));
                    let earlier = app.notice.get_untracked();
                    app.notice.set(
                        earlier
                            .into_iter()
                            .chain(remarks)
                            .reduce(|one, other| format!("{one} {other}")),
                    );
                    dom::save(&name, blobs.get(0).unchecked_ref());
                }
                Err(message) if message == STOPPED => {}
                Err(message) => app.fail(format!("{name}: {message}")),
            }
        },
    );
}

pub fn banner(app: App) -> Option<impl IntoView> {
    let name = app.writing.get()?;
    Some(view! {
        <div class="banner" role="status">
            <span>"Writing " <b>{name}</b></span>
            <button on:click=move |_| app.writer.stop()>"Cancel"</button>
        </div>
    })
}
