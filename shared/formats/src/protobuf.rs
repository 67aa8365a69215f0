//! Protocol buffers without a schema: fields are read in place, by number, and written straight into a buffer.

use std::borrow::Cow;

use crate::store::varint::{self, Decoder};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wire {
    Varint = 0,
    Fixed64 = 1,
    Sized = 2,
    Fixed32 = 5,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Field<'a> {
    pub number: u32,
    pub wire: Wire,
    /// 0 for a sized field.
    pub value: u64,
    /// Empty for all but a sized field.
    pub bytes: &'a [u8],
}

impl<'a> Field<'a> {
    pub fn message(self) -> Message<'a> {
        Message(self.bytes)
    }

    pub fn text(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.bytes)
    }

    /// One occurrence of a repeated number, which may be packed; `item` is the wire type of each.
    pub fn numbers(self, item: Wire) -> impl Iterator<Item = u64> + use<'a> {
        let mut packed = Decoder::new(self.bytes);
        let unpack = move || {
            if item == Wire::Varint {
                packed.unsigned()
            } else {
                fixed::<8>(&mut packed)
            }
        };
        (self.wire != Wire::Sized)
            .then_some(self.value)
            .into_iter()
            .chain(std::iter::from_fn(unpack))
    }
}

/// Iterates over its fields. It stops at one that is malformed, and then is not [`empty`](Self::is_empty).
#[derive(Debug, Clone, Default)]
pub(crate) struct Message<'a>(pub &'a [u8]);

impl<'a> Iterator for Message<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let mut input = Decoder::new(self.0);
        let key = input.unsigned()?;
        let (wire, value, bytes) = match key & 7 {
            0 => (Wire::Varint, input.unsigned()?, &[][..]),
            1 => (Wire::Fixed64, fixed::<8>(&mut input)?, &[][..]),
            2 => (Wire::Sized, 0, input.sized()?),
            5 => (Wire::Fixed32, fixed::<4>(&mut input)?, &[][..]),
            _ => return None,
        };
        let number = u32::try_from(key >> 3).ok().filter(|&number| number != 0)?;
        self.0 = input.rest();
        Some(Field {
            number,
            wire,
            value,
            bytes,
        })
    }
}

impl<'a> Message<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_well_formed(&self) -> bool {
        let mut fields = self.clone();
        fields.by_ref().for_each(drop);
        fields.is_empty()
    }

    pub fn each(&self, number: u32) -> impl Iterator<Item = Field<'a>> + use<'a> {
        self.clone().filter(move |field| field.number == number)
    }

    #[inline]
    pub fn field(&self, number: u32) -> Option<Field<'a>> {
        self.each(number).next()
    }

    pub fn uint(&self, number: u32) -> Option<u64> {
        self.field(number).map(|field| field.value)
    }

    pub fn int(&self, number: u32) -> Option<i64> {
        self.uint(number).map(|value| value as i64)
    }

    pub fn is_set(&self, number: u32) -> bool {
        self.uint(number).is_some_and(|value| value != 0)
    }

    pub fn text(&self, number: u32) -> Option<Cow<'a, str>> {
        self.field(number).map(Field::text)
    }

    pub fn message(&self, number: u32) -> Option<Self> {
        self.field(number).map(Field::message)
    }

    pub fn messages(&self, number: u32) -> impl Iterator<Item = Self> + use<'a> {
        self.each(number).map(Field::message)
    }

    pub fn varints(&self, number: u32) -> impl Iterator<Item = u64> + use<'a> {
        self.each(number)
            .flat_map(|field| field.numbers(Wire::Varint))
    }
}

#[inline]
fn fixed<const BYTES: usize>(input: &mut Decoder<'_>) -> Option<u64> {
    let mut bytes = [0; 8];
    bytes[..BYTES].copy_from_slice(input.take(BYTES)?);
    Some(u64::from_le_bytes(bytes))
}

#[derive(Default)]
pub(crate) struct Writer(pub Vec<u8>);

impl Writer {
    pub fn clear(&mut self) -> &mut Self {
        self.0.clear();
        self
    }

    #[inline]
    pub fn uint(&mut self, number: u32, value: u64) -> &mut Self {
        varint::put(self.key(number, Wire::Varint), value);
        self
    }

    #[inline]
    pub fn int(&mut self, number: u32, value: i64) -> &mut Self {
        self.uint(number, value as u64)
    }

    pub fn fixed64(&mut self, number: u32, value: u64) -> &mut Self {
        self.key(number, Wire::Fixed64).extend(value.to_le_bytes());
        self
    }

    #[inline]
    pub fn bytes(&mut self, number: u32, bytes: impl AsRef<[u8]>) -> &mut Self {
        varint::put_sized(self.key(number, Wire::Sized), bytes.as_ref());
        self
    }

    #[inline]
    pub fn message<T>(&mut self, number: u32, fill: impl FnOnce(&mut Self) -> T) -> &mut Self {
        // Most messages are short, so one byte is kept for the length, and a longer one moves.
        self.key(number, Wire::Sized).push(0);
        let start = self.0.len();
        fill(self);
        let end = self.0.len();
        match u8::try_from(end - start) {
            Ok(length @ ..0x80) => self.0[start - 1] = length,
            _ => {
                varint::put(&mut self.0, (end - start) as u64);
                let length_bytes = self.0.len() - end;
                self.0[start..].rotate_right(length_bytes);
                self.0.remove(start - 1);
            }
        }
        self
    }

    #[inline]
    fn key(&mut self, number: u32, wire: Wire) -> &mut Vec<u8> {
        varint::put(&mut self.0, u64::from(number) << 3 | wire as u64);
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_is_that_of_the_specification() {
        let mut writer = Writer::default();
        writer.message(3, |inner| _ = inner.uint(1, 150));
        assert_eq!(writer.0, [0x1a, 0x03, 0x08, 0x96, 0x01]);

        writer
            .clear()
            .message(1, |inner| _ = inner.bytes(2, [7; 200]));
        assert_eq!(
            (&writer.0[..7], writer.0.len()),
            (&[0x0a, 0xcb, 0x01, 0x12, 0xc8, 0x01, 7][..], 206)
        );
    }

    #[test]
    fn repeated_numbers_may_be_packed_or_not() {
        let message = Message(&[0x32, 0x03, 0x03, 0x8e, 0x02, 0x30, 0x05, 0x32, 0x09]);

        assert_eq!(message.varints(6).collect::<Vec<_>>(), [3, 270, 5]);
        assert!(!message.is_well_formed());
    }
}
