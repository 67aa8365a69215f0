//! Changes the order of bands. A band moves among those of its group, and a pinned one among the pinned.

use serde::{Deserialize, Serialize};

use super::{Arrangement, BandId, Place, Timeline};

/// `band` goes next to `beside`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub band: BandId,
    pub beside: BandId,
    pub is_below: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    Up,
    Down,
    /// Past whatever lies at this height, as [`Place::top_px`] counts.
    At(f64),
}

/// Moves `moved` to just above or just below `beside`. If the list lacks either, it is left as it is.
fn put_beside<T: PartialEq>(list: &mut [T], moved: &T, beside: &T, is_below: bool) {
    let position = |wanted| list.iter().position(|item| item == wanted);
    let (Some(from), Some(to)) = (position(moved), position(beside)) else {
        return;
    };
    if from < to {
        list[from..to + usize::from(is_below)].rotate_left(1);
    } else if from > to {
        list[to + usize::from(is_below)..=from].rotate_right(1);
    }
}

pub(super) fn reorder(siblings: &mut [BandId], moves: &[Move]) {
    for step in moves {
        put_beside(siblings, &step.band, &step.beside, step.is_below);
    }
}

impl Timeline {
    /// The new arrangement, and the band's place in it. `None` if it cannot go further.
    pub fn moved(
        &self,
        arrangement: &Arrangement,
        (band, is_pinned): (BandId, bool),
        to: Destination,
    ) -> Option<(Arrangement, Place)> {
        let layout = self.layout(arrangement);
        let node = self.outline.nodes.get(band.0 as usize)?;
        let is_sibling = |id| is_pinned || self.outline.node(id).parent == node.parent;
        let siblings: Vec<_> = layout
            .bands
            .iter()
            .filter(|other| other.place.is_pinned == is_pinned && is_sibling(other.id))
            .collect();
        let from = siblings.iter().position(|other| other.id == band)?;
        let to = match to {
            Destination::Up => from.checked_sub(1)?,
            Destination::Down => from + 1,
            Destination::At(y_px) => siblings
                .partition_point(|other| f64::from(other.place.top_px) <= y_px)
                .saturating_sub(1),
        };
        if to == from {
            return None;
        }
        let beside = siblings.get(to)?.id;
        let is_below = to > from;
        let mut next = arrangement.clone();
        if is_pinned {
            put_beside(
                &mut next.pinned,
                &node.key,
                &self.outline.node(beside).key,
                is_below,
            );
        } else {
            // Several moves of one band in a row need only the last, which keeps links short.
            next.moves.pop_if(|last| last.band == band);
            next.moves.push(Move {
                band,
                beside,
                is_below,
            });
        }
        let layout = self.layout(&next);
        let placed = layout
            .bands
            .iter()
            .find(|other| other.id == band && other.place.is_pinned == is_pinned)?;
        Some((next, placed.place))
    }
}
