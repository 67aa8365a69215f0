//! Folded stacks: `root;caller;leaf 12`, one stack a line.

use super::{Files, Format};
use crate::Result;
use crate::build::Builder;
use crate::model::{Owner, StackId, StringId, TrackKind};
use crate::source::Head;
use crate::time::parse_decimal;

pub const FORMAT: Format = Format::new("folded", "folded stacks, as flame graph tools take them", sniff, import);

fn sniff(head: &Head) -> bool {
    let lines: Vec<&str> = head.lines().filter(|line| !is_comment(line)).take(20).collect();
    let stacks: Vec<&str> = lines.iter().filter_map(|line| Some(parse_line(line)?.0)).collect();
    // Any line that ends in a number would do, so there must be a call, or else nothing but bare names.
    let has_calls = stacks.iter().any(|stack| stack.contains(';'));
    let are_names = stacks.len() == lines.len() && stacks.iter().all(|stack| !stack.contains(char::is_whitespace));
    !head.text.contains('\0') && !stacks.is_empty() && (are_names || (has_calls && stacks.len() * 2 >= lines.len()))
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    trace.set_untimed();
    let track = trace.track(Owner::Global, TrackKind::Samples, "");
    let mut lines = files.first().lines();
    while let Some(line) = lines.next_line()? {
        match parse_line(line.text) {
            _ if is_comment(line.text) => {}
            Some((names, count, is_whole)) => {
                let stack = names.split(';').fold(StackId::EMPTY, |caller, name| {
                    let function = trace.string(name);
                    trace.frame(caller, function, StringId::EMPTY)
                });
                trace.sample(track, 0, stack, count);
                trace.count_events(1);
                if !is_whole {
                    trace.warn(line.position, "rounded a count that is not a whole number");
                }
            }
            None => trace.warn(line.position, "skipped a line that is not a stack and a count"),
        }
    }
    lines.report_damage_or_cut(trace.warnings());
    Ok(())
}

fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line.trim().is_empty()
}

/// The stack, its count, and whether the count was exact.
fn parse_line(line: &str) -> Option<(&str, i64, bool)> {
    // Function names may hold spaces, so the count is found from the right.
    let (stack, count) = line.trim().rsplit_once([' ', '\t']).filter(|(stack, _)| !stack.contains('\r'))?;
    let is_whole = count.split_once('.').is_none_or(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    Some((stack.trim_end(), parse_decimal(count.as_bytes(), 0).filter(|&count| count >= 0)?, is_whole))
}

#[cfg(test)]
mod tests {
    use crate::testing::{import_bytes, ints, table, warnings};

    #[test]
    fn names_keep_their_spaces_and_bad_lines_are_counted() {
        let trace = import_bytes("worker 1;f(int, int) 3\n\nworker 1;g 2.0\nnot a stack\nworker 1 4\n");

        let stacks = table(&trace, "stacks");
        assert_eq!(ints(&stacks, ("name", "worker 1"), ["self_samples", "total_samples"]), [Some(4), Some(3 + 2 + 4)]);
        assert_eq!(ints(&stacks, ("name", "f(int, int)"), ["self_samples"]), [Some(3)]);
        assert_eq!(warnings(&trace), ["input: skipped a line that is not a stack and a count (line 4)"]);
        assert_eq!(trace.catalog().span, None);
    }
}
