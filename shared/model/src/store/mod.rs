//! Blocks, and what they hold. A trace in memory and a `.twl` file are the same blocks; `docs/twl.md` specifies them.

mod blocks;
mod cache;
mod chunk;
mod columns;
mod events;
mod file;
mod index;
mod json;
mod lane_writer;
mod pages;
mod reader;
#[doc(hidden)]
pub mod varint;

#[doc(hidden)]
pub use blocks::{Appender, BlockRef, BlockWriter, Codec, JsonBlock, ScratchBlocks};
pub(crate) use chunk::{Chunk, PackedArgs, decode_rows};
#[doc(hidden)]
pub use file::{MAGIC, open, save};
pub(crate) use index::Node;
#[doc(hidden)]
pub use lane_writer::{LaneWriter, Tally};
#[doc(hidden)]
pub use pages::{Interner, PAGE_ENTRIES, decode_frames, decode_strings};
#[doc(hidden)]
pub use reader::BlockReader;
