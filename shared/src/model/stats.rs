//! The totals that a source gives for one task.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::store::varint::{self, Decoder};
use crate::table::Cell;

const EMPTY: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;

/// Values by their index into [`Catalog::stat_columns`](super::Catalog::stat_columns).
///
/// The kernel gives some thirty for each thread, and most are small. So they are packed, in about four bytes each.
#[derive(Clone, Default)]
pub struct Stats {
    /// For each value: its column, a byte for its type, and the value.
    bytes: Vec<u8>,
    /// No value has a higher column, so setting one that is higher needs no search.
    highest_column: u32,
}

impl Stats {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The columns and their values, in the order in which they were set.
    pub fn iter(&self) -> impl Iterator<Item = (u32, Cell)> + Clone {
        let mut decoder = Decoder::new(&self.bytes);
        std::iter::from_fn(move || read_value(&mut decoder))
    }

    pub fn get(&self, column: u32) -> Option<Cell> {
        if column > self.highest_column {
            return None;
        }
        self.iter().find(|&(known, _)| known == column).map(|(_, value)| value)
    }

    /// Replaces any value that the column had.
    pub(crate) fn set(&mut self, column: u32, value: &Cell) {
        if self.get(column).is_some() {
            *self = self.iter().filter(|&(known, _)| known != column).collect();
        }
        self.push(column, value);
    }

    fn push(&mut self, column: u32, value: &Cell) {
        self.highest_column = self.highest_column.max(column);
        let out = &mut self.bytes;
        varint::put(out, column.into());
        match value {
            Cell::Empty => out.push(EMPTY),
            Cell::Bool(false) => out.push(FALSE),
            Cell::Bool(true) => out.push(TRUE),
            Cell::Int(number) => {
                out.push(INT);
                varint::put_signed(out, *number);
            }
            Cell::Float(number) => {
                out.push(FLOAT);
                varint::put(out, number.to_bits());
            }
            Cell::Text(text) => {
                out.push(TEXT);
                varint::put_sized(out, text.as_bytes());
            }
        }
    }
}

fn read_value(decoder: &mut Decoder<'_>) -> Option<(u32, Cell)> {
    let column = decoder.unsigned()? as u32;
    let value = match decoder.byte()? {
        FALSE => Cell::Bool(false),
        TRUE => Cell::Bool(true),
        INT => Cell::Int(decoder.signed()?),
        FLOAT => Cell::Float(f64::from_bits(decoder.unsigned()?)),
        TEXT => Cell::Text(String::from_utf8_lossy(decoder.sized()?).into_owned()),
        _ => Cell::Empty,
    };
    Some((column, value))
}

impl FromIterator<(u32, Cell)> for Stats {
    fn from_iter<Values: IntoIterator<Item = (u32, Cell)>>(values: Values) -> Self {
        let mut stats = Self::default();
        for (column, value) in values {
            stats.push(column, &value);
        }
        stats.bytes.shrink_to_fit();
        stats
    }
}

impl std::fmt::Debug for Stats {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

/// In a file it is a list of pairs.
impl Serialize for Stats {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Vec::from_iter(self.iter()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Stats {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<(u32, Cell)>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_type_come_back_and_a_later_one_replaces_an_earlier() {
        let mut stats = Stats::default();
        stats.set(300, &Cell::Int(7));
        stats.set(0, &Cell::Text("é".to_owned()));
        stats.set(1, &Cell::Float(-0.5));
        stats.set(2, &Cell::Bool(true));
        stats.set(3, &Cell::Empty);
        stats.set(300, &Cell::Int(i64::MIN));

        let json = r#"[[0,"é"],[1,-0.5],[2,true],[3,null],[300,-9223372036854775808]]"#;
        assert_eq!(serde_json::to_string(&stats).unwrap(), json);
        assert!(serde_json::from_str::<Stats>(json).unwrap().iter().eq(stats.iter()));
    }
}
