//! A histogram of durations, with two buckets for each power of two.
//!
//! The buckets start at 0, 1, 2, 3, 4, 6, 8, 12, 16, 24 ns, and so on. A duration's highest set bit chooses a pair of
//! buckets, and the bit after it chooses one of the two. So 13 ns, which is 1101 in binary, is in bucket 2 × 3 + 1.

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
            _ => {
                let highest_bit = ns.ilog2();
                let is_upper_half = (ns >> (highest_bit - 1)) & 1 == 1;
                2 * highest_bit as usize + usize::from(is_upper_half)
            }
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
            let greatest_ns = least_ns(bucket + 1) - 1;
            (
                Span::new(least_ns(bucket) as i64, greatest_ns as i64),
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
