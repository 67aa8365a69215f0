//! Finds the task behind a wakeup that came through the loopback device or a veth pair. [`Packets`] explains how.

use std::io;
use std::path::Path;

use anyhow::Result;
use tracewell::import::linux::packets::{Context, NET_RX, Packet, Packets};
use tracewell::import::tracepoint::{Field, Tracepoint};

use super::events::{Events, Source};
use super::tracepoints::{self, Fields};

/// A network card's packets mostly arrive on an idle CPU, where no task can have sent them.
const NOT_IDLE: &str = "common_pid != 0";

/// The moments in a packet's life that are watched.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Queued,
    Received,
    AllReceived,
}

struct PacketEvent {
    id: u32,
    address: Field,
    bytes: Field,
}

impl PacketEvent {
    fn load(tracefs: &Path, name: &str) -> Result<Self> {
        let event = tracepoints::load(tracefs, "net", name)?;
        Ok(Self {
            id: event.id,
            address: tracepoints::field(&event, "skbaddr")?,
            bytes: tracepoints::field(&event, "len")?,
        })
    }

    fn packet(&self, raw: &[u8]) -> Option<Packet> {
        Some(Packet {
            address: self.address.int(raw)?,
            bytes: self.bytes.int(raw)?,
        })
    }
}

pub struct Senders {
    queued: PacketEvent,
    received: PacketEvent,
    softirq_exit: Tracepoint,
    /// A sender is a thread's id on the host.
    pub packets: Packets<u32>,
}

impl Senders {
    pub fn load(tracefs: &Path) -> Result<Self> {
        Ok(Self {
            queued: PacketEvent::load(tracefs, "netif_rx")?,
            received: PacketEvent::load(tracefs, "netif_receive_skb")?,
            softirq_exit: tracepoints::load(tracefs, "irq", "softirq_exit")?,
            packets: Packets::default(),
        })
    }

    /// Opens the tracepoints for every task, since `ksoftirqd` may receive a packet, and an exiting task may send one
    /// after its own events have closed.
    pub fn watch(&self, events: &mut Events) -> io::Result<()> {
        let end_of_receiving = format!("vec == {NET_RX} && {NOT_IDLE}");
        for (step, id, filter) in [
            (Step::Queued, self.queued.id, NOT_IDLE),
            (Step::Received, self.received.id, NOT_IDLE),
            (Step::AllReceived, self.softirq_exit.id, &end_of_receiving),
        ] {
            let attributes = tracepoints::attributes(id);
            events.add(Source::Packet(step), attributes, &[None], Some(filter))?;
        }
        Ok(())
    }

    /// `None` if the record is too short. `common` locates the fields that every tracepoint has.
    pub fn report(
        &mut self,
        step: Step,
        ts_ns: i64,
        cpu: u32,
        raw: &[u8],
        common: &Fields,
    ) -> Option<()> {
        match step {
            Step::Queued => {
                let context = Context::of_flags(common.flags.int(raw)?);
                let running = common.running_pid.int(raw)? as u32;
                let packet = self.queued.packet(raw)?;
                self.packets.queue(ts_ns, cpu, context, running, packet);
            }
            Step::Received => {
                let packet = self.received.packet(raw)?;
                self.packets.receive(ts_ns, cpu, packet);
                // A tun device receives in the task that writes to it, and no end of a soft interrupt follows.
                if Context::of_flags(common.flags.int(raw)?) != Context::SoftInterrupt {
                    self.packets.stop_receiving(cpu);
                }
            }
            Step::AllReceived => self.packets.stop_receiving(cpu),
        }
        Some(())
    }
}
