//! From a name to the events that it means on this machine.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use tracewell::Error;

use super::generic::{self, Generic};
use super::pmu::Pmu;
use super::{Encoding, Event, Kind, Mode, Unavailable, names_in};

const SUGGESTIONS: usize = 3;

pub struct Catalog {
    generic: Vec<Generic>,
    devices: PathBuf,
    cores: Vec<Pmu>,
    /// The `events` folder of tracefs, looked for only once a tracepoint is asked for.
    tracepoints: OnceCell<Result<PathBuf, Unavailable>>,
}

impl Catalog {
    pub fn of_this_machine() -> Self {
        Self::at(Path::new("/sys/bus/event_source/devices"), OnceCell::new())
    }

    pub(super) fn at(devices: &Path, tracepoints: OnceCell<Result<PathBuf, Unavailable>>) -> Self {
        Self {
            generic: generic::all(),
            devices: devices.to_owned(),
            cores: Pmu::cores(devices),
            tracepoints,
        }
    }

    /// All events of one kind, sorted by name.
    pub fn list(&self, kind: Kind) -> Result<Vec<Event>, Unavailable> {
        let mut events: Vec<_> = if kind == Kind::Tracepoint {
            let folder = self.tracepoint_folder()?;
            tracepoint_names(folder, "*", "*")
                .iter()
                .map(|name| self.tracepoint(name))
                .collect()
        } else {
            let of_kind = self.generic.iter().filter(|event| event.kind == kind);
            of_kind
                .map(|event| self.event(&event.names[0], kind, event.config))
                .collect()
        };
        events.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(events)
    }

    /// `list` is what follows one `-e` or `-g`.
    pub fn parse(&self, list: &str) -> Result<Vec<Event>, Error> {
        // A comma between slashes separates the terms of one event, as in `cpu/event=0x3c,umask=1/`.
        let mut in_terms = false;
        let names = list.split(|c| {
            in_terms ^= c == '/';
            c == ',' && !in_terms
        });
        let mut events = Vec::new();
        for text in names {
            let (name, mode) = split_mode(text.trim());
            events.extend(
                self.resolve(name)?
                    .into_iter()
                    .map(|event| event.with_mode(mode)),
            );
        }
        Ok(events)
    }

    fn resolve(&self, name: &str) -> Result<Vec<Event>, Error> {
        let lower = name.to_ascii_lowercase();
        if let Some(event) = self
            .generic
            .iter()
            .find(|event| event.names.contains(&lower))
        {
            return Ok(vec![self.event(name, event.kind, event.config)]);
        }
        let digits = lower.strip_prefix("r0x").or(lower.strip_prefix('r'));
        if let Some(config) = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()) {
            return Ok(vec![self.event(name, Kind::Raw, config)]);
        }
        if let Some((unit, terms)) = name.strip_suffix('/').and_then(|name| name.split_once('/')) {
            return Ok(vec![self.unit_event(name, unit, terms)?]);
        }
        let Some((subsystem, event)) = name.split_once(':') else {
            return Err(unknown(name, self.nearest_generic(&lower)));
        };
        if self.generic.iter().any(|generic| {
            generic
                .names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(subsystem))
        }) {
            return Err(Error::Usage(format!(
                "{name:?}: the modifiers are :u (user mode) and :k (kernel mode)"
            )));
        }
        let Ok(folder) = self.tracepoint_folder() else {
            return Ok(vec![self.tracepoint(name)]);
        };
        let names = tracepoint_names(folder, subsystem, event);
        if names.is_empty() {
            let all = tracepoint_names(folder, "*", "*");
            return Err(unknown(
                name,
                nearest(name, all.iter().map(std::slice::from_ref)),
            ));
        }
        Ok(names.iter().map(|name| self.tracepoint(name)).collect())
    }

    fn nearest_generic(&self, name: &str) -> Vec<String> {
        let found = nearest(
            name,
            self.generic.iter().map(|event| event.names.as_slice()),
        );
        match self.tracepoint_folder() {
            // A tracepoint whose subsystem was left out.
            Ok(folder) if found.is_empty() => tracepoint_names(folder, "*", name)
                .into_iter()
                .take(SUGGESTIONS)
                .collect(),
            _ => found,
        }
    }

    fn event(&self, name: &str, kind: Kind, config: u64) -> Event {
        let on = |type_, config| Encoding {
            type_,
            configs: [config, 0, 0],
        };
        // On a hybrid CPU, a generic event names its core type in the upper half of `config`.
        let encodings = match kind {
            Kind::Hardware | Kind::Cache if self.cores.len() > 1 => self
                .cores
                .iter()
                .map(|core| on(kind as u32, u64::from(core.type_) << 32 | config))
                .collect(),
            Kind::Raw if self.cores.len() > 1 => self
                .cores
                .iter()
                .map(|core| on(core.type_, config))
                .collect(),
            _ => vec![on(kind as u32, config)],
        };
        let lacks_pmu = self.cores.is_empty() && !matches!(kind, Kind::Software | Kind::Tracepoint);
        Event {
            name: name.to_owned(),
            kind,
            mode: None,
            config,
            encodings: Ok(encodings),
            lacks_pmu,
        }
    }

    fn unit_event(&self, name: &str, unit: &str, terms: &str) -> Result<Event, Error> {
        let encodings = match Pmu::named(&self.devices, unit) {
            Some(pmu) => {
                Ok(vec![pmu.encode(terms).map_err(|cause| {
                    Error::Usage(format!("{name:?}: {cause}"))
                })?])
            }
            None if unit == "cpu" && self.cores.is_empty() => Err(Unavailable::NoPmu),
            None => {
                let units = names_in(&self.devices).join(", ");
                return Err(Error::Usage(format!(
                    "{name:?}: this machine has no unit {unit:?}; it has {units}"
                )));
            }
        };
        Ok(Event {
            encodings,
            lacks_pmu: false,
            ..self.event(name, Kind::Raw, 0)
        })
    }

    fn tracepoint(&self, name: &str) -> Event {
        let id = self.tracepoint_folder().and_then(|folder| {
            let text = fs::read_to_string(folder.join(name.replace(':', "/")).join("id"));
            let id = text.ok().and_then(|text| text.trim().parse().ok());
            id.ok_or_else(|| {
                Unavailable::Tracefs("its id in tracefs is not readable: use sudo".to_owned())
            })
        });
        match id {
            Ok(id) => self.event(name, Kind::Tracepoint, id),
            Err(reason) => Event {
                encodings: Err(reason),
                ..self.event(name, Kind::Tracepoint, 0)
            },
        }
    }

    fn tracepoint_folder(&self) -> Result<&Path, Unavailable> {
        let find = || match super::tracefs::root() {
            Ok(root) => Ok(root.join("events")),
            Err(cause) => Err(Unavailable::Tracefs(format!("{cause:#}"))),
        };
        self.tracepoints
            .get_or_init(find)
            .as_deref()
            .map_err(Clone::clone)
    }
}

fn split_mode(text: &str) -> (&str, Option<Mode>) {
    // perf writes `cycles:u`, but `cpu/event=0x3c/u`.
    let Some(at) = text.rfind([':', '/']) else {
        return (text, None);
    };
    let mode = match &text[at + 1..] {
        "u" => Mode::User,
        "k" => Mode::Kernel,
        "uk" | "ku" => Mode::Both,
        _ => return (text, None),
    };
    (text[..=at].trim_end_matches(':'), Some(mode))
}

fn tracepoint_names(folder: &Path, subsystems: &str, events: &str) -> Vec<String> {
    let matching = |folder: &Path, pattern| {
        let pattern = glob::Pattern::new(pattern).unwrap_or_default();
        names_in(folder)
            .into_iter()
            .filter(move |name| pattern.matches(name))
    };
    let mut names = Vec::new();
    for subsystem in matching(folder, subsystems) {
        let folder = folder.join(&subsystem);
        let events =
            matching(&folder, events).filter(|event| folder.join(event).join("id").exists());
        names.extend(events.map(|event| format!("{subsystem}:{event}")));
    }
    names
}

/// The closest spelling of each of the few events that are close at all.
fn nearest<'a>(typed: &str, events: impl Iterator<Item = &'a [String]>) -> Vec<String> {
    let distance = |name: &String| match strsim::damerau_levenshtein(typed, name) {
        far if typed.len() >= 4 && name.contains(typed) => far.min(2),
        edits => edits,
    };
    let closest = events.filter_map(|names| {
        names
            .iter()
            .map(|name| (distance(name), name))
            .min_by_key(|pair| pair.0)
    });
    let mut close: Vec<_> = closest
        .filter(|&(edits, _)| edits <= (typed.len() / 4).max(1) + 1)
        .collect();
    close.sort_by_key(|&(edits, name)| (edits, name.len()));
    close
        .into_iter()
        .take(SUGGESTIONS)
        .map(|(_, name)| name.clone())
        .collect()
}

fn unknown(name: &str, nearest: Vec<String>) -> Error {
    let hint = if nearest.is_empty() {
        String::new()
    } else {
        format!(" Nearest: {}.", nearest.join(", "))
    };
    Error::Usage(format!(
        "no event is named {name:?}.{hint} `agent list` shows them all"
    ))
}
