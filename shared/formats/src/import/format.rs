//! What a format tells the registry.

use super::Options;
use crate::Result;
use crate::build::Builder;
use crate::event::EventStream;
use crate::model::Trace;
use crate::source::{Head, Input};

/// The inputs of one source, never none, and how to read them.
#[doc(hidden)]
pub struct Files<'a> {
    pub inputs: Vec<Input>,
    pub options: &'a Options,
}

impl Files<'_> {
    /// The only input of a format that claims no sets.
    pub fn first(&self) -> &Input {
        &self.inputs[0]
    }

    /// The file's name, or the folder that a set shares.
    pub fn name(&self) -> &str {
        let folders = std::iter::successors(Some(self.first().name()), |path| {
            Some(path.rsplit_once('/')?.0)
        });
        let holds = |folder: &str, input: &Input| {
            input
                .name()
                .strip_prefix(folder)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let mut shared =
            folders.filter(|folder| self.inputs.iter().all(|input| holds(folder, input)));
        shared
            .next()
            .filter(|folder| !folder.is_empty())
            .unwrap_or(self.first().name())
    }
}

#[doc(hidden)]
pub enum Reader {
    Import(fn(&Files<'_>, &mut Builder) -> Result<()>),
    /// For what already is a trace.
    Open(fn(&Files<'_>) -> Result<Trace>),
}

/// Picks, by index, the sets of inputs that each make one source. No two inputs have the same name.
type Claim = fn(&[Input], &Options) -> Result<Vec<Vec<usize>>>;
type Stream = fn(&Files<'_>) -> Result<Box<dyn EventStream>>;

#[doc(hidden)]
pub struct Format {
    pub name: &'static str,
    pub about: &'static str,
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
