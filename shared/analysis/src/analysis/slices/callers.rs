//! Finds the caller of a slice that lies whole in no other, such as a child that ends just after its parent.

use crate::model::{Flags, Row, Track, TrackKind};

/// How many of the open slices are tried, starting with the one that began last.
const SLICES_SEARCHED: usize = 1024;

/// The slices of a track that may still be open.
pub struct Callers {
    /// False if all slices of the track nest, or if they are not calls.
    is_needed: bool,
    /// The lane and the end of each, in the order of their starts.
    open: Vec<(usize, i64)>,
}

impl Callers {
    pub fn new(track: &Track) -> Self {
        Self {
            is_needed: track.kind == TrackKind::Slices && !track.is_nested(),
            open: Vec::new(),
        }
    }

    /// Slices must come in the order of their starts.
    pub fn begin(&mut self, lane: usize, row: &Row) {
        if self.is_needed && !row.has(Flags::UNFINISHED) {
            while self
                .open
                .pop_if(|(_, end_ns)| *end_ns <= row.start_ns)
                .is_some()
            {}
            self.open.push((lane, row.end_ns()));
        }
    }

    /// The lane of the innermost slice that holds more than half of this one.
    pub fn lane_around(&self, row: &Row) -> Option<usize> {
        let middle_ns = row.start_ns.saturating_add(row.dur_ns / 2);
        let mut innermost_first = self.open.iter().rev().take(SLICES_SEARCHED);
        let &(lane, _) = innermost_first.find(|&&(_, end_ns)| end_ns > middle_ns)?;
        Some(lane)
    }
}
