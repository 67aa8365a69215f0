//! Groups steps by what their mtimes say about the *origin* of their build, the date from which it counts its times.
//!
//! A step's mtime is a moment while it ran. So a step from 2 s to 5 s with an mtime of 12:00:07 belongs to a build that
//! began between 12:00:02 and 12:00:05. Which end of that is the better guess depends on the log's version.
//!
//! The guesses of one build scatter, since clocks drift and tools write their outputs early. But Ninja runs one build
//! at a time, so the origin of the next lies at least a whole build's length later.

use std::collections::BTreeMap;

use super::log::{Log, SECOND_NS, Step};
use crate::sorting::Sorting;

/// Two mtimes of one moment may differ by this much, since file systems take them from a coarse clock.
pub const TICK_NS: i64 = 20_000_000;
/// A process that has written its output is usually gone within this time, and so is Ninja after its last step.
const EXIT_NS: i64 = 100_000_000;

/// A group of steps whose mtimes agree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    /// Nanoseconds since 1970.
    pub date_ns: i64,
}

struct Guess<'a> {
    origin_ns: i64,
    mtime_ns: i64,
    index: usize,
    step: &'a Step,
}

/// The origin of each step. It is `None` for a step without an mtime.
pub fn of_steps(log: &Log) -> Vec<Option<Origin>> {
    let mut origins = vec![None; log.steps.len()];
    let precision_ns = if log.has_whole_seconds {
        SECOND_NS
    } else {
        TICK_NS
    };
    let guesses = guesses(log);
    let mut rest = guesses.as_slice();
    while !rest.is_empty() {
        let (group, later) = rest.split_at(count_agreeing(rest, precision_ns));
        for guess in group {
            origins[guess.index] = Some(Origin {
                date_ns: median_ns(group),
            });
        }
        rest = later;
    }
    origins
}

/// Corrects the origins of steps that went on long after they wrote their output, as a link does that has a slow
/// command after it. Such a step seems to be of an earlier build, which was still running when a later one began. Since
/// builds never overlap, it is of the last build that began in time to run it.
///
/// For example, a step from 1 s to 9 s with an mtime of 12:00:02 suggests the origin 11:59:53. If other steps agree on
/// 12:00:00, then their build wrote that file.
pub fn correct_early_writers(steps: &[Step], origins: &mut [Option<Origin>]) {
    let mut sizes = BTreeMap::<Origin, usize>::new();
    for &origin in origins.iter().flatten() {
        *sizes.entry(origin).or_default() += 1;
    }
    let from_end_ns = |step: &Step| Some(step.mtime_ns? - step.end_ns);
    let mut if_at_end: Vec<_> = steps.iter().filter_map(from_end_ns).collect();
    if_at_end.order();

    for (step, origin) in steps.iter().zip(origins) {
        let Some(mtime_ns) = step.mtime_ns else {
            continue;
        };
        let latest_possible = Origin {
            date_ns: mtime_ns - step.start_ns,
        };
        // The other origin may be the wrong one, so it needs at least as many steps as agree with this step.
        if let Some((&other, &size)) = sizes.range(..=latest_possible).next_back()
            && Some(other) > *origin
            && size >= count_near(&if_at_end, mtime_ns - step.end_ns)
        {
            *origin = Some(other);
        }
    }
}

/// The earliest comes first.
fn guesses(log: &Log) -> Vec<Guess<'_>> {
    let mut guesses = Vec::new();
    for (index, step) in log.steps.iter().enumerate() {
        if let Some(mtime_ns) = step.mtime_ns {
            guesses.push(Guess {
                origin_ns: mtime_ns - step.end_ns,
                mtime_ns,
                index,
                step,
            });
        }
    }
    if log.has_start_mtimes {
        // `ninja -t restat` and rules with `restat` log when the output was written even so. Each step is read in the
        // way in which more of the others agree with it.
        let mut if_at_end: Vec<_> = guesses.iter().map(|guess| guess.origin_ns).collect();
        let from_start_ns = |guess: &Guess<'_>| guess.mtime_ns - guess.step.start_ns;
        let mut if_at_start: Vec<_> = guesses.iter().map(from_start_ns).collect();
        if_at_end.order();
        if_at_start.order();
        for guess in &mut guesses {
            let origin_ns = from_start_ns(guess);
            if count_near(&if_at_start, origin_ns) >= count_near(&if_at_end, guess.origin_ns) {
                guess.origin_ns = origin_ns;
            }
        }
    }
    guesses.order_by_key(|guess| guess.origin_ns);
    guesses
}

fn count_near(sorted_ns: &[i64], date_ns: i64) -> usize {
    let first = sorted_ns.partition_point(|&other_ns| other_ns < date_ns - TICK_NS);
    sorted_ns[first..].partition_point(|&other_ns| other_ns <= date_ns + TICK_NS)
}

/// How many of the guesses, from the first on, are of one build.
fn count_agreeing(guesses: &[Guess<'_>], precision_ns: i64) -> usize {
    let mut length_ns = guesses[0].step.end_ns;
    let mut first_mtime_ns = guesses[0].mtime_ns;
    for (count, guess) in guesses.iter().enumerate().skip(1) {
        let origin_ns = median_ns(&guesses[..count]);
        let is_near = guess.origin_ns - origin_ns < length_ns / 2 + precision_ns;
        // Its build was under way when this one wrote its first file.
        let overlaps = guess.origin_ns + EXIT_NS < first_mtime_ns;
        // It agrees if its mtime is from its end. That is no proof if a build that began right after this one would too.
        let agrees_by_end = (guess.mtime_ns - guess.step.end_ns - origin_ns).abs() < TICK_NS
            && (guess.step.dur_ns() - length_ns).abs() > EXIT_NS;
        if !(is_near || overlaps || agrees_by_end) {
            return count;
        }
        length_ns = length_ns.max(guess.step.end_ns);
        first_mtime_ns = first_mtime_ns.min(guess.mtime_ns);
    }
    guesses.len()
}

fn median_ns(guesses: &[Guess<'_>]) -> i64 {
    guesses[(guesses.len() - 1) / 2].origin_ns
}
