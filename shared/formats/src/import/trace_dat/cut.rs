//! Finds the events of a version 7 file that has lost its table of buffers. Each CPU's start on a page boundary.

use super::header::{Buffer, Codec, File, MAX_BUFFERS, PAGE_BYTES};

const SECTION_HEADER_BYTES: u64 = 16;
const SECTION_OF_EVENTS: u64 = 3;

/// Looks at the sections from `section` on.
pub(super) fn find_buffers(file: &File, section: u64, page_bytes: u64) -> Vec<Buffer> {
    let mut buffers = Vec::new();
    let Some((mut offset, end, codec)) =
        events(file, section).filter(|_| PAGE_BYTES.contains(&page_bytes))
    else {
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

fn end_of_chunks(file: &File, start: u64) -> Option<u64> {
    let chunks = file.number_at(start, 4).ok()?;
    (0..chunks).try_fold(start + 4, |chunk, _| {
        Some(chunk + 8 + file.number_at(chunk, 4).ok()?)
    })
}

/// Nothing marks where the next CPU's pages begin, except that time goes back.
fn end_of_pages(file: &File, mut page: u64, page_bytes: u64) -> Option<u64> {
    while file.number_at(page, 8).ok()? <= file.number_at(page + page_bytes, 8).ok()? {
        page += page_bytes;
    }
    Some(page + page_bytes)
}
