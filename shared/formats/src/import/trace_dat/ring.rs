//! The pages of one CPU's ring buffer, a record at a time.
//!
//! A page starts with a 64-bit timestamp and a `commit` word, which holds the length of its entries and
//! two flags about lost events. Each entry starts with a 32-bit word: 5 bits of type, and 27 bits of
//! time since the previous entry. Types 1 to 28 are records of that many 4-byte words.
//!
//! For example, on a page whose timestamp is 1,000:
//!
//! ```text
//! type  delta  what follows                     time
//! 3     0      a record of 12 bytes             1,000
//! 30    5      the word 1: more bits of delta   1,000 + (1 << 27) + 5
//! 0     7      the word 204, then 200 bytes     7 later than that
//! ```

use std::io;
use std::ops::Range;

use super::header::{Buffer, Codec, File};
use crate::import::tracepoint::{ByteOrder, HeaderReader};

const READ_BYTES: u64 = 1 << 17;
const COMMIT_LENGTH: u64 = (1 << 27) - 1;
const COMMIT_MISSED_EVENTS: u64 = 1 << 31;
const COMMIT_MISSED_COUNT: u64 = 1 << 30;
/// A record whose length is in the next word, because it is too long for the type to hold.
const TYPE_LONG_RECORD: u64 = 0;
const TYPE_PADDING: u64 = 29;
const TYPE_TIME_EXTEND: u64 = 30;
const TYPE_TIME_STAMP: u64 = 31;
const TYPE_BITS: u32 = 5;
const DELTA_BITS: u32 = 27;
/// An absolute timestamp has only 59 bits, so these are kept from the previous time.
const STAMP_TOP_BITS: u64 = 0x1f << 59;

pub(super) struct Ring {
    pub buffer: Buffer,
    pub stamp: u64,
    /// Set when events were lost before the current record; the inner value is their number, if it was stored.
    pub missed: Option<Option<u64>>,
    /// Where the next read starts.
    pub offset: u64,
    pub damaged_pages: u64,
    long_bytes: usize,
    order: ByteOrder,
    /// How many compressed chunks are still to be read, or `None` before their count has been read.
    chunks_left: Option<u64>,
    pages: Vec<u8>,
    /// This and the two ranges are positions in `pages`.
    next_page: usize,
    unread: Range<usize>,
    record: Range<usize>,
}

impl Ring {
    pub fn new(buffer: Buffer, long_bytes: usize, order: ByteOrder) -> Self {
        let offset = buffer.offset;
        Self {
            buffer,
            stamp: 0,
            missed: None,
            offset,
            damaged_pages: 0,
            long_bytes,
            order,
            chunks_left: None,
            pages: Vec::new(),
            next_page: 0,
            unread: 0..0,
            record: 0..0,
        }
    }

    pub fn record(&self) -> &[u8] {
        &self.pages[self.record.clone()]
    }

    pub fn advance(&mut self, file: &File) -> io::Result<bool> {
        loop {
            while !self.unread.is_empty() {
                match self.step() {
                    Some(true) => return Ok(true),
                    Some(false) => {}
                    None => {
                        self.unread = 0..0;
                        self.damaged_pages += 1;
                    }
                }
            }
            if self.next_page >= self.pages.len() && !self.read_pages(file)? {
                return Ok(false);
            }
            if self.open_page().is_none() {
                self.damaged_pages += 1;
            }
        }
    }

    /// Moves past one entry. Returns whether it was a record, or `None` if it reaches past its page.
    fn step(&mut self) -> Option<bool> {
        let rest = self.pages.get(self.unread.clone())?;
        let word = self.order.at(rest, 0, 4)?;
        let (kind, delta) = match self.order {
            ByteOrder::Little => (word & ((1 << TYPE_BITS) - 1), word >> TYPE_BITS),
            ByteOrder::Big => (word >> DELTA_BITS, word & ((1 << DELTA_BITS) - 1)),
        };
        let second = || self.order.at(rest, 4, 4);
        // `skipped` counts the bytes before the record, and `length` is 0 for an entry that is no record.
        let (skipped, length, stamp) = match kind {
            // Padding with no time fills the rest of the page. With a time, it is a discarded record.
            TYPE_PADDING if delta == 0 => (rest.len() as u64, 0, self.stamp),
            TYPE_PADDING => (
                (4 + second()?).min(rest.len() as u64),
                0,
                self.stamp.wrapping_add(delta),
            ),
            TYPE_TIME_EXTEND => (
                8,
                0,
                self.stamp.wrapping_add(second()? << DELTA_BITS | delta),
            ),
            TYPE_TIME_STAMP => (
                8,
                0,
                self.stamp & STAMP_TOP_BITS | second()? << DELTA_BITS | delta,
            ),
            TYPE_LONG_RECORD => (
                8,
                second()?.checked_sub(4)?.next_multiple_of(4),
                self.stamp.wrapping_add(delta),
            ),
            words => (4, words * 4, self.stamp.wrapping_add(delta)),
        };
        if skipped + length > rest.len() as u64 {
            return None;
        }
        let start = self.unread.start + skipped as usize;
        self.stamp = stamp;
        self.record = start..start + length as usize;
        self.unread.start = self.record.end;
        Some(length > 0)
    }

    fn open_page(&mut self) -> Option<()> {
        let start = self.next_page;
        self.next_page = self
            .pages
            .len()
            .min(start + self.buffer.page_bytes as usize);
        let page = self.pages.get(start..self.next_page)?;
        self.stamp = self.order.at(page, 0, 8)?;
        let commit = self.order.at(page, 8, self.long_bytes)?;
        let first = 8 + self.long_bytes;
        let end = first + (commit & COMMIT_LENGTH) as usize;
        if end as u64 > self.buffer.page_bytes {
            return None;
        }
        if commit & COMMIT_MISSED_EVENTS != 0 {
            // The count of lost events follows the last entry, if the page had room for it.
            let has_count = commit & COMMIT_MISSED_COUNT != 0;
            let count = if has_count {
                self.order.at(page, end, self.long_bytes)
            } else {
                None
            };
            self.missed = Some(count);
        }
        self.unread = start + first..start + end.min(page.len());
        Some(())
    }

    /// Reads the next pages from the file. Returns `false` once this CPU has no more.
    fn read_pages(&mut self, file: &File) -> io::Result<bool> {
        self.next_page = 0;
        self.pages.clear();
        let available = file.bytes.size().saturating_sub(self.offset);
        if self.buffer.codec == Codec::None {
            let wanted = self.buffer.size - (self.offset - self.buffer.offset);
            if wanted > 0 && available == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            let whole_pages = READ_BYTES.next_multiple_of(self.buffer.page_bytes);
            self.pages
                .resize(whole_pages.min(wanted).min(available) as usize, 0);
            if wanted > 0 {
                file.bytes.read_at(self.offset, &mut self.pages)?;
            }
            self.offset += self.pages.len() as u64;
            return Ok(wanted > 0);
        }
        let word_at = |offset| file.number_at(offset, 4);
        let chunks_left = match self.chunks_left {
            Some(count) => count,
            None => {
                let count = word_at(self.offset)?;
                self.offset += 4;
                count
            }
        };
        if chunks_left > 0 {
            let chunk = file
                .bytes
                .read_vec(self.offset, 8 + word_at(self.offset)?)?;
            self.pages = File::expand(
                self.buffer.codec,
                &mut HeaderReader {
                    bytes: &*chunk,
                    order: file.order,
                },
            )?;
            self.offset += chunk.len() as u64;
        }
        self.chunks_left = Some(chunks_left.saturating_sub(1));
        Ok(chunks_left > 0)
    }
}
