//! V8's CPU profile: a tree of call frames, and samples that name its nodes. Traces and
//! `.cpuprofile` files hold it.
//!
//! | Layout | The tree | Samples are timed by | `startTime` is in |
//! |---|---|---|---|
//! | current | `nodes`, linked by `children` or by `parent` | `timeDeltas` | microseconds |
//! | until 2016 | nested objects under `head` | `timestamps` | seconds |
//!
//! A profile in either layout may lack the times, or have no samples and only a total in each node.

mod chunks;
mod head;
mod intervals;
mod nodes;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::chunks::Chunks;
use self::intervals::Intervals;
use self::nodes::{Node, Nodes};
use super::json::nanos;
use crate::build::Builder;
use crate::model::{Owner, TaskId, TrackKind};
use crate::time::Span;
use crate::{Position, WarningKind};

const MICROSECOND: i64 = 1_000;
const SECOND: i64 = 1_000_000_000;

/// A whole profile, or one chunk of it.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Profile {
    nodes: Vec<Node>,
    head: Option<IgnoredAny>,
    start_time: Option<f64>,
    end_time: Option<f64>,
    samples: Option<Vec<Sample>>,
    /// The microseconds since the sample before. V8 takes samples on two threads, so a delta can be
    /// negative.
    time_deltas: Option<Vec<f64>>,
    /// In microseconds.
    timestamps: Option<Vec<f64>>,
    /// The inspector's reply is `{"result": {"profile": …}}`, and trace events have `cpuProfile`.
    #[serde(rename = "profile", alias = "result", alias = "cpuProfile")]
    wrapped: Option<Box<Profile>>,
}

/// The id of a sampled node. A heap profile has objects in its place, which only repeat the totals
/// in its nodes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a sample must be the id of a node")]
enum Sample {
    Node(i64),
    Allocation {},
}

impl Profile {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let mut profile: Self = serde_json::from_str(text)?;
        while let Some(inner) = profile.wrapped.take() {
            // A chunk has its deltas beside the profile, and not in it.
            let outer_deltas = profile.time_deltas.take();
            profile = *inner;
            profile.time_deltas = outer_deltas.or(profile.time_deltas);
        }
        if profile.head.is_some() {
            profile.nodes = head::nodes(text)?;
        }
        Ok(profile)
    }

    pub fn has_nodes(&self) -> bool {
        !self.nodes.is_empty()
    }

    /// The ids of the nodes that were sampled. It is empty if the profile has only totals.
    pub fn samples(&self) -> impl Iterator<Item = i64> {
        let samples = self.samples.iter().flatten();
        samples.filter_map(|sample| match *sample {
            Sample::Node(id) => Some(id),
            Sample::Allocation {} => None,
        })
    }

    pub fn has_only_totals(&self) -> bool {
        self.samples().next().is_none()
    }

    /// True if the samples have their own times.
    pub fn has_times(&self) -> bool {
        let has_any = |times: &Option<Vec<f64>>| times.as_ref().is_some_and(|all| !all.is_empty());
        has_any(&self.time_deltas) || has_any(&self.timestamps)
    }

    /// From `startTime` to `endTime`, or only the start if the end is missing.
    pub fn span(&self) -> Option<Span> {
        let unit_ns = if self.head.is_some() {
            SECOND
        } else {
            MICROSECOND
        };
        let start_ns = nanos(self.start_time?, unit_ns);
        let end_ns = self.end_time.map_or(start_ns, |end| nanos(end, unit_ns));
        Some(Span::new(start_ns, end_ns.max(start_ns)))
    }

    /// Reports a whole profile. `start_ns` serves if it has no start of its own. `event` names the
    /// track of its samples.
    pub fn report(mut self, task: TaskId, event: &str, start_ns: i64, trace: &mut Builder) {
        let span = self.span().unwrap_or(Span::new(start_ns, start_ns));
        let mut nodes = Nodes::default();
        if self.has_only_totals() {
            nodes.report_totals(self.nodes, task, event, span.start_ns, trace);
            return;
        }
        let track = trace.track(Owner::Task(task), TrackKind::Samples, event);
        nodes.add(std::mem::take(&mut self.nodes));
        let times_ns = match &self.timestamps {
            Some(times) if !times.is_empty() => {
                times.iter().map(|&time| nanos(time, MICROSECOND)).collect()
            }
            _ if self.has_times() => self.times_after(span.start_ns),
            _ => {
                let message =
                    "the samples have no times, so they are spread evenly over the profile";
                trace.warn(WarningKind::Estimated, Position::Whole, message);
                spread_evenly(self.samples().count(), span)
            }
        };
        // Some writers of the old layout cut its bounds to whole seconds.
        if self.head.is_none() && self.start_time.is_some() {
            trace.include_time(span.start_ns);
            trace.include_time(span.end_ns);
        }
        let mut intervals = Intervals::new(track, span.start_ns);
        nodes.report(self.samples(), &times_ns, &mut intervals, trace);
        intervals.finish(trace);
    }

    fn times_after(&self, start_ns: i64) -> Vec<i64> {
        let mut now_ns = start_ns;
        let mut times_ns = Vec::new();
        for &delta in self.time_deltas.iter().flatten() {
            now_ns = now_ns.saturating_add(nanos(delta, MICROSECOND));
            times_ns.push(now_ns);
        }
        times_ns
    }
}

fn spread_evenly(count: usize, span: Span) -> Vec<i64> {
    let step_ns = span.duration_ns() / count.max(1) as i64;
    (0..count as i64)
        .map(|index| span.start_ns.saturating_add(index * step_ns))
        .collect()
}
