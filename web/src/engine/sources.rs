//! Reads of a dropped file or of a hosted one. They are synchronous, which only a worker may be, except while drawing.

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
/// The worker hears nothing while it waits for a server.
const MAX_REQUEST_BYTES: u64 = 4 << 20;
/// Formats are found from their first bytes, and indexes lie in the last.
const END_WINDOW_BYTES: u64 = 64 << 10;
/// Fetching this much in vain costs less than another request.
const BRIDGED_BYTES: u64 = 2 << 10;
/// Past this, what is drawn does not fit in the caches, and is read a block at a time.
const MAX_ROUNDS: usize = 16;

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
        if misses.is_empty() || failure.is_some() {
            return (drawn, failure.filter(|_| !misses.is_empty()));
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
        last.end = if joins {
            last.end.max(next.end)
        } else {
            last.end
        };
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
    let _ = JsFuture::from(Promise::all(
        &misses.into_iter().map(start).collect::<Array>(),
    ))
    .await;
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

    /// Each fetch is a round trip to another process or machine, so reads in sequence fetch ever further ahead.
    fn window_for(&self, offset: u64, length: u64) -> Range<u64> {
        let mut windows = self.windows.borrow_mut();
        let continued = windows
            .before(offset)
            .filter(|last| offset < last.end + END_WINDOW_BYTES);
        let ahead = continued
            .as_ref()
            .map_or(0, |last| 2 * (last.end - last.start));
        let most = if matches!(self.origin, Opened::Whole(_)) {
            MAX_WINDOW_BYTES
        } else {
            MAX_REQUEST_BYTES
        };
        // A stream does not come back, and would push out what the screen needs.
        if let Some(last) = &continued.filter(|_| ahead >= MAX_REQUEST_BYTES) {
            windows.remove(last.start);
        }
        let least = if offset == 0 {
            END_WINDOW_BYTES
        } else {
            MIN_WINDOW_BYTES
        };
        let start = offset.min(self.size.saturating_sub(END_WINDOW_BYTES));
        start
            ..self
                .size
                .min((offset + ahead.max(length).max(least)).min(start + most))
    }

    /// Whether reads are being put off.
    fn note_miss(self: &Rc<Self>, range: Range<u64>) -> bool {
        let pieces = range.clone().step_by(MAX_WINDOW_BYTES as usize);
        let pieces =
            pieces.map(|start| (self.clone(), start..range.end.min(start + MAX_WINDOW_BYTES)));
        MISSES.with_borrow_mut(|misses| {
            misses
                .as_mut()
                .map(|misses| misses.extend(pieces))
                .is_some()
        })
    }
}

pub struct Source(SendWrapper<Rc<File>>);

impl Source {
    /// `on_fetch` hears the size of every fetch.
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
                    offset = offset + length as u64;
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
