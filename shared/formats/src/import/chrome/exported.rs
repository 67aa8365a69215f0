//! Finds the parts of our own exports that hold the annex, and those that repeat it for other tools.

use super::record::Record;
use super::scan;
use crate::annex::{JSON_ENTRY, JSON_SYSTEM_TRACE, JSON_TAG, Restorer};

#[derive(Default)]
pub struct Exported {
    pub annex: Restorer,
    /// The keys and values of copies that came before any annex. A program that sorts the members of the file puts
    /// them there, and one that drops the annex leaves them as the only record.
    held: Vec<(Vec<u8>, Vec<u8>)>,
    is_released: bool,
}

#[inline]
pub fn is_entry(record: &Record, bytes: &[u8]) -> bool {
    record.phase == b'M' && scan::unquoted(record.name.of(bytes)) == JSON_ENTRY.as_bytes()
}

impl Exported {
    /// True if this member of the outer object must not be read now, since it repeats what an annex holds.
    pub fn holds_back(&mut self, key: &[u8], value: &[u8]) -> bool {
        let is_copy = match key {
            b"systemTraceEvents" => scan::unquoted(value).starts_with(JSON_SYSTEM_TRACE.as_bytes()),
            b"samples" => scan::items(value)
                .next()
                .is_some_and(|sample| scan::member(sample, JSON_TAG).is_some()),
            _ => false,
        };
        if !is_copy || self.is_released {
            return false;
        }
        if !self.annex.has_annex() {
            self.held.push((key.to_vec(), value.to_vec()));
        }
        true
    }

    /// At the end of the file, gives the members that must be read after all, since no annex came.
    pub fn release(&mut self) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.is_released = true;
        if self.annex.has_annex() {
            return Vec::new();
        }
        std::mem::take(&mut self.held)
    }
}
