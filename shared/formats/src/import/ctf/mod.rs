//! The Common Trace Format, versions 1.8 and 2, as LTTng, Zephyr, barectf, DPDK and perf write it.
//!
//! Reading goes in layers. `metadata` parses the description of the events, and `decode` compiles it.
//! A `cursor` reads one file, a `stream` adds times and losses, and a `collection` merges the streams
//! in time order. `agent events` prints that collection, and `meaning` turns it into a trace.

mod claim;
mod collection;
mod cursor;
mod decode;
mod discover;
mod fields;
mod meaning;
mod metadata;
mod silences;
mod stream;

use self::collection::Collection;
use super::{Files, Format};
use crate::build::Builder;
use crate::event::EventStream;
use crate::time::Span;
use crate::{Error, Position, Result, WarningKind, Warnings};

pub(crate) const FORMAT: Format = Format::new(
    "ctf",
    "Common Trace Format 1.8 and 2: LTTng, Zephyr, barectf",
    claim::has_magic,
    import,
)
.with_sets(claim::claim)
.with_events(events);

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    meaning::import(
        open(files, Span::ALL, true)?,
        files.options.architecture,
        trace,
    )
}

fn events(files: &Files<'_>) -> Result<Box<dyn EventStream>> {
    let window = files.options.window.map_or(Span::ALL, |window| {
        window.shifted(files.options.offset_of(files).saturating_neg())
    });
    Ok(Box::new(open(files, window, files.options.all_messages)?))
}

fn open(files: &Files<'_>, window: Span, all_messages: bool) -> Result<Collection> {
    let mut warnings = Warnings::default();
    let mut windowed = Vec::new();
    if let [only] = &files.inputs[..]
        && only.container().is_none()
        && files.options.metadata.is_none()
    {
        warnings.add_as(
            WarningKind::Request,
            only.name(),
            Position::Whole,
            "this is only the trace's metadata; open the folder that holds it",
        );
    }
    let folders = claim::folders(&files.inputs, files.options)?;
    for trace in discover::traces(folders, &files.options.scratch, &mut warnings)? {
        let common = if files.options.intersect {
            trace.intersection()
        } else {
            Ok(Span::ALL)
        };
        let common =
            common.map_err(|message| Error::invalid(&trace.name, Position::Whole, message))?;
        if let Some(window) = common.intersection(window) {
            windowed.push((trace, window));
        }
    }
    Collection::new(windowed, all_messages, warnings)
}
