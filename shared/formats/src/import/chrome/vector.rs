//! Looks at 32 bytes, or at eight digits, in one step. A branch for each byte is most of what scanning would cost.

use wide::u8x32;

pub const WIDTH: usize = 32;
const ONES: u64 = u64::MAX / 0xff;

/// Each mask has a bit for each byte, from the lowest.
#[derive(Clone, Copy)]
pub struct Window(u8x32);

impl Window {
    #[inline(always)]
    pub fn at_start_of(bytes: &[u8]) -> Option<Self> {
        bytes
            .first_chunk()
            .map(|&bytes| Self(u8x32::from_array(bytes)))
    }

    #[inline(always)]
    pub fn equal_to(self, byte: u8) -> u32 {
        self.0.simd_eq(u8x32::splat(byte)).to_bitmask()
    }

    /// What in a string is not simply itself: a backslash or a control character.
    #[inline(always)]
    pub fn unusual(self) -> u32 {
        Self(self.0 & u8x32::splat(0xe0)).equal_to(0) | self.equal_to(b'\\')
    }

    /// Those that open and those that close. `[` and `{` differ in one bit.
    #[inline(always)]
    pub fn brackets(self) -> (u32, u32) {
        let braces = Self(self.0 | u8x32::splat(0x20));
        (braces.equal_to(b'{'), braces.equal_to(b'}'))
    }

    /// The bytes after an odd number of quotes, none of which may be escaped.
    #[inline(always)]
    pub fn quoted(self) -> u32 {
        [1, 2, 4, 8, 16]
            .iter()
            .fold(self.equal_to(b'"'), |mask, shift| mask ^ mask << shift)
    }
}

/// The value of the digits that these bytes begin with, and how many they are.
#[inline(always)]
pub fn leading_digits(bytes: [u8; 8]) -> (u64, usize) {
    let values = u64::from_le_bytes(bytes) ^ (ONES * u64::from(b'0'));
    // A carry spoils only the bytes after one that is no digit.
    let count = ((values.wrapping_add(ONES * 0x76) | values) & (ONES << 7)).trailing_zeros() / 8;
    let digits = values.unbounded_shl(64 - 8 * count);
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    (
        (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff,
        count as usize,
    )
}
