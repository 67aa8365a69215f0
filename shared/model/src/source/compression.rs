//! Compressed streams, recognised by their first bytes.

use std::io::{self, BufRead, BufReader, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

const BUFFER_BYTES: usize = 1 << 18;
/// How many times its size an input may expand to, if that is more than 1 GiB. Traces compress by a factor of 100 at
/// best, and gzip cannot exceed about 1,030.
const MAX_EXPANSION: u64 = 2000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
    Xz,
    /// A member of a zip archive; it has no magic of its own.
    Deflate,
}

impl Compression {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second pattern is a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    pub fn expand(self, compressed: Box<dyn Read>) -> Box<dyn Read> {
        let compressed = BufReader::with_capacity(BUFFER_BYTES, compressed);
        match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(compressed)),
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(compressed)),
            Self::Zstd => Box::new(ZstdFrames {
                compressed,
                decoder: FrameDecoder::new(),
                in_frame: false,
            }),
            Self::Xz => Box::new(lzma_rust2::XzReader::new(compressed, true)),
        }
    }
}

/// Fails once a small file has expanded further than any trace does.
pub(super) struct Bounded(io::Take<Box<dyn Read>>);

impl Bounded {
    pub fn new(expanded: Box<dyn Read>, stored_bytes: u64) -> Self {
        Self(expanded.take(stored_bytes.saturating_mul(MAX_EXPANSION).max(1 << 30)))
    }
}

impl Read for Bounded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            let message = format!(
                "it expands to over {MAX_EXPANSION} times its size; if that is right, expand it first"
            );
            return Err(io::Error::other(message));
        }
        self.0.read(buffer)
    }
}

/// Reads every frame of a zstd stream; the library's own reader stops after one.
struct ZstdFrames<R> {
    compressed: R,
    decoder: FrameDecoder,
    in_frame: bool,
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.in_frame {
                if self.decoder.can_collect() > 0 {
                    return self.decoder.read(buffer);
                }
                self.in_frame = !self.decoder.is_finished();
            }
            if self.in_frame {
                let strategy = BlockDecodingStrategy::UptoBlocks(1);
                self.decoder
                    .decode_blocks(&mut self.compressed, strategy)
                    .map_err(io::Error::other)?;
            } else if self.compressed.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.begin_frame()?;
            }
        }
    }
}

impl<R: BufRead> ZstdFrames<R> {
    fn begin_frame(&mut self) -> io::Result<()> {
        match self.decoder.reset(&mut self.compressed) {
            Ok(()) => self.in_frame = true,
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => {
                io::copy(
                    &mut (&mut self.compressed).take(length.into()),
                    &mut io::sink(),
                )?;
            }
            Err(error) => return Err(io::Error::other(error)),
        }
        Ok(())
    }
}
