//! The calls that the function_graph tracer reports, as slices.
//!
//! Its durations are exact to the nanosecond, but its timestamps are coarser or absent. So a call is
//! placed only once its outermost caller has returned. It goes as near to its timestamp as it can
//! while lying inside its caller and after the previous call.
//!
//! For example, a caller lasts 1,000 ns, and has two callees of 300 ns each:
//!
//! ```text
//! timestamps of the callees,      placed at
//! from the caller's start
//! 0 and 0                         0 and 300      the second must follow the first
//! 0 and 1,000                     0 and 700      the second must end with the caller
//! 1,000 and 1,000                 400 and 700    the first must leave room for the second
//! ```

use std::collections::BTreeMap;

use super::Moment;
use crate::build::Builder;
use crate::model::{Args, StringId, TrackId, TrackKind};
use crate::{Position, WarningKind};

const MAX_DEPTH: usize = 4096;

#[derive(Clone, Copy)]
struct Open {
    name: StringId,
    depth: i64,
    stamp_ns: i64,
    /// The index in [`Thread::without_caller`] at which its callees begin.
    first_callee: usize,
}

struct Closed {
    name: StringId,
    depth: i64,
    /// At first this is its timestamp. Once it has a caller, it counts from the caller's start.
    start_ns: i64,
    dur_ns: i64,
    caller: Option<usize>,
}

#[derive(Default)]
struct Thread {
    open: Vec<Open>,
    /// Callees come before their callers.
    closed: Vec<Closed>,
    /// The indexes in `closed` of the calls whose caller has not returned yet.
    without_caller: Vec<usize>,
    /// The end of the latest outermost call, before which the next cannot start.
    free_from_ns: i64,
}

#[derive(Default)]
pub(super) struct Calls(BTreeMap<TrackId, Thread>);

impl Calls {
    /// Handles the entry of a function. An entry with a duration is a whole call that had no callees.
    pub fn entry(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let track = track(at, trace);
        let depth = at.int("depth")?;
        let name = function(at, trace)?;
        trace.source().has_only_durations = at.event.ts_ns.is_none();
        let thread = self.0.entry(track).or_default();
        let call = Open {
            name,
            depth,
            stamp_ns: at.ts_ns,
            first_callee: thread.without_caller.len(),
        };
        match at.int("duration_ns") {
            Some(dur_ns) => thread.close(call, dur_ns, track, trace),
            None if thread.open.len() < MAX_DEPTH => thread.open.push(call),
            None => return None,
        }
        Some(())
    }

    pub fn exit(&mut self, at: Moment, trace: &mut Builder) -> Option<()> {
        let dur_ns = at
            .int("duration_ns")
            .or_else(|| at.int("rettime")?.checked_sub(at.int("calltime")?))?;
        let track = track(at, trace);
        let depth = at.int("depth")?;
        let name = function(at, trace);
        let thread = self.0.entry(track).or_default();
        // An interrupt that comes as a call is entered has that call's depth, so only deeper calls have lost their end.
        while thread.open.pop_if(|open| open.depth > depth).is_some() {
            trace.warn(
                WarningKind::Lost,
                Position::Whole,
                "a function call whose return was lost is left out",
            );
        }
        let entered = thread
            .open
            .pop_if(|open| open.depth == depth && name.is_none_or(|name| name == open.name));
        let call = match entered {
            Some(call) => call,
            None => Open {
                name: name?,
                depth,
                stamp_ns: at.ts_ns.saturating_sub(dur_ns),
                first_callee: 0,
            },
        };
        thread.close(call, dur_ns, track, trace);
        Some(())
    }

    pub fn finish(&mut self, trace: &mut Builder) {
        for (&track, thread) in &mut self.0 {
            let mut placed = 0;
            for Open {
                name,
                stamp_ns,
                first_callee,
                ..
            } in std::mem::take(&mut thread.open)
            {
                let before = first_callee.clamp(placed, thread.without_caller.len());
                thread.place_outermost(placed..before);
                placed = before;
                thread.free_from_ns = thread.free_from_ns.max(stamp_ns);
                trace.unfinished_slice(track, thread.free_from_ns, name.into(), Args::NONE);
                // Its callees start later than it does, even if they last to the end of the trace.
                thread.free_from_ns = thread.free_from_ns.saturating_add(1);
            }
            thread.place_outermost(placed..thread.without_caller.len());
            thread.report(track, trace);
        }
    }
}

impl Thread {
    /// Records a call that has returned, and places its callees inside it.
    fn close(&mut self, call: Open, dur_ns: i64, track: TrackId, trace: &mut Builder) {
        let index = self.closed.len();
        let dur_ns = dur_ns.max(0);
        let candidates = self
            .without_caller
            .get(call.first_callee..)
            .unwrap_or_default();
        let mut callees = 0;
        let mut needed_ns = 0i64;
        for callee in candidates.iter().rev().map(|&callee| &self.closed[callee]) {
            if callee.depth <= call.depth || callee.dur_ns > dur_ns - needed_ns {
                break;
            }
            callees += 1;
            needed_ns += callee.dur_ns;
        }
        let mut free_from_ns = 0;
        for callee in self
            .without_caller
            .drain(self.without_caller.len() - callees..)
        {
            let callee = &mut self.closed[callee];
            callee.start_ns = callee
                .start_ns
                .saturating_sub(call.stamp_ns)
                .clamp(free_from_ns, dur_ns - needed_ns);
            callee.caller = Some(index);
            free_from_ns = callee.start_ns + callee.dur_ns;
            needed_ns -= callee.dur_ns;
        }
        self.closed.push(Closed {
            name: call.name,
            depth: call.depth,
            start_ns: call.stamp_ns,
            dur_ns,
            caller: None,
        });
        self.without_caller.push(index);
        if call.depth == 0 && self.open.is_empty() {
            self.place_outermost(0..self.without_caller.len());
            self.report(track, trace);
        }
    }

    fn place_outermost(&mut self, range: std::ops::Range<usize>) {
        for &index in &self.without_caller[range] {
            let call = &mut self.closed[index];
            call.start_ns = call.start_ns.max(self.free_from_ns);
            self.free_from_ns = call.start_ns.saturating_add(call.dur_ns);
        }
    }

    /// Reports all closed calls. Going backwards makes each caller's start absolute before its callees need it.
    fn report(&mut self, track: TrackId, trace: &mut Builder) {
        for index in (0..self.closed.len()).rev() {
            let caller_ns = self.closed[index]
                .caller
                .map_or(0, |caller| self.closed[caller].start_ns);
            let call = &mut self.closed[index];
            call.start_ns = call.start_ns.saturating_add(caller_ns);
            trace.slice(
                track,
                call.start_ns,
                call.dur_ns,
                call.name.into(),
                Args::NONE,
            );
        }
        self.closed.clear();
        self.without_caller.clear();
    }
}

fn track(at: Moment, trace: &mut Builder) -> TrackId {
    trace.track(at.owner(), TrackKind::Slices, "kernel functions")
}

fn function(at: Moment, trace: &mut Builder) -> Option<StringId> {
    let address = || at.int("func").map(|address| format!("{address:#x}").into());
    Some(trace.string(&at.event.fields.text("func").or_else(address)?))
}
