//! Frames the packets of a stream, and of the compressed packets within it.

use std::io::{self, Read};

use super::schema::packet;
use crate::protobuf::{Message, Wire};
use crate::source::Input;
use crate::store::varint::Decoder;
use crate::{Position, Result, WarningKind, Warnings};

const READ_BYTES: u64 = 1 << 18;
/// Perfetto's own limit.
const MAX_PACKET_BYTES: u64 = 1 << 28;

/// A byte for the key, and up to ten for the length.
const MAX_HEADER_BYTES: usize = 11;

type Visit<'a> = dyn FnMut(Message<'_>, Position) + 'a;

/// Visits every packet of the file. A packet inside a compressed one is given the position of that
/// one.
pub fn each(input: &Input, mut visit: impl FnMut(Message<'_>, Position)) -> Result<Warnings> {
    let mut warnings = Warnings::default();
    let mut has_packets = false;
    let outcome = frame(&mut input.reader(), &mut |packet, position| {
        has_packets = true;
        match expanded(&packet) {
            None => visit(packet, position),
            Some(mut inner) => {
                if frame(&mut inner, &mut |packet, _| visit(packet, position)).is_err() {
                    warnings.add_as(
                        WarningKind::Damaged,
                        input.name(),
                        position,
                        "skipped the rest of a damaged run of compressed packets",
                    );
                }
            }
        }
    });
    match outcome {
        Err((position, cause)) if !has_packets => {
            return Err(input.invalid(position, cause.to_string()));
        }
        Err((position, cause)) => warnings.add_as(
            WarningKind::Damaged,
            input.name(),
            position,
            &format!("{cause}; what came before is loaded"),
        ),
        Ok(()) => {}
    }
    Ok(warnings)
}

/// If the packet holds compressed packets, a reader of them.
#[inline]
fn expanded<'a>(packet: &Message<'a>) -> Option<Box<dyn Read + 'a>> {
    let field = packet
        .clone()
        .find(|field| matches!(field.number, packet::COMPRESSED | packet::ZSTD_COMPRESSED))?;
    if field.number == packet::COMPRESSED {
        return Some(Box::new(flate2::bufread::ZlibDecoder::new(field.bytes)));
    }
    match ruzstd::decoding::StreamingDecoder::new(field.bytes) {
        Ok(reader) => Some(Box::new(reader)),
        // No packet starts with a zero, so the caller will report this as damage.
        Err(_) => Some(Box::new(&[0][..])),
    }
}

/// Whether these bytes, which are not a whole packet, could be the start of one.
fn may_start_packet(bytes: &[u8]) -> bool {
    let mut header = Decoder::new(bytes);
    if header.byte().is_some_and(|key| key != packet::KEY) {
        return false;
    }
    match header.unsigned() {
        Some(length) => length <= MAX_PACKET_BYTES,
        None => bytes.len() <= MAX_HEADER_BYTES,
    }
}

/// Splits a stream into packets, and visits each.
fn frame(reader: &mut dyn Read, visit: &mut Visit<'_>) -> Result<(), (Position, io::Error)> {
    let mut buffer = Vec::new();
    let mut offset = 0;
    loop {
        // Growing by the size so far keeps a long packet from being framed again and again.
        let read = reader
            .take(READ_BYTES.max(buffer.len() as u64))
            .read_to_end(&mut buffer);
        let mut unread = Message(&buffer);
        let position =
            |unread: &Message<'_>| Position::Byte(offset + (buffer.len() - unread.0.len()) as u64);
        let mut start = position(&unread);
        while let Some(field) = unread.next() {
            if field.number != packet::IN_TRACE || field.wire != Wire::Sized {
                return Err((
                    start,
                    io::Error::other("this is not the start of a packet, so the file is damaged"),
                ));
            }
            visit(field.message(), start);
            start = position(&unread);
        }

        let is_damaged = !may_start_packet(unread.0);
        match read {
            Err(cause) => return Err((start, cause)),
            Ok(_) if is_damaged => {
                return Err((start, io::Error::other("a packet's header is damaged")));
            }
            Ok(0) if unread.is_empty() => return Ok(()),
            Ok(0) => {
                return Err((
                    start,
                    io::Error::other("the file ends in the middle of a packet"),
                ));
            }
            Ok(_) => {}
        }
        let consumed = buffer.len() - unread.0.len();
        buffer.drain(..consumed);
        offset += consumed as u64;
    }
}
