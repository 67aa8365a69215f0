//! Gives the numbered fields of an ftrace event the names that the kernel has for them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::schema::{described, generic};
use crate::event::{Fields, Value};
use crate::protobuf::{Field, Message, Wire};

/// The fields that hold the id of an interned kernel symbol in place of an address.
const SYMBOL_FIELDS: [&str; 3] = ["function", "func", "caller"];

#[derive(Default)]
pub struct Layout {
    pub name: String,
    /// The names of the fields, starting with number 1. The name of a list ends in `[]`, and `-`
    /// stands for a number that is not used.
    fields: Vec<String>,
    pub symbol_field: Option<u32>,
}

impl Layout {
    /// From version 53 on, Perfetto describes the events for which it has no message, each by a
    /// `DescriptorProto`.
    pub fn described(entry: &Message<'_>) -> Option<(u32, Self)> {
        let descriptor = entry.message(described::DESCRIPTOR)?;
        let mut fields = Vec::new();
        for field in descriptor.messages(described::FIELDS) {
            let number = u8::try_from(field.uint(described::FIELD_NUMBER)?).ok()?;
            let index = usize::from(number.checked_sub(1)?);
            fields.resize(fields.len().max(index + 1), "-".to_owned());
            fields[index] = field.text(described::FIELD_NAME)?.into_owned();
        }
        Some((
            entry.uint(described::EVENT_NUMBER)?.try_into().ok()?,
            Self {
                name: descriptor.text(described::NAME)?.into_owned(),
                fields,
                symbol_field: None,
            },
        ))
    }
}

/// The events that Perfetto has a message for, by field number. Each line of `ftrace_events.txt` is
/// that number, the event's name and the names of its fields.
pub fn layouts() -> FxHashMap<u32, Layout> {
    let layout = |line: &'static str| {
        let mut words = line.split(' ');
        let number = words.next()?.parse().ok()?;
        let name = words.next()?;
        let fields = words.collect::<Vec<_>>();
        let symbol_field = (1..)
            .zip(&fields)
            .find(|(_, name)| SYMBOL_FIELDS.contains(name))
            .map(|(number, _)| number);
        Some((
            number,
            Layout {
                name: name.to_owned(),
                fields: fields.into_iter().map(str::to_owned).collect(),
                symbol_field,
            },
        ))
    };
    include_str!("ftrace_events.txt")
        .lines()
        .filter_map(layout)
        .collect()
}

pub struct Payload<'a> {
    pub layout: &'a Layout,
    pub message: Message<'a>,
    /// The name for the layout's symbol field, or empty.
    pub symbol: &'a [u8],
}

impl<'a> Payload<'a> {
    #[inline]
    fn value(&self, field: Field<'a>) -> Value<'a> {
        match field.wire {
            Wire::Sized => Value::Text(field.text()),
            _ if self.layout.symbol_field == Some(field.number) && !self.symbol.is_empty() => {
                Value::Text(String::from_utf8_lossy(self.symbol))
            }
            _ => Value::Int(field.value as i64),
        }
    }

    fn list(&self, number: u32) -> Value<'a> {
        Value::List(self.message.varints(number).map(Value::UInt).collect())
    }

    #[inline]
    fn number_of(&self, name: &str) -> Option<u32> {
        (1..)
            .zip(&self.layout.fields)
            .find(|(_, known)| known.trim_end_matches("[]") == name)
            .map(|(number, _)| number)
    }
}

impl Fields for Payload<'_> {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        let mut previous = 0;
        for field in self.message.clone() {
            let name = self
                .layout
                .fields
                .get(field.number as usize - 1)
                .filter(|&name| name != "-");
            let name = name.map_or_else(|| Cow::from(format!("field{}", field.number)), Cow::from);
            match name.strip_suffix("[]") {
                // The whole list was given at its first element.
                Some(_) if previous == field.number => {}
                Some(name) => visit(name, self.list(field.number)),
                None => visit(&name, self.value(field)),
            }
            previous = field.number;
        }
    }

    #[inline]
    fn get(&self, name: &str) -> Option<Value<'_>> {
        Some(self.value(self.message.field(self.number_of(name)?)?))
    }

    fn each_element(&self, name: &str, visit: &mut dyn FnMut(usize, i64)) {
        let Some(number) = self.number_of(name) else {
            return;
        };
        for (index, value) in self.message.varints(number).enumerate() {
            visit(index, value as i64);
        }
    }
}

/// `GenericFtraceEvent`, which names its own fields.
pub struct Generic<'a>(pub Message<'a>);

impl Fields for Generic<'_> {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        for field in self.0.messages(generic::FIELDS) {
            let value = field
                .text(generic::FIELD_STRING)
                .map(Value::Text)
                .or(field.int(generic::FIELD_INT).map(Value::Int))
                .or(field.uint(generic::FIELD_UINT).map(Value::UInt));
            visit(
                &field.text(generic::FIELD_NAME).unwrap_or_default(),
                value.unwrap_or(Value::Null),
            );
        }
    }
}

/// An event's fields, which also answer to `common_flags`. Perfetto stores those outside the
/// payload.
pub struct WithFlags<'a> {
    pub payload: &'a dyn Fields,
    pub flags: Option<i64>,
}

impl Fields for WithFlags<'_> {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        self.payload.each(visit);
    }

    #[inline]
    fn get(&self, name: &str) -> Option<Value<'_>> {
        if name == "common_flags" {
            self.flags.map(Value::Int)
        } else {
            self.payload.get(name)
        }
    }

    fn each_element(&self, name: &str, visit: &mut dyn FnMut(usize, i64)) {
        self.payload.each_element(name, visit);
    }
}
