//! A JSON document in memory, and its tables.
//!
//! The formats have over a hundred versions between them, so a member is looked up by name, and is
//! null if it is missing. `serde_json::Value` would do that too, but it takes three times the
//! memory for each number, and a profile is almost all numbers.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::import::json::nanos;

const MILLISECOND: i64 = 1_000_000;

pub enum Json {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Box<str>),
    List(Box<[Json]>),
    Object(Box<[(Box<str>, Json)]>),
}

pub static NULL: Json = Json::Null;

impl Json {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn members(&self) -> &[(Box<str>, Self)] {
        match self {
            Self::Object(members) => members,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> &Self {
        let member = self.members().iter().find(|(name, _)| **name == *key);
        member.map_or(&NULL, |(_, value)| value)
    }

    pub fn or<'a>(&'a self, other: &'a Self) -> &'a Self {
        if self.is_null() { other } else { self }
    }

    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn float(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn int(&self) -> Option<i64> {
        match *self {
            Self::Int(number) => Some(number),
            Self::Float(number) if number.fract() == 0.0 => Some(number as i64),
            _ => None,
        }
    }

    /// An index into a table. Both null and -1 stand for none.
    pub fn index(&self) -> Option<usize> {
        self.int()?.try_into().ok()
    }

    /// Reads a number of milliseconds.
    pub fn time_ns(&self) -> Option<i64> {
        Some(nanos(self.float()?, MILLISECOND))
    }

    /// A column of a table in either layout. The processed format has `{"time": [1, 2]}`, and the
    /// Gecko format has `{"schema": {"time": 0}, "data": [[1], [2]]}`.
    pub fn column(&self, name: &str) -> Column<'_> {
        let schema = self.get("schema");
        if schema.is_null() {
            return Column {
                items: self.get(name).items(),
                field: None,
            };
        }
        match schema.get(name).index() {
            Some(field) => Column {
                items: self.get("data").items(),
                field: Some(field),
            },
            None => Column::default(),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Column<'a> {
    items: &'a [Json],
    /// If the items are rows, this is the column's place in each.
    field: Option<usize>,
}

impl<'a> Column<'a> {
    pub fn len(self) -> usize {
        self.items.len()
    }

    /// The value in a row. It is null if there is no such row.
    pub fn at(self, row: impl Into<Option<usize>>) -> &'a Json {
        let item = row.into().and_then(|row| self.items.get(row));
        let value = match self.field {
            Some(field) => item.and_then(|item| item.items().get(field)),
            None => item,
        };
        value.unwrap_or(&NULL)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(i64::try_from(number).map_or(Json::Float(number as f64), Json::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(Json::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::Text(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Json::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = access.next_entry()? {
            members.push(member);
        }
        Ok(Json::Object(members.into()))
    }
}
