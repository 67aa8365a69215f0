//! Follows packets from the task that sends them to the wakeups that they cause on the same machine.
//!
//! Linux receives every packet in a soft interrupt, even one that a local task sent over `lo` or a veth pair. Such a
//! packet is queued by `netif_rx`, which still runs in the sender. `netif_receive_skb` then takes it up, with the same
//! address. That is usually at once, but may be later in `ksoftirqd`, or on another CPU.
//!
//! ```text
//! client    netif_rx           skbaddr=A    the client has sent A
//! softirq   netif_receive_skb  skbaddr=A    the CPU now works for the client
//! softirq   netif_rx           skbaddr=B    an answer of the kernel's, such as SYN-ACK: also the client's doing
//! softirq   sched_waking       server       woken by the client
//! softirq   netif_receive_skb  skbaddr=C    no task sent C, so it came from a network card or a timer
//! softirq   softirq_exit
//! ```

use rustc_hash::FxHashMap;

/// The vector of the soft interrupt that receives packets.
pub const NET_RX: i64 = 3;

/// A packet that has been queued for this long was dropped, and another may have its address by now.
const MAX_QUEUED_NS: i64 = 1_000_000_000;
/// The kernel itself queues 1,000 packets for each CPU.
const MAX_QUEUED_PACKETS: usize = 1 << 16;

/// Where the kernel was when an event fired.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Task,
    SoftInterrupt,
    HardInterrupt,
}

impl Context {
    /// From a tracepoint's `common_flags`.
    #[inline]
    pub fn of_flags(flags: i64) -> Self {
        const HARDIRQ: i64 = 0x08;
        const SOFTIRQ: i64 = 0x10;
        const NMI: i64 = 0x40;
        if flags & (HARDIRQ | NMI) != 0 {
            Self::HardInterrupt
        } else if flags & SOFTIRQ != 0 {
            Self::SoftInterrupt
        } else {
            Self::Task
        }
    }
}

/// Addresses are used again and again, so the length helps to tell packets apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Packet {
    pub address: i64,
    pub bytes: i64,
}

/// The packets that tasks have sent. Report events in time order.
pub struct Packets<Sender> {
    /// Who sent each packet that has not been received yet, and when.
    queued: FxHashMap<Packet, (Sender, i64)>,
    /// By CPU, the sender of the packet that is being received there.
    receiving: FxHashMap<u32, Sender>,
}

impl<Sender> Default for Packets<Sender> {
    fn default() -> Self {
        Self {
            queued: FxHashMap::default(),
            receiving: FxHashMap::default(),
        }
    }
}

impl<Sender: Copy> Packets<Sender> {
    /// Reports `netif_rx`. `running` is the task on the CPU.
    pub fn queue(
        &mut self,
        ts_ns: i64,
        cpu: u32,
        context: Context,
        running: Sender,
        packet: Packet,
    ) {
        let sender = match context {
            Context::Task => Some(running),
            Context::SoftInterrupt => self.sender_on(cpu),
            Context::HardInterrupt => None,
        };
        if self.queued.len() >= MAX_QUEUED_PACKETS {
            self.queued.clear();
        }
        match sender {
            Some(sender) => self.queued.insert(packet, (sender, ts_ns)),
            None => self.queued.remove(&packet),
        };
    }

    /// Reports `netif_receive_skb`.
    pub fn receive(&mut self, ts_ns: i64, cpu: u32, packet: Packet) {
        match self.queued.remove(&packet) {
            Some((sender, sent_ns)) if ts_ns.saturating_sub(sent_ns) < MAX_QUEUED_NS => {
                self.receiving.insert(cpu, sender);
            }
            _ => self.stop_receiving(cpu),
        }
    }

    /// Reports that a CPU has left the soft interrupt, or that its events were lost.
    pub fn stop_receiving(&mut self, cpu: u32) {
        self.receiving.remove(&cpu);
    }

    /// The task that sent the packet which this CPU is receiving.
    pub fn sender_on(&self, cpu: u32) -> Option<Sender> {
        self.receiving.get(&cpu).copied()
    }
}
