//! Where one field lies in a record, and how to read it.

use std::borrow::Cow;

use crate::event::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// Reads an unsigned integer of 1, 2, 4 or 8 bytes.
    #[inline]
    pub(crate) fn unsigned(self, bytes: &[u8]) -> Option<u64> {
        let little = match *bytes {
            [byte] => byte.into(),
            [first, second] => u16::from_le_bytes([first, second]).into(),
            [first, second, third, fourth] => {
                u32::from_le_bytes([first, second, third, fourth]).into()
            }
            _ => u64::from_le_bytes(bytes.try_into().ok()?),
        };
        Some(if self == Self::Little {
            little
        } else {
            little.swap_bytes() >> (64 - 8 * bytes.len())
        })
    }

    pub(crate) fn words(self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        bytes
            .chunks_exact(8)
            .filter_map(move |word| self.unsigned(word))
    }

    /// Reads the unsigned integer of `width` bytes at `offset`.
    #[inline]
    pub(crate) fn at(self, bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
        self.unsigned(bytes.get(offset..)?.get(..width)?)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Location {
    Inline,
    /// An array with no length, which takes the rest of the record.
    Trailing,
    /// `__data_loc`: a length and an offset from the start of the record.
    Absolute,
    /// `__rel_loc`: a length and an offset from the end of this field.
    Relative,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shape {
    Integer,
    Text,
    Bytes,
    Array { element_bytes: u8 },
}

/// Every read gives `None` if the record is too short or the field is of another type.
#[derive(Debug, Clone, Copy)]
pub struct Field {
    pub(crate) offset: u16,
    pub(crate) size: u16,
    is_signed: bool,
    order: ByteOrder,
    location: Location,
    shape: Shape,
}

impl Field {
    /// Reads `field:char comm[16]; offset:8; size:16; signed:0;`. The oldest kernels give no `signed`.
    pub(super) fn parse(line: &str, order: ByteOrder) -> Option<(&str, Self)> {
        let (declaration, attributes) = line
            .trim_start()
            .strip_prefix("field")?
            .split_once(':')?
            .1
            .split_once(';')?;
        let number = |key| {
            attributes
                .split(';')
                .find_map(|part| part.trim().strip_prefix(key)?.parse::<u16>().ok())
        };
        let offset = number("offset:")?;
        let size = number("size:")?;
        let (declaration, length) = match declaration
            .trim()
            .strip_suffix(']')
            .and_then(|open| open.rsplit_once('['))
        {
            Some((declaration, length)) => (declaration, Some(length)),
            None => (declaration.trim(), None),
        };
        let (c_type, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let (location, c_type) = match c_type.split_once(' ') {
            Some(("__data_loc", element)) => (Location::Absolute, element),
            Some(("__rel_loc", element)) => (Location::Relative, element),
            _ if size == 0 => (Location::Trailing, c_type),
            _ => (Location::Inline, c_type),
        };
        let c_type = c_type
            .trim()
            .trim_start_matches("const ")
            .trim_end_matches("[]");
        let shape = if location == Location::Inline && length.is_none() {
            if matches!(size, 1 | 2 | 4 | 8) {
                Shape::Integer
            } else {
                Shape::Bytes
            }
        } else if c_type == "char" {
            Shape::Text
        } else {
            let counted = length
                .and_then(|length| size.checked_div(length.parse().ok()?))
                .filter(|&bytes| bytes > 0);
            match counted.or(fixed_width(c_type)) {
                Some(bytes @ (2 | 4 | 8)) => Shape::Array {
                    element_bytes: bytes as u8,
                },
                _ => Shape::Bytes,
            }
        };
        Some((
            name,
            Self {
                offset,
                size,
                is_signed: number("signed:") == Some(1),
                order,
                location,
                shape,
            },
        ))
    }

    /// An unsigned value above `i64::MAX` wraps.
    #[inline]
    pub fn int(self, record: &[u8]) -> Option<i64> {
        if self.shape == Shape::Integer {
            self.integer(self.inline(record)?)
        } else {
            None
        }
    }

    /// One integer of an array, such as an argument of `sys_enter`.
    #[inline]
    pub fn element(self, record: &[u8], index: usize) -> Option<i64> {
        let Shape::Array { element_bytes } = self.shape else {
            return None;
        };
        self.integer(
            self.bytes(record)?
                .chunks_exact(element_bytes.into())
                .nth(index)?,
        )
    }

    /// The field's text, up to the first NUL.
    #[inline]
    pub fn text(self, record: &[u8]) -> Option<Cow<'_, str>> {
        if self.shape == Shape::Text {
            self.bytes(record).map(c_string)
        } else {
            None
        }
    }

    /// The field's content, wherever in the record it lies.
    #[inline]
    pub fn bytes(self, record: &[u8]) -> Option<&[u8]> {
        let base = match self.location {
            Location::Inline => return self.inline(record),
            Location::Trailing => return record.get(self.offset.into()..),
            Location::Absolute => 0,
            Location::Relative => usize::from(self.offset) + usize::from(self.size),
        };
        // The low 16 bits are the offset of the content, and the high 16 bits its length.
        let locator = self.order.unsigned(self.inline(record)?)?;
        record
            .get(base + usize::from(locator as u16)..)?
            .get(..usize::from((locator >> 16) as u16))
    }

    pub fn value(self, record: &[u8]) -> Option<Value<'_>> {
        let bytes = self.bytes(record)?;
        let number = |bytes| {
            self.integer(bytes).map(|value| {
                if self.is_signed {
                    Value::Int(value)
                } else {
                    Value::UInt(value as u64)
                }
            })
        };
        match self.shape {
            Shape::Integer => number(bytes),
            Shape::Text => Some(Value::Text(c_string(bytes))),
            Shape::Bytes => Some(Value::Bytes(bytes.into())),
            Shape::Array { element_bytes } => Some(Value::List(
                bytes
                    .chunks_exact(element_bytes.into())
                    .filter_map(number)
                    .collect(),
            )),
        }
    }

    #[inline]
    fn inline(self, record: &[u8]) -> Option<&[u8]> {
        record.get(self.offset.into()..)?.get(..self.size.into())
    }

    #[inline]
    fn integer(self, bytes: &[u8]) -> Option<i64> {
        let value = self.order.unsigned(bytes)? as i64;
        let spare_bits = 64 - 8 * bytes.len();
        Some(if self.is_signed {
            value << spare_bits >> spare_bits
        } else {
            value
        })
    }
}

fn fixed_width(c_type: &str) -> Option<u16> {
    match c_type
        .trim_start_matches("__")
        .trim_start_matches("unsigned ")
    {
        "u16" | "s16" | "short" => Some(2),
        "u32" | "s32" | "int" => Some(4),
        "u64" | "s64" | "long long" => Some(8),
        _ => None,
    }
}

/// The text before the first NUL.
#[inline]
pub(crate) fn c_string(bytes: &[u8]) -> Cow<'_, str> {
    let length = bytes
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(bytes.len());
    let text = &bytes[..length];
    // The strict check is several times faster than the lossy one on short, valid text.
    std::str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::Borrowed)
}
