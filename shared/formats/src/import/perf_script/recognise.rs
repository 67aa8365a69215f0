//! Recognises the text of `perf script`, and finds out whether it has times.

use super::line::{self, Heading, MAX_NAME_BYTES};
use super::untimed;
use crate::source::Head;

pub(super) fn sniff(head: &Head) -> bool {
    let lines = first_lines(head);
    if !has_times(&lines) {
        // Even a stack without a heading has an empty line in place of one.
        let first = head.text.lines().find(|text| !text.starts_with('#'));
        let begins_inside_stack = first.is_some_and(|text| text.starts_with('\t'));
        return !begins_inside_stack && is_untimed_profile(&lines);
    }
    // Without a thread's id, a number and a colon say too little, so there must be addresses as well.
    let has_addresses = lines
        .iter()
        .any(|text| untimed::address_start(text).is_some());
    let is_heading = |text: &&str| {
        line::heading(text).is_some_and(|heading| heading.tid.is_some() || has_addresses)
    };
    let known = lines
        .iter()
        .filter(|text| is_heading(text) || line::frame(text).is_some());
    lines.iter().take(4).any(is_heading) && known.count() > (lines.len() - 1) / 2
}

pub(super) fn first_lines(head: &Head) -> Vec<&str> {
    let is_comment = |text: &&str| *text == "#" || text.starts_with("# ");
    head.lines()
        .filter(|text| !is_comment(text))
        .take(20)
        .collect()
}

/// What looks like a time may be part of a thread's name. A true time is followed by an event, a frame or nothing.
pub(super) fn has_times(lines: &[&str]) -> bool {
    let is_true_time = |heading: Heading<'_>| {
        !heading.event.is_empty() || heading.rest.is_empty() || line::frame(heading.rest).is_some()
    };
    // A time that cannot be read, such as `12,345678:`, must not pass for the name of an event.
    let has_odd_time = |text: &str| {
        let event = untimed::heading(text).event;
        event.contains(',')
            && event
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b',')
    };
    lines
        .iter()
        .any(|text| line::heading(text).is_some_and(is_true_time) || has_odd_time(text))
}

/// Without times, the evidence is the addresses: each line is a frame, holds one or is followed by one. Tracepoints
/// have the name of their event in place of that.
fn is_untimed_profile(lines: &[&str]) -> bool {
    // bpftrace can print frames in the same way, as the keys of its maps.
    if lines.iter().any(|text| text.starts_with('@')) {
        return false;
    }
    // Any table has words and widely spaced numbers. Here some line must name an event, or have a number in hexadecimal.
    let is_telling = |text: &&str| {
        let address =
            untimed::address_start(text).and_then(|start| text[start..].split_whitespace().next());
        address.is_some_and(|digits| digits.parse::<u64>().is_err())
            || has_module(text)
            || !untimed::heading(text).event.is_empty()
    };
    if !lines.iter().any(is_telling) {
        return false;
    }
    let is_known = |index: usize| {
        let text = lines[index];
        let next = lines.get(index + 1).copied().unwrap_or_default();
        let heading = untimed::heading(text);
        if heading.tid.is_some() && !heading.event.is_empty() {
            return heading.is_tracepoint()
                || heading.event.starts_with("PERF_RECORD_")
                || heading.period.is_some()
                || untimed::address_start(text).is_some()
                || line::frame(next).is_some();
        }
        let has_frame = untimed::address_start(text).is_some();
        let has_stack = next.starts_with('\t') && untimed::address_start(next) == Some(0);
        heading.task_name.len() <= MAX_NAME_BYTES && (has_frame || has_stack)
    };
    let known = (0..lines.len()).filter(|&index| is_known(index) || has_module(lines[index]));
    !lines.is_empty() && is_known(0) && known.count() * 2 >= lines.len()
}

/// Whether this is a frame that names its module. Such a line is known for a frame however it is indented.
pub(super) fn has_module(text: &str) -> bool {
    text.ends_with(')') && line::frame(text).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_of_something_else_is_no_profile() {
        let is_profile = |text: &str| is_untimed_profile(&text.lines().collect::<Vec<_>>());

        assert!(is_profile("     dd      7fa8fdd19ba0 _start"));
        assert!(!is_profile(
            "apples                  12 kg\npears                    7 kg"
        ));
        assert!(!is_profile("0\t20\t7a17032020000000\ta.o"));
    }
}
