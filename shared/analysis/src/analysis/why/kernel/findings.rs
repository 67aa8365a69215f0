//! Sums the parts of a path that the kernel's events explain, by kind and by the name of the task where the cause lies.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::facts::KernelFacts;
use super::group::{Group, Share};
use super::history::History;
use super::parallelism::SerialTime;
use crate::Result;
use crate::analysis::Query;
use crate::analysis::why::finding::{Facts, Finding, Kind, LEAST_COST_NS, Note};
use crate::analysis::why::segment::Segment;
use crate::model::system_calls::CallClass;
use crate::model::{
    Catalog, LaneId, Number, Owner, RowId, STOLEN_COUNTER, THROTTLED_COUNTER, TaskId, Trace,
    TrackKind,
};
use crate::time::Span;

/// A process that runs for less than this costs mostly its own start and end.
const SHORT_LIVED_NS: i64 = 4_000_000;
/// This many short-lived processes are a fork storm.
const STORM_PROCESSES: usize = 30;
/// The kernel counts stolen time in hundredths of a second.
const LEAST_STOLEN_NS: i64 = 50_000_000;

/// Where a [`Share`] is kept.
#[derive(Clone, Copy)]
struct Place {
    group: u32,
    share: u32,
}

pub struct Sums<'q> {
    catalog: &'q Catalog,
    span: Span,
    serial: SerialTime,
    /// For each task, whether it is part of a fork storm.
    is_in_storm: Vec<bool>,
    has_storm: bool,
    /// For each task, its waits whose cause is unknown.
    unknown_ns: Vec<i64>,
    runqueue_ns: i64,
    groups: Vec<Group>,
    /// Indexes into `groups`, by kind and, where it matters, by the name of the tasks.
    by_name: BTreeMap<(Kind, Option<&'q str>), u32>,
    places: FxHashMap<(Kind, TaskId), Place>,
}

impl<'q> Sums<'q> {
    pub async fn new(query: &'q Query, span: Span) -> Result<Self> {
        let catalog = query.catalog();
        let is_in_storm = fork_storm(query);
        Ok(Self {
            catalog,
            span,
            serial: SerialTime::find(query, span).await?,
            has_storm: is_in_storm.contains(&true),
            is_in_storm,
            unknown_ns: vec![0; catalog.tasks.len()],
            runqueue_ns: 0,
            groups: Vec::new(),
            by_name: BTreeMap::new(),
            places: FxHashMap::default(),
        })
    }

    /// The time that the path has spent waiting for a CPU.
    pub fn runqueue_ns(&self) -> i64 {
        self.runqueue_ns
    }

    #[inline]
    pub fn add(&mut self, segment: &Segment) {
        let cost_ns = segment.span.duration_ns();
        match Kind::of(segment.cause) {
            None => self.unknown_ns[segment.task.0 as usize] += cost_ns,
            Some(Kind::Cpu) => self.add_run(segment),
            Some(kind) => {
                if kind == Kind::Runqueue {
                    self.runqueue_ns += cost_ns;
                }
                self.charge(kind, segment, cost_ns);
            }
        }
    }

    #[inline]
    fn add_run(&mut self, segment: &Segment) {
        let cost_ns = segment.span.duration_ns();
        let class = segment.call().map(|call| call.class);
        let is_forking = matches!(class, Some(CallClass::Fork | CallClass::Wait));
        if self.has_storm && (is_forking || self.is_in_storm[segment.task.0 as usize]) {
            self.charge(Kind::Child, segment, cost_ns);
        } else if class.is_some() {
            self.charge(Kind::Syscalls, segment, cost_ns);
        } else {
            let serial_ns = self.serial.within(segment.span);
            self.charge(Kind::Cpu, segment, cost_ns - serial_ns);
            self.charge(Kind::Serial, segment, serial_ns);
        }
    }

    #[inline]
    fn charge(&mut self, kind: Kind, segment: &Segment, cost_ns: i64) {
        if cost_ns <= 0 {
            return;
        }
        let place = match self.places.get(&(kind, segment.task)) {
            Some(&place) => place,
            None => self.add_share(kind, segment),
        };
        self.groups[place.group as usize].add(place.share as usize, segment, cost_ns);
    }

    fn add_share(&mut self, kind: Kind, segment: &Segment) -> Place {
        // A crowded machine, a fork storm and a lock are each one problem, whichever tasks they touch.
        let name = match kind {
            Kind::Runqueue | Kind::Child | Kind::Lock => None,
            _ => {
                let task = self.catalog.task(segment.task);
                task.and_then(|task| task.name.as_deref()).map(pool_name)
            }
        };
        let group = *self.by_name.entry((kind, name)).or_insert_with(|| {
            self.groups.push(Group::with_room_for_one());
            self.groups.len() as u32 - 1
        });
        let shares = &mut self.groups[group as usize].shares;
        let share = shares.len() as u32;
        shares.push(Share::beginning_with(segment));
        let place = Place { group, share };
        self.places.insert((kind, segment.task), place);
        place
    }

    /// Notes on the time, above `least_ns`, that no finding explains or that findings get wrong.
    pub fn notes(&self, trace: &Trace, least_ns: i64) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        let total_ns = self.unknown_ns.iter().sum();
        let by_task = (0..).map(TaskId).zip(&self.unknown_ns);
        if total_ns > least_ns.max(LEAST_COST_NS)
            && let Some((task, &task_ns)) = by_task.max_by_key(|&(_, ns)| ns)
        {
            notes.push(Note::UnknownWaits {
                total_ns,
                task,
                task_ns,
            });
        }
        let total_ns = growth_of(trace, STOLEN_COUNTER, self.span)?;
        if total_ns > least_ns.max(LEAST_STOLEN_NS) {
            notes.push(Note::Stolen { total_ns });
        }
        Ok(notes)
    }

    /// The sums that cost at least `least_ns`.
    pub fn into_findings(mut self, history: &mut History, least_ns: i64) -> Result<Vec<Finding>> {
        self.places = FxHashMap::default();
        let mut findings = Vec::new();
        for ((kind, _), index) in std::mem::take(&mut self.by_name) {
            let mut group = std::mem::take(&mut self.groups[index as usize]);
            group.put_largest_first();
            let task = Some(group.shares[0].task);
            let evidence = group.shares[0].tally.evidence();
            let mut cost_ns = group.cost_ns();

            // A task that its CPU quota holds back looks as if it waited for a CPU. The cgroup's own count tells the
            // two apart.
            if kind == Kind::Runqueue {
                let trace = &history.query.trace;
                let held_ns = growth_of(trace, THROTTLED_COUNTER, self.span)?.min(cost_ns);
                if held_ns > least_ns {
                    cost_ns -= held_ns;
                    findings.push(Finding {
                        kind: Kind::Throttled,
                        cost_ns: held_ns,
                        task,
                        evidence,
                        function: None,
                        object: None,
                        facts: Facts::Kernel(KernelFacts::Throttled),
                    });
                }
            }

            if cost_ns < least_ns {
                continue;
            }
            if kind == Kind::Child
                && let Some(storm) = self.storm_in(&group)
            {
                findings.push(storm);
                continue;
            }
            findings.push(Finding {
                kind,
                cost_ns,
                task,
                evidence,
                function: None,
                object: None,
                facts: Facts::Kernel(group.facts(history, kind, cost_ns)?),
            });
        }
        Ok(findings)
    }

    /// A fork storm is charged to the task that started it.
    fn storm_in(&self, group: &Group) -> Option<Finding> {
        let tasks = group.shares.iter().map(|share| share.task);
        let mut stormy = tasks.filter(|task| self.is_in_storm[task.0 as usize]);
        let processes = stormy.clone().count();
        let starter = stormy.find_map(|task| self.catalog.task(task)?.parent)?;
        let hulls = group.shares.iter().map(|share| share.tally.hull);
        Some(Finding {
            kind: Kind::Child,
            cost_ns: group.cost_ns(),
            task: Some(starter),
            evidence: hulls.reduce(Span::union)?,
            function: None,
            object: None,
            facts: Facts::Kernel(KernelFacts::ForkStorm { processes }),
        })
    }
}

/// For each task, whether it is one of many processes that barely ran.
/// Only those that lived within the query's range count, since an exported range does not tell how long others ran.
fn fork_storm(query: &Query) -> Vec<bool> {
    let catalog = query.catalog();
    let range = query.time_in_trace().unwrap_or(Span::ALL);
    let is_inside = |ts_ns| (range.start_ns..=range.end_ns).contains(&ts_ns);
    let mut is_short_lived = vec![false; catalog.tasks.len()];
    for (_, states) in catalog.tracks_of_kind(TrackKind::States) {
        if states.busy_ns < SHORT_LIVED_NS
            && let Some(id) = states.owner.task()
            && let Some(task) = catalog.task(id)
        {
            let is_process = catalog.pid_of(Owner::Task(id)) == task.tid;
            is_short_lived[id.0 as usize] = is_process
                && task.parent.is_some()
                && task.start_ns.is_none_or(is_inside)
                && task.end_ns.is_some_and(is_inside);
        }
    }
    if is_short_lived.iter().filter(|&&is| is).count() < STORM_PROCESSES {
        is_short_lived.fill(false);
    }
    is_short_lived
}

/// The threads of a pool, such as `worker 1` and `worker 2`, go by one name. `cc1` keeps its digit.
fn pool_name(name: &str) -> &str {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    if stem.ends_with([' ', '-', '_', '#']) {
        stem
    } else {
        name
    }
}

/// How much a counter that holds a running total grew during `span`.
fn growth_of(trace: &Trace, counter: &str, span: Span) -> Result<i64> {
    let mut counters = trace.catalog().tracks_of_kind(TrackKind::Counter);
    let Some((track, _)) = counters.find(|(_, track)| track.name == counter) else {
        return Ok(0);
    };
    let lane = LaneId { track, index: 0 };
    // What the counter had reached before an exported range is unknown, so growth counts from its first value there.
    let first = if trace.catalog().is_cut_before(i64::MIN) {
        trace.row(RowId { lane, ordinal: 0 })?
    } else {
        None
    };
    let total_at = |ts_ns| -> Result<i64> {
        let found = trace.row_at_or_before(lane, ts_ns)?.map(|(_, row)| row);
        Ok(match found.or(first).map(|row| row.as_counter().number()) {
            Some(Number::Int(total)) => total,
            Some(Number::Float(total)) => total as i64,
            None => 0,
        })
    };
    Ok(total_at(span.end_ns)?.saturating_sub(total_at(span.start_ns)?))
}
