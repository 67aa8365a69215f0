//! What there is to say of one segment beyond its cause.

use super::finding::{NamedCall, Part, Rival};
use super::flows::findings::largest_slices;
use super::kernel::{History, evidence};
use super::segment::{Cause, Object, Segment};
use super::sentences;
use crate::Result;
use crate::model::TaskId;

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

pub fn describe(history: &mut History<'_>, segment: &Segment) -> Result<Option<String>> {
    let Segment { task, span, .. } = *segment;
    let query = history.query;
    let detail = match (segment.cause, segment.object) {
        (Cause::Running, _) => {
            let functions = evidence::hottest_functions(history, task, span)?;
            Some(Detail::Largest(functions))
        }
        (Cause::Runnable, _) => evidence::who_had_the_cpu(history, task, span)?.map(Detail::Rival),
        (_, Object::Call(call)) => {
            let named = evidence::named_call(&query.trace, call.id, call.name())?;
            Some(Detail::Call(named))
        }
        (_, Object::Slice { id, .. }) => {
            let slices = largest_slices(&query.trace, id.lane.track, span)?;
            Some(Detail::Largest(slices))
        }
        (_, Object::Flow { name, sender }) => {
            let name = query.trace.text(name)?.to_string();
            Some(Detail::Flow { name, sender })
        }
        (_, Object::None) => None,
    };
    Ok(sentences::detail(
        query.catalog(),
        task,
        detail,
        segment.inference,
    ))
}
