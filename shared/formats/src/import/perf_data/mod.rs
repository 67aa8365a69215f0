//! perf.data, as a file or as piped output, compressed or not.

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
use crate::model::clocks;
use crate::source::Head;

pub(super) const FORMAT: Format =
    Format::new("perf-data", "perf record's perf.data", sniff, import).with_events(|files| {
        Ok(Box::new(Stream::open(
            files.first(),
            files.first().seekable(&files.options.scratch)?,
            None,
        )?))
    });

fn sniff(head: &Head) -> bool {
    head.bytes.starts_with(b"PERFILE2") || head.bytes.starts_with(b"2ELIFREP")
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let options = files.options;
    let mut kernel = Kernel::default();
    let bytes = input.seekable(&options.scratch)?;
    let mut stream = Stream::open(input, bytes.clone(), options.symbols.as_ref())?;
    let header = stream.header();
    kernel.architecture = options.architecture;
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
