//! How an importer describes its format: how to recognise it, and how to read it.

use super::Options;
use crate::Result;
use crate::build::Builder;
use crate::event::EventStream;
use crate::model::Trace;
use crate::source::{Head, Input};

/// The files that together make one source, and the options to read them with. There is always at
/// least one file.
#[doc(hidden)]
pub struct Files<'a> {
    pub inputs: Vec<Input>,
    pub options: &'a Options,
}

impl Files<'_> {
    /// The first file. For a format that does not span files, it is the only one.
    pub fn first(&self) -> &Input {
        &self.inputs[0]
    }

    /// The name of the only file, or of the deepest folder that holds all the files.
    pub fn name(&self) -> &str {
        let first = self.first().name();
        let mut path = first;
        while !self
            .inputs
            .iter()
            .all(|input| is_within(input.name(), path))
        {
            match path.rsplit_once('/') {
                Some((parent, _)) => path = parent,
                None => return first,
            }
        }
        if path.is_empty() { first } else { path }
    }
}

/// Whether `name` is `path` itself, or a file somewhere below it.
fn is_within(name: &str, path: &str) -> bool {
    name.strip_prefix(path)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[doc(hidden)]
pub enum Reader {
    /// Reads the files and reports their events to the builder.
    Import(fn(&Files<'_>, &mut Builder) -> Result<()>),
    /// For a file that already holds a finished trace.
    Open(fn(&Files<'_>) -> Result<Trace>),
}

/// Finds the groups of files that each make one source, and gives them as indices into the slice.
/// No two of the inputs have the same name.
type Claim = fn(&[Input], &Options) -> Result<Vec<Vec<usize>>>;
type Stream = fn(&Files<'_>) -> Result<Box<dyn EventStream>>;

#[doc(hidden)]
pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
    /// Says whether the start of a file looks like this format.
    pub(super) sniff: fn(&Head) -> bool,
    pub(super) reader: Reader,
    pub(super) claim: Option<Claim>,
    pub(super) stream: Option<Stream>,
}

impl Format {
    pub const fn new(
        name: &'static str,
        about: &'static str,
        sniff: fn(&Head) -> bool,
        import: fn(&Files<'_>, &mut Builder) -> Result<()>,
    ) -> Self {
        Self {
            name,
            about,
            sniff,
            reader: Reader::Import(import),
            claim: None,
            stream: None,
        }
    }

    /// For a format that spans files. Sets are claimed before any single file is sniffed.
    pub const fn with_sets(mut self, claim: Claim) -> Self {
        self.claim = Some(claim);
        self
    }

    /// Lets `agent events` print the source's own events, without building a trace.
    pub const fn with_events(mut self, stream: Stream) -> Self {
        self.stream = Some(stream);
        self
    }
}
