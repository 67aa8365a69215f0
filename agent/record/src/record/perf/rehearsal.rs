//! Before the start, puts the command's events on the recorder itself, so that it can measure what they cost.

use std::os::fd::{AsRawFd, OwnedFd};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use perf_event_open_sys::bindings as sys;
use perf_event_open_sys::ioctls;

use super::events::{self, Source};
use super::wire::Wire;
use super::{Perf, tracepoints};

/// A smaller ring could overflow, and the recording would then report a loss that was none of its own.
const MIN_RING_BYTES: usize = 128 << 10;

/// The calling thread is recorded on one CPU until this is dropped. Nothing of that reaches the journal.
pub struct Rehearsal<'a> {
    perf: &'a mut Perf,
    ring: usize,
    events: Vec<OwnedFd>,
    /// The thread's id on the host, once the BPF probes follow it.
    followed: Option<u32>,
}

impl Perf {
    /// The calling thread must stay on `cpu`.
    pub fn rehearse(&mut self, cpu: u32) -> Result<Rehearsal<'_>> {
        let rings = &self.events.rings;
        let ring = rings.iter().position(|ring| ring.cpu == cpu);
        let ring = ring.context("the CPU has no ring")?;
        ensure!(
            rings[ring].data_bytes >= MIN_RING_BYTES,
            "the rings are too small"
        );
        let ring_fd = rings[ring].owner.as_raw_fd();

        // These cost time at each context switch, and ptrace makes two of those for each call.
        let mut wanted: Vec<_> = self
            .events
            .attributes_of(&[Source::Tasks, Source::CpuStack])
            .collect();
        if let Some(known) = &self.decoder.tracepoints {
            wanted.extend([known.enter.id, known.exit.id].map(tracepoints::attributes));
        }
        let mut rehearsal = Rehearsal {
            perf: self,
            ring,
            events: Vec::new(),
            followed: None,
        };
        for mut attributes in wanted {
            attributes.set_disabled(0);
            let event = events::open(attributes, Some(0), Some(cpu), -1)?;
            // SAFETY: both descriptors are open.
            Errno::result(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), ring_fd) })?;
            rehearsal.events.push(event);
        }
        rehearsal.add_probes();
        Ok(rehearsal)
    }
}

impl Rehearsal<'_> {
    fn add_probes(&mut self) {
        let host_id = self.own_host_id();
        let Some(probes) = &self.perf.decoder.probes else {
            return;
        };
        if let Some(host_id) = host_id {
            probes.follow(host_id);
            self.followed = Some(host_id);
        }
        if let Some(&output) = self.perf.probe_outputs.get(self.ring) {
            // SAFETY: the descriptor is open.
            unsafe { ioctls::ENABLE(output, 0) };
        }
    }

    /// In a pid namespace, only the record of a tracepoint tells it. The calls that opened the events have left some.
    fn own_host_id(&mut self) -> Option<u32> {
        let fields = &self.perf.decoder.tracepoints.as_ref()?.fields;
        let mut id = 0;
        // SAFETY: the descriptor is open, and `id` outlives the call.
        unsafe { ioctls::ID(self.events.last()?.as_raw_fd(), &mut id) };
        let ring = &mut self.perf.events.rings[self.ring];
        ring.synchronise();
        while let Some(record) = ring.first() {
            if let Some(mut wire) = Wire::parse(record)
                && wire.kind == sys::PERF_RECORD_SAMPLE
                && wire.event_id == id
            {
                return Some(fields.running_pid.int(wire.body.raw()?)? as u32);
            }
            ring.pass_first();
        }
        None
    }

    pub fn discard_records(&mut self) {
        self.perf.events.rings[self.ring].pass_all();
    }
}

impl Drop for Rehearsal<'_> {
    fn drop(&mut self) {
        if let Some(&output) = self.perf.probe_outputs.get(self.ring) {
            // SAFETY: the descriptor is open.
            unsafe { ioctls::DISABLE(output, 0) };
        }
        if let Some((probes, host_id)) = self.perf.decoder.probes.as_ref().zip(self.followed) {
            probes.stop_following(host_id);
        }
        self.events.clear();
        self.discard_records();
    }
}
