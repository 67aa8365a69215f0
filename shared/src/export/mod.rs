//! One module for each format that we write. Each entry of [`ALL`] is a `--to` value and an Export menu item.

mod btf;
mod chrome;
mod edges;
mod labels;
mod omissions;
mod perfetto;
mod qtd;
#[doc(hidden)]
pub mod relational;
#[doc(hidden)]
pub mod report;
mod schedule;
mod shorten;
mod summaries;
#[cfg(test)]
mod tests;
mod twl;

use std::io::Write;

pub use shorten::without_short_slices;

use crate::Result;
use crate::model::Trace;
use crate::source::ScratchSpace;

pub const ALL: &[Exporter] = &[
    twl::EXPORTER,
    chrome::EXPORTER,
    perfetto::EXPORTER,
    btf::EXPORTER,
    qtd::EXPORTER,
    // Before the format that takes any other CSV file.
    summaries::MEM,
    summaries::STAT,
    summaries::FOLDED,
];

pub fn find(name: &str) -> Option<&'static Exporter> {
    ALL.iter().find(|exporter| exporter.name == name)
}

pub fn for_file_name(name: &str) -> Option<&'static Exporter> {
    ALL.iter().find(|exporter| exporter.extensions.iter().any(|extension| name.ends_with(extension)))
}

/// What the format could not carry, in sentences.
pub type Omissions = Vec<String>;

#[non_exhaustive]
pub struct Exporter {
    pub name: &'static str,
    pub about: &'static str,
    /// With the dot; the first is the usual one.
    pub extensions: &'static [&'static str],
    /// Writes the whole trace; cut it first with [`compose::clip`](crate::compose::clip). Buffer the output.
    pub write: fn(&Trace, &mut dyn Write, &ScratchSpace) -> Result<Omissions>,
}

pub use twl::{is_twl, write_twl};
