//! Makes one trace from others: merged onto one clock, shifted, cut to a time range, or edited.

mod align;
mod copy;
mod identity;
pub mod redact;
#[cfg(test)]
mod tests;

pub use copy::{Edit, FunctionTexts};

use self::copy::Copier;
use crate::import::{Options, intersects_itself};
use crate::model::Trace;
use crate::time::Span;
use crate::{Error, Result};

/// A trace, and what the user adds to its times on top of any alignment.
#[derive(Clone)]
pub struct Part {
    pub trace: Trace,
    pub offset_ns: i64,
}

/// Puts the parts on the clock of the first that has one. The same thread in two parts becomes one task.
pub fn merge(parts: &[Part], options: &Options) -> Result<Trace> {
    if let [only] = parts
        && only.offset_ns == 0
    {
        return Ok(only.trace.clone());
    }
    let mut copier = Copier::new(options);
    let shifts = align::shifts(parts, &mut copier.catalog.warnings);
    let mut sources = parts.iter().flat_map(|part| &part.trace.catalog().sources);
    let intersects = options.intersect
        && parts.len() > 1
        && !sources.all(|source| intersects_itself(&source.format));
    let kept = if intersects {
        common_span(parts, &shifts)?
    } else {
        Span::ALL
    };
    let machines = identity::machines(parts);
    for ((part, shift), machine) in parts.iter().zip(shifts).zip(machines) {
        copier.add(&part.trace, shift, machine, kept, &Keep)?;
    }
    copier.finish()
}

/// The time that all parts with a clock cover, once they are shifted.
fn common_span(parts: &[Part], shifts: &[align::Shift]) -> Result<Span> {
    let mut common = Span::ALL;
    for (part, shift) in parts.iter().zip(shifts) {
        let Some(span) = part.trace.catalog().span else {
            continue;
        };
        let Some(narrower) = common.intersection(span.shifted(shift.total_ns)) else {
            let message = "the files have no time in common, so --intersect leaves nothing";
            return Err(Error::Unanswerable(message.to_owned()));
        };
        common = narrower;
    }
    Ok(common)
}

/// Keeps `span`, with the rows that cross its edges clipped.
pub fn clip(trace: &Trace, span: Span, options: &Options) -> Result<Trace> {
    if trace.catalog().span.is_none_or(|whole| span.covers(whole)) {
        Ok(trace.clone())
    } else {
        copy(trace, span, &Keep, options)
    }
}

/// Copies `span` of a trace through `edit`. Nothing that the copy does not use is carried over, and neither are the
/// original events, which would undo the edit.
pub fn edit(trace: &Trace, span: Span, edit: &dyn Edit, options: &Options) -> Result<Trace> {
    let mut edited = copy(trace, span, edit, options)?;
    edited.originals = Default::default();
    Ok(edited)
}

fn copy(trace: &Trace, span: Span, edit: &dyn Edit, options: &Options) -> Result<Trace> {
    let mut copier = Copier::new(options);
    copier.add(trace, align::Shift::default(), None, span, edit)?;
    copier.finish()
}

struct Keep;

impl Edit for Keep {}
