//! What the samples of `traced_perf` weigh.
//!
//! If it samples a clock, or every so many events, all periods are equal. If it samples any other event at a frequency,
//! the kernel varies the period. A sample then has the total so far of its CPU's counter, and its period is the
//! difference from the sample before. Samples are written as they are unwound, so they must be sorted first.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::schema::{config, sample};
use crate::Result;
use crate::build::{Builder, Sorter};
use crate::model::{StackId, TrackId};
use crate::protobuf::Message;
use crate::source::ScratchSpace;

/// The period of every sample of a `PerfEvents.Timebase`, if they are all equal.
pub fn fixed_period(timebase: &Message<'_>) -> Option<i64> {
    let is_clock = matches!(
        timebase.uint(sample::TIMEBASE_COUNTER),
        Some(sample::CPU_CLOCK | sample::TASK_CLOCK)
    );
    let period = match timebase.int(sample::TIMEBASE_FREQUENCY) {
        Some(frequency) if is_clock => 1_000_000_000i64.checked_div(frequency),
        _ => timebase.int(sample::TIMEBASE_PERIOD),
    };
    period.filter(|&period| period > 0)
}

/// A sample that has its counter's total.
#[derive(Serialize, Deserialize)]
pub struct Counted {
    pub sequence: u64,
    pub cpu: Option<u64>,
    /// Its track, time and stack. `None` for a sample that the profiler skipped.
    pub taken: Option<(TrackId, i64, StackId)>,
}

pub struct Periods {
    held: Sorter,
    /// True if some samples left no packet. A difference of totals could then hold their periods too.
    pub has_gaps: bool,
}

impl Periods {
    pub fn new(space: &ScratchSpace) -> Self {
        Self {
            held: Sorter::new(space),
            has_gaps: false,
        }
    }

    /// Reads a `TraceConfig`. If it limits sampling to some processes, the samples of the others leave no packet.
    pub fn configure(&mut self, trace_config: &Message<'_>) {
        let profilers = trace_config
            .messages(config::DATA_SOURCES)
            .filter_map(|source| {
                source
                    .message(config::OF_SOURCE)?
                    .message(config::PERF_EVENT)
            });
        for profiler in profilers {
            let scope = profiler
                .message(config::CALLSTACK_SAMPLING)
                .and_then(|sampling| sampling.message(config::SCOPE));
            self.has_gaps |= scope.is_some_and(|scope| !scope.is_empty());
            self.has_gaps |= profiler
                .clone()
                .any(|field| config::OLD_SCOPE.contains(&field.number));
        }
    }

    pub fn hold(&mut self, total: i64, sample: &Counted) -> Option<()> {
        let mut buffer = [0; 64];
        self.held
            .push(total, postcard::to_slice(sample, &mut buffer).ok()?);
        Some(())
    }

    /// Reports the samples that were held.
    pub fn finish(self, trace: &mut Builder) -> Result<()> {
        let mut last_totals = FxHashMap::default();
        let mut has_unweighted = false;
        let mut held = self.held.finish()?;
        while let Some((total, bytes)) = held.next_record()? {
            let Ok(sample) = postcard::from_bytes::<Counted>(bytes) else {
                continue;
            };
            let period = match last_totals.insert((sample.sequence, sample.cpu), total) {
                Some(last_total) => total.saturating_sub(last_total),
                // A ring buffer may have overwritten this CPU's earlier samples. If not, the kernel began with period 1.
                None if sample.cpu.is_some() => 1,
                None => total,
            };
            let Some((track, ts_ns, stack)) = sample.taken else {
                continue;
            };
            if self.has_gaps && sample.cpu.is_some() {
                trace.sample(track, ts_ns, stack, 1);
                has_unweighted = true;
            } else {
                trace.weighted_sample(track, ts_ns, stack, 1, period);
            }
        }
        if has_unweighted {
            let note = "Each sample counts once. Periods are unknown, since some samples were lost or left out; \
                        record with a fixed period to make them equal.";
            trace.source().notes.push(note.to_owned());
        }
        Ok(())
    }
}
