//! Text, a line at a time, with no allocation for a line.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::LazyLock;

use regex::Regex;

use crate::{Error, Position, Result, WarningKind, Warnings};

const READ_BYTES: usize = 1 << 18;
const MAX_LINE_BYTES: usize = 64 << 20;
#[doc(hidden)]
pub const CR_ALONE: &str = "its lines end in CR alone; convert them with `tr '\\r' '\\n'`";

#[doc(hidden)]
pub struct Line<'a> {
    /// Without its line ending.
    pub text: &'a str,
    pub position: Position,
    /// False for a last line that has no line ending, and so may have been cut.
    pub is_terminated: bool,
}

impl Line<'_> {
    pub const MAY_BE_CUT: &'static str = "the last line has no ending, so it may be cut";
}

#[doc(hidden)]
pub struct Lines {
    file: String,
    reader: Box<dyn Read>,
    /// Whole lines, checked as UTF-8 a block at a time.
    block: String,
    consumed: usize,
    /// What follows the block's last line ending.
    partial: Vec<u8>,
    number: u64,
    lacks_ending: bool,
    damage: Option<io::Error>,
}

impl Lines {
    pub fn new(file: &str, reader: Box<dyn Read>) -> Self {
        Self {
            file: file.to_owned(),
            reader,
            block: String::new(),
            consumed: 0,
            partial: Vec::new(),
            number: 0,
            lacks_ending: false,
            damage: None,
        }
    }

    /// A read that fails after the first line ends the text; see [`report_damage`](Self::report_damage).
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        if self.consumed == self.block.len() && !self.refill()? {
            return Ok(None);
        }
        let rest = &self.block[self.consumed..];
        let end = memchr::memchr(b'\n', rest.as_bytes());
        let text = &rest[..end.unwrap_or(rest.len())];
        self.consumed += end.map_or(rest.len(), |end| end + 1);
        self.number += 1;
        let position = Position::Line(self.number);
        Ok(Some(Line {
            text: text.trim_end_matches('\r'),
            position,
            is_terminated: end.is_some(),
        }))
    }

    /// Call it after the last line: a cut or damaged compressed stream gives its whole lines and this warning.
    pub fn report_damage(&mut self, warnings: &mut Warnings) {
        if let Some(cause) = &self.damage {
            let message =
                format!("could not read past this point ({cause}); what came before is loaded");
            warnings.add_as(
                WarningKind::Damaged,
                &self.file,
                Position::Line(self.number),
                &message,
            );
        }
    }

    /// As [`report_damage`](Self::report_damage), for a format in which a line that is cut can look whole.
    pub fn report_damage_or_cut(&mut self, warnings: &mut Warnings) {
        self.report_damage(warnings);
        let is_doubtful = self.lacks_ending && self.damage.is_none();
        warnings.add_many(
            WarningKind::Damaged,
            &self.file,
            Position::Line(self.number),
            Line::MAY_BE_CUT,
            is_doubtful.into(),
        );
    }

    /// Reads the next block of whole lines. Returns false at the end of the text.
    fn refill(&mut self) -> Result<bool> {
        let mut bytes = std::mem::take(&mut self.block).into_bytes();
        bytes.clear();
        bytes.append(&mut self.partial);
        while self.damage.is_none() {
            let searched = bytes.len();
            match super::read_more(&mut self.reader, &mut bytes, READ_BYTES) {
                Ok(0) => break,
                Ok(_) => {}
                Err(cause) if self.number == 0 && bytes.is_empty() => {
                    return Err(Error::read(&self.file, cause));
                }
                Err(cause) => {
                    self.damage = Some(cause);
                    break;
                }
            }
            if let Some(end) = memchr::memrchr(b'\n', &bytes[searched..]) {
                self.partial.extend(bytes.drain(searched + end + 1..));
                break;
            }
            if bytes.len() > MAX_LINE_BYTES {
                return Err(Error::invalid(
                    &self.file,
                    Position::Line(self.number + 1),
                    "longer than the limit of 64 MiB",
                ));
            }
        }
        self.block = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        if let Cow::Owned(plain) = without_colours(&self.block) {
            self.block = plain;
        }
        if !self.block.ends_with('\n') && !self.block.trim().is_empty() {
            if self.number == 0 && self.block.trim().contains('\r') && !self.block.contains('\n') {
                return Err(Error::invalid(&self.file, Position::Whole, CR_ALONE));
            }
            self.lacks_ending = true;
        }
        self.consumed = 0;
        Ok(!self.block.is_empty())
    }
}

/// Gives the same text as bytes, for a parser that finds the lines itself.
impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.consumed == self.block.len() {
            self.refill().map_err(io::Error::other)?;
            self.number += self.block.lines().count() as u64;
        }
        let length = (&self.block.as_bytes()[self.consumed..]).read(buffer)?;
        self.consumed += length;
        Ok(length)
    }
}

/// A tool that was told to colour its output, or that wrote to a terminal, leaves these codes in it.
#[doc(hidden)]
pub fn without_colours(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*[mK]").expect("the pattern is fixed"));
    if memchr::memchr(0x1b, text.as_bytes()).is_some() {
        CODE.replace_all(text, "")
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use crate::source::Input;

    fn lines_of(bytes: impl Into<Vec<u8>>) -> Vec<String> {
        let mut lines = Input::from_bytes("text", bytes).lines();
        std::iter::from_fn(|| lines.next_line().unwrap().map(|line| line.text.to_owned())).collect()
    }

    #[test]
    fn byte_order_marks_utf_16_and_crlf_give_the_plain_lines() {
        let utf16: Vec<u8> = "\u{feff}é\r\n\r\nb"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for saved in [utf16, "\u{feff}é\r\n\r\nb".into(), "é\n\nb\n".into()] {
            assert_eq!(lines_of(saved), ["é", "", "b"]);
        }
    }

    #[test]
    fn lines_survive_the_edges_of_blocks() {
        let expected: Vec<String> = (0..2000).map(|length| "é".repeat(length)).collect();
        assert_eq!(lines_of(expected.join("\n")), expected);
    }
}
