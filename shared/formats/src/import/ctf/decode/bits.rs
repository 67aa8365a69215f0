//! Integers at any bit of a packet.

/// A buffer ends in this many spare bytes, so that a field near its end can be read with a whole word.
pub const PADDING_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub struct Integer {
    /// 1 to 64.
    pub bits: u8,
    pub is_big_endian: bool,
    pub is_bit_reversed: bool,
    pub is_signed: bool,
}

/// The part of a packet that is in memory. Positions are bits from the packet's start, as alignment needs.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub bytes: &'a [u8],
    /// The index in `bytes` at which the packet starts. Once the start has left the buffer, this is
    /// a negative number that has wrapped around.
    pub packet_start: usize,
    pub end_bit: u64,
}

impl<'a> Window<'a> {
    #[inline(always)]
    pub(super) fn index(&self, bit: u64) -> usize {
        self.packet_start.wrapping_add((bit / 8) as usize)
    }

    /// The whole bytes from `bit` on.
    #[inline]
    pub fn rest(&self, bit: u64) -> &'a [u8] {
        if bit > self.end_bit {
            return &[];
        }
        self.bytes
            .get(self.index(bit)..self.index(self.end_bit))
            .unwrap_or_default()
    }

    /// Reads the integer at `bit`, sign-extended if it is signed. The caller has checked that it
    /// ends before `end_bit`.
    #[inline(always)]
    pub fn integer(&self, bit: u64, integer: Integer) -> u64 {
        let Some(&[word @ .., ninth]) = self
            .bytes
            .get(self.index(bit)..)
            .and_then(<[u8]>::first_chunk::<9>)
        else {
            return 0;
        };
        let skipped = (bit % 8) as u32;
        let unused = 64 - u32::from(integer.bits);
        // A field that starts inside a byte can span nine bytes. It is first moved to the top of a
        // word, so that one right shift both drops the other bits and extends the sign.
        // The ninth byte is shifted left in two steps because a shift by 64 would overflow.
        let mut top = if integer.is_big_endian {
            u64::from_be_bytes(word) << skipped | u64::from(ninth) >> (8 - skipped)
        } else {
            (u64::from_le_bytes(word) >> skipped | u64::from(ninth) << 1 << (63 - skipped))
                << unused
        };
        if integer.is_bit_reversed {
            top = (top >> unused).reverse_bits();
        }
        if integer.is_signed {
            (top as i64 >> unused) as u64
        } else {
            top >> unused
        }
    }

    /// A LEB128 integer and how many bytes it takes; bits beyond 64 are dropped. `None` if the window ends first.
    pub fn leb128(&self, bit: u64, is_signed: bool) -> Option<(u64, u64)> {
        let rest = self.rest(bit);
        let length = rest.iter().position(|byte| byte & 0x80 == 0)? + 1;
        let sign = if is_signed && rest[length - 1] & 0x40 != 0 {
            u64::MAX
        } else {
            0
        };
        Some((
            rest[..length]
                .iter()
                .rfold(sign, |value, byte| value << 7 | u64::from(byte & 0x7f)),
            length as u64,
        ))
    }
}

/// How many bytes come before the first code unit that is zero.
#[inline]
pub fn text_length(bytes: &[u8], unit_bytes: usize) -> Option<usize> {
    if unit_bytes == 1 {
        return memchr::memchr(0, bytes);
    }
    Some(
        bytes
            .chunks_exact(unit_bytes)
            .position(|unit| unit.iter().all(|&byte| byte == 0))?
            * unit_bytes,
    )
}

/// Rounds `bit` up to a multiple of `align_bits`, which is a power of two below 2^32. `bit` must be
/// far from overflow.
#[inline(always)]
pub fn aligned(bit: u64, align_bits: u64) -> u64 {
    (bit + align_bits - 1) & !(align_bits - 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_integer_equals_its_bits_read_one_by_one(
            bytes: [u8; 20], start in 0..24u64, bits in 1..=64u8, is_big_endian: bool, is_bit_reversed: bool, is_signed: bool
        ) {
            let bit = |at: u64| bytes[at as usize / 8] >> (if is_big_endian { 7 - at % 8 } else { at % 8 }) & 1;
            let mut highest_first: Vec<u8> = (start..start + u64::from(bits)).map(bit).collect();
            if is_big_endian == is_bit_reversed {
                highest_first.reverse();
            }
            let sign = if is_signed && highest_first[0] == 1 { u64::MAX } else { 0 };
            let expected = highest_first.iter().fold(sign, |value, &bit| value << 1 | u64::from(bit));

            let window = Window { bytes: &bytes, packet_start: 0, end_bit: 96 };
            prop_assert_eq!(window.integer(start, Integer { bits, is_big_endian, is_bit_reversed, is_signed }), expected);
        }
    }
}
