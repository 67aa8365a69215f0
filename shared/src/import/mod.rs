//! One module for each format that we read. Importers know nothing of each other, of analyses or of the screen.

mod bpftrace;
mod chrome;
mod ctf;
mod detect;
mod folded;
mod format;
mod ftrace;
mod futuresdr;
pub mod journal;
pub mod linux;
mod load;
pub mod perf_data;
mod perf_script;
mod report;
mod strace;
mod trace_dat;
pub mod tracepoint;
mod twl;
mod v8;

pub(crate) use format::{Files, Format};
pub(crate) use load::intersects_itself;
pub use load::{Options, events, load, load_parts};

/// The first that recognises an input reads it, so formats with a magic number come before those that are guessed.
const FORMATS: &[Format] = &[
    // Binary.
    twl::FORMAT,
    journal::FORMAT,
    perf_data::FORMAT,
    trace_dat::FORMAT,
    ctf::FORMAT,
    // JSON.
    chrome::FORMAT,
    // Text.
    report::FORMAT,
    ftrace::FORMAT,
    perf_script::FORMAT,
    strace::FORMAT,
    bpftrace::FORMAT,
    futuresdr::FORMAT,
    // Last, since almost any line that ends in a number could be a stack.
    folded::FORMAT,
];

/// The name and a short description of each format.
pub fn formats() -> impl Iterator<Item = (&'static str, &'static str)> {
    FORMATS.iter().map(|format| (format.name, format.about))
}
