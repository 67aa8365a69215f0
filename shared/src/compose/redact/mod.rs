//! Takes out of a trace what should not be shared.

mod patterns;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::cell::{self, RefCell};
use std::str::FromStr;

use regex::bytes::Regex;
use rustc_hash::FxHashMap;

use super::Edit;
use crate::event::{Fields, Value};
use crate::import::Options;
use crate::model::{Args, ArgsWriter, Catalog, Trace, Track, TrackKind};
use crate::table::{Cell, Table};
use crate::time::Span;
use crate::{Error, Result, Warnings};

const MASK: &str = "[masked]";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Credentials,
    Args,
    Paths,
    Commands,
    Hosts,
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "credentials" => Ok(Self::Credentials),
            "args" => Ok(Self::Args),
            "paths" => Ok(Self::Paths),
            "commands" => Ok(Self::Commands),
            "hosts" => Ok(Self::Hosts),
            _ => Err(Error::Usage("the kinds are args, paths, commands, hosts and credentials".to_owned())),
        }
    }
}

/// A copy of `span` of the trace without those kinds, and the number of values that were masked as credentials.
pub fn redact(trace: &Trace, span: Span, kinds: &[Kind], options: &Options) -> Result<(Trace, u64)> {
    let known_hosts = trace.catalog().sources.iter().filter_map(|source| source.host.as_deref());
    let hosts = kinds.contains(&Kind::Hosts).then(|| patterns::hosts(known_hosts));
    let redactor = Redactor { kinds, hosts, masked: cell::Cell::new(0), aliases: RefCell::default() };
    Ok((super::edit(trace, span, &redactor, options)?, redactor.masked.get()))
}

/// For text that goes along with a trace.
pub fn mask_credentials(text: &mut String) {
    replace(text, &patterns::CREDENTIAL, |_| MASK.to_owned());
}

struct Redactor<'a> {
    kinds: &'a [Kind],
    hosts: Option<Regex>,
    masked: cell::Cell<u64>,
    /// The same path or host always gets the same number, so that tables by file still add up.
    aliases: RefCell<FxHashMap<String, usize>>,
}

impl Redactor<'_> {
    fn removes(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    fn alias(&self, noun: &str, text: &str) -> String {
        let mut aliases = self.aliases.borrow_mut();
        let next = aliases.len() + 1;
        format!("[{noun}-{}]", aliases.entry(text.to_owned()).or_insert(next))
    }

    fn mask(&self, secret: &str) -> String {
        self.masked.set(self.masked.get() + u64::from(secret != MASK));
        MASK.to_owned()
    }

    fn clean(&self, text: &mut String) {
        if self.removes(Kind::Credentials) {
            replace(text, &patterns::CREDENTIAL, |secret| self.mask(secret));
        }
        if self.removes(Kind::Paths) {
            replace(text, &patterns::PATH, |path| self.alias("path", path));
        }
        if let Some(hosts) = &self.hosts {
            replace(text, hosts, |host| self.alias("host", host));
        }
    }

    /// A text whose `key` may tell what it is.
    fn clean_named(&self, key: &str, text: &mut String) {
        let is_one_of = |names: &[&str]| names.iter().any(|name| key.eq_ignore_ascii_case(name));
        if text.is_empty() {
        } else if self.removes(Kind::Credentials) && patterns::SECRET_KEY.is_match(key.as_bytes()) {
            *text = self.mask(text);
        } else if self.removes(Kind::Commands)
            && is_one_of(&["command", "cmdline", "commandline", "cmd", "argv", "envp"])
        {
            *text = "[command]".to_owned();
        } else if self.removes(Kind::Paths) && patterns::PATH_KEY.is_match(key.as_bytes()) {
            *text = self.alias("path", text);
        } else if self.removes(Kind::Hosts) && is_one_of(&["host", "hostname", "host_name", "nodename"]) {
            *text = self.alias("host", text);
        } else {
            self.clean(text);
        }
    }

    fn clean_value(&self, kind: TrackKind, key: &str, value: &mut Value<'_>) {
        match value {
            Value::Text(text) => {
                // A system call as strace prints it: its strings are paths or data, and an array of them is a command.
                let is_command = self.removes(Kind::Commands) && text.contains("[\"");
                if kind == TrackKind::Syscalls && (is_command || self.removes(Kind::Paths)) {
                    replace(text.to_mut(), &patterns::QUOTED, |quoted| self.alias("path", quoted));
                }
                self.clean_named(key, text.to_mut());
            }
            Value::List(items) => {
                // In an array of arguments, an option names the value after it.
                let mut option = String::new();
                for item in items {
                    let name = if patterns::SECRET_KEY.is_match(option.as_bytes()) { &option } else { key };
                    self.clean_value(kind, name, item);
                    option = if let Value::Text(text) = item
                        && text.starts_with('-')
                    {
                        text.to_string()
                    } else {
                        String::new()
                    };
                }
            }
            Value::Map(members) => {
                for (key, member) in members {
                    self.clean_value(kind, key, member);
                    self.clean(key.to_mut());
                }
            }
            _ => {}
        }
    }

    fn clean_cell(&self, column: &str, cell: &mut Cell) {
        if let Cell::Text(text) = cell {
            self.clean_named(column, text);
        }
    }
}

impl Edit for Redactor<'_> {
    fn args<'a>(&self, track: &Track, args: Args<'a>, spare: &'a mut ArgsWriter) -> Args<'a> {
        if self.removes(Kind::Args) {
            return Args::NONE;
        } else if args.is_empty() || self.kinds == [Kind::Credentials] && !patterns::HINT.is_match(args.packed()) {
            return args;
        }
        spare.clear();
        args.each(&mut |key, mut value| {
            self.clean_value(track.kind, key, &mut value);
            spare.value(&self.text(key).map_or(Cow::Borrowed(key), Cow::Owned), &value);
        });
        spare.args()
    }

    fn text(&self, text: &str) -> Option<String> {
        let mut cleaned = text.to_owned();
        self.clean(&mut cleaned);
        (cleaned != text).then_some(cleaned)
    }

    fn table(&self, table: &mut Table) {
        for row in &mut table.rows {
            table.columns.iter().zip(&mut row.cells).for_each(|(column, cell)| self.clean_cell(&column.name, cell));
        }
        table.notes.iter_mut().for_each(|note| self.clean(note));
    }

    fn catalog(&self, catalog: &mut Catalog) {
        for source in &mut catalog.sources {
            self.clean_named("path", &mut source.name);
            source.host.iter_mut().for_each(|host| self.clean_named("host", host));
            source.facts.iter_mut().for_each(|(key, value)| self.clean_named(key, value));
            source.notes.iter_mut().for_each(|note| self.clean(note));
        }
        for process in &mut catalog.processes {
            process.name.iter_mut().for_each(|name| self.clean(name));
            process.machine.iter_mut().for_each(|machine| self.clean_named("host", machine));
        }
        // Tasks that share a command line share its cleaned form too.
        let mut cleaned_lines = rustc_hash::FxHashMap::<std::sync::Arc<str>, std::sync::Arc<str>>::default();
        for task in &mut catalog.tasks {
            task.cmdline.take_if(|_| self.removes(Kind::Commands));
            task.name.iter_mut().for_each(|name| self.clean(name));
            if let Some(line) = &mut task.cmdline {
                let cleaned = cleaned_lines.entry(line.clone()).or_insert_with(|| {
                    let mut text = line.to_string();
                    self.clean(&mut text);
                    text.into()
                });
                *line = cleaned.clone();
            }
            let mut stats: Vec<_> = task.stats.iter().collect();
            stats.iter_mut().for_each(|(_, cell)| self.clean_cell("", cell));
            task.stats = stats.into_iter().collect();
        }
        catalog.tracks.iter_mut().for_each(|track| self.clean(&mut track.name));
        let mut warnings = Warnings::default();
        for mut warning in catalog.warnings.iter().cloned() {
            self.clean_named("path", &mut warning.file);
            self.clean(&mut warning.message);
            warnings.add_many(&warning.file, crate::Position::Whole, &warning.message, warning.count);
        }
        catalog.warnings = warnings;
    }
}

/// Replaces the first group that took part in each match.
fn replace(text: &mut String, pattern: &Regex, mut with: impl FnMut(&str) -> String) {
    if !pattern.is_match(text.as_bytes()) {
        return;
    }
    let (bytes, mut replaced, mut kept_from) = (text.as_bytes(), Vec::new(), 0);
    for found in pattern.captures_iter(bytes).filter_map(|groups| groups.iter().skip(1).flatten().next()) {
        replaced.extend(&bytes[kept_from..found.start()]);
        replaced.extend(with(&String::from_utf8_lossy(found.as_bytes())).bytes());
        kept_from = found.end();
    }
    replaced.extend(&bytes[kept_from..]);
    *text = String::from_utf8_lossy(&replaced).into_owned();
}
