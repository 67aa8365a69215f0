//! The text of `perf script`: a line for each event, followed by its stack if it has one.

mod line;
mod recognise;
mod untimed;

use self::line::{Heading, UNKNOWN};
use self::recognise::{first_lines, has_module, has_times, sniff};
use super::linux::{Kernel, PerfStream, import_perf};
use super::tracepoint::{PrintedEvent, hex};
use super::{Files, Format};
use crate::build::Builder;
use crate::event::{Event, EventStream};
use crate::model::{StackId, StringId};
use crate::source::{Input, Line, Lines};
use crate::{Position, Result, WarningKind, Warnings};

pub(super) const FORMAT: Format =
    Format::new("perf-script", "the text of perf script", sniff, import)
        .with_events(|files| Ok(Box::new(Stream::open(files.first())?)));

const MAX_STACK_BYTES: usize = 1 << 24;

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let input = files.first();
    let mut kernel = Kernel::new(files.options.architecture);
    let head = input.head()?;
    let fact = |key| {
        head.lines()
            .find_map(|text| text.strip_prefix(key))
            .unwrap_or_default()
            .trim()
    };
    kernel.describe(
        fact("# hostname :"),
        fact("# os release :"),
        fact("# arch :"),
        trace,
    );
    import_perf(
        kernel,
        &mut Stream::open(input)?,
        || Stream::open(input),
        trace,
    )?;
    if trace.source().events == 0 {
        return Err(input.invalid(Position::Whole, "holds no events"));
    }
    Ok(())
}

#[derive(Default)]
struct Entry {
    event: PrintedEvent,
    is_sample: bool,
    /// The lines of its frames, leaf first.
    frames: String,
}

/// An event is complete only when the next begins, so one more is always held.
struct Stream {
    file: String,
    lines: Lines,
    current: Entry,
    next: Entry,
    has_next: bool,
    has_losses: bool,
    has_times: bool,
    /// True if a heading has been read, and no blank line since, which would end its stack.
    is_in_stack: bool,
    warnings: Warnings,
}

impl Stream {
    fn open(input: &Input) -> Result<Self> {
        Ok(Self {
            file: input.name().to_owned(),
            lines: input.lines(),
            current: Entry::default(),
            next: Entry::default(),
            has_next: false,
            warnings: Warnings::default(),
            has_losses: false,
            has_times: has_times(&first_lines(&input.head()?)),
            is_in_stack: false,
        })
    }

    /// Adds frames to the current event until the next is found.
    fn read_to_next(&mut self) -> Result<bool> {
        while let Some(text @ Line { position, .. }) = self.lines.next_line()? {
            let heading = if self.has_times {
                Some(text.text)
                    .filter(|text| !text.starts_with('\t'))
                    .and_then(line::heading)
            } else {
                untimed_heading(text.text, &mut self.is_in_stack)
            };
            // This is `Some(true)` for an event, `Some(false)` for another known line, and `None` for the rest.
            let is_understood = match heading {
                // Nothing marks the end of a record's name, so a cut one looks whole.
                Some(heading) if !text.is_terminated && text.text.ends_with(heading.event) => {
                    Some(false)
                }
                Some(heading) => self.next.read(&heading).map(|()| true),
                None if text.text.starts_with('#') || text.text.trim().is_empty() => Some(false),
                None => self.current.add_frame(text.text).map(|()| false),
            };
            match is_understood {
                Some(true)
                    if self
                        .next
                        .event
                        .accept(&text, &self.file, &mut self.warnings) =>
                {
                    return Ok(true);
                }
                Some(false) if !text.is_terminated => self.warnings.add_as(
                    WarningKind::Damaged,
                    &self.file,
                    position,
                    crate::source::Line::MAY_BE_CUT,
                ),
                None => self.warnings.add_as(
                    WarningKind::Damaged,
                    &self.file,
                    position,
                    "a line that is neither an event nor a frame was skipped",
                ),
                _ => {}
            }
        }
        self.lines.report_damage(&mut self.warnings);
        Ok(false)
    }
}

/// Reads a line of a text without times, unless it is a comment, a blank or a further frame of a stack.
fn untimed_heading<'a>(text: &'a str, is_in_stack: &mut bool) -> Option<Heading<'a>> {
    if text.trim().is_empty() {
        *is_in_stack = false;
        return None;
    }
    if text == "#" || text.starts_with("# ") {
        return None;
    }
    if text.starts_with('\t') {
        // If only addresses are printed, a stack has no heading.
        let is_first = !std::mem::replace(is_in_stack, true);
        return is_first.then(|| Heading {
            rest: text,
            ..Heading::default()
        });
    }
    let heading = untimed::heading(text);
    // Inside a stack, a line without an event is a frame that is indented with spaces, or the source line of a frame.
    let is_frame = heading.event.is_empty() || heading.tid.is_none() && has_module(text);
    if *is_in_stack && is_frame {
        return None;
    }
    *is_in_stack = heading.rest.is_empty() || heading.is_tracepoint();
    Some(heading)
}

impl Entry {
    fn read(&mut self, heading: &Heading) -> Option<()> {
        let Heading {
            task_name,
            pid,
            tid,
            cpu,
            ts_ns,
            period,
            event,
            rest,
        } = *heading;
        let is_record = event.starts_with("PERF_RECORD_");
        // perf prints `:123` for a task whose name it does not know.
        let is_nameless = task_name
            .strip_prefix(':')
            .is_some_and(|id| id.parse::<i64>().is_ok());
        // A record about something that existed before the recording has the time 0, which means none.
        let ts_ns = ts_ns.filter(|&ts_ns| !is_record || ts_ns != 0);
        self.event.start(
            ts_ns,
            cpu,
            pid,
            tid,
            if is_nameless { "" } else { task_name },
        );
        self.is_sample = !is_record && !heading.is_tracepoint();
        self.frames.clear();
        if !is_record && !self.is_sample {
            self.event.parse(&[event], rest.trim_end());
            return Some(());
        }
        self.event.parse(&[event], "");
        if is_record {
            return line::record(event, rest, &mut self.event.fields);
        }
        if let Some(period) = period {
            self.event.fields.push_int("period", period);
        }
        self.add_frame(rest);
        Some(())
    }

    fn add_frame(&mut self, text: &str) -> Option<()> {
        // A frame starts with its address.
        hex(text.split_ascii_whitespace().next()?)?;
        if self.frames.len() >= MAX_STACK_BYTES {
            return None;
        }
        self.frames.extend([text, "\n"]);
        Some(())
    }
}

impl EventStream for Stream {
    fn advance(&mut self) -> Result<bool> {
        if !self.has_next && !self.read_to_next()? {
            return Ok(false);
        }
        std::mem::swap(&mut self.current, &mut self.next);
        let event = self.event();
        let is_loss =
            event.name.starts_with("PERF_RECORD_LOST") && event.fields.int("lost") != Some(0);
        self.has_losses |= is_loss;
        self.has_next = self.read_to_next()?;
        Ok(true)
    }

    fn event(&self) -> Event<'_> {
        self.current.event.event()
    }

    fn has_losses(&self) -> bool {
        self.has_losses
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }
}

impl PerfStream for Stream {
    fn is_sample(&self) -> bool {
        self.current.is_sample
    }

    fn stack(&mut self, trace: &mut Builder) -> StackId {
        let mut stack = StackId::EMPTY;
        let mut module = StringId::EMPTY;
        for (function, file) in self.current.frames.lines().rev().filter_map(line::frame) {
            // An inlined function is in the module of its caller.
            if !file.is_empty() || stack == StackId::EMPTY {
                module = trace.string(if file.is_empty() { UNKNOWN } else { file });
            }
            let function = trace.string(function);
            stack = trace.frame(stack, function, module);
        }
        stack
    }
}
