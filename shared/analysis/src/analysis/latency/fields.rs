//! The fields that choose which starts and stops count, and in which row.

use std::collections::BTreeSet;

use super::keys::{Key, Side};
use crate::event::{Condition, Event, Value};
use crate::{Error, Result};

/// Splits `start.` or `stop.` off the front of a field's name.
fn side_of(text: &str) -> (Option<Side>, &str) {
    match text.split_once('.') {
        Some(("start", rest)) => (Some(Side::Start), rest),
        Some(("stop", rest)) => (Some(Side::Stop), rest),
        _ => (None, text),
    }
}

/// The fields that the options name, and whether a report or `--redact` has masked any value of theirs.
#[derive(Default)]
pub struct MaskedFields {
    /// Each with the side in which it is read.
    unmasked: Vec<(Side, String)>,
    masked: BTreeSet<String>,
}

impl MaskedFields {
    pub fn among(keys: &[Key], filters: &[Filter], row_fields: &[RowField]) -> Self {
        let mut fields = Self::default();
        for side in Side::BOTH {
            let of_keys = keys.iter().map(|key| key.fields[side as usize].as_str());
            let of_filters = filters
                .iter()
                .filter(|filter| filter.side.is_none_or(|own| own == side))
                .map(|filter| filter.condition.field());
            let of_rows = row_fields
                .iter()
                .filter_map(|field| field.fields[side as usize].as_deref());
            let names = of_keys.chain(of_filters).chain(of_rows);
            fields
                .unmasked
                .extend(names.map(|name| (side, name.to_owned())));
        }
        fields
    }

    pub fn survey(&mut self, side: Side, event: &Event) {
        let found = self.unmasked.extract_if(.., |(own, name)| {
            *own == side && event.field(name).is_some_and(|value| is_masked(&value))
        });
        self.masked.extend(found.map(|(_, name)| name));
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.masked.iter().map(|name| {
            format!(
                "values of {name:?} are masked in this copy of the trace: equal values have equal masks, but --where \
                 and --rank see only the masks; for those, use the tracer's own files"
            )
        })
    }
}

fn is_masked(value: &Value) -> bool {
    match value {
        Value::Text(text) => text.starts_with("[text-") || text.contains("[masked"),
        Value::List(items) => items.iter().any(is_masked),
        Value::Map(members) => members.iter().any(|(_, member)| is_masked(member)),
        _ => false,
    }
}

/// A condition of `--where`.
pub struct Filter {
    /// `None` if the condition is for whichever events have its field.
    side: Option<Side>,
    condition: Condition,
    has_found_field: bool,
}

impl Filter {
    pub fn parse(text: &str) -> Result<Self> {
        let (side, condition) = side_of(text.trim());
        Ok(Self {
            side,
            condition: condition.parse()?,
            has_found_field: false,
        })
    }

    pub fn passes(&mut self, side: Side, event: &Event) -> bool {
        if self.side.is_some_and(|own| own != side) {
            return true;
        }
        if event.field(self.condition.field()).is_none() {
            return self.side.is_none();
        }
        self.has_found_field = true;
        self.condition.passes(event)
    }

    /// A field that no event has is most likely misspelled, and the pairs would pass for the chosen ones.
    pub fn check_field_exists(&self) -> Result<()> {
        if self.has_found_field {
            return Ok(());
        }
        let events = match self.side {
            Some(Side::Start) => "start",
            Some(Side::Stop) => "stop",
            None => "start or stop",
        };
        Err(Error::Unanswerable(format!(
            "--where names the field {:?}, which no {events} has",
            self.condition.field()
        )))
    }
}

/// A field of `--by`.
pub struct RowField {
    /// As the user wrote it.
    pub name: String,
    /// What it is called in a start and in a stop, if it is looked for there. It is indexed by [`Side`].
    fields: [Option<String>; 2],
}

impl RowField {
    pub fn new(name: &str, keys: &[Key]) -> Self {
        let key = keys.iter().find(|key| key.fields[0] == name);
        let fields = match (side_of(name), key) {
            ((Some(Side::Start), field), _) => [Some(field.to_owned()), None],
            ((Some(Side::Stop), field), _) => [None, Some(field.to_owned())],
            (_, Some(key)) => key.fields.clone().map(Some),
            (_, None) => [name, name].map(|field| Some(field.to_owned())),
        };
        Self {
            name: name.to_owned(),
            fields,
        }
    }

    /// Gives `name=value`, or `None` if the event lacks the field.
    pub fn label(&self, side: Side, event: &Event) -> Option<String> {
        let value = event.field(self.fields[side as usize].as_ref()?)?;
        Some(match value.as_i128() {
            Some(integer) => format!("{}={integer}", self.name),
            None => format!("{}={value}", self.name),
        })
    }
}
