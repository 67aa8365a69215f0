//! The slices around and inside a slice, which tell what it was part of and what it ran.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::Result;
use crate::analysis::why::flows::arguments::Identities;
use crate::analysis::why::flows::tree::Slice;
use crate::model::{LaneId, RowId, StringId, Trace};

/// How far down the first children of a slice are followed to tell which task it ran.
const TASK_DEPTH: usize = 3;
/// How many of the slices around a slice tell what it was part of.
const CALLERS_READ: u32 = 12;

/// The lanes that hold the slices inside those of `lane`, from the children down.
pub fn lanes_below(trace: &Trace, lane: LaneId) -> Vec<LaneId> {
    let Some((track, _)) = trace.lane(lane) else {
        return Vec::new();
    };
    let later = track
        .lane_ids(lane.track)
        .zip(&track.lanes)
        .skip(lane.index as usize + 1);
    later
        .take_while(|(_, lane)| lane.depth > 0)
        .map(|(id, _)| id)
        .collect()
}

/// The names of a slice's first child, of that one's first child, and so on.
pub fn first_children(trace: &Trace, slice: Slice) -> Result<Vec<StringId>> {
    let mut names = Vec::new();
    let mut parent = slice.span;
    for lane in lanes_below(trace, slice.id.lane)
        .into_iter()
        .take(TASK_DEPTH)
    {
        let before = trace.row_at_or_before(lane, parent.start_ns.saturating_sub(1))?;
        let ordinal = before.map_or(0, |(id, _)| id.ordinal + 1);
        match trace.row(RowId { lane, ordinal })? {
            Some(child) if child.start_ns < parent.end_ns => {
                names.push(child.name_id());
                parent = child.span();
            }
            _ => break,
        }
    }
    Ok(names)
}

/// The hash of each caller that has been read.
#[derive(Default)]
pub struct Callers(FxHashMap<RowId, u64>);

impl Callers {
    /// A hash of the names and identifying arguments of the slices around a slice. Digits are left out, so that
    /// `step 1` and `step 2` are the same place.
    pub fn place_of(&mut self, trace: &Trace, slice: Slice) -> Result<u64> {
        let own = slice.id.lane;
        let depth = trace.lane(own).map_or(0, |(_, lane)| lane.depth);
        let mut place = FxHasher::default();
        for index in own.index.saturating_sub(depth.min(CALLERS_READ))..own.index {
            let lane = LaneId { index, ..own };
            if let Some((id, row)) = trace.row_at_or_before(lane, slice.span.start_ns)? {
                self.hash_of(trace, id, row.name_id())?.hash(&mut place);
            }
        }
        Ok(place.finish())
    }

    fn hash_of(&mut self, trace: &Trace, id: RowId, name: StringId) -> Result<u64> {
        if let Some(&known) = self.0.get(&id) {
            return Ok(known);
        }
        let argument = Identities::of_one(trace, id)?.unwrap_or_default();
        let mut label = format!("{} {argument}", trace.text(name)?);
        label.retain(|char| !char.is_ascii_digit());
        let mut hasher = FxHasher::default();
        label.hash(&mut hasher);
        self.0.insert(id, hasher.finish());
        Ok(hasher.finish())
    }
}
