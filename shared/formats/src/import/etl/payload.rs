//! Reads the values of a payload one after another.

use std::borrow::Cow;

use super::record::number;
use crate::event::Value;
use crate::import::tracepoint::c_string;

pub(super) type FieldList = Vec<(Cow<'static, str>, Value<'static>)>;

/// The start of 1970 as a `FILETIME`, which counts units of 100 ns since 1601.
const UNIX_EPOCH: i128 = 116_444_736_000_000_000;

pub(super) fn unix_ns(file_time: u64) -> i128 {
    (i128::from(file_time) - UNIX_EPOCH) * 100
}

pub(super) struct Payload<'a>(pub &'a [u8]);

impl<'a> Payload<'a> {
    pub fn take(&mut self, bytes: usize) -> Option<&'a [u8]> {
        self.0.split_off(..bytes)
    }

    pub fn unsigned(&mut self, bytes: usize) -> Option<u64> {
        number(self.take(bytes)?, 0, bytes)
    }

    pub fn signed(&mut self, bytes: usize) -> Option<i64> {
        let unused_bits = 64 - 8 * bytes;
        Some((self.unsigned(bytes)? as i64) << unused_bits >> unused_bits)
    }

    /// Reads a 16-bit count and then that many bytes.
    pub fn counted(&mut self) -> Option<&'a [u8]> {
        let bytes = self.unsigned(2)?;
        self.take(bytes as usize)
    }

    pub fn narrow_text(&mut self) -> Option<String> {
        Some(c_string(self.take(memchr::memchr(0, self.0)? + 1)?).into())
    }

    pub fn wide_text(&mut self) -> Option<String> {
        let units = self.0.chunks_exact(2).position(|unit| unit == [0, 0])?;
        Some(utf16(&self.take(2 * units + 2)?[..2 * units]))
    }

    /// Reads a security identifier, and formats it as Windows does: `S-1-5-18`.
    pub fn security_id(&mut self) -> Option<String> {
        let revision = self.unsigned(1)?;
        let parts = self.unsigned(1)?;
        let authority = self
            .take(6)?
            .iter()
            .fold(0, |number, &byte| number << 8 | u64::from(byte));
        let mut text = format!("S-{revision}-{authority}");
        for _ in 0..parts {
            text = format!("{text}-{}", self.unsigned(4)?);
        }
        Some(text)
    }
}

pub(super) fn utf16(bytes: &[u8]) -> String {
    let units = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&unit| u16::from_le_bytes(unit));
    char::decode_utf16(units)
        .map(|each| each.unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
