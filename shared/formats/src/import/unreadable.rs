//! Explains why a file is in no format that we read, and what the user can do about it.

use super::FORMATS;
use super::foreign::Foreign;
use crate::source::{self, Head, Input};
use crate::{Result, WarningKind};

const MAX_BANNER_LINES: usize = 30;
/// How many characters of a file's first line an error quotes.
const QUOTED_CHARACTERS: usize = 60;
const ELF_MAGIC: &[u8] = b"\x7fELF";
const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

/// The warning for a file of a folder or an archive that is in no format that we read.
///
/// A folder often holds notes and programs beside its traces, and those can be ignored. An empty
/// file may be a trace that was never written, and one in a foreign format is a trace that we
/// cannot read.
pub(super) fn why_skipped(name: &str, head: &Head) -> (WarningKind, String) {
    let kind = if head.bytes.is_empty() {
        WarningKind::Damaged
    } else {
        WarningKind::Irregular
    };
    match Foreign::of(head) {
        Some(Foreign {
            name: what, remedy, ..
        }) => (
            WarningKind::Unsupported,
            format!("skipped {name}, which is {what}; {remedy}"),
        ),
        None => (kind, format!("skipped {name}, which is not a trace")),
    }
}

/// The error for a folder or an archive in which all `files` were skipped.
pub(super) fn why_no_trace<'a>(files: impl Iterator<Item = &'a Input>) -> Result<String> {
    let message = "holds no trace in a format that Tracewell reads";
    for file in files {
        if let Some(Foreign { name, remedy, .. }) = Foreign::of(&file.head()?) {
            let file = file.file_name();
            return Ok(format!("{message}: {file} is {name}; {remedy}"));
        }
    }
    Ok(message.to_owned())
}

pub(super) fn why_unreadable(head: &Head) -> String {
    if let Some(Foreign { name, remedy, .. }) = Foreign::of(head) {
        return format!("this is {name}; {remedy}");
    }
    // A database may hold anything, so in a folder it is not taken for a trace.
    if head.bytes.starts_with(SQLITE_MAGIC) {
        return "this is an SQLite database; if `nsys export` wrote it, convert it with \
                `nsys2json.py -f FILE -o trace.json`"
            .to_owned();
    }
    if head.bytes.starts_with(ELF_MAGIC) {
        return "this is a program, not a trace; record it with `agent record -- PROGRAM`"
            .to_owned();
    }
    let Some(first_line) = head.lines().next() else {
        return "the file is empty".to_owned();
    };
    if head.text.contains('\0') {
        return "binary data in no format that Tracewell reads; if it is a CTF stream, \
                as Zephyr and barectf write, add its `metadata` file, or name that with --metadata"
            .to_owned();
    }
    if first_line.trim_end().contains('\r') {
        return source::CR_ALONE.to_owned();
    }
    if head.is_coloured_json() {
        return "this JSON has colour codes; print it again without them".to_owned();
    }

    let start: String = first_line.chars().take(QUOTED_CHARACTERS).collect();
    if let Some((line, name)) = format_below_banner(&head.text) {
        format!(
            "{name} data begins at line {line}; remove the text above it, which begins {start:?}"
        )
    } else if let Some(name) = format_of(&with_decimal_points(&head.text)) {
        format!("this {name} data has decimal commas; print it again with LC_ALL=C")
    } else {
        format!("not in a format that Tracewell reads; it begins {start:?}")
    }
}

fn format_of(text: &str) -> Option<&'static str> {
    let head = Head {
        bytes: text.into(),
        text: text.to_owned(),
    };
    let format = FORMATS.iter().find(|format| (format.sniff)(&head))?;
    Some(format.name)
}

/// A shell's prompt or a program's greeting is often saved above a tool's output. This finds the
/// first line from which the text is in a known format, and gives its number and that format.
fn format_below_banner(text: &str) -> Option<(usize, &'static str)> {
    let mut rest = text;
    for line_number in 2..=MAX_BANNER_LINES + 1 {
        rest = rest.split_once('\n')?.1;
        let is_blank = rest.starts_with(['\r', '\n']);
        if !is_blank && let Some(name) = format_of(rest) {
            return Some((line_number, name));
        }
    }
    None
}

/// Turns decimal commas into points. Tools print 2, 6 or 9 decimals (hundredths, microseconds or
/// nanoseconds), which tells `1,25` from the thousands separator in `1,250`.
fn with_decimal_points(text: &str) -> String {
    let is_decimal_comma = |at: usize| {
        let decimals = text[at + 1..]
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count();
        text[..at].ends_with(char::is_numeric) && matches!(decimals, 2 | 6 | 9)
    };
    text.char_indices()
        .map(|(at, character)| match character {
            ',' if is_decimal_comma(at) => '.',
            other => other,
        })
        .collect()
}
