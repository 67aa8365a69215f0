//! Random access to bytes that may live in a file, a `Blob`, a static host or memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

pub trait ReadAt: Send + Sync {
    fn size(&self) -> u64;

    /// Fills all of `buffer` from `offset`, or fails.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Says that these `(offset, length)` ranges will be read next, so that a remote source can fetch them together.
    fn prefetch(&self, _ranges: &[(u64, u64)]) {}

    /// Whether a range can be read with no wait for another machine or process.
    fn is_at_hand(&self, _offset: u64, _length: u64) -> bool {
        true
    }

    /// Checks the range before it allocates, so a length taken from a damaged file is safe to pass.
    fn read_vec(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        check_range(self.size(), offset, length)?;
        let mut buffer = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        self.read_at(offset, &mut buffer)?;
        Ok(buffer)
    }
}

pub(super) fn check_range(size: u64, offset: u64, length: u64) -> io::Result<()> {
    if offset.checked_add(length).is_some_and(|end| end <= size) {
        return Ok(());
    }
    let message = format!(
        "{length} bytes at {offset} lie past the end, at {size}; the file is cut or damaged"
    );
    Err(io::Error::new(io::ErrorKind::UnexpectedEof, message))
}

impl ReadAt for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        check_range(self.size(), offset, buffer.len() as u64)?;
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

/// A part of a larger source, such as a member of an archive.
pub struct Section {
    whole: Arc<dyn ReadAt>,
    start: u64,
    size: u64,
}

impl Section {
    /// A section that reaches past the end of `whole` stops there.
    pub fn new(whole: Arc<dyn ReadAt>, start: u64, size: u64) -> Self {
        Self {
            start,
            size: size.min(whole.size().saturating_sub(start)),
            whole,
        }
    }
}

impl ReadAt for Section {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        check_range(self.size, offset, buffer.len() as u64)?;
        self.whole.read_at(self.start + offset, buffer)
    }
}

/// Appends up to `length` bytes, fewer only at the end. `read_to_end` would start with small reads, which a `Blob` makes slow.
#[doc(hidden)]
pub fn read_more(reader: &mut dyn Read, buffer: &mut Vec<u8>, length: usize) -> io::Result<usize> {
    let start = buffer.len();
    let mut read = 0;
    buffer.resize(start + length, 0);
    let outcome = loop {
        match reader.read(&mut buffer[start + read..]) {
            Ok(more) if more == 0 || read + more == length => break Ok(read + more),
            Ok(more) => read += more,
            Err(cause) => break Err(cause),
        }
    };
    buffer.truncate(start + *outcome.as_ref().unwrap_or(&read));
    outcome
}

/// `Read` and `Seek` over a [`ReadAt`]. Each read reaches the source, so buffer it.
#[doc(hidden)]
pub struct Reader {
    bytes: Arc<dyn ReadAt>,
    position: u64,
}

impl Reader {
    pub fn new(bytes: Arc<dyn ReadAt>) -> Self {
        Self { bytes, position: 0 }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self
            .bytes
            .size()
            .saturating_sub(self.position)
            .min(buffer.len() as u64) as usize;
        if length > 0 {
            self.bytes.read_at(self.position, &mut buffer[..length])?;
        }
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.bytes.size().checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
