//! Masks a source's original events.
//!
//! They hold much that no view of the trace shows, so nobody could check a report for secrets among them. Their texts
//! are therefore masked by an allow-list. Equal values get equal masks, so `latency` still finds the same pairs.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use super::credentials::{Masker, Role};
use super::{Redactor, fingerprint, patterns};
use crate::event::{Event, EventStream, Fields, Originals, Value};
use crate::model::Catalog;
use crate::{Result, Warnings};

/// A text of this length, such as a task's state, is too short to be a secret.
const HARMLESS_TEXT_BYTES: usize = 3;
/// The arguments of a system call make a list of this length. A longer list may be the bytes of a message.
const HARMLESS_LIST_ITEMS: usize = 6;
/// The kernel cuts a task's name to this length.
const MAX_COMM_BYTES: usize = 15;

/// `catalog` is that of the masked trace. Only the names of tasks are kept, which includes their earlier names.
pub(super) fn masked(
    originals: impl Iterator<Item = Originals>,
    catalog: &Catalog,
    redactor: &Redactor,
) -> Arc<[Originals]> {
    let task_names = catalog.tasks.iter().filter_map(|task| task.name.clone());
    let lines = redactor.command_lines.iter();
    let masked_lines = lines.filter(|(line, shown)| line.contains(' ') && **line != shown.text);
    let masks = Arc::new(Mutex::new(Masks {
        task_names: task_names.collect(),
        masker: redactor.masker.clone(),
        // A program that sets its own title may be named by its whole command line.
        is_harmless: masked_lines
            .map(|(line, _)| (line.to_string(), false))
            .collect(),
        ..Masks::default()
    }));
    let mask = |unmasked: Originals| {
        let masks = masks.clone();
        Originals::new(unmasked.source, move || {
            Ok(Box::new(Masked {
                events: unmasked.open()?,
                masks: masks.clone(),
                name: String::new(),
                task_name: None,
                scopes: Default::default(),
            }))
        })
    };
    originals.map(mask).collect()
}

/// What is known of the name of an event or a field.
#[derive(Clone)]
struct Name {
    shown: Arc<str>,
    is_of_secret: bool,
    /// True for the fields in which the kernel and LTTng give the name of a task.
    is_of_task: bool,
}

#[derive(Default)]
struct Masks {
    task_names: FxHashSet<String>,
    masker: Option<Masker>,
    /// For each other name that a task has had, whether it would be shown unchanged as the task's own.
    is_harmless: FxHashMap<String, bool>,
    names: FxHashMap<String, Name>,
    /// The number of each value that was masked, by its fingerprint.
    numbers: FxHashMap<u64, usize>,
}

impl Masks {
    fn mask_of(&mut self, text: &str) -> String {
        let next = self.numbers.len() + 1;
        let number = self.numbers.entry(fingerprint(text)).or_insert(next);
        format!("[text-{number}]")
    }

    fn task_name(&mut self, name: &str) -> String {
        let is_harmless = self.task_names.contains(name) || self.is_harmless_name(name);
        if is_harmless {
            name.to_owned()
        } else {
            self.mask_of(name)
        }
    }

    fn is_harmless_name(&mut self, name: &str) -> bool {
        if let Some(&known) = self.is_harmless.get(name) {
            return known;
        }
        let masker = self.masker.as_ref();
        let is_harmless = masker.is_none_or(|masker| masker.text(name) == name);
        self.is_harmless.insert(name.to_owned(), is_harmless);
        is_harmless
    }

    fn name(&mut self, name: &str) -> Name {
        if let Some(known) = self.names.get(name) {
            return known.clone();
        }
        let shown = if patterns::CREDENTIAL.is_match(name.as_bytes()) {
            self.mask_of(name).into()
        } else {
            name.into()
        };
        let found = Name {
            shown,
            is_of_secret: Role::of(name) != Role::Other,
            is_of_task: matches!(name, "comm" | "oldcomm" | "newcomm" | "procname")
                || name.ends_with("_comm"),
        };
        self.names.insert(name.to_owned(), found.clone());
        found
    }

    fn field(&mut self, key: &str, value: Value<'_>) -> (Arc<str>, Value<'static>) {
        let name = self.name(key);
        if name.is_of_secret {
            (name.shown, self.mask_of(&value.to_string()).into())
        } else if name.is_of_task
            && let Value::Text(text) = &value
            && text.len() <= MAX_COMM_BYTES
        {
            (name.shown, self.task_name(text).into())
        } else {
            (name.shown, self.value(value))
        }
    }

    fn value(&mut self, value: Value<'_>) -> Value<'static> {
        let owned = |text: &str| Cow::Owned(text.to_owned());
        match value {
            Value::Null => Value::Null,
            Value::Bool(value) => Value::Bool(value),
            Value::Int(value) => Value::Int(value),
            Value::UInt(value) => Value::UInt(value),
            Value::Float(value) => Value::Float(value),
            Value::Enum { value, labels } => Value::Enum {
                value,
                labels: labels.iter().map(|label| owned(label)).collect(),
            },
            Value::Text(text)
                if text.len() <= HARMLESS_TEXT_BYTES || self.task_names.contains(&*text) =>
            {
                Value::Text(owned(&text))
            }
            Value::List(items) if items.len() <= HARMLESS_LIST_ITEMS => {
                Value::List(items.into_iter().map(|item| self.value(item)).collect())
            }
            Value::Map(members) => {
                let masked = members.into_iter().map(|(key, member)| {
                    let (key, member) = self.field(&key, member);
                    (owned(&key), member)
                });
                Value::Map(masked.collect())
            }
            other => self.mask_of(&other.to_string()).into(),
        }
    }
}

struct Masked {
    events: Box<dyn EventStream>,
    masks: Arc<Mutex<Masks>>,
    name: String,
    task_name: Option<String>,
    /// The payload and the context of the current event.
    scopes: [Vec<(Arc<str>, Value<'static>)>; 2],
}

impl EventStream for Masked {
    fn advance(&mut self) -> Result<bool> {
        let Some(event) = self.events.next_event()? else {
            return Ok(false);
        };
        let mut masks = self.masks.lock().unwrap_or_else(PoisonError::into_inner);
        self.name.replace_range(.., &masks.name(event.name).shown);
        self.task_name = event.task_name.map(|name| masks.task_name(name));
        for (masked, fields) in self.scopes.iter_mut().zip([event.fields, event.context]) {
            masked.clear();
            Fields::each(fields, &mut |key, value| {
                masked.push(masks.field(key, value));
            });
        }
        Ok(true)
    }

    fn event(&self) -> Event<'_> {
        let event = self.events.event();
        Event {
            name: &self.name,
            task_name: self.task_name.as_deref(),
            fields: &self.scopes[0],
            context: &self.scopes[1],
            ..event
        }
    }

    fn take_warnings(&mut self) -> Warnings {
        Warnings::default()
    }
}
