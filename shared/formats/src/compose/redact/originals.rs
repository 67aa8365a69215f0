//! Masks a source's original events.
//!
//! They hold much that no view of the trace shows, so nobody could check a report for secrets among them. Their texts
//! are therefore masked by an allow-list. Equal values get equal masks, so `latency` still finds the same pairs.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use super::credentials::Role;
use super::{fingerprint, patterns};
use crate::event::{Event, EventStream, Fields, Originals, Value};
use crate::model::Catalog;
use crate::{Result, Warnings};

/// A text of this length, such as a task's state, is too short to be a secret.
const HARMLESS_TEXT_BYTES: usize = 3;
/// The arguments of a system call make a list of this length. A longer list may be the bytes of a message.
const HARMLESS_LIST_ITEMS: usize = 6;

/// `catalog` is that of the masked trace. The names of its tasks are the texts that are kept.
pub(super) fn masked(
    originals: impl Iterator<Item = Originals>,
    catalog: &Catalog,
) -> Arc<[Originals]> {
    let task_names = catalog.tasks.iter().filter_map(|task| task.name.clone());
    let masks = Arc::new(Mutex::new(Masks {
        task_names: task_names.collect(),
        ..Masks::default()
    }));
    let mask = |unmasked: Originals| {
        let masks = masks.clone();
        Originals::new(unmasked.source, move || {
            Ok(Box::new(Masked {
                events: unmasked.open()?,
                masks: masks.clone(),
                name: String::new(),
                has_known_task: false,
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
}

#[derive(Default)]
struct Masks {
    task_names: FxHashSet<String>,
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
        };
        self.names.insert(name.to_owned(), found.clone());
        found
    }

    fn field(&mut self, key: &str, value: Value<'_>) -> (Arc<str>, Value<'static>) {
        let name = self.name(key);
        if name.is_of_secret {
            (name.shown, self.mask_of(&value.to_string()).into())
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
    has_known_task: bool,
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
        self.has_known_task = event
            .task_name
            .is_some_and(|name| masks.task_names.contains(name));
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
            task_name: event.task_name.filter(|_| self.has_known_task),
            fields: &self.scopes[0],
            context: &self.scopes[1],
            ..event
        }
    }

    fn take_warnings(&mut self) -> Warnings {
        Warnings::default()
    }
}
