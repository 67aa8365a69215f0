//! Durations counted in buckets that grow by half an octave.

use serde::{Deserialize, Serialize};

use crate::time::Span;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram {
    counts: Vec<u64>,
}

impl Histogram {
    pub(crate) fn add(&mut self, ns: i64) {
        let bucket = match ns {
            ..2 => ns.max(0) as usize,
            _ => 2 * ns.ilog2() as usize + (ns >> (ns.ilog2() - 1) & 1) as usize,
        };
        if self.counts.len() <= bucket {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += 1;
    }

    /// The least and the greatest duration of each bucket, with its count, from the first that has any to the last.
    pub fn bars(&self) -> impl Iterator<Item = (Span, u64)> {
        let least_ns = |bucket: usize| {
            if bucket < 2 {
                bucket as u64
            } else {
                (2 + bucket as u64 % 2) << (bucket / 2 - 1)
            }
        };
        let buckets = self
            .counts
            .iter()
            .enumerate()
            .skip_while(|&(_, &count)| count == 0);
        buckets.map(move |(bucket, &count)| {
            (
                Span::new(least_ns(bucket) as i64, (least_ns(bucket + 1) - 1) as i64),
                count,
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_duration_falls_in_the_bar_that_names_it() {
        for ns in (0..300).chain([1 << 40, (3 << 39) - 1, i64::MAX]) {
            let mut histogram = Histogram::default();
            histogram.add(ns);
            let bars: Vec<_> = histogram.bars().collect();
            assert!(
                matches!(bars[..], [(durations, 1)] if durations.contains(ns)),
                "{ns}: {bars:?}"
            );
        }
    }
}
