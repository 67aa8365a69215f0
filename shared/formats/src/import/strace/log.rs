//! Sorts the lines of a log into strace's own and the program's, and puts interrupted lines
//! together.
//!
//! Both write to standard error, so the program's output can land in the middle of a call:
//!
//! ```text
//! write(2, "hello\n", 6hello
//! ) = 6
//! ```

use super::arguments;
use super::calls::Calls;
use super::line::{self, Body, Clock, Ending, Line, Notice};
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
    summary: Summary,
    /// The task whose line was interrupted by other output, and has not been completed yet.
    broken: Option<TaskId>,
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
    pub fn new(calls: Calls<'a>, has_stamps: bool) -> Self {
        Self {
            calls,
            has_stamps,
            summary: Summary::default(),
            broken: None,
            unfinished: None,
            output_lines: 0,
        }
    }
}

impl Log<'_> {
    pub fn read(&mut self, input: &Input, tid: Option<i64>) -> Result<()> {
        let mut lines = input.lines();
        self.broken = None;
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
        // Output with no line end may stand before an id.
        let parsed =
            line::parse(raw.text).or_else(|| line::parse(&raw.text[raw.text.find("[pid ")?..]));
        if let Some(line) = parsed.filter(|line| line.stamp.is_some() == self.has_stamps)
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
        let rest = match line.body {
            Body::Call { rest, .. } | Body::Resumed { rest, .. } => {
                Some((rest, self.ending(rest, is_terminated)))
            }
            _ => None,
        };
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
                let text = self.before_notice(text).unwrap_or(text);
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
            if let Some(task) = self.broken {
                self.calls.go_on(task, before, Ending::Broken);
            }
            return true;
        }
        if let Some(task) = self.broken {
            match self.ending(text, raw.is_terminated) {
                Ending::Broken => self.output_lines += 1,
                ending => {
                    self.broken = None;
                    self.calls.go_on(task, text, ending);
                }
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
