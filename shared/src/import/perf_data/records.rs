//! The kernel's records in time order.
//!
//! perf empties each CPU's buffer in turn, then marks the end of a round. No record after the end of a round is older
//! than any record from before that round began, so only about two rounds need to be held and sorted.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::expand::Expander;
use super::header::{FEATURE_TRACING_DATA, Header, RECORD_HEADER_BYTES};
use crate::source::{Input, ReadAt};
use crate::{Position, Result, Warnings};

pub(super) const SAMPLE: u64 = 9;
const ATTRIBUTE: u64 = 64;
const TRACING_DATA: u64 = 66;
const BUILD_ID: u64 = 67;
const FINISHED_ROUND: u64 = 68;
const HARDWARE_TRACE: u64 = 71;
const FEATURE: u64 = 80;
const COMPRESSED: u64 = 81;
const COMPRESSED_WITH_SIZE: u64 = 83;
const READ_BYTES: u64 = 1 << 19;
const MAX_HELD_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    /// 0 if the record has no time.
    pub time: u64,
    start: u32,
    size: u16,
    attribute: u16,
}

pub(super) struct Records {
    pub header: Header,
    pub warnings: Warnings,
    pub file_name: String,
    file: Arc<dyn ReadAt>,
    /// Where the next read starts, until the records end.
    offset: Option<u64>,
    block: Vec<u8>,
    expander: Expander,
    held: Vec<u8>,
    spare: Vec<u8>,
    entries: Vec<Entry>,
    /// The entries that are sorted, safe to give out and not given out yet.
    ready: std::ops::Range<usize>,
    taken_bytes: u64,
    latest_time: u64,
    latest_time_before_round: u64,
    /// A time up to which records are complete, once that many bytes have been taken.
    horizons: VecDeque<(u64, u64)>,
}

impl Records {
    pub fn open(input: &Input, file: Arc<dyn ReadAt>) -> Result<Self> {
        let header = Header::read(&*file)
            .map_err(|_| input.invalid(Position::Whole, "this perf.data is cut or damaged before its first record"))?;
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
            block: Vec::new(),
            expander: Expander::default(),
            held: Vec::new(),
            spare: Vec::new(),
            entries: Vec::new(),
            ready: 0..0,
            taken_bytes: 0,
            latest_time: 0,
            latest_time_before_round: 0,
            horizons: VecDeque::new(),
        };
        if records.header.is_cut {
            records
                .warn("the end of the file, which describes its events, is missing, so tracepoints cannot be decoded");
        }
        // A pipe describes its events in its first records.
        records.refill();
        Ok(records)
    }

    #[inline]
    pub fn next(&mut self) -> Option<Entry> {
        if self.ready.is_empty() {
            self.refill();
        }
        self.ready.next().map(|index| self.entries[index])
    }

    /// The whole record, and the index of its attribute.
    #[inline]
    pub fn get(&self, entry: Entry) -> (&[u8], usize) {
        (&self.held[entry.start as usize..][..entry.size.into()], entry.attribute.into())
    }

    pub fn warn(&mut self, message: &str) {
        self.warnings.add(&self.file_name, Position::Whole, message);
    }

    fn refill(&mut self) {
        self.entries.drain(..self.ready.end);
        self.spare.clear();
        for entry in &mut self.entries {
            let record = &self.held[entry.start as usize..][..entry.size.into()];
            entry.start = self.spare.len() as u32;
            self.spare.extend_from_slice(record);
        }
        std::mem::swap(&mut self.held, &mut self.spare);
        self.ready = 0..0;
        while self.ready.is_empty() {
            let mut horizon = None;
            while self.offset.is_some() && horizon.is_none() && self.held.len() < MAX_HELD_BYTES {
                self.read_more();
                while let Some((time, _)) = self.horizons.pop_front_if(|(_, bytes)| *bytes <= self.taken_bytes) {
                    horizon = Some(time);
                }
            }
            let horizon = horizon.filter(|_| self.offset.is_some()).unwrap_or(u64::MAX);
            self.entries.sort_by_key(|entry| entry.time);
            self.ready = 0..self.entries.partition_point(|entry| entry.time <= horizon);
            if self.offset.is_none() {
                return;
            }
        }
    }

    fn read_more(&mut self) {
        let Some(mut offset) = self.offset else { return };
        let mut block = std::mem::take(&mut self.block);
        let outcome = self.read_block(&mut offset, &mut block);
        self.block = block;
        self.offset = (outcome.is_ok() && offset < self.header.records.end).then_some(offset);
        if self.offset.is_none() {
            let is_whole = self.expander.finish() & self.take_expanded().is_ok() && self.expander.expanded.is_empty();
            if outcome.is_err() || !is_whole {
                let message = "the records are cut or damaged here; the earlier ones are loaded";
                self.warnings.add(&self.file_name, Position::Byte(offset), message);
            }
        }
    }

    fn read_block(&mut self, offset: &mut u64, block: &mut Vec<u8>) -> io::Result<()> {
        let start = *offset;
        block.resize(self.header.records.end.min(self.file.size()).saturating_sub(start).min(READ_BYTES) as usize, 0);
        self.file.read_at(start, block)?;
        let mut rest = block.as_slice();
        while let Some(record) = self.split_record(&mut rest)? {
            let end = *offset + record.len() as u64;
            let trailing_bytes = self.take(record, end)?;
            *offset = end.saturating_add(trailing_bytes);
            if trailing_bytes > 0 {
                break;
            }
        }
        let is_stuck = *offset == start && start != self.header.records.end;
        if is_stuck { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    #[inline]
    fn split_record<'a>(&self, bytes: &mut &'a [u8]) -> io::Result<Option<&'a [u8]>> {
        match self.header.order.at(bytes, 6, 2) {
            Some(size) if size < RECORD_HEADER_BYTES as u64 => Err(io::ErrorKind::InvalidData.into()),
            size => Ok(size.and_then(|size| bytes.split_off(..size as usize))),
        }
    }

    /// Gives the number of bytes that follow the record, at `end`, without being counted in its size.
    #[inline]
    fn take(&mut self, record: &[u8], end: u64) -> io::Result<u64> {
        let (order, body) = (self.header.order, &record[RECORD_HEADER_BYTES..]);
        let number = |offset, width| order.at(body, offset, width).ok_or(io::ErrorKind::InvalidData);
        match order.at(record, 0, 4).unwrap_or(0) {
            ..ATTRIBUTE => self.hold(record),
            ATTRIBUTE => {
                let (attribute, ids) =
                    body.split_at_checked(number(4, 4)? as usize).ok_or(io::ErrorKind::InvalidData)?;
                self.header.add_attribute(attribute, ids)?;
            }
            TRACING_DATA => {
                self.header.add_feature(FEATURE_TRACING_DATA, &self.file.read_vec(end, number(0, 4)?)?)?;
                return Ok(number(0, 4)?);
            }
            BUILD_ID => drop(self.header.add_build_id(record)),
            FINISHED_ROUND => {
                let before_round = std::mem::replace(&mut self.latest_time_before_round, self.latest_time);
                let lag_bytes = self.expander.window_bytes + self.expander.expanded.len() as u64;
                self.horizons.push_back((before_round, self.taken_bytes + lag_bytes));
            }
            HARDWARE_TRACE => {
                self.warn("hardware trace data was skipped; `perf inject --itrace` turns it into samples");
                return Ok(number(0, 8)?);
            }
            FEATURE => self.header.add_feature(number(0, 8)?, &body[8..])?,
            kind @ (COMPRESSED | COMPRESSED_WITH_SIZE) => {
                let size = if kind == COMPRESSED { None } else { Some(number(0, 8)? as usize) };
                self.expander
                    .feed(size.map_or(Some(body), |size| body[8..].get(..size)).ok_or(io::ErrorKind::InvalidData)?)?;
                self.take_expanded()?;
            }
            _ => {}
        }
        Ok(0)
    }

    fn take_expanded(&mut self) -> io::Result<()> {
        let mut expanded = std::mem::take(&mut self.expander.expanded);
        let mut rest = expanded.as_slice();
        while let Some(record) = self.split_record(&mut rest)? {
            self.taken_bytes += record.len() as u64;
            self.hold(record);
        }
        expanded.drain(..expanded.len() - rest.len());
        self.expander.expanded = expanded;
        Ok(())
    }

    #[inline]
    fn hold(&mut self, record: &[u8]) {
        let (order, body) = (self.header.order, &record[RECORD_HEADER_BYTES..]);
        let is_sample = order.at(record, 0, 4) == Some(SAMPLE);
        let located = self.header.locate(body, is_sample).and_then(|(attribute, shared)| {
            let time = self.header.attributes[attribute].offsets(is_sample).time;
            let time = time.map_or(Some(0), |time| order.at(body, shared + time, 8))?;
            let start = u32::try_from(self.held.len()).ok().filter(|&start| start < 2 * MAX_HELD_BYTES as u32)?;
            Some(Entry { time, start, size: record.len() as u16, attribute: attribute.try_into().ok()? })
        });
        let Some(entry) = located else { return self.warn("a record of no known event was skipped") };
        self.latest_time = self.latest_time.max(entry.time);
        self.entries.push(entry);
        self.held.extend_from_slice(record);
    }
}
