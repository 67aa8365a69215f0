//! One module for each question. Each entry of [`ALL`] is a command of the agent and a tab of the viewer.

mod counters;
pub mod diff;
mod grouping;
mod info;
mod latency;
mod maps;
mod memory;
mod query;
pub(crate) mod sched;
mod slices;
mod spread;
pub mod stacks;
mod syscalls;
mod systime;
mod tasks;
mod why;

pub use info::Info;
pub use latency::Latency;
pub(crate) use maps::{MAP_COLUMNS, MAP_TABLE};
pub use query::{Job, Query};
pub(crate) use syscalls::SYSCALL_SUMMARY;

use self::query::Answer;
use crate::model::{Catalog, TrackKind};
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
const ANSWERS_REVISION: u32 = 1;
const KEPT_IN_FILES: [&str; 4] = ["tasks", "syscalls", "slices", "counters"];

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
    /// For [`Options::tracks_read`](crate::import::Options::tracks_read).
    pub fn tracks_read(&self) -> Option<&'static [TrackKind]> {
        (self.name == tasks::ANALYSIS.name).then_some(tasks::TRACKS_READ)
    }

    /// Starts a job that the caller drives, and may drop at any step.
    pub fn start(&self, query: Query) -> Job<Table> {
        let key = self.answer_key();
        let stored = query.catalog().answers.iter().find(|(name, _)| *name == key).map(|&(_, block)| block);
        match stored.filter(|_| query.is_whole() && query.settings.is_empty()) {
            Some(block) => Job::new(query, |query| async move { query.trace.blocks.json(block) }),
            None => Job::new(query, self.answer),
        }
    }

    pub fn run(&self, query: Query) -> Result<Table> {
        if let Some((name, _)) =
            query.settings.iter().find(|(name, _)| self.options.iter().all(|known| known.name != name))
        {
            return Err(Error::Usage(format!("{} has no option {name:?}", self.name)));
        }
        self.start(query).finish()
    }

    fn answer_key(&self) -> String {
        format!("{}/{ANSWERS_REVISION}", self.name)
    }
}

/// The whole-trace tables that a large file carries.
pub(crate) fn answers_to_keep(query: &Query) -> Result<Vec<(String, Table)>> {
    let kept = ALL.iter().filter(|analysis| KEPT_IN_FILES.contains(&analysis.name));
    kept.map(|analysis| Ok((analysis.answer_key(), analysis.run(query.clone())?))).collect()
}
