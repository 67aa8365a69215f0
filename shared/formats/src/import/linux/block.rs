//! Disk requests, from their issue to the driver to their completion.

use rustc_hash::FxHashMap;

use super::Moment;
use crate::build::{Builder, Label};
use crate::model::{ArgsWriter, Owner, TrackKind};
use crate::sorting::Sorting;

const MINOR_BITS: u32 = 20;
const SECTOR_BYTES: i64 = 512;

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
        let operation = match () {
            () if sectors == 0 => "disk flush",
            () if has('W', 1) => "disk write",
            () if has('D', 2) => "disk discard",
            () if has('R', 4) => "disk read",
            () => "disk request",
        };
        if let Some(earlier) = self.open.insert(
            key,
            Request {
                start_ns: at.ts_ns,
                issuer: at.owner(),
                operation,
                sectors,
            },
        ) {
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

    /// A recording of one process has few completions, since interrupts bring them. A request with none is an instant.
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
            .text("device", &self.name[5..])
            .int("sector", sector);
        args.int("bytes", request.sectors.saturating_mul(SECTOR_BYTES));
        request
            .issuer
            .task()
            .and_then(|task| trace.task_mut(task).tid)
            .map(|tid| args.int("tid", tid));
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

/// A flush has no sectors, and its two events disagree on where it starts.
fn identify(at: Moment) -> Option<((i64, i64), i64)> {
    let sectors = at.int("nr_sector")?;
    Some((
        (
            at.int("dev")?,
            if sectors == 0 { 0 } else { at.int("sector")? },
        ),
        sectors,
    ))
}
