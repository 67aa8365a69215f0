//! The hot paths of a trace that has samples but no critical path: a profile, or a recording in which no command ends.

mod activity;
mod facts;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::activity::{Activities, Activity, Obstacle, obstacle_in};
pub use self::facts::{ProfileFacts, ProfileNote, Quantity, Spent};
use super::finding::{Facts, Finding, Findings, Kind, LEAST_SHARE, Note};
use super::hot::{FEW_SAMPLES, LEAST_SAMPLES, Sampled, Stacks};
use super::kernel::has_activity;
use crate::analysis::Query;
use crate::analysis::stacks::Measure;
use crate::model::{Catalog, Flags, ProcessId, StackId, TaskId, Track, TrackKind};
use crate::sorting::Sorting;
use crate::table::Unit;
use crate::time::Span;
use crate::{Error, Result};

/// The samples that one track has of one stack.
struct Sum {
    task: Option<TaskId>,
    stack: StackId,
    activity: Activity,
    sampled: Sampled,
    /// The time that they stand for, if that is known.
    time_ns: Option<f64>,
    /// From the first of them to the last, if they have times.
    span: Option<Span>,
}

#[derive(Default)]
struct HotPaths {
    findings: Vec<Finding>,
    notes: Vec<Note>,
}

impl Findings {
    /// Ranks the hot paths among the findings so far. They go by share, since they may have no cost in time.
    pub(super) async fn add_hot_paths(&mut self, query: &Query) -> Result<()> {
        let paths = find(query).await?;
        let mut ranked = std::mem::take(&mut self.ranked);
        ranked.extend(paths.findings);
        ranked.order_by(|left, right| self.share_of(right).total_cmp(&self.share_of(left)));
        self.ranked = ranked;
        self.notes.extend(paths.notes);
        Ok(())
    }
}

async fn find(query: &Query) -> Result<HotPaths> {
    let catalog = query.catalog();
    let Some(measure) = measure_of(catalog) else {
        return Ok(HotPaths::default());
    };
    let quantity = Quantity::of(&measure, catalog);
    let mut by_process = sums_by_process(query, &measure, &quantity).await?;
    let weight_in = |activity| {
        let sums = by_process.values().flatten();
        weight_of(sums.filter(|sum| sum.activity == activity))
    };
    let idle = weight_in(Activity::Idle);
    let in_engine = weight_in(Activity::Engine);
    for sums in by_process.values_mut() {
        sums.retain(|sum| sum.activity != Activity::Idle);
    }
    let all = || by_process.values().flatten();
    let busy = weight_of(all());
    let samples = all().fold(0, |samples, sum| {
        sum.sampled.samples.saturating_add(samples)
    });

    // Beside stalls, whose shares are of the wall time, a process must be busy for its functions to matter.
    let mut whole = busy;
    if has_activity(catalog) && measure.unit_in(catalog) == Unit::Duration {
        let wall_ns = query.time_in_trace().map_or(0, Span::duration_ns);
        whole = whole.max(wall_ns as f64);
    }

    let mut paths = HotPaths::default();
    let is_enough = !(1..LEAST_SAMPLES).contains(&samples);
    for (name, sums) in &by_process {
        let weight = weight_of(sums.iter());
        if is_enough && weight > 0.0 && weight >= LEAST_SHARE * whole {
            let process = Process {
                query,
                quantity: &quantity,
                name: name.clone().filter(|_| by_process.len() > 1),
                sums,
                whole,
            };
            paths.findings.extend(process.findings()?);
            query.pause(sums.len() as u64).await;
        }
    }

    if !has_activity(catalog) && !by_process.is_empty() {
        let is_too_few = paths.findings.is_empty() && are_few(all());
        let percent = |part: f64, whole: f64| (part * 100.0 / whole).round() as i64;
        let mut note = |is_so: bool, note| paths.notes.extend(is_so.then_some(Note::Profile(note)));
        note(is_too_few, ProfileNote::TooFewSamples);
        let idle_percent = percent(idle, idle + busy);
        note(
            idle_percent > 0,
            ProfileNote::Idle {
                percent: idle_percent,
            },
        );
        note(
            in_engine > LEAST_SHARE * busy,
            ProfileNote::InEngine {
                percent: percent(in_engine, busy),
            },
        );
        note(true, ProfileNote::OnlySamples);
        note(quantity == Quantity::Time, ProfileNote::MayBeWaiting);
    }
    Ok(paths)
}

/// Samples of CPU time are preferred. A trace of the scheduler may have others, which say nothing of time.
fn measure_of(catalog: &Catalog) -> Option<Measure> {
    let mut measures = Measure::all_in(catalog);
    measures.retain(|measure| matches!(measure, Measure::Samples(_)));
    let of_cpu = measures.iter().find(|measure| measure.follows_cpu_time());
    of_cpu
        .or(measures.first().filter(|_| !has_activity(catalog)))
        .cloned()
}

/// Processes of one name are taken together, as the many compilers of a build are.
async fn sums_by_process(
    query: &Query,
    measure: &Measure,
    quantity: &Quantity,
) -> Result<BTreeMap<Option<String>, Vec<Sum>>> {
    let catalog = query.catalog();
    let mut tracks: Vec<_> = query.tracks(TrackKind::Samples).collect();
    tracks.retain(|(_, track)| matches!(measure, Measure::Samples(event) if *event == track.name));
    if let Some(tid) = super::TASK.value(&query.settings) {
        tracks.retain(|(_, track)| {
            catalog
                .tid_of(track.owner)
                .is_some_and(|own| own.to_string() == tid)
        });
        if tracks.is_empty() {
            return Err(Error::Unanswerable(format!(
                "this trace has no samples of thread {tid}"
            )));
        }
    }
    // A period of a million must not stand against a count of 1.
    let is_mixed = tracks.iter().any(|(_, track)| track.is_weighted)
        && tracks
            .iter()
            .any(|(_, track)| !track.is_weighted && track.unit == Unit::Count);
    let is_time = measure.unit_in(catalog) == Unit::Duration && !is_mixed;

    let names = process_names(catalog);
    let mut activities = Activities::new(&query.trace, quantity);
    let mut by_process = BTreeMap::<_, Vec<Sum>>::new();
    for (id, track) in tracks {
        let mut by_stack = FxHashMap::<StackId, (Sampled, Span)>::default();
        let scan = query.scan(id, |row, _| {
            // A sample that lasts, and only touches the end of the range, is not in it.
            if !(row.has(Flags::CLIPPED) && row.dur_ns == 0) {
                let sample = row.as_sample();
                let (sampled, span) = by_stack
                    .entry(sample.stack())
                    .or_insert((Sampled::default(), row.span()));
                sampled.add(Sampled::of(sample));
                *span = span.union(row.span());
            }
        });
        scan.await?;

        let ns_per_weight = if is_time {
            Some(1.0)
        } else {
            interval_ns(catalog, track)
        };
        let task = track.owner.task();
        let name = catalog
            .process_of(track.owner)
            .and_then(|process| names.get(&process))
            .map(|&name| name.to_owned());
        let sums = by_process.entry(name).or_default();
        for (stack, (mut sampled, span)) in by_stack {
            if is_mixed {
                sampled.weight = sampled.samples as f64;
            }
            sums.push(Sum {
                task,
                stack,
                activity: activities.of(stack)?,
                sampled,
                time_ns: ns_per_weight.map(|ns| ns * sampled.weight),
                span: Some(span).filter(|_| catalog.is_timed(track)),
            });
        }
    }
    by_process.retain(|_, sums| !sums.is_empty());
    Ok(by_process)
}

/// A process without a name goes by that of its main thread, or else of its first.
fn process_names(catalog: &Catalog) -> FxHashMap<ProcessId, &str> {
    let mut names = FxHashMap::default();
    for task in &catalog.tasks {
        if let Some(id) = task.process
            && let Some(process) = catalog.process(id)
            && let Some(name) = process.name.as_deref().or(task.name.as_deref())
            && (task.tid == process.pid || !names.contains_key(&id))
        {
            names.insert(id, name);
        }
    }
    names
}

/// True if there are few samples, or if a few of them have nearly all the weight, as the first of `perf record -F` may.
/// This goes by Kish's effective sample size.
fn are_few<'s>(sums: impl Iterator<Item = &'s Sum>) -> bool {
    let mut weight = 0.0;
    let mut squares = 0.0;
    for sum in sums.filter(|sum| sum.sampled.samples > 0) {
        weight += sum.sampled.weight;
        squares += sum.sampled.weight.powi(2) / sum.sampled.samples as f64;
    }
    weight * weight < FEW_SAMPLES as f64 * squares
}

/// V8 samples a thread from the start of a profile to its end, whatever it does, so each sample stands for the mean interval.
/// Other profilers leave gaps while a thread waits.
fn interval_ns(catalog: &Catalog, track: &Track) -> Option<f64> {
    let is_of_v8 = catalog.sources.get(track.source as usize)?.format == "cpuprofile";
    let duration_ns = track.span()?.duration_ns();
    let is_regular = is_of_v8 && !track.is_weighted && duration_ns > 0 && track.count > 1;
    is_regular.then(|| duration_ns as f64 / (track.count - 1) as f64)
}

fn weight_of<'s>(sums: impl Iterator<Item = &'s Sum>) -> f64 {
    sums.map(|sum| sum.sampled.weight).sum()
}

/// The processes of one name.
struct Process<'p> {
    query: &'p Query,
    quantity: &'p Quantity,
    name: Option<String>,
    sums: &'p [Sum],
    /// The weight that shares are of.
    whole: f64,
}

impl Process<'_> {
    fn findings(&self) -> Result<Vec<Finding>> {
        let trace = &self.query.trace;
        let doing = |activity| self.sums.iter().filter(move |sum| sum.activity == activity);
        let mut stacks = Stacks::default();
        for sum in doing(Activity::Work) {
            stacks.add_sum(sum.stack, sum.sampled);
        }

        let mut findings = Vec::new();
        let mut unexplained: Vec<_> = doing(Activity::Work).collect();
        for explained in stacks.explain_within(trace, self.whole, LEAST_SHARE)? {
            let stacks = FxHashSet::from_iter(explained.stacks);
            let (sums, rest): (Vec<_>, _) = unexplained
                .into_iter()
                .partition(|sum| stacks.contains(&sum.stack));
            unexplained = rest;
            findings.extend(self.finding(Spent::InFunction(explained.function.into()), &sums));
        }

        let mut by_obstacle = BTreeMap::<_, Vec<&Sum>>::new();
        for &sum in &unexplained {
            if let Some(obstacle) = obstacle_in(trace, sum.stack)? {
                by_obstacle.entry(obstacle).or_default().push(sum);
            }
        }
        for (obstacle, sums) in by_obstacle {
            let spent = match obstacle {
                Obstacle::Interpreter => Spent::InInterpreter,
                Obstacle::Unnamed(module) => Spent::InUnnamedCode {
                    module: Some(module)
                        .filter(|module| !matches!(module.as_str(), "" | "[unknown]")),
                },
            };
            findings.extend(self.finding(spent, &sums));
        }
        if findings.is_empty() && !are_few(self.sums.iter()) {
            findings.extend(self.finding(Spent::Widely, &unexplained));
        }
        findings.extend(self.finding(
            Spent::InCollector,
            &Vec::from_iter(doing(Activity::Collecting)),
        ));
        Ok(findings)
    }

    /// `None` if the samples weigh too little.
    fn finding(&self, spent: Spent, sums: &[&Sum]) -> Option<Finding> {
        let weight = weight_of(sums.iter().copied());
        if weight < LEAST_SHARE * self.whole {
            return None;
        }
        let mut by_task = BTreeMap::<_, f64>::new();
        for sum in sums {
            *by_task.entry(sum.task).or_default() += sum.sampled.weight;
        }
        let (task, _) = by_task
            .into_iter()
            .max_by(|left, right| left.1.total_cmp(&right.1))?;
        let time_ns: Option<f64> = sums.iter().map(|sum| sum.time_ns).sum();
        let cost_ns = time_ns.map(|ns| ns.round() as i64);
        let span = sums.iter().filter_map(|sum| sum.span).reduce(Span::union);

        let function = match &spent {
            Spent::InFunction(function) => Some(function),
            _ => None,
        };
        let is_asleep = *self.quantity == Quantity::Time
            && function.is_some_and(|function| is_sleep(&function.name));
        let kind = match spent {
            Spent::InCollector => Kind::Gc,
            _ if is_asleep => Kind::Sleep,
            _ => self.quantity.kind(),
        };
        Some(Finding {
            kind,
            cost_ns: cost_ns.unwrap_or(0),
            task,
            function: function.and_then(|function| function.own_function()),
            object: None,
            evidence: span.unwrap_or(Span::new(0, 0)),
            facts: Facts::Profile(ProfileFacts {
                spent,
                quantity: self.quantity.clone(),
                process: self.name.clone(),
                weight,
                share: weight / self.whole,
                cost_ns,
                is_timed: span.is_some(),
            }),
        })
    }
}

fn is_sleep(function: &str) -> bool {
    let name = function.rsplit(['.', ':', '_']).next().unwrap_or(function);
    matches!(name, "sleep" | "Sleep" | "usleep" | "nanosleep")
}

impl Finding {
    fn of_profile(&self) -> Option<&ProfileFacts> {
        match &self.facts {
            Facts::Profile(facts) => Some(facts),
            _ => None,
        }
    }

    /// The cost, unless the finding is of a profile whose weights are not times.
    pub fn known_cost_ns(&self) -> Option<i64> {
        self.of_profile()
            .map_or(Some(self.cost_ns), |facts| facts.cost_ns)
    }

    /// The time to look at, unless the finding is of a profile without times.
    pub fn known_evidence(&self) -> Option<Span> {
        let is_timed = self.of_profile().is_none_or(|facts| facts.is_timed);
        is_timed.then_some(self.evidence)
    }

    /// Its share of a profile's weight.
    pub(super) fn share_of_profile(&self) -> Option<f64> {
        self.of_profile().map(|facts| facts.share)
    }
}
