//! The files that the user has chosen to open.

use js_sys::Array;
use leptos::prelude::window;
use send_wrapper::SendWrapper;
use web_sys::{Blob, Url};

use crate::protocol::requests::Open;
use crate::protocol::{FileToOpen, Part};

/// A local file, which has a blob, or a hosted one, which has a URL.
#[derive(Clone)]
pub struct Picked {
    pub name: String,
    url: Option<String>,
    pub blob: Option<SendWrapper<Blob>>,
}

impl Picked {
    pub fn local(name: String, blob: Blob) -> Self {
        Self {
            name,
            url: None,
            blob: Some(SendWrapper::new(blob)),
        }
    }

    /// The URL is made absolute, because a worker would resolve it against another base.
    pub fn hosted(url: &str, name: Option<String>) -> Self {
        let page = window().location().href().unwrap_or_default();
        let absolute = Url::new_with_base(url, &page).ok();
        let name = name.or_else(|| file_name_in(absolute.as_ref()?));
        Self {
            name: name.unwrap_or_else(|| url.to_owned()),
            url: Some(absolute.map_or_else(|| url.to_owned(), |url| url.href())),
            blob: None,
        }
    }

    /// The dropped folder that the file is in, if any.
    pub fn folder(&self) -> Option<&str> {
        let (top, _) = self.name.split_once('/')?;
        (!["", ".", ".."].contains(&top)).then_some(top)
    }
}

fn file_name_in(url: &Url) -> Option<String> {
    let path = js_sys::decode_uri_component(&url.pathname())
        .ok()?
        .as_string()?;
    let name = path.rsplit('/').next()?;
    (!name.is_empty()).then(|| name.to_owned())
}

/// The name of the first file or of its folder, and how many more there are.
pub fn title_of(files: &[Picked]) -> String {
    let mut names: Vec<&str> = files
        .iter()
        .map(|file| file.folder().unwrap_or(&file.name))
        .collect();
    names.dedup();
    match names[..] {
        [] => String::new(),
        [only] => only.to_owned(),
        [first, ..] => format!("{first} and {} more", names.len() - 1),
    }
}

/// Returns the request, and the blobs to attach to it.
pub fn request_to_open(files: &[Picked], earlier_parts: Vec<Part>) -> (Open, Array) {
    let blobs = files
        .iter()
        .filter_map(|file| file.blob.as_deref().cloned())
        .collect();
    let files = files
        .iter()
        .map(|file| FileToOpen {
            name: file.name.clone(),
            url: file.url.clone(),
        })
        .collect();
    (
        Open {
            files,
            earlier_parts,
        },
        blobs,
    )
}
