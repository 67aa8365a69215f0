//! The five kinds of record header.

use crate::import::tracepoint::ByteOrder;

pub(super) type Guid = [u8; 16];

/// The groups into which the kernel sorts its events.
pub(super) mod group {
    pub const EVENT_TRACE: u8 = 0;
    pub const DISK_IO: u8 = 1;
    pub const PROCESS: u8 = 3;
    pub const THREAD: u8 = 5;
    pub const PERF_INFO: u8 = 15;
    pub const IMAGE: u8 = 20;
    pub const STACK_WALK: u8 = 24;
}

/// The size of each kind of header. The first three are the kernel's.
const SYSTEM_HEADER_BYTES: usize = 32;
const COMPACT_HEADER_BYTES: usize = 24;
const PERF_INFO_HEADER_BYTES: usize = 16;
const CLASSIC_HEADER_BYTES: usize = 48;
const EVENT_HEADER_BYTES: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Provider {
    /// A group of the kernel's events.
    Kernel(u8),
    Other(Guid),
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub provider: Provider,
    pub opcode: u8,
    pub version: u8,
    /// Only a record with an event header has an id and an activity.
    pub id: Option<u16>,
    pub activity: Guid,
    pub ticks: u64,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub pointer_bytes: usize,
    /// Whether the payload starts with a list of extra items.
    pub has_items: bool,
    pub payload: &'a [u8],
    pub size: usize,
}

pub(super) fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    ByteOrder::Little.at(bytes, offset, width)
}

impl<'a> Record<'a> {
    /// Reads the record that `bytes` start with. For a record of an unknown kind, `Err` holds its size
    /// if that can be found, so that the caller can skip it.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Option<usize>> {
        Self::parse_known(bytes).ok_or_else(|| {
            // Instance headers and the messages of WPP start with their size too.
            let has_size = matches!(
                bytes.get(2..4),
                Some([0x0b | 0x15 | 0x0f, 0xc0] | [_, 0x90])
            );
            if !has_size {
                return None;
            }
            let size = number(bytes, 0, 2)? as usize;
            (size >= 8).then_some(size)
        })
    }

    fn parse_known(bytes: &'a [u8]) -> Option<Self> {
        let kind = *bytes.get(2)?;
        // Each kind has two codes: the first for 32-bit pointers, and the second for 64-bit ones.
        let (header_bytes, is_kernel) = match kind {
            0x01 | 0x02 => (SYSTEM_HEADER_BYTES, true),
            0x03 | 0x04 => (COMPACT_HEADER_BYTES, true),
            0x10 | 0x11 => (PERF_INFO_HEADER_BYTES, true),
            0x0a | 0x14 => (CLASSIC_HEADER_BYTES, false),
            0x12 | 0x13 => (EVENT_HEADER_BYTES, false),
            _ => return None,
        };
        let header = bytes.get(..header_bytes)?;
        let is_event = header_bytes == EVENT_HEADER_BYTES;
        let has_ids = header_bytes != PERF_INFO_HEADER_BYTES;
        let size = number(header, if is_kernel { 4 } else { 0 }, 2)? as usize;
        // A kernel header may be followed by up to seven counter readings and a PEBS index.
        let reading_bytes = if is_kernel {
            8 * usize::from((header[1] & 7) + (header[1] >> 7))
        } else {
            0
        };
        let guid = |offset: usize| header.get(offset..)?.first_chunk::<16>().copied();
        let id = |offset| {
            number(header, offset, 4)
                .map(|id| id as u32)
                .filter(|&id| has_ids && id != u32::MAX)
        };
        let (provider, opcode, version) = match header_bytes {
            CLASSIC_HEADER_BYTES => (classic_provider(guid(24)?), header[4], header[6]),
            EVENT_HEADER_BYTES => (Provider::Other(guid(24)?), header[45], header[42]),
            _ => (Provider::Kernel(header[7]), header[6], header[0]),
        };
        Some(Self {
            provider,
            opcode,
            version,
            id: if is_event {
                number(header, 40, 2).map(|id| id as u16)
            } else {
                None
            },
            activity: guid(64).unwrap_or_default(),
            ticks: number(header, if has_ids { 16 } else { 8 }, 8)?,
            pid: id(12),
            tid: id(8),
            pointer_bytes: if matches!(kind, 0x01 | 0x03 | 0x10 | 0x0a | 0x12) {
                4
            } else {
                8
            },
            has_items: is_event && header[4] & 1 == 1,
            payload: bytes.get(header_bytes + reading_bytes..size)?,
            size,
        })
    }
}

/// A record with a classic header names even the kernel's groups by their GUID.
fn classic_provider(guid: Guid) -> Provider {
    match format_guid(&guid).as_str() {
        "3d6fa8d0-fe05-11d0-9dda-00c04fd7ba7c" => Provider::Kernel(group::PROCESS),
        "3d6fa8d1-fe05-11d0-9dda-00c04fd7ba7c" => Provider::Kernel(group::THREAD),
        "3d6fa8d4-fe05-11d0-9dda-00c04fd7ba7c" => Provider::Kernel(group::DISK_IO),
        "2cb15d1d-5fc1-11d2-abe1-00a0c911f518" => Provider::Kernel(group::IMAGE),
        _ => Provider::Other(guid),
    }
}

pub(super) fn format_guid(guid: &Guid) -> String {
    let little = |offset, width| number(guid, offset, width).unwrap_or(0);
    let tail = little(8, 8).swap_bytes();
    format!(
        "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
        little(0, 4),
        little(4, 2),
        little(6, 2),
        tail >> 48,
        tail & 0xffff_ffff_ffff
    )
}
