//! Folded stacks: `root;caller;leaf 12`, one stack a line. A differential file has two counts, before and after.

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
        .filter_map(|line| Some(parse_line(line)?.0))
        .collect();
    // Any line that ends in a number would do, so there must be a call, or else nothing but bare names.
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
        match parse_line(line.text) {
            _ if is_comment(line.text) => {}
            Some((names, ..)) if is_differential && parse_line(names).is_none() => {
                trace.warn(
                    WarningKind::Damaged,
                    line.position,
                    "skipped a line that has only one of its two counts",
                );
            }
            Some((names, count, is_whole)) => {
                let before = before_track.and_then(|track| Some((track, parse_line(names)?)));
                let names = before.map_or(names, |(_, (names, ..))| names);
                let stack = names.split(';').fold(StackId::EMPTY, |caller, name| {
                    let function = trace.string(name);
                    trace.frame(caller, function, StringId::EMPTY)
                });
                if count > 0 || !is_differential {
                    trace.sample(track, 0, stack, count);
                }
                if let Some((track, (_, count @ 1.., _))) = before {
                    trace.sample(track, 0, stack, count);
                }
                trace.count_events(1);
                if !is_whole {
                    trace.warn(
                        WarningKind::Estimated,
                        line.position,
                        "rounded a count that is not a whole number",
                    );
                }
            }
            None => trace.warn(
                WarningKind::Damaged,
                line.position,
                "skipped a line that is not a stack and a count",
            ),
        }
    }
    lines.report_damage_or_cut(trace.warnings());
    Ok(())
}

/// A name may end in a number, as `worker 1` does. So a file is differential only if it has several stacks, and every
/// one is followed by two numbers. For any other file this reads a line or two.
fn is_differential(input: &Input) -> Result<bool> {
    let mut lines = input.lines();
    let mut stacks = 0;
    while let Some(line) = lines.next_line()? {
        match parse_line(line.text).filter(|_| !is_comment(line.text)) {
            // The file may be cut between the two counts.
            _ if !line.is_terminated && stacks > 1 => {}
            Some((rest, ..)) if parse_line(rest).is_none() => return Ok(false),
            Some(_) => stacks += 1,
            None => {}
        }
    }
    Ok(stacks > 1)
}

fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line.trim().is_empty()
}

/// The stack, its count, and whether the count was exact.
fn parse_line(line: &str) -> Option<(&str, i64, bool)> {
    // Function names may hold spaces, so the count is found from the right.
    let (stack, count) = line
        .trim()
        .rsplit_once([' ', '\t'])
        .filter(|(stack, _)| !stack.contains('\r'))?;
    let is_whole = count
        .split_once('.')
        .is_none_or(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
    Some((
        stack.trim_end(),
        parse_decimal(count.as_bytes(), 0).filter(|&count| count >= 0)?,
        is_whole,
    ))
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
