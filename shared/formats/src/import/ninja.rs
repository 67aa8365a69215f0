//! `.ninja_log`: `START END MTIME OUTPUT HASH`, with tabs between, in milliseconds since the build
//! began.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::{Files, Format};
use crate::build::Builder;
use crate::model::{ArgsWriter, StringId, TrackKind};
use crate::sorting::Sorting;
use crate::source::Head;
use crate::time::{MILLIS, parse_decimal};
use crate::{Position, Result, WarningKind};

pub const FORMAT: Format = Format::new("ninja", "Ninja build log", sniff, import);

fn sniff(head: &Head) -> bool {
    head.lines()
        .next()
        .is_some_and(|line| line.trim_start().starts_with("# ninja log v"))
}

struct Entry<'a> {
    start_ns: i64,
    end_ns: i64,
    output: &'a str,
    command_hash: &'a str,
}

struct Step {
    start_ns: i64,
    end_ns: i64,
    command_hash: String,
    outputs: Vec<StringId>,
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let mut lines = files.first().lines();
    let mut steps = Vec::<Step>::new();
    let mut earlier = 0;
    while let Some(line) = lines.next_line()? {
        let Some(Entry {
            start_ns,
            end_ns,
            output,
            command_hash,
        }) = parse_line(line.text)
        else {
            let is_comment = line.text.starts_with('#') && !line.text.contains('\t');
            if !is_comment && !line.text.trim().is_empty() {
                trace.warn(
                    WarningKind::Damaged,
                    line.position,
                    "skipped a line that is not a build step",
                );
            }
            continue;
        };
        trace.count_events(1);
        // Steps are logged as they end, and each build starts again from 0.
        if steps.last().is_some_and(|last| end_ns < last.end_ns) {
            earlier += steps.len();
            steps.clear();
        }
        let output = trace.string(output);
        // A step with several outputs has a line for each.
        match steps.last_mut() {
            Some(last)
                if (last.start_ns, last.end_ns, &*last.command_hash)
                    == (start_ns, end_ns, command_hash) =>
            {
                last.outputs.push(output);
            }
            _ => steps.push(Step {
                start_ns,
                end_ns,
                command_hash: command_hash.to_owned(),
                outputs: vec![output],
            }),
        }
    }
    lines.report_damage(trace.warnings());
    // A short build can end before the first step of the next one does, and then the times never go
    // back. But a build makes each output once, so a step whose output is made again is an earlier
    // one.
    let mut made = FxHashSet::default();
    if let Some(last_earlier) = steps.iter().rposition(|step| !made.insert(step.outputs[0])) {
        earlier += steps.drain(..=last_earlier).count();
    }
    let message =
        "skipped a step of an earlier build; delete .ninja_log before a build to see all of it";
    trace.warn_many(
        WarningKind::NotShown,
        Position::Whole,
        message,
        earlier as u64,
    );
    report(steps, trace);
    Ok(())
}

fn parse_line(line: &str) -> Option<Entry<'_>> {
    let mut columns = line.trim().splitn(4, '\t');
    let mut time = || parse_decimal(columns.next()?.as_bytes(), MILLIS);
    let start_ns = time()?;
    let end_ns = time()?;
    let (output, command_hash) = columns.nth(1)?.split_once('\t')?;
    (0 <= start_ns && start_ns <= end_ns).then_some(Entry {
        start_ns,
        end_ns,
        output,
        command_hash,
    })
}

/// The log does not say which job ran a step, so each goes to the first job that is free.
fn report(mut steps: Vec<Step>, trace: &mut Builder) {
    steps.order_by_key(|step| (step.start_ns, step.end_ns));
    let process = trace.add_process(None);
    trace.process_mut(process).name = Some("ninja".to_owned());
    let mut free = BinaryHeap::new();
    let mut busy = BinaryHeap::new();
    let mut args = ArgsWriter::default();
    for step in steps {
        while let Some(&Reverse((end_ns, job))) = busy.peek()
            && end_ns <= step.start_ns
        {
            busy.pop();
            free.push(Reverse(job));
        }
        let Reverse(job) = free.pop().unwrap_or_else(|| {
            let job = trace.add_task(None, Some(process));
            let number = busy.len() as i64 + 1;
            trace.name_task(job, &format!("job {number}"));
            trace.task_mut(job).sort_index = Some(number);
            Reverse(job)
        });
        busy.push(Reverse((step.end_ns, job)));
        args.clear();
        if step.outputs.len() > 1 {
            let others: Vec<_> = step.outputs[1..]
                .iter()
                .map(|&other| trace.text(other))
                .collect();
            args.text("also", &others.join(" "));
        }
        let track = trace.task_track(job, TrackKind::Slices);
        trace.slice(
            track,
            step.start_ns,
            step.end_ns - step.start_ns,
            step.outputs[0].into(),
            args.args(),
        );
    }
}

#[cfg(test)]
mod tests {
    use tracewell_analysis::analysis::Info;
    use tracewell_testing::{import_bytes, ints, table};

    #[test]
    fn only_the_last_build_is_read_and_a_step_with_two_outputs_counts_once() {
        let trace = import_bytes(
            "# ninja log v5\n0\t900\t1\told.o\taa\n\
             0\t10\t1\ta.o\tbb\n0\t10\t1\ta.d\tbb\n2\t20\t1\tb b.o\tcc\n10\t25\t1\tapp\tdd\n",
        );

        let info = Info::of(trace.catalog());
        assert_eq!((info.slices, info.threads, info.warnings.len()), (3, 2, 1));
        assert_eq!(
            ints(&table(&trace, "slices"), ("name", "b b.o"), ["total_ns"]),
            [Some(18_000_000)]
        );
    }

    #[test]
    fn an_output_that_is_made_again_ends_the_earlier_build() {
        let trace = import_bytes(
            "# ninja log v5\n0\t100\t1\ta.o\taa\n100\t150\t1\tapp\tbb\n0\t900\t2\tb.o\tcc\n900\t950\t2\tapp\tbb\n",
        );

        let info = Info::of(trace.catalog());
        assert_eq!((info.slices, info.threads, info.warnings.len()), (2, 1, 1));
    }
}
