//! Divides the steps of a log into builds. The log marks none, and neither of its two clues is enough alone.
//!
//! - **Mtimes** give each step an [`Origin`]. But a step that makes no file has none, and one that copies or links a file,
//!   or leaves it unchanged, has an older date.
//! - **The order of lines.** Ninja appends each step as it ends, so within a build the ends rise. But they may go on
//!   rising into the next build, and Siso writes its lines a little out of order. And when Ninja compacts the log, it
//!   keeps the last line of each output, in the order of a hash table.
//!
//! So in the compacted part the mtimes decide. After it they decide too, and the order places the steps whose mtimes are
//! missing or too old:
//!
//! ```text
//! start   end   origin
//!     0   100   10:00    build 1
//!   100   150   none     build 1, since the ends rise
//!     0   900   10:05    build 2, although the ends rise
//!   900   910   08:12    build 2: a copy of an old file, since no build follows a later one
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::log::{Log, SECOND_NS, Step};
use super::origins::{self, Origin, TICK_NS};
use crate::sorting::Sorting;

/// Ninja usually starts a step within this time after the one that it waited for.
const HANDOVER_NS: i64 = 2_000_000;

pub struct Build {
    pub origin: Option<Origin>,
    /// Indices into the log's steps.
    pub steps: Vec<usize>,
    /// True if only mtimes set it apart from other builds, and neither the order of the lines nor a repeated output.
    pub is_inferred: bool,
}

impl Build {
    fn new(origin: Option<Origin>, steps: Vec<usize>) -> Self {
        Self {
            origin,
            steps,
            is_inferred: false,
        }
    }
}

/// The earliest build comes first.
pub fn divide(log: &Log) -> Vec<Build> {
    let mut divider = Divider {
        log,
        steps: &log.steps,
        origins: origins::of_steps(log),
    };
    // Compacting leaves each output once, so the steps from the first repeat on were appended.
    let unique = log.steps.iter().take_while(|step| step.repeats.is_none());
    let first_repeat = unique.count();
    let mut shuffled = divider.count_shuffled(first_repeat);
    if shuffled > 0 && !log.has_whole_seconds {
        let origins = &mut divider.origins[..first_repeat];
        origins::correct_early_writers(&log.steps[..first_repeat], origins);
        shuffled = shuffled.max(divider.count_shuffled(first_repeat));
    }
    let mut builds = divider.by_origin(shuffled);
    for run in divider.rising_runs(shuffled) {
        for part in divider.split(run) {
            divider.append(part, &mut builds);
        }
    }

    let regenerations = take_regenerations(log, &mut builds);
    let mut builds = in_order_of_dates(builds, first_repeat);
    let is_compacted = shuffled > 0 || !builds.is_sorted_by_key(|build| build.steps[0]);
    if is_compacted {
        merge_builds_of_copies(log, &mut builds, first_repeat);
    }
    for build in &mut builds {
        let first = build.steps[0];
        let repeats_nothing = build
            .steps
            .iter()
            .all(|&index| log.steps[index].repeats.is_none());
        let goes_on_rising = first > 0 && !divider.goes_back(first);
        build.is_inferred =
            is_compacted && first < first_repeat || goes_on_rising && repeats_nothing;
    }
    regenerations.into_iter().chain(builds).collect()
}

/// Takes out the steps that [may be restated](Step::may_be_restated). Ninja regenerates its manifest in a pass of its
/// own, so each is a build, of which the date is unknown.
fn take_regenerations(log: &Log, builds: &mut Vec<Build>) -> Vec<Build> {
    let mut regenerations = Vec::new();
    for build in builds.iter_mut() {
        let taken = build
            .steps
            .extract_if(.., |index| log.steps[*index].may_be_restated);
        regenerations.extend(taken.map(|index| Build::new(None, vec![index])));
    }
    builds.retain(|build| !build.steps.is_empty());
    regenerations
}

/// Where the clock gives fractions, an mtime of a whole second was copied from a package or an archive. So it dates no
/// build, and in a compacted log its step goes with the largest one.
fn merge_builds_of_copies(log: &Log, builds: &mut Vec<Build>, first_repeat: usize) {
    let is_of_copies = |build: &Build| {
        let mut mtimes_ns = build
            .steps
            .iter()
            .filter_map(|&index| log.steps[index].mtime_ns);
        build.origin.is_some()
            && build.steps[0] < first_repeat
            && mtimes_ns.all(|mtime_ns| mtime_ns % SECOND_NS == 0)
    };
    let is_dated_by_clock = |build: &Build| {
        build.origin.is_some() && build.steps[0] < first_repeat && !is_of_copies(build)
    };
    if !builds.iter().any(is_dated_by_clock) {
        return;
    }
    let copies = builds.extract_if(.., |build| is_of_copies(build));
    let copies: Vec<_> = copies.flat_map(|build| build.steps).collect();
    let candidates = builds.iter_mut().filter(|build| is_dated_by_clock(build));
    if let Some(largest) = candidates.max_by_key(|build| build.steps.len()) {
        largest.steps.extend(copies);
    }
}

/// A build that is known to be appended, or has no date, stays after those that are before it in the log.
fn in_order_of_dates(builds: Vec<Build>, first_repeat: usize) -> Vec<Build> {
    let mut latest = None;
    let mut dated = Vec::new();
    for build in builds {
        latest = latest.max(build.origin);
        let is_placed_by_date = build.origin.is_some() && build.steps[0] < first_repeat;
        let date = if is_placed_by_date {
            build.origin
        } else {
            latest
        };
        dated.push((date, build));
    }
    dated.order_by_key(|(date, build)| (*date, build.steps[0]));
    dated.into_iter().map(|(_, build)| build).collect()
}

struct Divider<'a> {
    log: &'a Log,
    steps: &'a [Step],
    origins: Vec<Option<Origin>>,
}

impl Divider<'_> {
    /// How many steps at the start of the log are out of order. The last of them is the last step whose origin was
    /// seen before the ends went back, or among the steps that are out of order. Only the first `limit` are looked at.
    fn count_shuffled(&self, limit: usize) -> usize {
        let mut first_with_origin = FxHashMap::default();
        let mut run_start = 0;
        let mut ends_in_run_ns = BTreeSet::new();
        let mut shuffled = 0;
        for index in 0..limit {
            if index > 0 && self.goes_back(index) {
                run_start = index;
                ends_in_run_ns.clear();
            }
            let step = &self.steps[index];
            // A step that waited for one of its run is in its place, whatever its mtime.
            if index > 0
                && self.predates_the_step_before(index)
                && !follows(step.start_ns, &ends_in_run_ns)
            {
                shuffled = index + 1;
            }
            ends_in_run_ns.insert(step.end_ns);
            if let Some(origin) = self.origins[index]
                && *first_with_origin.entry(origin).or_insert(index) < run_start.max(shuffled)
            {
                shuffled = index + 1;
            }
        }
        if shuffled == 0 {
            return 0;
        }
        // Steps without an mtime may follow. Those that began when an earlier one ended are not the start of a build.
        let ends_ns = self.steps[..limit].iter().map(|step| step.end_ns).collect();
        let is_leftover = |&index: &usize| {
            self.origins[index].is_none() && follows(self.steps[index].start_ns, &ends_ns)
        };
        shuffled + (shuffled..limit).take_while(is_leftover).count()
    }

    fn goes_back(&self, index: usize) -> bool {
        self.steps[index].end_ns < self.steps[index - 1].end_ns
    }

    /// Where mtimes are when steps began, none is too old. So one from before the last step's build is out of order.
    fn predates_the_step_before(&self, index: usize) -> bool {
        let before = &self.steps[index - 1];
        let (Some(before_ns), Some(mtime_ns)) = (before.mtime_ns, self.steps[index].mtime_ns)
        else {
            return false;
        };
        self.log.has_start_mtimes
            && self.origins[index] != self.origins[index - 1]
            && mtime_ns + TICK_NS < before_ns - before.end_ns
    }

    /// The builds of the first `count` steps, whose order says nothing.
    fn by_origin(&self, count: usize) -> Vec<Build> {
        let mut steps_of = BTreeMap::<Option<Origin>, Vec<usize>>::new();
        let mut origin_by_end = BTreeMap::new();
        let mut undated = Vec::new();
        for index in 0..count {
            match self.origins[index] {
                None => undated.push(index),
                origin => {
                    steps_of.entry(origin).or_default().push(index);
                    let known = origin_by_end.entry(self.steps[index].end_ns).or_default();
                    *known = origin.max(*known);
                }
            }
        }
        // A step without an mtime goes with the step whose end let it start, or else with the largest build.
        let largest = steps_of.iter().max_by_key(|(_, steps)| steps.len());
        let largest = largest.and_then(|(&origin, _)| origin);
        for index in undated {
            let start_ns = self.steps[index].start_ns;
            let before = origin_by_end
                .range(start_ns - TICK_NS..=start_ns)
                .next_back();
            let origin = before.map_or(largest, |(_, &origin)| origin);
            steps_of.entry(origin).or_default().push(index);
        }
        let builds = steps_of
            .into_iter()
            .map(|(origin, steps)| Build::new(origin, steps));
        let mut builds: Vec<_> = builds.collect();
        // The build that comes last in the log may go on after these steps.
        builds.order_by_key(|build| build.steps.iter().copied().max());
        builds
    }

    /// Cuts the steps from `first` on into runs, in which the ends rise and no output is made twice.
    fn rising_runs(&self, first: usize) -> Vec<Range<usize>> {
        let mut runs = Vec::new();
        let mut end = self.steps.len();
        let mut last_repeated = None;
        for index in (first..end).rev() {
            last_repeated = last_repeated.max(self.steps[index].repeats);
            if index == first || self.goes_back(index) || last_repeated == Some(index - 1) {
                runs.push(index..end);
                end = index;
                last_repeated = None;
            }
        }
        runs.reverse();
        runs
    }

    /// Cuts a run where the mtimes show that a new build began.
    fn split(&self, run: Range<usize>) -> Vec<Range<usize>> {
        let mut parts = Vec::<Range<usize>>::new();
        let mut latest_origin = None;
        let mut ends_ns = BTreeSet::new();
        for block in self.blocks(run) {
            let steps = &self.steps[block.clone()];
            let origin = self.origins[block.start];
            let is_later = latest_origin.is_some() && origin > latest_origin;
            match parts.last_mut() {
                Some(part) if !is_later || goes_on(steps, &ends_ns) => part.end = block.end,
                _ => {
                    parts.push(block);
                    ends_ns.clear();
                }
            }
            latest_origin = latest_origin.max(origin);
            ends_ns.extend(steps.iter().map(|step| step.end_ns));
        }
        parts
    }

    /// Cuts a run into blocks that cannot be divided: two steps of one origin hold together all that lies between them.
    fn blocks(&self, run: Range<usize>) -> Vec<Range<usize>> {
        let mut last_with_origin = FxHashMap::default();
        for index in run.clone() {
            if let Some(origin) = self.origins[index] {
                last_with_origin.insert(origin, index);
            }
        }
        let mut blocks = Vec::<Range<usize>>::new();
        for index in run {
            let last = self.origins[index].map_or(index, |origin| last_with_origin[&origin]);
            match blocks.last_mut() {
                Some(block) if block.contains(&index) => block.end = block.end.max(last + 1),
                _ => blocks.push(index..last + 1),
            }
        }
        blocks
    }

    /// Adds steps to the last build if they have its origin and repeat nothing of it. Otherwise they are a new build.
    fn append(&self, part: Range<usize>, builds: &mut Vec<Build>) {
        let mut votes = BTreeMap::<Origin, usize>::new();
        for &origin in self.origins[part.clone()].iter().flatten() {
            *votes.entry(origin).or_default() += 1;
        }
        // Of equals, the later wins, since it is far more common for an mtime to be too old than too new.
        let winner = votes
            .into_iter()
            .min_by_key(|&(origin, votes)| Reverse((votes, origin)));
        let origin = winner.map(|(origin, _)| origin);

        let repeats = self.steps[part.clone()]
            .iter()
            .filter_map(|step| step.repeats)
            .max();
        // Whole seconds cannot tell short builds apart, so there the order of the lines has the last word.
        let may_join = origin.is_some()
            && !(self.log.has_whole_seconds && part.start > 0 && self.goes_back(part.start));
        match builds.last_mut() {
            Some(last) if may_join && last.origin == origin && repeats < Some(last.steps[0]) => {
                last.steps.extend(part);
            }
            _ => builds.push(Build::new(origin, part.collect())),
        }
    }
}

/// Whether these steps belong with earlier ones that had these ends, although their origin is later. It may be later
/// because the machine slept, or because the earlier steps have mtimes that are too old.
fn goes_on(steps: &[Step], earlier_ends_ns: &BTreeSet<i64>) -> bool {
    let own_ends_ns = steps.iter().map(|step| step.end_ns).collect();
    let first_start_ns = steps.iter().map(|step| step.start_ns).min();
    // Among many steps, one may begin near an earlier end by chance, so this asks for a closer match.
    let waited_for_earlier = |step: &Step| {
        let mut ends_ns = earlier_ends_ns.range(step.start_ns - HANDOVER_NS..=step.start_ns);
        ends_ns.next().is_some() && !follows(step.start_ns, &own_ends_ns)
    };
    first_start_ns.is_some_and(|start_ns| follows(start_ns, earlier_ends_ns))
        || steps.iter().any(waited_for_earlier)
}

/// Whether a step began just as another ended. All steps do, but for the first few of a build.
fn follows(start_ns: i64, ends_ns: &BTreeSet<i64>) -> bool {
    ends_ns
        .range(start_ns - TICK_NS..=start_ns)
        .next()
        .is_some()
}
