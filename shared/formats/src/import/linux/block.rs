//! Disk requests, from their issue to the driver to their completion.

use rustc_hash::FxHashMap;

use super::Moment;
use crate::build::{Builder, Label};
use crate::model::{ArgsWriter, Owner, TrackKind};
use crate::sorting::Sorting;

const MINOR_BITS: u32 = 20;
const SECTOR_BYTES: i64 = 512;
/// LTTng gives a request's operation as bits, where ftrace and perf give letters.
const LTTNG_WRITE: i64 = 1;
const LTTNG_DISCARD: i64 = 2;
const LTTNG_READ: i64 = 4;

struct Request {
    start_ns: i64,
    issuer: Owner,
    operation: &'static str,
    sectors: i64,
}

#[derive(Default)]
pub(super) struct Requests {
    /// By device and first sector.
    open: FxHashMap<(i64, i64), Request>,
    name: String,
    args: ArgsWriter,
}

impl Requests {
    pub fn issue(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let (key, sectors) = identify(at)?;
        let letters = at
            .event
            .fields
            .text("rwbs")
            .filter(|letters| letters.starts_with(char::is_alphabetic));
        let has = |letter, lttng_bit: i64| match &letters {
            Some(letters) => letters.contains(letter),
            None => at.int("rwbs").is_some_and(|bits| bits & lttng_bit != 0),
        };
        let operation = if sectors == 0 {
            "disk flush"
        } else if has('W', LTTNG_WRITE) {
            "disk write"
        } else if has('D', LTTNG_DISCARD) {
            "disk discard"
        } else if has('R', LTTNG_READ) {
            "disk read"
        } else {
            "disk request"
        };
        let request = Request {
            start_ns: at.ts_ns,
            issuer: at.owner(),
            operation,
            sectors,
        };
        if let Some(earlier) = self.open.insert(key, request) {
            self.report(key, &earlier, None, trace);
        }
        Some(())
    }

    pub fn complete(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let (key, request) = self.open.remove_entry(&identify(at)?.0)?;
        self.report(key, &request, Some(at.ts_ns), trace);
        Some(())
    }

    pub fn finish(&mut self, trace: &mut Builder) {
        let mut open: Vec<_> = self.open.drain().collect();
        open.order_by_key(|(key, request)| (request.start_ns, *key));
        for (key, request) in open.iter() {
            self.report(*key, request, None, trace);
        }
    }

    /// Reports a request as a slice, or as an instant if its completion was not seen. That is usual in
    /// a recording of one process, since completions happen in interrupts.
    fn report(
        &mut self,
        (device, sector): (i64, i64),
        request: &Request,
        end_ns: Option<i64>,
        trace: &mut Builder,
    ) {
        use std::fmt::Write;
        self.name.clear();
        _ = write!(
            self.name,
            "disk {}:{}",
            device >> MINOR_BITS,
            device & ((1 << MINOR_BITS) - 1)
        );
        let args = self
            .args
            .clear()
            .text("device", &self.name["disk ".len()..])
            .int("sector", sector);
        args.int("bytes", request.sectors.saturating_mul(SECTOR_BYTES));
        if let Some(task) = request.issuer.task()
            && let Some(tid) = trace.task_mut(task).tid
        {
            args.int("tid", tid);
        }
        let label = Label {
            name: trace.string(request.operation),
            category: trace.string("block"),
        };
        if let Some(end_ns) = end_ns {
            let track = trace.track(Owner::Global, TrackKind::AsyncSlices, &self.name);
            trace.lone_slice(
                track,
                request.start_ns,
                end_ns.saturating_sub(request.start_ns),
                label,
                args.args(),
            );
        } else {
            let track = trace.track(request.issuer, TrackKind::Instants, "");
            trace.instant(track, request.start_ns, label, args.args());
        }
    }
}

/// Returns the key that pairs a request's two events (its device and first sector), and its number of sectors.
fn identify(at: Moment) -> Option<((i64, i64), i64)> {
    let sectors = at.int("nr_sector")?;
    let device = at.int("dev")?;
    // A flush has no sectors, and its two events disagree on where it starts.
    let first_sector = if sectors == 0 { 0 } else { at.int("sector")? };
    Some(((device, first_sector), sectors))
}
