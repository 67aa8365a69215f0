//! Places a track's rows on lanes, so that nothing on a lane overlaps.
//!
//! Lanes come in piles. Within a pile, each row lies inside a row of the lane above. A row that fits inside nothing
//! starts on the first pile that is free, so overlapping rows are kept whole, side by side.
//!
//! For example, take the slices `a` from 0 to 10, `b` from 2 to 5, `c` from 8 to 14 and `d` from 12 to 20:
//!
//! ```text
//! time              0 2  5  8 10 12 14    20
//! pile 0, depth 0   [a        ]  [d       ]
//! pile 0, depth 1     [b ]
//! pile 1, depth 0           [c      ]
//! ```
//!
//! `b` lies inside `a`, so it is its child. `c` starts inside `a` but ends after it, so it needs a second pile. `d` does
//! not fit inside `c`, and by then the first pile is free again.
//!
//! The layout also works out each slice's self time. Slices of one thread share its time across piles, as
//! [`Innermost`] describes. Any other slice loses time only to the children on its own pile.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::innermost::Innermost;
use crate::Result;
use crate::model::{Args, Lane, Row, SliceRow, TrackKind, shares_time};
use crate::store::{BlockWriter, LaneWriter, Tally};

/// How many of the newest piles of a family are searched for a parent.
const PILES_SEARCHED: usize = 32;

/// The lane that a slice is on.
#[derive(Clone, Copy, Default)]
struct Place {
    pile: usize,
    depth: usize,
}

#[derive(Default)]
struct Pile {
    lanes: Vec<LaneWriter>,
    /// The start and end of the rows that enclose the last one placed, and of that row; outermost first.
    open: Vec<(i64, i64)>,
    family: u32,
}

impl Pile {
    /// Forgets the rows that end before `row` starts. If the innermost of the others encloses `row`, gives its start.
    #[inline]
    fn parent_start(&mut self, row: &Row) -> Option<i64> {
        while self
            .open
            .pop_if(|(_, end_ns)| *end_ns <= row.start_ns)
            .is_some()
        {}
        let &(start_ns, end_ns) = self.open.last()?;
        (row.end_ns() <= end_ns).then_some(start_ns)
    }

    #[inline]
    fn push(
        &mut self,
        kind: TrackKind,
        row: Row,
        args: Args<'_>,
        blocks: &mut BlockWriter<'_>,
    ) -> Result<()> {
        let depth = self.open.len();
        if depth == self.lanes.len() {
            self.lanes.push(LaneWriter::new(kind, depth as u32));
        }
        self.open.push((row.start_ns, row.end_ns()));
        self.lanes[depth].push(row, args, blocks)
    }
}

#[inline]
fn add_to_children(row: &mut Row, more_ns: i64) {
    let children_ns = row.as_slice().children_ns() + more_ns;
    SliceRow::set_children_ns(row, children_ns);
}

pub(super) struct Layout {
    kind: TrackKind,
    /// The first pile is all that most tracks need, so it goes without the bookkeeping of the others.
    piles: Vec<Pile>,
    /// The indices of the piles that are free, lowest first.
    free: BinaryHeap<Reverse<usize>>,
    /// The time at which each busy pile becomes free, with its index; soonest first.
    busy_until: BinaryHeap<Reverse<(i64, usize)>>,
    /// The busy piles of each family of slices, oldest first.
    busy_by_family: FxHashMap<u32, Vec<usize>>,
    innermost: Innermost<Place>,
}

impl Layout {
    pub fn new(kind: TrackKind) -> Self {
        let first = Pile {
            lanes: vec![LaneWriter::new(kind, 0)],
            ..Pile::default()
        };

        Self {
            kind,
            piles: vec![first],
            free: BinaryHeap::new(),
            busy_until: BinaryHeap::new(),
            busy_by_family: FxHashMap::default(),
            innermost: Innermost::default(),
        }
    }

    /// Rows must come in the order of their starts, and a slice before its children.
    #[inline]
    pub fn place(
        &mut self,
        mut row: Row,
        args: Args<'_>,
        blocks: &mut BlockWriter<'_>,
    ) -> Result<()> {
        let first_is_free = self.piles[0].lanes[0].end_ns() <= row.start_ns;
        if !self.kind.holds_slices() && first_is_free {
            return self.piles[0].lanes[0].push(row, args, blocks);
        }
        self.release_piles(row.start_ns);
        // Only slices have a family, and only slices nest.
        let mut family = None;
        if self.kind.holds_slices() {
            let own_family = row.take_family();
            if let Some(index) = self.find_parent(own_family, &row) {
                return self.push(index, row, args, blocks);
            }
            family = Some(own_family);
        }
        let index = if first_is_free {
            0
        } else {
            self.claim_pile(family, &row)
        };
        self.piles[index].family = family.unwrap_or(0);
        self.piles[index].open.clear();
        self.push(index, row, args, blocks)
    }

    /// Puts a row on a pile, and takes its time from the self time of the slices around it.
    #[inline]
    fn push(
        &mut self,
        index: usize,
        row: Row,
        args: Args<'_>,
        blocks: &mut BlockWriter<'_>,
    ) -> Result<()> {
        let kind = self.kind;
        let piles = &mut self.piles;
        let family = piles[index].family;
        let depth = piles[index].open.len();
        let is_sharing = |row: &Row| family == 0 && shares_time(kind, index, row);
        if depth > 0
            && let Some(parent) = piles[index].lanes[depth - 1].last_mut()
            && !is_sharing(parent)
        {
            add_to_children(parent, row.dur_ns);
        }
        if is_sharing(&row) {
            let place = Place { pile: index, depth };
            self.innermost.begin(row.span(), place, |loser, lost_ns| {
                // A slice that is still open is the last on its lane.
                if let Some(open) = piles[loser.pile].lanes[loser.depth].last_mut() {
                    add_to_children(open, lost_ns);
                }
            });
        }
        piles[index].push(kind, row, args, blocks)
    }

    pub fn finish(self, blocks: &mut BlockWriter<'_>, tally: &mut Tally) -> Result<Vec<Lane>> {
        // The list stays in the catalog, so it gets no spare room.
        let mut lanes = Vec::with_capacity(self.piles.iter().map(|pile| pile.lanes.len()).sum());
        for writer in self.piles.into_iter().flat_map(|pile| pile.lanes) {
            lanes.extend(writer.finish(blocks, tally)?);
        }
        Ok(lanes)
    }

    /// Finds the pile that holds the parent of `row`. Of the rows that enclose it, the parent is the one that began last.
    #[inline]
    fn find_parent(&mut self, family: u32, row: &Row) -> Option<usize> {
        let first = &mut self.piles[0];
        let mut best = if first.family == family {
            first.parent_start(row).map(|start_ns| (start_ns, 0))
        } else {
            None
        };
        if !self.busy_until.is_empty()
            && let Some(busy) = self.busy_by_family.get(&family)
        {
            for &index in busy.iter().rev().take(PILES_SEARCHED) {
                if let Some(start_ns) = self.piles[index].parent_start(row) {
                    best = best.max(Some((start_ns, index)));
                }
            }
        }
        best.map(|(_, index)| index)
    }

    fn claim_pile(&mut self, family: Option<u32>, row: &Row) -> usize {
        let index = match self.free.pop() {
            Some(Reverse(index)) => index,
            None => {
                self.piles.push(Pile::default());
                self.piles.len() - 1
            }
        };
        self.busy_until.push(Reverse((row.end_ns(), index)));
        if let Some(family) = family {
            let piles = self.busy_by_family.entry(family).or_default();
            if piles.len() == 2 * PILES_SEARCHED {
                piles.drain(..PILES_SEARCHED);
            }
            piles.push(index);
        }
        index
    }

    #[inline]
    fn release_piles(&mut self, now_ns: i64) {
        while let Some(&Reverse((free_ns, index))) = self.busy_until.peek()
            && free_ns <= now_ns
        {
            self.busy_until.pop();
            self.free.push(Reverse(index));
            let family = self.piles[index].family;
            if let Some(piles) = self.busy_by_family.get_mut(&family) {
                piles.retain(|&busy| busy != index);
                if piles.is_empty() {
                    self.busy_by_family.remove(&family);
                }
            }
        }
    }
}
