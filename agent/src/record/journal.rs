//! Writes `NAME.partial`.
//!
//! The file is a preamble, then segments. Each segment opens with the tasks that are alive, so a flight recorder can
//! drop the ones before it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tracewell::import::journal::{Entries, MAGIC, Record};

use super::{now_ns, output};

const BLOCK_BYTES: usize = 1 << 20;
const FLUSH_INTERVAL_NS: i64 = 250_000_000;

struct Segment {
    start_ns: i64,
    offset: u64,
}

pub struct Journal {
    path: PathBuf,
    file: File,
    length: u64,
    entries: Entries,
    flushed_ns: i64,
    preamble_bytes: u64,
    segments: VecDeque<Segment>,
    /// After a failed write nothing more is written, so the file stays readable.
    failure: Option<io::Error>,
}

impl Journal {
    pub fn new(path: &Path, mut file: File) -> io::Result<Self> {
        file.write_all(MAGIC)?;
        let (path, length, entries) = (path.to_owned(), MAGIC.len() as u64, Entries::default());
        Ok(Self { path, file, length, entries, flushed_ns: 0, preamble_bytes: 0, segments: [].into(), failure: None })
    }

    #[inline]
    pub fn add(&mut self, ts_ns: i64, record: &Record) {
        self.entries.push(ts_ns, record);
        if self.entries.bytes().len() >= BLOCK_BYTES {
            self.flush();
        }
    }

    pub fn flush_if_due(&mut self) {
        if now_ns() - self.flushed_ns >= FLUSH_INTERVAL_NS {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.flushed_ns = now_ns();
        if !self.entries.bytes().is_empty() {
            let block = self.entries.seal();
            self.append(&block);
        }
    }

    fn append(&mut self, block: &[u8]) {
        if self.failure.is_none() {
            self.failure = self.file.write_all(block).err();
            self.length += block.len() as u64;
        }
    }

    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    pub fn begin_segment(&mut self, start_ns: i64) {
        self.flush();
        if self.segments.is_empty() {
            self.preamble_bytes = self.length;
        }
        self.segments.push_back(Segment { start_ns, offset: self.length });
    }

    /// Gives up the segments that ended before `ts_ns`. Their space is freed once it is half of the file.
    pub fn forget_before(&mut self, ts_ns: i64) {
        while self.segments.get(1).is_some_and(|next| next.start_ns <= ts_ns) {
            self.segments.pop_front();
        }
        if self.forgotten_bytes() > self.length / 2 {
            self.compact();
        }
    }

    fn forgotten_bytes(&self) -> u64 {
        self.segments.front().map_or(0, |first| first.offset - self.preamble_bytes)
    }

    /// Replaces the file by one without the forgotten segments.
    pub fn compact(&mut self) {
        let forgotten_bytes = self.forgotten_bytes();
        if forgotten_bytes == 0 || self.failure.is_some() {
            return;
        }
        let replaced = output::private_file_beside(&self.path).and_then(|mut copy| {
            self.copy_to(copy.as_file_mut())?;
            copy.as_file().try_lock()?;
            Ok(copy.persist(&self.path)?)
        });
        match replaced {
            Ok(file) => self.file = file,
            Err(error) => return self.failure = Some(error),
        }
        self.length -= forgotten_bytes;
        self.segments.iter_mut().for_each(|segment| segment.offset -= forgotten_bytes);
    }

    /// Writes a finished journal of the segments that are kept.
    pub fn snapshot_to(&mut self, end_ns: i64, copy: &mut File) -> io::Result<()> {
        self.copy_to(copy)?;
        let mut ending = Entries::default();
        ending.push(end_ns, &Record::End);
        copy.write_all(&ending.seal())
    }

    fn copy_to(&mut self, copy: &mut File) -> io::Result<()> {
        self.flush();
        for (start, end) in [(0, self.preamble_bytes), (self.preamble_bytes + self.forgotten_bytes(), self.length)] {
            self.file.seek(SeekFrom::Start(start))?;
            let copied = io::copy(&mut (&self.file).take(end - start), copy);
            self.file.seek(SeekFrom::End(0))?;
            copied?;
        }
        Ok(())
    }
}
