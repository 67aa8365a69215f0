//! The lines of a `perf script` that prints no times: `NAME PID/TID [CPU] PERIOD EVENT: …`. Any column may be missing.
//!
//! Without the time between them, a thread's id and a period are told apart by the widths of their columns.

use super::line::{self, Heading, MAX_NAME_BYTES, last_word};
use crate::import::tracepoint::hex;

/// A period is padded to this width, which no id reaches.
const PERIOD_WIDTH: usize = 10;
/// The width of an address, with the space or tab before it.
const ADDRESS_WIDTH: usize = 17;

/// Any line can be read as a heading, since it may hold just a name. [`Heading::event`] says if it has more.
pub(super) fn heading(line: &str) -> Heading<'_> {
    let line = line.trim_end();
    let address_start = address_start(line);
    let (columns, frame) = line.split_at(address_start.unwrap_or(line.len()));
    if let Some(start) = columns.find("PERF_RECORD_") {
        let (event, rest) = line::event_and_rest(&line[start..]);
        return with_columns(&line[..start], event, rest);
    }

    // The event is the first word that ends in a colon. A thread's name may hold such words too.
    let indent = columns.len() - columns.trim_start().len();
    let mut found = None;
    for (colon, _) in columns.match_indices(':') {
        let rest = &line[colon + 1..];
        if !rest.is_empty() && !rest.starts_with([' ', '\t']) {
            continue;
        }
        let may_be_in_name = colon < indent + MAX_NAME_BYTES;
        let (before, event) = last_word(&line[..colon]);
        let heading = with_columns(before, event, rest.trim_start());
        if !may_be_in_name {
            if found.is_none() || heading.task_name.len() <= MAX_NAME_BYTES {
                found = Some(heading);
            }
            break;
        }
        if heading.is_tracepoint() || colon + 1 == columns.len() {
            found = Some(heading);
        }
    }
    found.unwrap_or_else(|| with_columns(columns, "", frame))
}

/// Where the column of an address begins, including its padding.
pub(super) fn address_start(line: &str) -> Option<usize> {
    let mut start = 0;
    for word in line.split_ascii_whitespace() {
        let end = word.as_ptr().addr() - line.as_ptr().addr() + word.len();
        // perf pads with spaces. Only a frame of a stack has a tab, at the start of its line.
        let is_padded = start == 0 || !line[start..end].contains('\t');
        if is_padded && end - start >= ADDRESS_WIDTH && hex(word).is_some() {
            return Some(start);
        }
        start = end;
    }
    None
}

fn with_columns<'a>(columns: &'a str, event: &'a str, rest: &'a str) -> Heading<'a> {
    let columns = columns.trim_end();
    let (shorter, word) = last_word(columns);
    let is_wide = columns.len() - shorter.len() >= PERIOD_WIDTH;
    let follows_ids = shorter.ends_with(']') && line::task_columns(shorter).cpu.is_some();
    let period = word.parse().ok().filter(|_| is_wide || follows_ids);
    Heading {
        period,
        event,
        rest,
        ..line::task_columns(if period.is_some() { shorter } else { columns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_choice_of_columns_is_read() {
        let frame = "ffffffff817126fb post_alloc_hook";
        for (columns, expected) in [
            (
                "worker 1  3244 cpu-clock: ",
                ("worker 1", Some(3244), None, "cpu-clock"),
            ),
            (
                "a 28552          7 page-faults: ",
                ("a", Some(28552), Some(7), "page-faults"),
            ),
            ("a    2000000 ", ("a", None, Some(2_000_000), "")),
            (
                "a 5/6 [001] 9 cycles:u: ",
                ("a", Some(6), Some(9), "cycles:u"),
            ),
            (
                "   io [0] 1.5: x 28554 cycles: ",
                ("io [0] 1.5: x", Some(28554), None, "cycles"),
            ),
            ("   io [0] 1.5: x ", ("io [0] 1.5: x", None, None, "")),
            ("              dd ", ("dd", None, None, "")),
            ("", ("", None, None, "")),
        ] {
            for line in [columns.to_owned(), format!("{columns} {frame}")] {
                let found = heading(&line);
                assert_eq!(
                    (found.task_name, found.tid, found.period, found.event),
                    expected,
                    "{line:?}"
                );
                assert_eq!(found.rest.trim(), line[columns.len()..].trim());
            }
        }
    }
}
