//! Finds the events of a version 7 file that is cut, and so has lost its table of buffers.
//!
//! The search relies on each CPU's events starting on a page boundary.

use super::header::{Buffer, Codec, File, Header, MAX_BUFFERS, PAGE_BYTES};
use super::ring::Ring;

const SECTION_HEADER_BYTES: u64 = 16;
const SECTION_OF_EVENTS: u64 = 3;

/// What the start of a file says about its CPUs.
#[derive(Default)]
pub(super) struct Census {
    pub cpus: Option<u64>,
    /// Each CPU that had events, in order, with their number.
    records: Vec<(u32, u64)>,
    /// True once the statistics of the main instance are over.
    has_other_instances: bool,
}

impl Census {
    /// Reads the kernel's statistics of one CPU: `CPU: 1`, then lines such as `entries: 39`.
    pub fn read_statistics(&mut self, text: &str) {
        self.has_other_instances |= text.contains("Buffer: ");
        let value = |label: &str| {
            let mut lines = text.lines();
            lines.find_map(|line| line.strip_prefix(label)?.parse::<u32>().ok())
        };
        // The file has the events that had been read by then, and those that were still in the buffer.
        let count = |label| u64::from(value(label).unwrap_or(0));
        let records = count("read events: ") + count("entries: ");
        if let Some(cpu) = value("CPU: ")
            && records > 0
            && !self.has_other_instances
        {
            self.records.push((cpu, records));
        }
    }
}

/// Gives the buffers that were found their CPUs, where those are certain.
///
/// They are in the order of their CPUs, but a CPU without events has none. So their numbers are known if every CPU has
/// one, or if they hold as many records as the statistics give for the CPUs that had events.
pub(super) fn number_buffers(header: &mut Header) {
    let found = header.buffers.len();
    let census = &header.census;
    let agrees = |(buffer, &(_, records)): (&Buffer, &(u32, u64))| {
        let counted = count_records(header, buffer);
        counted == records || buffer.is_cut && counted < records
    };
    let cpus: Vec<u32> = if census.cpus == Some(found as u64) {
        (0..found as u32).collect()
    } else if found <= census.records.len()
        && header.buffers.iter().zip(&census.records).all(agrees)
    {
        census.records.iter().map(|&(cpu, _)| cpu).collect()
    } else {
        Vec::new()
    };
    let is_whole = header.buffers.last().is_some_and(|last| !last.is_cut);
    header.lacks_cpus = cpus.len() > found || cpus.is_empty() && !is_whole;
    for (buffer, cpu) in header.buffers.iter_mut().zip(cpus) {
        buffer.cpu = Some(cpu);
    }
}

fn count_records(header: &Header, buffer: &Buffer) -> u64 {
    let mut ring = Ring::new(buffer.clone(), header.long_bytes, header.file.order);
    let mut records = 0;
    while let Ok(true) = ring.advance(&header.file) {
        records += 1;
    }
    records
}

/// Looks at the sections from `section` on.
pub(super) fn find_buffers(file: &File, section: u64, page_bytes: u64) -> Vec<Buffer> {
    let mut buffers = Vec::new();
    if !PAGE_BYTES.contains(&page_bytes) {
        return buffers;
    }
    let Some((mut offset, stated_end, codec)) = events(file, section) else {
        return buffers;
    };
    let end = stated_end.min(file.bytes.size());
    while buffers.len() < MAX_BUFFERS {
        offset = offset.next_multiple_of(page_bytes);
        if offset >= end {
            break;
        }
        let next = if codec == Codec::None {
            end_of_pages(file, offset, page_bytes)
        } else {
            end_of_chunks(file, offset)
        };
        let size = next.unwrap_or(end).min(end) - offset;
        buffers.push(Buffer {
            cpu: None,
            clock: String::new(),
            is_cut: end < stated_end && next.is_none_or(|next| next >= end),
            offset,
            size,
            page_bytes,
            codec,
        });
        offset += size;
    }
    buffers
}

/// The start, the stated end and the codec of the first section of events.
fn events(file: &File, mut section: u64) -> Option<(u64, u64, Codec)> {
    loop {
        let (_, codec, size) = file.section_header(section).ok()?;
        let start = section + SECTION_HEADER_BYTES;
        let end = start.saturating_add(size);
        if file.number_at(section, 2).ok()? == SECTION_OF_EVENTS {
            return Some((start, end, codec));
        }
        section = end;
    }
}

/// Compressed events are a 32-bit count of chunks. Each chunk is two 32-bit sizes, stored and expanded,
/// and the stored bytes.
fn end_of_chunks(file: &File, start: u64) -> Option<u64> {
    let chunks = file.number_at(start, 4).ok()?;
    let mut end = start + 4;
    for _ in 0..chunks {
        end += 8 + file.number_at(end, 4).ok()?;
    }
    Some(end)
}

/// Nothing marks where the next CPU's pages begin, except that time goes back.
fn end_of_pages(file: &File, mut page: u64, page_bytes: u64) -> Option<u64> {
    while file.number_at(page, 8).ok()? <= file.number_at(page + page_bytes, 8).ok()? {
        page += page_bytes;
    }
    Some(page + page_bytes)
}
