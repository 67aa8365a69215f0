//! Reads ahead to find out what kind of recording perf made. The text of `perf script` does not say.
//!
//! An event is recorded if the task in which it happens is. So a recording of one command has the switches in which its
//! tasks leave a CPU, and only a recording of the whole system shows the idle task leave, or a task that is dead.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Coverage;
use super::perf::{PerfStream, RECORD};
use crate::Result;
use crate::event::Event;

/// The records that describe tasks and programs do not count, since perf starts with some for every thread.
const EVENTS_SURVEYED: usize = 20_000;
/// Tasks count as handing their CPUs to each other if at most one in this many switches lacks the one before it.
const SWITCHES_PER_BREAK: usize = 100;

#[derive(Default)]
pub(super) struct Survey {
    pub switches: usize,
    pub has_more_than_samples: bool,
    pub has_task_records: bool,
    /// The tasks that were seen to leave a CPU.
    pub leavers: FxHashSet<i64>,
    events: usize,
    /// The last task that came to each CPU.
    arrivals: FxHashMap<Option<u32>, i64>,
    /// How often the task that left a CPU was not the last that came to it.
    breaks: usize,
    is_system_wide: bool,
    has_switch_records: bool,
}

impl Survey {
    /// Gives up on switches if the first events have none.
    pub fn of_start(stream: &mut impl PerfStream) -> Result<Self> {
        Self::of(stream, 0)
    }

    /// Reads on, however late the switches begin.
    pub fn of_switches(stream: &mut impl PerfStream) -> Result<Self> {
        Self::of(stream, 1)
    }

    fn of(stream: &mut impl PerfStream, least_switches: usize) -> Result<Self> {
        let mut survey = Self::default();
        while (survey.switches < least_switches || !survey.is_done()) && stream.advance()? {
            let event = stream.event();
            if !event.name.starts_with(RECORD) || event.name.contains("SWITCH") {
                survey.events += 1;
                survey.has_more_than_samples |=
                    event.name.starts_with(RECORD) || !stream.is_sample();
            }
            survey.read(&event);
        }
        Ok(survey)
    }

    fn is_done(&self) -> bool {
        let is_certain = self.switches == 0 || self.is_system_wide || self.has_switch_records;
        // To know all the tasks that hand over, the whole recording must be read.
        let lacks_arrivals = self.switches >= EVENTS_SURVEYED && !self.has_handovers();
        self.events >= EVENTS_SURVEYED && (is_certain || lacks_arrivals)
    }

    fn read(&mut self, event: &Event) -> Option<()> {
        match event.name {
            "sched:sched_switch" => {
                self.switches += 1;
                let prev = event.fields.int("prev_pid")?;
                let last_arrival = self
                    .arrivals
                    .insert(event.cpu, event.fields.int("next_pid")?);
                if last_arrival.is_some_and(|last| last != prev) {
                    self.breaks += 1;
                }
                self.leavers.insert(prev);
                let state = event.fields.text("prev_state");
                self.is_system_wide |= prev == 0 || matches!(state.as_deref(), Some("X" | "Z"));
            }
            "PERF_RECORD_LOST" => {
                self.arrivals.remove(&event.cpu);
            }
            "PERF_RECORD_SWITCH" => self.has_switch_records = true,
            "PERF_RECORD_SWITCH_CPU_WIDE" => self.is_system_wide = true,
            "PERF_RECORD_COMM" | "PERF_RECORD_EXIT" => self.has_task_records = true,
            _ => {}
        }
        Some(())
    }

    fn has_handovers(&self) -> bool {
        self.switches > 2 * self.arrivals.len() && self.breaks * SWITCHES_PER_BREAK <= self.switches
    }

    pub fn coverage(&self) -> Coverage {
        if self.has_switch_records {
            Coverage::SwitchRecords
        } else if self.is_system_wide {
            Coverage::System
        } else if self.has_handovers() {
            Coverage::Handovers
        } else {
            Coverage::Departures
        }
    }
}
