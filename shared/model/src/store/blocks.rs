//! Writes blocks, which are runs of bytes that are compressed and checksummed one by one.
//!
//! A block is a byte for its codec, the length of its content as a varint, the compressed content, and a CRC-32.

use std::io::{self, Read, Write};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{BlockReader, json, varint};
use crate::source::{Scratch, ScratchSpace};
use crate::{Error, Result};

/// The limit on a block in memory. JSON that is parsed as it is expanded counts as its compressed bytes.
pub(super) const MAX_BLOCK_BYTES: u64 = if cfg!(test) { 8 << 20 } else { 1 << 30 };
/// Scratch blocks are stored as they are until there are this many bytes of them.
const UNCOMPRESSED_SCRATCH_BYTES: u64 = 128 << 20;

const COPY_PIECE_BYTES: u64 = 1 << 20;
pub(super) const DEFLATE_LEVEL: flate2::Compression = flate2::Compression::new(2);

/// Where a block is: its offset and its length, in bytes.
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
    /// Blocks before this offset are stored without compression.
    compresses_from: u64,
    /// Scratch blocks have no checksums. They never leave the program, and in wasm a checksum costs as much as decoding.
    has_checksums: bool,
    /// Whether lanes get summaries. Only drawing needs them, so a trace that is built for tables has none.
    pub summarises: bool,
    /// A file uses deflate for its summaries, because they are the first thing that the viewer downloads.
    pub(super) summary_codec: Codec,
    /// Where the roots of lanes go, if they are to be stored together.
    pub(super) roots: Option<Box<BlockWriter<'a>>>,
    content: Vec<u8>,
    framed: Vec<u8>,
    /// It is reused, because making one costs as much as compressing a small block.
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
        Self {
            compresses_from: UNCOMPRESSED_SCRATCH_BYTES,
            has_checksums: false,
            summarises,
            summary_codec: Codec::Lz4,
            ..Self::staging_in(scratch)
        }
    }

    fn new(out: Out<'a>) -> Self {
        Self {
            out,
            offset: 0,
            compresses_from: 0,
            has_checksums: true,
            summarises: true,
            summary_codec: Codec::Deflate,
            roots: None,
            content: Vec::new(),
            framed: Vec::new(),
            deflater: None,
        }
    }

    /// The writer for a block of a lane: `roots` for the root, if there is one, and otherwise this one.
    pub(super) fn area(&mut self, is_root: bool) -> &mut Self {
        match (is_root, self) {
            (
                true,
                Self {
                    roots: Some(roots), ..
                },
            ) => roots,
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
        let codec = if self.stores_plainly() {
            Codec::Stored
        } else {
            codec
        };
        self.frame(codec).map_err(Error::Write)?;
        self.write_framed().map_err(Error::Write)
    }

    fn write_framed(&mut self) -> io::Result<BlockRef> {
        let start = match &mut self.out {
            Out::Stream(out) => {
                out.write_all(&self.framed)?;
                self.offset
            }
            Out::Scratch(scratch) => scratch.append(&self.framed)?,
        };
        self.offset = start + self.framed.len() as u64;
        Ok(BlockRef(start, self.framed.len() as u32))
    }

    /// Copies bytes to the output as they are. Returns the offset of the first.
    pub(super) fn append(&mut self, mut bytes: impl Read) -> Result<u64> {
        let start = self.offset;
        loop {
            self.framed.clear();
            let mut piece = bytes.by_ref().take(COPY_PIECE_BYTES);
            let length = piece.read_to_end(&mut self.framed).map_err(Error::Write)?;
            if length == 0 {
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
        let Self {
            content,
            framed,
            deflater,
            ..
        } = self;
        let header = framed.len();
        match codec {
            Codec::Stored => {}
            Codec::Lz4 => {
                framed.resize(
                    header + lz4_flex::block::get_maximum_output_size(content.len()),
                    0,
                );
                let length = lz4_flex::block::compress_into(content, &mut framed[header..])
                    .map_err(io::Error::other)?;
                framed.truncate(header + length);
            }
            Codec::Deflate => {
                let deflater =
                    deflater.get_or_insert_with(|| flate2::Compress::new(DEFLATE_LEVEL, false));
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
        return Err(io::Error::other(
            "one block of the trace is larger than the limit of 1 GiB",
        ));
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

/// A writer and a reader for the same blocks in scratch space.
pub struct ScratchBlocks {
    pub writer: BlockWriter<'static>,
    pub reader: BlockReader,
}

impl ScratchBlocks {
    pub fn new(space: &ScratchSpace, summarises: bool) -> Self {
        let scratch = space.create();
        Self {
            writer: BlockWriter::to_scratch(scratch.clone(), summarises),
            reader: BlockReader::of_scratch(scratch),
        }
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
