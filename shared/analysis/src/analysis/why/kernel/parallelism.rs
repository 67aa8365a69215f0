//! Finds the serial parts of a parallel run, such as the link step at the end of a build.
//!
//! The run is cut into bins. A bin is serial if, on average, hardly more than one task in it was running or runnable.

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
    /// For each bin. It is empty for a run that is never parallel.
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
        // The summaries from which lanes are drawn are exact enough at a quarter of a bin, and spare reading the rows.
        let shift = serial.bin_ns.ilog2().saturating_sub(2) as u8;
        let mut wanted_ns = vec![0; BINS as usize];
        let all_tasks = Query::new(&query.trace).within(span);
        for (track, _) in all_tasks.tracks(TrackKind::States) {
            let marks = query.trace.marks(LaneId { track, index: 0 }, span, shift)?;
            for mark in &marks {
                let covered = Span::new(mark.start_ns, mark.end_ns);
                let Some(inside) = covered.intersection(span) else {
                    continue;
                };
                let [running_ns, runnable_ns, _] = mark.active_ns();
                let density = running_ns.saturating_add(runnable_ns) as f64
                    / covered.duration_ns().max(1) as f64;
                for (bin, ns) in serial.split(inside) {
                    wanted_ns[bin] += (ns as f64 * density) as i64;
                }
            }
            query.pause(marks.len() as u64).await;
        }

        let tasks = wanted_ns.iter().map(|&ns| ns as f64 / serial.bin_ns as f64);
        let parallel_bins = tasks.clone().filter(|&tasks| tasks >= PARALLEL_FROM_TASKS);
        if parallel_bins.count() as f64 >= LEAST_PARALLEL_SHARE * BINS as f64 {
            serial.is_serial = tasks.map(|tasks| tasks < SERIAL_BELOW_TASKS).collect();
        }
        Ok(serial)
    }

    /// How much of `span` is serial.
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

    /// Each bin that `span` touches, with the time that it has there.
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
