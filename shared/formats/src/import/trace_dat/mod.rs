//! trace-cmd's trace.dat, versions 6 and 7: the pages of the kernel's ring buffers, with the formats that decode them.

mod cut;
mod guest;
mod header;
mod printk;
mod ring;
mod stream;
mod symbols;
#[cfg(test)]
mod tests;

use self::stream::Stream;
use super::linux::{Kernel, import_ftrace};
use super::tracepoint::MAGIC;
use super::{Files, Format};
use crate::Result;
use crate::build::Builder;
use crate::event::EventStream;
use crate::model::clocks;

pub(super) const FORMAT: Format = Format::new(
    "trace-dat",
    "trace-cmd's trace.dat",
    |head| head.bytes.starts_with(MAGIC),
    import,
)
.with_events(|files| Ok(Box::new(open(files)?)));

fn open(files: &Files<'_>) -> Result<Stream> {
    Stream::open(files.first(), files.options)
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut stream = open(files)?;
    let mut kernel = Kernel::new(files.options.architecture);
    if let [_system, host, release, machine] =
        stream.header.uname.split(' ').collect::<Vec<_>>()[..]
    {
        kernel.describe(host, release, machine, trace);
    }
    let clock = match stream.header.clock.as_str() {
        _ if stream.header.has_date => Some((clocks::REALTIME, 0)),
        "mono" => Some(clocks::MONOTONIC).zip(stream.header.offset_ns.checked_neg()),
        "mono_raw" => Some(clocks::MONOTONIC_RAW).zip(stream.header.offset_ns.checked_neg()),
        "boot" => Some(clocks::BOOTTIME).zip(stream.header.offset_ns.checked_neg()),
        _ => None,
    };
    if let Some((clock, offset_ns)) = clock {
        trace.link_clock(clock, offset_ns);
    }
    import_ftrace(kernel, &mut stream, || open(files), files, trace)?;
    trace.warnings().extend(stream.take_warnings());
    Ok(())
}
