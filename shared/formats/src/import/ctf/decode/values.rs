//! The values of an event that a plan has already checked and measured.

use std::borrow::Cow;

use super::super::metadata::class::{Content, Reading};
use super::Layout;
use super::bits::{Window, aligned, text_length};
use super::nodes::{Count, Kind, NodeId, NumberNode, Register};
use super::plan::{Form, Member, unit_bytes};
use crate::event::Value;

/// The size of the input bounds the length of every array, except one whose elements take no room.
const MAX_EMPTY_ELEMENTS: u32 = 4096;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub layout: &'a Layout,
    pub window: Window<'a>,
    pub registers: &'a [u64],
    pub step_starts: &'a [u64],
}

impl<'a> View<'a> {
    #[inline(always)]
    fn start(&self, member: &Member) -> u64 {
        self.step_starts[member.step] + member.offset_bits
    }

    #[inline(always)]
    pub fn value(&self, member: &Member) -> Value<'a> {
        match member.form {
            Form::Integer {
                integer,
                is_enum: false,
            } => {
                let raw = self.window.integer(self.start(member), integer);
                if integer.is_signed {
                    Value::Int(raw as i64)
                } else {
                    Value::UInt(raw)
                }
            }
            Form::Text(_) => {
                let room = self.text_room(member);
                utf8(&room[..text_length(room, 1).unwrap_or(room.len())])
            }
            _ => self.walk(member),
        }
    }

    #[inline(never)]
    fn walk(&self, member: &Member) -> Value<'a> {
        Walk {
            view: self,
            bit: self.start(member),
            reloaded: Vec::new(),
            empty_elements: 0,
        }
        .value(member.node)
    }

    /// As [`Value::as_i64`], without looking up an enumeration's labels.
    #[inline(always)]
    pub fn int(&self, member: &Member) -> Option<i64> {
        match member.form {
            Form::Integer { integer, .. } => {
                Some(self.window.integer(self.start(member), integer) as i64)
            }
            _ => self.walk(member).as_i64(),
        }
    }

    /// The bytes of a text, with its zero and whatever follows that.
    #[inline]
    pub fn text_room(&self, member: &Member) -> &'a [u8] {
        let Form::Text(most_bytes) = member.form else {
            return &[];
        };
        let rest = self.window.rest(self.start(member));
        &rest[..most_bytes.min(rest.len())]
    }
}

#[inline]
fn utf8(bytes: &[u8]) -> Value<'_> {
    Value::Text(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from))
}

/// Decodes a field of any kind by walking its nodes.
struct Walk<'a, 'view> {
    view: &'view View<'a>,
    bit: u64,
    /// The registers that this walk has loaded again. Inside an array a register changes from element
    /// to element, and the plan has left only its last value.
    reloaded: Vec<(Register, u64)>,
    empty_elements: u32,
}

impl<'a> Walk<'a, '_> {
    fn register(&self, register: Register) -> u64 {
        let reloaded = self.reloaded.iter().find(|(known, _)| *known == register);
        reloaded.map_or(self.view.registers[register], |(_, value)| *value)
    }

    fn count(&self, count: Count) -> u64 {
        match count {
            Count::Fixed(count) => count,
            Count::In(register) => self.register(register),
        }
    }

    fn value(&mut self, node: NodeId) -> Value<'a> {
        let node = &self.view.layout.nodes[node];
        let window = self.view.window;
        self.bit = aligned(self.bit, node.align_bits);
        match &node.kind {
            Kind::Number(number) => {
                let (raw, bits) = if number.is_leb128 {
                    window
                        .leb128(self.bit, number.integer.is_signed)
                        .map_or((0, 0), |(raw, length)| (raw, length * 8))
                } else {
                    (
                        window.integer(self.bit, number.integer),
                        number.integer.bits.into(),
                    )
                };
                self.bit += bits;
                self.reloaded
                    .retain(|(known, _)| !number.registers.contains(known));
                self.reloaded
                    .extend(number.registers.iter().map(|&register| (register, raw)));
                read(number, raw)
            }
            Kind::Bytes { count, content } => {
                let rest = window.rest(self.bit);
                let unit_bytes = unit_bytes(*content);
                let room = count.map_or(rest, |count| {
                    &rest[..self.count(count).min(rest.len() as u64) as usize]
                });
                let length = if *content == Content::Blob {
                    None
                } else {
                    text_length(room, unit_bytes)
                };
                let bytes = &room[..length.unwrap_or(room.len())];
                let taken_bytes = if count.is_some() {
                    room.len()
                } else {
                    bytes.len() + unit_bytes
                };
                self.bit += taken_bytes as u64 * 8;
                match *content {
                    Content::Blob => Value::Bytes(bytes.into()),
                    Content::Utf8 => utf8(bytes),
                    Content::Wide { is_big_endian, .. } => {
                        wide_text(bytes, unit_bytes, is_big_endian).into()
                    }
                }
            }
            Kind::Struct(members) => Value::Map(
                members
                    .iter()
                    .map(|(name, member)| (name.into(), self.value(*member)))
                    .collect(),
            ),
            Kind::Array { count, element } => {
                let count = self.count(*count);
                let mut items = Vec::new();
                while (items.len() as u64) < count
                    && self.empty_elements < MAX_EMPTY_ELEMENTS
                    && self.bit <= window.end_bit
                {
                    let start = self.bit;
                    items.push(self.value(*element));
                    self.empty_elements += u32::from(self.bit == start);
                }
                Value::List(items)
            }
            Kind::Choice {
                selector, options, ..
            } => selector
                .option(self.register(selector.register))
                .map_or(Value::Null, |option| self.value(options[option])),
        }
    }
}

#[inline]
fn read(number: &NumberNode, raw: u64) -> Value<'_> {
    let is_signed = number.integer.is_signed;
    match &number.reading {
        Reading::Integer if is_signed => Value::Int(raw as i64),
        Reading::Integer => Value::UInt(raw),
        Reading::Bool => Value::Bool(raw != 0),
        Reading::Float => Value::Float(match number.integer.bits {
            16 => half_float(raw as u16),
            32 => f32::from_bits(raw as u32).into(),
            _ => f64::from_bits(raw),
        }),
        Reading::Enum(labels) => {
            let value = if is_signed {
                i128::from(raw as i64)
            } else {
                i128::from(raw)
            };
            let labels = labels
                .iter()
                .filter(|(_, ranges)| ranges.iter().any(|range| range.contains(&value)));
            Value::Enum {
                value,
                labels: labels.map(|(label, _)| label.into()).collect(),
            }
        }
    }
}

/// Decodes an IEEE 754 binary16 number: 1 bit of sign, 5 of exponent and 10 of fraction.
fn half_float(bits: u16) -> f64 {
    let fraction = f64::from(bits & 0x3ff);
    let size = match bits >> 10 & 0x1f {
        0 => fraction * 2f64.powi(-24),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1024.0 + fraction) * 2f64.powi(i32::from(exponent) - 25),
    };
    if bits >> 15 == 1 { -size } else { size }
}

fn wide_text(bytes: &[u8], unit_bytes: usize, is_big_endian: bool) -> String {
    let push = |unit: u32, byte: &u8| unit << 8 | u32::from(*byte);
    let units = bytes.chunks_exact(unit_bytes);
    let units = units.map(|unit| {
        if is_big_endian {
            unit.iter().fold(0, push)
        } else {
            unit.iter().rfold(0, push)
        }
    });
    if unit_bytes == 2 {
        return String::from_utf16_lossy(&units.map(|unit| unit as u16).collect::<Vec<_>>());
    }
    units
        .map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER))
        .collect()
}
