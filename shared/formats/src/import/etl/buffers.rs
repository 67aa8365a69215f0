//! The records of a log in time order.
//!
//! A log is a chain of buffers. Each holds records of one CPU, and the buffers come in no useful order.
//! A first pass notes the earliest time in each buffer. The merge then opens a buffer only when that
//! time is reached and drops it after its last record, so only buffers that overlap are in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::record::{Record, number};
use super::xpress;
use crate::sorting::Sorting;
use crate::source::ReadAt;
use crate::{Position, WarningKind, Warnings};

pub(super) const HEADER_BYTES: usize = 72;
const MAX_BYTES: u64 = 64 << 20;
/// Offsets in a buffer's header, which starts with the buffer's size in the file.
const CPU_OFFSET: usize = 0x28;
const USED_BYTES_OFFSET: usize = 0x30;
const FLAGS_OFFSET: usize = 0x34;
const FLAG_WIDE_CPU: u64 = 0x20;
const FLAG_COMPRESSED: u64 = 0x40;

struct Buffer {
    cpu: u32,
    stored_bytes: u64,
    bytes: Vec<u8>,
    /// The time and the offset of each record, the earliest last.
    records: Vec<(u64, usize)>,
    unknown_records: u64,
    is_whole: bool,
}

pub(super) struct Buffers {
    file: Arc<dyn ReadAt>,
    /// The time of the earliest record and the offset of each buffer, the earliest last.
    unopened: Vec<(u64, u64)>,
    open: FxHashMap<u64, Buffer>,
    /// For each open buffer but the current one, the time of its next record and the buffer's offset.
    waiting: BinaryHeap<Reverse<(u64, u64)>>,
    current: Option<u64>,
}

impl Buffers {
    pub fn index(file: Arc<dyn ReadAt>, name: &str, warnings: &mut Warnings) -> Self {
        let mut unopened = Vec::new();
        let mut offset = 0;
        while offset < file.size() {
            let buffer = Buffer::read(&*file, offset);
            let position = Position::Byte(offset);
            if !buffer.as_ref().is_some_and(|buffer| buffer.is_whole) {
                warnings.add_as(
                    WarningKind::Damaged,
                    name,
                    position,
                    "a buffer is cut or damaged; its whole records are loaded",
                );
            }
            let Some(buffer) = buffer else { break };
            warnings.add_many(
                WarningKind::NotShown,
                name,
                position,
                "a record of WPP or with an instance header was skipped",
                buffer.unknown_records,
            );
            if let Some(&(earliest_ticks, _)) = buffer.records.last() {
                unopened.push((earliest_ticks, offset));
            }
            offset += buffer.stored_bytes;
        }
        unopened.order_by_key(|&start| Reverse(start));
        Self {
            file,
            unopened,
            open: FxHashMap::default(),
            waiting: BinaryHeap::new(),
            current: None,
        }
    }

    pub fn advance(&mut self) -> bool {
        if let Some(offset) = self.current.take()
            && let Some(buffer) = self.open.get_mut(&offset)
        {
            buffer.records.pop();
            match buffer.records.last() {
                Some(&(ticks, _)) => self.waiting.push(Reverse((ticks, offset))),
                None => {
                    self.open.remove(&offset);
                }
            }
        }
        while let Some(start) = self
            .unopened
            .pop_if(|start| self.waiting.peek().is_none_or(|first| *start < first.0))
        {
            let (_, offset) = start;
            if let Some(buffer) = Buffer::read(&*self.file, offset) {
                self.open.insert(offset, buffer);
            }
            self.waiting.push(Reverse(start));
        }
        self.current = self.waiting.pop().map(|Reverse((_, offset))| offset);
        self.current.is_some()
    }

    /// The current record and its CPU.
    pub fn record(&self) -> Option<(Record<'_>, u32)> {
        let buffer = self.open.get(&self.current?)?;
        Some((
            Record::parse(&buffer.bytes[buffer.records.last()?.1..]).ok()?,
            buffer.cpu,
        ))
    }
}

impl Buffer {
    fn read(file: &dyn ReadAt, offset: u64) -> Option<Self> {
        let header = file.read_vec(offset, HEADER_BYTES as u64).ok()?;
        let size = |offset| {
            number(&header, offset, 4)
                .filter(|size| (HEADER_BYTES as u64..=MAX_BYTES).contains(size))
        };
        let stored_bytes = size(0)?;
        let used_bytes = size(USED_BYTES_OFFSET).unwrap_or(0) as usize;
        let flags = number(&header, FLAGS_OFFSET, 2)?;
        let cpu_bytes = if flags & FLAG_WIDE_CPU == 0 { 1 } else { 2 };
        let cpu = number(&header, CPU_OFFSET, cpu_bytes)? as u32;
        let mut bytes = file
            .read_vec(offset, stored_bytes.min(file.size() - offset))
            .ok()?;
        if flags & FLAG_COMPRESSED != 0 {
            let compressed = bytes.split_off(HEADER_BYTES);
            xpress::expand(&compressed, &mut bytes, used_bytes);
        }
        let is_whole = used_bytes > 0 && bytes.len() >= used_bytes;
        bytes.truncate(used_bytes);
        let mut buffer = Self {
            cpu,
            stored_bytes,
            bytes,
            records: Vec::new(),
            unknown_records: 0,
            is_whole,
        };
        let mut start = HEADER_BYTES;
        while let Some(rest) = buffer
            .bytes
            .get(start..)
            .filter(|rest| !rest.is_empty() && !rest.starts_with(&[0xff; 4]))
        {
            let size = match Record::parse(rest) {
                Ok(record) => {
                    buffer.records.push((record.ticks, start));
                    record.size
                }
                Err(Some(size)) => {
                    buffer.unknown_records += 1;
                    size
                }
                Err(None) => {
                    buffer.is_whole = false;
                    break;
                }
            };
            start += size.next_multiple_of(8);
        }
        buffer
            .records
            .sort_unstable_by_key(|&record| Reverse(record));
        Some(buffer)
    }
}
