//! One value of a table, and how people read it.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize};

use super::Unit;
use crate::model::Number;
use crate::time::{format_duration, format_seconds};

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell {
    /// Unknown; never shown as 0.
    #[default]
    Empty,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
}

impl Cell {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Int(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A total order: empty, then truth values, numbers and text.
    pub fn compare(&self, other: &Self) -> Ordering {
        let left = self.sort_key();
        let right = other.sort_key();
        (left.kind.cmp(&right.kind))
            .then(left.approximate.total_cmp(&right.approximate))
            .then(left.exact.cmp(&right.exact))
            .then_with(|| self.as_str().cmp(&other.as_str()))
    }

    fn sort_key(&self) -> SortKey {
        let (kind, approximate, exact) = match *self {
            Self::Empty => (CellKind::Empty, 0.0, 0),
            Self::Bool(value) => (CellKind::Bool, 0.0, i64::from(value)),
            Self::Int(value) => (CellKind::Number, value as f64, value),
            Self::Float(value) => (CellKind::Number, value, value as i64),
            Self::Text(_) => (CellKind::Text, 0.0, 0),
        };
        SortKey {
            kind,
            approximate,
            exact,
        }
    }

    /// The order of a sorted column, which has its empty cells last in both directions.
    #[doc(hidden)]
    pub fn compare_in_column(&self, other: &Self, is_descending: bool) -> Ordering {
        let order = if is_descending {
            other.compare(self)
        } else {
            self.compare(other)
        };
        self.is_empty().cmp(&other.is_empty()).then(order)
    }

    /// The text for people has a unit and thousands separators, and shows control characters as escapes.
    pub fn for_people(&self, unit: Unit) -> String {
        match (self, unit) {
            (Self::Empty, _) => String::new(),
            (Self::Bool(value), _) => if *value { "yes" } else { "no" }.to_owned(),
            (Self::Text(text), _) => printable(text).into_owned(),
            (Self::Int(value), Unit::Id | Unit::Text) => value.to_string(),
            (Self::Int(ns), Unit::Duration) => format_duration(*ns),
            (Self::Int(ns), Unit::Time) => format!("{} s", format_seconds(*ns)),
            (Self::Int(bytes), Unit::Bytes) => format_bytes(*bytes),
            (Self::Int(value), Unit::Share) => Self::Float(*value as f64).for_people(unit),
            (Self::Int(value), _) => format_count(*value),
            (Self::Float(share), Unit::Share) => format!("{:.1}%", share * 100.0),
            (Self::Float(value), _) => format_float(*value, unit),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum CellKind {
    Empty,
    Bool,
    Number,
    Text,
}

struct SortKey {
    kind: CellKind,
    /// Lets integers be compared with fractions.
    approximate: f64,
    /// Tells apart integers that round to the same `f64`.
    exact: i64,
}

fn format_float(value: f64, unit: Unit) -> String {
    /// Larger numbers do not fit an `i64`, and smaller ones would show as 0.
    const PLAIN: std::ops::Range<f64> = 1e-3..9e18;
    /// From here on, decimals add nothing for a reader.
    const SMALLEST_ROUNDED: f64 = 1e4;

    let size = value.abs();
    if value != 0.0 && !value.is_nan() && !PLAIN.contains(&size) {
        format!("{value:.3e}")
    } else if size >= SMALLEST_ROUNDED || matches!(unit, Unit::Duration | Unit::Time | Unit::Bytes)
    {
        Cell::Int(value.round() as i64).for_people(unit)
    } else {
        let text = format!("{value:.3}");
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    }
}

/// This is written by hand for speed. The derived code would try each variant in turn, and make an error message for each
/// one that does not fit.
impl<'de> Deserialize<'de> for Cell {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CellVisitor)
    }
}

struct CellVisitor;

impl Visitor<'_> for CellVisitor {
    type Value = Cell;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("null, a truth value, a number or a text")
    }

    fn visit_unit<E>(self) -> Result<Cell, E> {
        Ok(Cell::Empty)
    }

    fn visit_none<E>(self) -> Result<Cell, E> {
        Ok(Cell::Empty)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Cell, E> {
        Ok(Cell::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Cell, E> {
        Ok(Cell::Int(value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Cell, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Cell, E> {
        Ok(Cell::Float(value))
    }

    fn visit_str<E>(self, text: &str) -> Result<Cell, E> {
        Ok(text.into())
    }
}

pub fn format_count(value: i64) -> String {
    let digits = value.unsigned_abs().to_string();
    let mut text = String::from(if value < 0 { "-" } else { "" });
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

pub fn format_bytes(bytes: i64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power_of_1024 = bytes.unsigned_abs().max(1).ilog(1024) as usize;
    let power = power_of_1024.min(UNITS.len() - 1);
    if power == 0 {
        return format!("{bytes} B");
    }
    let scaled = bytes as f64 / 1024f64.powi(power as i32);
    format!("{scaled:.1} {}", UNITS[power])
}

/// Escapes control characters, which could steer a terminal, and Unicode's bidirectional controls, which could reorder a line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |character: char| {
        character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if steers(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

macro_rules! cell_from {
    ($($from:ty: $convert:expr,)*) => {$(
        impl From<$from> for Cell {
            fn from(value: $from) -> Self {
                let convert: fn($from) -> Self = $convert;
                convert(value)
            }
        }
    )*};
}

cell_from! {
    bool: Self::Bool,
    i64: Self::Int,
    i32: |value| Self::Int(value.into()),
    u32: |value| Self::Int(value.into()),
    u64: |value| i64::try_from(value).map_or(Self::Float(value as f64), Self::Int),
    usize: |value| (value as u64).into(),
    f64: |value| if value.is_finite() { Self::Float(value) } else { Self::Empty },
    String: Self::Text,
    &str: |text| Self::Text(text.to_owned()),
    std::sync::Arc<str>: |text| Self::Text(text.to_string()),
    Number: |number| match number {
        Number::Int(value) => value.into(),
        Number::Float(value) => value.into(),
    },
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Empty, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_get_units_and_no_control_characters() {
        assert_eq!(Cell::Int(-1_234_567).for_people(Unit::Count), "-1,234,567");
        assert_eq!(Cell::Int(3 << 19).for_people(Unit::Bytes), "1.5 MiB");
        assert_eq!(Cell::Float(20.0).for_people(Unit::Number), "20");
        assert_eq!(
            Cell::from("a\x1b[2J\n").for_people(Unit::Text),
            "a\\u{1b}[2J\\n"
        );
    }
}
