//! Records as events, on the wall clock.

use std::fmt::Write;

use super::buffers::{Buffers, HEADER_BYTES};
use super::kernel;
use super::payload::{FieldList, unix_ns};
use super::record::{Provider, Record, format_guid, number};
use super::trace_logging::{self, Items};
use crate::event::{Event, EventStream, Value};
use crate::import::Files;
use crate::{Position, Result, WarningKind, Warnings};

/// What the first record says of the whole log.
pub(super) struct Log {
    pub lost_events: u64,
    pub lost_buffers: u64,
    /// The frequency of the performance counter, which times disk requests whatever clock stamps the records.
    pub counter_hertz: u64,
    hertz: u64,
    start_ticks: u64,
    start_ns: i128,
}

impl Log {
    fn parse(first: &Record) -> Option<Self> {
        // The payload is a `TRACE_LOGFILE_HEADER`. These are its offsets with 64-bit pointers.
        const EVENTS_LOST: usize = 48;
        const CPU_MEGAHERTZ: usize = 52;
        const COUNTER_HERTZ: usize = 256;
        const START_TIME: usize = 264;
        const CLOCK_TYPE: usize = 272;
        const BUFFERS_LOST: usize = 276;
        const CLOCK_SYSTEM_TIME: u64 = 2;
        const CLOCK_CPU_CYCLES: u64 = 3;

        let field = |offset, width| number(first.payload, offset, width);
        // Two pointers lie before the later fields, which therefore come earlier in a 32-bit log.
        let late = |offset: usize, width| field(offset - 2 * (8 - first.pointer_bytes), width);
        let hertz = match late(CLOCK_TYPE, 4)? {
            CLOCK_SYSTEM_TIME => 10_000_000,
            CLOCK_CPU_CYCLES => field(CPU_MEGAHERTZ, 4)? * 1_000_000,
            _ => late(COUNTER_HERTZ, 8)?,
        };
        if hertz == 0 {
            return None;
        }
        Some(Self {
            lost_events: field(EVENTS_LOST, 4)?,
            lost_buffers: late(BUFFERS_LOST, 4)?,
            counter_hertz: late(COUNTER_HERTZ, 8)?,
            hertz,
            start_ticks: first.ticks,
            start_ns: unix_ns(late(START_TIME, 8)?),
        })
    }

    fn ts_ns(&self, ticks: u64) -> i64 {
        let elapsed_ns = (i128::from(ticks) - i128::from(self.start_ticks)) * 1_000_000_000
            / i128::from(self.hertz);
        (self.start_ns + elapsed_ns).try_into().unwrap_or(i64::MAX)
    }
}

pub(super) struct Stream {
    pub log: Log,
    pub buffers: Buffers,
    /// Whether the current event is a TraceLogging one.
    pub describes_itself: bool,
    file: String,
    name: String,
    fields: FieldList,
    warnings: Warnings,
}

impl Stream {
    pub fn open(files: &Files<'_>) -> Result<Self> {
        let input = files.first();
        let mut warnings = Warnings::default();
        let log = input
            .head()?
            .bytes
            .get(HEADER_BYTES..)
            .and_then(|first| Log::parse(&Record::parse(first).ok()?));
        let log = log.ok_or_else(|| {
            input.invalid(
                Position::Whole,
                "this .etl is cut or damaged in its first record",
            )
        })?;
        let buffers = Buffers::index(
            input.seekable(&files.options.scratch)?,
            input.name(),
            &mut warnings,
        );
        Ok(Self {
            log,
            buffers,
            describes_itself: false,
            file: input.name().to_owned(),
            name: String::new(),
            fields: FieldList::new(),
            warnings,
        })
    }

    fn decode(&mut self) -> Option<()> {
        let (record, _) = self.buffers.record()?;
        let items = Items::of(&record).unwrap_or(Items {
            payload: record.payload,
            ..Items::default()
        });
        self.name.clear();
        self.fields.clear();
        self.describes_itself = false;
        let provider = match record.provider {
            Provider::Kernel(group) => match kernel::decode(group, &record, &mut self.fields) {
                Some(name) => return self.name.write_str(name).ok(),
                None => format!("Kernel{group}"),
            },
            Provider::Other(guid) => items.provider.unwrap_or_else(|| format_guid(&guid)),
        };
        if let Some((event, is_whole)) = items
            .schema
            .and_then(|schema| trace_logging::decode(schema, items.payload, &mut self.fields))
        {
            self.warnings.add_many(
                WarningKind::Damaged,
                &self.file,
                Position::Whole,
                "an event's last fields could not be decoded",
                (!is_whole).into(),
            );
            self.describes_itself = true;
            return write!(self.name, "{provider}/{event}").ok();
        }
        // The layout is in the provider's manifest, which only the recording machine has.
        self.fields
            .push(("opcode".into(), Value::UInt(record.opcode.into())));
        self.fields
            .push(("data".into(), Value::Bytes(items.payload.to_owned().into())));
        write!(
            self.name,
            "{provider}/{}",
            record.id.unwrap_or(record.opcode.into())
        )
        .ok()
    }
}

impl EventStream for Stream {
    fn advance(&mut self) -> Result<bool> {
        Ok(self.buffers.advance() && self.decode().is_some())
    }

    fn event(&self) -> Event<'_> {
        let Some((record, cpu)) = self.buffers.record() else {
            return Event::new(None, "");
        };
        let pid = record.pid.map(i64::from);
        let tid = record.tid.map(i64::from);
        Event {
            cpu: Some(cpu),
            pid,
            tid,
            fields: &self.fields,
            ..Event::new(Some(self.log.ts_ns(record.ticks)), &self.name)
        }
    }

    fn has_losses(&self) -> bool {
        self.log.lost_events > 0 || self.log.lost_buffers > 0
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }
}
