//! One module for each question. Each entry of [`ALL`] is a command of the agent and a tab of the viewer.

#[doc(hidden)]
pub mod activity;
mod counters;
#[doc(hidden)]
pub mod diff;
mod gist;
mod grouping;
mod info;
mod latency;
mod maps;
mod memory;
mod query;
pub(crate) mod sched;
mod slices;
mod spread;
#[doc(hidden)]
pub mod stacks;
mod syscalls;
mod systime;
mod tasks;
#[doc(hidden)]
pub mod why;

#[doc(hidden)]
pub use gist::command_gist;
pub use info::Info;
pub use latency::Latency;
pub use query::{Job, Query};
#[doc(hidden)]
pub use tasks::busiest_tasks;

use self::query::Answer;
use crate::model::{Catalog, TrackKind};
use crate::store::JsonBlock;
use crate::table::Table;
use crate::{Error, Result};

pub const ALL: &[Analysis] = &[
    tasks::ANALYSIS,
    why::ANALYSIS,
    syscalls::ANALYSIS,
    systime::ANALYSIS,
    sched::ANALYSIS,
    slices::ANALYSIS,
    counters::ANALYSIS,
    stacks::ANALYSIS,
    latency::ANALYSIS,
    memory::ANALYSIS,
    maps::ANALYSIS,
    why::WAITS,
    // One line for each analysis, in the order of the viewer's tabs.
];

/// Raise it when a result of an analysis in [`KEPT_IN_FILES`] changes, so that stored answers are worked out again.
const ANSWERS_REVISION: u32 = 3;
const KEPT_IN_FILES: [&str; 5] = ["tasks", "syscalls", "slices", "counters", "why"];

pub fn find(name: &str) -> Option<&'static Analysis> {
    ALL.iter().find(|analysis| analysis.name == name)
}

#[non_exhaustive]
pub struct Analysis {
    /// Of the command.
    pub name: &'static str,
    /// Of the tab.
    pub title: &'static str,
    pub about: &'static str,
    pub options: &'static [Setting],
    /// Whether the trace has what it needs to give any rows.
    pub applies: fn(&Catalog) -> bool,
    answer: fn(Query) -> Answer,
}

/// A `--name` flag of the command, and a control on the tab.
pub struct Setting {
    pub name: &'static str,
    pub help: &'static str,
    pub kind: SettingKind,
}

#[non_exhaustive]
pub enum SettingKind {
    Switch,
    /// The first is the default.
    Choice(&'static [&'static str]),
    Text {
        placeholder: &'static str,
    },
    /// Text that may be given several times.
    List {
        placeholder: &'static str,
    },
}

impl Analysis {
    /// For [`Options::tracks_read`](crate::import::Options::tracks_read). Those that name their tracks read no arguments.
    pub fn tracks_read(&self) -> Option<&'static [TrackKind]> {
        match self.name {
            "tasks" => Some(tasks::TRACKS_READ),
            "slices" => Some(&[TrackKind::Slices, TrackKind::AsyncSlices]),
            _ => None,
        }
    }

    /// Starts a job that the caller drives, and may drop at any step.
    pub fn start(&self, query: Query) -> Job<Table> {
        Job::new(query, |query| self.recall_or_answer(query))
    }

    /// The index of the file's own answer to this query.
    fn stored_for(&self, query: &Query) -> Option<usize> {
        let key = self.answer_key();
        let stored = query
            .catalog()
            .answers
            .iter()
            .position(|(name, _)| *name == key);
        stored.filter(|_| query.is_whole() && query.settings.is_empty())
    }

    fn recall_or_answer(&self, query: Query) -> Answer {
        match self.stored_for(&query) {
            Some(index) => {
                Box::pin(async move { query.trace.blocks.json(query.catalog().answers[index].1) })
            }
            None => (self.answer)(query),
        }
    }

    pub fn run(&self, query: Query) -> Result<Table> {
        if let Some((name, _)) = query
            .settings
            .iter()
            .find(|(name, _)| self.options.iter().all(|known| known.name != name))
        {
            return Err(Error::Usage(format!(
                "{} has no option {name:?}",
                self.name
            )));
        }
        self.start(query).finish()
    }

    fn answer_key(&self) -> String {
        format!("{}/{ANSWERS_REVISION}", self.name)
    }
}

/// The whole-trace tables that a large file carries.
#[doc(hidden)]
pub fn answers_to_keep(query: &Query) -> Result<Vec<(String, JsonBlock)>> {
    let kept = ALL
        .iter()
        .filter(|analysis| KEPT_IN_FILES.contains(&analysis.name));
    // With no path to walk, `why` needs only the stored table of slices.
    let kept = kept
        .filter(|analysis| analysis.name != why::ANALYSIS.name || why::has_path(query.catalog()));
    kept.map(|analysis| {
        let block = if analysis.name == tasks::ANALYSIS.name {
            tasks::as_block(query)?
        } else {
            JsonBlock::of(&analysis.run(query.clone())?)?
        };
        Ok((analysis.answer_key(), block))
    })
    .collect()
}
