//! `perf record -z` cuts one zstd stream into records, at any byte, and never ends its frame.

use std::io;

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

const MAX_EXPANDED_BYTES: usize = 512 << 20;
const BLOCK_HEADER_BYTES: usize = 3;
/// Where a frame's header says how large its window is: after the magic number and a byte of flags.
const WINDOW_DESCRIPTOR_OFFSET: usize = 5;
const BLOCK_REPEATED_BYTE: u32 = 1;
/// An empty last block, and room for a checksum.
const END_OF_FRAME: [u8; 7] = [1, 0, 0, 0, 0, 0, 0];

#[derive(Default)]
pub(super) struct Expander {
    /// The decompressed records. The last one may be incomplete.
    pub expanded: Vec<u8>,
    /// The decoder gives out nothing of its window until the frame ends, so `expanded` lags by up to this much.
    pub window_bytes: u64,
    decoder: Option<FrameDecoder>,
    compressed: Vec<u8>,
}

impl Expander {
    pub fn feed(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.compressed.extend_from_slice(bytes);
        let mut rest = self.compressed.as_slice();
        while let Some(&[low, middle, high]) = rest.first_chunk() {
            let Some(decoder) = self
                .decoder
                .as_mut()
                .filter(|decoder| !decoder.is_finished())
            else {
                // A frame starts here. Its window is a power of two, plus up to seven eighths of that.
                let Some(&descriptor) = rest.get(WINDOW_DESCRIPTOR_OFFSET) else {
                    break;
                };
                let base = 1u64 << (10 + (descriptor >> 3));
                self.window_bytes = base + base / 8 * u64::from(descriptor & 7);
                self.decoder
                    .insert(FrameDecoder::new())
                    .reset(&mut rest)
                    .map_err(io::Error::other)?;
                continue;
            };
            // The decoder must be given whole blocks. A block's header has 1 bit that marks the last
            // block, 2 bits of type and 21 bits of size.
            let block = u32::from_le_bytes([low, middle, high, 0]);
            let stored_bytes = if block >> 1 & 3 == BLOCK_REPEATED_BYTE {
                1
            } else {
                block as usize >> 3
            };
            if rest.len() < BLOCK_HEADER_BYTES + stored_bytes {
                break;
            }
            decoder
                .decode_blocks(&mut rest, BlockDecodingStrategy::UptoBlocks(1))
                .map_err(io::Error::other)?;
            decoder.collect_to_writer(&mut self.expanded)?;
            if self.expanded.len() > MAX_EXPANDED_BYTES {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        self.compressed.drain(..self.compressed.len() - rest.len());
        Ok(())
    }

    /// Ends the frame, so that the decoder gives out its window. Returns `false` if the stream stopped inside a block.
    pub fn finish(&mut self) -> bool {
        let Some(mut decoder) = self.decoder.take().filter(|decoder| !decoder.is_finished()) else {
            return true;
        };
        decoder
            .decode_blocks(END_OF_FRAME.as_slice(), BlockDecodingStrategy::All)
            .is_ok()
            && decoder.collect_to_writer(&mut self.expanded).is_ok()
            && self.compressed.is_empty()
    }
}
