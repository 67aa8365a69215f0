//! Counting events: for a whole command or process, or inside regions of its code.

pub mod counters;
pub mod regions;
mod run;
mod tables;

pub use run::{Run, Target, run};
pub use tables::{calls_table, summary_table};

use crate::events::{Event, EventArgs, Unavailable};
use regions::Region;

const DEFAULT_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults,\
    cpu-cycles,instructions,branch-instructions,branch-misses,cache-references,cache-misses";

/// What to count.
pub struct Plan {
    /// An event that cannot be counted keeps its place here, with the reason.
    pub groups: Vec<Vec<Event>>,
    pub regions: Vec<Region>,
    /// Default events that were left out, because this machine or user cannot count them.
    pub left_out: Vec<(String, Unavailable)>,
}

impl Plan {
    pub fn new(args: &EventArgs, regions: &[Region]) -> tracewell::Result<Self> {
        let is_default = args.events.is_empty() && args.groups.is_empty();
        let defaults = EventArgs {
            events: vec![DEFAULT_EVENTS.to_owned()],
            groups: Vec::new(),
        };
        let mut plan = Self {
            groups: Vec::new(),
            regions: regions.to_vec(),
            left_out: Vec::new(),
        };
        for group in if is_default { &defaults } else { args }.resolve()? {
            let mut kept = Vec::new();
            for event in group {
                // In kernel mode, handling the breakpoints would count for more than a small function does.
                let event = if regions.is_empty() {
                    event
                } else {
                    event.in_user_mode_by_default()
                };
                match event.probe() {
                    Ok(event) => kept.push(event),
                    // The clock is kept even so, since its row shows the number of calls and the reason.
                    Err(reason) if is_default && !event.is_clock() => {
                        plan.left_out.push((event.name, reason));
                    }
                    Err(reason) => kept.push(event.refused(reason)),
                }
            }
            plan.groups.push(kept);
        }
        Ok(plan)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.groups.iter().flatten()
    }
}
