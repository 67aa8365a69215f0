//! Summarises a lane for drawing, so that the cost depends on the number of pixels and not on the number of rows.
//!
//! Time is cut into columns of `2^shift` ns. A row at least as long as a column is a mark of its own. The shorter rows
//! that start in one column merge into one mark. Merging the marks of a finer shift gives exactly the marks of a
//! coarser one, so each inner node of a lane's index stores its marks at one shift, and serves every coarser view.
//!
//! For example, at shift 3 a column is 8 ns wide. Rows of 1 ns at the times 0, 2 and 5 become one mark of three rows. A
//! row of 20 ns at time 7 is longer than a column, so it is a second mark.

use super::{Actor, Flags, LaneId, Row, State, Trace, TrackKind};
use crate::Result;
use crate::store::Node;
use crate::time::Span;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    pub start_ns: i64,
    pub end_ns: i64,
    /// How many rows it stands for.
    pub rows: u64,
    /// The sum of their durations.
    pub covered_ns: i64,
    /// The ordinal of the longest row, which the next four fields describe.
    pub ordinal: u64,
    pub longest_ns: i64,
    pub name: u32,
    pub extra: u32,
    pub flags: Flags,
    /// See [`active_ns`](Self::active_ns) and [`min_max_last`](Self::min_max_last).
    pub(crate) measures: [i64; 3],
}

impl Mark {
    /// `None` for an idle CPU, which is drawn as nothing.
    #[inline]
    pub(crate) fn of(kind: TrackKind, row: &Row, ordinal: u64) -> Option<Self> {
        let measures = match kind {
            TrackKind::Cpu if row.as_cpu().actor() == Actor::Idle => return None,
            TrackKind::Counter => [row.as_counter().number().as_f64().to_bits() as i64; 3],
            TrackKind::States => [State::Running, State::Runnable, State::Blocked]
                .map(|state| row.dur_ns * i64::from(row.as_state().state() == state)),
            _ => [0; 3],
        };
        let Row {
            start_ns,
            dur_ns,
            name,
            extra,
            flags,
            ..
        } = *row;
        let end_ns = row.end_ns();
        Some(Self {
            start_ns,
            end_ns,
            rows: 1,
            covered_ns: dur_ns,
            ordinal,
            longest_ns: dur_ns,
            name,
            extra,
            flags,
            measures,
        })
    }

    /// The longest row, without its times, its result and its other numbers, which a mark does not keep.
    #[doc(hidden)]
    pub fn longest(&self) -> Row {
        Row {
            name: self.name,
            extra: self.extra,
            flags: self.flags,
            ..Row::default()
        }
    }

    /// On a state track: the time spent running, runnable and blocked.
    #[doc(hidden)]
    pub fn active_ns(&self) -> [i64; 3] {
        self.measures
    }

    /// On a counter track: the least, the greatest and the last value.
    #[doc(hidden)]
    pub fn min_max_last(&self) -> [f64; 3] {
        self.measures.map(|bits| f64::from_bits(bits as u64))
    }

    #[inline]
    fn absorb(&mut self, next: &Self, kind: TrackKind) {
        let measures = if kind == TrackKind::Counter {
            let [min, max, _] = self.min_max_last();
            let [next_min, next_max, last] = next.min_max_last();
            [min.min(next_min), max.max(next_max), last].map(|value| value.to_bits() as i64)
        } else {
            [0, 1, 2].map(|index| self.measures[index].saturating_add(next.measures[index]))
        };
        *self = Self {
            start_ns: self.start_ns,
            end_ns: next.end_ns,
            rows: self.rows.saturating_add(next.rows),
            covered_ns: self.covered_ns.saturating_add(next.covered_ns),
            measures,
            ..if next.longest_ns > self.longest_ns {
                *next
            } else {
                *self
            }
        };
    }
}

/// The marks of a run of rows at one shift.
pub(crate) struct Summary {
    kind: TrackKind,
    pub shift: u8,
    pub marks: Vec<Mark>,
}

impl Summary {
    const MAX_SHIFT: u8 = 62;

    pub fn new(kind: TrackKind, shift: u8) -> Self {
        Self {
            kind,
            shift: shift.min(Self::MAX_SHIFT),
            marks: Vec::new(),
        }
    }

    #[inline]
    pub fn push(&mut self, next: Mark) {
        match self.marks.last_mut() {
            Some(last) if Self::merging_shift(last, &next) <= self.shift => {
                last.absorb(&next, self.kind);
            }
            _ => self.marks.push(next),
        }
    }

    /// Goes to the finest shift, from `min_shift` up, that leaves at most `max_marks`.
    pub(crate) fn coarsen(&mut self, min_shift: u8, max_marks: usize) {
        // How many pairs of neighbours merge at each shift, and not at a finer one.
        let mut merging_at = [0; 65];
        for pair in self.marks.windows(2) {
            merging_at[usize::from(Self::merging_shift(&pair[0], &pair[1]))] += 1;
        }
        let mut left = self.marks.len();
        let fits = merging_at.iter().position(|merged| {
            left -= merged;
            left <= max_marks
        });
        let shift = fits
            .map_or(Self::MAX_SHIFT, |shift| shift as u8)
            .max(min_shift)
            .min(Self::MAX_SHIFT);
        if shift > self.shift {
            let kind = self.kind;
            self.shift = shift;
            self.marks.dedup_by(|next, last| {
                let merges = Self::merging_shift(last, next) <= shift;
                if merges {
                    last.absorb(next, kind);
                }
                merges
            });
        }
    }

    /// The finest shift at which two neighbours start in one column and the second is shorter than a column.
    #[inline]
    fn merging_shift(last: &Mark, next: &Mark) -> u8 {
        // Both hold once the shift drops every bit in which the starts differ, and every bit of the length.
        let bits = ((last.start_ns ^ next.start_ns) | next.longest_ns) as u64;
        (u64::BITS - bits.leading_zeros()) as u8
    }
}

impl Trace {
    /// The marks of a lane that touch `window`. A counter also gives the mark before, whose last value still holds.
    #[doc(hidden)]
    pub fn marks(&self, lane: LaneId, window: Span, shift: u8) -> Result<Vec<Mark>> {
        let Some((track, found)) = self.lane(lane) else {
            return Ok(Vec::new());
        };
        let view = View::new(track.kind, window, shift);
        let mut summary = Summary::new(track.kind, shift);
        let mut unvisited = view.select(&[found.root], |node| node.span).to_vec();
        while let Some(node) = unvisited.pop() {
            if node.is_leaf() {
                let rows = self.blocks.rows(&node)?;
                let marks = view
                    .range(&rows, Row::span)
                    .map(|at| Mark::of(track.kind, &rows[at], node.first_ordinal + at as u64));
                for mark in marks.flatten() {
                    summary.push(mark);
                }
            } else if node.serves(shift) {
                let marks = self.blocks.summary(&node)?;
                for &mark in view.select(&marks, mark_span).iter() {
                    summary.push(mark);
                }
            } else {
                unvisited.extend(
                    view.select(&self.blocks.children(&node)?, |child| child.span)
                        .iter()
                        .rev(),
                );
            }
        }
        let exact_view = View {
            span: window,
            ..view
        };
        Ok(exact_view.select(&summary.marks, mark_span).to_vec())
    }

    /// Tells the source what [`marks`](Self::marks) will read for these lanes, a level of the index at a time.
    #[doc(hidden)]
    pub fn prefetch_marks(&self, lanes: &[LaneId], window: Span, shift: u8) -> Result<()> {
        let mut level: Vec<(View, Node)> = Vec::new();
        for (track, lane) in lanes.iter().filter_map(|&lane| self.lane(lane)) {
            let view = View::new(track.kind, window, shift);
            level.extend(
                view.select(&[lane.root], |node| node.span)
                    .iter()
                    .map(|&node| (view, node)),
            );
        }
        while !level.is_empty() {
            self.blocks
                .prefetch(level.iter().map(|(_, node)| node.block_for(shift)));
            for (view, node) in std::mem::take(&mut level) {
                if !node.is_leaf() && !node.serves(shift) {
                    let children = self.blocks.children(&node)?;
                    level.extend(
                        view.select(&children, |child| child.span)
                            .iter()
                            .map(|&child| (view, child)),
                    );
                }
            }
        }
        Ok(())
    }

    /// Whether [`marks`](Self::marks) would have nothing to wait for.
    #[doc(hidden)]
    pub fn has_marks_at_hand(&self, lane: LaneId, window: Span, shift: u8) -> bool {
        let Some((track, found)) = self.lane(lane) else {
            return true;
        };
        let view = View::new(track.kind, window, shift);
        let mut unvisited = view.select(&[found.root], |node| node.span).to_vec();
        while let Some(node) = unvisited.pop() {
            if !self.blocks.is_at_hand(node.block_for(shift)) {
                return false;
            }
            if !node.is_leaf() && !node.serves(shift) {
                let Ok(children) = self.blocks.children(&node) else {
                    return false;
                };
                unvisited.extend(view.select(&children, |child| child.span));
            }
        }
        true
    }
}

fn mark_span(mark: &Mark) -> Span {
    Span::new(mark.start_ns, mark.end_ns)
}

/// The part of a lane that is needed to draw a window.
#[derive(Clone, Copy)]
struct View {
    span: Span,
    /// True if the last item before the span is needed too.
    keeps_previous: bool,
}

impl View {
    /// Covers whole columns, and the one before, whose mark may reach into the window.
    fn new(kind: TrackKind, window: Span, shift: u8) -> Self {
        let column_ns = 1i64 << shift.min(Summary::MAX_SHIFT);
        let span = Span::new(
            (window.start_ns & -column_ns).saturating_sub(column_ns),
            window.end_ns | (column_ns - 1),
        );
        Self {
            span,
            keeps_previous: kind == TrackKind::Counter,
        }
    }

    fn range<T>(&self, items: &[T], span_of: impl Fn(&T) -> Span) -> std::ops::Range<usize> {
        let end = items.partition_point(|item| span_of(item).start_ns <= self.span.end_ns);
        let start = items[..end].partition_point(|item| span_of(item).end_ns < self.span.start_ns);
        start.saturating_sub(self.keeps_previous.into())..end
    }

    fn select<'a, T>(&self, items: &'a [T], span_of: impl Fn(&T) -> Span) -> &'a [T] {
        &items[self.range(items, span_of)]
    }
}
