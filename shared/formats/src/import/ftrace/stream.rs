//! Turns lines of ftrace text into events.

use rustc_hash::FxHashMap;

use super::container::{self, Container, Content};
use super::graph::{self, Call};
use super::line::{self, Columns};
use crate::event::{Event, EventStream};
use crate::import::Files;
use crate::import::linux::{EVENTS_LACK_TIMES, FtraceStream, Gap, Loss, TickRate};
use crate::import::tracepoint::PrintedEvent;
use crate::source::{Input, Line, Lines};
use crate::{Position, Result, WarningKind, Warnings};

pub(super) struct Stream {
    lines: Lines,
    container: Container,
    parser: Parser,
}

struct Parser {
    gaps: Vec<Gap>,
    /// Whether anything was lost since the start of the file.
    has_losses: bool,
    input: Input,
    event: PrintedEvent,
    /// By default function_graph names a CPU's task only when it changes.
    graph_tasks: Option<FxHashMap<u32, (String, i64)>>,
    /// Whether the times are bare counts of ticks. The first event decides.
    counts_ticks: Option<bool>,
    tick_rate: Option<TickRate>,
    warnings: Warnings,
}

impl Stream {
    pub fn open(files: &Files<'_>) -> Result<Self> {
        let input = files.first();
        let (lines, container) = container::open(input)?;
        let parser = Parser {
            gaps: Vec::new(),
            has_losses: false,
            input: input.clone(),
            event: PrintedEvent::default(),
            graph_tasks: None,
            counts_ticks: None,
            tick_rate: files.options.tick_rate,
            warnings: Warnings::default(),
        };
        Ok(Self {
            lines,
            container,
            parser,
        })
    }
}

impl EventStream for Stream {
    fn advance(&mut self) -> Result<bool> {
        let parser = &mut self.parser;
        parser.gaps.clear();
        while let Some(line) = self.lines.next_line()? {
            match self.container.unwrap(line.text) {
                Content::Text(text) if parser.read(Line { text, ..line })? => return Ok(true),
                Content::Foreign => parser.warn(
                    WarningKind::NotShown,
                    line.position,
                    "a block of data that is not ftrace text was skipped",
                ),
                _ => {}
            }
        }
        self.lines.report_damage(&mut parser.warnings);
        Ok(false)
    }

    fn event(&self) -> Event<'_> {
        self.parser.event.event()
    }

    fn has_losses(&self) -> bool {
        self.parser.has_losses
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.parser.warnings)
    }
}

impl FtraceStream for Stream {
    fn gaps(&self) -> &[Gap] {
        &self.parser.gaps
    }

    fn lacks_tick_rate(&self) -> bool {
        self.parser.counts_ticks == Some(true) && self.parser.tick_rate.is_none()
    }
}

impl Parser {
    /// Reads one line, and returns whether it was an event.
    ///
    /// The `read_…` functions that it calls return `Some(true)` for an event, `Some(false)` for
    /// another line that they know, and `None` for a line that they do not understand.
    #[inline]
    fn read(&mut self, line: Line) -> Result<bool> {
        if line.text.starts_with('#') {
            self.read_comment(line.text);
            return Ok(false);
        }
        let is_event = match line::parse(line.text) {
            Some(columns) => self.read_event(columns),
            None => match graph::parse(line.text) {
                Some(columns) => self.read_graph_line(columns)?,
                None => self.read_notice(line.text).map(|()| false),
            },
        };
        if is_event.is_none() {
            self.warn(
                WarningKind::Damaged,
                line.position,
                "a line that is not an ftrace event was skipped",
            );
        } else if is_event == Some(false) && !line.is_terminated {
            self.warn(
                WarningKind::Damaged,
                line.position,
                crate::source::Line::MAY_BE_CUT,
            );
        }
        Ok(is_event == Some(true)
            && self
                .event
                .accept(&line, self.input.name(), &mut self.warnings))
    }

    #[inline]
    fn read_event(&mut self, columns: Columns) -> Option<bool> {
        if self.counts_ticks.is_none() && columns.lacks_unit && self.tick_rate.is_none() {
            self.warn(WarningKind::Clock, Position::Whole, EVENTS_LACK_TIMES);
        }
        // A change of clock empties the kernel's buffers, so a line with the other kind of time is damaged.
        if *self.counts_ticks.get_or_insert(columns.lacks_unit) != columns.lacks_unit {
            return None;
        }
        let ticks = columns.ts_ns.filter(|_| columns.lacks_unit);
        let ts_ns = match ticks {
            Some(ticks) => self.tick_rate.map(|rate| rate.to_ns(ticks as u64)),
            None => columns.ts_ns,
        };
        let Columns {
            cpu,
            pid,
            tid,
            task_name,
            ..
        } = columns;
        // The kernel prints `<...>`, and systrace `<123>`, for a name that it no longer knows.
        self.event.start(
            ts_ns,
            cpu,
            pid,
            tid,
            if task_name.starts_with('<') {
                ""
            } else {
                task_name
            },
        );
        if !columns.flags.is_empty() {
            self.event.context.push_text("flags", columns.flags);
        }
        if let Some(ticks) = ticks {
            self.event.context.push_int("ticks", ticks);
        }
        self.read_payload(columns.rest.trim_ascii())
    }

    /// Reads what follows the time. It has one of these forms:
    ///
    /// ```text
    /// sched_waking: comm=sh pid=80    a tracepoint
    /// sys_close(fd: 3)                the entry of a system call
    /// sys_close -> 0x0                its exit
    /// vfs_read <-ksys_read            a call, from the function tracer
    /// <stack trace>                   the start of a stack
    /// ```
    #[inline]
    fn read_payload(&mut self, text: &str) -> Option<bool> {
        let (name, rest) = text.split_at(
            text.bytes()
                .position(|byte| b": (".contains(&byte))
                .unwrap_or(text.len()),
        );
        if let Some(payload) = rest.strip_prefix(':') {
            match name {
                "funcgraph_entry" | "funcgraph_exit" if payload.contains('|') => {
                    return self.read_call(payload);
                }
                _ => self.event.parse(&[name], payload.trim_ascii_start()),
            }
        } else if let Some(call) = name.strip_prefix("sys_")
            && !rest.contains(" <-")
        {
            match rest.strip_prefix(" -> ") {
                Some(result) => self.event.parse(&["sys_exit_", call], result),
                None => self.event.parse(
                    &["sys_enter_", call],
                    rest.strip_prefix('(')?.strip_suffix(')')?,
                ),
            }
        } else if let Some((_, caller)) = rest.split_once(" <-") {
            self.event.parse(&["function"], "");
            self.event.fields.push_text("ip", name);
            self.event.fields.push_text("parent_ip", caller.trim());
        } else {
            let name = match text {
                "<stack trace>" => "kernel_stack",
                "<user stack trace>" => "user_stack",
                _ => return None,
            };
            self.event.parse(&[name], "");
        }
        Some(true)
    }

    fn read_graph_line(&mut self, columns: Columns) -> Result<Option<bool>> {
        if columns.tid.is_none() && self.graph_tasks.is_none() {
            self.graph_tasks = Some(first_graph_tasks(&self.input)?);
        }
        let known = match (&self.graph_tasks, columns.cpu) {
            (Some(tasks), Some(cpu)) if columns.tid.is_none() => tasks.get(&cpu),
            _ => None,
        };
        let (name, tid) = match known {
            Some((name, tid)) => (name.as_str(), Some(*tid)),
            None => (columns.task_name, columns.tid),
        };
        self.event.start(
            columns.ts_ns,
            columns.cpu,
            None,
            tid,
            if name.starts_with('<') { "" } else { name },
        );
        Ok(self.read_call(columns.rest))
    }

    fn read_call(&mut self, text: &str) -> Option<bool> {
        match graph::call(text, &mut self.event.fields)? {
            Call::Event(name) => name.clone_into(&mut self.event.name),
            Call::Comment(text) if self.read_payload(text).is_none() => {
                self.event.parse(&["tracing_mark_write"], text);
            }
            Call::Comment(_) => {}
            Call::Decoration => return Some(false),
        }
        Some(true)
    }

    /// The lines that tracers and their tools print between events.
    fn read_notice(&mut self, text: &str) -> Option<()> {
        let text = text.trim();
        if let Some((cpu, events)) = line::loss(text) {
            self.has_losses = true;
            self.gaps.push(Gap::Lost(Loss {
                cpu: Some(cpu),
                events,
            }));
        } else if text.starts_with("=> ") {
            self.warn(
                WarningKind::NotShown,
                Position::Whole,
                "a frame of a stack trace was skipped",
            );
        } else if let Some((cpu, [_, (name, tid)])) = graph::task_change(text) {
            if let Some(tasks) = &mut self.graph_tasks {
                tasks.insert(cpu, (name.to_owned(), tid));
            }
        } else {
            return is_notice(text).then_some(());
        }
        Some(())
    }

    fn read_comment(&mut self, text: &str) {
        let counts = text
            .strip_prefix("# entries-in-buffer/entries-written: ")
            .and_then(|counts| {
                let (kept, written) = counts.split(' ').next()?.split_once('/')?;
                written.parse::<u64>().ok()?.checked_sub(kept.parse().ok()?)
            });
        if let Some(overwritten @ 1..) = counts {
            self.gaps.push(Gap::Overwritten);
            let message = format!(
                "{overwritten} older events were overwritten, so CPUs may start at different times; raise buffer_size_kb"
            );
            self.warn(WarningKind::Lost, Position::Whole, &message);
        }
    }

    fn warn(&mut self, kind: WarningKind, position: Position, message: &str) {
        self.warnings
            .add_as(kind, self.input.name(), position, message);
    }
}

pub(super) fn is_notice(text: &str) -> bool {
    let starts = ["cpus=", "version = ", "TRACE:", "capturing trace", "-----"];
    text.is_empty()
        || text.ends_with(" is empty")
        || starts.iter().any(|start| text.starts_with(start))
}

/// Reads ahead to find the task that each CPU started with, which is the first that leaves it.
fn first_graph_tasks(input: &Input) -> Result<FxHashMap<u32, (String, i64)>> {
    let mut lines = container::open(input)?.0;
    let mut tasks = FxHashMap::default();
    while let Some(line) = lines.next_line()? {
        if let Some((cpu, [(name, tid), _])) = graph::task_change(line.text) {
            tasks.entry(cpu).or_insert_with(|| (name.to_owned(), tid));
        }
    }
    Ok(tasks)
}
