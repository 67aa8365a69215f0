//! Puts timestamps on the trace's clock, by snapshots that read several clocks at one moment.

use rustc_hash::FxHashMap;

use super::schema::snapshot;
use crate::build::Builder;
use crate::protobuf::Message;
use crate::sorting::Sorting;

/// These ids mean something only within one sequence of packets.
const SEQUENCE_CLOCKS: std::ops::Range<u64> = 64..128;
/// How many snapshots may lie between a clock and the trace's.
const MAX_HOPS: usize = 4;

struct Reading {
    clock: u64,
    ns: i64,
    unit_ns: i64,
    is_incremental: bool,
}

fn readings(snapshot: &Message<'_>) -> impl Iterator<Item = Reading> {
    snapshot.messages(snapshot::CLOCKS).filter_map(|clock| {
        let unit_ns = clock.int(snapshot::CLOCK_UNIT_NS).unwrap_or(1).max(1);
        Some(Reading {
            clock: clock.uint(snapshot::CLOCK_ID)?,
            ns: clock.int(snapshot::CLOCK_TIMESTAMP)?.checked_mul(unit_ns)?,
            unit_ns,
            is_incremental: clock.is_set(snapshot::CLOCK_IS_INCREMENTAL),
        })
    })
}

#[derive(Default)]
pub struct Clocks {
    primary: Option<u64>,
    unplaced: Vec<Vec<Reading>>,
    /// By clock, in order: from this reading on, add that to get the trace's time.
    offsets: FxHashMap<u64, Vec<(i64, i64)>>,
    units_ns: FxHashMap<u64, i64>,
}

impl Clocks {
    pub fn add_snapshot(&mut self, snapshot: &Message<'_>) {
        self.primary = self
            .primary
            .or(snapshot.uint(snapshot::PRIMARY).filter(|&clock| clock != 0));
        let global: Vec<_> = readings(snapshot)
            .filter(|reading| !SEQUENCE_CLOCKS.contains(&reading.clock))
            .collect();
        self.units_ns.extend(
            global
                .iter()
                .map(|reading| (reading.clock, reading.unit_ns)),
        );
        self.unplaced.extend((global.len() > 1).then_some(global));
    }

    /// Call it after the last snapshot.
    pub fn settle(&mut self, trace: &mut Builder) {
        for _ in 0..MAX_HOPS {
            let mut found = FxHashMap::<u64, Vec<(i64, i64)>>::default();
            for snapshot in &self.unplaced {
                let Some(now_ns) = snapshot
                    .iter()
                    .find_map(|known| self.linked(known.clock, known.ns))
                else {
                    continue;
                };
                for reading in snapshot
                    .iter()
                    .filter(|reading| self.linked(reading.clock, 0).is_none())
                {
                    found
                        .entry(reading.clock)
                        .or_default()
                        .push((reading.ns, now_ns.saturating_sub(reading.ns)));
                }
            }
            for offsets in found.values_mut() {
                offsets.order();
            }
            self.offsets.extend(found);
        }
        for (clock, name) in snapshot::NAMED {
            if let Some(&(_, offset_ns)) =
                self.offsets.get(&clock).and_then(|offsets| offsets.first())
            {
                trace.link_clock(name, offset_ns.saturating_neg());
            } else if clock == self.trace_clock()
                && (self.primary.is_some() || !self.offsets.is_empty())
            {
                trace.link_clock(name, 0);
            }
        }
    }

    /// In a trace with no snapshots, all clocks are taken to be one.
    #[inline]
    pub fn convert(&self, clock: u64, ns: i64) -> Option<i64> {
        self.linked(clock, ns)
            .or(self.unplaced.is_empty().then_some(ns))
    }

    fn trace_clock(&self) -> u64 {
        self.primary.unwrap_or(snapshot::BOOTTIME)
    }

    #[inline]
    fn linked(&self, clock: u64, ns: i64) -> Option<i64> {
        if clock == self.trace_clock() {
            return Some(ns);
        }
        let offsets = self.offsets.get(&clock)?;
        let latest = offsets
            .partition_point(|&(from_ns, _)| from_ns <= ns)
            .saturating_sub(1);
        ns.checked_add(offsets.get(latest)?.1)
    }
}

/// A sequence's own clocks: each one's latest reading, the global clock that it follows, and the offset to that.
#[derive(Default)]
pub struct SequenceClocks(Vec<(Reading, u64, i64)>);

impl SequenceClocks {
    pub fn add_snapshot(&mut self, snapshot: &Message<'_>, global: &Clocks) {
        let (own, others): (Vec<_>, Vec<_>) =
            readings(snapshot).partition(|reading| SEQUENCE_CLOCKS.contains(&reading.clock));
        let known = others
            .iter()
            .filter(|other| global.convert(other.clock, other.ns).is_some());
        let Some(base) = known.min_by_key(|other| other.clock != global.trace_clock()) else {
            return;
        };
        for reading in own {
            let offset_ns = base.ns.saturating_sub(reading.ns);
            self.0.retain(|(known, ..)| known.clock != reading.clock);
            self.0.push((reading, base.clock, offset_ns));
        }
    }

    #[inline]
    pub fn convert(&mut self, clock: Option<u64>, timestamp: u64, global: &Clocks) -> Option<i64> {
        let timestamp = timestamp as i64;
        let Some(clock) = clock.filter(|&clock| clock != 0) else {
            return global
                .convert(snapshot::BOOTTIME, timestamp)
                .or(Some(timestamp));
        };
        if !SEQUENCE_CLOCKS.contains(&clock) {
            return global.convert(
                clock,
                timestamp.checked_mul(*global.units_ns.get(&clock).unwrap_or(&1))?,
            );
        }
        let (reading, base, offset_ns) = self
            .0
            .iter_mut()
            .find(|(reading, ..)| reading.clock == clock)?;
        let since_ns = if reading.is_incremental {
            reading.ns
        } else {
            0
        };
        reading.ns = since_ns.checked_add(timestamp.checked_mul(reading.unit_ns)?)?;
        global.convert(*base, reading.ns.checked_add(*offset_ns)?)
    }
}
