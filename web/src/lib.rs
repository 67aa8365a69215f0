//! The viewer. The same WebAssembly module runs as the page (`ui`) and as the worker that owns the trace (`engine`).
//! The two exchange the messages of `protocol`.

#![cfg(target_arch = "wasm32")]

mod engine;

mod protocol;
mod ui;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// What `boot.js` knows about the way the page was delivered.
    #[derive(Clone)]
    pub type Host;

    /// The traces of a single-file report.
    #[wasm_bindgen(method, getter)]
    fn embedded(this: &Host) -> Vec<web_sys::File>;

    /// The run that they are compared with.
    #[wasm_bindgen(method, getter, js_name = embeddedBefore)]
    fn embedded_before(this: &Host) -> Vec<web_sys::File>;

    #[wasm_bindgen(method, getter, js_name = isSingleFile)]
    fn is_single_file(this: &Host) -> bool;

    #[wasm_bindgen(method, js_name = spawnWorker)]
    fn spawn_worker(this: &Host) -> web_sys::Worker;

    /// Resolves to an array that holds SQLite's compiled module, which is fetched on first use.
    #[wasm_bindgen(method, js_name = sqlModule)]
    fn sql_module(this: &Host) -> js_sys::Promise;

    /// Resolves to an array of the script, the style sheet, and each of `modules` compressed with gzip.
    #[wasm_bindgen(method, js_name = reportParts)]
    fn report_parts(this: &Host, modules: Vec<String>) -> js_sys::Promise;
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

/// Turns a panic into an exception that carries its message. Without this, the browser reports only "unreachable".
fn throw_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        wasm_bindgen::throw_str(&panic.to_string());
    }));
}
