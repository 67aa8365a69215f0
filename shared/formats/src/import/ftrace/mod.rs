//! ftrace text: the kernel's `trace` and `trace_pipe`, `trace-cmd report`, and Android's atrace and systrace.

mod container;
mod graph;
mod line;
mod stream;

use self::stream::Stream;
use super::linux::{Kernel, import_ftrace};
use super::{Files, Format};
use crate::build::Builder;
use crate::event::EventStream;
use crate::source::Head;
use crate::{Position, Result};

pub(super) const FORMAT: Format = Format::new(
    "ftrace",
    "ftrace, trace-cmd report, atrace or systrace text",
    sniff,
    import,
)
.with_events(|files| Ok(Box::new(Stream::open(files)?)));

fn sniff(head: &Head) -> bool {
    let is_event = |text: &str| {
        line::parse(text).is_some() || graph::parse(text).is_some() || line::loss(text).is_some()
    };
    let lines: Vec<_> = head
        .lines()
        .filter(|text| !text.starts_with('#') && !stream::is_notice(text.trim()))
        .take(20)
        .collect();
    head.lines()
        .take(20)
        .any(|text| text.trim_start().starts_with("# tracer: "))
        // At least half of the first lines are events.
        || lines.iter().filter(|text| is_event(text)).count() > (lines.len().max(1) - 1) / 2
        || container::is_page(head)
        || container::compressed_at(head).is_some()
}

pub(super) fn time_of(line: &str) -> Option<i64> {
    line::parse(line)?.ts_ns
}

pub(super) fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let kernel = Kernel::new(files.options.architecture);
    let mut stream = Stream::open(files)?;
    import_ftrace(kernel, &mut stream, || Stream::open(files), files, trace)?;
    if trace.source().events == 0 {
        let skipped = stream
            .take_warnings()
            .iter()
            .next()
            .map(|skipped| crate::Warning {
                file: String::new(),
                ..skipped.clone()
            });
        let advice = "check that tracing was on, and that some events were enabled";
        let message = format!(
            "holds no ftrace events; {}",
            skipped.map_or(advice.to_owned(), |skipped| skipped.to_string())
        );
        return Err(input.invalid(Position::Whole, message));
    }
    trace.warnings().extend(stream.take_warnings());
    Ok(())
}
