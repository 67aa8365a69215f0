//! Our own format. It is opened, not imported: its rows stay in the file until they are needed.

use super::format::{Format, Reader};
use crate::store;

pub const FORMAT: Format = Format {
    name: "twl",
    about: "Tracewell recordings",
    sniff: |head| head.bytes.starts_with(&store::MAGIC),
    reader: Reader::Open(|files| store::open(files.first().name(), files.first().seekable(&files.options.scratch)?)),
    claim: None,
    stream: None,
};
