//! Raw tracepoint records, decoded by the `format` files of the kernel that wrote them.

mod catalog;
mod field;
mod printed;
mod printed_event;
mod states;

use std::borrow::Cow;

pub(crate) use catalog::{Catalog, HeaderReader, MAGIC};
pub(crate) use field::c_string;
pub use field::{ByteOrder, Field};
pub(crate) use printed::{MAX_NAME_LENGTH, Printed, hex};
pub(crate) use printed_event::{PrintedEvent, without_system};
use states::StateNames;

use crate::event::{Fields, Value};
use crate::sorting::Sorting;

/// One kind of event, as `events/SYSTEM/NAME/format` describes it.
#[derive(Debug, Clone)]
pub struct Tracepoint {
    pub name: String,
    pub id: u32,
    /// The payload, then the `common_*` fields.
    fields: Vec<(String, Field)>,
    payload_fields: usize,
    /// The [`name_key`] of each field.
    keys: Vec<NameKey>,
    /// The names of the bits of `prev_state`. Only `sched_switch` has them.
    states: Option<StateNames>,
}

impl Tracepoint {
    /// `None` if the text has no name or no id. A field that cannot be read is left out.
    pub fn parse(format: &str, order: ByteOrder) -> Option<Self> {
        let value_of = |key| {
            format
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .map(str::trim)
        };
        let name = value_of("name:")?;
        let id = value_of("ID:")?.parse().ok()?;
        let mut fields: Vec<_> = fields_of(format, order).collect();
        fields.order_by_key(|(name, _)| name.starts_with("common_"));
        let payload_fields = fields.partition_point(|(name, _)| !name.starts_with("common_"));
        let keys = fields.iter().map(|(name, _)| name_key(name)).collect();
        let states = match name {
            "sched_switch" => value_of("print fmt:").and_then(StateNames::parse),
            _ => None,
        };
        Some(Self {
            name: name.to_owned(),
            id,
            fields,
            payload_fields,
            keys,
            states,
        })
    }

    /// A handle that reads this field from any record of this kind. The `common_*` fields are found too.
    #[inline]
    pub fn field(&self, name: &str) -> Option<Field> {
        let key = name_key(name);
        let mut fields = self.keys.iter().zip(&self.fields);
        fields
            .find(|(known, (whole, _))| {
                **known == key && (name.len() <= KEY_NAME_BYTES || whole == name)
            })
            .map(|(_, field)| field.1)
    }

    /// The letters that this kernel prints for a `prev_state` of `sched_switch`, such as `S`, `R+` or `D|K`.
    pub fn state_letters(&self, prev_state: i64) -> Option<Cow<'_, str>> {
        Some(self.states.as_ref()?.letters(prev_state as u64))
    }

    /// Views `bytes`, which start at the field `common_type`, as a record of this kind.
    pub fn record<'a>(&'a self, bytes: &'a [u8]) -> Record<'a> {
        Record {
            tracepoint: self,
            bytes,
        }
    }
}

type NameKey = (u64, u64, usize);

/// A [`NameKey`] holds the whole of a name of up to this length.
const KEY_NAME_BYTES: usize = 16;

/// The first bytes, the last bytes and the length of a name. Fields are looked up by name for every
/// event, and comparing three integers is much faster than a call to compare strings.
#[inline]
fn name_key(name: &str) -> NameKey {
    let bytes = name.as_bytes();
    let (first, last) = match (
        bytes.first_chunk::<8>().zip(bytes.last_chunk::<8>()),
        bytes.first_chunk::<4>().zip(bytes.last_chunk::<4>()),
    ) {
        (Some((first, last)), _) => (u64::from_le_bytes(*first), u64::from_le_bytes(*last)),
        (_, Some((first, last))) => (
            u32::from_le_bytes(*first).into(),
            u32::from_le_bytes(*last).into(),
        ),
        _ => (
            bytes
                .iter()
                .fold(0, |key, &byte| key << 8 | u64::from(byte)),
            0,
        ),
    };
    (first, last, bytes.len())
}

/// The `field:` lines of a `format` or `header_page` file.
pub(crate) fn fields_of(format: &str, order: ByteOrder) -> impl Iterator<Item = (String, Field)> {
    format
        .lines()
        .filter_map(move |line| Field::parse(line, order))
        .map(|(name, field)| (name.to_owned(), field))
}

/// The payload of one event. `prev_state` is a number to [`Fields::int`] and letters to [`Fields::text`].
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub tracepoint: &'a Tracepoint,
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    pub(crate) fn values(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        let fields = self.tracepoint.fields[..self.tracepoint.payload_fields].iter();
        fields.map(move |(name, field)| {
            (
                name.as_str(),
                self.value(name, *field).unwrap_or(Value::Null),
            )
        })
    }

    /// Like [`Fields::text`], but borrowed from the bytes.
    #[inline]
    pub(crate) fn text_of(self, name: &str) -> Option<Cow<'a, str>> {
        let field = self.tracepoint.field(name)?;
        if name == "prev_state" {
            self.tracepoint.state_letters(field.int(self.bytes)?)
        } else {
            field.text(self.bytes)
        }
    }

    fn value(&self, name: &str, field: Field) -> Option<Value<'a>> {
        let value = field.value(self.bytes)?;
        if name == "prev_state"
            && let Some(state) = value.as_i64()
            && let Some(letters) = self.tracepoint.state_letters(state)
        {
            return Some(Value::Enum {
                value: state.into(),
                labels: vec![letters],
            });
        }
        Some(value)
    }
}

impl Fields for Record<'_> {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        for (name, value) in self.values() {
            visit(name, value);
        }
    }

    fn get(&self, name: &str) -> Option<Value<'_>> {
        self.value(name, self.tracepoint.field(name)?)
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.tracepoint.field(name)?.int(self.bytes)
    }

    fn each_element(&self, name: &str, visit: &mut dyn FnMut(usize, i64)) {
        let Some(field) = self.tracepoint.field(name) else {
            return;
        };
        for (index, value) in (0..)
            .map_while(|index| field.element(self.bytes, index))
            .enumerate()
        {
            visit(index, value);
        }
    }

    fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.text_of(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT: &str = "name: demo\nID: 7\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:short level;\toffset:2;\tsize:2;\tsigned:1;
\tfield:char comm[TASK_COMM_LEN];\toffset:4;\tsize:4;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:8;\tsize:4;\tsigned:0;
\tfield:__rel_loc char[] note;\toffset:12;\tsize:4;\tsigned:0;
\tfield:u16 pair[2];\toffset:16;\tsize:4;\tsigned:0;
";

    #[test]
    fn both_byte_orders_give_the_same_fields() {
        let little = b"\x07\0\xfe\xffsh\0x\x14\0\x03\0\x07\0\x03\0\x01\0\x02\0/a\0hi\0";
        let big = b"\0\x07\xff\xfesh\0x\0\x03\0\x14\0\x03\0\x07\0\x01\0\x02/a\0hi\0";
        for (order, bytes) in [(ByteOrder::Little, little), (ByteOrder::Big, big)] {
            let tracepoint = Tracepoint::parse(FORMAT, order).unwrap();
            let record = tracepoint.record(bytes);
            assert_eq!(
                record.to_value().to_string(),
                r#"{"level":-2,"comm":"sh","path":"/a","note":"hi","pair":[1,2]}"#
            );
            assert_eq!(record.int("common_type"), Some(7));
            assert_eq!(tracepoint.field("pair").unwrap().element(bytes, 1), Some(2));
        }
    }

    #[test]
    fn a_short_record_gives_empty_fields() {
        let tracepoint = Tracepoint::parse(FORMAT, ByteOrder::Little).unwrap();
        let fields = tracepoint.record(b"\x07\0\x05\0").to_value().to_string();
        assert_eq!(
            fields,
            r#"{"level":5,"comm":null,"path":null,"note":null,"pair":null}"#
        );
    }
}
