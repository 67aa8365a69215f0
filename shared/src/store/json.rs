//! Blocks of JSON: the catalog and tables.
//!
//! With many tasks the text is larger than the values that it stands for, so it is compressed as it is written, and
//! parsed as it is expanded.

use std::io::{self, BufReader, BufWriter, Read, Write};

use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blocks::DEFLATE_LEVEL;

const BUFFER_BYTES: usize = 1 << 16;

/// The compressed text of a value, and the length of that text.
pub(super) fn deflate(value: &impl Serialize) -> io::Result<(Vec<u8>, u64)> {
    let mut encoder = DeflateEncoder::new(Vec::new(), DEFLATE_LEVEL);
    write(value, &mut encoder)?;
    let length = encoder.total_in();
    Ok((encoder.finish()?, length))
}

pub(super) fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, out);
    serde_json::to_writer(&mut buffered, value)?;
    buffered.into_inner()?;
    Ok(())
}

/// `None` unless the bytes expand to `length` bytes of JSON that fit the type.
pub(super) fn inflate<T: DeserializeOwned>(compressed: &[u8], length: u64) -> Option<T> {
    let mut text = DeflateDecoder::new(compressed).take(length);
    let value = serde_json::from_reader(BufReader::with_capacity(BUFFER_BYTES, &mut text)).ok()?;
    (text.limit() == 0).then_some(value)
}
