//! Weighs each sample by the time until the next, as DevTools does.
//!
//! V8 samples a thread whatever it does, but not evenly: a busy machine delays the sampler, and
//! Chrome adds a sample at each of many events. So the number of samples says little of the time.

use crate::build::Builder;
use crate::model::{StackId, TrackId};
use crate::sorting::Sorting;
use crate::table::Unit;

/// V8 takes samples on two threads, so they come slightly out of order. This many are held back to
/// be sorted with those that follow.
const HELD_BACK: usize = 4096;

pub struct Intervals {
    track: TrackId,
    start_ns: i64,
    /// The time of the earliest sample.
    first_ns: i64,
    count: i64,
    /// The time of each sample that has not been reported, and its stack unless that is missing.
    held: Vec<(i64, Option<StackId>)>,
}

impl Intervals {
    /// `start_ns` is when the profile began.
    pub fn new(track: TrackId, start_ns: i64) -> Self {
        Self {
            track,
            start_ns,
            first_ns: i64::MAX,
            count: 0,
            held: Vec::new(),
        }
    }

    pub fn add(&mut self, ts_ns: i64, stack: Option<StackId>, trace: &mut Builder) {
        self.first_ns = self.first_ns.min(ts_ns);
        self.count += 1;
        self.held.push((ts_ns, stack));
        if self.held.len() == 2 * HELD_BACK {
            self.held.order_by_key(|&(ts_ns, _)| ts_ns);
            self.report_first(HELD_BACK, trace);
        }
    }

    /// Reports the remaining samples. The last has no next, so it weighs the mean interval.
    pub fn finish(mut self, trace: &mut Builder) {
        self.held.order_by_key(|&(ts_ns, _)| ts_ns);
        let Some(&(last_ns, _)) = self.held.last() else {
            return;
        };
        let mean_ns = match self.count {
            1 => last_ns.saturating_sub(self.start_ns),
            count => last_ns.saturating_sub(self.first_ns) / (count - 1),
        };
        if mean_ns > 0 {
            self.held.push((last_ns.saturating_add(mean_ns), None));
            self.report_first(self.held.len() - 1, trace);
            return;
        }
        // No time passed, so the samples can only be counted.
        for (ts_ns, stack) in self.held {
            if let Some(stack) = stack {
                trace.sample(self.track, ts_ns, stack, 1);
            }
        }
    }

    /// Reports `count` of the held samples, which must be sorted and have one more after them.
    fn report_first(&mut self, count: usize, trace: &mut Builder) {
        trace.track_mut(self.track).unit = Unit::Duration;
        let pairs = self.held.iter().zip(&self.held[1..]);
        for (&(ts_ns, stack), &(next_ns, _)) in pairs.take(count) {
            if let Some(stack) = stack {
                trace.weighted_sample(self.track, ts_ns, stack, 1, next_ns.saturating_sub(ts_ns));
            }
        }
        self.held.drain(..count);
    }
}
