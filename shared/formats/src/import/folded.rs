//! Folded stacks: `root;caller;leaf 12`, one stack a line. A differential file has two counts,
//! before and after.

use super::{Files, Format};
use crate::build::Builder;
use crate::model::{Owner, StackId, StringId, TrackKind};
use crate::source::{Head, Input};
use crate::time::parse_decimal;
use crate::{Result, WarningKind};

pub const FORMAT: Format = Format::new(
    "folded",
    "folded stacks, as flame graph tools take them",
    sniff,
    import,
);

fn sniff(head: &Head) -> bool {
    let lines: Vec<&str> = head
        .lines()
        .filter(|line| !is_comment(line))
        .take(20)
        .collect();
    let stacks: Vec<&str> = lines
        .iter()
        .filter_map(|line| Some(parse_line(line)?.stack))
        .collect();
    // Any line that ends in a number would do, so there must be a call, or else nothing but bare
    // names.
    let has_calls = stacks.iter().any(|stack| stack.contains(';'));
    let are_names = stacks.len() == lines.len()
        && stacks
            .iter()
            .all(|stack| !stack.contains(char::is_whitespace));
    !head.text.contains('\0')
        && !stacks.is_empty()
        && (are_names || (has_calls && stacks.len() * 2 >= lines.len()))
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    trace.set_untimed();
    let is_differential = is_differential(files.first())?;
    let track = trace.track(
        Owner::Global,
        TrackKind::Samples,
        if is_differential { "after" } else { "" },
    );
    let before_track =
        is_differential.then(|| trace.track(Owner::Global, TrackKind::Samples, "before"));
    let mut lines = files.first().lines();
    while let Some(line) = lines.next_line()? {
        if is_comment(line.text) {
            continue;
        }
        let Some(last) = parse_line(line.text) else {
            trace.warn(
                WarningKind::Damaged,
                line.position,
                "skipped a line that is not a stack and a count",
            );
            continue;
        };
        if let Some(before_track) = before_track {
            // The line is `stack before after`, and only `after` has been split off so far.
            let Some(before) = parse_line(last.stack) else {
                trace.warn(
                    WarningKind::Damaged,
                    line.position,
                    "skipped a line that has only one of its two counts",
                );
                continue;
            };
            let stack = add_stack(before.stack, trace);
            if last.count > 0 {
                trace.sample(track, 0, stack, last.count);
            }
            if before.count > 0 {
                trace.sample(before_track, 0, stack, before.count);
            }
        } else {
            let stack = add_stack(last.stack, trace);
            trace.sample(track, 0, stack, last.count);
        }
        trace.count_events(1);
        if !last.is_exact {
            trace.warn(
                WarningKind::Estimated,
                line.position,
                "rounded a count that is not a whole number",
            );
        }
    }
    lines.report_damage_or_cut(trace.warnings());
    Ok(())
}

/// A name may end in a number, as `worker 1` does. So a file is differential only if it has several
/// stacks, and every one is followed by two numbers. For any other file this reads a line or two.
fn is_differential(input: &Input) -> Result<bool> {
    let mut lines = input.lines();
    let mut stacks = 0;
    while let Some(line) = lines.next_line()? {
        // The file may be cut between the two counts of its last line.
        let may_be_cut = !line.is_terminated && stacks > 1;
        if may_be_cut || is_comment(line.text) {
            continue;
        }
        if let Some(last) = parse_line(line.text) {
            if parse_line(last.stack).is_none() {
                return Ok(false);
            }
            stacks += 1;
        }
    }
    Ok(stacks > 1)
}

fn add_stack(names: &str, trace: &mut Builder) -> StackId {
    let mut stack = StackId::EMPTY;
    for name in names.split(';') {
        let function = trace.string(name);
        stack = trace.frame(stack, function, StringId::EMPTY);
    }
    stack
}

fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line.trim().is_empty()
}

struct CountedStack<'a> {
    stack: &'a str,
    count: i64,
    /// False if the count had a fraction, and was rounded.
    is_exact: bool,
}

fn parse_line(line: &str) -> Option<CountedStack<'_>> {
    // Function names may hold spaces, so the count is found from the right.
    let (stack, number) = line.trim().rsplit_once([' ', '\t'])?;
    let count = parse_decimal(number.as_bytes(), 0)?;
    if count < 0 || stack.contains('\r') {
        return None;
    }
    let is_exact = number
        .split_once('.')
        .is_none_or(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    Some(CountedStack {
        stack: stack.trim_end(),
        count,
        is_exact,
    })
}

#[cfg(test)]
mod tests {
    use tracewell_analysis::analysis::Query;
    use tracewell_testing::{answer, import_bytes, ints, table, warnings};

    #[test]
    fn the_two_counts_of_a_differential_file_are_two_events() {
        let trace = import_bytes("main;parse 30 45\nmain;worker 1 0 5\nmain;gone 7 0\n");

        let after = table(&trace, "stacks");
        assert_eq!(
            ints(&after, ("name", "parse"), ["self_samples"]),
            [Some(45)]
        );
        assert_eq!(
            ints(&after, ("name", "worker 1"), ["self_samples"]),
            [Some(5)]
        );
        let before = answer(Query::new(&trace).with("of", "before"), "stacks");
        assert_eq!(
            ints(&before, ("name", "main"), ["total_samples"]),
            [Some(30 + 7)]
        );
    }

    #[test]
    fn names_keep_their_spaces_and_bad_lines_are_counted() {
        let trace =
            import_bytes("worker 1;f(int, int) 3\n\nworker 1;g 2.0\nnot a stack\nworker 1 4\n");

        let stacks = table(&trace, "stacks");
        assert_eq!(
            ints(
                &stacks,
                ("name", "worker 1"),
                ["self_samples", "total_samples"]
            ),
            [Some(4), Some(3 + 2 + 4)]
        );
        assert_eq!(
            ints(&stacks, ("name", "f(int, int)"), ["self_samples"]),
            [Some(3)]
        );
        assert_eq!(
            warnings(&trace),
            ["input: skipped a line that is not a stack and a count (line 4)"]
        );
        assert_eq!(trace.catalog().span, None);
    }
}
