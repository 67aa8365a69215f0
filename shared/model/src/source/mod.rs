//! Bytes in. Every read is synchronous, so that parsers are plain pull parsers, natively and in a Web Worker.

mod ahead;
mod archive;
mod bytes;
mod compression;
mod input;
mod lines;
mod scratch;

#[doc(hidden)]
pub use archive::members;
pub use bytes::{ReadAt, Section};
#[doc(hidden)]
pub use bytes::{Reader, read_more};
#[doc(hidden)]
pub use input::Head;
pub use input::Input;
#[doc(hidden)]
pub use lines::{CR_ALONE, Line, Lines, without_colours};
pub use scratch::{MemoryScratch, Scratch, ScratchSpace};
