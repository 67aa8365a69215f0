//! The arguments of a track event.

use std::borrow::Cow;

use super::schema::{annotation, event, interned, location, nested};
use super::sequence::Sequence;
use crate::event::Value;
use crate::model::ArgsWriter;
use crate::protobuf::{Field, Message};

const MAX_DEPTH: usize = 32;

/// Adds the arguments that a field of a track event holds. Returns `None` if the field is not one
/// that we read.
pub fn add(field: Field<'_>, sequence: &Sequence, args: &mut ArgsWriter) -> Option<()> {
    let message = field.message();
    let interned_location = |id| sequence.message(interned::SOURCE_LOCATIONS, id);
    match field.number {
        event::ANNOTATIONS => {
            args.value(&name(&message, sequence), &value(&message, sequence, 0));
        }
        event::SOURCE_LOCATION => add_location(&message, args),
        event::SOURCE_LOCATION_IID => add_location(&interned_location(field.value)?, args),
        event::TASK_EXECUTION => {
            let id = message.uint(event::TASK_POSTED_FROM_IID)?;
            add_location(&interned_location(id)?, args);
        }
        event::LOG_MESSAGE => {
            let id = message.uint(event::LOG_BODY_IID)?;
            args.text("message", &sequence.text(interned::LOG_BODIES, id)?);
        }
        _ => return None,
    }
    Some(())
}

fn add_location(source: &Message<'_>, args: &mut ArgsWriter) {
    if let Some(file) = source.text(location::FILE) {
        args.text("file", &file);
    }
    if let Some(function) = source.text(location::FUNCTION) {
        args.text("function", &function);
    }
    if let Some(line) = source.int(location::LINE) {
        args.int("line", line);
    }
}

fn name<'a>(annotation: &Message<'a>, sequence: &'a Sequence) -> Cow<'a, str> {
    annotation
        .uint(annotation::NAME_IID)
        .and_then(|id| sequence.text(interned::ANNOTATION_NAMES, id))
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
            annotation::STRING_IID => {
                Value::Text(sequence.text(interned::ANNOTATION_STRINGS, field.value)?)
            }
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

/// Older writers put maps and lists in a `NestedValue`, in place of nested annotations.
fn old_nested_value<'a>(value: &Message<'a>, depth: usize) -> Value<'a> {
    if depth >= MAX_DEPTH {
        return Value::Null;
    }
    let children = |number| {
        value
            .messages(number)
            .map(move |child| old_nested_value(&child, depth + 1))
    };
    match value.uint(nested::TYPE) {
        Some(nested::TYPE_MAP) => {
            let keys = value.each(nested::KEYS).map(Field::text);
            Value::Map(keys.zip(children(nested::VALUES)).collect())
        }
        Some(nested::TYPE_LIST) => Value::List(children(nested::ITEMS).collect()),
        _ => old_scalar(value),
    }
}

fn old_scalar<'a>(value: &Message<'a>) -> Value<'a> {
    if let Some(number) = value.int(nested::INT) {
        Value::Int(number)
    } else if let Some(bits) = value.uint(nested::DOUBLE) {
        Value::Float(f64::from_bits(bits))
    } else if let Some(truth) = value.uint(nested::BOOL) {
        Value::Bool(truth != 0)
    } else {
        value.text(nested::STRING).map_or(Value::Null, Value::Text)
    }
}
