//! The critical path in the small form that a screen needs, which keeps it for as long as the user zooms.

use std::ops::Range;

use super::history::{Cause, History};
use super::path::{self, Segment, Start};
use super::sentences;
use crate::Result;
use crate::analysis::Query;
use crate::model::TaskId;
use crate::time::Span;

#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct Leg {
    pub span: Span,
    pub task: TaskId,
    pub cause: Cause,
}

pub struct Route {
    /// The task that it explains.
    #[doc(hidden)]
    pub task: TaskId,
    /// In time order, with no gaps.
    #[doc(hidden)]
    pub legs: Vec<Leg>,
}

impl Route {
    /// `None` where nothing has an end to walk back from.
    pub async fn find(query: &Query) -> Result<Option<Self>> {
        let Some(start) = Start::find(query).await? else {
            return Ok(None);
        };
        let mut legs = Vec::<Leg>::new();
        let join = |Segment {
                        span, task, cause, ..
                    }| match legs.last_mut() {
            Some(later) if (later.task, later.cause) == (task, cause) => {
                later.span.start_ns = span.start_ns
            }
            _ => legs.push(Leg { span, task, cause }),
        };
        path::walk(&mut History::new(query), start, join).await?;
        legs.reverse();
        Ok(Some(Self {
            task: start.task,
            legs,
        }))
    }

    #[doc(hidden)]
    pub fn index_at(&self, ts_ns: i64) -> Option<usize> {
        let index = self.legs.partition_point(|leg| leg.span.end_ns <= ts_ns);
        self.legs
            .get(index)
            .filter(|leg| leg.span.start_ns <= ts_ns)
            .map(|_| index)
    }

    /// From the first of these legs to the last.
    #[doc(hidden)]
    pub fn span_of(&self, legs: Range<usize>) -> Span {
        self.legs[legs.start]
            .span
            .union(self.legs[legs.end - 1].span)
    }
}

impl Leg {
    #[doc(hidden)]
    pub fn detail(self, query: &Query) -> Result<Option<String>> {
        let mut history = History::new(query);
        let Self { span, task, cause } = self;
        // Under a lock the call that matters is the waiter's, which a leg does not keep.
        let call = history
            .call_before(task, span.end_ns)?
            .filter(|call| call.row.end_ns() > span.start_ns);
        sentences::detail(
            &mut history,
            Segment {
                span,
                task,
                cause,
                call: call.filter(|_| cause != Cause::Lock),
            },
        )
    }
}
