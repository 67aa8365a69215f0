//! Masks the arguments of a system call as strace prints them.
//!
//! In `"/bin/app", ["app", "-p", "x"], ["HOME=/root"]`, the first array of strings is a command line and the second an
//! environment. Any other string is data, and is searched for credentials once its escapes are undone.

use std::fmt::Write;
use std::ops::Range;

use super::credentials::Masker;
use crate::import::strace::unescape_bytes;

/// What follows a string that strace has cut short.
const CUT: &str = "...";

struct Quoted {
    /// Of the text between its quotes.
    range: Range<usize>,
    value: String,
    /// False if its bytes are not UTF-8. Each character of `value` is then one byte.
    is_text: bool,
    is_cut: bool,
    /// The index of the array of strings that it is in.
    array: Option<usize>,
}

pub(super) fn mask(text: &str, masker: &Masker) -> String {
    let strings = quoted_strings(text);
    let mut shown = String::new();
    let mut copied = 0;
    let program = strings.first().map(|path| path.value.as_str());
    for group in strings.chunk_by(|one, next| one.array.is_some() && one.array == next.array) {
        // A word that is cut short must not pass for a whole one: `https://TOKEN` may go on with `@host`.
        let with_cut =
            |string: &Quoted| format!("{}{}", string.value, if string.is_cut { CUT } else { "" });
        let masked: Vec<String> = match group[0].array {
            Some(0) => masker.arguments(&group.iter().map(with_cut).collect::<Vec<_>>(), program),
            Some(_) => group
                .iter()
                .map(|string| masker.variable(&with_cut(string)))
                .collect(),
            None => vec![masker.text(&group[0].value)],
        };
        for (string, masked) in group.iter().zip(&masked) {
            let has_cut_mark = string.is_cut && string.array.is_some();
            let masked = match masked.strip_suffix(CUT) {
                Some(unmarked) if has_cut_mark => unmarked,
                _ => masked,
            };
            shown += &masker.by_patterns(&text[copied..string.range.start]);
            if masked == string.value {
                shown += &text[string.range.clone()];
            } else {
                escape(masked, string.is_text, &mut shown);
            }
            copied = string.range.end;
        }
    }
    shown + &masker.by_patterns(&text[copied..])
}

/// A string that is never closed runs to the end.
fn quoted_strings(text: &str) -> Vec<Quoted> {
    let mut strings: Vec<Quoted> = Vec::new();
    let mut arrays = 0;
    let mut offset = 0;
    while let Some(gap) = text.get(offset..).and_then(|rest| rest.find('"')) {
        let before = &text[offset..offset + gap];
        let array = if before.ends_with('[') && !before.contains('<') || before.ends_with(", [") {
            arrays += 1;
            Some(arrays - 1)
        } else if before.contains(']') {
            None
        } else {
            strings.last().and_then(|last| last.array)
        };
        let start = offset + gap + 1;
        let end = start + length_inside_quotes(&text[start..]);
        let (value, is_text) = match String::from_utf8(unescape_bytes(&text[start..end])) {
            Ok(value) => (value, true),
            Err(error) => (
                error.into_bytes().into_iter().map(char::from).collect(),
                false,
            ),
        };
        let is_cut = text.get(end + 1..).is_none_or(|rest| rest.starts_with(CUT));
        strings.push(Quoted {
            range: start..end,
            value,
            is_text,
            is_cut,
            array,
        });
        offset = end + 1;
    }
    strings
}

fn length_inside_quotes(text: &str) -> usize {
    let mut is_escaped = false;
    let is_end = |byte: u8| {
        let is_end = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    };
    text.bytes().position(is_end).unwrap_or(text.len())
}

fn escape(value: &str, is_text: bool, out: &mut String) {
    let bytes = if is_text {
        value.as_bytes().to_vec()
    } else {
        value.chars().map(|letter| letter as u8).collect()
    };
    for byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend(['\\', char::from(byte)]),
            b'\n' => out.push_str("\\n"),
            b'\r' => out.push_str("\\r"),
            b'\t' => out.push_str("\\t"),
            b' '..=b'~' => out.push(char::from(byte)),
            _ => _ = write!(out, "\\{byte:03o}"),
        }
    }
}
