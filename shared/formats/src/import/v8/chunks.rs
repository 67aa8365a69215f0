//! Profiles that a trace carries in chunks. A `Profile` event starts one, and `ProfileChunk` events
//! with the same id add nodes and samples to it. They must be given in time order.

use rustc_hash::FxHashMap;

use super::Profile;
use super::intervals::Intervals;
use super::nodes::Nodes;
use crate::build::Builder;
use crate::model::{Owner, TaskId, TrackKind};
use crate::time::Span;

#[derive(Default)]
pub struct Chunks {
    /// The name of the event that each thread's first profile becomes.
    event: &'static str,
    /// By a key that stands for the process and the profile's id.
    profiles: FxHashMap<u64, Started>,
    threads: FxHashMap<TaskId, Profiled>,
}

struct Started {
    task: TaskId,
    intervals: Intervals,
    start_ns: i64,
    /// The time of the last sample so far.
    now_ns: i64,
    nodes: Nodes,
}

struct Profiled {
    /// Who asked for the thread's first profile, such as `Internal` or `Inspector`.
    source: String,
    /// The time that the thread's chunks cover.
    span: Option<Span>,
}

impl Chunks {
    /// For a trace that has other samples too, which must not be added to these.
    pub fn beside_other_samples() -> Self {
        Self {
            event: "JavaScript",
            ..Self::default()
        }
    }

    /// The samples belong to `task`, which started the profile, although another thread writes the
    /// chunks.
    pub fn start(
        &mut self,
        key: u64,
        task: TaskId,
        source: &str,
        start_ns: i64,
        trace: &mut Builder,
    ) {
        // A page or a debugger can profile a thread while the tracer does. Their samples are of the
        // same time, so they become an event of their own.
        let first = self.threads.entry(task).or_insert_with(|| Profiled {
            source: source.to_owned(),
            span: None,
        });
        let event = if first.source == source {
            self.event
        } else {
            source
        };
        let track = trace.track(Owner::Task(task), TrackKind::Samples, event);
        let profile = Started {
            task,
            intervals: Intervals::new(track, start_ns),
            start_ns,
            now_ns: start_ns,
            nodes: Nodes::default(),
        };
        if let Some(earlier) = self.profiles.insert(key, profile) {
            earlier.intervals.finish(trace);
        }
    }

    /// Reports the samples in a chunk's JSON. Gives `None` if it is malformed, or if its profile has
    /// not started.
    pub fn add(&mut self, key: u64, json: &str, trace: &mut Builder) -> Option<()> {
        let profile = self.profiles.get_mut(&key)?;
        let mut chunk = Profile::parse(json).ok()?;
        let times_ns = chunk.times_after(profile.now_ns);
        profile.now_ns = times_ns.last().copied().unwrap_or(profile.now_ns);
        profile.nodes.add(std::mem::take(&mut chunk.nodes));
        profile
            .nodes
            .report(chunk.samples(), &times_ns, &mut profile.intervals, trace);

        let covered = Span::new(profile.start_ns, profile.now_ns);
        let known = &mut self.threads.get_mut(&profile.task)?.span;
        *known = Some(known.map_or(covered, |span| span.union(covered)));
        Some(())
    }

    /// Reports the last samples of each profile.
    pub fn finish(self, trace: &mut Builder) {
        for profile in self.profiles.into_values() {
            profile.intervals.finish(trace);
        }
    }

    /// True if chunks have given samples of this task in some of this time.
    pub fn overlap(&self, task: TaskId, span: Span) -> bool {
        let covered = self.threads.get(&task).and_then(|thread| thread.span);
        covered.is_some_and(|covered| covered.intersection(span).is_some())
    }
}
