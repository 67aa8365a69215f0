//! Windows' event trace logs, read without Windows.

mod buffers;
mod kernel;
mod meaning;
mod payload;
mod record;
mod samples;
mod stream;
#[cfg(test)]
mod tests;
mod trace_logging;
mod xpress;

use self::stream::Stream;
use super::{Files, Format};
use crate::Result;
use crate::build::Builder;
use crate::event::EventStream;
use crate::model::{Loss, clocks};
use crate::source::Head;

pub(super) const FORMAT: Format = Format::new("etl", "a Windows event trace log", sniff, import)
    .with_events(|files| Ok(Box::new(Stream::open(files)?)));

/// There is no magic number, but the first record always has a system header, group 0 and opcode 0.
fn sniff(head: &Head) -> bool {
    matches!(head.bytes.get(0x4a..0x50), Some([1 | 2, 0xc0, _, _, 0, 0]))
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut stream = Stream::open(files)?;
    let mut windows = meaning::Windows::default();
    trace.link_clock(clocks::REALTIME, 0);
    let events = stream.log.lost_events;
    let packets = stream.log.lost_buffers;
    if events + packets > 0 {
        trace.lost(Loss {
            events: Some(events).filter(|&events| events > 0),
            packets,
            ..Loss::default()
        });
    }
    while stream.advance()? {
        windows.event(&stream, trace);
    }
    windows.finish(trace);
    trace.warnings().extend(stream.take_warnings());
    Ok(())
}
