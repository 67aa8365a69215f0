//! TraceLogging events, which carry the names and types of their fields.

use super::payload::{FieldList, Payload, unix_ns, utf16};
use super::record::{Record, format_guid};
use crate::event::Value;
use crate::import::tracepoint::c_string;

const ITEM_SCHEMA: u64 = 11;
const ITEM_PROVIDER: u64 = 12;
const MORE: u64 = 0x80;
const FIXED_COUNT: u64 = 0x20;
const VARIABLE_COUNT: u64 = 0x40;
const STRUCTURE: u64 = 24;
const OUT_BOOLEAN: u64 = 3;
const MAX_DEPTH: usize = 16;
/// Empty structures take no bytes, so arrays of them could otherwise multiply without bound.
const MAX_VALUES: usize = 1 << 17;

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
        let name = schema.narrow_text().filter(|_| depth < MAX_DEPTH)?;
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
        } else {
            Some(
                schema
                    .unsigned(2)
                    .filter(|_| in_type & VARIABLE_COUNT == 0)?,
            )
        };
        let members = if in_type & 31 == STRUCTURE {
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
        match if self.in_type & VARIABLE_COUNT == 0 {
            self.count
        } else {
            Some(payload.unsigned(2)?)
        } {
            Some(count) => (0..count)
                .map(|_| self.read_one(payload, budget))
                .collect::<Option<_>>()
                .map(Value::List),
            None => self.read_one(payload, budget),
        }
    }

    fn read_one(&self, payload: &mut Payload, budget: &mut usize) -> Option<Value<'static>> {
        *budget = budget.checked_sub(1)?;
        Some(match self.in_type & 31 {
            1 => payload.wide_text()?.into(),
            2 => payload.narrow_text()?.into(),
            4 if self.out_type == OUT_BOOLEAN => Value::Bool(payload.unsigned(1)? != 0),
            kind @ (3 | 5 | 7 | 9) => Value::Int(payload.signed(1 << ((kind - 3) / 2))?),
            kind @ (4 | 6 | 8 | 10) => Value::UInt(payload.unsigned(1 << ((kind - 4) / 2))?),
            11 => Value::Float(f32::from_bits(payload.unsigned(4)? as u32).into()),
            12 => Value::Float(f64::from_bits(payload.unsigned(8)?)),
            13 => Value::Bool(payload.unsigned(4)? != 0),
            14 | 25 => Value::Bytes(payload.counted()?.to_owned().into()),
            15 => format_guid(payload.take(16)?.try_into().ok()?).into(),
            17 => jiff::Timestamp::from_nanosecond(unix_ns(payload.unsigned(8)?))
                .map_or(Value::Null, |time| time.to_string().into()),
            18 => {
                let mut parts = Payload(payload.take(16)?);
                let [year, month, _, day, hour, minute, second, milli] =
                    [(); 8].map(|()| parts.unsigned(2).unwrap_or(0));
                format!(
                    "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}"
                )
                .into()
            }
            19 => payload.security_id()?.into(),
            20 => Value::UInt(payload.unsigned(4)?),
            21 => Value::UInt(payload.unsigned(8)?),
            22 => utf16(payload.counted()?).into(),
            23 => String::from_utf8_lossy(payload.counted()?)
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
