//! TraceLogging events, which carry the names and types of their fields.

use super::payload::{FieldList, Payload, unix_ns, utf16};
use super::record::{Record, format_guid};
use crate::event::Value;
use crate::import::tracepoint::c_string;

const ITEM_SCHEMA: u64 = 11;
const ITEM_PROVIDER: u64 = 12;
/// In a schema, this bit of a byte says that another byte follows.
const MORE: u64 = 0x80;
/// A field's `in_type` holds its type in the low bits, and two flags that make it an array.
const TYPE_MASK: u64 = 0x1f;
const FIXED_COUNT: u64 = 0x20;
const VARIABLE_COUNT: u64 = 0x40;
const OUT_BOOLEAN: u64 = 3;
const MAX_DEPTH: usize = 16;
/// Empty structures take no bytes, so arrays of them could otherwise multiply without bound.
const MAX_VALUES: usize = 1 << 17;

/// The types of fields, from `TlgIn_t` in `TraceLoggingProvider.h`.
mod in_type {
    pub const UNICODE_STRING: u64 = 1;
    pub const ANSI_STRING: u64 = 2;
    pub const INT8: u64 = 3;
    pub const UINT8: u64 = 4;
    pub const INT16: u64 = 5;
    pub const UINT16: u64 = 6;
    pub const INT32: u64 = 7;
    pub const UINT32: u64 = 8;
    pub const INT64: u64 = 9;
    pub const UINT64: u64 = 10;
    pub const FLOAT: u64 = 11;
    pub const DOUBLE: u64 = 12;
    pub const BOOL32: u64 = 13;
    pub const BINARY: u64 = 14;
    pub const GUID: u64 = 15;
    pub const FILE_TIME: u64 = 17;
    pub const SYSTEM_TIME: u64 = 18;
    pub const SECURITY_ID: u64 = 19;
    pub const HEX_INT32: u64 = 20;
    pub const HEX_INT64: u64 = 21;
    pub const COUNTED_STRING: u64 = 22;
    pub const COUNTED_ANSI_STRING: u64 = 23;
    pub const STRUCTURE: u64 = 24;
    pub const COUNTED_BINARY: u64 = 25;
}

/// The extra items before a payload.
#[derive(Default)]
pub(super) struct Items<'a> {
    pub provider: Option<String>,
    pub schema: Option<&'a [u8]>,
    pub payload: &'a [u8],
}

impl<'a> Items<'a> {
    pub fn of(record: &Record<'a>) -> Option<Self> {
        let mut items = Self::default();
        let mut rest = Payload(record.payload);
        let mut has_more = record.has_items;
        while has_more {
            let _size = rest.unsigned(2)?;
            let kind = rest.unsigned(2)?;
            let more = rest.unsigned(2)?;
            let data = rest.counted()?;
            rest.take(data.len().next_multiple_of(8) - data.len())?;
            match kind {
                ITEM_SCHEMA => items.schema = data.get(2..),
                ITEM_PROVIDER => items.provider = Some(c_string(data.get(2..)?).into()),
                _ => {}
            }
            has_more = more & 1 == 1;
        }
        Some(Self {
            payload: rest.0,
            ..items
        })
    }
}

struct Field {
    name: String,
    in_type: u64,
    out_type: u64,
    count: Option<u64>,
    members: Vec<Field>,
}

/// Gives the event's name, and whether all its fields could be read.
pub(super) fn decode(
    schema: &[u8],
    payload: &[u8],
    fields: &mut FieldList,
) -> Option<(String, bool)> {
    let mut schema = Payload(schema);
    let mut payload = Payload(payload);
    let mut budget = MAX_VALUES;
    skip_tags(&mut schema)?;
    let name = schema.narrow_text()?;
    while !schema.0.is_empty() {
        let named = Field::parse(&mut schema, 0)
            .and_then(|field| Some((field.read(&mut payload, &mut budget)?, field.name)));
        let Some((value, field)) = named else {
            return Some((name, false));
        };
        fields.push((field.into(), value));
    }
    Some((name, true))
}

fn skip_tags(schema: &mut Payload) -> Option<()> {
    while schema.unsigned(1)? & MORE != 0 {}
    Some(())
}

impl Field {
    fn parse(schema: &mut Payload, depth: usize) -> Option<Self> {
        if depth >= MAX_DEPTH {
            return None;
        }
        let name = schema.narrow_text()?;
        let in_type = schema.unsigned(1)?;
        let out_type = if in_type & MORE == 0 {
            0
        } else {
            schema.unsigned(1)?
        };
        if out_type & MORE != 0 {
            skip_tags(schema)?;
        }
        let count = if in_type & FIXED_COUNT == 0 {
            None
        } else if in_type & VARIABLE_COUNT == 0 {
            Some(schema.unsigned(2)?)
        } else {
            // Both flags together mark a custom encoding, which cannot be read.
            return None;
        };
        // For a structure, `out_type` holds the number of its members.
        let members = if in_type & TYPE_MASK == in_type::STRUCTURE {
            out_type & !MORE
        } else {
            0
        };
        let members = (0..members)
            .map(|_| Self::parse(schema, depth + 1))
            .collect::<Option<_>>()?;
        Some(Self {
            name,
            in_type,
            out_type: out_type & !MORE,
            count,
            members,
        })
    }

    fn read(&self, payload: &mut Payload, budget: &mut usize) -> Option<Value<'static>> {
        let count = if self.in_type & VARIABLE_COUNT == 0 {
            self.count
        } else {
            Some(payload.unsigned(2)?)
        };
        match count {
            Some(count) => (0..count)
                .map(|_| self.read_one(payload, budget))
                .collect::<Option<_>>()
                .map(Value::List),
            None => self.read_one(payload, budget),
        }
    }

    fn read_one(&self, payload: &mut Payload, budget: &mut usize) -> Option<Value<'static>> {
        *budget = budget.checked_sub(1)?;
        use in_type::*;
        Some(match self.in_type & TYPE_MASK {
            UNICODE_STRING => payload.wide_text()?.into(),
            ANSI_STRING => payload.narrow_text()?.into(),
            UINT8 if self.out_type == OUT_BOOLEAN => Value::Bool(payload.unsigned(1)? != 0),
            INT8 => Value::Int(payload.signed(1)?),
            INT16 => Value::Int(payload.signed(2)?),
            INT32 => Value::Int(payload.signed(4)?),
            INT64 => Value::Int(payload.signed(8)?),
            UINT8 => Value::UInt(payload.unsigned(1)?),
            UINT16 => Value::UInt(payload.unsigned(2)?),
            UINT32 | HEX_INT32 => Value::UInt(payload.unsigned(4)?),
            UINT64 | HEX_INT64 => Value::UInt(payload.unsigned(8)?),
            FLOAT => Value::Float(f32::from_bits(payload.unsigned(4)? as u32).into()),
            DOUBLE => Value::Float(f64::from_bits(payload.unsigned(8)?)),
            BOOL32 => Value::Bool(payload.unsigned(4)? != 0),
            BINARY | COUNTED_BINARY => Value::Bytes(payload.counted()?.to_owned().into()),
            GUID => format_guid(payload.take(16)?.try_into().ok()?).into(),
            FILE_TIME => jiff::Timestamp::from_nanosecond(unix_ns(payload.unsigned(8)?))
                .map_or(Value::Null, |time| time.to_string().into()),
            SYSTEM_TIME => {
                let mut parts = Payload(payload.take(16)?);
                let [year, month, _, day, hour, minute, second, milli] =
                    [(); 8].map(|()| parts.unsigned(2).unwrap_or(0));
                format!(
                    "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}"
                )
                .into()
            }
            SECURITY_ID => payload.security_id()?.into(),
            COUNTED_STRING => utf16(payload.counted()?).into(),
            COUNTED_ANSI_STRING => String::from_utf8_lossy(payload.counted()?)
                .into_owned()
                .into(),
            STRUCTURE => {
                let members = self.members.iter().map(|member| {
                    Some((member.name.clone().into(), member.read(payload, budget)?))
                });
                Value::Map(members.collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}
