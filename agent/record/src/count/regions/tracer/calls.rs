//! Which regions one thread is in, as it passes breakpoints.

use std::io;

use super::sites::Role;
use super::space::Space;
use super::tracee::Tracee;
use crate::count::counters::{Counters, Outcome, Reading, Scope};
use crate::count::regions::{Call, Report};
use crate::events::Event;
use crate::record::now_ns;

struct Open {
    region: usize,
    /// The stretch that was entered, or `None` if only a return can end this call.
    stretch: Option<u64>,
    stack_pointer: u64,
    return_address: Option<u64>,
    /// The stack pointers at which recursion has entered the same stretch again.
    nested: Vec<u64>,
    /// The readings at its start. They are taken last, just before the thread goes on.
    start: Option<Snapshot>,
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

    /// Applies a breakpoint that the thread has hit at `address`, with its stack pointer at `sp`.
    ///
    /// Stack pointers tell calls apart, since a deeper frame has a lower one. Say `f` is entered with
    /// `sp` at 0x900, which opens a call and sets a breakpoint at its return address. It calls itself,
    /// at 0x8c0, which opens nothing. That inner call returns with `sp` at 0x8c8, still below 0x900.
    /// Only the return with `sp` at 0x908 closes the call.
    pub fn pass(
        &mut self,
        role: Role,
        address: u64,
        sp: u64,
        space: &mut Space,
        out: &mut Vec<Report>,
    ) -> io::Result<()> {
        let top_of_stack = |space: &Space| space.read(sp).map(u64::from_ne_bytes);
        match role {
            Role::Return => self.close(out, true, |open| {
                open.return_address == Some(address) && open.stack_pointer < sp
            }),
            Role::Landing => self.close(out, true, |open| open.stack_pointer < sp),
            Role::Catch => self.close(out, true, |open| open.stack_pointer <= sp),
            Role::EndStretch { region, stretch } => {
                self.close(out, true, |open| {
                    open.is(region, stretch) && open.nested.pop().is_none()
                });
            }
            Role::EnterFunction { region } if self.is_outside(region, sp, out) => {
                let return_address = top_of_stack(space)?;
                if space.set(return_address, Role::Return)? {
                    self.open.push(Open {
                        return_address: Some(return_address),
                        ..Open::new(region, None, sp)
                    });
                } else {
                    out.push(Report::Skipped { region });
                }
            }
            Role::BeginStretch { region, stretch } if self.is_outside(region, sp, out) => {
                self.open.push(Open::new(region, Some(stretch), sp));
            }
            Role::BeginStretch { region, stretch } => {
                let is_deeper =
                    |open: &&mut Open| sp < *open.nested.last().unwrap_or(&open.stack_pointer);
                if let Some(open) = self
                    .open
                    .iter_mut()
                    .find(|open| open.is(region, stretch))
                    .filter(is_deeper)
                {
                    open.nested.push(sp);
                }
            }
            Role::LeaveHost { region, stretch } => {
                if let Some(open) = self.open.iter_mut().find(|open| open.is(region, stretch))
                    && open.nested.pop().is_none()
                {
                    let return_address = top_of_stack(space)?;
                    space.set(return_address, Role::Return)?;
                    open.stretch = None;
                    open.stack_pointer = sp;
                    open.return_address = Some(return_address);
                }
            }
            Role::SetJump => {
                space.set(top_of_stack(space)?, Role::Landing)?;
            }
            Role::EnterFunction { .. } | Role::Libraries | Role::ProgramStart => {}
        }
        Ok(())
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
        out.extend(self.open.drain(..).map(|open| Report::Skipped {
            region: open.region,
        }));
    }

    /// Whether the thread is outside the region, since only the outermost call of a recursion counts.
    /// An open call whose frame is gone was left in some way that was not seen, and is skipped.
    fn is_outside(&mut self, region: usize, sp: u64, out: &mut Vec<Report>) -> bool {
        let stale = self
            .open
            .extract_if(.., |open| open.region == region && open.stack_pointer < sp);
        out.extend(stale.map(|_| Report::Skipped { region }));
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
        for (region, start) in closed
            .into_iter()
            .rev()
            .filter_map(|open| Some((open.region, open.start?)))
        {
            let during = |(start, end): (Outcome, &Outcome)| Ok(end.clone()?.since(start?));
            out.push(Report::Call(Call {
                region,
                pid: self.pid,
                tid: self.tracee.0,
                start_ns: start.ts_ns,
                end_ns: end.ts_ns,
                is_finished,
                readings: start
                    .readings
                    .into_iter()
                    .zip(&end.readings)
                    .map(during)
                    .collect(),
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
    fn new(region: usize, stretch: Option<u64>, stack_pointer: u64) -> Self {
        Self {
            region,
            stretch,
            stack_pointer,
            return_address: None,
            nested: Vec::new(),
            start: None,
        }
    }

    fn is(&self, region: usize, stretch: u64) -> bool {
        self.region == region && self.stretch == Some(stretch)
    }
}
