//! When a run that is parallel at other times has only one task that wants a CPU.

use crate::Result;
use crate::analysis::Query;
use crate::model::{State, TrackKind};
use crate::time::Span;

const BINS: i64 = 512;
/// Fewer processes than this are a pipeline, not a parallel job.
const LEAST_PROCESSES: usize = 4;
const SERIAL_BELOW_TASKS: f64 = 1.3;
const PARALLEL_FROM_TASKS: f64 = 1.7;
const LEAST_PARALLEL_SHARE: f64 = 0.1;

pub struct SerialTime {
    start_ns: i64,
    bin_ns: i64,
    /// Empty for a run that is never parallel.
    is_serial: Vec<bool>,
}

impl SerialTime {
    pub async fn find(query: &Query, span: Span) -> Result<Self> {
        let mut serial = Self { start_ns: span.start_ns, bin_ns: span.duration_ns() / BINS + 1, is_serial: Vec::new() };
        if query.catalog().processes.len() < LEAST_PROCESSES {
            return Ok(serial);
        }
        let (query, mut wanted_ns) = (Query::new(&query.trace).within(span), vec![0; BINS as usize]);
        for (id, _) in query.tracks(TrackKind::States) {
            let scan = query.scan(id, |row, _| {
                if matches!(row.state(), State::Running | State::Runnable) {
                    serial.split(row.span()).for_each(|(bin, ns)| wanted_ns[bin] += ns);
                }
            });
            scan.await?;
        }
        let tasks = wanted_ns.iter().map(|&ns| ns as f64 / serial.bin_ns as f64);
        if tasks.clone().filter(|&tasks| tasks >= PARALLEL_FROM_TASKS).count() as f64
            >= LEAST_PARALLEL_SHARE * BINS as f64
        {
            serial.is_serial = tasks.map(|tasks| tasks < SERIAL_BELOW_TASKS).collect();
        }
        Ok(serial)
    }

    #[inline]
    pub fn within(&self, span: Span) -> i64 {
        if self.is_serial.is_empty() {
            0
        } else {
            self.split(span).filter(|&(bin, _)| self.is_serial[bin]).map(|(_, ns)| ns).sum()
        }
    }

    fn split(&self, span: Span) -> impl Iterator<Item = (usize, i64)> + use<> {
        let (Span { start_ns, end_ns }, bin_ns) = (span.shifted(-self.start_ns), self.bin_ns);
        let bins = (start_ns / bin_ns).max(0)..=(end_ns / bin_ns).min(BINS - 1);
        bins.map(move |bin| (bin as usize, end_ns.min((bin + 1) * bin_ns) - start_ns.max(bin * bin_ns)))
    }
}
