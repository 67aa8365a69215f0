//! One module for each format that holds a trace's rows alone. Those that carry answers too are in `tracewell-report`.

pub mod btf;
pub mod chrome;
pub mod edges;
pub mod ids;
pub mod labels;
pub mod omissions;
pub mod perfetto;
pub mod qtd;
pub mod schedule;
mod shorten;

use std::io::Write;

pub use shorten::without_short_slices;

use crate::Result;
use crate::model::Trace;
use crate::source::ScratchSpace;

/// What the format could not carry, in sentences.
pub type Omissions = Vec<String>;

#[non_exhaustive]
pub struct Exporter {
    pub name: &'static str,
    pub about: &'static str,
    /// The endings of its file names, each with its dot. The first is the usual one.
    pub extensions: &'static [&'static str],
    /// Writes the whole trace; cut it first with [`compose::clip`](crate::compose::clip). Buffer the output.
    pub write: fn(&Trace, &mut dyn Write, &ScratchSpace) -> Result<Omissions>,
}

impl Exporter {
    #[doc(hidden)]
    pub const fn new(
        name: &'static str,
        about: &'static str,
        extensions: &'static [&'static str],
        write: fn(&Trace, &mut dyn Write, &ScratchSpace) -> Result<Omissions>,
    ) -> Self {
        Self {
            name,
            about,
            extensions,
            write,
        }
    }
}
