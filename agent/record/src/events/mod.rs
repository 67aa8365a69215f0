//! Event names, as `-e` and `-g` take them, and how the kernel is asked for each.

mod catalog;
pub(crate) mod generic;
mod pmu;
#[cfg(test)]
mod tests;
pub mod tracefs;
mod unavailable;

use std::path::Path;
use std::{fs, io};

use perf_event::Builder;
use perf_event::events::Software;
use serde::{Deserialize, Serialize};

pub use catalog::Catalog;
pub use unavailable::Unavailable;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct EventArgs {
    /// Events to count: names from `agent list`, tracepoint globs, raw codes; each may end in :u or :k
    #[arg(short, long = "event", value_name = "A,B")]
    pub events: Vec<String>,

    /// Events that the CPU must count together or not at all, so that their ratios are exact
    #[arg(short, long = "group", value_name = "A,B")]
    pub groups: Vec<String>,
}

impl EventArgs {
    /// Each event of `-e` as a group of one, then the groups of `-g`.
    pub fn resolve(&self) -> tracewell::Result<Vec<Vec<Event>>> {
        let catalog = Catalog::of_this_machine();
        let mut groups = Vec::new();
        for list in &self.events {
            for event in catalog.parse(list)? {
                let alone = vec![event];
                if !groups.contains(&alone) {
                    groups.push(alone);
                }
            }
        }
        for list in &self.groups {
            groups.push(catalog.parse(list)?);
        }
        Ok(groups)
    }
}

/// The values are the kernel's `PERF_TYPE_*`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Kind {
    Hardware = 0,
    Software = 1,
    Cache = 3,
    #[value(name = "trace", alias = "tracepoint")]
    Tracepoint = 2,
    #[value(skip)]
    Raw = 4,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    User,
    Kernel,
    Both,
}

/// `type`, `config`, `config1` and `config2` of a `perf_event_attr`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Encoding {
    type_: u32,
    configs: [u64; 3],
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// The name as it was typed, with its modifier. The matches of a glob have their own names.
    pub name: String,
    pub kind: Kind,
    /// The kernel's number for it, which is the same on every core type. For a tracepoint, this is its id.
    pub config: u64,
    /// None leaves the choice to `probe`.
    pub mode: Option<Mode>,
    /// One for each core type of a hybrid CPU, else one.
    encodings: Result<Vec<Encoding>, Unavailable>,
    lacks_pmu: bool,
}

impl Event {
    /// The event as this user can count it on their own tasks. One with no modifier is narrowed to user mode, and
    /// renamed `NAME:u`, if the kernel allows no more.
    pub fn probe(&self) -> Result<Event, Unavailable> {
        match self.open_on_self() {
            Err(Unavailable::Permission) if self.mode.is_none() && !self.is_kernel_only() => {
                let mut narrowed = self.clone().with_mode(Some(Mode::User));
                if self.is_clock() {
                    // Clocks run in both modes, whichever is asked for.
                    narrowed.name.clone_from(&self.name);
                }
                narrowed.open_on_self().map(|()| narrowed)
            }
            opened => opened.map(|()| self.clone()),
        }
    }

    /// A disabled builder for each core type, whose counts add up. The caller says whom to observe.
    pub fn builders(&self) -> Result<Vec<Builder<'static>>, Unavailable> {
        let encodings = self.encodings.as_ref().map_err(Clone::clone)?;
        if self.mode == Some(Mode::User) && self.is_kernel_only() {
            return Err(Unavailable::KernelOnly);
        }
        let builder = |encoding: &Encoding| {
            let mut builder = Builder::new(Software::DUMMY);
            let attrs = builder.attrs_mut();
            attrs.type_ = encoding.type_;
            [attrs.config, attrs.config1, attrs.config2] = encoding.configs;
            builder
                .exclude_user(self.mode == Some(Mode::Kernel))
                .exclude_kernel(self.mode == Some(Mode::User));
            builder.exclude_hv(self.mode.is_some());
            builder
        };
        Ok(encodings.iter().map(builder).collect())
    }

    /// The same event, whose `builders` fail for this reason.
    pub fn refused(self, reason: Unavailable) -> Self {
        Self {
            encodings: Err(reason),
            ..self
        }
    }

    /// Turns an error from opening this event into the reason that it is unavailable.
    pub fn explain(&self, error: &io::Error) -> Unavailable {
        Unavailable::of(error, self.lacks_pmu)
    }

    /// Whether it counts nanoseconds: `cpu-clock` and `task-clock`.
    pub fn is_clock(&self) -> bool {
        self.kind == Kind::Software
            && matches!(self.config, generic::CPU_CLOCK | generic::TASK_CLOCK)
    }

    pub fn counts_switches(&self) -> bool {
        self.kind == Kind::Software && self.config == generic::CONTEXT_SWITCHES
            || self.tracepoint() == Some(("sched", "sched_switch"))
    }

    /// Restricts a hardware event to user mode, unless a mode was chosen.
    pub fn in_user_mode_by_default(self) -> Self {
        let is_of_cpu = matches!(self.kind, Kind::Hardware | Kind::Cache | Kind::Raw);
        if is_of_cpu && self.mode.is_none() {
            self.with_mode(Some(Mode::User))
        } else {
            self
        }
    }

    /// The subsystem and the name of a tracepoint, or `None` for any other event.
    pub fn tracepoint(&self) -> Option<(&str, &str)> {
        if self.kind != Kind::Tracepoint {
            return None;
        }
        let mut parts = self.name.split(':');
        Some((parts.next()?, parts.next()?))
    }

    fn is_kernel_only(&self) -> bool {
        const SWITCHES_AND_MIGRATIONS: [u64; 2] =
            [generic::CONTEXT_SWITCHES, generic::CPU_MIGRATIONS];
        // These report the registers of user code, so the kernel counts them as its doing.
        const FROM_USER_CODE: [&str; 5] = ["syscalls", "uprobes", "probe_", "sdt_", "user_events"];
        match self.tracepoint() {
            Some((subsystem, _)) => !FROM_USER_CODE
                .iter()
                .any(|prefix| subsystem.starts_with(prefix)),
            None => self.kind == Kind::Software && SWITCHES_AND_MIGRATIONS.contains(&self.config),
        }
    }

    fn with_mode(mut self, mode: Option<Mode>) -> Self {
        self.name += match mode {
            Some(Mode::User) => ":u",
            Some(Mode::Kernel) => ":k",
            Some(Mode::Both) => ":uk",
            None => "",
        };
        Self { mode, ..self }
    }

    fn open_on_self(&self) -> Result<(), Unavailable> {
        for mut builder in self.builders()? {
            // Closing a tracepoint waits for every CPU, which takes some 40 ms. A tracepoint that has an
            // id opens for anyone who may use its mode, so a dummy event is tried in its place.
            if self
                .tracepoint()
                .is_some_and(|(subsystem, event)| subsystem != "ftrace" || event == "function")
            {
                builder.event(Software::DUMMY);
            }
            builder.build().map_err(|error| self.explain(&error))?;
        }
        Ok(())
    }
}

/// Reads a decimal number, or a hexadecimal one after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The sorted names in a folder. The list is empty if the folder cannot be read.
fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}
