//! Finds events by name or argument.

use regex::bytes::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::strip::{Cell, Coverage, FULL};
use super::{Arrangement, Camera, Ink, Timeline};
use crate::analysis::Query;
use crate::event::Fields;
use crate::model::{Args, LaneId, Mark, Row, RowId, TrackKind};
use crate::time::Span;
use crate::{Error, Result};

pub(super) const NAMED_KINDS: [TrackKind; 4] = [
    TrackKind::Slices,
    TrackKind::AsyncSlices,
    TrackKind::Syscalls,
    TrackKind::Instants,
];
/// The search stops here, as each hit is kept.
const MAX_HITS: usize = 2_000_000;

/// Either way, case does not matter.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Search {
    pub text: String,
    pub is_regex: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    pub count: u64,
    /// False if there are more than were kept.
    pub is_complete: bool,
}

pub(super) struct Matcher {
    lowercase: String,
    regex: Option<Regex>,
    /// Such a text stands in packed arguments as it is, so most rows are ruled out without being decoded.
    is_verbatim: bool,
    titles: FxHashMap<(TrackKind, u32), bool>,
}

impl Matcher {
    pub fn new(search: &Search) -> Result<Self> {
        let regex = search
            .is_regex
            .then(|| {
                RegexBuilder::new(&search.text)
                    .case_insensitive(true)
                    .build()
            })
            .transpose();
        let regex =
            regex.map_err(|error| Error::Usage(format!("not a regular expression: {error}")))?;
        let lowercase = search.text.to_lowercase();
        let is_verbatim = regex.is_none()
            && lowercase
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b" _-.".contains(&byte))
            && lowercase.bytes().any(|byte| (b'g'..=b'z').contains(&byte))
            && !["true", "false", "null"]
                .iter()
                .any(|word| word.contains(&lowercase));
        Ok(Self {
            lowercase,
            regex,
            is_verbatim,
            titles: FxHashMap::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.lowercase.is_empty()
    }

    pub fn matches(
        &mut self,
        timeline: &Timeline,
        (lane, kind): (LaneId, TrackKind),
        row: &Row,
        args: Args<'_>,
    ) -> Result<bool> {
        let key = (
            kind,
            if kind == TrackKind::Counter {
                lane.track.0
            } else {
                row.name
            },
        );
        let by_title = match self.titles.get(&key) {
            Some(&known) => known,
            None => {
                let is_match = self.is_in(&timeline.title_of(lane, row)?);
                *self.titles.entry(key).or_insert(is_match)
            }
        };
        Ok(by_title || self.is_in_args(args))
    }

    fn is_in(&self, text: &str) -> bool {
        self.regex.as_ref().map_or_else(
            || text.to_lowercase().contains(&self.lowercase),
            |regex| regex.is_match(text.as_bytes()),
        )
    }

    fn is_in_args(&self, args: Args<'_>) -> bool {
        let needle = self.lowercase.as_bytes();
        if self.is_verbatim
            && !args
                .packed()
                .windows(needle.len())
                .any(|window| window.eq_ignore_ascii_case(needle))
        {
            return false;
        }
        let mut is_match = false;
        args.each(&mut |_, value| is_match = is_match || self.is_in(&value.to_string()));
        is_match
    }
}

#[derive(Default)]
pub(super) struct Hits {
    in_time_order: Vec<(i64, RowId)>,
    /// Starts and ordinals.
    pub of_lane: FxHashMap<LaneId, Vec<(i64, u64)>>,
}

impl Hits {
    pub fn touch(&self, lane: LaneId, mark: &Mark) -> bool {
        let Some(hits) = self.of_lane.get(&lane) else {
            return false;
        };
        if mark.rows == 1 {
            return hits.binary_search(&(mark.start_ns, mark.ordinal)).is_ok();
        }
        let first = hits.get(hits.partition_point(|&(start_ns, _)| start_ns < mark.start_ns));
        first.is_some_and(|&(start_ns, _)| start_ns <= mark.end_ns)
    }

    pub fn cells(&self, camera: &Camera) -> Vec<Cell> {
        let mut coverage = Coverage::new(camera.viewport, camera.columns);
        let width_ns = (2.0 * camera.viewport.duration_ns() / camera.width_px) as i64;
        for &(ts_ns, _) in &self.in_time_order {
            coverage.add(
                Span::new(ts_ns.saturating_sub(width_ns), ts_ns),
                width_ns,
                Ink::RUNNABLE,
            );
        }
        coverage
            .columns
            .iter()
            .map(|column| Cell::bar(column.ink, FULL))
            .collect()
    }
}

impl Timeline {
    /// From then on, scenes dim all but the hits. An empty search ends that, and gives `None`.
    pub async fn search(&self, query: &Query, search: &Search) -> Result<Option<Found>> {
        self.set_hits(None);
        let mut matcher = Matcher::new(search)?;
        if matcher.is_empty() {
            return Ok(None);
        }
        let mut hits = Hits::default();
        for (id, track) in NAMED_KINDS.iter().flat_map(|&kind| query.tracks(kind)) {
            for lane in track.lane_ids(id) {
                let mut rows = self.trace.rows(lane, Span::ALL).with_args();
                while hits.in_time_order.len() < MAX_HITS
                    && let Some(row) = rows.next_row()?
                {
                    if matcher.matches(self, (lane, track.kind), &row, rows.args())? {
                        hits.in_time_order.push((row.start_ns, rows.id()));
                        hits.of_lane
                            .entry(lane)
                            .or_default()
                            .push((row.start_ns, rows.id().ordinal));
                    }
                    query.pause(1).await;
                }
            }
        }
        hits.in_time_order.sort();
        let count = hits.in_time_order.len();
        self.set_hits(Some(hits));
        Ok(Some(Found {
            count: count as u64,
            is_complete: count < MAX_HITS,
        }))
    }

    fn set_hits(&self, hits: Option<Hits>) {
        self.hits.replace(hits);
        self.layout.take();
    }

    /// Leaves out what [`Arrangement::only_hits`] hides.
    pub(super) fn keep_shown(
        &self,
        arrangement: &Arrangement,
        lane: LaneId,
        marks: &mut Vec<Mark>,
    ) {
        if let Some(hits) = self
            .hits
            .borrow()
            .as_ref()
            .filter(|_| arrangement.only_hits)
        {
            marks.retain(|mark| hits.touch(lane, mark));
        }
    }

    /// The hit after or before `from`, or else the first from `ts_ns` on, with its number from 1. It goes round.
    pub fn next_hit(
        &self,
        from: Option<RowId>,
        ts_ns: i64,
        is_forward: bool,
    ) -> Option<(u64, RowId)> {
        let hits = self.hits.borrow();
        let hits = Some(&hits.as_ref()?.in_time_order).filter(|hits| !hits.is_empty())?;
        let from = from.and_then(|id| Some((self.row(id).ok()?.start_ns, id)));
        let is_passed = |hit: &(i64, RowId)| {
            from.map_or(hit.0 < ts_ns, |from| {
                *hit < from || (is_forward && *hit == from)
            })
        };
        let index =
            (hits.partition_point(is_passed) + hits.len() - usize::from(!is_forward)) % hits.len();
        Some((index as u64 + 1, hits[index].1))
    }
}
