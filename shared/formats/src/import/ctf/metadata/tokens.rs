//! The tokens of TSDL, which are C's.

use std::fmt;

use super::Parsed;

#[derive(Clone, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(u64),
    Text(String),
    Mark(&'a str),
    End,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Mark(text) => write!(out, "{text:?}"),
            Self::Text(text) => write!(out, "{text:?}"),
            Self::Number(number) => number.fmt(out),
            Self::End => out.write_str("the end of the file"),
        }
    }
}

/// A cursor that can be cloned to look ahead.
#[derive(Clone)]
pub struct Tokens<'a> {
    text: &'a str,
    rest: &'a str,
    pub current: Token<'a>,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Parsed<Self> {
        let mut tokens = Self {
            text,
            rest: text,
            current: Token::End,
        };
        tokens.take()?;
        Ok(tokens)
    }

    pub fn error(&self, message: impl Into<String>) -> (u64, String) {
        let read = &self.text[..self.text.len() - self.rest.len()];
        (read.matches('\n').count() as u64 + 1, message.into())
    }

    pub fn unexpected(&self, wanted: &str) -> (u64, String) {
        self.error(format!("expected {wanted}, but found {}", self.current))
    }

    pub fn take(&mut self) -> Parsed<Token<'a>> {
        let next = self.scan()?;
        Ok(std::mem::replace(&mut self.current, next))
    }

    pub fn is_at(&self, wanted: &str) -> bool {
        matches!(self.current, Token::Word(text) | Token::Mark(text) if text == wanted)
    }

    /// Takes the current token if it is `wanted`, and says whether it was.
    pub fn eat(&mut self, wanted: &str) -> Parsed<bool> {
        if !self.is_at(wanted) {
            return Ok(false);
        }
        self.take()?;
        Ok(true)
    }

    pub fn expect(&mut self, wanted: &str) -> Parsed<()> {
        if self.eat(wanted)? {
            Ok(())
        } else {
            Err(self.unexpected(&format!("{wanted:?}")))
        }
    }

    pub fn eat_word(&mut self) -> Parsed<Option<&'a str>> {
        let Token::Word(word) = self.current else {
            return Ok(None);
        };
        self.take()?;
        Ok(Some(word))
    }

    pub fn word(&mut self) -> Parsed<&'a str> {
        self.eat_word()?.ok_or_else(|| self.unexpected("a name"))
    }

    /// Reads a path such as `a.b.c`.
    pub fn dotted(&mut self) -> Parsed<String> {
        let mut path = self.word()?.to_owned();
        while self.eat(".")? || self.eat("->")? {
            path.extend([".", self.word()?]);
        }
        Ok(path)
    }

    pub fn integer(&mut self) -> Parsed<i128> {
        let sign = if self.eat("-")? { -1 } else { 1 };
        self.eat("+")?;
        let Token::Number(number) = self.current else {
            return Err(self.unexpected("a number"));
        };
        self.take()?;
        Ok(sign * i128::from(number))
    }

    fn split_off(&mut self, length: usize) -> &'a str {
        let (head, rest) = self.rest.split_at(length);
        self.rest = rest;
        head
    }

    fn scan(&mut self) -> Parsed<Token<'a>> {
        loop {
            self.rest = self
                .rest
                .trim_start_matches(|c: char| c.is_whitespace() || c == '\0');
            if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment
                    .split_once("*/")
                    .ok_or_else(|| self.error("this comment has no end"))?
                    .1;
            } else if self.rest.starts_with("//") {
                self.rest = self
                    .rest
                    .split_once(['\n', '\r'])
                    .map_or("", |(_, rest)| rest);
            } else {
                break;
            }
        }
        let Some(first) = self.rest.chars().next() else {
            return Ok(Token::End);
        };
        if first == '"' || first == '\'' {
            return self
                .quoted(first as u8)
                .map(Token::Text)
                .ok_or_else(|| self.error("this string has no end"));
        }
        let length = self
            .rest
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            .count();
        if length == 0 {
            let long = [":=", "...", "->"]
                .into_iter()
                .find(|mark| self.rest.starts_with(mark));
            return Ok(Token::Mark(
                self.split_off(long.map_or(first.len_utf8(), str::len)),
            ));
        }
        let word = self.split_off(length);
        if !first.is_ascii_digit() {
            return Ok(Token::Word(word));
        }
        let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
        let hex = digits.strip_prefix("0x").or(digits.strip_prefix("0X"));
        let (digits, radix) = match hex {
            Some(digits) => (digits, 16),
            None if first == '0' => (digits, 8),
            None => (digits, 10),
        };
        let number = u64::from_str_radix(digits, radix);
        number
            .map(Token::Number)
            .map_err(|_| self.error(format!("{word:?} is no 64-bit number")))
    }

    /// Reads a string literal with C's escapes. Returns `None` if it has no closing quote.
    fn quoted(&mut self, quote: u8) -> Option<String> {
        let bytes = self.rest.as_bytes();
        let mut at = 1;
        let mut text = Vec::new();
        loop {
            let byte = *bytes.get(at)?;
            at += 1;
            if byte == quote {
                self.split_off(at);
                return Some(String::from_utf8_lossy(&text).into_owned());
            }
            if byte != b'\\' {
                text.push(byte);
                continue;
            }
            let escape = *bytes.get(at)?;
            // In an octal escape, the character after the backslash is already the first digit.
            if !matches!(escape, b'0'..=b'7') {
                at += 1;
            }
            let mut code = |radix: u32, most_digits: usize| {
                let mut code = 0;
                for &byte in bytes[at..].iter().take(most_digits) {
                    let Some(digit) = char::from(byte).to_digit(radix) else {
                        break;
                    };
                    code = code * radix + digit;
                    at += 1;
                }
                code as u8
            };
            text.push(match escape {
                b'0'..=b'7' => code(8, 3),
                b'x' => code(16, 2),
                b'a' => 0x07,
                b'b' => 0x08,
                b't' => b'\t',
                b'n' => b'\n',
                b'v' => 0x0b,
                b'f' => 0x0c,
                b'r' => b'\r',
                other => other,
            });
        }
    }
}
