//! The page with no trace open.

use leptos::prelude::*;

use super::intake::FilePicker;
use super::kept::Shelf;
use super::opening::{Opener, Purpose};
use super::picked::Picked;
use crate::Host;

pub fn welcome(
    host: &'static Host,
    opener: Opener,
    picker: FilePicker,
    shelf: Shelf,
) -> impl IntoView {
    let open_example =
        move |_| opener.open(vec![Picked::hosted("example.twl", None)], Purpose::Replace);
    let formats = tracewell::import::formats().map(|(_, about)| view! { <li>{about}</li> });
    view! {
        <section class="welcome">
            <h2>"Where did the time go?"</h2>
            <div class="target">
                <p>"Drop traces or a folder anywhere on this page, or paste one."</p>
                <p class="row">
                    <button class="primary" on:click=move |_| picker.pick_files(Purpose::Replace)>"Open files"</button>
                    <button on:click=move |_| picker.pick_folder(Purpose::Replace)>"Open a folder"</button>
                    <button on:click=move |_| picker.pick_files(Purpose::Compare)>"Compare two runs"</button>
                    <button hidden=host.is_single_file() on:click=open_example>"Open the example"</button>
                </p>
                <p class="muted">"Files are read in this tab, and never leave your machine."</p>
            </div>
            {shelf.list()}
            <h3>"Record one"</h3>
            <p><code>"agent record --open -- make -j2"</code></p>
            <h3>"It reads"</h3>
            <ul>{formats.collect_view()}</ul>
            <p class="muted">"Also gzip, zstd, xz, zip and tar. Files that are opened together become one trace."</p>
        </section>
    }
}
