//! What there is to say of one segment beyond its cause.

use super::finding::Part;
use super::flows::findings::largest_slices;
use super::kernel::facts::{NamedCall, Rival};
use super::kernel::{History, evidence};
use super::segment::{Cause, Object, Segment};
use super::sentences;
use crate::Result;
use crate::model::{TaskId, TaskRows};

pub enum Detail {
    /// The functions or slices that have most of the time.
    Largest(Vec<Part>),
    Rival(Rival),
    Call(NamedCall),
    Flow {
        name: String,
        sender: TaskId,
    },
}

pub struct Describer<'q> {
    history: History<'q>,
    /// Built for the first segment that is in a slice.
    rows: Option<TaskRows>,
}

impl<'q> Describer<'q> {
    pub fn new(history: History<'q>) -> Self {
        Self {
            history,
            rows: None,
        }
    }

    pub fn describe(&mut self, segment: &Segment) -> Result<Option<String>> {
        let detail = self.look_up(segment)?;
        let catalog = self.history.query.catalog();
        Ok(sentences::detail(
            catalog,
            segment.task,
            detail,
            segment.inference,
        ))
    }

    fn look_up(&mut self, segment: &Segment) -> Result<Option<Detail>> {
        let Segment { task, span, .. } = *segment;
        let trace = &self.history.query.trace;
        Ok(match (segment.cause, segment.object) {
            (Cause::Running, _) => {
                let functions = evidence::hottest_functions(&self.history, task, span)?;
                Some(Detail::Largest(functions))
            }
            (Cause::Runnable, _) => {
                evidence::who_had_the_cpu(&mut self.history, task, span)?.map(Detail::Rival)
            }
            (Cause::Slice, _) => {
                let rows = self.rows.get_or_insert_with(|| TaskRows::new(trace));
                Some(Detail::Largest(largest_slices(trace, rows, task, span)?))
            }
            (_, Object::Call(call)) => Some(Detail::Call(evidence::named_call(
                trace,
                call.id,
                call.name(),
            )?)),
            (_, Object::Flow { name, sender }) => {
                let name = trace.text(name)?.to_string();
                Some(Detail::Flow { name, sender })
            }
            (_, Object::Slice { .. } | Object::None) => None,
        })
    }
}
