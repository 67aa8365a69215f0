//! Finds the ends of JSON values, and decodes nothing that is not asked for.
//!
//! A general pull parser checks and decodes every byte, where most of a trace is arguments that are
//! only kept as text.

use std::borrow::Cow;

use super::vector::{WIDTH, Window, leading_digits};

const POWERS_OF_TEN: [u64; 9] = [
    1,
    10,
    100,
    1000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
];

/// A stretch of the bytes being scanned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Piece {
    start: u32,
    end: u32,
}

impl Piece {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self {
            start: start as u32,
            end: end as u32,
        }
    }

    pub fn start(self) -> usize {
        self.start as usize
    }

    #[inline]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        bytes
            .get(self.start as usize..self.end as usize)
            .unwrap_or_default()
    }
}

/// Methods give `None` on failure. The input ran out if [`is_at_end`](Self::is_at_end), and is
/// malformed otherwise.
pub struct Scanner<'a> {
    bytes: &'a [u8],
    pub at: usize,
    pub saw_control_character: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self {
            bytes,
            at,
            saw_control_character: false,
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.at >= self.bytes.len()
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// Moves past `byte`, and any white space before it. Fails if something else comes next.
    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Option<()> {
        // The first test is a shortcut for the usual case, in which no white space comes first.
        if self.bytes.get(self.at) != Some(&byte) && self.peek()? != byte {
            return None;
        }
        self.at += 1;
        Some(())
    }

    /// The next byte that is neither white space nor a comma.
    #[inline]
    pub fn peek_item(&mut self) -> Option<u8> {
        while self.expect(b',').is_some() {}
        self.peek()
    }

    /// Reads a member's key and the colon after it. Returns the key without its quotes.
    pub fn key(&mut self) -> Option<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at;
        self.finish_string()?;
        let key = &self.bytes[start..self.at - 1];
        self.expect(b':')?;
        Some(key)
    }

    /// The whole text of a value, with any quotes.
    #[inline(always)]
    pub fn value(&mut self) -> Option<Piece> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            b'"' => {
                self.at += 1;
                self.finish_string()?;
            }
            b'{' | b'[' => self.skip_plain_nested().or_else(|| self.skip_nested())?,
            _ => self.skip_word()?,
        }
        Some(Piece::new(start, self.at))
    }

    /// Appends the digits that come next to `number`, and returns how many there were. With more
    /// than 19 digits in all, the number wraps around.
    #[inline(always)]
    pub fn digits(&mut self, number: &mut u64) -> usize {
        let start = self.at;
        while let Some(&bytes) = self.rest().first_chunk() {
            let (value, count) = leading_digits(bytes);
            *number = number
                .wrapping_mul(POWERS_OF_TEN[count])
                .wrapping_add(value);
            self.at += count;
            if count < bytes.len() {
                return self.at - start;
            }
        }
        while let Some(digit) = self
            .bytes
            .get(self.at)
            .map(|byte| byte.wrapping_sub(b'0'))
            .filter(|&digit| digit < 10)
        {
            *number = number.wrapping_mul(10).wrapping_add(digit.into());
            self.at += 1;
        }
        self.at - start
    }

    /// Moves from inside a string to just past its closing quote.
    #[inline(always)]
    fn finish_string(&mut self) -> Option<()> {
        loop {
            while let Some(window) = Window::at_start_of(self.rest()) {
                let plain_bytes =
                    (window.equal_to(b'"') | window.unusual()).trailing_zeros() as usize;
                self.at += plain_bytes;
                if plain_bytes < WIDTH {
                    break;
                }
            }
            let byte = *self.bytes.get(self.at)?;
            self.at += 1 + usize::from(byte == b'\\');
            if byte == b'"' {
                return Some(());
            }
            self.saw_control_character |= byte < b' ';
        }
    }

    /// Skips an object or an array, 32 bytes at a time. It gives up without moving if a string has
    /// an escape or a control character, or if fewer than 32 bytes are left. [`Self::skip_nested`]
    /// then does the same a byte at a time.
    #[inline(always)]
    fn skip_plain_nested(&mut self) -> Option<()> {
        let mut at = self.at;
        let mut depth = 0usize;
        // All ones if the window begins inside a string, and otherwise 0.
        let mut begins_quoted = 0;
        loop {
            let window = Window::at_start_of(&self.bytes[at..])?;
            let quoted = window.quoted() ^ begins_quoted;
            let (opening, closing) = window.brackets();
            let unusual = window.unusual() & quoted;
            // Keep the brackets that are outside strings, and before the first unusual byte.
            let mut brackets = (opening | closing) & !quoted & !unusual & unusual.wrapping_sub(1);
            while brackets != 0 {
                let index = brackets.trailing_zeros();
                // Add 1 for an opening bracket and subtract 1 for a closing one, without a branch.
                depth = depth + 2 * (opening >> index & 1) as usize - 1;
                if depth == 0 {
                    self.at = at + index as usize + 1;
                    return Some(());
                }
                brackets &= brackets - 1;
            }
            if unusual != 0 {
                return None;
            }
            at += WIDTH;
            // The shift copies the last byte's bit into all the others.
            begins_quoted = (quoted.cast_signed() >> 31).cast_unsigned();
        }
    }

    fn skip_nested(&mut self) -> Option<()> {
        let mut depth = 0usize;
        loop {
            let byte = *self.bytes.get(self.at)?;
            self.at += 1;
            match byte {
                b'"' => self.finish_string()?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Some(()),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    }

    /// A number, `true`, `false`, `null`, or the `NaN` and `Infinity` that Python writes.
    #[inline]
    fn skip_word(&mut self) -> Option<()> {
        let start = self.at;
        while matches!(*self.bytes.get(self.at)?, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'.' | b'-' | b'+')
        {
            self.at += 1;
        }
        (self.at > start).then_some(())
    }
}

/// The keys and the values' texts of a JSON object, as far as it can be read.
pub fn members(object: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut scanner = Scanner::new(object, 0);
    let is_object = scanner.expect(b'{').is_some();
    let start = if is_object { scanner.at } else { object.len() };
    members_from(object, start)
}

pub fn members_from(bytes: &[u8], start: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut scanner = Scanner::new(bytes, start);
    std::iter::from_fn(move || {
        scanner.peek_item()?;
        Some((scanner.key()?, scanner.value()?.of(bytes)))
    })
}

pub fn member<'a>(object: &'a [u8], key: &str) -> Option<&'a [u8]> {
    members(object)
        .find(|(known, _)| *known == key.as_bytes())
        .map(|(_, value)| value)
}

/// The texts of the items of a JSON array.
pub fn items(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::new(array, 1);
    std::iter::from_fn(move || {
        scanner.peek_item()?;
        Some(scanner.value()?.of(array))
    })
}

/// A string without its quotes, or any other value as it stands.
#[inline]
pub fn unquoted(value: &[u8]) -> &[u8] {
    match value {
        [b'"', inside @ .., b'"'] => inside,
        _ => value,
    }
}

/// A string's text. An escape that JSON does not have, as in a Windows path, is kept as it stands.
pub fn text(value: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(unquoted(value));
    if !text.contains('\\') {
        return text;
    }
    // serde_json decodes the escapes, but refuses raw control characters, so escape those first.
    let mut quoted = String::from('"');
    for character in text.chars() {
        if character < ' ' {
            quoted.push_str(&format!("\\u{:04x}", character as u32));
        } else {
            quoted.push(character);
        }
    }
    serde_json::from_str::<String>(&(quoted + "\"")).map_or(text, Cow::Owned)
}

pub fn integer(value: &[u8]) -> Option<i64> {
    std::str::from_utf8(unquoted(value)).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_nested_value_ends_where_a_walk_over_its_bytes_ends_it(inside in r#"([{\["\]}]|[a-z:é ]{1,20}|\\|\n){0,30}"#) {
            let text = format!("{{{inside}{}", "}".repeat(70));
            let [mut quick, mut plain] = [(); 2].map(|()| Scanner::new(text.as_bytes(), 0));
            prop_assert_eq!(quick.value().is_some(), plain.skip_nested().is_some());
            prop_assert_eq!((quick.at, quick.saw_control_character), (plain.at, plain.saw_control_character));
        }

        #[test]
        fn digits_read_as_the_standard_library_reads_them(digits in "[0-9]{1,19}", after in "([^0-9].{0,9})?") {
            let (text, mut number) = (format!("{digits}{after}"), 0);
            prop_assert_eq!(Scanner::new(text.as_bytes(), 0).digits(&mut number), digits.len());
            prop_assert_eq!(number, digits.parse::<u64>().unwrap());
        }
    }
}
