//! The rows of several lanes as one run in time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Cursor, Row};
use crate::Result;

/// Where starts tie, the earlier cursor comes first; so with a track's lanes in order, parents precede their children.
pub struct OrderedRows {
    /// Each cursor, with the row that it gave last.
    cursors: Vec<(Cursor, Row)>,
    /// The start of that row and the index of the cursor, for all cursors but the current one.
    waiting: BinaryHeap<Reverse<(i64, usize)>>,
    current: Option<usize>,
}

impl OrderedRows {
    pub fn new(cursors: impl IntoIterator<Item = Cursor>) -> Result<Self> {
        let mut ordered = Self {
            cursors: Vec::new(),
            waiting: BinaryHeap::new(),
            current: None,
        };
        for mut cursor in cursors {
            if let Some(row) = cursor.next_row()? {
                ordered
                    .waiting
                    .push(Reverse((row.start_ns, ordered.cursors.len())));
                ordered.cursors.push((cursor, row));
            }
        }
        Ok(ordered)
    }

    /// The cursor gives the row's id and arguments.
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(Row, &Cursor)>> {
        if let Some(index) = self.current {
            let (cursor, head) = &mut self.cursors[index];
            match cursor.next_row()? {
                Some(row) => {
                    *head = row;
                    let own = (row.start_ns, index);
                    if let Some(mut first) = self.waiting.peek_mut()
                        && first.0 < own
                    {
                        // Another cursor is due first, and this one takes its place in the heap.
                        let (_, due) = std::mem::replace(&mut first.0, own);
                        self.current = Some(due);
                    }
                }
                None => self.current = None,
            }
        }
        self.current = self
            .current
            .or_else(|| self.waiting.pop().map(|Reverse((_, index))| index));
        Ok(self.current())
    }

    /// What [`next_row`](Self::next_row) gave last.
    #[inline]
    pub fn current(&self) -> Option<(Row, &Cursor)> {
        let (cursor, row) = &self.cursors[self.current?];
        Some((*row, cursor))
    }
}
