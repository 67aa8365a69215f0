//! Totals and exact nearest-rank percentiles of durations, for many groups, in bounded memory.
//!
//! Durations are kept while there are few. Past a budget, large groups keep only a histogram, and a second pass counts
//! the values in the buckets where the percentiles fall.
//!
//! For example, the median of a million durations is the 500,000th smallest. If the histogram has 499,990 durations in
//! the buckets below 1,024 to 1,031 ns, and 40 in that bucket, then the median is the 10th smallest of those 40. The
//! second pass looks only at them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::RowId;
use crate::table::{Cell, Column, Total, Unit};

const KEPT_VALUES: usize = if cfg!(test) { 1000 } else { 8 << 20 };
/// Each power of two is cut into `2^FINE_BITS` buckets.
const FINE_BITS: u32 = 7;
const BUCKETS: usize = ((64 - FINE_BITS) as usize) << FINE_BITS;
const SMALLEST_HISTOGRAM_GROUP: usize = if cfg!(test) { 100 } else { BUCKETS };
const PERCENTILES: [u64; 3] = [50, 95, 99];

/// The durations of a group of slices or calls. Every field is `None` if none of them has a duration.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Durations {
    pub total_ns: Option<i64>,
    pub min_ns: Option<i64>,
    pub p50_ns: Option<i64>,
    pub p99_ns: Option<i64>,
    pub max_ns: Option<i64>,
    pub longest_row: Option<RowId>,
}

impl Durations {
    /// The columns that [`range_cells`](Self::range_cells) fills.
    pub(crate) fn range_columns() -> [Column; 4] {
        [
            Column::new("min_ns", Unit::Duration).totalled(Total::Min),
            Column::new("p50_ns", Unit::Duration).totalled(Total::None),
            Column::new("p99_ns", Unit::Duration).totalled(Total::None),
            Column::new("max_ns", Unit::Duration).totalled(Total::Max),
        ]
    }

    pub(crate) fn range_cells(&self) -> [Cell; 4] {
        [self.min_ns, self.p50_ns, self.p99_ns, self.max_ns].map(Cell::from)
    }
}

/// Collects the durations of one group.
#[derive(Default)]
pub(crate) struct Spread {
    pub count: u64,
    total_ns: i64,
    min_ns: i64,
    longest: Option<(i64, Option<RowId>)>,
    values: Values,
}

enum Values {
    /// Every duration.
    Kept(Vec<i64>),
    /// How many durations fell into each bucket.
    Histogram(Vec<u64>),
    /// In the second pass, the bucket of each percentile.
    Narrowed(Box<[Target; 3]>),
}

impl Default for Values {
    fn default() -> Self {
        Self::Kept(Vec::new())
    }
}

/// A percentile is the `rank`th smallest value in `bucket`.
struct Target {
    bucket: usize,
    rank: u64,
    counts: BTreeMap<i64, u64>,
}

/// Shared by all the spreads of one analysis. Add every duration, and again while [`Passes::again`] says so.
#[derive(Default)]
pub(crate) struct Passes {
    kept: usize,
    needs_second: bool,
    is_second: bool,
}

impl Passes {
    /// Whatever else the analysis counts, it counts only in the first pass.
    #[inline]
    pub fn is_first(&self) -> bool {
        !self.is_second
    }

    /// Call it after each pass. It returns true if the durations must all be added once more.
    pub fn again(&mut self) -> bool {
        self.is_second = std::mem::take(&mut self.needs_second);
        self.is_second
    }
}

/// Negative values, which only clocks that disagree give, share the first bucket.
fn bucket_of(ns: i64) -> usize {
    let ns = ns.max(0) as u64;
    let dropped_bits = (63 - (ns | 1).leading_zeros()).saturating_sub(FINE_BITS);
    ((dropped_bits as usize) << FINE_BITS) + (ns >> dropped_bits) as usize
}

/// The index of the item at which the running sum of `counts` reaches `rank`, and the rank within it.
fn locate(counts: impl Iterator<Item = u64>, mut rank: u64) -> Option<(usize, u64)> {
    for (index, count) in counts.enumerate() {
        if rank <= count {
            return Some((index, rank));
        }
        rank -= count;
    }
    None
}

impl Spread {
    #[inline]
    pub fn add(&mut self, ns: i64, row: Option<RowId>, passes: &mut Passes) {
        if passes.is_second {
            self.add_again(ns);
            return;
        }
        self.min_ns = if self.count == 0 {
            ns
        } else {
            self.min_ns.min(ns)
        };
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(ns);
        if self.longest.is_none_or(|(longest_ns, _)| ns > longest_ns) {
            self.longest = Some((ns, row));
        }
        match &mut self.values {
            Values::Kept(values) => {
                values.push(ns);
                passes.kept += 1;
                if passes.kept > KEPT_VALUES && values.len() >= SMALLEST_HISTOGRAM_GROUP {
                    let mut histogram = vec![0; BUCKETS];
                    for &ns in values.iter() {
                        histogram[bucket_of(ns)] += 1;
                    }
                    passes.kept -= values.len();
                    passes.needs_second = true;
                    self.values = Values::Histogram(histogram);
                }
            }
            Values::Histogram(histogram) => histogram[bucket_of(ns)] += 1,
            Values::Narrowed(_) => {}
        }
    }

    pub fn finish(mut self) -> Durations {
        let [p50_ns, _, p99_ns] = self.p50_p95_p99_ns();
        Durations {
            total_ns: self.total_ns(),
            min_ns: self.min_ns(),
            p50_ns,
            p99_ns,
            max_ns: self.max_ns(),
            longest_row: self.longest_row(),
        }
    }

    fn add_again(&mut self, ns: i64) {
        if let Values::Histogram(histogram) = &self.values {
            self.values = Values::Narrowed(Box::new(self.ranks().map(|rank| {
                let (bucket, rank) = locate(histogram.iter().copied(), rank).unwrap_or_default();
                Target {
                    bucket,
                    rank,
                    counts: BTreeMap::new(),
                }
            })));
        }
        if let Values::Narrowed(targets) = &mut self.values {
            for target in targets
                .iter_mut()
                .filter(|target| target.bucket == bucket_of(ns))
            {
                *target.counts.entry(ns).or_default() += 1;
            }
        }
    }

    fn ranks(&self) -> [u64; 3] {
        PERCENTILES.map(|percent| (self.count * percent).div_ceil(100))
    }

    pub fn total_ns(&self) -> Option<i64> {
        (self.count > 0).then_some(self.total_ns)
    }

    pub fn min_ns(&self) -> Option<i64> {
        (self.count > 0).then_some(self.min_ns)
    }

    pub fn max_ns(&self) -> Option<i64> {
        self.longest.map(|(ns, _)| ns)
    }

    pub fn longest_row(&self) -> Option<RowId> {
        self.longest?.1
    }

    pub fn p50_p95_p99_ns(&mut self) -> [Option<i64>; 3] {
        let ranks = self.ranks();
        match &mut self.values {
            Values::Kept(values) => ranks.map(|rank| {
                let index = (rank as usize).checked_sub(1)?;
                let (_, value, _) = values.select_nth_unstable(index);
                Some(*value)
            }),
            Values::Histogram(_) => [None; 3],
            Values::Narrowed(targets) => targets.each_ref().map(|target| {
                let (index, _) = locate(target.counts.values().copied(), target.rank)?;
                target.counts.keys().nth(index).copied()
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_rank_with_and_without_a_second_pass() {
        for count in [1, 7, 200, 50_000] {
            let mut values: Vec<i64> = (0..count)
                .map(|n: i64| (n * 7919 % 10_007).pow(3))
                .chain([i64::MAX])
                .collect();
            let mut spread = Spread::default();
            let mut passes = Passes::default();
            let mut passes_made = 0;
            while passes_made == 0 || passes.again() {
                for &ns in values.iter() {
                    spread.add(ns, None, &mut passes);
                }
                passes_made += 1;
            }

            values.sort_unstable();
            let expected = [0.5, 0.95, 0.99]
                .map(|share| Some(values[(share * values.len() as f64).ceil() as usize - 1]));
            assert_eq!(spread.p50_p95_p99_ns(), expected);
            assert_eq!(passes_made, if count > 1000 { 2 } else { 1 });
        }
    }
}
