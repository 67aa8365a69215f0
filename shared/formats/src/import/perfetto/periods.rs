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

#[cfg(test)]
mod tests {
    use crate::protobuf::Writer;
    use tracewell_testing::{import_bytes, ints, table};

    /// What thread 7's samples weigh. Each sample is a CPU, its counter's total, and whether it was skipped.
    fn weight(counter: u64, samples: &[(u64, u64, bool)], is_scoped: bool) -> Option<i64> {
        let mut file = Writer::default();
        let mut packet = |fill: &dyn Fn(&mut Writer)| {
            _ = file.message(1, |packet| fill(packet.uint(10, 1).uint(8, 5)));
        };
        packet(&|packet| {
            packet.uint(13, 1).message(59, |defaults| {
                defaults.message(12, |own| {
                    _ = own.message(1, |timebase| _ = timebase.uint(4, counter).uint(2, 100));
                });
            });
        });
        if is_scoped {
            // From the inside out: a target pid, the scope, callstack_sampling, perf_event_config, and so on.
            let mut config = Writer::default();
            config.uint(1, 7);
            for number in [1, 16, 111, 1, 2] {
                let inner = std::mem::take(&mut config);
                config.bytes(number, inner.0);
            }
            packet(&|packet| _ = packet.bytes(33, &config.0));
        }
        for &(cpu, total, is_skipped) in samples {
            packet(&|packet| {
                packet.message(66, |sample| {
                    _ = sample
                        .uint(1, cpu)
                        .uint(3, 7)
                        .uint(6, total)
                        .uint(18, is_skipped.into());
                });
            });
        }
        let [weight] = ints(
            &table(&import_bytes(file.0), "stacks"),
            ("name", "[unknown]"),
            ["self_weight"],
        );
        weight
    }

    #[test]
    fn a_period_is_what_the_counter_of_the_cpu_gained() {
        const CPU_CLOCK: u64 = 1;
        const CYCLES: u64 = 10;
        let samples = [
            (0, 500, false),
            (0, 900, true),
            (0, 600, false),
            (1, 700, false),
            (0, 950, false),
        ];

        assert_eq!(weight(CYCLES, &samples, false), Some(1 + 100 + 1 + 50));
        assert_eq!(weight(CYCLES, &samples, true), Some(4));
        assert_eq!(weight(CPU_CLOCK, &samples, false), Some(4 * 10_000_000));
    }
}
