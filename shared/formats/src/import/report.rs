//! The one-file report, whose last script element holds a `.twl` in base64.

use std::io::{self, BufRead, BufReader, Read};

use base64::prelude::BASE64_STANDARD;

use super::format::{Files, Format, Reader};
use crate::model::Trace;
use crate::store::{self, Appender};
use crate::{Position, Result};

/// The text that marks a page as a report, and the start of the element that holds its trace.
pub const GENERATOR: &str = r#"<meta name="generator" content="Tracewell report">"#;
pub const TRACE_TAG: &str = r#"<script class="trace" "#;

pub const FORMAT: Format = Format {
    name: "report",
    about: "Tracewell HTML reports",
    sniff: |head| head.text.contains(GENERATOR),
    reader: Reader::Open(open),
    claim: None,
    stream: None,
};

fn open(files: &Files<'_>) -> Result<Trace> {
    let input = files.first();
    let twl = files.options.scratch.create();
    let damaged = |why: &str| {
        input.invalid(
            Position::Whole,
            format!("this report {why}; get the file again as it was written"),
        )
    };
    let mut page = BufReader::with_capacity(1 << 16, input.text());
    if !skip_to_trace(&mut page).map_err(|cause| input.read_error(cause))? {
        return Err(damaged("holds no trace"));
    }
    let mut decoded = base64::read::DecoderReader::new(UpToTag(page), &BASE64_STANDARD);
    match io::copy(&mut decoded, &mut Appender(twl.clone())) {
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            Err(damaged("is cut short or damaged"))
        }
        Err(cause) => Err(input.read_error(cause)),
        Ok(_) => store::open(input.name(), twl),
    }
}

/// Moves to the first byte of the base64, and returns false if the page has none. The tag starts a
/// line, and the writer lets no other text of the page look like it.
fn skip_to_trace(page: &mut impl BufRead) -> io::Result<bool> {
    let mut start = Vec::new();
    while page
        .take(TRACE_TAG.len() as u64)
        .read_until(b'\n', &mut start)?
        > 0
    {
        if start == TRACE_TAG.as_bytes() {
            page.skip_until(b'>')?;
            return Ok(true);
        }
        if !start.ends_with(b"\n") {
            page.skip_until(b'\n')?;
        }
        start.clear();
    }
    Ok(false)
}

/// A reader that ends at the next `<`.
struct UpToTag<R>(R);

impl<R: BufRead> Read for UpToTag<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let ready = self.0.fill_buf()?;
        let ready = &ready[..ready.len().min(out.len())];
        let length = memchr::memchr(b'<', ready).unwrap_or(ready.len());
        self.0.read(&mut out[..length])
    }
}
