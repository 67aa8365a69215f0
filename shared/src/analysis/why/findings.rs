//! Sums the critical path by cause and by the name of the task where the cause lies.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::history::{CallClass, Cause, History};
use super::parallelism::SerialTime;
use super::path::{self, Segment, Start};
use super::{Finding, Kind, LEAST_COST_NS, LEAST_SHARE, sentences};
use crate::Result;
use crate::model::{
    Catalog, Flags, LaneId, Owner, RowId, STOLEN_COUNTER, StringId, THROTTLED_COUNTER, TaskId, Trace, TrackKind,
};
use crate::sorting::Sorting;
use crate::time::{Span, format_duration};

/// A process that runs for less than this costs mostly its own start and end.
const SHORT_LIVED_NS: i64 = 4_000_000;
const STORM_PROCESSES: usize = 30;
/// The kernel counts stolen time in hundredths of a second.
const LEAST_STOLEN_NS: i64 = 50_000_000;

/// What may become one finding: the shares of one kind, of the tasks of one name.
#[derive(Default)]
pub struct Group {
    pub shares: Vec<Share>,
    pub calls: FxHashMap<StringId, CallTotals>,
}

/// The time that one task spent on the path for one kind of reason. A path may lead through every task of a trace, so
/// this is kept small.
pub struct Share {
    pub task: TaskId,
    pub cost_ns: i64,
    /// Of its longest segment.
    pub longest: Span,
    /// The call that the longest segment was in, and its name.
    pub longest_call: Option<(RowId, StringId)>,
    pub hull: Span,
    last_call: Option<RowId>,
}

#[derive(Default, Clone, Copy)]
pub struct CallTotals {
    pub cost_ns: i64,
    pub calls: i64,
    pub errors: i64,
    /// The sum of the results: bytes, for a call that moves them.
    pub results: i64,
}

impl Share {
    fn beginning_with(segment: Segment) -> Self {
        let Segment { task, span, call, .. } = segment;
        let longest_call = call.map(|call| (call.id, call.row.name_id()));
        Self { task, cost_ns: 0, longest: span, longest_call, hull: span, last_call: None }
    }

    #[inline]
    fn add(&mut self, segment: Segment, cost_ns: i64, calls: &mut FxHashMap<StringId, CallTotals>) {
        self.cost_ns += cost_ns;
        self.hull = self.hull.union(segment.span);
        if segment.span.duration_ns() > self.longest.duration_ns() {
            self.longest = segment.span;
            self.longest_call = segment.call.map(|call| (call.id, call.row.name_id()));
        }
        let Some(call) = segment.call else { return };
        let totals = calls.entry(call.row.name_id()).or_default();
        totals.cost_ns += cost_ns;
        if self.last_call.replace(call.id) != Some(call.id) {
            totals.calls += 1;
            totals.errors += i64::from(call.row.has(Flags::ERROR));
            totals.results = totals.results.saturating_add(call.row.value.max(0));
        }
    }

    /// All of it, unless it is sparse and one instance is much of it.
    fn evidence(&self) -> Span {
        let is_one_stall = self.cost_ns < self.hull.duration_ns() / 2 && self.longest.duration_ns() >= self.cost_ns / 4;
        if is_one_stall { self.longest } else { self.hull }
    }
}

/// Sorts the segments of a path into groups.
struct Groups<'a> {
    catalog: &'a Catalog,
    all: Vec<Group>,
    /// Indexes of `all`, by kind and by the tasks' name where that matters.
    by_name: BTreeMap<(Kind, Option<&'a str>), u32>,
    /// The index of each share's group, and its index there.
    places: FxHashMap<(Kind, TaskId), (u32, u32)>,
}

impl Groups<'_> {
    #[inline]
    fn add(&mut self, kind: Kind, segment: Segment, cost_ns: i64) {
        let (group, share) = match self.places.get(&(kind, segment.task)) {
            Some(&place) => place,
            None => self.add_share(kind, segment),
        };
        let Group { shares, calls } = &mut self.all[group as usize];
        shares[share as usize].add(segment, cost_ns, calls);
    }

    fn add_share(&mut self, kind: Kind, segment: Segment) -> (u32, u32) {
        let name = self.catalog.task(segment.task).and_then(|task| task.name.as_deref()).map(without_number);
        let name = name.filter(|_| !matches!(kind, Kind::Runqueue | Kind::Child | Kind::Lock));
        let group = *self.by_name.entry((kind, name)).or_insert_with(|| {
            self.all.push(Group { shares: Vec::with_capacity(1), ..Group::default() });
            self.all.len() as u32 - 1
        });
        let shares = &mut self.all[group as usize].shares;
        let place = (group, shares.len() as u32);
        shares.push(Share::beginning_with(segment));
        self.places.insert((kind, segment.task), place);
        place
    }
}

pub async fn on_path(history: &mut History<'_>, start: Start, notes: &mut Vec<String>) -> Result<Vec<Finding>> {
    let catalog = history.query.catalog();
    let (serial, is_in_storm) = (SerialTime::find(history.query, start.span).await?, fork_storm(catalog));
    let has_storm = is_in_storm.contains(&true);
    let mut groups = Groups { catalog, all: Vec::new(), by_name: BTreeMap::new(), places: FxHashMap::default() };
    let mut unknown_ns = vec![0; catalog.tasks.len()];
    let mut crowded_ns = 0;
    let walk = path::walk(history, start, |segment| {
        let Segment { task, span, .. } = segment;
        let is_forking =
            has_storm && segment.call.is_some_and(|call| matches!(call.class, CallClass::Fork | CallClass::Wait));
        let kind = match segment.cause {
            Cause::Unknown => return unknown_ns[task.0 as usize] += span.duration_ns(),
            Cause::Running if is_forking || is_in_storm[task.0 as usize] => Kind::Child,
            Cause::Running if segment.call.is_some() => Kind::Syscalls,
            Cause::Running => Kind::Cpu,
            cause => kind_of(cause),
        };
        let serial_ns = if kind == Kind::Cpu { serial.within(span) } else { 0 };
        for (kind, cost_ns) in [(kind, span.duration_ns() - serial_ns), (Kind::Serial, serial_ns)] {
            if cost_ns > 0 {
                groups.add(kind, segment, cost_ns);
                crowded_ns += if kind == Kind::Runqueue { cost_ns } else { 0 };
            }
        }
    });
    walk.await?;
    // A crowded machine must not hide what the program itself spent its time on.
    let least_ns = (LEAST_SHARE * (start.span.duration_ns() - crowded_ns) as f64) as i64;
    if unknown_ns.iter().sum::<i64>() > least_ns.max(LEAST_COST_NS) {
        let longest = catalog.tasks.iter().zip(&unknown_ns).max_by_key(|(_, ns)| **ns);
        let named =
            longest.and_then(|(task, &ns)| Some(format!(" ({} in {})", format_duration(ns), task.name.as_ref()?)));
        let (total, named) = (format_duration(unknown_ns.iter().sum()), named.unwrap_or_default());
        notes.push(format!("{total} of the path is waiting whose cause the trace does not show{named}."));
    }

    let stolen_ns = withheld_ns(&history.query.trace, STOLEN_COUNTER, start.span)?;
    if stolen_ns > least_ns.max(LEAST_STOLEN_NS) {
        let stolen = format_duration(stolen_ns);
        notes.push(format!("A hypervisor took {stolen} from this machine's CPUs meanwhile, which counts as running."));
    }

    let mut findings = Vec::new();
    drop(groups.places);
    for ((kind, _), index) in groups.by_name {
        let mut group = std::mem::take(&mut groups.all[index as usize]);
        group.shares.order_by_key(|share| (std::cmp::Reverse(share.cost_ns), share.task));
        let shares = &group.shares;
        let mut cost_ns: i64 = shares.iter().map(|share| share.cost_ns).sum();
        // A task that its quota holds back looks as if it waited for a CPU. The cgroup's own count tells them apart.
        let held_ns = if kind == Kind::Runqueue {
            withheld_ns(&history.query.trace, THROTTLED_COUNTER, start.span)?.min(cost_ns)
        } else {
            0
        };
        if held_ns > least_ns {
            let summary = format!("The cgroup's CPU quota held the command back for {}.", format_duration(held_ns));
            let (task, evidence) = (Some(shares[0].task), shares[0].evidence());
            findings.push(Finding { kind: Kind::Throttled, summary, cost_ns: held_ns, task, evidence });
            cost_ns -= held_ns;
        }
        if cost_ns >= least_ns {
            let stormy = shares.iter().filter(|share| kind == Kind::Child && is_in_storm[share.task.0 as usize]);
            let starter = stormy.clone().find_map(|share| catalog.task(share.task)?.parent);
            let (summary, evidence) = match starter {
                Some(starter) => {
                    let hull = shares.iter().fold(shares[0].hull, |hull, share| hull.union(share.hull));
                    (sentences::fork_storm(catalog, starter, stormy.count(), cost_ns), hull)
                }
                None => (sentences::summary(history, kind, &group, cost_ns)?, shares[0].evidence()),
            };
            findings.push(Finding { kind, summary, cost_ns, task: starter.or(Some(shares[0].task)), evidence });
        }
    }
    Ok(findings)
}

pub fn kind_of(cause: Cause) -> Kind {
    match cause {
        Cause::Running | Cause::Unknown => Kind::Cpu,
        Cause::Runnable => Kind::Runqueue,
        Cause::Disk => Kind::Io,
        Cause::PageFault => Kind::Memory,
        Cause::Lock => Kind::Lock,
        Cause::Ipc => Kind::Ipc,
        Cause::Child => Kind::Child,
        Cause::Timer => Kind::Sleep,
    }
}

/// By task: whether it is one of many processes that barely ran.
fn fork_storm(catalog: &Catalog) -> Vec<bool> {
    let mut is_short_lived = vec![false; catalog.tasks.len()];
    for (_, track) in catalog.tracks_of_kind(TrackKind::States).filter(|(_, track)| track.busy_ns < SHORT_LIVED_NS) {
        if let Some((id, task)) = track.owner.task().and_then(|id| Some((id, catalog.task(id)?))) {
            is_short_lived[id.0 as usize] =
                task.parent.is_some() && task.end_ns.is_some() && catalog.pid_of(Owner::Task(id)) == task.tid;
        }
    }
    if is_short_lived.iter().filter(|&&is| is).count() < STORM_PROCESSES {
        is_short_lived.fill(false);
    }
    is_short_lived
}

/// The threads of a pool, such as `worker 1` and `worker-2`, go by one name; `cc1` is not `cc`.
fn without_number(name: &str) -> &str {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    if stem.ends_with([' ', '-', '_', '#']) { stem } else { name }
}

/// How much a running total of the recorder's grew.
fn withheld_ns(trace: &Trace, counter: &str, span: Span) -> Result<i64> {
    let mut counters = trace.catalog().tracks_of_kind(TrackKind::Counter);
    let Some((track, _)) = counters.find(|(_, track)| track.name == counter) else { return Ok(0) };
    let total_at = |ts_ns| {
        trace.row_at_or_before(LaneId { track, index: 0 }, ts_ns).map(|found| found.map_or(0, |(_, row)| row.value))
    };
    Ok(total_at(span.end_ns)?.saturating_sub(total_at(span.start_ns)?))
}
