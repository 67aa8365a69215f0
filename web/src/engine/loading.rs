//! Imports the files of an `Open` request, and tells the page how far it has read.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use js_sys::{Array, Date};
use tracewell::compose::Part;
use tracewell::source::{Input, ReadAt};
use tracewell::{Result, import};
use wasm_bindgen::JsCast;

use super::sources::Source;
use super::{PROGRESS_EVERY_MS, explain_out_of_memory, options, summary, tell};
use crate::protocol::FileToOpen;
use crate::protocol::requests::Open;
use crate::protocol::wire::Notice;

/// `blobs` has the content of each file that has no URL.
pub fn load(request: Open, blobs: &Array) -> Result<Vec<Part>> {
    let first_name = request
        .files
        .first()
        .map(|file| file.name.clone())
        .unwrap_or_default();
    let inputs = inputs(request.files, blobs)?;
    let mut parts = import::load_parts(inputs, &options())
        .map_err(|error| explain_out_of_memory(error, &first_name))?;
    for part in &mut parts {
        let name = summary::name_of(part);
        let earlier = request
            .earlier_parts
            .iter()
            .find(|earlier| earlier.name == name);
        part.offset_ns = earlier.map_or(0, |earlier| earlier.offset_ns);
    }
    Ok(parts)
}

fn inputs(files: Vec<FileToOpen>, blobs: &Array) -> Result<Vec<Input>> {
    let progress = Rc::new(Progress::default());
    progress.told_at_ms.set(Date::now());
    let on_fetch: Rc<dyn Fn(u64)> = {
        let progress = progress.clone();
        Rc::new(move |bytes| progress.advance(bytes))
    };
    let mut inputs = Vec::new();
    for FileToOpen { name, url } in files {
        let source = match url {
            Some(url) => Source::of_url(&name, &url, on_fetch.clone())?,
            None => Source::of_blob(&name, blobs.shift().unchecked_into(), on_fetch.clone()),
        };
        progress.total_bytes.update(|total| total + source.size());
        inputs.push(Input::new(name, Arc::new(source)));
    }
    Ok(inputs)
}

#[derive(Default)]
struct Progress {
    read_bytes: Cell<u64>,
    total_bytes: Cell<u64>,
    told_at_ms: Cell<f64>,
}

impl Progress {
    fn advance(&self, bytes: u64) {
        let read = self.read_bytes.get() + bytes;
        self.read_bytes.set(read);
        let size = self.total_bytes.get();
        if Date::now() - self.told_at_ms.get() >= PROGRESS_EVERY_MS || read >= size {
            self.told_at_ms.set(Date::now());
            tell(&Notice::Progress { read, size }, &Array::new());
        }
    }
}
