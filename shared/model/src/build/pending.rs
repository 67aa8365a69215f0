//! What a row holds while the builder has yet to pair it or to place it on a lane.
//!
//! Until then a row has no use for its `value`, so the builder keeps its notes there. None of them reaches a trace.

use crate::model::{Flags, Row, StringId, TaskId};

/// The notes of a slice have one of two forms. The usual one is a depth in the upper half and a family in the lower.
/// If this bit is set, the other 63 are a signed time in children, and the depth and the family are 0.
const HAS_CHILDREN_NS: i64 = i64::MIN;

impl Row {
    /// Marks one half of an async slice with the key that the other half has too.
    #[inline]
    pub(super) fn with_key(self, key: u64) -> Self {
        Self {
            value: key as i64,
            ..self
        }
    }

    /// The key of one half of an async slice, or of one point of a flow.
    #[inline]
    pub(super) fn key(&self) -> u64 {
        self.value as u64
    }

    pub(super) fn flow_point(
        key: u64,
        task: TaskId,
        ts_ns: i64,
        name: StringId,
        flags: Flags,
    ) -> Self {
        Self {
            start_ns: ts_ns,
            dur_ns: 0,
            value: key as i64,
            name: name.0,
            extra: task.0,
            flags,
        }
    }

    pub(super) fn flow_point_task(&self) -> TaskId {
        TaskId(self.extra)
    }

    /// Tells the layout how a whole slice nests. Only slices of one `family` can be parent and child. If two of them
    /// have the same start and end, the one with the lesser `depth` is the parent.
    #[inline]
    pub(super) fn with_nesting(self, depth: usize, family: u32) -> Self {
        Self {
            value: (depth as i64) << 32 | i64::from(family),
            ..self
        }
    }

    /// Tells the layout what to add to the time that it finds in a whole slice's children.
    pub(super) fn with_children_ns(self, children_ns: i64) -> Self {
        Self {
            value: HAS_CHILDREN_NS | children_ns,
            ..self
        }
    }

    #[inline]
    pub(super) fn nesting_depth(&self) -> i64 {
        // The form with a time in children is negative.
        self.value.max(0) >> 32
    }

    /// Gives a slice's family and clears the notes, so that the row is a finished slice that has no children yet.
    #[inline]
    pub(super) fn take_family(&mut self) -> u32 {
        let notes = std::mem::take(&mut self.value);
        if notes & HAS_CHILDREN_NS == 0 {
            return notes as u32;
        }
        // The shifts put the sign of the time in place of the mark.
        self.value = (notes << 1) >> 1;
        0
    }
}
