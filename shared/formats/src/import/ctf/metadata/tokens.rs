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

    pub fn eat(&mut self, wanted: &str) -> Parsed<bool> {
        Ok(self.is_at(wanted) && self.take().map(|_| true)?)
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
        self.take().map(|_| Some(word))
    }

    pub fn word(&mut self) -> Parsed<&'a str> {
        self.eat_word()?.ok_or_else(|| self.unexpected("a name"))
    }

    /// `a.b.c`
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
        self.take().map(|_| sign * i128::from(number))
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
        let (digits, radix) = hex.map_or((digits, if first == '0' { 8 } else { 10 }), |digits| {
            (digits, 16)
        });
        let number = u64::from_str_radix(digits, radix);
        number
            .map(Token::Number)
            .map_err(|_| self.error(format!("{word:?} is no 64-bit number")))
    }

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
            at += usize::from(!matches!(escape, b'0'..=b'7'));
            let mut code = |radix, most| {
                let digits = bytes[at..]
                    .iter()
                    .take(most)
                    .map_while(|&digit| char::from(digit).to_digit(radix));
                digits
                    .inspect(|_| at += 1)
                    .fold(0, |code, digit| code * radix + digit) as u8
            };
            text.push(match escape {
                b'0'..=b'7' => code(8, 3),
                b'x' => code(16, 2),
                // C's letters for the codes 7 to 13.
                _ => b"abtnvfr"
                    .iter()
                    .position(|&letter| letter == escape)
                    .map_or(escape, |index| index as u8 + 7),
            });
        }
    }
}
