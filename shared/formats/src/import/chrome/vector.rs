//! Looks at 32 bytes, or at eight digits, in one step. A branch for each byte is most of what
//! scanning would cost.

use wide::u8x32;

pub const WIDTH: usize = 32;
/// A 1 in each of the eight bytes.
const ONES: u64 = u64::MAX / 0xff;

/// 32 bytes of text. Its methods return masks with a bit for each byte, the lowest for the first.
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

    /// Marks backslashes and control characters, which need special handling in a string.
    #[inline(always)]
    pub fn unusual(self) -> u32 {
        Self(self.0 & u8x32::splat(0xe0)).equal_to(0) | self.equal_to(b'\\')
    }

    /// Marks the opening brackets and the closing ones. `[` and `{` differ only in bit 0x20, as do
    /// `]` and `}`, so one comparison finds both.
    #[inline(always)]
    pub fn brackets(self) -> (u32, u32) {
        let braces = Self(self.0 | u8x32::splat(0x20));
        (braces.equal_to(b'{'), braces.equal_to(b'}'))
    }

    /// Marks the bytes in strings, from each opening quote up to the closing one. No quote may be
    /// escaped. Each step doubles the number of earlier bits that a bit is XORed with:
    ///
    /// ```text
    /// text    {"ab":"c"}
    /// quotes  0100101010
    /// result  0111001100
    /// ```
    #[inline(always)]
    pub fn quoted(self) -> u32 {
        [1, 2, 4, 8, 16]
            .iter()
            .fold(self.equal_to(b'"'), |mask, shift| mask ^ mask << shift)
    }
}

/// The value of the digits that these bytes begin with, and how many there are.
///
/// For `1234,"ph`, the digits become 0 0 0 0 1 2 3 4. Neighbours are then joined three times: to 0
/// 0 12 34, to 0 1234, and to 1234.
#[inline(always)]
pub fn leading_digits(bytes: [u8; 8]) -> (u64, usize) {
    let values = u64::from_le_bytes(bytes) ^ (ONES * u64::from(b'0'));
    // Adding 0x76 sets the top bit of each byte that is above 9, and so was no digit. A carry out
    // of such a byte spoils only the later bytes, which do not count.
    let count = ((values.wrapping_add(ONES * 0x76) | values) & (ONES << 7)).trailing_zeros() / 8;
    // Shift the other bytes out, which leaves leading zeros.
    let digits = values.unbounded_shl(64 - 8 * count);
    let pairs = (digits.wrapping_mul(10) + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let value = (fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff;
    (value, count as usize)
}
