//! Counters on one task, and the arithmetic of their readings.

use std::collections::HashMap;

use nix::sys::resource::{Resource, setrlimit};
use perf_event::{Builder, Counter};
use serde::{Deserialize, Serialize};

use crate::events::{Event, Unavailable};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub raw: u64,
    pub enabled_ns: u64,
    /// Less than `enabled_ns` if the event had to share the CPU's counters.
    pub running_ns: u64,
}

impl Reading {
    /// The count, scaled up to the whole time. None if the event never had its turn.
    pub fn value(self) -> Option<u64> {
        if !self.is_scaled() {
            return Some(self.raw);
        }
        let scaled = (u128::from(self.raw) * u128::from(self.enabled_ns))
            .checked_div(self.running_ns.into())?;
        scaled.try_into().ok()
    }

    pub fn is_scaled(self) -> bool {
        self.running_ns < self.enabled_ns
    }

    /// Of another task, or another stretch of time.
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    /// Each core type's counter is enabled all the time, and runs while the task is on such a core.
    fn with_core_type(self, other: Self) -> Self {
        Self {
            enabled_ns: self.enabled_ns.max(other.enabled_ns),
            ..self.plus(other)
        }
    }

    fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            raw: with(self.raw, other.raw),
            enabled_ns: with(self.enabled_ns, other.enabled_ns),
            running_ns: with(self.running_ns, other.running_ns),
        }
    }
}

pub type Outcome = Result<Reading, Unavailable>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// From its next exec, with the threads and children that it starts.
    Command,
    /// From now, with the threads and children that it starts.
    Running,
    /// From now, alone.
    Thread,
}

/// For each event of the groups in order, a counter per core type.
pub struct Counters(Vec<Result<Vec<Counter>, Unavailable>>);

impl Counters {
    pub fn open(groups: &[Vec<Event>], tid: i32, scope: Scope) -> Self {
        Self(
            groups
                .iter()
                .flat_map(|group| open_group(group, tid, scope))
                .collect(),
        )
    }

    pub fn read(&mut self) -> Vec<Outcome> {
        let read = |counters: &mut Vec<Counter>| {
            counters
                .iter_mut()
                .try_fold(Reading::default(), |sum, counter| {
                    let read = counter
                        .read_count_and_time()
                        .map_err(|error| Unavailable::Other(error.to_string()))?;
                    let raw = read.count;
                    let enabled_ns = read.time_enabled;
                    let running_ns = read.time_running;
                    Ok(sum.with_core_type(Reading {
                        raw,
                        enabled_ns,
                        running_ns,
                    }))
                })
        };
        self.0
            .iter_mut()
            .map(|counters| read(counters.as_mut().map_err(|reason| reason.clone())?))
            .collect()
    }
}

/// Every thread needs a descriptor for each event. The old limit is back, for the next command, once this is dropped.
pub struct ManyDescriptors(Option<(libc::rlim_t, libc::rlim_t)>);

impl ManyDescriptors {
    pub fn allow() -> Self {
        // Should this fail, the counters that do not fit say so.
        Self(crate::files::allow_many_open_files())
    }
}

impl Drop for ManyDescriptors {
    fn drop(&mut self) {
        let _ = self
            .0
            .map(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft, hard));
    }
}

fn open_group(group: &[Event], tid: i32, scope: Scope) -> Vec<Result<Vec<Counter>, Unavailable>> {
    let mut opened: Vec<Result<Vec<Counter>, Unavailable>> = Vec::new();
    // A group cannot span core types, so each has its own leader: the index of an event in `opened`.
    let mut leaders = HashMap::<usize, usize>::new();
    for event in group {
        let counters = event.builders().and_then(|builders| {
            let leader = leaders.get(&builders.len()).copied();
            let open = |(core_type, mut builder): (usize, Builder)| {
                builder.observe_pid(tid).inherit(scope != Scope::Thread);
                let counter = match leader.and_then(|leader| opened[leader].as_mut().ok()) {
                    Some(leader) => builder
                        .enabled(true)
                        .build_with_group(&mut leader[core_type]),
                    None => builder.enable_on_exec(scope == Scope::Command).build(),
                };
                counter.map_err(|error| event.explain(&error))
            };
            builders
                .into_iter()
                .enumerate()
                .map(open)
                .collect::<Result<Vec<_>, _>>()
        });
        if let Ok(counters) = &counters {
            leaders.entry(counters.len()).or_insert(opened.len());
        }
        opened.push(counters);
    }
    for leader in leaders.into_values().filter(|_| scope != Scope::Command) {
        if let Err(error) = opened[leader]
            .iter_mut()
            .flatten()
            .try_for_each(Counter::enable)
        {
            opened[leader] = Err(Unavailable::Other(error.to_string()));
        }
    }
    opened
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(raw: u64, enabled_ns: u64, running_ns: u64) -> Reading {
        Reading {
            raw,
            enabled_ns,
            running_ns,
        }
    }

    #[test]
    fn a_count_is_scaled_by_the_time_that_it_missed() {
        assert_eq!(reading(300, 1000, 250).value(), Some(1200));
        assert_eq!(reading(1 << 60, 1 << 41, 1 << 40).value(), Some(1 << 61));
        assert_eq!(reading(0, 1000, 0).value(), None);
    }

    #[test]
    fn a_call_is_scaled_by_its_own_times_and_not_those_before_it() {
        assert_eq!(
            reading(1050, 1200, 1100)
                .since(reading(1000, 1000, 1000))
                .value(),
            Some(100)
        );
    }

    #[test]
    fn core_types_add_up_and_are_scaled_only_for_time_that_neither_counted() {
        assert_eq!(
            reading(700, 1000, 600)
                .with_core_type(reading(100, 1000, 400))
                .value(),
            Some(800)
        );
        assert_eq!(
            reading(700, 1000, 500)
                .with_core_type(reading(0, 1000, 0))
                .value(),
            Some(1400)
        );
    }
}
