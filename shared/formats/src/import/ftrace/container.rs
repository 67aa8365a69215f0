//! What Android's tools wrap ftrace text in: a zlib stream, or a web page.

use std::io::{self, Read};

use crate::Result;
use crate::source::{Head, Input, Lines};

const COMPRESSED_START: &[u8] = b"TRACE:\n\x78";
/// atrace prints a line or two of progress first.
const MAX_PREAMBLE_BYTES: usize = 256;

pub(super) fn is_page(head: &Head) -> bool {
    let signs = [
        "Android System Trace",
        "class=\"trace-data\"",
        "var linuxPerfData",
    ];
    head.text.trim_start().starts_with('<') && signs.iter().any(|sign| head.text.contains(sign))
}

/// Where the zlib stream of `atrace -z` starts.
pub(super) fn compressed_at(head: &Head) -> Option<usize> {
    let start = memchr::memmem::find(&head.bytes, COMPRESSED_START)
        .filter(|&start| start < MAX_PREAMBLE_BYTES)?;
    Some(start + COMPRESSED_START.len() - 1)
}

pub(super) fn open(input: &Input) -> Result<(Lines, Container)> {
    let head = input.head()?;
    let Some(start) = compressed_at(&head) else {
        let container = if is_page(&head) {
            Container::Page
        } else {
            Container::Plain
        };
        return Ok((input.lines(), container));
    };
    let mut reader = input.reader();
    io::copy(&mut (&mut reader).take(start as u64), &mut io::sink())
        .map_err(|cause| input.read_error(cause))?;
    Ok((
        Lines::new(
            input.name(),
            Box::new(flate2::read::ZlibDecoder::new(reader)),
        ),
        Container::Plain,
    ))
}

/// What the text is wrapped in and, for a web page, which part of the page the reader is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Plain,
    /// Outside the page's data.
    Page,
    /// Before the first line of a `trace-data` script, which tells what it holds.
    ScriptStart,
    Script,
    /// The oldest pages hold the text as one JavaScript string.
    JavaScriptString,
}

pub(super) enum Content<'a> {
    Text(&'a str),
    /// The start of a block of some other data.
    Foreign,
    Markup,
}

impl Container {
    #[inline]
    pub fn unwrap<'a>(&mut self, line: &'a str) -> Content<'a> {
        if *self == Self::Plain {
            return Content::Text(line);
        }
        let trimmed = line.trim();
        let (next, content) = match *self {
            Self::Page if trimmed.starts_with("<script class=\"trace-data\"") => {
                (Self::ScriptStart, Content::Markup)
            }
            Self::Page if trimmed.starts_with("var linuxPerfData = \"") => {
                (Self::JavaScriptString, Content::Markup)
            }
            Self::ScriptStart if trimmed.starts_with('#') || super::line::parse(line).is_some() => {
                (Self::Script, Content::Text(line))
            }
            Self::ScriptStart if !trimmed.is_empty() => (Self::Page, Content::Foreign),
            Self::Script => match line.trim_end().strip_suffix("</script>") {
                Some(last) => (Self::Page, Content::Text(last.trim_end())),
                None => (Self::Script, Content::Text(line)),
            },
            Self::JavaScriptString => match trimmed.strip_suffix("\";") {
                // The page ends the string with a made-up event at time 0.
                Some(last) if last.starts_with("dummy-0000") => (Self::Page, Content::Markup),
                Some(last) => (Self::Page, Content::Text(last.trim_end_matches("\\n"))),
                None => (*self, Content::Text(trimmed.trim_end_matches("\\n\\"))),
            },
            _ => (*self, Content::Markup),
        };
        *self = next;
        content
    }
}
