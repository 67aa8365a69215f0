//! The fields that choose which starts and stops count, and in which row.

use super::keys::{Key, Side};
use crate::event::{Condition, Event};
use crate::{Error, Result};

/// Splits `start.` or `stop.` off the front of a field's name.
fn side_of(text: &str) -> (Option<Side>, &str) {
    match text.split_once('.') {
        Some(("start", rest)) => (Some(Side::Start), rest),
        Some(("stop", rest)) => (Some(Side::Stop), rest),
        _ => (None, text),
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
