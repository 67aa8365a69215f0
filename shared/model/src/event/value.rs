//! The values of event fields and slice arguments.

use std::borrow::Cow;
use std::fmt;

use serde::ser::{Serialize, SerializeMap, Serializer};

#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Enum {
        value: i128,
        labels: Vec<Cow<'a, str>>,
    },
    List(Vec<Value<'a>>),
    Map(Vec<(Cow<'a, str>, Value<'a>)>),
}

impl Value<'_> {
    /// Any integer; an unsigned one above `i64::MAX` wraps, as it does in a register.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            Self::UInt(value) => Some(value as i64),
            Self::Enum { value, .. } => Some(value as i64),
            _ => None,
        }
    }

    /// Any integer, exactly.
    #[doc(hidden)]
    pub fn as_i128(&self) -> Option<i128> {
        match *self {
            Self::UInt(value) => Some(value.into()),
            Self::Enum { value, .. } => Some(value),
            _ => self.as_i64().map(i128::from),
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Float(value) => Some(value),
            Self::UInt(value) => Some(value as f64),
            _ => self.as_i64().map(|value| value as f64),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<serde_json::Value> for Value<'_> {
    fn from(json: serde_json::Value) -> Self {
        use serde_json::Value as Json;
        match json {
            Json::Null => Self::Null,
            Json::Bool(value) => Self::Bool(value),
            Json::Number(number) => (number.as_i64().map(Self::Int))
                .or(number.as_u64().map(Self::UInt))
                .or(number.as_f64().map(Self::Float))
                .unwrap_or(Self::Null),
            Json::String(text) => text.into(),
            Json::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(map) => Self::Map(
                map.into_iter()
                    .map(|(key, value)| (key.into(), value.into()))
                    .collect(),
            ),
        }
    }
}

/// Text and blobs bare, everything else as JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => out.write_str(text),
            Self::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")),
            Self::Int(value) => value.fmt(out),
            Self::UInt(value) => value.fmt(out),
            Self::Float(value) => value.fmt(out),
            other => out.write_str(&serde_json::to_string(other).map_err(|_| fmt::Error)?),
        }
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_unit(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Int(value) => out.serialize_i64(*value),
            Self::UInt(value) => out.serialize_u64(*value),
            Self::Float(value) if value.is_finite() => out.serialize_f64(*value),
            // JSON has no infinities and no NaN, and `null` would lose which it was.
            Self::Float(_) | Self::Bytes(_) => out.collect_str(self),
            Self::Text(text) => out.serialize_str(text),
            Self::Enum { value, labels } => {
                let mut map = out.serialize_map(Some(2))?;
                map.serialize_entry("value", value)?;
                map.serialize_entry("labels", labels)?;
                map.end()
            }
            Self::List(items) => out.collect_seq(items),
            Self::Map(entries) => out.collect_map(entries.iter().map(|(key, value)| (key, value))),
        }
    }
}

/// Named values that are decoded only when they are asked for.
pub trait Fields {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>));

    /// The first field of that name. Override it where one field can be found without decoding the rest.
    fn get(&self, name: &str) -> Option<Value<'_>> {
        let mut found = None;
        self.each(&mut |key, value| {
            if found.is_none() && key == name {
                found = Some(value);
            }
        });
        found
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_i64()
    }

    /// The integers of a list, with their indexes.
    fn each_element(&self, name: &str, visit: &mut dyn FnMut(usize, i64)) {
        if let Some(Value::List(items)) = self.get(name) {
            for (index, value) in items.iter().map_while(Value::as_i64).enumerate() {
                visit(index, value);
            }
        }
    }

    fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        match self.get(name)? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Bit `n` is set if people read the `n`th field best in hexadecimal.
    fn hex_mask(&self) -> u64 {
        0
    }

    /// All the fields, as a [`Value::Map`].
    fn to_value(&self) -> Value<'_> {
        let mut entries = Vec::new();
        self.each(&mut |key, value| entries.push((key.to_owned().into(), value)));
        Value::Map(entries)
    }
}

impl Serialize for dyn Fields + '_ {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut map = out.serialize_map(None)?;
        let mut outcome = Ok(());
        self.each(&mut |key, value| {
            if outcome.is_ok() {
                outcome = map.serialize_entry(key, &value);
            }
        });
        outcome.and_then(|()| map.end())
    }
}

pub struct NoFields;

impl Fields for NoFields {
    fn each<'a>(&'a self, _: &mut dyn FnMut(&str, Value<'a>)) {}
}

impl<Key: AsRef<str>> Fields for Vec<(Key, Value<'_>)> {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        for (key, value) in self.iter() {
            visit(key.as_ref(), value.clone());
        }
    }
}
