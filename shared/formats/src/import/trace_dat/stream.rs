//! The records of all CPUs, merged by time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use super::header::Header;
use super::printk::Arguments;
use super::ring::Ring;
use crate::event::{Event, EventStream, Fields, Value};
use crate::import::Options;
use crate::import::linux::{EVENTS_LACK_TIMES, FtraceStream, Gap, Loss, TickRate};
use crate::import::tracepoint::{Printed, Record};
use crate::source::Input;
use crate::{Position, Result, WarningKind, Warnings};

const COMMON_PID_OFFSET: usize = 4;
/// The clock `uptime` counts hundredths of a second.
const UPTIME_TICK_NS: u64 = 10_000_000;
/// The clocks that count nanoseconds. A file that names none has `local`.
const NANOSECOND_CLOCKS: [&str; 8] = [
    "", "local", "global", "perf", "mono", "mono_raw", "boot", "tai",
];

pub(super) struct Stream {
    pub header: Header,
    gaps: Vec<Gap>,
    /// What was found to be missing as the file was opened.
    first_gaps: Vec<Gap>,
    /// Whether anything was lost since the start of the file.
    has_losses: bool,
    file: String,
    rings: Vec<Ring>,
    /// The rate of each ring's clock. It is empty if any of them is unknown.
    rates: Vec<TickRate>,
    /// For each ring that has a next record, that record's time and the ring's index. Without rates, it is in ticks.
    waiting: BinaryHeap<Reverse<(i64, usize)>>,
    current: Option<usize>,
    current_time: i64,
    context: Printed,
    warnings: Warnings,
}

impl Stream {
    pub fn open(input: &Input, options: &Options) -> Result<Self> {
        let mut header = Header::read(input.seekable(&options.scratch)?).map_err(|cause| {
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
        let rates: Option<Vec<TickRate>> = header
            .buffers
            .iter()
            .map(|buffer| stated_rate(&header, &buffer.clock).or(options.tick_rate))
            .collect();
        let buffers = std::mem::take(&mut header.buffers);
        let rings = buffers
            .into_iter()
            .map(|buffer| Ring::new(buffer, header.long_bytes, header.file.order))
            .collect();
        let mut stream = Self {
            header,
            gaps: Vec::new(),
            first_gaps: Vec::new(),
            has_losses: false,
            file: input.name().to_owned(),
            rings,
            waiting: BinaryHeap::new(),
            rates: rates.unwrap_or_default(),
            current: None,
            current_time: 0,
            context: Printed::default(),
            warnings: Warnings::default(),
        };
        if stream.lacks_tick_rate() {
            stream.warnings.add_as(
                WarningKind::Clock,
                input.name(),
                Position::Whole,
                EVENTS_LACK_TIMES,
            );
        }
        if stream.header.host_clock.is_none() {
            let message = "the corrections to the host's clock are damaged, so times are on the guest's own clock";
            stream
                .warnings
                .add_as(WarningKind::Damaged, input.name(), Position::Whole, message);
        }
        if stream.header.is_cut {
            let message = if stream.rings.iter().all(|ring| ring.buffer.cpu.is_some()) {
                "the file is cut, so events may be missing"
            } else {
                "the file is cut, so events may be missing, and it no longer says on which CPUs the others happened"
            };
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
        if stream.header.lacks_cpus {
            stream.gaps.push(Gap::Cut(None));
        }
        stream.first_gaps = std::mem::take(&mut stream.gaps);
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
        if matches!(outcome, Ok(true)) {
            if damaged_pages > 0 {
                ring.missed = Some(None);
            }
            let stamp = corrected_stamp(&self.header, ring);
            let time = self
                .rates
                .get(index)
                .map_or(stamp as i64, |rate| rate.to_ns(stamp));
            self.waiting.push(Reverse((time, index)));
            return;
        }
        if outcome.is_err() || damaged_pages > 0 || ring.buffer.is_cut {
            self.gaps.push(Gap::Cut(ring.buffer.cpu));
        }
        if outcome.is_err() {
            self.warnings.add_as(
                WarningKind::Damaged,
                &self.file,
                position,
                "a CPU's events are cut or damaged; the earlier ones are loaded",
            );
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
    match (&header.host_clock, ring.buffer.cpu) {
        (Some(clock), Some(cpu)) => clock.host_stamp(cpu, ring.stamp),
        _ => ring.stamp,
    }
}

/// The rate of an instance's clock, as far as the file gives it.
fn stated_rate(header: &Header, clock: &str) -> Option<TickRate> {
    let clock = if clock.is_empty() {
        header.clock.as_str()
    } else {
        clock
    };
    match clock {
        "uptime" => Some(TickRate::every(UPTIME_TICK_NS)),
        "counter" => None,
        _ if clock == header.clock && header.tick_rate.is_some() => header.tick_rate,
        _ if NANOSECOND_CLOCKS.contains(&clock) => Some(TickRate::NANOSECONDS),
        _ => header.tick_rate,
    }
}

impl FtraceStream for Stream {
    fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    fn lacks_tick_rate(&self) -> bool {
        self.rates.len() < self.rings.len()
    }
}

impl EventStream for Stream {
    fn advance(&mut self) -> Result<bool> {
        self.gaps.clear();
        self.gaps.append(&mut self.first_gaps);
        loop {
            if let Some(index) = self.current.take() {
                self.queue_next(index);
            }
            let Some(Reverse((time, index))) = self.waiting.pop() else {
                return Ok(false);
            };
            let ring = &mut self.rings[index];
            if let Some(events) = ring.missed.take() {
                self.has_losses = true;
                self.gaps.push(Gap::Lost(Loss {
                    cpu: ring.buffer.cpu,
                    events,
                }));
            }
            self.current = Some(index);
            self.current_time = time;
            if self.lacks_tick_rate() {
                self.context.clear();
                self.context.push_int("ticks", time);
            }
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
        let ts_ns = self.current_time.saturating_add(self.header.offset_ns);
        let tid = self
            .header
            .file
            .order
            .at(record.bytes, COMMON_PID_OFFSET, 4)
            .map(|tid| i64::from(tid as i32));
        Event {
            cpu: ring.buffer.cpu,
            tid,
            task_name: tid
                .and_then(|tid| self.header.task_names.get(&tid))
                .map(String::as_str),
            fields: self,
            context: &self.context,
            ..Event::new(
                (!self.lacks_tick_rate()).then_some(ts_ns),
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
