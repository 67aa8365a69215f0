//! Finds the ends of JSON values, and decodes nothing that is not asked for.
//!
//! A general pull parser checks and decodes every byte, where most of a trace is arguments that are only kept as text.

use std::borrow::Cow;

const ONES: u64 = u64::MAX / 0xff;

/// A stretch of the bytes being scanned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Piece {
    start: u32,
    end: u32,
}

impl Piece {
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn start(self) -> usize {
        self.start as usize
    }

    #[inline]
    pub fn of(self, bytes: &[u8]) -> &[u8] {
        bytes.get(self.start as usize..self.end as usize).unwrap_or_default()
    }
}

/// Methods give `None` on failure. The input ran out if [`is_at_end`](Self::is_at_end), and is malformed otherwise.
pub struct Scanner<'a> {
    bytes: &'a [u8],
    pub at: usize,
    pub saw_control_character: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at, saw_control_character: false }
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

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Option<()> {
        (self.bytes.get(self.at) == Some(&byte) || self.peek()? == byte).then(|| self.at += 1)
    }

    /// The next byte that is neither white space nor a comma.
    #[inline]
    pub fn peek_item(&mut self) -> Option<u8> {
        while self.expect(b',').is_some() {}
        self.peek()
    }

    /// A member's key, without its quotes, up to the colon.
    pub fn key(&mut self) -> Option<&'a [u8]> {
        self.expect(b'"')?;
        let start = self.at;
        self.finish_string()?;
        let key = &self.bytes[start..self.at - 1];
        self.expect(b':').map(|()| key)
    }

    /// The whole text of a value, with any quotes.
    #[inline(always)]
    pub fn value(&mut self) -> Option<Piece> {
        let (first, start) = (self.peek()?, self.at);
        match first {
            b'"' => {
                self.at += 1;
                self.finish_string()?;
            }
            b'{' | b'[' => self.skip_nested()?,
            _ => self.skip_word()?,
        }
        Some(Piece::new(start, self.at))
    }

    /// Adds the digits that come next to `number`, and gives how many they were. Past 19 the number wraps.
    #[inline(always)]
    pub fn digits(&mut self, number: &mut u64) -> usize {
        let start = self.at;
        while let Some(digit) = self.bytes.get(self.at).map(|byte| byte.wrapping_sub(b'0')).filter(|&digit| digit < 10)
        {
            *number = number.wrapping_mul(10).wrapping_add(digit.into());
            self.at += 1;
        }
        self.at - start
    }

    #[inline(always)]
    fn finish_string(&mut self) -> Option<()> {
        loop {
            while let Some(word) = self.rest().first_chunk().map(|word| u64::from_le_bytes(*word)) {
                let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
                let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
                // The lowest bit set is exact; those above it may be false.
                let stops = (equal(b'"') | equal(b'\\') | below(word, b' ')) & (ONES << 7);
                if stops != 0 {
                    self.at += stops.trailing_zeros() as usize / 8;
                    break;
                }
                self.at += 8;
            }
            let byte = *self.bytes.get(self.at)?;
            self.at += 1 + usize::from(byte == b'\\');
            if byte == b'"' {
                return Some(());
            }
            self.saw_control_character |= byte < b' ';
        }
    }

    #[inline]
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
        while matches!(*self.bytes.get(self.at)?, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'.' | b'-' | b'+') {
            self.at += 1;
        }
        (self.at > start).then_some(())
    }
}

/// The keys and the values' texts of a JSON object, as far as it can be read.
pub fn members(object: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut scanner = Scanner::new(object, 0);
    let is_object = scanner.expect(b'{').is_some();
    std::iter::from_fn(move || {
        scanner.peek_item().filter(|_| is_object)?;
        Some((scanner.key()?, scanner.value()?.of(object)))
    })
}

pub fn member<'a>(object: &'a [u8], key: &str) -> Option<&'a [u8]> {
    members(object).find(|(known, _)| *known == key.as_bytes()).map(|(_, value)| value)
}

/// The texts of the items of a JSON array.
pub fn items(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::new(array, 1);
    std::iter::from_fn(move || scanner.peek_item().and_then(|_| scanner.value()).map(|item| item.of(array)))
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
    let mut quoted = String::from('"');
    for character in text.chars() {
        if character < ' ' { quoted.push_str(&format!("\\u{:04x}", character as u32)) } else { quoted.push(character) }
    }
    serde_json::from_str::<String>(&(quoted + "\"")).map_or(text, Cow::Owned)
}

pub fn integer(value: &[u8]) -> Option<i64> {
    std::str::from_utf8(unquoted(value)).ok()?.parse().ok()
}
