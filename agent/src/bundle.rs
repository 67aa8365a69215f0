//! The built viewer: the embedded copy, or the folder that `TRACEWELL_VIEWER_DIR` names.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;

pub const PAGE: &str = "index.html";
/// What the page loads, with their media types.
pub const ASSETS: [(&str, &str); 4] = [
    ("viewer.js", "text/javascript"),
    ("viewer.wasm", "application/wasm"),
    ("viewer.css", "text/css"),
    ("example.twl", "application/octet-stream"),
];

#[cfg(has_viewer)]
const EMBEDDED: &[(&str, &[u8])] = &[
    (PAGE, include_bytes!("../viewer/index.html.gz")),
    ("viewer.js", include_bytes!("../viewer/viewer.js.gz")),
    ("viewer.wasm", include_bytes!("../viewer/viewer.wasm.gz")),
    ("viewer.css", include_bytes!("../viewer/viewer.css.gz")),
    ("example.twl", include_bytes!("../viewer/example.twl.gz")),
];
#[cfg(not(has_viewer))]
const EMBEDDED: &[(&str, &[u8])] = &[];

pub fn bytes(name: &str) -> Result<Vec<u8>> {
    if let Some(folder) = std::env::var_os("TRACEWELL_VIEWER_DIR").filter(|folder| !folder.is_empty()) {
        let path = Path::new(&folder).join(name);
        let advice = "TRACEWELL_VIEWER_DIR must name the folder that `cargo xtask viewer` builds";
        return std::fs::read(&path).with_context(|| format!("{advice}; could not read {}", path.display()));
    }
    let (_, gzipped) = EMBEDDED.iter().find(|file| file.0 == name).context(
        "this agent was built without the viewer: run `cargo xtask bundle` and build it again, \
         or run `cargo xtask viewer` and set TRACEWELL_VIEWER_DIR=target/viewer",
    )?;
    let mut bytes = Vec::new();
    GzDecoder::new(*gzipped).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn text(name: &str) -> Result<String> {
    String::from_utf8(bytes(name)?).with_context(|| format!("the viewer's {name} is not text"))
}
