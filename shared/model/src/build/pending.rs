//! What a row holds while the builder has yet to pair it or to place it on a lane.
//!
//! Until then a row has no use for its `value`, so the builder keeps its notes there. None of them reaches a trace.

use crate::model::{Flags, Row, StringId, TaskId};

/// The notes of a slice have one of two forms. The usual one is a depth in the upper half and a family in the lower.
/// If this bit is set, the lowest [`SHORT_FAMILY_BITS`] are the family, and those between are a time in children.
const HAS_CHILDREN_NS: i64 = i64::MIN;
const SHORT_FAMILY_BITS: u32 = 12;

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

    /// As [`with_nesting`](Self::with_nesting), for a slice that has lost `children_ns` of its self time before the
    /// layout takes off that of its children. `None` if the numbers do not fit: the time may be up to 26 days.
    pub(super) fn with_children_ns(self, children_ns: i64, family: u32) -> Option<Self> {
        let fits = (0..=i64::MAX >> SHORT_FAMILY_BITS).contains(&children_ns)
            && family < 1 << SHORT_FAMILY_BITS;
        fits.then_some(Self {
            value: HAS_CHILDREN_NS | children_ns << SHORT_FAMILY_BITS | i64::from(family),
            ..self
        })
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
        self.value = (notes & !HAS_CHILDREN_NS) >> SHORT_FAMILY_BITS;
        notes as u32 % (1 << SHORT_FAMILY_BITS)
    }
}
