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

    /// Adds the reading of another task, or of another stretch of time.
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    /// Adds the reading of another core type of a hybrid CPU. Each type's counter is enabled all the time,
    /// but runs only while the task is on such a core, so the enabled times do not add up.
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

/// What a counter covers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// A task from its next exec, with the threads and children that it starts.
    Command,
    /// A task from now on, with the threads and children that it starts. The events of a group begin one after another.
    Running,
    /// One thread from now on.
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
        let mut outcomes = Vec::with_capacity(self.0.len());
        for counters in &mut self.0 {
            outcomes.push(match counters {
                Ok(counters) => read_core_types(counters),
                Err(reason) => Err(reason.clone()),
            });
        }
        outcomes
    }
}

/// Reads one event's counters, one for each core type, as a single reading.
fn read_core_types(counters: &mut [Counter]) -> Outcome {
    let mut sum = Reading::default();
    for counter in counters {
        let read = counter
            .read_count_and_time()
            .map_err(|error| Unavailable::Other(error.to_string()))?;
        sum = sum.with_core_type(Reading {
            raw: read.count,
            enabled_ns: read.time_enabled,
            running_ns: read.time_running,
        });
    }
    Ok(sum)
}

/// Raises the limit on open files, since every thread needs a descriptor for each event. Dropping this
/// restores the old limit, so that the next command does not inherit the raised one.
pub struct ManyDescriptors(Option<(libc::rlim_t, libc::rlim_t)>);

impl ManyDescriptors {
    pub fn allow() -> Self {
        // Should this fail, the counters that do not fit say so.
        Self(crate::files::allow_many_open_files())
    }
}

impl Drop for ManyDescriptors {
    fn drop(&mut self) {
        if let Some((soft, hard)) = self.0 {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
        }
    }
}

fn open_group(group: &[Event], tid: i32, scope: Scope) -> Vec<Result<Vec<Counter>, Unavailable>> {
    let mut opened: Vec<Result<Vec<Counter>, Unavailable>> = Vec::new();
    // A group cannot span core types, so events with different numbers of counters get different leaders.
    // This maps a number of counters to the index of its leader in `opened`.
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
                    None if scope == Scope::Command => builder.enable_on_exec(true).build(),
                    // A thread that starts just as its creator's counter is switched on can inherit it switched off.
                    None => builder.enabled(scope == Scope::Running).build(),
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
    if scope != Scope::Thread {
        return opened;
    }
    for leader in leaders.into_values() {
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
