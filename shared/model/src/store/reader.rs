//! Reads blocks back: checks them, expands them, and caches what they decode to.

use std::borrow::Cow;
use std::io::Read;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

use super::blocks::MAX_BLOCK_BYTES;
use super::cache::Cache;
use super::varint::Decoder;
use super::{BlockRef, Codec, json};
use crate::source::{ReadAt, Scratch};
use crate::{Error, Position, Result};

/// None of our codecs expands by more than this factor, so a block that claims to is damaged.
const MAX_EXPANSION: u64 = 1100;
/// Shorter JSON is expanded first and then parsed, which is quicker than both at once.
const STREAMED_JSON_BYTES: u64 = if cfg!(test) { 1 << 10 } else { 16 << 20 };

pub struct BlockReader {
    file: String,
    bytes: Arc<dyn ReadAt>,
    has_checksums: bool,
    cache: Mutex<Cache>,
    pub rows_scanned: AtomicU64,
}

impl BlockReader {
    pub(super) fn new(file: &str, bytes: Arc<dyn ReadAt>) -> Self {
        Self {
            file: file.to_owned(),
            bytes,
            has_checksums: true,
            cache: Mutex::default(),
            rows_scanned: AtomicU64::new(0),
        }
    }

    pub fn of_scratch(scratch: Arc<dyn Scratch>) -> Self {
        Self {
            has_checksums: false,
            ..Self::new("scratch space", scratch)
        }
    }

    pub fn decode<T>(&self, block: BlockRef, decode: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        self.read(block, |body| decode(&body.expand()?))
    }

    fn read<T>(&self, block: BlockRef, decode: impl FnOnce(Body<'_>) -> Option<T>) -> Result<T> {
        let framed = self
            .bytes
            .read_vec(block.0, block.1.into())
            .map_err(|cause| Error::read(&self.file, cause))?;
        let damaged = |why| {
            Error::invalid(
                &self.file,
                Position::Byte(block.0),
                format!("the file is damaged: {why}"),
            )
        };
        let body = match framed.split_last_chunk() {
            _ if !self.has_checksums => &framed,
            Some((body, sum)) if cfg!(fuzzing) || crc32fast::hash(body).to_le_bytes() == *sum => {
                body
            }
            _ => return Err(damaged("a block does not match its checksum")),
        };
        Body::parse(body)
            .and_then(decode)
            .ok_or_else(|| damaged("a block cannot be decoded"))
    }

    pub fn cached<T: Send + Sync + 'static>(
        &self,
        block: BlockRef,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<Arc<T>> {
        /// Decoded rows take about this many times the bytes of their columns.
        const DECODED_GROWTH: usize = 5;
        /// Keeps the cache's total from overflowing in a 32-bit address space.
        const MAX_COUNTED_BYTES: usize = 1 << 30;
        /// About what an entry of the cache takes besides its block.
        const ENTRY_BYTES: usize = 128;
        if let Some(value) = self.cache().get(block.0) {
            return Ok(value);
        }
        let (value, bytes) = self.decode(block, |content| {
            Some((Arc::new(decode(content)?), content.len()))
        })?;
        let decoded_bytes = bytes.saturating_mul(DECODED_GROWTH).min(MAX_COUNTED_BYTES);
        self.cache()
            .insert(block.0, value.clone(), decoded_bytes + ENTRY_BYTES);
        Ok(value)
    }

    pub fn json<T: DeserializeOwned>(&self, block: BlockRef) -> Result<T> {
        self.read(block, |body| {
            if body.codec == Codec::Deflate && body.length >= STREAMED_JSON_BYTES {
                json::inflate(body.bytes, body.length)
            } else {
                serde_json::from_slice(&body.expand()?).ok()
            }
        })
    }

    pub fn prefetch(&self, blocks: impl Iterator<Item = BlockRef>) {
        let cache = self.cache();
        let ranges: Vec<_> = blocks
            .filter(|block| !cache.contains(block.0))
            .map(|block| (block.0, block.1.into()))
            .collect();
        drop(cache);
        if !ranges.is_empty() {
            self.bytes.prefetch(&ranges);
        }
    }

    pub fn prepare_for_drawing(&self) {
        self.cache().serves_drawing = true;
    }

    pub(super) fn serves_drawing(&self) -> bool {
        self.cache().serves_drawing
    }

    pub fn is_at_hand(&self, block: BlockRef) -> bool {
        self.cache().contains(block.0) || self.bytes.is_at_hand(block.0, block.1.into())
    }

    pub fn damaged(&self, why: &str) -> Error {
        Error::invalid(
            &self.file,
            Position::Whole,
            format!("the file is damaged: {why}"),
        )
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A block's content, as it is stored.
struct Body<'a> {
    codec: Codec,
    /// The length of the content once it is expanded.
    length: u64,
    bytes: &'a [u8],
}

impl<'a> Body<'a> {
    fn parse(block: &'a [u8]) -> Option<Self> {
        let mut header = Decoder::new(block);
        let codec =
            *[Codec::Stored, Codec::Lz4, Codec::Deflate].get(usize::from(header.byte()?))?;
        let length = header.unsigned()?;
        let is_possible = length <= block.len() as u64 * MAX_EXPANSION;
        is_possible.then_some(Self {
            codec,
            length,
            bytes: header.rest(),
        })
    }

    fn expand(self) -> Option<Cow<'a, [u8]>> {
        let Self {
            codec,
            length,
            bytes,
        } = self;
        if length > MAX_BLOCK_BYTES {
            return None;
        }
        let content: Cow<[u8]> = match codec {
            Codec::Stored => bytes.into(),
            Codec::Lz4 => lz4_flex::block::decompress(bytes, length as usize)
                .ok()?
                .into(),
            Codec::Deflate => {
                let mut content = Vec::with_capacity(length as usize);
                flate2::bufread::DeflateDecoder::new(bytes)
                    .take(length)
                    .read_to_end(&mut content)
                    .ok()?;
                content.into()
            }
        };
        (content.len() as u64 == length).then_some(content)
    }
}
