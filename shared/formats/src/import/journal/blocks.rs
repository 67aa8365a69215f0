//! The journal's framing: the magic, then blocks that each stand alone, so that a cut file loses only its last one.
//!
//! A block is three little-endian `u32` (stored length, expanded length, CRC-32 of the stored bytes) and LZ4 data.
//! That expands to entries in postcard's encoding: the time since the entry before, in nanoseconds, and a [`Record`].

use std::io::{self, Read};

use super::Record;

/// The last byte is the version.
pub const MAGIC: &[u8; 8] = b"TWJOURN1";
const HEADER_BYTES: u32 = 12;
const MAX_BLOCK_BYTES: u32 = 64 << 20;

/// Entries that are not yet in a block.
#[derive(Default)]
pub struct Entries {
    bytes: Vec<u8>,
    last_ns: i64,
}

impl Entries {
    #[inline]
    pub fn push(&mut self, ts_ns: i64, record: &Record) {
        let entry = (ts_ns.wrapping_sub(self.last_ns), record);
        self.last_ns = ts_ns;
        self.bytes = postcard::to_extend(&entry, std::mem::take(&mut self.bytes))
            .expect("a vector takes any record");
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.last_ns = 0;
    }

    /// Takes the entries out, as one block.
    pub fn seal(&mut self) -> Vec<u8> {
        let stored = lz4_flex::compress(&self.bytes);
        let header = [
            stored.len() as u32,
            self.bytes.len() as u32,
            crc32fast::hash(&stored),
        ];
        self.clear();
        [header.map(u32::to_le_bytes).as_flattened(), &stored].concat()
    }

    /// Visits each entry of [`bytes`](Self::bytes); `false` if one cannot be read.
    pub fn read<'a>(mut bytes: &'a [u8], mut visit: impl FnMut(i64, Record<'a>)) -> bool {
        let mut ts_ns = 0i64;
        while !bytes.is_empty() {
            let Ok(((delta_ns, record), rest)) = postcard::take_from_bytes::<(i64, Record)>(bytes)
            else {
                return false;
            };
            ts_ns = ts_ns.wrapping_add(delta_ns);
            bytes = rest;
            visit(ts_ns, record);
        }
        true
    }
}

pub enum Block {
    Entries(Vec<u8>),
    Damaged,
    /// The end of the file, or a block that it cuts.
    End,
}

/// Reads the block at `offset`, and moves that past it.
pub fn read_block(file: &mut dyn Read, offset: &mut u64) -> io::Result<Block> {
    let mut read = |length: u32| {
        let mut bytes = Vec::new();
        *offset += file.take(length.into()).read_to_end(&mut bytes)? as u64;
        io::Result::Ok(Some(bytes).filter(|bytes| bytes.len() == length as usize))
    };
    let header = read(HEADER_BYTES)?.unwrap_or_default();
    let words: Vec<u32> = header
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .collect();
    // After a power cut, a file may end in zeros.
    let [stored_bytes @ 1..=MAX_BLOCK_BYTES, expanded_bytes, checksum] = words[..] else {
        return Ok(Block::End);
    };
    let Some(stored) = read(stored_bytes)? else {
        return Ok(Block::End);
    };
    // LZ4 cannot expand more than 255 times.
    let is_sound = expanded_bytes <= MAX_BLOCK_BYTES.min(stored_bytes.saturating_mul(255))
        && crc32fast::hash(&stored) == checksum;
    let entries = is_sound
        .then(|| lz4_flex::decompress(&stored, expanded_bytes as usize).ok())
        .flatten();
    Ok(entries.map_or(Block::Damaged, Block::Entries))
}
