//! The file's own records in time order: `fields` are a record's `args`, and `context` its other
//! members.

use super::document::{self, Visitor};
use super::exported;
use super::record::{Id, Record, parse_record};
use super::scan::{self, Scanner};
use crate::annex::JSON_TAG;
use crate::build::{SortedRecords, Sorter};
use crate::event::{Event, EventStream, Fields, Value};
use crate::import::Files;
use crate::model::ArgsWriter;
use crate::{Result, Warnings};

pub fn open(files: &Files<'_>) -> Result<Box<dyn EventStream>> {
    let mut sorter = Sorter::new(&files.options.scratch);
    let mut warnings = Warnings::default();
    document::walk(
        files.first(),
        files.options.extra_threads,
        &mut sorter,
        &mut warnings,
    )?;
    Ok(Box::new(Records {
        sorted: sorter.finish()?,
        record: Record::default(),
        name: String::new(),
        args: ArgsWriter::default(),
        context: Vec::new(),
        warnings,
    }))
}

/// A metadata event applies to the whole trace, so it has no time even if it gives one.
fn time_of(record: &Record) -> Option<i64> {
    record.ts_ns.filter(|_| record.phase != b'M')
}

impl Visitor for Sorter {
    fn event(&mut self, record: &Record, bytes: &[u8], _: u64) {
        if scan::members(record.whole.of(bytes)).next().is_some()
            && !exported::is_entry(record, bytes)
        {
            self.push(time_of(record).unwrap_or(i64::MIN), record.whole.of(bytes));
        }
    }

    fn member(&mut self, key: &[u8], value: &[u8]) {
        if key != b"samples" {
            return;
        }
        for sample in scan::items(value) {
            if let Some(record) = parse_record(&mut Scanner::new(sample, 0), sample) {
                self.event(&record, sample, 0);
            }
        }
    }
}

struct Records {
    sorted: SortedRecords,
    record: Record,
    name: String,
    args: ArgsWriter,
    context: Vec<(String, Value<'static>)>,
    warnings: Warnings,
}

impl Fields for Records {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        self.args.args().visit(visit);
    }
}

impl EventStream for Records {
    fn advance(&mut self) -> Result<bool> {
        let Some((_, bytes)) = self.sorted.next_record()? else {
            return Ok(false);
        };
        self.record = parse_record(&mut Scanner::new(bytes, 0), bytes).unwrap_or_default();
        self.name
            .replace_range(.., &scan::text(self.record.name.of(bytes)));
        self.args.clear();
        if !matches!(self.record.args.of(bytes), b"" | b"null") {
            self.args.json_members(self.record.args.of(bytes));
        }
        let is_shown_elsewhere = |key: &[u8]| match key {
            b"pid" => matches!(self.record.pid, Id::Number(_)),
            b"tid" => matches!(self.record.tid, Id::Number(_)),
            _ => matches!(key, b"name" | b"ts" | b"dur" | b"args") || key == JSON_TAG.as_bytes(),
        };
        let value = |json| {
            serde_json::from_slice::<serde_json::Value>(json)
                .map_or_else(|_| scan::text(json).into_owned().into(), Value::from)
        };
        let others = scan::members(bytes).filter(|(key, _)| !is_shown_elsewhere(key));
        self.context.clear();
        self.context
            .extend(others.map(|(key, json)| (scan::text(key).into_owned(), value(json))));
        if let Some(dur_ns) = self.record.dur_ns {
            self.context.push(("dur_ns".to_owned(), dur_ns.into()));
        }
        Ok(true)
    }

    fn event(&self) -> Event<'_> {
        let number = |id| match id {
            Id::Number(number) => Some(number),
            Id::Missing | Id::Name(_) => None,
        };
        Event {
            pid: number(self.record.pid),
            tid: number(self.record.tid),
            fields: self,
            context: &self.context,
            ..Event::new(time_of(&self.record), &self.name)
        }
    }

    fn take_warnings(&mut self) -> Warnings {
        std::mem::take(&mut self.warnings)
    }
}
