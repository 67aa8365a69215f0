//! Finds the events of a version 7 file that is cut, and so has lost its table of buffers.
//!
//! The search relies on each CPU's events starting on a page boundary.

use super::header::{Buffer, Codec, File, MAX_BUFFERS, PAGE_BYTES};

const SECTION_HEADER_BYTES: u64 = 16;
const SECTION_OF_EVENTS: u64 = 3;

/// Looks at the sections from `section` on.
pub(super) fn find_buffers(file: &File, section: u64, page_bytes: u64) -> Vec<Buffer> {
    let mut buffers = Vec::new();
    if !PAGE_BYTES.contains(&page_bytes) {
        return buffers;
    }
    let Some((mut offset, end, codec)) = events(file, section) else {
        return buffers;
    };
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
            cpu: buffers.len() as u32,
            offset,
            size,
            page_bytes,
            codec,
        });
        offset += size;
    }
    buffers
}

/// The start, the end and the codec of the first section of events.
fn events(file: &File, mut section: u64) -> Option<(u64, u64, Codec)> {
    loop {
        let (_, codec, size) = file.section_header(section).ok()?;
        let start = section + SECTION_HEADER_BYTES;
        let end = start.saturating_add(size).min(file.bytes.size());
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
