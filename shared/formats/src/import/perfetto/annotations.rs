//! The arguments of a track event.

use std::borrow::Cow;

use super::schema::{annotation, event, interned};
use super::sequence::Sequence;
use crate::event::Value;
use crate::model::ArgsWriter;
use crate::protobuf::{Field, Message};

const MAX_DEPTH: usize = 32;

/// Adds what a field of a track event says. `None` if the field is no argument that we know.
pub fn add(field: Field<'_>, sequence: &Sequence, args: &mut ArgsWriter) -> Option<()> {
    let message = field.message();
    let location = |id| sequence.message(interned::SOURCE_LOCATIONS, id);
    match field.number {
        event::ANNOTATIONS => {
            _ = args.value(&name(&message, sequence), &value(&message, sequence, 0))
        }
        event::SOURCE_LOCATION => add_location(&message, args),
        event::SOURCE_LOCATION_IID => add_location(&location(field.value)?, args),
        event::TASK_EXECUTION => add_location(&location(message.uint(1)?)?, args),
        event::LOG_MESSAGE => {
            _ = args.text(
                "message",
                &sequence
                    .message(interned::LOG_BODIES, message.uint(2)?)?
                    .text(2)?,
            )
        }
        _ => return None,
    }
    Some(())
}

fn add_location(location: &Message<'_>, args: &mut ArgsWriter) {
    location.text(2).map(|file| args.text("file", &file));
    location
        .text(3)
        .map(|function| args.text("function", &function));
    location.int(4).map(|line| args.int("line", line));
}

fn name<'a>(annotation: &Message<'a>, sequence: &'a Sequence) -> Cow<'a, str> {
    let interned = || {
        sequence
            .message(
                interned::ANNOTATION_NAMES,
                annotation.uint(annotation::NAME_IID)?,
            )?
            .text(2)
    };
    interned()
        .or_else(|| annotation.text(annotation::NAME))
        .unwrap_or_default()
}

fn value<'a>(annotation: &Message<'a>, sequence: &'a Sequence, depth: usize) -> Value<'a> {
    let inner = |entry: &Message<'a>| value(entry, sequence, depth + 1);
    let of_field = |field: Field<'a>| {
        Some(match field.number {
            annotation::BOOL => Value::Bool(field.value != 0),
            annotation::UINT => Value::UInt(field.value),
            annotation::INT => Value::Int(field.value as i64),
            annotation::DOUBLE => Value::Float(f64::from_bits(field.value)),
            annotation::STRING => Value::Text(field.text()),
            annotation::POINTER => format!("{:#x}", field.value).into(),
            annotation::STRING_IID => Value::Text(
                sequence
                    .message(interned::ANNOTATION_STRINGS, field.value)?
                    .text(2)?,
            ),
            annotation::JSON => serde_json::from_slice::<serde_json::Value>(field.bytes)
                .map_or(Value::Text(field.text()), Value::from),
            annotation::NESTED => old_nested_value(&field.message(), depth),
            annotation::ENTRIES if depth < MAX_DEPTH => {
                let entries = annotation.messages(annotation::ENTRIES);
                Value::Map(
                    entries
                        .map(|entry| (name(&entry, sequence), inner(&entry)))
                        .collect(),
                )
            }
            annotation::ITEMS if depth < MAX_DEPTH => Value::List(
                annotation
                    .messages(annotation::ITEMS)
                    .map(|item| inner(&item))
                    .collect(),
            ),
            _ => return None,
        })
    };
    annotation.clone().find_map(of_field).unwrap_or(Value::Null)
}

/// `DebugAnnotation.NestedValue`.
fn old_nested_value<'a>(nested: &Message<'a>, depth: usize) -> Value<'a> {
    let children = |number| {
        nested
            .messages(number)
            .map(move |child| old_nested_value(&child, depth + 1))
    };
    match nested.uint(1) {
        _ if depth >= MAX_DEPTH => Value::Null,
        Some(1) => Value::Map(nested.each(2).map(Field::text).zip(children(3)).collect()),
        Some(2) => Value::List(children(4).collect()),
        _ => (nested.int(5).map(Value::Int))
            .or(nested
                .uint(6)
                .map(|bits| Value::Float(f64::from_bits(bits))))
            .or(nested.uint(7).map(|truth| Value::Bool(truth != 0)))
            .or(nested.text(8).map(Value::Text))
            .unwrap_or(Value::Null),
    }
}
