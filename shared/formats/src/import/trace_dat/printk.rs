//! `trace_printk` stores a format's address and its arguments in binary, and leaves the printing to the reader.

use super::symbols::Symbols;
use crate::import::tracepoint::{ByteOrder, c_string};

const MAX_WIDTH: usize = 256;

pub(super) struct Arguments<'a> {
    pub bytes: &'a [u8],
    pub order: ByteOrder,
    pub long_bytes: usize,
    pub symbols: &'a Symbols,
}

impl Arguments<'_> {
    /// Prints the arguments by `format`. From the first conversion that cannot be printed, the rest of
    /// the format is kept as it is.
    pub fn print(&self, format: &str) -> String {
        let mut text = String::new();
        let mut rest = format;
        let mut offset = 0;
        while let Some((literal, conversion)) = rest.split_once('%') {
            let Some((printed, after)) = self.convert(conversion, &mut offset) else {
                break;
            };
            text.extend([literal, &printed]);
            rest = after;
        }
        text + rest
    }

    /// Prints the conversion that follows a `%`, such as `-8.3lx`, and returns the rest of the format too.
    /// `offset` is that of the next argument, and is moved on.
    fn convert<'f>(&self, conversion: &'f str, offset: &mut usize) -> Option<(String, &'f str)> {
        let (flags, rest) = conversion.split_at(conversion.find(|each| !"-+ #0".contains(each))?);
        let (size, rest) = rest.split_at(rest.find(|each| !"0123456789.*".contains(each))?);
        let (length, rest) = rest.split_at(rest.find(|each| !"hlLzZt".contains(each))?);
        let (kind, mut rest) = rest.split_at_checked(1)?;
        // These are the width and the precision. A `*` takes either from an argument.
        let mut sizes = [None; 2];
        for (slot, size) in sizes.iter_mut().zip(size.split('.')) {
            *slot = if size == "*" {
                Some(self.integer(4, offset)? as usize)
            } else {
                size.parse().ok()
            };
        }
        let bytes = match length {
            "hh" => 1,
            "h" => 2,
            "" => 4,
            "ll" | "L" => 8,
            _ => self.long_bytes,
        };
        let text = match kind {
            "%" => "%".to_owned(),
            "c" => char::from(self.integer(1, offset)? as u8).into(),
            "d" | "i" => {
                let unused_bits = 64 - 8 * bytes;
                let value = (self.integer(bytes, offset)? as i64) << unused_bits >> unused_bits;
                value.to_string()
            }
            "u" => self.integer(bytes, offset)?.to_string(),
            "o" => format!("{:o}", self.integer(bytes, offset)?),
            "x" if flags.contains('#') => format!("{:#x}", self.integer(bytes, offset)?),
            "x" => format!("{:x}", self.integer(bytes, offset)?),
            "X" => format!("{:X}", self.integer(bytes, offset)?),
            "s" => self
                .string(offset)?
                .chars()
                .take(sizes[1].unwrap_or(usize::MAX))
                .collect(),
            "p" => {
                let end = rest
                    .find(|each: char| !each.is_alphanumeric())
                    .unwrap_or(rest.len());
                let extension = &rest[..end];
                rest = &rest[end..];
                self.pointer(extension, offset)?
            }
            _ => return None,
        };
        let width = sizes[0].unwrap_or(0).min(MAX_WIDTH);
        let padded = if flags.contains('-') {
            format!("{text:<width$}")
        } else if flags.contains('0') && !text.starts_with('-') {
            format!("{text:0>width$}")
        } else {
            format!("{text:>width$}")
        };
        Some((padded, rest))
    }

    fn pointer(&self, extension: &str, offset: &mut usize) -> Option<String> {
        let is_function = extension.starts_with(['s', 'S', 'f', 'F']);
        if !is_function && !matches!(extension, "" | "x" | "K" | "e") {
            // For any other kind of pointer, the kernel prints what it points to at once, and stores that text.
            return self.string(offset);
        }
        let address = self.integer(self.long_bytes, offset)?;
        if is_function && let Some(name) = self.symbols.name(address) {
            return Some(name.to_owned());
        }
        Some(format!("{address:#x}"))
    }

    fn integer(&self, bytes: usize, offset: &mut usize) -> Option<u64> {
        let start = offset.next_multiple_of(bytes.min(4));
        *offset = start + bytes;
        self.order.at(self.bytes, start, bytes)
    }

    fn string(&self, offset: &mut usize) -> Option<String> {
        let rest = self.bytes.get(*offset..)?;
        *offset += memchr::memchr(0, rest)? + 1;
        Some(c_string(rest).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_packed_with_four_byte_alignment() {
        let symbols = Symbols::new(|| "1000 T start\n2000 T end\n".to_owned());
        let bytes = b"hi\0\0\xfe\xff\xff\xff\x2a\0\0\0\0\0\0\0\x10\x10\0\0\0\0\0\0";
        let arguments = Arguments {
            bytes,
            order: ByteOrder::Little,
            long_bytes: 8,
            symbols: &symbols,
        };
        assert_eq!(
            arguments.print("%s %3d %04lx%% %ps, %d"),
            "hi  -2 002a% start, %d"
        );
    }
}
