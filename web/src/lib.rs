//! The viewer. One module runs twice: as the page, and as the worker that owns the trace.

#![cfg(target_arch = "wasm32")]

mod engine;
mod inquiry;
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

    /// Gives an array with the compiled module, which is fetched the first time.
    #[wasm_bindgen(method, js_name = sqlModule)]
    fn sql_module(this: &Host) -> js_sys::Promise;

    /// Gives an array of the script, the style sheet, and each of these modules in gzip.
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

/// Otherwise all that reaches the console, or the page from its worker, is "unreachable".
fn throw_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        wasm_bindgen::throw_str(&panic.to_string())
    }));
}
