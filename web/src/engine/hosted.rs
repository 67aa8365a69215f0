//! Ranges of a file on a web server. A request that fails is tried again, and a file that changes is noticed.

use std::cell::RefCell;
use std::ops::Range;

use gloo_timers::future::TimeoutFuture;
use js_sys::{Promise, Uint8Array};
use tracewell_view::versions::{Fetched, Verdict, Versions};
use wasm_bindgen::JsValue;
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, XmlHttpRequest, XmlHttpRequestResponseType as Body};

use crate::protocol::describe;

/// The pause after each attempt. A synchronous read cannot pause, and tries again at once.
const PAUSES_MS: [u32; 3] = [200, 1000, 0];
const RANGE_TIMEOUT_MS: u32 = 60_000;
const UNREACHABLE: &str = "its server did not answer, or does not let other sites read it (CORS)";
pub const CHANGED: &str = "it changed while it was open; open it again";

pub enum Opened {
    Ranges(Hosted),
    /// A local file, or the whole download from a server that does not support range requests.
    Whole(Blob),
}

pub struct Hosted {
    url: String,
    pub size: u64,
    /// `None` if the host gives neither an `ETag` nor a date. Only the size can then show a change.
    versions: Option<RefCell<Versions>>,
}

enum Failure {
    /// Trying again may help.
    Passing(String),
    /// Trying again will not help.
    Lasting(String),
}

impl From<JsValue> for Failure {
    fn from(error: JsValue) -> Self {
        Self::Lasting(describe(&error))
    }
}

impl Failure {
    fn into_cause(self) -> String {
        let (Self::Passing(cause) | Self::Lasting(cause)) = self;
        cause
    }
}

/// Asks for the first byte of the file, to learn its size and whether the server supports range requests.
pub fn open(url: &str) -> Result<Opened, String> {
    let get = |range: Option<Range<u64>>| {
        with_retries(|| answered(send(url, range.clone(), Body::Blob, false)?))
    };
    let response = match get(Some(0..1)) {
        Ok(response) if response.status() == Ok(200) => response,
        // Where the host compresses in transit, ranges count the compressed bytes.
        Ok(response)
            if header(&response, "Content-Encoding")
                .is_none_or(|encoding| encoding == "identity")
                && let Some(size) = size_in(&response) =>
        {
            return Ok(Opened::Ranges(Hosted {
                url: url.to_owned(),
                size,
                versions: version_in(&response).map(|first| RefCell::new(Versions::new(first))),
            }));
        }
        // Another origin may answer ranges and yet hide their headers.
        _ => get(None)?,
    };
    response
        .response()
        .map(|body| Opened::Whole(body.into()))
        .map_err(|error| describe(&error))
}

impl Hosted {
    pub fn get(&self, range: Range<u64>) -> Result<Uint8Array, String> {
        with_retries(|| {
            self.bytes_of(
                send(&self.url, Some(range.clone()), Body::Arraybuffer, false)?,
                &range,
            )
        })
    }

    pub async fn fetch(&self, range: Range<u64>) -> Result<Uint8Array, String> {
        let mut last_cause = String::new();
        for pause_ms in PAUSES_MS {
            let request = send(&self.url, Some(range.clone()), Body::Arraybuffer, true)
                .map_err(Failure::into_cause)?;
            // The event comes whether the request succeeds or fails, so this promise is never rejected.
            let ended = Promise::new(&mut |resolve, _| request.set_onloadend(Some(&resolve)));
            let _ = JsFuture::from(ended).await;
            match self.bytes_of(request, &range) {
                Err(Failure::Passing(cause)) => last_cause = cause,
                outcome => return outcome.map_err(Failure::into_cause),
            }
            TimeoutFuture::new(pause_ms).await;
        }
        Err(last_cause)
    }

    /// The bytes of an answer, if they belong to the same file as those that were read before.
    fn bytes_of(&self, request: XmlHttpRequest, range: &Range<u64>) -> Result<Uint8Array, Failure> {
        let bytes = self.range_in(&request, range)?;
        let Some(versions) = &self.versions else {
            return match version_in(&request) {
                None => Ok(bytes),
                Some(_) => Err(Failure::Lasting(CHANGED.to_owned())),
            };
        };
        let fetched = Fetched {
            version: version_in(&request),
            bytes: bytes.to_vec(),
        };
        // This waits for the server, so that of many answers with a new version only the first starts a comparison.
        let fetch_again = |range: Range<u64>| -> Result<Fetched, Failure> {
            let request = send(&self.url, Some(range.clone()), Body::Arraybuffer, false)?;
            Ok(Fetched {
                bytes: self.range_in(&request, &range)?.to_vec(),
                version: version_in(&request),
            })
        };
        match versions
            .borrow_mut()
            .admit(range.start, &fetched, fetch_again)?
        {
            Verdict::Same => Ok(bytes),
            Verdict::Changed => Err(Failure::Lasting(CHANGED.to_owned())),
            Verdict::Unsettled => Err(Failure::Passing(
                "its server answers with several versions of it".to_owned(),
            )),
        }
    }

    /// The bytes of an answer, if they are the range that was asked for, of a file of the same size.
    fn range_in(
        &self,
        request: &XmlHttpRequest,
        range: &Range<u64>,
    ) -> Result<Uint8Array, Failure> {
        let response = answered(request.clone())?;
        let bytes = Uint8Array::new(&response.response()?);
        if response.status()? == 200 && u64::from(bytes.length()) == self.size {
            return Err(Failure::Passing(
                "its server has stopped answering ranges".to_owned(),
            ));
        }
        if size_in(&response) != Some(self.size) {
            return Err(Failure::Lasting(CHANGED.to_owned()));
        }
        let asked = format!(" {}-{}/", range.start, range.end - 1);
        let is_as_asked =
            header(&response, "Content-Range").is_some_and(|sent| sent.contains(&asked));
        if !is_as_asked || u64::from(bytes.length()) != range.end - range.start {
            return Err(Failure::Passing(
                "its server sent another range than was asked for".to_owned(),
            ));
        }
        Ok(bytes)
    }
}

fn with_retries<T>(attempt: impl Fn() -> Result<T, Failure>) -> Result<T, String> {
    let mut outcome = attempt();
    for _ in 1..PAUSES_MS.len() {
        if matches!(outcome, Err(Failure::Passing(_))) {
            outcome = attempt();
        }
    }
    outcome.map_err(Failure::into_cause)
}

fn send(
    url: &str,
    range: Option<Range<u64>>,
    body: Body,
    is_async: bool,
) -> Result<XmlHttpRequest, Failure> {
    let request = XmlHttpRequest::new()?;
    request.open_with_async("GET", url, is_async)?;
    request.set_response_type(body);
    if let Some(range) = range {
        request.set_request_header("Range", &format!("bytes={}-{}", range.start, range.end - 1))?;
        // The first request may be answered with the whole file, which takes as long as it takes.
        request.set_timeout(if body == Body::Blob {
            0
        } else {
            RANGE_TIMEOUT_MS
        });
    }
    // The browser's cache could mix ranges from two versions of a file. The header that prevents this is sent only to
    // the page's own origin, because another origin would have to allow it.
    if url
        .strip_prefix(&super::scope().origin())
        .is_some_and(|path| path.starts_with('/'))
    {
        request.set_request_header("Cache-Control", "no-cache")?;
    }
    request
        .send()
        .map_err(|_| Failure::Passing(UNREACHABLE.to_owned()))?;
    Ok(request)
}

fn answered(request: XmlHttpRequest) -> Result<XmlHttpRequest, Failure> {
    let cause = |status| format!("its server answered with HTTP status {status}");
    match request.status()? {
        // 416 says that the range is past the end. The file is then empty or has shrunk, which the caller finds out.
        200 | 206 | 416 => Ok(request),
        0 => Err(Failure::Passing(UNREACHABLE.to_owned())),
        status @ (408 | 429 | 500..) => Err(Failure::Passing(cause(status))),
        status => Err(Failure::Lasting(cause(status))),
    }
}

fn header(response: &XmlHttpRequest, name: &str) -> Option<String> {
    // Asking by name for a header that another origin hides would be logged as an error.
    let headers = response.get_all_response_headers().ok()?;
    let mut pairs = headers.lines().filter_map(|line| line.split_once(':'));
    pairs
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim().to_owned())
}

fn size_in(response: &XmlHttpRequest) -> Option<u64> {
    let content_range = header(response, "Content-Range")?;
    let (_, size) = content_range.rsplit_once('/')?;
    size.parse().ok()
}

fn version_in(response: &XmlHttpRequest) -> Option<String> {
    let tag = header(response, "ETag").map(|tag| tag.trim_start_matches("W/").to_owned());
    tag.or_else(|| header(response, "Last-Modified"))
}
