//! The built viewer: the embedded copy, or the folder that `TRACEWELL_VIEWER_DIR` names.

use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

pub const PAGE: &str = "index.html";
/// What a page may load, with their media types.
const ASSETS: [(&str, &str); 5] = [
    ("viewer.js", "text/javascript"),
    ("viewer.wasm", "application/wasm"),
    ("sql.wasm", "application/wasm"),
    ("viewer.css", "text/css"),
    ("example.twl", "application/octet-stream"),
];
/// The name and the gzipped content of each file of the viewer. The build script makes this list.
const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/viewer.rs"));

fn folder() -> Option<PathBuf> {
    std::env::var_os("TRACEWELL_VIEWER_DIR")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
}

fn embedded(name: &str) -> Result<&'static [u8]> {
    let (_, gzipped) = EMBEDDED.iter().find(|(known, _)| *known == name).context(
        "this agent was built without the viewer: run `cargo xtask bundle` and build it again, \
         or run `cargo xtask viewer` and set TRACEWELL_VIEWER_DIR=target/viewer",
    )?;
    Ok(gzipped)
}

/// The assets that this viewer has, with their media types.
pub fn assets() -> impl Iterator<Item = (&'static str, &'static str)> {
    ASSETS.into_iter().filter(|(name, _)| {
        folder().map_or(embedded(name).is_ok(), |folder| folder.join(name).exists())
    })
}

/// The name and the gzipped content of each WebAssembly module.
pub fn gzipped_modules() -> Result<Vec<(&'static str, Vec<u8>)>> {
    let gzipped = |name| {
        if folder().is_none() {
            return Ok((name, embedded(name)?.to_vec()));
        }
        let mut module = GzEncoder::new(Vec::new(), Compression::default());
        module.write_all(&bytes(name)?)?;
        Ok((name, module.finish()?))
    };
    assets()
        .map(|(name, _)| name)
        .filter(|name| name.ends_with(".wasm"))
        .map(gzipped)
        .collect()
}

pub fn bytes(name: &str) -> Result<Vec<u8>> {
    if let Some(path) = folder().map(|folder| folder.join(name)) {
        let advice = "TRACEWELL_VIEWER_DIR must name the folder that `cargo xtask viewer` builds";
        return std::fs::read(&path)
            .with_context(|| format!("{advice}; could not read {}", path.display()));
    }
    let mut bytes = Vec::new();
    GzDecoder::new(embedded(name)?).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn text(name: &str) -> Result<String> {
    String::from_utf8(bytes(name)?).with_context(|| format!("the viewer's {name} is not text"))
}
