//! perf.data, as a file or as piped output, compressed or not.

mod appended;
mod exits;
mod expand;
mod header;
mod layout;
mod records;
mod stacks;
mod stream;
#[cfg(test)]
mod tests;

pub use self::stacks::{Mapping, Recording, Symbolizer, SymbolizerSource};
use self::stream::Stream;
use super::linux::{Kernel, import_perf};
use super::{Files, Format};
use crate::Result;
use crate::build::Builder;
use crate::event::{self, EventStream};
use crate::model::clocks;

pub(super) const FORMAT: Format = Format::new(
    "perf-data",
    "perf record's perf.data",
    |head| appended::is_magic(&head.bytes),
    import,
)
.with_events(events);

fn events(files: &Files<'_>) -> Result<Box<dyn EventStream>> {
    let scratch = &files.options.scratch;
    let mut streams: Vec<(Box<dyn EventStream>, i64)> = Vec::new();
    for input in appended::recordings(files.first(), scratch)? {
        let stream = Stream::open(&input, input.seekable(scratch)?, None)?;
        streams.push((Box::new(stream), 0));
    }
    Ok(event::merge(streams, None, Default::default()))
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut recordings = appended::recordings(files.first(), &files.options.scratch)?;
    let input = &recordings.remove(0);
    // Each further recording becomes a source of its own, as if it were another file.
    trace.attachments.extend(recordings);
    let options = files.options;
    let mut kernel = Kernel::new(options.architecture);
    let bytes = input.seekable(&options.scratch)?;
    let mut stream = Stream::open(input, bytes.clone(), options.symbols.as_ref())?;
    let header = stream.header();
    kernel.describe(&header.host, &header.release, &header.machine, trace);
    if let Some((id, ts_ns, time_of_day_ns)) = header.clock {
        // These are Linux's numbers for its POSIX clocks.
        let clock = match id {
            1 => Some(clocks::MONOTONIC),
            4 => Some(clocks::MONOTONIC_RAW),
            7 => Some(clocks::BOOTTIME),
            _ => None,
        };
        if let Some(clock) = clock {
            trace.link_clock(clock, 0);
        }
        trace.link_clock(clocks::REALTIME, time_of_day_ns.saturating_sub(ts_ns));
    }
    import_perf(
        kernel,
        &mut stream,
        || Stream::open(input, bytes.clone(), None),
        trace,
    )?;
    stream.stacks.finish(trace);
    Ok(())
}
