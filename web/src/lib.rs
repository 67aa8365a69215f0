//! The viewer. One module runs twice: as the page, and as the worker that owns the trace.

#![cfg(target_arch = "wasm32")]

mod engine;
mod protocol;
mod ui;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// What `boot.js` knows about the way the page was delivered.
    pub type Host;

    /// The traces of a single-file report.
    #[wasm_bindgen(method, getter)]
    fn embedded(this: &Host) -> Vec<web_sys::File>;

    #[wasm_bindgen(method, getter, js_name = isSingleFile)]
    fn is_single_file(this: &Host) -> bool;

    #[wasm_bindgen(method, js_name = spawnWorker)]
    fn spawn_worker(this: &Host) -> web_sys::Worker;
}

#[wasm_bindgen]
pub fn start_page(host: Host) {
    throw_on_panic();
    ui::start(host);
}

#[wasm_bindgen]
pub fn start_engine() {
    throw_on_panic();
    engine::start();
}

/// Otherwise all that reaches the console, or the page from its worker, is "unreachable".
fn throw_on_panic() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_str(&panic.to_string())));
}
