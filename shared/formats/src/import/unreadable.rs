//! Explains why a file is in no format that we read, and what the user can do about it.

use super::FORMATS;
use crate::WarningKind;
use crate::source::{self, Head};

const MAX_BANNER_LINES: usize = 30;
/// How many characters of a file's first line an error quotes.
const QUOTED_CHARACTERS: usize = 60;
const ELF_MAGIC: &[u8] = b"\x7fELF";

/// Formats that we recognise but do not read. Each has its magic number, its name and a remedy.
const FOREIGN: &[(&[u8], &str, &str)] = &[
    (b"BZh", "bzip2 data", "expand it with `bunzip2`"),
    (b"\x04\x22\x4d\x18", "LZ4 data", "expand it with `lz4 -d`"),
    (
        b"7z\xbc\xaf\x27\x1c",
        "a 7z archive",
        "unpack it with `7z x`",
    ),
    (
        b"Ftrace!",
        "uftrace data",
        "convert it with `uftrace dump --chrome > trace.json`",
    ),
    (
        b"SIMPLEPERF",
        "a simpleperf report",
        "open the perf.data that it was made from",
    ),
    (
        b"FLR\0",
        "a Java Flight Recorder file",
        "convert it with async-profiler's `jfrconv -o collapsed`",
    ),
    (
        b"tracy",
        "a Tracy capture",
        "open it in Tracy, or export it with `tracy-csvexport`",
    ),
    (
        b"tlZ\x04",
        "a Tracy capture",
        "open it in Tracy, or export it with `tracy-csvexport`",
    ),
    (
        b"tZst",
        "a Tracy capture",
        "open it in Tracy, or export it with `tracy-csvexport`",
    ),
    (
        b"go 1.",
        "a Go execution trace",
        "convert it with `go tool trace -pprof=sched FILE > sched.pprof`",
    ),
    (
        b"Nettrace",
        "a .NET trace",
        "convert it with `dotnet-trace convert --format Chromium`",
    ),
    (
        b"\x10\x00\x04FxT",
        "a Fuchsia trace",
        "convert it with Perfetto's `traceconv json`",
    ),
    (
        ELF_MAGIC,
        "a program, not a trace",
        "record it with `agent record -- PROGRAM`",
    ),
];

/// A folder often holds notes and programs beside its traces, and those can be ignored. An empty
/// file may be a trace that was never written, and one in a foreign format is a trace that we
/// cannot read.
pub(super) fn kind_of_skipped(head: &Head) -> WarningKind {
    let is_foreign = FOREIGN
        .iter()
        .any(|(magic, ..)| head.bytes.starts_with(magic));
    if head.bytes.is_empty() {
        WarningKind::Damaged
    } else if is_foreign && !head.bytes.starts_with(ELF_MAGIC) {
        WarningKind::Unsupported
    } else {
        WarningKind::Irregular
    }
}

pub(super) fn why_unreadable(head: &Head) -> String {
    for (magic, name, remedy) in FOREIGN {
        if head.bytes.starts_with(magic) {
            return format!("this is {name}; {remedy}");
        }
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
