//! Synchronous reads of a dropped file or of a hosted one, which only a worker may make.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use js_sys::Uint8Array;
use send_wrapper::SendWrapper;
use tracewell::source::ReadAt;
use wasm_bindgen::JsValue;
use web_sys::{Blob, FileReaderSync, XmlHttpRequest, XmlHttpRequestResponseType};

use crate::protocol::describe;

const MIN_WINDOW_BYTES: u64 = 1 << 16;
const MAX_WINDOW_BYTES: u64 = 4 << 20;
const KEPT_BYTES: u64 = 2 * MAX_WINDOW_BYTES;

enum Origin {
    Blob(Blob),
    Ranges(String),
}

/// Bytes that were fetched together. They stay outside the module's memory.
struct Window {
    start: u64,
    end: u64,
    bytes: Uint8Array,
}

/// Each fetch is a round trip to another process or machine, so reads in sequence fetch ever further ahead.
pub struct Source {
    size: u64,
    origin: SendWrapper<Origin>,
    windows: SendWrapper<RefCell<VecDeque<Window>>>,
    on_fetch: SendWrapper<Rc<dyn Fn(u64)>>,
}

impl Source {
    /// `on_fetch` hears the size of every fetch.
    pub fn of_blob(blob: Blob, on_fetch: Rc<dyn Fn(u64)>) -> Self {
        Self::new(blob.size() as u64, Origin::Blob(blob), on_fetch)
    }

    pub fn of_url(url: &str, on_fetch: Rc<dyn Fn(u64)>) -> io::Result<Self> {
        let mut response = get(url, Some((0, 1)), XmlHttpRequestResponseType::Blob)?;
        if response.status() != Ok(200) {
            let range = response.get_response_header("Content-Range").ok().flatten();
            if let Some(size) = range.and_then(|range| range.rsplit_once('/')?.1.parse().ok()) {
                return Ok(Self::new(size, Origin::Ranges(url.to_owned()), on_fetch));
            }
            // Another origin may answer ranges and yet hide their headers.
            response = get(url, None, XmlHttpRequestResponseType::Blob)?;
        }
        Ok(Self::of_blob(response.response().map_err(failure)?.into(), on_fetch))
    }

    fn new(size: u64, origin: Origin, on_fetch: Rc<dyn Fn(u64)>) -> Self {
        let windows = SendWrapper::new(RefCell::default());
        Self { size, origin: SendWrapper::new(origin), windows, on_fetch: SendWrapper::new(on_fetch) }
    }

    fn fetch(&self, start: u64, end: u64) -> io::Result<()> {
        let buffer = match &*self.origin {
            Origin::Blob(blob) => {
                let part = blob.slice_with_f64_and_f64(start as f64, end as f64).map_err(failure)?;
                FileReaderSync::new().and_then(|reader| reader.read_as_array_buffer(&part)).map(JsValue::from)
            }
            Origin::Ranges(url) => get(url, Some((start, end)), XmlHttpRequestResponseType::Arraybuffer)?.response(),
        };
        let bytes = Uint8Array::new(&buffer.map_err(failure)?);
        if u64::from(bytes.length()) != end - start {
            return Err(io::Error::other("it changed while it was open; open it again"));
        }
        (self.on_fetch)(end - start);
        let mut windows = self.windows.borrow_mut();
        windows.push_front(Window { start, end, bytes });
        while windows.len() > 1 && windows.iter().map(|window| window.end - window.start).sum::<u64>() > KEPT_BYTES {
            windows.pop_back();
        }
        Ok(())
    }

    /// Copies what a window has from `offset` on, and says how much that was.
    fn copy_kept(&self, offset: u64, buffer: &mut [u8]) -> Option<usize> {
        let windows = self.windows.borrow();
        let window = windows.iter().find(|window| (window.start..window.end).contains(&offset))?;
        let (from, length) = ((offset - window.start) as u32, (window.end - offset).min(buffer.len() as u64) as u32);
        window.bytes.subarray(from, from + length).copy_to(&mut buffer[..length as usize]);
        Some(length as usize)
    }
}

impl ReadAt for Source {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        if offset.checked_add(buffer.len() as u64).is_none_or(|end| end > self.size) {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the file is cut or damaged"));
        }
        while !buffer.is_empty() {
            if let Some(length) = self.copy_kept(offset, buffer) {
                offset += length as u64;
                buffer = &mut buffer[length..];
                continue;
            }
            let continued = self.windows.borrow().iter().find(|window| window.end == offset).map(|w| w.end - w.start);
            let length = continued.map_or(0, |length| 2 * length).max(buffer.len() as u64);
            self.fetch(offset, self.size.min(offset + length.clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES)))?;
        }
        Ok(())
    }
}

/// `range` leaves out its end.
fn get(url: &str, range: Option<(u64, u64)>, body: XmlHttpRequestResponseType) -> io::Result<XmlHttpRequest> {
    let request = XmlHttpRequest::new().map_err(failure)?;
    request.open_with_async("GET", url, false).map_err(failure)?;
    request.set_response_type(body);
    if let Some((start, end)) = range {
        request.set_request_header("Range", &format!("bytes={start}-{}", end - 1)).map_err(failure)?;
    }
    let unreachable = "its server did not answer, or does not let other sites read it (CORS)";
    request.send().map_err(|_| io::Error::other(unreachable))?;
    match request.status().map_err(failure)? {
        // An empty file has no first byte.
        200 | 206 | 416 => Ok(request),
        status => Err(io::Error::other(format!("its server answered with HTTP status {status}"))),
    }
}

fn failure(error: JsValue) -> io::Error {
    io::Error::other(describe(&error))
}
