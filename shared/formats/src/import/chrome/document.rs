//! Walks the file around its events, a block at a time, and reads on past cuts and damage.
//!
//! Blocks are cut where one event seems to end and the next to begin, and parsed side by side. The
//! guess is right exactly when the block before parses to its last byte; otherwise the two are
//! joined and parsed again.

use std::io::Read;
use std::thread::{self, Scope};

use super::record::{Record, Stop, parse_events, parse_record};
use super::scan::Scanner;
use crate::parallel::Pipeline;
use crate::source::{self, Input};
use crate::{Position, Result, WarningKind, Warnings};

/// A block and its parsed records are small enough to stay in a core's own cache.
const BLOCK_BYTES: usize = if cfg!(test) { 256 } else { 128 << 10 };
/// How much is read at first, to find where the JSON starts and whether it is an event or an
/// object.
const START_BYTES: usize = 8 * BLOCK_BYTES;
const MAX_VALUE_BYTES: usize = 1 << 30;
/// Each brace that is never closed costs a scan of all that follows.
const MAX_UNCLOSED_EVENTS: u32 = 16;
/// How many lines at the start of a file are searched for the start of the JSON.
const MAX_BANNER_LINES: usize = 20;
/// How many opening braces at the end of a block are tried as the place to cut it.
const MAX_CUTS_TRIED: usize = 1000;
/// After damage, reading resumes only at an event that is at most this long.
const MAX_RESUMING_EVENT_BYTES: usize = 1 << 16;

pub trait Visitor {
    /// `offset` is the place of `bytes` in the file.
    fn event(&mut self, record: &Record, bytes: &[u8], offset: u64);
    /// A member of the outer object, other than the events.
    fn member(&mut self, key: &[u8], value: &[u8]);
}

/// Where the JSON begins: at the first line that opens an object, or an array of objects.
pub fn find_start(bytes: &[u8]) -> Option<usize> {
    let line_starts =
        std::iter::once(0).chain(memchr::memchr_iter(b'\n', bytes).map(|end| end + 1));
    line_starts.take(MAX_BANNER_LINES).find_map(|line_start| {
        let mut scanner = Scanner::new(bytes, line_start);
        let first = scanner.peek()?;
        let start = scanner.at;
        scanner.at += 1;
        matches!(
            (first, scanner.peek()),
            (b'{', Some(b'"' | b'}') | None) | (b'[', Some(b'{' | b']') | None)
        )
        .then_some(start)
    })
}

pub fn walk(
    input: &Input,
    extra_threads: usize,
    visitor: &mut dyn Visitor,
    warnings: &mut Warnings,
) -> Result<()> {
    let text = Text {
        reader: Box::new(input.text()),
        unused: Vec::new(),
        is_exhausted: false,
        damage: None,
    };
    let mut walker = Walker {
        input,
        text,
        offset: 0,
        extra_threads,
        visitor,
        warnings,
        events: 0,
        unclosed: 0,
        first_fault: None,
    };
    walker.documents()?;
    if let Some(cause) = walker.text.damage.take() {
        walker.fault(
            walker.offset,
            &format!("could not read past this point ({cause}); what came before is loaded"),
        );
    }
    match walker.first_fault {
        Some(offset) if walker.events == 0 => Err(input.invalid(
            Position::Byte(offset),
            "the JSON is cut or malformed before its first event",
        )),
        _ => Ok(()),
    }
}

struct Text {
    reader: Box<dyn Read>,
    /// The bytes that have been read but not yet parsed.
    unused: Vec<u8>,
    is_exhausted: bool,
    damage: Option<std::io::Error>,
}

impl Text {
    fn read_more(&mut self, length: usize) {
        if !self.is_exhausted {
            let outcome = source::read_more(&mut self.reader, &mut self.unused, length);
            self.is_exhausted = !matches!(outcome, Ok(read) if read == length);
            self.damage = outcome.err();
        }
    }

    /// Fills `block` with text up to the last place that looks like the start of an event, which is
    /// a `{` after `},`. Returns false if no text is left.
    fn next_block(&mut self, block: &mut Block) -> bool {
        self.read_more(BLOCK_BYTES);
        let follows_an_object = |&at: &usize| {
            self.unused[..at]
                .trim_ascii_end()
                .strip_suffix(b",")
                .is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
        };
        let cut = if self.is_exhausted {
            None
        } else {
            memchr::memrchr_iter(b'{', &self.unused)
                .take(MAX_CUTS_TRIED)
                .find(follows_an_object)
        };
        std::mem::swap(&mut block.bytes, &mut self.unused);
        self.unused.clear();
        self.unused
            .extend(block.bytes.drain(cut.unwrap_or(block.bytes.len())..));
        !block.bytes.is_empty()
    }
}

#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    records: Vec<Record>,
    /// Once the block is parsed: why the parser stopped, and how many bytes it used.
    parsed: Option<(Stop, usize)>,
}

impl Block {
    fn parse_from(&mut self, start: usize) -> (Stop, usize) {
        self.records.clear();
        let parsed = parse_events(&self.bytes, start, &mut self.records);
        self.parsed = Some(parsed);
        parsed
    }

    /// Finds the first whole event after the offset `damage`. It must have a phase, since that
    /// tells an event from an object in another event's arguments.
    fn next_event_after(&self, damage: usize) -> Option<usize> {
        let begins_event = |&start: &usize| {
            let nearby = &self.bytes[..self.bytes.len().min(start + MAX_RESUMING_EVENT_BYTES)];
            let may_begin = matches!(self.bytes[..start].trim_ascii_end().last(), Some(b','))
                || self.bytes[start - 1] == b'\n';
            may_begin
                && parse_record(&mut Scanner::new(nearby, start), nearby)
                    .is_some_and(|record| record.phase != 0)
        };
        memchr::memchr_iter(b'{', &self.bytes[damage + 1..])
            .map(|at| damage + 1 + at)
            .find(begins_event)
    }
}

struct Walker<'a> {
    input: &'a Input,
    text: Text,
    /// The offset in the file of the first byte that has not been parsed yet.
    offset: u64,
    extra_threads: usize,
    visitor: &'a mut dyn Visitor,
    warnings: &'a mut Warnings,
    events: u64,
    unclosed: u32,
    first_fault: Option<u64>,
}

impl Walker<'_> {
    fn fault(&mut self, offset: u64, message: &str) {
        self.first_fault.get_or_insert(offset);
        self.warnings.add_as(
            WarningKind::Damaged,
            self.input.name(),
            Position::Byte(offset),
            message,
        );
    }

    fn consume(&mut self, length: usize) {
        self.text.unused.drain(..length);
        self.offset += length as u64;
    }

    /// Runs `scan` on the unparsed text, and reads more for as long as the text runs out. Returns
    /// what it found and how many bytes that took, or `None` if the text is cut or malformed there.
    fn scan<T>(
        &mut self,
        scan: impl Fn(&mut Scanner<'_>, &[u8]) -> Option<T>,
    ) -> Result<Option<(T, usize)>> {
        loop {
            let mut scanner = Scanner::new(&self.text.unused, 0);
            let found = scan(&mut scanner, &self.text.unused);
            if found.is_some() || !scanner.is_at_end() || self.text.is_exhausted {
                return Ok(found.map(|found| (found, scanner.at)));
            }
            self.check_size(self.text.unused.len())?;
            self.text.read_more(self.text.unused.len().max(BLOCK_BYTES));
        }
    }

    fn check_size(&self, length: usize) -> Result<()> {
        if length < MAX_VALUE_BYTES {
            Ok(())
        } else {
            Err(self.input.invalid(
                Position::Byte(self.offset),
                "one JSON value is longer than the limit of 1 GiB",
            ))
        }
    }

    /// Skips white space and commas, and returns the next byte without using it.
    fn peek(&mut self) -> Result<Option<u8>> {
        let Some((byte, at)) = self.scan(|scanner, _| scanner.peek_item())? else {
            self.consume(self.text.unused.len());
            return Ok(None);
        };
        self.consume(at);
        Ok(Some(byte))
    }

    /// Reads every JSON document in the file. Files that were joined end to end are read as one
    /// trace.
    fn documents(&mut self) -> Result<()> {
        self.text.read_more(START_BYTES);
        let start = find_start(&self.text.unused).unwrap_or(0);
        let banner = self.text.unused[..start].trim_ascii();
        if !banner.is_empty() {
            // Text that closes an object is no banner, but what is left of an event whose start is
            // cut off.
            let kind = if banner.contains(&b'}') {
                WarningKind::Damaged
            } else {
                WarningKind::Irregular
            };
            self.warnings.add_as(
                kind,
                self.input.name(),
                Position::Line(1),
                "skipped text before the JSON",
            );
        }
        self.consume(start);
        while let Some(first) = self.peek()? {
            let is_whole = match first {
                b'[' => {
                    self.consume(1);
                    self.events()?;
                    true
                }
                b'{' if self.begins_with_event() => {
                    self.events()?;
                    true
                }
                b'{' => self.object()?,
                _ => false,
            };
            if !is_whole {
                self.fault(
                    self.offset,
                    "the JSON is cut or malformed here; what came before is loaded",
                );
                break;
            }
        }
        Ok(())
    }

    fn begins_with_event(&self) -> bool {
        parse_record(&mut Scanner::new(&self.text.unused, 0), &self.text.unused)
            .is_some_and(|record| record.phase != 0)
    }

    /// Reads the outer object, which holds `traceEvents`. Returns false if the caller must warn
    /// that it is cut or malformed.
    fn object(&mut self) -> Result<bool> {
        self.consume(1);
        while self.peek()? != Some(b'}') {
            let Some((key, length)) = self.scan(|scanner, _| scanner.key().map(<[u8]>::to_vec))?
            else {
                return Ok(false);
            };
            self.consume(length);
            if key == b"traceEvents" && self.peek()? == Some(b'[') {
                self.consume(1);
                match self.events()? {
                    Ending::Closed => continue,
                    Ending::BetweenEvents => return Ok(false),
                    // That cut already has its warning.
                    Ending::WithinEvent => return Ok(true),
                }
            }
            let Some((value, length)) = self.scan(|scanner, _| scanner.value())? else {
                return Ok(false);
            };
            self.visitor.member(&key, value.of(&self.text.unused));
            self.consume(length);
        }
        self.consume(1);
        Ok(true)
    }

    fn events(&mut self) -> Result<Ending> {
        thread::scope(|scope| self.events_in(scope))
    }

    /// Reads an array of events, while other threads parse the blocks ahead. If a block was cut
    /// inside an event, the rest of it is carried over to the next block, which is then parsed
    /// again.
    fn events_in<'scope>(&mut self, scope: &'scope Scope<'scope, '_>) -> Result<Ending> {
        let mut ahead = Pipeline::new(scope, self.extra_threads, |block: &mut Block| {
            block.parse_from(0);
        });
        let mut spare = Vec::<Block>::new();
        let mut carried = Vec::<u8>::new();
        // Bytes are carried over without a new parse until they double, so that a huge event costs
        // linear time.
        let mut parse_again_at = 0;
        loop {
            while ahead.has_room() {
                let mut block = Block {
                    parsed: None,
                    ..spare.pop().unwrap_or_default()
                };
                if !self.text.next_block(&mut block) {
                    break;
                }
                ahead.push(block);
            }
            let next = ahead.next();
            let is_last = next.is_none();
            let mut block = next.unwrap_or_default();
            if !carried.is_empty() {
                carried.append(&mut block.bytes);
                self.check_size(carried.len())?;
                if carried.len() < parse_again_at && !is_last {
                    continue;
                }
                block.bytes = std::mem::take(&mut carried);
                block.parsed = None;
            }
            let (stop, used) = self.visit_block(&mut block, is_last)?;
            carried.extend_from_slice(&block.bytes[used..]);
            parse_again_at = 2 * carried.len();
            self.offset += used as u64;
            spare.push(block);
            if stop == Stop::ArrayEnd {
                for mut unused in ahead {
                    carried.append(&mut unused.bytes);
                }
                self.text.unused.splice(..0, carried);
                return Ok(Ending::Closed);
            } else if is_last && carried.is_empty() {
                return Ok(Ending::BetweenEvents);
            } else if is_last {
                self.fault(
                    self.offset,
                    "the file is cut or damaged in its last event; those before it are loaded",
                );
                return Ok(Ending::WithinEvent);
            }
        }
    }

    /// Visits the events of a block, and skips the damaged ones. Returns why it stopped, and how
    /// many of the block's bytes it used.
    fn visit_block(&mut self, block: &mut Block, is_last: bool) -> Result<(Stop, usize)> {
        let (mut stop, mut used) = block.parsed.unwrap_or_else(|| block.parse_from(0));
        loop {
            self.events += block.records.len() as u64;
            for record in block.records.iter() {
                self.visitor.event(record, &block.bytes, self.offset);
            }
            let is_unclosed = stop == Stop::RanOut && is_last && used < block.bytes.len();
            if stop != Stop::Malformed && !is_unclosed {
                return Ok((stop, used));
            }
            let Some(next) = block.next_event_after(used) else {
                return Ok((stop, used));
            };
            self.unclosed += u32::from(is_unclosed);
            if self.unclosed > MAX_UNCLOSED_EVENTS {
                return Err(self.input.invalid(
                    Position::Byte(self.offset + used as u64),
                    "too many events are never closed",
                ));
            }
            self.fault(
                self.offset + used as u64,
                "skipped an event that is not valid JSON",
            );
            (stop, used) = block.parse_from(next);
        }
    }
}

/// How an array of events ended. Streaming writers leave a bare array open, so only a cut event is
/// a fault there.
enum Ending {
    Closed,
    BetweenEvents,
    WithinEvent,
}
