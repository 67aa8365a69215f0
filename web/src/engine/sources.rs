//! Reads local and hosted files.
//!
//! Reads are synchronous, which browsers allow only in a worker. Drawing is the exception: it needs many small ranges,
//! so [`fetching`] collects them and fetches them in parallel.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::rc::Rc;

use js_sys::{Array, Promise, Uint8Array};
use send_wrapper::SendWrapper;
use tracewell::sorting::Sorting;
use tracewell::source::ReadAt;
use tracewell::{Error, Result};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::{JsFuture, future_to_promise};
use web_sys::{Blob, FileReaderSync};

use super::hosted::{self, CHANGED, Opened};
use super::windows::{MAX_WINDOW_BYTES, Windows};
use crate::protocol::describe;

const MIN_WINDOW_BYTES: u64 = 16 << 10;
/// The worker receives no messages while it waits for a server, so each request is kept short.
const MAX_REQUEST_BYTES: u64 = 4 << 20;
/// Formats are found from their first bytes, and indexes lie in the last.
const END_WINDOW_BYTES: u64 = 64 << 10;
/// Ranges with a gap up to this size between them are fetched as one, which costs less than a second request.
const BRIDGED_BYTES: u64 = 2 << 10;
/// A drawing that still misses data after this many rounds does not fit in the caches. It then reads synchronously.
const MAX_ROUNDS: usize = 16;

/// A range of a file that was needed and had not been fetched.
type Miss = (Rc<File>, Range<u64>);

thread_local! {
    /// While it is `Some`, a read that would wait is noted here, and fails.
    static MISSES: RefCell<Option<Vec<Miss>>> = const { RefCell::new(None) };
}

/// Runs `draw` until it misses nothing, and in between fetches all that it missed side by side.
/// If that fails, the result is what could be drawn without.
pub async fn fetching<T>(draw: impl Fn() -> T) -> (T, Option<Error>) {
    let mut failure = None;
    for _ in 0..MAX_ROUNDS {
        MISSES.set(Some(Vec::new()));
        let drawn = draw();
        let misses = MISSES.take().unwrap_or_default();
        if misses.is_empty() {
            return (drawn, None);
        }
        if failure.is_some() {
            return (drawn, failure);
        }
        failure = fetch_all(misses).await.err();
    }
    (draw(), failure)
}

async fn fetch_all(mut misses: Vec<Miss>) -> Result<()> {
    misses.order_by_key(|(file, range)| (Rc::as_ptr(file), range.start));
    misses.dedup_by(|(file, next), (last_file, last)| {
        let is_near =
            next.start <= last.end + BRIDGED_BYTES && next.end <= last.start + MAX_WINDOW_BYTES;
        let joins = Rc::ptr_eq(file, last_file) && is_near;
        if joins {
            last.end = last.end.max(next.end);
        }
        joins
    });
    let failure = Rc::new(RefCell::new(None));
    let start = |(file, range): Miss| {
        let failure = failure.clone();
        future_to_promise(async move {
            if let Err(cause) = file.fetch(range).await {
                failure.replace(Some(Error::Read {
                    file: file.name.clone(),
                    cause: io::Error::other(cause),
                }));
            }
            Ok(JsValue::UNDEFINED)
        })
    };
    let fetches: Array = misses.into_iter().map(start).collect();
    // No promise is rejected, since each stores its error in `failure`.
    let _ = JsFuture::from(Promise::all(&fetches)).await;
    failure.take().map_or(Ok(()), Err)
}

struct File {
    name: String,
    size: u64,
    origin: Opened,
    windows: RefCell<Windows>,
    on_fetch: Rc<dyn Fn(u64)>,
}

fn part_of(blob: &Blob, range: &Range<u64>) -> Result<Blob, JsValue> {
    blob.slice_with_f64_and_f64(range.start as f64, range.end as f64)
}

impl File {
    fn get(&self, range: Range<u64>) -> Result<(), String> {
        let bytes = match &self.origin {
            Opened::Ranges(hosted) => hosted.get(range.clone())?,
            Opened::Whole(blob) => {
                let buffer = part_of(blob, &range)
                    .and_then(|part| FileReaderSync::new()?.read_as_array_buffer(&part));
                Uint8Array::new(&buffer.map_err(|error| describe(&error))?.into())
            }
        };
        self.keep(range, bytes)
    }

    async fn fetch(&self, range: Range<u64>) -> Result<(), String> {
        let bytes = match &self.origin {
            Opened::Ranges(hosted) => hosted.fetch(range.clone()).await?,
            Opened::Whole(blob) => {
                let part = part_of(blob, &range).map_err(|error| describe(&error))?;
                Uint8Array::new(
                    &JsFuture::from(part.array_buffer())
                        .await
                        .map_err(|error| describe(&error))?,
                )
            }
        };
        self.keep(range, bytes)
    }

    fn keep(&self, range: Range<u64>, bytes: Uint8Array) -> Result<(), String> {
        if u64::from(bytes.length()) != range.end - range.start {
            return Err(CHANGED.to_owned());
        }
        (self.on_fetch)(range.end - range.start);
        self.windows.borrow_mut().add(range, bytes);
        Ok(())
    }

    /// Chooses the range to fetch for a read. Each fetch is a round trip to another process or machine, so sequential
    /// reads double the size of the window each time: 16 KiB, 32 KiB, 64 KiB, and so on up to a limit.
    fn window_for(&self, offset: u64, length: u64) -> Range<u64> {
        let mut windows = self.windows.borrow_mut();
        let mut read_ahead = 0;
        if let Some(previous) = windows.before(offset)
            && offset < previous.end + END_WINDOW_BYTES
        {
            read_ahead = 2 * (previous.end - previous.start);
            // A long sequential read does not return to its old windows, which would evict those that drawing needs.
            if read_ahead >= MAX_REQUEST_BYTES {
                windows.remove(previous.start);
            }
        }
        let max_bytes = match self.origin {
            Opened::Whole(_) => MAX_WINDOW_BYTES,
            Opened::Ranges(_) => MAX_REQUEST_BYTES,
        };
        let min_bytes = if offset == 0 {
            END_WINDOW_BYTES
        } else {
            MIN_WINDOW_BYTES
        };
        let start = offset.min(self.size.saturating_sub(END_WINDOW_BYTES));
        let wanted_end = offset + read_ahead.max(length).max(min_bytes);
        start..wanted_end.min(start + max_bytes).min(self.size)
    }

    /// Notes that `range` must be fetched, and returns true, if this is called from within [`fetching`].
    fn note_miss(self: &Rc<Self>, range: Range<u64>) -> bool {
        MISSES.with_borrow_mut(|misses| {
            let Some(misses) = misses else {
                return false;
            };
            for start in range.clone().step_by(MAX_WINDOW_BYTES as usize) {
                let end = range.end.min(start + MAX_WINDOW_BYTES);
                misses.push((self.clone(), start..end));
            }
            true
        })
    }
}

pub struct Source(SendWrapper<Rc<File>>);

impl Source {
    /// `on_fetch` is called with the size of every fetch.
    pub fn of_blob(name: &str, blob: Blob, on_fetch: Rc<dyn Fn(u64)>) -> Self {
        Self::new(name, Opened::Whole(blob), on_fetch)
    }

    pub fn of_url(name: &str, url: &str, on_fetch: Rc<dyn Fn(u64)>) -> Result<Self> {
        let origin = hosted::open(url).map_err(|cause| Error::Read {
            file: name.to_owned(),
            cause: io::Error::other(cause),
        })?;
        Ok(Self::new(name, origin, on_fetch))
    }

    fn new(name: &str, origin: Opened, on_fetch: Rc<dyn Fn(u64)>) -> Self {
        let size = match &origin {
            Opened::Ranges(hosted) => hosted.size,
            Opened::Whole(blob) => blob.size() as u64,
        };
        let file = File {
            name: name.to_owned(),
            size,
            origin,
            windows: RefCell::default(),
            on_fetch,
        };
        Self(SendWrapper::new(Rc::new(file)))
    }

    fn missing(&self, offset: u64, length: u64) -> Option<Range<u64>> {
        let end = offset.saturating_add(length).min(self.0.size);
        self.0
            .windows
            .borrow()
            .first_missing(offset..end)
            .map(|start| start..end)
    }
}

impl ReadAt for Source {
    fn size(&self) -> u64 {
        self.0.size
    }

    fn read_at(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let Some(end) = offset
            .checked_add(buffer.len() as u64)
            .filter(|&end| end <= self.0.size)
        else {
            return Err(io::Error::new(
                io::ErrorKind::UnexpectedEof,
                "the file is cut or damaged",
            ));
        };
        while !buffer.is_empty() {
            let copied = self.0.windows.borrow().copy(offset, buffer);
            match copied {
                Some(length) => {
                    offset += length as u64;
                    buffer = &mut buffer[length..];
                }
                None if self.0.note_miss(offset..end) => {
                    return Err(io::ErrorKind::WouldBlock.into());
                }
                None => self
                    .0
                    .get(self.0.window_for(offset, end - offset))
                    .map_err(io::Error::other)?,
            }
        }
        Ok(())
    }

    fn prefetch(&self, ranges: &[(u64, u64)]) {
        for range in ranges
            .iter()
            .filter_map(|&(offset, length)| self.missing(offset, length))
        {
            self.0.note_miss(range);
        }
    }

    fn is_at_hand(&self, offset: u64, length: u64) -> bool {
        self.missing(offset, length).is_none()
    }
}
