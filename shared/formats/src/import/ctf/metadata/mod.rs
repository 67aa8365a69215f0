//! The `metadata` file: TSDL text (CTF 1.8) or JSON fragments (CTF 2), either of them plain or cut into packets.

pub mod class;
mod json;
mod tokens;
mod tsdl;
mod tsdl_types;

use class::TraceClass;

use crate::source::{Head, Input};
use crate::{Position, Result};

const MAX_BYTES: u64 = 256 << 20;
const PACKET_MAGIC: u32 = 0x75d1_1d57;
const RECORD_SEPARATOR: char = '\x1e';

/// A line number and what is wrong there.
type Parsed<T> = Result<T, (u64, String)>;

/// TSDL should begin with a comment that says what it is, but a file called `metadata` need not.
pub fn is_metadata(head: &Head, has_usual_name: bool) -> bool {
    let text = head.text.trim_start();
    let is_json = text.starts_with(RECORD_SEPARATOR) && text.contains("\"preamble\"");
    let is_tsdl = text.starts_with("/* CTF 1.")
        || (has_usual_name
            && ["typealias", "byte_order"]
                .iter()
                .any(|word| text.contains(word)));
    packet_word(&head.bytes).is_some() || is_json || is_tsdl
}

pub fn read(input: &Input) -> Result<TraceClass> {
    let mut bytes = input.read_all(MAX_BYTES)?;
    if let Some(word) = packet_word(&bytes) {
        bytes = join_packets(input, &bytes, word)?;
    }
    let text = Input::from_bytes(input.name(), bytes).whole_text()?;
    let parse = if text.trim_start().starts_with(RECORD_SEPARATOR) {
        json::parse
    } else {
        tsdl::parse
    };
    parse(&text).map_err(|(line, message)| {
        input.invalid(Position::Line(line), format!("CTF metadata: {message}"))
    })
}

/// If the metadata is cut into packets, returns the function that reads a word in their byte order.
fn packet_word(bytes: &[u8]) -> Option<fn([u8; 4]) -> u32> {
    let magic = *bytes.first_chunk()?;
    [u32::from_le_bytes, u32::from_be_bytes]
        .into_iter()
        .find(|word| word(magic) == PACKET_MAGIC)
}

/// Joins the text of all metadata packets. A packet's header is laid out as follows:
///
/// ```text
/// byte 0   magic         byte 24  content size in bits   byte 32  compression, encryption and checksum schemes
/// byte 4   UUID          byte 28  packet size in bits    byte 35  major and minor version
/// byte 20  checksum                                      byte 37  seven more bytes, in CTF 2 only
/// ```
fn join_packets(input: &Input, bytes: &[u8], word: fn([u8; 4]) -> u32) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut offset = 0;
    while let Some(packet) = bytes
        .get(offset..)
        .filter(|rest| rest.iter().any(|&byte| byte != 0))
    {
        let invalid = |message| input.invalid(Position::Byte(offset as u64), message);
        let word_at = |at: usize| Some(word(*packet.get(at..)?.first_chunk()?));
        let (
            Some(PACKET_MAGIC),
            Some(content_bits),
            Some(packet_bits),
            Some(&[compression, encryption, _, major]),
        ) = (word_at(0), word_at(24), word_at(28), packet.get(32..36))
        else {
            return Err(invalid(
                "a CTF metadata packet should start here; the file is cut or damaged",
            ));
        };
        if compression != 0 || encryption != 0 {
            return Err(invalid(
                "compressed or encrypted CTF metadata packets are not supported",
            ));
        }
        let header_bytes = if major == 2 { 44 } else { 37 };
        match packet.get(header_bytes..content_bits as usize / 8) {
            Some(content) if content_bits <= packet_bits => text.extend(content),
            _ => return Err(invalid("this CTF metadata packet is cut or damaged")),
        }
        offset += packet_bits as usize / 8;
    }
    Ok(text)
}

fn alignment(bits: i128) -> Result<u64, String> {
    let valid = u32::try_from(bits)
        .ok()
        .filter(|bits| bits.is_power_of_two());
    valid
        .map(u64::from)
        .ok_or_else(|| format!("an alignment of {bits} bits is no power of two below 2^32"))
}

/// Gives `number` its size. A number that no machine type holds becomes a blob of its bytes.
fn sized(number: class::Number, bits: i128) -> Result<class::Class, String> {
    use class::{Class, Content, Length, Number, Reading};
    let fits = if matches!(number.reading, Reading::Float) {
        matches!(bits, 16 | 32 | 64)
    } else {
        bits <= 64
    };
    match u32::try_from(bits) {
        Ok(bits @ 1..) if fits => Ok(Class::Number(Number {
            bits: Some(bits as u8),
            ..number
        })),
        Ok(bits @ 1..) if bits % 8 == 0 && number.align_bits == 8 => Ok(Class::Bytes {
            length: Some(Length::Fixed(u64::from(bits / 8))),
            content: Content::Blob,
        }),
        _ => Err(format!("a number of {bits} bits is not supported")),
    }
}
