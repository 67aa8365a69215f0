//! What an analysis declares. Its command, its tab, its SQL table and its stored answer are all made from that.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::query::Answer;
use super::settings::Given;
use super::{ALL, Job, Query, Setting};
use crate::event::Event;
use crate::model::{Catalog, Reads};
use crate::store::JsonBlock;
use crate::table::Table;
use crate::{Error, Result};

#[non_exhaustive]
pub struct Analysis {
    /// The name of the command.
    pub name: &'static str,
    /// The title of the tab.
    pub title: &'static str,
    pub about: &'static str,
    /// For `--help` and the man page. Each is a command line without its leading `agent NAME`.
    pub examples: &'static [&'static str],
    pub options: &'static [Setting],
    /// Pass this on as `Options::reads`, if the trace is loaded for this analysis alone.
    pub reads: Reads,
    /// Whether the trace has what it needs to give any rows.
    pub applies: fn(&Catalog) -> bool,
    #[doc(hidden)]
    pub presentation: Presentation,
    /// Set if the analysis can answer from a source's original events alone. The command then tries that first, and
    /// is spared loading a trace.
    #[doc(hidden)]
    pub event_reader: Option<NewEventReader>,
    /// Set if a large `.twl` file stores the results for the whole trace.
    pub(super) stored: Option<Stored>,
    pub(super) answer: fn(Query) -> Answer,
}

/// How the viewer shows the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presentation {
    Grid,
    HeatMap,
}

type NewEventReader = fn(&Given) -> Result<Box<dyn EventReader>>;

/// An analysis of a stream of events. Give it all the events, in order, each time that `next_pass` returns true.
pub trait EventReader {
    fn next_pass(&mut self) -> Result<bool>;
    fn add(&mut self, event: &Event);
    /// True if the events that it was given are not enough, so that the analysis must be run on the trace.
    fn needs_tracks(&self) -> bool;
    fn into_table(self: Box<Self>) -> Result<Table>;
}

pub(super) struct Stored {
    /// Raise it whenever the results or their type change. Results stored under another revision are worked out again.
    pub revision: u32,
    /// False for a trace on which the analysis is quick even without stored results.
    pub is_worthwhile: fn(&Catalog) -> bool,
    /// Gives a value of the type that the analysis reads back with [`Analysis::recall_or`].
    pub work_out: fn(Query) -> Answer<JsonBlock>,
}

impl Stored {
    pub fn block<T: Serialize>(
        results: impl Future<Output = Result<T>> + 'static,
    ) -> Answer<JsonBlock> {
        Box::pin(async { JsonBlock::of(&results.await?) })
    }

    fn key(&self, analysis: &Analysis) -> String {
        format!("{}/{}", analysis.name, self.revision)
    }
}

impl Analysis {
    /// Fills in the fields that a declaration may leave out. It must give its own name, title, about, examples and answer.
    pub(super) const DEFAULTS: Self = Self {
        name: "",
        title: "",
        about: "",
        examples: &[],
        options: &[],
        reads: Reads::Everything,
        applies: |_| true,
        presentation: Presentation::Grid,
        event_reader: None,
        stored: None,
        answer: |_| Box::pin(async { Ok(Table::default()) }),
    };

    /// Starts a job that the caller drives, and may drop at any step.
    pub fn start(&self, query: Query) -> Job<Table> {
        Job::new(query, self.answer)
    }

    pub fn run(&self, query: Query) -> Result<Table> {
        for (name, _) in &query.settings {
            if self.options.iter().all(|known| known.name != name) {
                return Err(Error::Usage(format!(
                    "{} has no option {name:?}",
                    self.name
                )));
            }
        }
        self.start(query).finish()
    }

    /// Reads the results that the file has stored for this query, or else awaits `work_out`.
    pub(super) async fn recall_or<T: DeserializeOwned>(
        &self,
        query: &Query,
        work_out: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match self.stored_index(query) {
            Some(index) => {
                let (_, block) = query.catalog().answers[index];
                query.trace.blocks.json(block)
            }
            None => work_out.await,
        }
    }

    pub(super) fn is_stored_for(&self, query: &Query) -> bool {
        self.stored_index(query).is_some()
    }

    /// A file stores results only for the whole trace, with every setting at its default.
    fn stored_index(&self, query: &Query) -> Option<usize> {
        if !query.is_whole() || !query.settings.is_empty() {
            return None;
        }
        let key = self.stored.as_ref()?.key(self);
        let answers = &query.catalog().answers;
        answers.iter().position(|(name, _)| *name == key)
    }
}

/// The results that a large file stores, each under its key.
pub fn answers_to_keep(query: &Query) -> Result<Vec<(String, JsonBlock)>> {
    let mut answers = Vec::new();
    for analysis in ALL {
        if let Some(stored) = &analysis.stored
            && (stored.is_worthwhile)(query.catalog())
        {
            let block = Job::new(query.clone(), stored.work_out).finish()?;
            answers.push((stored.key(analysis), block));
        }
    }
    Ok(answers)
}
