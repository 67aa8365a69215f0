//! The records of all CPUs, merged by time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::header::Header;
use super::printk::Arguments;
use super::ring::Ring;
use crate::event::{Event, EventStream, Fields, Value};
use crate::import::linux::Loss;
use crate::import::tracepoint::Record;
use crate::source::{Input, ScratchSpace};
use crate::{Position, Result, WarningKind, Warnings};

const COMMON_PID_OFFSET: usize = 4;
/// The clock `uptime` counts hundredths of a second.
const UPTIME_TICK_NS: u64 = 10_000_000;

pub(super) struct Stream {
    pub header: Header,
    /// What was lost just before the current event.
    pub losses: Vec<Loss>,
    /// Whether anything was lost since the start of the file.
    has_losses: bool,
    file: String,
    rings: Vec<Ring>,
    /// For each ring that has a next record, that record's timestamp and the ring's index.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    current: Option<usize>,
    warnings: Warnings,
}

impl Stream {
    pub fn open(input: &Input, scratch: &ScratchSpace) -> Result<Self> {
        let mut header = Header::read(input.seekable(scratch)?).map_err(|cause| {
            let message = match cause.kind() {
                io::ErrorKind::UnexpectedEof => {
                    "this trace.dat is cut, or damaged, in the part that describes its \
                                                 events; copy the file again"
                        .to_owned()
                }
                _ => format!("cannot read this trace.dat: {cause}"),
            };
            input.invalid(Position::Whole, message)
        })?;
        if header.clock == "uptime" {
            header.ticks_to_ns = Some((UPTIME_TICK_NS, 0));
        }
        let buffers = std::mem::take(&mut header.buffers);
        let rings = buffers
            .into_iter()
            .map(|buffer| Ring::new(buffer, header.long_bytes, header.file.order))
            .collect();
        let mut stream = Self {
            header,
            losses: Vec::new(),
            has_losses: false,
            file: input.name().to_owned(),
            rings,
            waiting: BinaryHeap::new(),
            current: None,
            warnings: Warnings::default(),
        };
        if matches!(
            stream.header.clock.as_str(),
            "counter" | "x86-tsc" | "ppc-tb"
        ) && stream.header.ticks_to_ns.is_none()
        {
            stream.warnings.add_as(
                WarningKind::Clock,
                input.name(),
                Position::Whole,
                crate::import::linux::CLOCK_WITHOUT_UNIT,
            );
        }
        if stream.header.host_clock.is_none() {
            let message = "the corrections to the host's clock are damaged, so times are on the guest's own clock";
            stream
                .warnings
                .add_as(WarningKind::Damaged, input.name(), Position::Whole, message);
        }
        if stream.header.is_cut {
            let message = "the file is cut: whole CPUs may be missing, and the others are numbered in their order";
            stream.warnings.add_as(
                WarningKind::Damaged,
                input.name(),
                Position::Byte(stream.header.file.bytes.size()),
                message,
            );
        }
        for index in 0..stream.rings.len() {
            stream.queue_next(index);
        }
        Ok(stream)
    }

    fn queue_next(&mut self, index: usize) {
        let ring = &mut self.rings[index];
        let outcome = ring.advance(&self.header.file);
        let position = Position::Byte(ring.offset);
        let damaged_pages = std::mem::take(&mut ring.damaged_pages);
        self.warnings.add_many(
            WarningKind::Damaged,
            &self.file,
            position,
            "the rest of a cut or damaged page was skipped",
            damaged_pages,
        );
        match outcome {
            Ok(true) => self
                .waiting
                .push(Reverse((corrected_stamp(&self.header, ring), index))),
            Ok(false) => {}
            Err(_) => self.warnings.add_as(
                WarningKind::Damaged,
                &self.file,
                position,
                "a CPU's events are cut or damaged; the earlier ones are loaded",
            ),
        }
    }

    fn record(&self) -> Option<Record<'_>> {
        let bytes = self.rings[self.current?].record();
        let id = self.header.file.order.at(bytes, 0, 2)?;
        let (_, tracepoint) = self.header.catalog.get(id)?;
        Some(tracepoint.record(bytes))
    }

    /// Gives names to kernel addresses, and prints the messages of `trace_printk`.
    fn readable<'a>(&'a self, record: Record<'a>, name: &str) -> Option<Cow<'a, str>> {
        let Header {
            symbols, formats, ..
        } = &self.header;
        let format_at = |field| formats.get(&(record.int(field)? as u64));
        match (name, record.tracepoint.name.as_str()) {
            ("ip" | "parent_ip" | "func" | "function" | "caller" | "call_site", _) => {
                symbols.name(record.int(name)? as u64).map(Cow::from)
            }
            ("buf", "bprint") => {
                let bytes = record.tracepoint.field("buf")?.bytes(record.bytes)?;
                let order = self.header.file.order;
                let long_bytes = self.header.long_bytes;
                let message = Arguments {
                    bytes,
                    order,
                    long_bytes,
                    symbols,
                }
                .print(format_at("fmt")?);
                Some(message.trim_end_matches('\n').to_owned().into())
            }
            ("str" | "action", _) => Some(format_at(name)?.trim_end_matches('\n').into()),
            _ => None,
        }
    }
}

/// The timestamp of a ring's current record. In a guest's trace, it is moved to the host's clock.
#[inline]
fn corrected_stamp(header: &Header, ring: &Ring) -> u64 {
    header.host_clock.as_ref().map_or(ring.stamp, |clock| {
        clock.host_stamp(ring.buffer.cpu, ring.stamp)
    })
}

impl EventStream for Stream {
    fn advance(&mut self) -> Result<bool> {
        self.losses.clear();
        loop {
            if let Some(index) = self.current.take() {
                self.queue_next(index);
            }
            let Some(Reverse((_, index))) = self.waiting.pop() else {
                return Ok(false);
            };
            let ring = &mut self.rings[index];
            if let Some(events) = ring.missed.take() {
                self.has_losses = true;
                self.losses.push(Loss {
                    cpu: Some(ring.buffer.cpu),
                    events,
                });
            }
            self.current = Some(index);
            if self.record().is_some() {
                return Ok(true);
            }
            self.warnings.add_as(
                WarningKind::Damaged,
                &self.file,
                Position::Whole,
                "a record of a kind that the file does not describe was skipped",
            );
        }
    }

    fn event(&self) -> Event<'_> {
        let (Some(index), Some(record)) = (self.current, self.record()) else {
            return Event::new(None, "");
        };
        let ring = &self.rings[index];
        let stamp = corrected_stamp(&self.header, ring);
        let scale = |(multiplier, shift): (u64, u64)| {
            (u128::from(stamp) * u128::from(multiplier)) >> shift.min(64)
        };
        let stamp_ns = self
            .header
            .ticks_to_ns
            .map_or(stamp as i64, |ratio| scale(ratio) as i64);
        let tid = self
            .header
            .file
            .order
            .at(record.bytes, COMMON_PID_OFFSET, 4)
            .map(|tid| i64::from(tid as i32));
        Event {
            cpu: Some(ring.buffer.cpu),
            tid,
            task_name: tid
                .and_then(|tid| self.header.task_names.get(&tid))
                .map(String::as_str),
            fields: self,
            ..Event::new(
                Some(stamp_ns.saturating_add(self.header.offset_ns)),
                &record.tracepoint.name,
            )
        }
    }

    fn has_losses(&self) -> bool {
        self.has_losses
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }
}

impl Fields for Stream {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        let Some(record) = self.record() else { return };
        for (name, value) in record.values() {
            visit(name, self.readable(record, name).map_or(value, Value::Text));
        }
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.record()?.int(name)
    }

    fn each_element(&self, name: &str, visit: &mut dyn FnMut(usize, i64)) {
        if let Some(record) = self.record() {
            record.each_element(name, visit);
        }
    }

    fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        let record = self.record()?;
        record.text_of(name).or_else(|| self.readable(record, name))
    }
}
