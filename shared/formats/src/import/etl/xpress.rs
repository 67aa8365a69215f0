//! Plain LZ77 of Microsoft's MS-XCA. The crates that read it put no bound on their output.

use crate::import::tracepoint::ByteOrder;

/// Appends to `out` until it is `size` long. Returns `None` if the input is damaged.
///
/// A word of 32 flags, read from the top, says of each of the next 32 items whether it is a literal
/// byte (0) or a match (1). A match is a 16-bit token: 13 bits hold its distance less 1, and 3 bits
/// its length less 3. So the token `0x0011` copies 4 bytes, starting 3 bytes back.
pub(super) fn expand(mut input: &[u8], out: &mut Vec<u8>, size: usize) -> Option<()> {
    let mut take = |bytes: usize| {
        ByteOrder::Little
            .unsigned(input.split_off(..bytes)?)
            .map(|number| number as usize)
    };
    let mut flags = 0;
    let mut flags_left = 0;
    let mut spare_nibble = None;
    while out.len() < size {
        if flags_left == 0 {
            flags = take(4)?;
            flags_left = 32;
        }
        flags_left -= 1;
        if flags >> flags_left & 1 == 0 {
            out.push(take(1)? as u8);
            continue;
        }
        let token = take(2)?;
        // A length that fills its field continues in a wider one: 3 bits, then 4, 8, 16 and 32.
        // Two matches share one byte for their 4-bit fields.
        let mut length = token & 7;
        if length == 7 {
            length += match spare_nibble.take() {
                Some(nibble) => nibble,
                None => {
                    let byte = take(1)?;
                    spare_nibble = Some(byte >> 4);
                    byte & 15
                }
            };
        }
        if length == 7 + 15 {
            length += take(1)?;
        }
        if length == 7 + 15 + 255 {
            length = match take(2)? {
                0 => take(4)?,
                length => length,
            };
        }
        let start = out.len().checked_sub((token >> 3) + 1)?;
        for index in start..start + length.saturating_add(3).min(size - out.len()) {
            out.push(out[index]);
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_match_may_overlap_its_own_output() {
        // Three literals, then a match at distance 3 whose length, 297, takes every field up to 16 bits.
        let input = b"\xff\xff\xff\x1fabc\x17\x00\x0f\xff\x26\x01";
        let mut out = Vec::new();
        super::expand(input, &mut out, 300).unwrap();
        assert_eq!(out, b"abc".repeat(100));
    }
}
