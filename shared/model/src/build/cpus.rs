//! Keeps track of who is on each CPU, and writes the rows of the CPUs' tracks.

use super::Builder;
use crate::model::{Actor, Args, CpuRow, Flags, Owner, TrackId, TrackKind};
use crate::{Position, WarningKind};

const MAX_CPUS: u32 = 1 << 16;

#[derive(Default, Clone, Copy)]
pub(super) struct Cpu {
    track: Option<TrackId>,
    pub occupant: Actor,
    since_ns: i64,
    pub was_seen: bool,
}

impl Builder {
    /// Who is known to be on a CPU, for events that name no task.
    #[inline]
    #[doc(hidden)]
    pub fn occupant(&self, cpu: u32) -> Actor {
        self.scheduler
            .cpus
            .get(cpu as usize)
            .map_or(Actor::Unknown, |cpu| cpu.occupant)
    }

    /// Closes a CPU's open stretch, with `closing` flags, and opens the next.
    #[inline]
    pub(super) fn hand_over(&mut self, ts_ns: i64, cpu: u32, next: Actor, closing: Flags) {
        if cpu >= MAX_CPUS {
            self.warn(
                WarningKind::Limit,
                Position::Whole,
                "a CPU number above the limit of 65535 has no track",
            );
            return;
        }
        let cpus = &mut self.scheduler.cpus;
        if cpus.len() <= cpu as usize {
            cpus.resize(cpu as usize + 1, Cpu::default());
        }
        let Cpu {
            mut track,
            occupant,
            since_ns,
            was_seen,
        } = cpus[cpu as usize];
        let ts_ns = if was_seen { ts_ns.max(since_ns) } else { ts_ns };
        if occupant != Actor::Unknown {
            let track =
                *track.get_or_insert_with(|| self.track(Owner::Cpu(cpu), TrackKind::Cpu, ""));
            let dur_ns = ts_ns.saturating_sub(since_ns);
            let row = CpuRow::pack(since_ns, dur_ns, occupant, closing);
            self.push(track, row, Args::NONE);
        }
        self.scheduler.cpus[cpu as usize] = Cpu {
            track,
            occupant: next,
            since_ns: ts_ns,
            was_seen: true,
        };
    }
}
