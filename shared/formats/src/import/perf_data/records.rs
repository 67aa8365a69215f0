//! The kernel's records in time order.
//!
//! perf empties each CPU's buffer in turn, then marks the end of a round. No record after the end of a round is older
//! than any record from before that round began, so only about two rounds need to be held and sorted.
//!
//! For example, with two CPUs and these times in the file:
//!
//! ```text
//!            CPU 0    CPU 1    latest so far    safe to give out afterwards
//! round 1    1 4      2 5      5                nothing
//! round 2    3 8      6 7      8                up to 5: 1 2 3 4 5
//! round 3    9 11     10       11               up to 8: 6 7 8
//! ```
//!
//! The record at 3 reached CPU 0's buffer late, so round 1 could not be given out at its own end. The
//! time up to which records are safe is called the horizon.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::expand::Expander;
use super::header::{FEATURE_TRACING_DATA, Header, RECORD_HEADER_BYTES};
use crate::source::{Input, ReadAt};
use crate::{Position, Result, WarningKind, Warnings};

pub(super) const SAMPLE: u64 = 9;
const ATTRIBUTE: u64 = 64;
pub(super) const TRACING_DATA: u64 = 66;
const BUILD_ID: u64 = 67;
const FINISHED_ROUND: u64 = 68;
pub(super) const HARDWARE_TRACE: u64 = 71;
const FEATURE: u64 = 80;
const COMPRESSED: u64 = 81;
const COMPRESSED_WITH_SIZE: u64 = 83;
const BLOCK_BYTES: usize = 1 << 18;
/// At most a gigabyte is held. A file that marks no rounds is sorted in parts of this size.
const MAX_HELD_BLOCKS: usize = 1 << 12;

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    /// 0 if the record has no time.
    pub time: u64,
    /// The index of its block times the size of a block, plus its place there.
    address: u32,
    size: u16,
    pub attribute: u16,
}

impl Entry {
    #[inline]
    fn block(self) -> usize {
        self.address as usize / BLOCK_BYTES
    }
}

pub(super) struct Records {
    pub header: Header,
    pub warnings: Warnings,
    pub file_name: String,
    file: Arc<dyn ReadAt>,
    /// Where the next read starts, or `None` once the records have ended.
    offset: Option<u64>,
    expander: Expander,
    /// Records stay where they were read, and a block is used again once all its records have been given out.
    blocks: Vec<Vec<u8>>,
    free_blocks: Vec<usize>,
    entries: Vec<Entry>,
    /// The entries that are sorted, safe to give out and not given out yet.
    ready: std::ops::Range<usize>,
    /// How many decompressed bytes have been moved into blocks.
    taken_bytes: u64,
    latest_time: u64,
    latest_time_before_round: u64,
    /// Each is a horizon, and the value that `taken_bytes` must reach before it holds. In a compressed
    /// file, a round's last records are still inside the decompressor when its end is marked.
    horizons: VecDeque<(u64, u64)>,
}

impl Records {
    pub fn open(input: &Input, file: Arc<dyn ReadAt>) -> Result<Self> {
        let header = Header::read(&*file).map_err(|_| {
            input.invalid(
                Position::Whole,
                "this perf.data is cut or damaged before its first record",
            )
        })?;
        if header.is_folder {
            let message = "this is part of a `perf record --threads` folder; open the output of `perf script` instead";
            return Err(input.invalid(Position::Whole, message));
        }
        let mut records = Self {
            offset: Some(header.records.start),
            header,
            warnings: Warnings::default(),
            file_name: input.name().to_owned(),
            file,
            expander: Expander::default(),
            blocks: Vec::new(),
            free_blocks: Vec::new(),
            entries: Vec::new(),
            ready: 0..0,
            taken_bytes: 0,
            latest_time: 0,
            latest_time_before_round: 0,
            horizons: VecDeque::new(),
        };
        if records.header.is_cut {
            records
                .warn(WarningKind::Damaged, "the end of the file, which describes its events, is missing, so tracepoints cannot be decoded");
        }
        // A pipe describes its events in its first records.
        records.refill();
        if records
            .header
            .attributes
            .iter()
            .any(|attribute| attribute.leads_group())
        {
            records.warn(WarningKind::Unsupported, "of a sampled group only the leader is read; open the output of `perf script` for the others");
        }
        Ok(records)
    }

    #[inline]
    pub fn next(&mut self) -> Option<Entry> {
        if self.ready.is_empty() {
            self.refill();
        }
        self.ready.next().map(|index| self.entries[index])
    }

    #[inline]
    pub fn get(&self, entry: Entry) -> &[u8] {
        &self.blocks[entry.block()][entry.address as usize % BLOCK_BYTES..][..entry.size.into()]
    }

    pub fn warn(&mut self, kind: WarningKind, message: &str) {
        self.warnings
            .add_as(kind, &self.file_name, Position::Whole, message);
    }

    /// Drops the entries that have been given out, and reads on until some others are safe to give out.
    fn refill(&mut self) {
        self.entries.drain(..self.ready.end);
        self.ready = 0..0;
        while self.ready.is_empty() {
            let mut is_held = vec![false; self.blocks.len()];
            for entry in self.entries.iter() {
                is_held[entry.block()] = true;
            }
            self.free_blocks = (0..is_held.len())
                .filter(|&block| !is_held[block])
                .collect();
            let mut horizon = None;
            while self.offset.is_some()
                && horizon.is_none()
                && self.blocks.len() - self.free_blocks.len() < MAX_HELD_BLOCKS
            {
                self.read_more();
                while let Some((time, _)) = self
                    .horizons
                    .pop_front_if(|(_, bytes)| *bytes <= self.taken_bytes)
                {
                    horizon = Some(time);
                }
            }
            let horizon = match horizon {
                Some(time) if self.offset.is_some() => time,
                // The file has ended or the memory is full, so all that is held goes out.
                _ => u64::MAX,
            };
            self.entries.sort_by_key(|entry| entry.time);
            self.ready = 0..self.entries.partition_point(|entry| entry.time <= horizon);
            if self.offset.is_none() {
                return;
            }
        }
    }

    fn read_more(&mut self) {
        let Some(mut offset) = self.offset else {
            return;
        };
        let outcome = self
            .with_block(|records, block, address| records.read_block(&mut offset, block, address));
        self.offset = (outcome.is_ok() && offset < self.header.records.end).then_some(offset);
        if self.offset.is_none() {
            let is_finished = self.expander.finish();
            let is_taken = self.take_expanded(0).is_ok();
            let is_whole = is_finished && is_taken && self.expander.expanded.is_empty();
            if outcome.is_err() || !is_whole {
                let message = "the records are cut or damaged here; the earlier ones are loaded";
                self.warnings.add_as(
                    WarningKind::Damaged,
                    &self.file_name,
                    Position::Byte(offset),
                    message,
                );
            }
        }
    }

    /// Calls `fill` with a free block and the address of that block's start.
    fn with_block(
        &mut self,
        fill: impl FnOnce(&mut Self, &mut Vec<u8>, u32) -> io::Result<()>,
    ) -> io::Result<()> {
        let index = self.free_blocks.pop().unwrap_or(self.blocks.len());
        let address = u32::try_from(index as u64 * BLOCK_BYTES as u64).map_err(io::Error::other)?;
        self.blocks
            .resize_with(self.blocks.len().max(index + 1), Vec::new);
        let mut block = std::mem::take(&mut self.blocks[index]);
        let outcome = fill(self, &mut block, address);
        self.blocks[index] = block;
        outcome
    }

    fn read_block(
        &mut self,
        offset: &mut u64,
        block: &mut Vec<u8>,
        address: u32,
    ) -> io::Result<()> {
        let start = *offset;
        let remaining_bytes = self
            .header
            .records
            .end
            .min(self.file.size())
            .saturating_sub(start);
        block.resize(remaining_bytes.min(BLOCK_BYTES as u64) as usize, 0);
        self.file.read_at(start, block)?;
        let mut rest = block.as_slice();
        while let Some(record) = self.split_record(&mut rest)? {
            let end = *offset + record.len() as u64;
            if self.header.order.at(record, 0, 4) < Some(ATTRIBUTE) {
                self.hold(record, address + (*offset - start) as u32);
            } else if let trailing_bytes @ 1.. = self.take_tool_record(record, end)? {
                *offset = end.saturating_add(trailing_bytes);
                break;
            }
            *offset = end;
        }
        let is_stuck = *offset == start && start != self.header.records.end;
        if is_stuck {
            Err(io::ErrorKind::UnexpectedEof.into())
        } else {
            Ok(())
        }
    }

    #[inline]
    fn split_record<'a>(&self, bytes: &mut &'a [u8]) -> io::Result<Option<&'a [u8]>> {
        match self.header.order.at(bytes, 6, 2) {
            Some(size) if size < RECORD_HEADER_BYTES as u64 => {
                Err(io::ErrorKind::InvalidData.into())
            }
            size => Ok(size.and_then(|size| bytes.split_off(..size as usize))),
        }
    }

    /// Handles a record that perf itself wrote, which ends at the file offset `end`. Returns how many
    /// bytes follow it that belong to it but are not counted in its size.
    fn take_tool_record(&mut self, record: &[u8], end: u64) -> io::Result<u64> {
        let order = self.header.order;
        let body = &record[RECORD_HEADER_BYTES..];
        let number = |offset, width| {
            order
                .at(body, offset, width)
                .ok_or(io::ErrorKind::InvalidData)
        };
        match order.at(record, 0, 4).unwrap_or(0) {
            ATTRIBUTE => {
                let (attribute, ids) = body
                    .split_at_checked(number(4, 4)? as usize)
                    .ok_or(io::ErrorKind::InvalidData)?;
                self.header.add_attribute(attribute, ids)?;
            }
            TRACING_DATA => {
                self.header.add_feature(
                    FEATURE_TRACING_DATA,
                    &self.file.read_vec(end, number(0, 4)?)?,
                )?;
                return Ok(number(0, 4)?);
            }
            BUILD_ID => {
                self.header.add_build_id(record);
            }
            FINISHED_ROUND => {
                let before_round =
                    std::mem::replace(&mut self.latest_time_before_round, self.latest_time);
                let lag_bytes = self.expander.window_bytes + self.expander.expanded.len() as u64;
                self.horizons
                    .push_back((before_round, self.taken_bytes + lag_bytes));
            }
            HARDWARE_TRACE => {
                self.warn(
                    WarningKind::Unsupported,
                    "hardware trace data was skipped; `perf inject --itrace` turns it into samples",
                );
                return Ok(number(0, 8)?);
            }
            FEATURE => self.header.add_feature(number(0, 8)?, &body[8..])?,
            kind @ (COMPRESSED | COMPRESSED_WITH_SIZE) => {
                let compressed = if kind == COMPRESSED {
                    body
                } else {
                    let size = number(0, 8)? as usize;
                    body[8..].get(..size).ok_or(io::ErrorKind::InvalidData)?
                };
                self.expander.feed(compressed)?;
                self.take_expanded(BLOCK_BYTES)?;
            }
            _ => {}
        }
        Ok(0)
    }

    /// Moves whole records into blocks, as long as more than `left_bytes` are waiting.
    fn take_expanded(&mut self, left_bytes: usize) -> io::Result<()> {
        let mut expanded = std::mem::take(&mut self.expander.expanded);
        let mut rest = expanded.as_slice();
        // A pass that moves nothing means that only an incomplete record is left.
        let mut length_before = usize::MAX;
        while rest.len() > left_bytes && rest.len() < length_before {
            length_before = rest.len();
            self.with_block(|records, block, address| {
                block.clear();
                let mut fitting = &rest[..rest.len().min(BLOCK_BYTES)];
                while let Some(record) = records.split_record(&mut fitting)? {
                    records.hold(record, address + block.len() as u32);
                    block.extend_from_slice(record);
                }
                records.taken_bytes += block.len() as u64;
                rest = &rest[block.len()..];
                Ok(())
            })?;
        }
        expanded.drain(..expanded.len() - rest.len());
        self.expander.expanded = expanded;
        Ok(())
    }

    #[inline]
    fn hold(&mut self, record: &[u8], address: u32) {
        let order = self.header.order;
        let body = &record[RECORD_HEADER_BYTES..];
        let is_sample = order.at(record, 0, 4) == Some(SAMPLE);
        let located = self
            .header
            .locate(body, is_sample)
            .and_then(|(attribute, shared)| {
                let time = self.header.attributes[attribute].offsets(is_sample).time;
                let time = time.map_or(Some(0), |time| order.at(body, shared + time, 8))?;
                Some(Entry {
                    time,
                    address,
                    size: record.len() as u16,
                    attribute: attribute.try_into().ok()?,
                })
            });
        let Some(entry) = located else {
            self.warn(
                WarningKind::Damaged,
                "a record of no known event was skipped",
            );
            return;
        };
        self.latest_time = self.latest_time.max(entry.time);
        self.entries.push(entry);
    }
}
