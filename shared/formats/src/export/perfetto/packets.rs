//! Writes trace packets, and interns the strings and stacks that they refer to.

use std::io::Write;

use rustc_hash::FxHashSet;

use crate::annex::Tag;
use crate::import::perfetto::schema::packet;
use crate::model::StringId;
use crate::protobuf::Writer;
use crate::{Error, Result};

/// The field of `Trace` that holds its packets.
const TRACE_PACKET: u32 = 1;
/// Every kind of interned entry has its id in this field.
const ENTRY_ID: u32 = 1;
/// An interned string has its text in this field.
const ENTRY_TEXT: u32 = 2;

pub(super) struct Packets<'a> {
    out: &'a mut dyn Write,
    buffer: Writer,
    sequence: u64,
    is_sequence_new: bool,
    /// The entries that the next packet must carry.
    to_intern: Writer,
    /// The entries that the sequence has, each as a field of `InternedData` and an id.
    interned: FxHashSet<(u32, u64)>,
    /// The tag of the next packet. If it is empty, that packet is a copy for other tools.
    tag: Vec<u8>,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self {
            out,
            buffer: Writer::default(),
            sequence: 1,
            is_sequence_new: true,
            to_intern: Writer::default(),
            interned: FxHashSet::default(),
            tag: Vec::new(),
        }
    }

    pub fn start_sequence(&mut self) {
        self.sequence += 1;
        self.is_sequence_new = true;
        self.interned.clear();
    }

    /// Adds an entry to the sequence if it is new, and gives its id there. Perfetto's ids start at 1, and ours at 0.
    #[inline]
    pub fn intern(&mut self, kind: u32, id: u32, fill: impl FnOnce(&mut Writer)) -> u64 {
        let id = u64::from(id) + 1;
        if self.interned.insert((kind, id)) {
            self.to_intern
                .message(kind, |entry| fill(entry.uint(ENTRY_ID, id)));
        }
        id
    }

    pub fn has_interned(&self, kind: u32, id: u32) -> bool {
        self.interned.contains(&(kind, u64::from(id) + 1))
    }

    #[inline]
    pub fn intern_text(&mut self, kind: u32, id: StringId, text: &str) -> u64 {
        self.intern(kind, id.0, |entry| _ = entry.bytes(ENTRY_TEXT, text))
    }

    pub fn tag_next(&mut self, tag: Tag) {
        // Writing to memory cannot fail.
        _ = write!(self.tag, "{tag}");
    }

    #[inline]
    pub fn write(
        &mut self,
        ts_ns: Option<i64>,
        kind: u32,
        fill: impl FnOnce(&mut Writer),
    ) -> Result<()> {
        let is_first = std::mem::take(&mut self.is_sequence_new);
        let flags = if is_first {
            packet::FLAG_STATE_CLEARED
        } else {
            packet::FLAG_NEEDS_STATE
        };
        self.buffer.clear().message(TRACE_PACKET, |packet| {
            if let Some(ts_ns) = ts_ns {
                packet.int(packet::TIMESTAMP, ts_ns);
            }
            packet
                .uint(packet::SEQUENCE_ID, self.sequence)
                .uint(packet::SEQUENCE_FLAGS, flags);
            if !self.to_intern.0.is_empty() {
                packet.bytes(packet::INTERNED_DATA, &self.to_intern.0);
                self.to_intern.clear();
            }
            packet
                .message(kind, fill)
                .bytes(packet::ANNEX_TAG, &self.tag);
            self.tag.clear();
        });
        self.out.write_all(&self.buffer.0).map_err(Error::Write)
    }
}
