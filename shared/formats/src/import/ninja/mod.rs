//! `.ninja_log`, in which Ninja keeps a line for each output that it has made, over many builds.

mod builds;
mod log;
mod origins;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZeroUsize;
use std::str::FromStr;

use self::builds::Build;
use self::log::{Log, SECOND_NS, SIGNATURE, Step};
use super::{Files, Format};
use crate::build::Builder;
use crate::model::{ArgsWriter, TrackKind};
use crate::sorting::Sorting;
use crate::source::Head;
use crate::time::format_duration;
use crate::{Error, Position, Result, WarningKind};

pub const FORMAT: Format = Format::new("ninja", "Ninja build log", sniff, import);

/// The list of a log's builds has only this many of the latest.
const MAX_BUILDS_LISTED: usize = 1000;

/// Which builds of a Ninja log to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BuildChoice {
    /// The earliest build in the log is 1.
    Number(NonZeroUsize),
    Last,
    /// All of them, each beginning where the one before ends.
    All,
}

impl FromStr for BuildChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match (text, text.parse()) {
            (_, Ok(number)) => Ok(Self::Number(number)),
            ("last", _) => Ok(Self::Last),
            ("all", _) => Ok(Self::All),
            _ => Err(Error::Usage(
                "write a number from 1 on, `last` or `all`".to_owned(),
            )),
        }
    }
}

fn sniff(head: &Head) -> bool {
    head.lines()
        .next()
        .is_some_and(|line| line.trim_start().starts_with(SIGNATURE))
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    let log = log::read(files.first(), trace)?;
    let builds = builds::divide(&log);
    let count = builds.len();
    let chosen = match files.options.build {
        None | Some(BuildChoice::Last) => count.saturating_sub(1)..count,
        Some(BuildChoice::All) => 0..count,
        Some(BuildChoice::Number(number)) if number.get() <= count => {
            number.get() - 1..number.get()
        }
        Some(BuildChoice::Number(number)) => {
            let file = files.name();
            return Err(Error::Usage(format!(
                "{file} has no build {number}, since it holds {count}; `agent info` lists them"
            )));
        }
    };
    if count > 1 {
        for (index, build) in builds
            .iter()
            .enumerate()
            .skip(count.saturating_sub(MAX_BUILDS_LISTED))
        {
            let remarks = match (chosen.contains(&index), build.is_inferred) {
                (true, true) => " (shown, inferred from mtimes)",
                (true, false) => " (shown)",
                (false, true) => " (inferred from mtimes)",
                (false, false) => "",
            };
            let note = format!("Build {}{remarks}: {}.", index + 1, describe(build, &log));
            trace.source().notes.push(note);
        }
        if files.options.build.is_none() {
            let doubt = if builds.iter().any(|build| build.is_inferred) {
                "the division into builds is inferred from mtimes, and may be wrong; "
            } else {
                ""
            };
            let message = format!(
                "only the last of {count} builds is shown, with {} of {} steps; {doubt}\
                 `agent info` lists them, and --build N or --build all chooses",
                builds[count - 1].steps.len(),
                log.steps.len()
            );
            trace.warn(WarningKind::NotShown, Position::Whole, &message);
        }
    }

    let mut offset_ns = 0i64;
    for index in chosen.clone() {
        let name = if chosen.len() > 1 {
            format!("ninja, build {}", index + 1)
        } else {
            "ninja".to_owned()
        };
        report(&builds[index], &log, name, offset_ns, trace);
        offset_ns = offset_ns.saturating_add(end_ns(&builds[index], &log));
    }
    Ok(())
}

fn steps_of<'a>(build: &Build, log: &'a Log) -> impl Iterator<Item = &'a Step> {
    build.steps.iter().map(|&index| &log.steps[index])
}

fn end_ns(build: &Build, log: &Log) -> i64 {
    let ends_ns = steps_of(build, log).map(|step| step.end_ns);
    ends_ns.max().unwrap_or(0)
}

/// Such as `12 steps in 3.5 s, from 2024-05-01 09:30:00 UTC`. The length is from the first step's start, as the trace's is.
fn describe(build: &Build, log: &Log) -> String {
    let count = build.steps.len();
    let noun = if count == 1 { "step" } else { "steps" };
    let starts_ns = steps_of(build, log).map(|step| step.start_ns);
    let length_ns = end_ns(build, log) - starts_ns.min().unwrap_or(0);
    let mut text = format!("{count} {noun} in {}", format_duration(length_ns));
    if steps_of(build, log).all(|step| step.may_be_restated) {
        text += ", which regenerated the build files at an unknown date";
    }
    if let Some(origin) = build.origin
        && let Ok(date) = jiff::Timestamp::from_second(origin.date_ns / SECOND_NS)
    {
        text += &format!(", from {}", date.strftime("%Y-%m-%d %H:%M:%S UTC"));
    }
    text
}

/// The log does not say which job ran a step, so each goes to the first job that is free.
fn report(build: &Build, log: &Log, name: String, offset_ns: i64, trace: &mut Builder) {
    let mut steps: Vec<_> = steps_of(build, log).collect();
    steps.order_by_key(|step| (step.start_ns, step.end_ns));
    let process = trace.add_process(None);
    trace.process_mut(process).name = Some(name);
    trace.process_mut(process).sort_index = Some(offset_ns);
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
            step.start_ns.saturating_add(offset_ns),
            step.dur_ns(),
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
