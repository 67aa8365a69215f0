//! Our own format, which carries everything.

use std::io::{Read, Write};

use super::Exporter;
use crate::analysis::{self, Query};
use crate::model::{Trace, Track};
use crate::source::ScratchSpace;
use crate::{Result, parallel, store};

/// A trace with fewer rows is saved without answers, since working a table out is then as quick as reading it.
const ROWS_WORTH_ANSWERS: u64 = if cfg!(test) { 1000 } else { 200_000 };
/// Copying the lanes and working out the answers each take memory for every track. From this many on, they take turns.
const TRACKS_TOO_MANY_TO_OVERLAP: usize = 100_000;

pub const EXPORTER: Exporter = Exporter::new("twl", "Tracewell", &[".twl"], |trace, out, space| {
    write_twl(trace, out, space)?;
    Ok(Vec::new())
});

/// Whether these bytes begin a `.twl` file.
pub fn is_twl(mut file: impl Read) -> bool {
    let mut start = [0; store::MAGIC.len()];
    file.read_exact(&mut start).is_ok() && start == store::MAGIC
}

pub fn write_twl(trace: &Trace, out: &mut dyn Write, space: &ScratchSpace) -> Result<()> {
    let tracks = trace.catalog().tracks.iter();
    let rows = tracks.map(Track::rows).fold(0, u64::saturating_add);
    if rows < ROWS_WORTH_ANSWERS {
        return store::save(trace, || Ok(Vec::new()), out, space);
    }
    let answers = || {
        let mut answers = analysis::answers_to_keep(&Query::new(trace))?;
        if let Some(overview) = analysis::activity::over_time(trace)? {
            answers.push((
                analysis::activity::ANSWER.to_owned(),
                store::JsonBlock::of(&overview)?,
            ));
        }
        Ok(answers)
    };
    if trace.catalog().tracks.len() >= TRACKS_TOO_MANY_TO_OVERLAP {
        let answers = answers()?;
        return store::save(trace, || Ok(answers), out, space);
    }
    parallel::meanwhile(answers, |answers| store::save(trace, answers, out, space))
}
