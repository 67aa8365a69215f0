//! Blocks: runs of bytes that are compressed and checksummed one by one.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::json;
use super::varint::{self, Decoder};
use crate::source::{ReadAt, Scratch, ScratchSpace};
use crate::{Error, Position, Result};

/// No codec here expands further, so a larger claim is damage.
const MAX_EXPANSION: u64 = 1100;
/// Of what is held in memory at once. JSON that is parsed as it is expanded counts as its compressed bytes.
const MAX_BLOCK_BYTES: u64 = if cfg!(test) { 8 << 20 } else { 1 << 30 };
/// Scratch blocks are stored as they are until there are this many bytes of them.
const UNCOMPRESSED_SCRATCH_BYTES: u64 = 128 << 20;

/// Shorter JSON is expanded first and then parsed, which is quicker than both at once.
const STREAMED_JSON_BYTES: u64 = if cfg!(test) { 1 << 10 } else { 16 << 20 };
pub(super) const DEFLATE_LEVEL: flate2::Compression = flate2::Compression::new(2);

/// Offset and length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockRef(pub u64, pub u32);

impl BlockRef {
    pub const ABSENT: Self = Self(0, 0);

    pub fn is_absent(self) -> bool {
        self.1 == 0
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    Stored = 0,
    Lz4 = 1,
    Deflate = 2,
}

enum Out<'a> {
    Stream(&'a mut dyn Write),
    /// Other writers may append to it too.
    Scratch(Arc<dyn Scratch>),
}

pub struct BlockWriter<'a> {
    out: Out<'a>,
    offset: u64,
    compresses_from: u64,
    /// Scratch blocks never leave the program, and in wasm a checksum costs as much as decoding does.
    has_checksums: bool,
    /// Summaries serve only drawing, so a trace that is built to be tabled goes without.
    pub summarises: bool,
    /// Deflate in a file, where summaries are what crosses the network first.
    pub(super) summary_codec: Codec,
    /// Where the roots of lanes go, if they are to be stored together.
    pub(super) roots: Option<Box<BlockWriter<'a>>>,
    content: Vec<u8>,
    framed: Vec<u8>,
    /// Making one costs as much as a small block does.
    deflater: Option<flate2::Compress>,
}

impl<'a> BlockWriter<'a> {
    pub(super) fn to_stream(out: &'a mut dyn Write) -> Self {
        Self::new(Out::Stream(out))
    }

    /// For blocks that will be copied into a file as they are.
    pub(super) fn staging_in(scratch: Arc<dyn Scratch>) -> Self {
        Self::new(Out::Scratch(scratch))
    }

    /// For blocks that never leave the program.
    pub fn to_scratch(scratch: Arc<dyn Scratch>, summarises: bool) -> Self {
        let (compresses_from, summary_codec) = (UNCOMPRESSED_SCRATCH_BYTES, Codec::Lz4);
        Self { compresses_from, has_checksums: false, summarises, summary_codec, ..Self::staging_in(scratch) }
    }

    fn new(out: Out<'a>) -> Self {
        let (offset, compresses_from, roots, content, framed, deflater) = Default::default();
        let summary_codec = Codec::Deflate;
        Self {
            out,
            offset,
            compresses_from,
            has_checksums: true,
            summarises: true,
            summary_codec,
            roots,
            content,
            framed,
            deflater,
        }
    }

    pub(super) fn area(&mut self, is_root: bool) -> &mut Self {
        match (is_root, self) {
            (true, Self { roots: Some(roots), .. }) => roots,
            (_, own) => own,
        }
    }

    pub fn put(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<BlockRef> {
        self.put_with(Codec::Lz4, fill)
    }

    pub fn put_json(&mut self, value: &impl Serialize) -> Result<BlockRef> {
        self.frame_json(value).map_err(Error::Write)?;
        self.write_framed().map_err(Error::Write)
    }

    pub(super) fn put_ready(&mut self, block: JsonBlock) -> Result<BlockRef> {
        self.framed = block.0;
        self.write_framed().map_err(Error::Write)
    }

    fn stores_plainly(&self) -> bool {
        // A fuzzer gets nowhere by mutating compressed bytes, or against a checksum.
        self.offset < self.compresses_from || cfg!(fuzzing)
    }

    pub fn put_with(&mut self, codec: Codec, fill: impl FnOnce(&mut Vec<u8>)) -> Result<BlockRef> {
        self.content.clear();
        fill(&mut self.content);
        self.frame(if self.stores_plainly() { Codec::Stored } else { codec }).map_err(Error::Write)?;
        self.write_framed().map_err(Error::Write)
    }

    fn write_framed(&mut self) -> io::Result<BlockRef> {
        let start = match &mut self.out {
            Out::Stream(out) => out.write_all(&self.framed).map(|()| self.offset)?,
            Out::Scratch(scratch) => scratch.append(&self.framed)?,
        };
        self.offset = start + self.framed.len() as u64;
        Ok(BlockRef(start, self.framed.len() as u32))
    }

    /// Returns the offset of the first byte.
    pub(super) fn append(&mut self, mut bytes: impl Read) -> Result<u64> {
        let start = self.offset;
        loop {
            self.framed.clear();
            if bytes.by_ref().take(1 << 20).read_to_end(&mut self.framed).map_err(Error::Write)? == 0 {
                return Ok(start);
            }
            self.write_framed().map_err(Error::Write)?;
        }
    }

    fn begin_frame(&mut self, codec: Codec, content_bytes: u64) {
        self.framed.clear();
        self.framed.push(codec as u8);
        varint::put(&mut self.framed, content_bytes);
    }

    fn end_frame(&mut self) {
        if self.has_checksums {
            let checksum = crc32fast::hash(&self.framed);
            self.framed.extend(checksum.to_le_bytes());
        }
    }

    fn frame_json(&mut self, value: &impl Serialize) -> io::Result<()> {
        if self.stores_plainly() {
            self.content.clear();
            json::write(value, &mut self.content)?;
            return self.frame(Codec::Stored);
        }
        let (mut compressed, content_bytes) = json::deflate(value)?;
        check_size(&compressed)?;
        self.begin_frame(Codec::Deflate, content_bytes);
        // The header goes in front of the compressed bytes, which spares a copy of them.
        compressed.splice(..0, self.framed.drain(..));
        self.framed = compressed;
        self.end_frame();
        Ok(())
    }

    fn frame(&mut self, codec: Codec) -> io::Result<()> {
        check_size(&self.content)?;
        self.begin_frame(codec, self.content.len() as u64);
        let Self { content, framed, deflater, .. } = self;
        let header = framed.len();
        match codec {
            Codec::Stored => {}
            Codec::Lz4 => {
                framed.resize(header + lz4_flex::block::get_maximum_output_size(content.len()), 0);
                let length =
                    lz4_flex::block::compress_into(content, &mut framed[header..]).map_err(io::Error::other)?;
                framed.truncate(header + length);
            }
            Codec::Deflate => {
                let deflater = deflater.get_or_insert_with(|| flate2::Compress::new(DEFLATE_LEVEL, false));
                deflater.reset();
                // What does not fit in this is stored instead.
                framed.reserve(content.len());
                deflater.compress_vec(content, framed, flate2::FlushCompress::Finish)?;
            }
        }
        if codec == Codec::Stored || framed.len() - header >= content.len() {
            framed[0] = Codec::Stored as u8;
            framed.truncate(header);
            framed.extend_from_slice(content);
        }
        self.end_frame();
        Ok(())
    }
}

fn check_size(bytes: &[u8]) -> io::Result<()> {
    if bytes.len() as u64 > MAX_BLOCK_BYTES {
        return Err(io::Error::other("one block of the trace is larger than the limit of 1 GiB"));
    }
    Ok(())
}

/// A block of a file that is made ahead of its turn, so that the value in it need not be kept until then.
pub struct JsonBlock(Vec<u8>);

impl JsonBlock {
    pub fn of(value: &impl Serialize) -> Result<Self> {
        let mut unused = io::sink();
        let mut writer = BlockWriter::to_stream(&mut unused);
        writer.frame_json(value).map_err(Error::Write)?;
        Ok(Self(writer.framed))
    }
}

/// Blocks in scratch space, with both ends.
pub struct ScratchBlocks {
    pub writer: BlockWriter<'static>,
    pub reader: BlockReader,
}

impl ScratchBlocks {
    pub fn new(space: &ScratchSpace, summarises: bool) -> Self {
        let scratch = space.create();
        Self { writer: BlockWriter::to_scratch(scratch.clone(), summarises), reader: BlockReader::of_scratch(scratch) }
    }
}

pub struct Appender(pub Arc<dyn Scratch>);

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.append(bytes).map(|_| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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
        Self { has_checksums: false, ..Self::new("scratch space", scratch) }
    }

    pub fn decode<T>(&self, block: BlockRef, decode: impl FnOnce(&[u8]) -> Option<T>) -> Result<T> {
        self.read(block, |body| decode(&body.expand()?))
    }

    fn read<T>(&self, block: BlockRef, decode: impl FnOnce(Body<'_>) -> Option<T>) -> Result<T> {
        let framed = self.bytes.read_vec(block.0, block.1.into()).map_err(|cause| Error::read(&self.file, cause))?;
        let damaged = |why| Error::invalid(&self.file, Position::Byte(block.0), format!("the file is damaged: {why}"));
        let body = match framed.split_last_chunk() {
            _ if !self.has_checksums => &framed,
            Some((body, sum)) if cfg!(fuzzing) || crc32fast::hash(body).to_le_bytes() == *sum => body,
            _ => return Err(damaged("a block does not match its checksum")),
        };
        Body::parse(body).and_then(decode).ok_or_else(|| damaged("a block cannot be decoded"))
    }

    pub fn cached<T: Send + Sync + 'static>(
        &self,
        block: BlockRef,
        decode: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<Arc<T>> {
        /// Decoded rows take about this many times the bytes of their columns.
        const DECODED_GROWTH: usize = 5;
        if let Some(value) = self.cache().get(block.0) {
            return Ok(value);
        }
        let (value, bytes) = self.decode(block, |content| Some((Arc::new(decode(content)?), content.len())))?;
        self.cache().insert(block.0, value.clone(), bytes.saturating_mul(DECODED_GROWTH).min(1 << 30) + 128);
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
        let ranges: Vec<_> =
            blocks.filter(|block| !cache.contains(block.0)).map(|block| (block.0, block.1.into())).collect();
        drop(cache);
        if !ranges.is_empty() {
            self.bytes.prefetch(&ranges);
        }
    }

    pub fn prepare_for_drawing(&self) {
        self.cache().serves_drawing = true;
    }

    pub fn is_at_hand(&self, block: BlockRef) -> bool {
        self.cache().contains(block.0) || self.bytes.is_at_hand(block.0, block.1.into())
    }

    pub fn damaged(&self, why: &str) -> Error {
        Error::invalid(&self.file, Position::Whole, format!("the file is damaged: {why}"))
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A block's content, as it is stored.
struct Body<'a> {
    codec: Codec,
    /// Once expanded.
    length: u64,
    bytes: &'a [u8],
}

impl<'a> Body<'a> {
    fn parse(block: &'a [u8]) -> Option<Self> {
        let mut header = Decoder::new(block);
        let codec = *[Codec::Stored, Codec::Lz4, Codec::Deflate].get(usize::from(header.byte()?))?;
        let length = header.unsigned()?;
        let is_possible = length <= block.len() as u64 * MAX_EXPANSION;
        is_possible.then_some(Self { codec, length, bytes: header.rest() })
    }

    fn expand(self) -> Option<Cow<'a, [u8]>> {
        let Self { codec, length, bytes } = self;
        if length > MAX_BLOCK_BYTES {
            return None;
        }
        let content: Cow<[u8]> = match codec {
            Codec::Stored => bytes.into(),
            Codec::Lz4 => lz4_flex::block::decompress(bytes, length as usize).ok()?.into(),
            Codec::Deflate => {
                let mut content = Vec::with_capacity(length as usize);
                flate2::bufread::DeflateDecoder::new(bytes).take(length).read_to_end(&mut content).ok()?;
                content.into()
            }
        };
        (content.len() as u64 == length).then_some(content)
    }
}
