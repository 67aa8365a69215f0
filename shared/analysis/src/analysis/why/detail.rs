//! What there is to say of one segment beyond its cause.

use super::finding::Part;
use super::flows::findings::largest_slices;
use super::hot::HotFunction;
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
    Lock {
        waiter: TaskId,
        wait: NamedCall,
        doing: Cause,
    },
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

    /// The program's own function that a segment was in.
    pub fn function(&mut self, segment: &Segment) -> Result<Option<String>> {
        let trace = &self.history.query.trace;
        match segment.doing() {
            Cause::Running => Ok(evidence::own_function(&self.hot_functions(segment)?)),
            Cause::Runnable | Cause::Slice | Cause::Flow | Cause::NoSlice => Ok(None),
            _ => {
                let function = self.history.function_waiting(segment.task, segment.span)?;
                evidence::text_of(trace, function)
            }
        }
    }

    /// What a segment waited for.
    pub fn object(&self, segment: &Segment) -> Result<Option<String>> {
        let call = match (segment.cause, segment.object) {
            (_, Object::Lock { contention, .. }) => contention.wait,
            (Cause::Running | Cause::Timer, _) => return Ok(None),
            (_, Object::Call(call)) => call.id,
            _ => return Ok(None),
        };
        evidence::object_of(&self.history.query.trace, call)
    }

    fn hot_functions(&mut self, segment: &Segment) -> Result<Vec<HotFunction>> {
        let mut samples = Vec::new();
        self.history
            .read_samples(segment.task, segment.span, &mut samples)?;
        evidence::hot_functions(&self.history.query.trace, &samples)
    }

    fn look_up(&mut self, segment: &Segment) -> Result<Option<Detail>> {
        let Segment { task, span, .. } = *segment;
        let trace = &self.history.query.trace;
        Ok(match (segment.cause, segment.object) {
            (Cause::Running, _) => {
                let functions = self.hot_functions(segment)?.into_iter();
                let parts = functions.map(|hot| Part {
                    name: hot.name,
                    percent: hot.percent,
                });
                Some(Detail::Largest(parts.collect()))
            }
            (Cause::Runnable, _) => {
                evidence::who_had_the_cpu(&mut self.history, task, span)?.map(Detail::Rival)
            }
            (Cause::Slice, _) => {
                let rows = self.rows.get_or_insert_with(|| TaskRows::new(trace));
                Some(Detail::Largest(largest_slices(trace, rows, task, span)?))
            }
            (_, Object::Call(call)) => Some(Detail::Call(evidence::named_call(trace, call.id)?)),
            (
                _,
                Object::Lock {
                    contention, doing, ..
                },
            ) => Some(Detail::Lock {
                waiter: contention.waiter,
                wait: evidence::named_call(trace, contention.wait)?,
                doing,
            }),
            (_, Object::Flow { name, sender }) => {
                let name = trace.text(name)?.to_string();
                Some(Detail::Flow { name, sender })
            }
            (_, Object::Slice { .. } | Object::None) => None,
        })
    }
}
