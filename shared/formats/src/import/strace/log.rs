//! Sorts the lines of a log into strace's own and the program's, and puts interrupted lines
//! together.
//!
//! Both write to standard error, so the program's output can land in the middle of a call:
//!
//! ```text
//! write(2, "hello\n", 6hello
//! ) = 6
//! ```

use super::arguments::{self, Kind};
use super::calls::Calls;
use super::line::{self, Body, Clock, Ending, Line, Notice};
use super::output::{self, Expected};
use super::summary::Summary;
use crate::model::given::SYSCALL_SUMMARY;
use crate::model::{TaskId, clocks};
use crate::source::{self, Input};
use crate::{Position, Result, WarningKind};

/// The year 2000. A board whose clock was never set counts from its boot.
const EARLIEST_DATE_NS: i64 = 946_684_800_000_000_000;

pub(super) struct Log<'a> {
    pub calls: Calls<'a>,
    has_stamps: bool,
    /// That of the log's first stamp.
    clock: Option<Clock>,
    summary: Summary,
    /// The task whose line was interrupted by other output, and has not been completed yet.
    broken: Option<TaskId>,
    /// True if the program's output is among what interrupted that line.
    has_output: bool,
    /// Set while the interruption is the output of the call itself, whose length is known.
    expected: Option<Expected>,
    /// The task whose call the line before left unfinished.
    /// With `-z`, the rest follows with no id and no time.
    unfinished: Option<TaskId>,
    output_lines: u64,
}

/// The kind and the message of a warning about a line.
type Trouble = (WarningKind, &'static str);

const CUT: Trouble = (
    WarningKind::Damaged,
    "the log is cut in the middle of its last line",
);
const NO_RESULT: Trouble = (
    WarningKind::Damaged,
    "the call before this line has no readable result, and is not counted",
);

/// strace writes to standard error, so a healthy log often has the program's own output in it. But
/// a stray line that ends as a system call does is more likely a call whose start is damaged.
fn stray_line(text: &str) -> Trouble {
    let has_result = text
        .rsplit_once(" = ")
        .is_some_and(|(call, _)| call.trim_end().ends_with(')'));
    let kind = if has_result || text.ends_with("<unfinished ...>") {
        WarningKind::Damaged
    } else {
        WarningKind::Irregular
    };
    (
        kind,
        "skipped a line that is not strace's, perhaps the program's own output",
    )
}

impl<'a> Log<'a> {
    pub fn new(calls: Calls<'a>, clock: Option<Clock>) -> Self {
        Self {
            calls,
            has_stamps: clock.is_some(),
            clock,
            summary: Summary::default(),
            broken: None,
            has_output: false,
            expected: None,
            unfinished: None,
            output_lines: 0,
        }
    }
}

impl Log<'_> {
    pub fn read(&mut self, input: &Input, tid: Option<i64>) -> Result<()> {
        let mut lines = input.lines();
        self.broken = None;
        self.expected = None;
        self.unfinished = None;
        while let Some(line) = lines.next_line()? {
            if let Some((kind, message)) = self.line(&line, tid) {
                self.calls
                    .trace
                    .warnings()
                    .add_as(kind, input.name(), line.position, message);
            }
        }
        lines.report_damage(self.calls.trace.warnings());
        Ok(())
    }

    /// Reads one line, and returns a warning if something is wrong with it.
    #[inline]
    fn line(&mut self, raw: &source::Line<'_>, file_tid: Option<i64>) -> Option<Trouble> {
        let was_broken = self.broken.is_some();
        let unfinished = self.unfinished.take();
        if self
            .expected
            .as_mut()
            .is_some_and(|expected| expected.takes(raw.text))
        {
            self.output_lines += 1;
            return (!raw.is_terminated).then_some(CUT);
        }
        self.expected = None;
        if let Some(line) = self.parse(raw.text)
            && self.own_line(line, file_tid, raw.is_terminated)
        {
            if !raw.is_terminated && self.broken.is_some() {
                return Some(CUT);
            }
            return was_broken.then_some(NO_RESULT);
        }
        let is_understood = self.other_line(raw, unfinished);
        if !raw.is_terminated && (!is_understood || self.broken.is_some()) {
            Some(CUT)
        } else if !is_understood {
            Some(stray_line(raw.text))
        } else {
            None
        }
    }

    /// Finds strace's own line in `text`. Output with no line end may stand before it.
    #[inline]
    fn parse<'a>(&self, text: &'a str) -> Option<Line<'a>> {
        let fits = |line: &Line<'_>| line.stamp.is_some() == self.has_stamps;
        let whole = line::parse(text).filter(fits);
        match whole {
            // With no id and no time, only the name tells a call from output.
            Some(Line {
                tid: None,
                stamp: None,
                body: Body::Call { name, .. },
                ..
            }) if !self.calls.has_seen(name) && !output::is_system_call(name) => {
                let unknown_call = whole.filter(|_| !output::only_looks_like_call(text));
                self.parse_after_output(text).or(unknown_call)
            }
            Some(_) => whole,
            None => self.parse_after_output(text).filter(fits),
        }
    }

    #[cold]
    fn parse_after_output<'a>(&self, text: &'a str) -> Option<Line<'a>> {
        if let Some(at) = text.find("[pid ") {
            return line::parse(&text[at..]);
        }
        // These are the rest of a call, a frame of a stack, and a hex dump.
        if self.broken.is_some() || text.starts_with(" > ") || text.starts_with(" | ") {
            return None;
        }
        output::line_after_output(text, self.clock)
    }

    /// A line with no line end was cut if it lacks the duration that others have, or ends inside a
    /// string.
    #[inline]
    fn ending<'a>(&self, text: &'a str, is_terminated: bool) -> Ending<'a> {
        match line::ending(text) {
            Ending::Returned {
                dur_ns: None,
                result,
                ..
            } if !is_terminated && self.calls.has_durations && result.value.is_some() => {
                Ending::Broken
            }
            Ending::Returned { args, .. } if !is_terminated && arguments::ends_in_string(args) => {
                Ending::Broken
            }
            ending => ending,
        }
    }

    /// Reports a line that has the form of strace's. Returns false if it only looks like one.
    #[inline]
    fn own_line(&mut self, line: Line<'_>, file_tid: Option<i64>, is_terminated: bool) -> bool {
        let mut rest = match line.body {
            Body::Call { rest, .. } | Body::Resumed { rest, .. } => {
                Some((rest, self.ending(rest, is_terminated)))
            }
            _ => None,
        };
        if let Body::Call {
            name: "write" | "writev",
            ..
        } = line.body
            && let Some((text, Ending::Returned { args, .. })) = rest
            && output::ends_in_output(text, args)
        {
            rest = Some((text, Ending::Broken));
        }
        let is_bare = line.tid.is_none() && !self.has_stamps;
        if is_bare && self.broken.is_some() && matches!(rest, Some((_, Ending::Broken))) {
            return false;
        }
        let calls = &mut self.calls;
        let task = calls
            .threads
            .owner(line.tid.or(file_tid), line.body, calls.trace);
        calls.trace.include_time(calls.time.advance(line.stamp));
        calls.trace.count_events(1);
        if let Some(comm) = line.comm
            && calls.threads.get(task).comm.as_deref() != Some(comm)
        {
            calls.threads.get(task).comm = Some(comm.to_owned());
            calls.trace.name_task(task, &arguments::unescape(comm));
        }
        match line.body {
            Body::Call { name, .. } => calls.enter(task, name),
            Body::Resumed { name, .. } => calls.resume(task, name),
            body => calls.event(task, body),
        }
        self.broken = None;
        match rest {
            Some((text, Ending::Broken)) => {
                self.broken = Some(task);
                let before_notice = self.before_notice(text);
                self.has_output = before_notice.is_none();
                let text = before_notice.unwrap_or_else(|| self.before_output(task, text));
                self.calls.go_on(task, text, Ending::Broken);
            }
            Some((text, ending)) => {
                self.unfinished = matches!(ending, Ending::Unfinished { .. }).then_some(task);
                calls.go_on(task, text, ending);
            }
            None => {}
        }
        true
    }

    /// The part of a call's interrupted line that is strace's own.
    fn before_output<'a>(&mut self, task: TaskId, text: &'a str) -> &'a str {
        let open = self.calls.threads.get(task).open;
        if open.is_some_and(|call| call.kind == Kind::Write)
            && let Some(write) = output::split_write(text, true)
        {
            let read = write.output.len() + 1;
            self.expected = write.bytes.map(|bytes| Expected { bytes, read });
            return write.args;
        }
        output::before_output(text)
    }

    /// Ends an interrupted call with `text`, which may begin with the last of the program's output.
    fn complete(&mut self, task: TaskId, text: &str, ending: Ending<'_>) {
        let repaired;
        let mut ending = ending;
        if self.has_output
            && let Ending::Returned { args, .. } | Ending::Unfinished { args } = &mut ending
        {
            let thread = self.calls.threads.get(task);
            // A write has all its arguments on its first line.
            let is_write = thread.open.is_some_and(|call| call.kind == Kind::Write);
            repaired = output::after_output(&thread.open_text, if is_write { "" } else { args });
            *args = &repaired;
        }
        self.broken = None;
        self.calls.go_on(task, text, ending);
    }

    /// Acts on a notice at the end of `text`, and gives what stands before it.
    fn before_notice<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let (before, notice) = line::notice(text)?;
        let Calls { threads, trace, .. } = &mut self.calls;
        match notice {
            Notice::Attached { tid, has_threads } => threads.attach(tid, has_threads, trace),
            Notice::Detached { tid } => {
                if let Some(task) = threads.find(tid) {
                    threads.forget(task, trace);
                }
            }
        }
        Some(before)
    }

    /// Reads a line that does not start a call or an event: the summary, a notice, the rest of an
    /// interrupted call, or a frame. Returns false if it is none of these.
    #[cold]
    fn other_line(&mut self, raw: &source::Line<'_>, unfinished: Option<TaskId>) -> bool {
        let text = raw.text;
        if self.summary.read(text) {
            self.broken = None;
            return true;
        }
        if let Some(before) = self.before_notice(text) {
            self.has_output |= !before.is_empty();
            return true;
        }
        if let Some(task) = self.broken {
            match self.ending(text, raw.is_terminated) {
                Ending::Broken => {
                    self.output_lines += 1;
                    self.has_output = true;
                }
                ending => self.complete(task, text, ending),
            }
            return true;
        }
        if let (Some(task), ending @ Ending::Returned { .. }) =
            (unfinished, self.ending(text, raw.is_terminated))
        {
            self.calls.go_on(task, text, ending);
            return true;
        }
        if let Some(frame) = text.strip_prefix(" > ") {
            self.calls.frame(frame);
            return true;
        }
        // The hex dumps of `-e read=` and `-e write=`.
        let is_dump = text.starts_with(" | ") || (text.starts_with(" * ") && text.contains(" in "));
        is_dump
            || text.trim_ascii().is_empty()
            || (text.contains("Process PID=") && text.contains(" runs in "))
    }

    pub fn finish(self, first_ns: Option<i64>, input: &Input) -> Result<()> {
        let Self {
            calls,
            summary,
            output_lines,
            ..
        } = self;
        let trace = &mut *calls.trace;
        let summary = summary.into_table();
        let has_lines = trace.source().events > 0;
        if !has_lines && summary.is_none() {
            return Err(input.invalid(Position::Whole, "holds no line of strace's output"));
        }
        let lacking = "a call that began before the log does is left out";
        trace.warn_many(
            WarningKind::Unpaired,
            Position::Whole,
            lacking,
            calls.returns_without_entry,
        );
        if let Some(table) = summary {
            trace.table(SYSCALL_SUMMARY, table);
        }
        let mut notes = Vec::new();
        match calls.time.clock {
            Some(Clock::Epoch) if first_ns > Some(EARLIEST_DATE_NS) => {
                trace.link_clock(clocks::REALTIME, 0);
            }
            Some(Clock::TimeOfDay) => trace.link_clock("time of day", 0),
            Some(_) => {}
            None => {
                trace.set_untimed();
                if has_lines {
                    notes
                        .push("This log has order but no times; strace -ttt adds them.".to_owned());
                }
            }
        }
        if has_lines && !calls.has_durations {
            notes
                .push("This log does not say how long calls took; strace -T adds that.".to_owned());
        } else if calls.time.is_coarse && calls.time.clock.is_some() {
            notes.push(
                "These stamps are not exact, so calls that would overlap are set end to end."
                    .to_owned(),
            );
        }
        if output_lines > 0 {
            notes.push(format!(
                "{output_lines} lines of the program's own output, inside calls, were left out."
            ));
        }
        trace.source().notes.extend(notes);
        calls.finish();
        Ok(())
    }
}
