//! When a run that is parallel at other times has only one task that wants a CPU.

use crate::Result;
use crate::analysis::Query;
use crate::model::{LaneId, TrackKind};
use crate::time::Span;

const BINS: i64 = 512;
/// Fewer processes than this are a shell and its pipeline, not a parallel job.
const LEAST_PROCESSES: usize = 5;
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
        let mut serial = Self {
            start_ns: span.start_ns,
            bin_ns: span.duration_ns() / BINS + 1,
            is_serial: Vec::new(),
        };
        if query.catalog().processes.len() < LEAST_PROCESSES {
            return Ok(serial);
        }
        // The summaries that draw a lane say enough, at a quarter of a bin, and spare reading its rows.
        let mut wanted_ns = vec![0; BINS as usize];
        let shift = serial.bin_ns.ilog2().saturating_sub(2) as u8;
        for (track, _) in Query::new(&query.trace)
            .within(span)
            .tracks(TrackKind::States)
        {
            let marks = query.trace.marks(LaneId { track, index: 0 }, span, shift)?;
            for mark in &marks {
                let covered = Span::new(mark.start_ns, mark.end_ns);
                let [running_ns, runnable_ns, _] = mark.active_ns();
                let density = running_ns.saturating_add(runnable_ns) as f64
                    / covered.duration_ns().max(1) as f64;
                for (bin, ns) in covered
                    .intersection(span)
                    .into_iter()
                    .flat_map(|inside| serial.split(inside))
                {
                    wanted_ns[bin] += (ns as f64 * density) as i64;
                }
            }
            query.pause(marks.len() as u64).await;
        }
        let tasks = wanted_ns.iter().map(|&ns| ns as f64 / serial.bin_ns as f64);
        if tasks
            .clone()
            .filter(|&tasks| tasks >= PARALLEL_FROM_TASKS)
            .count() as f64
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
            self.split(span)
                .filter(|&(bin, _)| self.is_serial[bin])
                .map(|(_, ns)| ns)
                .sum()
        }
    }

    fn split(&self, span: Span) -> impl Iterator<Item = (usize, i64)> + use<> {
        let Span { start_ns, end_ns } = span.shifted(-self.start_ns);
        let bin_ns = self.bin_ns;
        let bins = (start_ns / bin_ns).max(0)..=(end_ns / bin_ns).min(BINS - 1);
        bins.map(move |bin| {
            (
                bin as usize,
                end_ns.min((bin + 1) * bin_ns) - start_ns.max(bin * bin_ns),
            )
        })
    }
}
