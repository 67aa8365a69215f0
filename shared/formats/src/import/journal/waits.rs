//! Finds the wait that each sighting belongs to, and joins it with its stack.
//!
//! A sighting is one look at a waiting thread. It is written at once, which is a little before the switches of its
//! time. Its stack comes later, since unwinding takes a while.

use rustc_hash::FxHashMap;

use super::SeenCall;
use crate::build::Builder;
use crate::model::{StackId, TaskId};
use crate::time::Span;

#[derive(Clone)]
pub(super) struct Sighting {
    pub ts_ns: i64,
    pub call: Option<Box<SeenCall>>,
}

/// What is known of one thread's waits.
#[derive(Default)]
pub(super) struct Waits {
    /// When the thread's switches say that its current wait began.
    pub since_ns: Option<i64>,
    /// The sightings of waits that have not ended, oldest first.
    sightings: Vec<Sighting>,
}

impl Waits {
    pub fn see(&mut self, sighting: Sighting) {
        self.sightings.push(sighting);
    }

    pub fn last_seen_ns(&self) -> Option<i64> {
        Some(self.sightings.last()?.ts_ns)
    }

    /// Ends the current wait. If it was seen, gives its span and its first sighting.
    #[inline]
    pub fn end(&mut self, end_ns: i64) -> Option<(Span, Sighting)> {
        let since_ns = self.since_ns.take();
        if self.sightings.is_empty() {
            return None;
        }
        let past = self.sightings.partition_point(|seen| seen.ts_ns <= end_ns);
        let mut sightings = self.sightings.drain(..past);
        let since_ns = since_ns?;
        let first = sightings.find(|seen| seen.ts_ns >= since_ns)?;
        Some((Span::new(since_ns, end_ns), first))
    }

    /// Ends the wait of a thread that is only polled. Its span is an estimate, which need not hold the sighting's time.
    pub fn end_polled(&mut self) -> Option<Sighting> {
        self.sightings.drain(..).next()
    }
}

/// Whichever of a wait and its stack was known first.
enum Half {
    Wait(TaskId, Span),
    Stack(StackId),
}

/// The halves that lack their other half, by the thread id and the time of their sighting.
#[derive(Default)]
pub(super) struct WaitStacks(FxHashMap<(u32, i64), Half>);

impl WaitStacks {
    pub fn add_wait(&mut self, key: (u32, i64), task: TaskId, span: Span, trace: &mut Builder) {
        self.add(key, Half::Wait(task, span), trace);
    }

    pub fn add_stack(&mut self, key: (u32, i64), stack: StackId, trace: &mut Builder) {
        self.add(key, Half::Stack(stack), trace);
    }

    fn add(&mut self, key: (u32, i64), half: Half, trace: &mut Builder) {
        match (self.0.remove(&key), half) {
            (Some(Half::Wait(task, span)), Half::Stack(stack))
            | (Some(Half::Stack(stack)), Half::Wait(task, span)) => {
                trace.off_cpu_sample(task, span.start_ns, span.duration_ns(), stack);
            }
            (_, half) => _ = self.0.insert(key, half),
        }
    }
}
