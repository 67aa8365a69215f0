//! Converts timestamps to the trace's clock, using snapshots that read several clocks at one
//! moment.
//!
//! Say that the trace's clock is BOOTTIME. One snapshot reads BOOTTIME 1000 and MONOTONIC 900, and
//! another reads MONOTONIC 950 and REALTIME 5000. The first gives MONOTONIC an offset of 100. The
//! second was therefore taken at 1050, which gives REALTIME an offset of -3950.

use rustc_hash::FxHashMap;

use super::schema::snapshot;
use crate::build::Builder;
use crate::protobuf::Message;
use crate::sorting::Sorting;

/// These ids mean something only within one sequence of packets.
const SEQUENCE_CLOCKS: std::ops::Range<u64> = 64..128;
/// The longest chain of snapshots that may link a clock to the trace's.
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
    /// The snapshots that read at least two global clocks.
    snapshots: Vec<Vec<Reading>>,
    /// For each clock, its readings in order, each with the offset to the trace's clock from then
    /// on.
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
        if global.len() > 1 {
            self.snapshots.push(global);
        }
    }

    /// Works out each clock's offsets, once all the snapshots have been added. Each round links the
    /// clocks that share a snapshot with one that is already linked.
    pub fn settle(&mut self, trace: &mut Builder) {
        for _ in 0..MAX_HOPS {
            let mut found = FxHashMap::<u64, Vec<(i64, i64)>>::default();
            for snapshot in &self.snapshots {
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
        if self.snapshots.is_empty() {
            Some(ns)
        } else {
            self.linked(clock, ns)
        }
    }

    fn trace_clock(&self) -> u64 {
        self.primary.unwrap_or(snapshot::BOOTTIME)
    }

    /// Converts a time to the trace's clock, if a chain of snapshots links the two.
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

/// A clock that exists only within one sequence.
struct SequenceClock {
    latest: Reading,
    /// The global clock that it follows.
    base: u64,
    /// What to add to its time to get the time on `base`.
    offset_ns: i64,
}

#[derive(Default)]
pub struct SequenceClocks(Vec<SequenceClock>);

impl SequenceClocks {
    pub fn add_snapshot(&mut self, snapshot: &Message<'_>, global: &Clocks) {
        let (own, others): (Vec<_>, Vec<_>) =
            readings(snapshot).partition(|reading| SEQUENCE_CLOCKS.contains(&reading.clock));
        let known = others
            .iter()
            .filter(|other| global.convert(other.clock, other.ns).is_some());
        // Prefer the trace's own clock as the base, since false sorts before true.
        let Some(base) = known.min_by_key(|other| other.clock != global.trace_clock()) else {
            return;
        };
        for reading in own {
            let offset_ns = base.ns.saturating_sub(reading.ns);
            self.0.retain(|known| known.latest.clock != reading.clock);
            self.0.push(SequenceClock {
                latest: reading,
                base: base.clock,
                offset_ns,
            });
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
            let unit_ns = global.units_ns.get(&clock).copied().unwrap_or(1);
            return global.convert(clock, timestamp.checked_mul(unit_ns)?);
        }
        let own = self.0.iter_mut().find(|own| own.latest.clock == clock)?;
        let reading = &mut own.latest;
        let since_ns = if reading.is_incremental {
            reading.ns
        } else {
            0
        };
        reading.ns = since_ns.checked_add(timestamp.checked_mul(reading.unit_ns)?)?;
        global.convert(own.base, reading.ns.checked_add(own.offset_ns)?)
    }
}
