//! Blocks, and what they hold. A trace in memory and a `.twl` file are the same blocks; `docs/twl.md` specifies them.

mod blocks;
mod cache;
mod chunk;
mod columns;
mod file;
mod index;
mod json;
mod lane_writer;
mod pages;
#[cfg(test)]
mod tests;
pub(crate) mod varint;

pub(crate) use blocks::{Appender, BlockReader, BlockRef, BlockWriter, Codec, JsonBlock, ScratchBlocks};
pub(crate) use chunk::{Chunk, PackedArgs, decode_rows};
pub(crate) use file::{MAGIC, open, save};
pub(crate) use index::Node;
pub(crate) use lane_writer::{LaneWriter, Tally};
pub(crate) use pages::{Interner, PAGE_ENTRIES, decode_frames, decode_strings};
