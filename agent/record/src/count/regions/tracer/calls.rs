//! Which regions one thread is in, as it passes breakpoints.

use std::collections::HashMap;
use std::io;

use super::go::{self, Goroutine};
use super::sites::Role;
use super::space::Space;
use super::tracee::Tracee;
use crate::count::counters::{Counters, Outcome, Reading, Scope};
use crate::count::regions::{Call, Report};
use crate::events::Event;
use crate::record::now_ns;

/// Where a thread is when it hits a breakpoint.
#[derive(Clone, Copy)]
pub struct Place {
    address: u64,
    /// The address of the top of the stack, where a function that has just been entered has its return address.
    top_of_stack: u64,
    /// The same, except in Go, where it is [steadied](go::steady_stack_pointer).
    stack_pointer: u64,
    goroutine: Option<Goroutine>,
}

impl Place {
    pub fn new(
        address: u64,
        sp: u64,
        goroutine: Option<Goroutine>,
        space: &Space,
    ) -> io::Result<Self> {
        let stack_pointer = match goroutine {
            Some(goroutine) => go::steady_stack_pointer(goroutine, sp, space)?,
            None => sp,
        };
        Ok(Self {
            address,
            top_of_stack: sp,
            stack_pointer,
            goroutine,
        })
    }

    /// Sets a breakpoint where the present function will return to. Gives that address, if it can have one.
    fn watch_return(self, space: &mut Space) -> io::Result<Option<u64>> {
        let address = space.read_word(self.top_of_stack)?;
        if self.goroutine.is_some() {
            space.set(address, Role::InGo)?;
        }
        Ok(space.set(address, Role::Return)?.then_some(address))
    }
}

struct Open {
    region: usize,
    goroutine: Option<Goroutine>,
    /// The stretch that was entered, or `None` if only a return can end this call.
    stretch: Option<u64>,
    stack_pointer: u64,
    return_address: Option<u64>,
    /// The stack pointers at which recursion has entered the same stretch again.
    nested: Vec<u64>,
    /// The readings from when it last began to run. They are taken last, just before the thread goes on.
    start: Option<Snapshot>,
    /// For a call that has been off its thread: when the call began, and what it had counted before.
    earlier: Option<Snapshot>,
}

/// The open calls that are on no thread, by their process and what they run on. That is a goroutine, or for a fiber
/// the stack pointer with which it will go on.
#[derive(Default)]
pub struct Waiting(HashMap<(i32, u64), Vec<Parked>>);

struct Parked {
    open: Open,
    /// The thread that it left, and when.
    tid: i32,
    left_ns: i64,
}

impl Waiting {
    /// At the end, reports the calls that never went on. With `has_left`, the tracer let go while they still could.
    pub fn finish(self, has_left: bool, out: &mut Vec<Report>) {
        for ((pid, _), calls) in self.0 {
            for mut call in calls {
                out.push(match call.open.earlier.take().filter(|_| !has_left) {
                    Some(counted) => Report::Call(Call {
                        region: call.open.region,
                        pid,
                        tid: call.tid,
                        start_ns: counted.ts_ns,
                        end_ns: call.left_ns,
                        is_finished: false,
                        readings: counted.readings,
                    }),
                    None => call.open.skipped(),
                });
            }
        }
    }
}

#[derive(Clone)]
struct Snapshot {
    ts_ns: i64,
    readings: Vec<Outcome>,
}

pub struct Calls<'a> {
    tracee: Tracee,
    pid: i32,
    groups: &'a [Vec<Event>],
    counters: Option<Counters>,
    open: Vec<Open>,
    /// How often the tracer has stopped the thread. Each stop is a context switch that must not be counted.
    pub stops: u64,
}

impl<'a> Calls<'a> {
    pub fn new(tracee: Tracee, pid: i32, groups: &'a [Vec<Event>]) -> Self {
        Self {
            tracee,
            pid,
            groups,
            counters: None,
            open: Vec::new(),
            stops: 0,
        }
    }

    /// Applies a breakpoint that the thread has hit.
    ///
    /// Stack pointers tell calls apart, since a deeper frame has a lower one. Say `f` is entered with
    /// `sp` at 0x900, which opens a call and sets a breakpoint at its return address. It calls itself,
    /// at 0x8c0, which opens nothing. That inner call returns with `sp` at 0x8c8, still below 0x900.
    /// Only the return with `sp` at 0x908 closes the call.
    pub fn pass(
        &mut self,
        role: Role,
        place: Place,
        space: &mut Space,
        waiting: &mut Waiting,
        out: &mut Vec<Report>,
    ) -> io::Result<()> {
        let sp = place.stack_pointer;
        match role {
            Role::Return => self.close(out, true, |open| {
                open.return_address == Some(place.address) && open.is_left_at(place)
            }),
            Role::Landing => self.close(out, true, |open| open.is_left_at(place)),
            Role::Catch => self.close(out, true, |open| {
                open.goroutine.is_none() && open.stack_pointer <= sp
            }),
            Role::EndStretch { region, stretch } => {
                self.close(out, true, |open| {
                    open.is(region, stretch, place) && open.nested.pop().is_none()
                });
            }
            Role::EnterFunction { region } if self.is_outside(region, place, out) => {
                let mut open = Open::new(region, None, place);
                open.return_address = place.watch_return(space)?;
                if open.return_address.is_some() {
                    self.open.push(open);
                } else {
                    out.push(open.skipped());
                }
            }
            Role::BeginStretch { region, stretch } if self.is_outside(region, place, out) => {
                self.open.push(Open::new(region, Some(stretch), place));
            }
            Role::BeginStretch { region, stretch } => {
                if let Some(open) = self.find(region, stretch, place)
                    && sp < *open.nested.last().unwrap_or(&open.stack_pointer)
                {
                    open.nested.push(sp);
                }
            }
            Role::LeaveHost { region, stretch } => {
                if let Some(open) = self.find(region, stretch, place)
                    && open.nested.pop().is_none()
                {
                    open.stretch = None;
                    open.stack_pointer = sp;
                    open.return_address = place.watch_return(space)?;
                }
            }
            Role::SetJump => {
                space.set(space.read_word(place.top_of_stack)?, Role::Landing)?;
            }
            Role::LeaveFiber => {
                if self.park(waiting, |open| open.goroutine.is_none().then_some(sp + 8)) {
                    space.set(space.read_word(place.top_of_stack)?, Role::ResumeFiber)?;
                }
            }
            Role::ResumeFiber => self.unpark(sp, waiting),
            Role::LeaveGoroutine => {
                self.park(waiting, |open| open.goroutine);
            }
            Role::ResumeGoroutine => {
                let (goroutine, resumed_sp) = go::resumed(place.top_of_stack, space)?;
                let resumed = Place::new(place.address, resumed_sp, Some(goroutine), space)?;
                self.unpark(goroutine, waiting);
                // After a recovered panic, it goes on outside some of its calls.
                self.close(out, true, |open| open.is_left_at(resumed));
            }
            Role::EnterFunction { .. } | Role::InGo | Role::Libraries | Role::ProgramStart => {}
        }
        Ok(())
    }

    fn find(&mut self, region: usize, stretch: u64, place: Place) -> Option<&mut Open> {
        self.open
            .iter_mut()
            .find(|open| open.is(region, stretch, place))
    }

    /// Stops counting for the calls that have a key, and lets them wait under it. Returns true if there were any.
    fn park(&mut self, waiting: &mut Waiting, key_of: impl Fn(&Open) -> Option<u64>) -> bool {
        let leaving: Vec<_> = self
            .open
            .extract_if(.., |open| key_of(open).is_some())
            .collect();
        if leaving.is_empty() {
            return false;
        }
        let now = self.snapshot();
        for mut open in leaving {
            open.earlier = open.take_counts(&now);
            let key = (self.pid, key_of(&open).unwrap_or_default());
            waiting.0.entry(key).or_default().push(Parked {
                open,
                tid: self.tracee.0,
                left_ns: now.ts_ns,
            });
        }
        true
    }

    fn unpark(&mut self, key: u64, waiting: &mut Waiting) {
        let calls = waiting.0.remove(&(self.pid, key)).unwrap_or_default();
        self.open.extend(calls.into_iter().map(|call| call.open));
    }

    /// Starts counting for the regions that were entered at this stop.
    pub fn go_on(&mut self) {
        if self.open.iter().any(|open| open.start.is_none()) {
            let start = self.snapshot();
            for open in self.open.iter_mut().filter(|open| open.start.is_none()) {
                open.start = Some(start.clone());
            }
        }
    }

    /// The thread has ended, or has become another program.
    pub fn end(mut self, out: &mut Vec<Report>) {
        self.close(out, false, |_| true);
    }

    pub fn abandon(&mut self, out: &mut Vec<Report>) {
        out.extend(self.open.drain(..).map(Open::skipped));
    }

    /// Whether the thread is outside the region, since only the outermost call of a recursion counts.
    /// An open call whose frame is gone was left in some way that was not seen, and is skipped.
    fn is_outside(&mut self, region: usize, place: Place, out: &mut Vec<Report>) -> bool {
        let stale = self
            .open
            .extract_if(.., |open| open.region == region && open.is_left_at(place));
        out.extend(stale.map(Open::skipped));
        !self.open.iter().any(|open| open.region == region)
    }

    fn close(
        &mut self,
        out: &mut Vec<Report>,
        is_finished: bool,
        ends_here: impl FnMut(&mut Open) -> bool,
    ) {
        let closed: Vec<_> = self.open.extract_if(.., ends_here).collect();
        if closed.is_empty() {
            return;
        }
        let end = self.snapshot();
        for mut open in closed.into_iter().rev() {
            let Some(counted) = open.take_counts(&end) else {
                continue;
            };
            out.push(Report::Call(Call {
                region: open.region,
                pid: self.pid,
                tid: self.tracee.0,
                start_ns: counted.ts_ns,
                end_ns: end.ts_ns,
                is_finished,
                readings: counted.readings,
            }));
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        let counters = self
            .counters
            .get_or_insert_with(|| Counters::open(self.groups, self.tracee.0, Scope::Thread));
        let mut readings = counters.read();
        for (reading, event) in readings.iter_mut().zip(self.groups.iter().flatten()) {
            if let Ok(Reading { raw, .. }) = reading
                && event.counts_switches()
            {
                // `stops` includes stops from before the counter was opened, so it may exceed the count.
                // The bias keeps the result positive, and cancels out since only differences are used.
                const BIAS: u64 = 1 << 62;
                *raw = (*raw + BIAS) - self.stops;
            }
        }
        Snapshot {
            ts_ns: now_ns(),
            readings,
        }
    }
}

impl Open {
    fn new(region: usize, stretch: Option<u64>, place: Place) -> Self {
        Self {
            region,
            goroutine: place.goroutine,
            stretch,
            stack_pointer: place.stack_pointer,
            return_address: None,
            nested: Vec::new(),
            start: None,
            earlier: None,
        }
    }

    fn is(&self, region: usize, stretch: u64, place: Place) -> bool {
        self.region == region && self.stretch == Some(stretch) && self.goroutine == place.goroutine
    }

    /// True if `place` is on the same stack, and above the call's frame.
    fn is_left_at(&self, place: Place) -> bool {
        self.goroutine == place.goroutine && self.stack_pointer < place.stack_pointer
    }

    /// When the call began, and all that it has counted until `now`. `None` if it has not run yet.
    fn take_counts(&mut self, now: &Snapshot) -> Option<Snapshot> {
        let earlier = self.earlier.take();
        let Some(mut counted) = self.start.take() else {
            return earlier;
        };
        for (reading, end) in counted.readings.iter_mut().zip(&now.readings) {
            *reading = reading
                .clone()
                .and_then(|start| Ok(end.clone()?.since(start)));
        }
        if let Some(earlier) = earlier {
            counted.ts_ns = earlier.ts_ns;
            for (reading, before) in counted.readings.iter_mut().zip(earlier.readings) {
                *reading = reading.clone().and_then(|since| Ok(since.plus(before?)));
            }
        }
        Some(counted)
    }

    fn skipped(self) -> Report {
        Report::Skipped {
            region: self.region,
        }
    }
}
