//! Takes the program's own output out of the text of a call.
//!
//! strace prints the first arguments as a call begins, and the rest as it returns. If the program writes to the same
//! stream in between, its output lands between the two:
//!
//! ```text
//! write(1, "42\n", 342
//! ) = 3
//! ```
//!
//! A write shows what it writes, so there the output can be taken out exactly. In any other call, only what has the
//! form of an argument is kept, and an argument that cannot be told from the output becomes `?`.

use std::borrow::Cow;

use super::arguments::{Kind, description, first_string};
use super::line::{self, Body, Clock, Ending, Line, number, take};
use crate::import::linux::Architecture;

/// Output before one of strace's lines is searched this far for the line's start.
const SEARCHED_BYTES: usize = 1 << 16;
/// The longest name of a system call is shorter than this.
const MAX_NAME_BYTES: usize = 32;
/// Unless it is told otherwise, strace pads a call so that its `=` is not left of this column.
const RESULT_COLUMN: usize = 40;

/// The arguments of a `write` or a `writev`, and what followed them on their line.
pub(super) struct Write<'a> {
    pub args: &'a str,
    pub output: &'a str,
    /// How many bytes of output are to be expected, if that is known.
    pub bytes: Option<usize>,
}

/// Splits `1, "42\n", 342` after the count, which is 3. `is_broken` is true if the line ends inside the call.
pub(super) fn split_write(text: &str, is_broken: bool) -> Option<Write<'_>> {
    let (data, after_data) = first_string(text)?;
    let is_cut = text[..text.len() - after_data.len()].ends_with("\"...");
    let is_vector = !after_data.starts_with(", ") || after_data.starts_with(", iov_len=");
    let mut tail = after_data;
    // The count of a `writev` follows the last of its buffers.
    while is_vector
        && let Some((before, _)) = tail.split_once('"')
        && !before.contains("], ")
    {
        tail = first_string(tail)?.1;
    }
    let tail = tail.split_once(if is_vector { "], " } else { ", " })?.1;
    let (digits, _) = take(tail, |byte| byte.is_ascii_digit());

    let shown = if is_cut {
        &data[..data.len() - "...".len()]
    } else {
        &data
    };
    let first_line = shown.lines().next().unwrap_or_default();
    let has_line_end = shown.contains('\n');
    let starts_output = |&at: &usize| {
        let is_possible = is_vector
            || digits[..at]
                .parse()
                .is_ok_and(|count: usize| count >= shown.len());
        let is_echo = if has_line_end {
            is_broken && tail[at..] == *first_line
        } else {
            !shown.is_empty() && tail[at..].starts_with(shown)
        };
        is_possible && is_echo
    };
    let echo_at = (1..=digits.len().min(MAX_NAME_BYTES)).find(starts_output);
    let (count, output) = tail.split_at(echo_at.unwrap_or(digits.len()));
    let count: usize = count.parse().ok()?;
    let args = &text[..text.len() - output.len()];
    let bytes = if is_vector {
        let lengths = args
            .split("\", iov_len=")
            .chain(args.split("\"..., iov_len=").skip(1));
        let lengths = lengths.skip(1).filter_map(number);
        lengths.fold(0, |sum: usize, (length, _)| {
            sum.saturating_add(length as usize)
        })
    } else {
        count
    };
    Some(Write {
        args,
        output,
        bytes: echo_at.map(|_| bytes),
    })
}

/// The arguments of a write whose line is not broken.
#[inline]
fn without_output_in_write(text: &str) -> &str {
    // Most often nothing follows the count. Output would have to be digits, which the data then begins with too.
    let before_count = text.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let is_plain = ["\", ", "\"..., ", "], "]
        .iter()
        .any(|end| before_count.ends_with(end))
        && text
            .split_once('"')
            .is_some_and(|(_, data)| !data.starts_with(|first: char| first.is_ascii_digit()));
    if is_plain {
        return text;
    }
    split_write(text, false).map_or(text, |write| write.args)
}

/// True if the first line of a write only seems to end the call, as `1, "f(2) = 4\n", 9f(2) = 4` does. `args` is the
/// part of `text` before that ending.
#[inline]
pub(super) fn ends_in_output(text: &str, args: &str) -> bool {
    let is_all_output = |write: Write<'_>| {
        let expected = write.bytes.map(|bytes| Expected { bytes, read: 0 });
        expected.is_some_and(|mut expected| expected.takes(write.output))
    };
    without_output_in_write(args).len() < args.len()
        && split_write(text, true).is_some_and(is_all_output)
}

/// The lines of a write's output that have not been read yet.
#[derive(Clone, Copy)]
pub(super) struct Expected {
    pub bytes: usize,
    pub read: usize,
}

impl Expected {
    /// Counts a line as output, whatever it looks like, if the write has that much left. The call may still end in
    /// the line, if it fails or writes only a part.
    pub fn takes(&mut self, text: &str) -> bool {
        let is_straces = match line::ending(text) {
            Ending::Returned { args, result, .. } => {
                let is_count = |bytes: usize| result.value == Some(bytes as i64);
                args.is_empty() || is_count(self.bytes) || is_count(self.read + args.len())
            }
            Ending::Unfinished { .. } => true,
            Ending::Broken => line::notice(text).is_some(),
        };
        self.read += text.len() + 1;
        self.read <= self.bytes && !is_straces && !text.contains("[pid ")
    }
}

/// The arguments that stand before the output on the first line of a call.
pub(super) fn before_output(text: &str) -> &str {
    let mut rest = text;
    loop {
        let length = argument_length(rest);
        match rest[length..].strip_prefix(", ") {
            Some(next) if length > 0 => rest = next,
            // Output may go on where a number ends, but not where a string, a bracket or a call's flags do.
            _ if rest[..length].ends_with(['"', ']', '}', '>']) || rest.starts_with("flags=") => {
                return &text[..text.len() - rest.len() + length];
            }
            _ => return &text[..text.len() - rest.len()],
        }
    }
}

/// The arguments that follow the output. `before` is what [`before_output`] has kept.
pub(super) fn after_output(before: &str, text: &str) -> String {
    let is_whole = |rest: &str| {
        let kept = before_output(rest).len();
        !rest.is_empty() && kept + argument_length(&rest[kept..]) == rest.len()
    };
    let expects_argument = before.is_empty() || before.ends_with(", ");
    if expects_argument && is_whole(text) {
        return text.to_owned();
    }
    let starts = text
        .match_indices(['[', '{', '"', ','])
        .take(MAX_NAME_BYTES);
    for (at, mark) in starts {
        if mark != "," && expects_argument && is_whole(&text[at..]) {
            return text[at..].to_owned();
        }
        if text[at..].strip_prefix(", ").is_some_and(is_whole) {
            let unknown = if expects_argument { "?" } else { "" };
            return format!("{unknown}{}", &text[at..]);
        }
    }
    if expects_argument { "?" } else { "" }.to_owned()
}

/// Output that has no line end does not break the line. It lands where a call waits, which is in a write, or while a
/// child runs: in the `vfork` that started it, in a `wait4`, or in a `read` of its pipe.
#[inline]
pub(super) fn without_unended_output(kind: Kind, text: &str) -> Cow<'_, str> {
    let before_second_argument = |start: &str| {
        let (_, rest) = number(text)?;
        let rest = description(rest)
            .map_or(rest, |(_, rest)| rest)
            .strip_prefix(", ")?;
        let at = if rest.starts_with(start) {
            None
        } else {
            rest.find(start)
        }?;
        Some(format!("{}{}", &text[..text.len() - rest.len()], &rest[at..]).into())
    };
    let repaired = match kind {
        Kind::Write => Some(without_output_in_write(text).into()),
        Kind::Read => before_second_argument("\""),
        Kind::Wait => before_second_argument("[{WIF"),
        // The last argument of `clone3` is the size of its structure, and `vfork` has none.
        Kind::Fork if text.starts_with("{flags=") => text
            .rsplit_once("}, ")
            .and_then(|(_, size)| text.strip_suffix(number(size)?.1))
            .map(Cow::from),
        Kind::Fork if !text.contains("flags=") && !text.contains("CLONE_") => Some("".into()),
        _ => None,
    };
    repaired.unwrap_or(text.into())
}

/// How much of the start of `text` has the form of one argument, such as `-1`, `O_RDONLY|O_CLOEXEC`, `3</etc>`,
/// `"text"...`, `flags=SIGCHLD`, `htons(80)` or `[{fd=3}]`.
fn argument_length(text: &str) -> usize {
    let (name, after_name) = take(text, |byte| byte.is_ascii_lowercase() || byte == b'_');
    let mut rest = match after_name.bytes().next() {
        Some(b'=') => &after_name[1..],
        Some(b'(') => after_name,
        _ if name.is_empty() => text,
        _ => return 0,
    };
    loop {
        let after = match rest.bytes().next() {
            Some(b'"') => first_string(rest).map(|(_, after)| after),
            Some(b'[' | b'{' | b'(' | b'<') => after_brackets(rest),
            Some(b'|' | b'~' | b'&') => Some(&rest[1..]),
            Some(b' ') => rest
                .strip_prefix(" /* ")
                .and_then(|comment| Some(comment.split_once(" */")?.1)),
            Some(b'A'..=b'Z') => {
                let is_part =
                    |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
                Some(take(rest, is_part).1)
            }
            _ => number(rest).map(|(_, after)| after),
        };
        match after {
            Some(after) => rest = after,
            None => return text.len() - rest.len(),
        }
    }
}

/// What follows the bracket that closes the one at the start of `text`.
fn after_brackets(text: &str) -> Option<&str> {
    if text.starts_with('<') {
        return description(text).map(|(_, after)| after);
    }
    let mut depth = 0usize;
    let mut rest = text;
    loop {
        rest = &rest[rest.find(['"', '[', '{', '(', ']', '}', ')'])?..];
        if rest.starts_with('"') {
            rest = first_string(rest)?.1;
            continue;
        }
        depth = if rest.starts_with(['[', '{', '(']) {
            depth + 1
        } else {
            depth - 1
        };
        rest = &rest[1..];
        if depth == 0 {
            return Some(rest);
        }
    }
}

pub(super) fn is_system_call(name: &str) -> bool {
    use Architecture::{Arm, Arm64, I386, X86_64};
    [X86_64, I386, Arm, Arm64]
        .iter()
        .any(|architecture| architecture.syscall_number(name).is_some())
}

/// True for a line with no id and no time, such as `area(2) = 4`, that strace would have laid out otherwise.
pub(super) fn only_looks_like_call(text: &str) -> bool {
    text.find(") = ")
        .is_some_and(|at| at + ") ".len() < RESULT_COLUMN)
}

/// Finds one of strace's lines after output that has no line end. `clock` is that of the log's stamps, if it has any.
pub(super) fn line_after_output(text: &str, clock: Option<Clock>) -> Option<Line<'_>> {
    let bytes = text.as_bytes();
    let searched = 1..text.len().min(SEARCHED_BYTES);
    let has_at = |at: usize, marks: &[u8]| bytes.get(at).is_some_and(|byte| marks.contains(byte));
    let could_start = |&at: &usize| match clock {
        Some(Clock::TimeOfDay) => has_at(at + 2, b":") && has_at(at + 5, b":"),
        // Since 2001, the seconds have ten digits.
        Some(Clock::Epoch) => {
            has_at(at + 10, b". ") && bytes[at..at + 10].iter().all(u8::is_ascii_digit)
        }
        // The seconds of a gap are padded to six columns.
        Some(Clock::Gaps) => has_at(at, b" ") && has_at(at + 6, b"."),
        // Calls such as `pciconfig_read` end in the name of another.
        None => {
            bytes[at - 1] != b'_'
                && bytes[at..]
                    .iter()
                    .take(MAX_NAME_BYTES)
                    .any(|byte| b"(-+".contains(byte))
        }
    };
    let is_straces = |line: &Line<'_>| match line.body {
        _ if line.tid.is_some() || line.stamp.map(|stamp| stamp.clock) != clock => false,
        Body::Call { name, rest } => {
            let is_whole =
                clock.is_some() || name == "write" || line::ending(rest) != Ending::Broken;
            is_whole && is_system_call(name)
        }
        _ => true,
    };
    searched
        .filter(could_start)
        .filter_map(|at| line::parse(text.get(at..)?))
        .find(is_straces)
}
