//! Decides which slices of a name can be compared with each other, and whether one of them stands out.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::context::{Callers, first_children};
use super::{LEAST_INSTANCES, TIMES_THE_USUAL};
use crate::Result;
use crate::analysis::Query;
use crate::analysis::slices::SliceTotals;
use crate::analysis::why::flows::arguments::{Arguments, Identities};
use crate::analysis::why::flows::tree::Slice;
use crate::model::{Flags, StringId, TrackKind};
use crate::sorting::Sorting;

/// Of a name with more slices than this, an even sample is compared.
const MAX_SAMPLED: usize = 1024;
/// Only the longest slices of a name are tried as outliers.
const MAX_TRIED: usize = 16;
/// How many slices near the median stand for a usual one.
const USUAL_SLICES: usize = 5;
/// A number that is this many times that of nearly all other slices is taken for the size of a larger input.
const TIMES_THE_USUAL_SIZE: f64 = 3.0;
/// Tracers round durations to this.
const RESOLUTION_NS: i64 = 1000;
const ROWS_PER_PAUSE: u64 = 1024;

/// The slices of one name that are nested equally deep, so that none of them lies in another.
pub struct Namesakes {
    pub totals: SliceTotals,
    count: u64,
    first_start_ns: i64,
    /// Every `stride`th of them.
    sample: Vec<Slice>,
    stride: u64,
    /// Those that are long enough to be outliers.
    long: Vec<Slice>,
}

/// An outlier, and what it was compared with.
pub struct Comparison {
    pub outlier: Slice,
    pub argument: Option<String>,
    /// The number of comparable slices and their median, the outlier included.
    pub count: i64,
    pub median_ns: i64,
    pub is_first: bool,
    /// The comparable slices that are nearest to the median.
    pub usual: Vec<Slice>,
}

impl Comparison {
    pub fn extra_ns(&self) -> i64 {
        self.outlier.span.duration_ns() - self.median_ns
    }
}

/// Slices, with what is needed to compare them. The lists are parallel.
struct Described {
    slices: Vec<Slice>,
    arguments: Vec<Arguments>,
    identities: Vec<Option<String>>,
    /// The names of each slice's first child, of that one's first child, and so on.
    tasks: Vec<Vec<StringId>>,
    /// See [`Callers::place_of`].
    places: Vec<u64>,
}

impl Namesakes {
    /// Reads the slices of all the names in one pass. Gives the groups that could have an outlier.
    pub async fn collect(
        query: &Query,
        names: Vec<SliceTotals>,
        least_ns: i64,
    ) -> Result<Vec<Self>> {
        let mut wanted = FxHashMap::<StringId, SliceTotals>::default();
        for totals in names {
            if let Some(id) = totals.durations.longest_row
                && let Some(row) = query.trace.row(id)?
            {
                wanted.insert(row.name_id(), totals);
            }
        }
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let mut all = Vec::new();
        let mut indexes = FxHashMap::<(StringId, TrackKind, u32), usize>::default();
        let kinds = [TrackKind::Slices, TrackKind::AsyncSlices];
        for (id, track) in kinds.into_iter().flat_map(|kind| query.tracks(kind)) {
            if track.is_summary() || !query.catalog().is_timed(track) {
                continue;
            }
            for (lane_id, lane) in track.lane_ids(id).zip(&track.lanes) {
                let mut rows = query.trace.rows(lane_id, query.span).clipped();
                while let Some(row) = rows.next_row()? {
                    let name = row.name_id();
                    if let Some(totals) = wanted.get(&name)
                        && !row.has(Flags::UNFINISHED)
                    {
                        let key = (name, track.kind, lane.depth);
                        let index = *indexes.entry(key).or_insert_with(|| {
                            all.push(Self::new(totals.clone()));
                            all.len() - 1
                        });
                        let slice = Slice {
                            id: rows.id(),
                            name,
                            span: row.span(),
                        };
                        all[index].add(slice, least_ns);
                    }
                    if rows.id().ordinal.is_multiple_of(ROWS_PER_PAUSE) {
                        query.pause(ROWS_PER_PAUSE).await;
                    }
                }
            }
        }
        all.retain(|group| group.count >= LEAST_INSTANCES as u64 && !group.long.is_empty());
        Ok(all)
    }

    fn new(totals: SliceTotals) -> Self {
        Self {
            totals,
            count: 0,
            first_start_ns: i64::MAX,
            sample: Vec::new(),
            stride: 1,
            long: Vec::new(),
        }
    }

    fn add(&mut self, slice: Slice, least_ns: i64) {
        self.first_start_ns = self.first_start_ns.min(slice.span.start_ns);
        if slice.span.duration_ns() >= least_ns {
            self.long.push(slice);
            if self.long.len() > 2 * MAX_TRIED {
                keep_longest(&mut self.long);
            }
        }
        if self.count.is_multiple_of(self.stride) {
            self.sample.push(slice);
            if self.sample.len() > MAX_SAMPLED {
                self.sample = self.sample.iter().copied().step_by(2).collect();
                self.stride *= 2;
            }
        }
        self.count += 1;
    }

    /// The slices that stand out among those that are comparable with them, the longest first.
    pub async fn outliers(&self, query: &Query, least_ns: i64) -> Result<Vec<Comparison>> {
        let mut slices = self.long.clone();
        keep_longest(&mut slices);
        let tried = slices.len();
        let long_ids: BTreeSet<_> = slices.iter().map(|slice| slice.id).collect();
        slices.extend(
            self.sample
                .iter()
                .filter(|slice| !long_ids.contains(&slice.id)),
        );

        let mut arguments = Vec::new();
        let mut tasks = Vec::new();
        let mut places = Vec::new();
        let mut callers = Callers::default();
        for &slice in &slices {
            arguments.push(Arguments::of(&query.trace, slice.id)?);
            places.push(callers.place_of(&query.trace, slice)?);
            tasks.push(first_children(&query.trace, slice)?);
            query.pause(ROWS_PER_PAUSE).await;
        }
        let described = Described {
            identities: Identities::among(&arguments).values,
            slices,
            arguments,
            tasks,
            places,
        };
        let comparisons = (0..tried).filter_map(|index| self.compare(&described, index));
        Ok(comparisons
            .filter(|comparison| comparison.extra_ns() >= least_ns)
            .collect())
    }

    fn compare(&self, described: &Described, index: usize) -> Option<Comparison> {
        let outlier = described.slices[index];
        let mut peers = described.peers_of(index);
        if peers.len() + 1 < LEAST_INSTANCES {
            return None;
        }
        peers.order_by_key(|peer| peer.span.duration_ns());
        let durations_ns: Vec<_> = peers.iter().map(|peer| peer.span.duration_ns()).collect();
        // With the outlier as the last of them, this is the nearest-rank median.
        let middle = peers.len() / 2;
        let mut median_ns = durations_ns[middle];
        let mut count = peers.len() as i64 + 1;

        // Slices whose durations vary widely anyway are not doing the same thing.
        let nearly_all_ns = durations_ns[(peers.len() - 1) * 9 / 10];
        let is_steady = nearly_all_ns / TIMES_THE_USUAL <= median_ns.max(RESOLUTION_NS);
        if !is_steady
            || outlier.span.duration_ns() / TIMES_THE_USUAL < median_ns.max(nearly_all_ns / 2)
        {
            return None;
        }

        // If the whole sample is comparable, the figures of all the slices are the better ones.
        if peers.len() + 1 == described.slices.len() && self.count == self.totals.count {
            count = self.count as i64;
            median_ns = self.totals.durations.p50_ns?;
        }
        let start_ns = outlier.span.start_ns;
        let is_before_peers = peers.iter().all(|peer| peer.span.start_ns > start_ns);
        let first_usual = middle.saturating_sub(USUAL_SLICES / 2);
        Some(Comparison {
            outlier,
            argument: described.identities[index].clone(),
            count,
            median_ns,
            is_first: is_before_peers && (self.stride == 1 || start_ns == self.first_start_ns),
            usual: peers
                .into_iter()
                .skip(first_usual)
                .take(USUAL_SLICES)
                .collect(),
        })
    }
}

fn keep_longest(slices: &mut Vec<Slice>) {
    slices.order_by_key(|slice| Reverse(slice.span.duration_ns()));
    slices.truncate(MAX_TRIED);
}

impl Described {
    /// The other slices that were called in the same place and worked on the same thing, at a like size.
    fn peers_of(&self, own: usize) -> Vec<Slice> {
        let mut peers: Vec<_> = (0..self.slices.len()).collect();
        peers.retain(|&peer| {
            peer != own
                && self.places[peer] == self.places[own]
                && self.identities[peer] == self.identities[own]
                && self.arguments[peer].lists == self.arguments[own].lists
        });

        // A slice such as `RunTask` runs whatever it is given, which shows in children that differ from one to the next.
        // If the others all begin alike, a new child is simply what the outlier did differently.
        let tasks: BTreeSet<_> = peers.iter().map(|&peer| &self.tasks[peer]).collect();
        if tasks.iter().filter(|task| !task.is_empty()).count() > 1 {
            peers.retain(|&peer| self.tasks[peer] == self.tasks[own]);
        }

        for (key, &size) in &self.arguments[own].numbers {
            let size_of = |peer: usize| self.arguments[peer].numbers.get(key).copied();
            let mut sizes: Vec<_> = peers.iter().filter_map(|&peer| size_of(peer)).collect();
            sizes.order_by(f64::total_cmp);
            if let Some(&nearly_all) = sizes.get(sizes.len().saturating_sub(1) * 9 / 10)
                && nearly_all > 0.0
                && size >= TIMES_THE_USUAL_SIZE * nearly_all
            {
                peers.retain(|&peer| {
                    size_of(peer).is_some_and(|other| other * TIMES_THE_USUAL_SIZE > size)
                });
            }
        }
        peers.into_iter().map(|peer| self.slices[peer]).collect()
    }
}
