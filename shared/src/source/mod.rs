//! Bytes in. Every read is synchronous, so that parsers are plain pull parsers, natively and in a Web Worker.

mod ahead;
mod archive;
mod bytes;
mod compression;
mod input;
mod lines;
mod scratch;

pub(crate) use archive::members;
pub use bytes::{ReadAt, Section};
pub(crate) use bytes::{Reader, read_more};
pub(crate) use input::Head;
pub use input::Input;
pub(crate) use lines::{CR_ALONE, Line, Lines};
pub use scratch::{MemoryScratch, Scratch, ScratchSpace};
