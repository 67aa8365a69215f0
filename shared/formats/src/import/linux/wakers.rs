//! Decides who caused a wakeup.
//!
//! An event in an interrupt bears the id of whichever task was interrupted, and that task is not the waker. The exception
//! is a packet that one task sends to another on the same machine: it is received in a soft interrupt, but is the
//! sender's doing. The first of these rules for which the trace has the events decides whether that is the case:
//!
//! 1. [`Packets`] follows the packet itself. This is exact, and the others are inferences.
//! 2. The soft interrupt is `NET_RX`, and a task raised it, not an interrupt.
//! 3. It is `NET_RX`, and no hard interrupt came just before it. So the running task started it.
//! 4. The running task is in a call that works only on sockets, and the woken task is in one that can wait for a socket.
//! 5. Two tasks take turns: each is woken while the other is running, as with requests and answers.

use super::interrupts::Kind;
use super::packets::{Context, NET_RX, Packet, Packets};
use super::{Kernel, Moment};
use crate::build::{Builder, WakePhase};
use crate::model::system_calls::{CallClass, Syscall};
use crate::model::{Actor, TaskId};

/// A soft interrupt that starts this soon after a hard one has ended is taken to be its second half.
const SECOND_HALF_NS: i64 = 100_000;
/// In a trace that lacks the ends of soft interrupts, a packet is taken to be received within this time.
const RECEIVING_NS: i64 = 1_000_000;
/// How many wakeups in a row two tasks must have traded for rule 5: a request, its answer, and the next request.
const TURNS_NEEDED: u32 = 3;
/// `net_dev_xmit` counts this header in a packet's length, and `netif_receive_skb` does not.
const ETHERNET_HEADER_BYTES: i64 = 14;

const SOCKET_CALLS: [&str; 6] = [
    "send", "sendto", "sendmsg", "sendmmsg", "connect", "shutdown",
];

#[derive(Default)]
pub(super) struct Wakers {
    packets: Packets<Actor>,
    /// Which kinds of event the trace has had so far.
    has_queued_packets: bool,
    has_received_packets: bool,
    has_handlers: bool,
    has_soft_interrupts: bool,
    has_waking: bool,
    /// How many wakeups in soft interrupts got their waker by inference, and for how many the trace cannot tell.
    inferred: u64,
    undecided: u64,
}

/// What a CPU's recent events say about its soft interrupts.
#[derive(Default)]
pub(super) struct CpuClues {
    /// The vector of the soft interrupt that began last.
    vector: i64,
    /// Who has raised `NET_RX` since it last began, and who had raised the one that began last.
    next_raiser: Option<Actor>,
    raiser: Option<Actor>,
    /// When a hard interrupt, or a soft one that was its second half, last ended.
    interrupt_end_ns: Option<i64>,
    is_second_half: bool,
    /// When the last packet was taken up, and on which task.
    last_packet: Option<(i64, Actor)>,
}

#[derive(Default)]
pub(super) struct TaskClues {
    /// True if it last left its CPU for an uninterruptible wait. A wait for a packet is interruptible.
    pub is_blocked: bool,
    /// The task that was running when a soft interrupt last woke this one, and how many turns the two had taken by then.
    turns: Option<(TaskId, u32)>,
    /// True once a soft interrupt on an idle CPU has woken it, which shows that devices or timers wake it.
    is_woken_from_outside: bool,
}

enum Verdict {
    Sent(Actor),
    Inferred(Actor),
    Interrupt,
    Undecided,
}

impl Kernel {
    /// Who woke `woken`. `flagged` is the context that the event's flags give, if it has any.
    #[inline]
    pub(super) fn waker(
        &mut self,
        at: Moment,
        flagged: Option<Context>,
        woken: TaskId,
        phase: WakePhase,
        trace: &mut Builder,
    ) -> Actor {
        self.wakers.has_waking |= phase == WakePhase::Begun;
        // The builder takes the waker from the first of a wakeup's two events.
        let is_first_event = phase == WakePhase::Begun || !self.wakers.has_waking;
        match self.context(at, flagged) {
            Context::Task if at.actor != Actor::Idle => at.actor,
            Context::SoftInterrupt if is_first_event => match self.judge(at, woken, trace) {
                Verdict::Sent(sender) if sender != Actor::Task(woken) => sender,
                Verdict::Inferred(sender) if sender != Actor::Task(woken) => {
                    self.wakers.inferred += 1;
                    sender
                }
                Verdict::Undecided => {
                    self.wakers.undecided += 1;
                    Actor::Interrupt
                }
                _ => Actor::Interrupt,
            },
            _ => Actor::Interrupt,
        }
    }

    #[inline]
    fn context(&mut self, at: Moment, flagged: Option<Context>) -> Context {
        let open = self
            .cpu(at.event.cpu)
            .and_then(|cpu| cpu.interrupts.innermost());
        match (flagged, open) {
            (Some(Context::HardInterrupt), _) | (_, Some(Kind::Handler | Kind::Vector)) => {
                Context::HardInterrupt
            }
            (Some(Context::SoftInterrupt), _) | (_, Some(Kind::Soft)) => Context::SoftInterrupt,
            _ => Context::Task,
        }
    }

    /// The vector of the soft interrupt that the event's CPU is in, if the trace has its entry.
    fn open_vector(&mut self, at: Moment) -> Option<i64> {
        let cpu = self.cpu(at.event.cpu)?;
        (cpu.interrupts.innermost() == Some(Kind::Soft)).then_some(cpu.clues.vector)
    }

    /// Applies the rules to a wakeup in a soft interrupt.
    fn judge(&mut self, at: Moment, woken: TaskId, trace: &mut Builder) -> Verdict {
        let vector = self.open_vector(at);
        let awaited = call_of(woken, trace).map(can_await_packet);
        let is_blocked = self.task(woken).clues.is_blocked;
        let may_be_packet = match vector {
            Some(vector) => vector == NET_RX,
            None => !self.wakers.has_soft_interrupts && !is_blocked,
        };
        if !may_be_packet || awaited == Some(false) {
            return Verdict::Interrupt;
        }
        if let Some(sender) = self.packet_sender(at) {
            return Verdict::Sent(sender);
        }
        if self.wakers.has_queued_packets && self.wakers.has_received_packets {
            return Verdict::Interrupt;
        }
        let has_handlers = self.wakers.has_handlers;
        let Some(cpu) = self.cpu(at.event.cpu) else {
            return Verdict::Undecided;
        };
        if vector.is_some() {
            match cpu.clues.raiser {
                Some(Actor::Task(raiser)) => return Verdict::Inferred(Actor::Task(raiser)),
                Some(Actor::Interrupt) => return Verdict::Interrupt,
                _ if cpu.clues.is_second_half => return Verdict::Interrupt,
                _ => {}
            }
        }
        let Some(running) = at.actor.task() else {
            self.task(woken).clues.is_woken_from_outside |= at.actor == Actor::Idle;
            return Verdict::Interrupt;
        };
        let name = trace.task_mut(running).name.as_deref();
        if name.is_some_and(|name| name.starts_with("ksoftirqd/")) {
            return Verdict::Undecided;
        }
        let call = call_of(running, trace);
        if call.is_some_and(|call| !can_send_packet(call)) {
            return Verdict::Interrupt;
        }
        let was_started_by_task = vector.is_some() && has_handlers;
        let is_in_socket_call = call.is_some_and(|call| SOCKET_CALLS.contains(&call))
            && (vector.is_some() || awaited == Some(true));
        if was_started_by_task || is_in_socket_call || self.take_turn(running, woken) {
            Verdict::Inferred(at.actor)
        } else {
            Verdict::Undecided
        }
    }

    /// Notes that `woken` was woken while `running` ran. True if the two have taken enough turns at that.
    fn take_turn(&mut self, running: TaskId, woken: TaskId) -> bool {
        let of_running = &mut self.task(running).clues;
        // Timers land on a running task too, and the wakeups of other tasks do not break the row.
        let earlier = of_running.turns.take_if(|(partner, _)| *partner == woken);
        let earlier_turns = earlier.map_or(0, |(_, turns)| turns);
        let is_running_local = !of_running.is_woken_from_outside;
        let turns = earlier_turns.saturating_add(1);
        let of_woken = &mut self.task(woken).clues;
        of_woken.turns = Some((running, turns));
        turns >= TURNS_NEEDED && is_running_local && !of_woken.is_woken_from_outside
    }

    /// The task that sent the packet which the event's CPU is receiving.
    fn packet_sender(&mut self, at: Moment) -> Option<Actor> {
        let (received_ns, landed_on) = self.cpu(at.event.cpu)?.clues.last_packet?;
        let is_still_receiving = if self.wakers.has_soft_interrupts {
            self.open_vector(at) == Some(NET_RX)
        } else {
            landed_on == at.actor && at.ts_ns.saturating_sub(received_ns) < RECEIVING_NS
        };
        let sender = self.wakers.packets.sender_on(at.event.cpu?);
        sender.filter(|_| is_still_receiving)
    }

    /// Takes note of an event that tells where a soft interrupt's work comes from. The event stays an instant.
    pub(super) fn note_network_event(&mut self, at: Moment, name: &str) -> Option<()> {
        let cpu = at.event.cpu?;
        let flagged = flagged_context(at);
        let context = self.context(at, flagged);
        if name.ends_with("softirq_raise") {
            return self.note_raise(at, context, flagged.is_some());
        }
        let mut packet = Packet {
            address: address_of_packet(at)?,
            bytes: at.int("len")?,
        };
        if name.ends_with("receive_skb") {
            self.cpu(Some(cpu))?.clues.last_packet = Some((at.ts_ns, at.actor));
            self.wakers.has_received_packets = true;
            self.wakers.packets.receive(at.ts_ns, cpu, packet);
            return Some(());
        }
        // Perfetto records this in place of `netif_rx`. It comes before the packet is received, and for every device.
        if name == "net_dev_xmit" {
            packet.bytes = packet.bytes.saturating_sub(ETHERNET_HEADER_BYTES);
        }
        if self.packet_sender(at).is_none() {
            self.wakers.packets.stop_receiving(cpu);
        }
        let context = match at.actor {
            Actor::Idle | Actor::Unknown if context == Context::Task => Context::HardInterrupt,
            _ => context,
        };
        let fields = at.event.fields;
        let device = fields.text("name").or_else(|| fields.text("dev"));
        let is_local = device.is_some_and(|device| device == "lo" || device.starts_with("veth"));
        if name != "net_dev_xmit" || is_local {
            // A veth device may have any name, so only `netif_rx` is sure to show every local packet.
            self.wakers.has_queued_packets |= name != "net_dev_xmit";
            let packets = &mut self.wakers.packets;
            packets.queue(at.ts_ns, cpu, context, at.actor, packet);
        }
        Some(())
    }

    fn note_raise(&mut self, at: Moment, context: Context, has_flags: bool) -> Option<()> {
        if at.int("vec")? != NET_RX {
            return None;
        }
        let is_in_net_rx = self.open_vector(at) == Some(NET_RX);
        let sees_interrupts = has_flags || self.wakers.has_handlers;
        let clues = &mut self.cpu(at.event.cpu)?.clues;
        let raiser = match (context, at.actor) {
            (Context::Task, Actor::Task(_)) if sees_interrupts => at.actor,
            (Context::Task, Actor::Task(_)) => Actor::Unknown,
            (Context::SoftInterrupt, _) if is_in_net_rx => clues.raiser.unwrap_or(Actor::Unknown),
            _ => Actor::Interrupt,
        };
        // If two have raised it, its packets may be those of either.
        let is_alone = clues.next_raiser.is_none_or(|earlier| earlier == raiser);
        clues.next_raiser = Some(if is_alone { raiser } else { Actor::Interrupt });
        Some(())
    }

    pub(super) fn note_soft_entry(&mut self, at: Moment, vector: i64) -> Option<()> {
        self.wakers.has_soft_interrupts = true;
        self.wakers.packets.stop_receiving(at.event.cpu?);
        let clues = &mut self.cpu(at.event.cpu)?.clues;
        clues.vector = vector;
        clues.is_second_half = clues
            .interrupt_end_ns
            .is_some_and(|end_ns| at.ts_ns.saturating_sub(end_ns) < SECOND_HALF_NS);
        if vector == NET_RX {
            clues.raiser = clues.next_raiser.take();
        }
        Some(())
    }

    pub(super) fn note_interrupt_exit(&mut self, at: Moment, kind: Kind) -> Option<()> {
        self.wakers.has_handlers |= kind == Kind::Handler;
        let clues = &mut self.cpu(at.event.cpu)?.clues;
        // A hard interrupt runs the pending soft ones in the order of their vectors, so an earlier one may delay `NET_RX`.
        let may_precede = kind != Kind::Soft || (clues.is_second_half && clues.vector < NET_RX);
        clues.interrupt_end_ns = may_precede.then_some(at.ts_ns);
        Some(())
    }
}

impl Wakers {
    pub fn finish(&self, trace: &mut Builder) {
        let mut doubts = Vec::new();
        if self.inferred > 0 {
            doubts.push(format!(
                "For {} of the wakeups in soft interrupts, it is inferred that a task caused them by sending a packet.",
                self.inferred
            ));
        }
        if self.undecided > 0 {
            doubts.push(format!(
                "For {} of the wakeups in soft interrupts, the trace does not show whether a task caused them by sending a \
                 packet. They are credited to the interrupt.",
                self.undecided
            ));
        }
        if !doubts.is_empty() {
            doubts.push(
                "To be sure, also record net:netif_rx, net:netif_receive_skb, irq:softirq_entry and irq:softirq_exit."
                    .to_owned(),
            );
            trace.source().notes.push(doubts.join(" "));
        }
    }
}

/// The context that an event's flags give, if it has any.
#[inline]
pub(super) fn flagged_context(at: Moment) -> Option<Context> {
    let Some(letters) = at.event.context.text("flags") else {
        return at.int("common_flags").map(Context::of_flags);
    };
    // These letters mark a hard interrupt, an NMI or a soft interrupt. PREEMPT_RT moves them by one column, but no
    // other column uses them, so all columns are searched.
    Some(if letters.contains(['h', 'H', 'z', 'Z']) {
        Context::HardInterrupt
    } else if letters.contains('s') {
        Context::SoftInterrupt
    } else {
        Context::Task
    })
}

/// Text traces print a packet's address in hexadecimal, with or without `0x`.
fn address_of_packet(at: Moment) -> Option<i64> {
    let value = at.event.fields.get("skbaddr")?;
    match value.as_str() {
        Some(text) => {
            let address = u64::from_str_radix(text.trim_start_matches("0x"), 16);
            address.ok().map(|address| address as i64)
        }
        None => value.as_i64(),
    }
}

/// The name of the call that a task is in, if the trace shows it and can name it.
fn call_of(task: TaskId, trace: &mut Builder) -> Option<&str> {
    let name = trace.open_syscall(task)?;
    Some(trace.text(name)).filter(|name| !name.starts_with("syscall_"))
}

fn can_await_packet(call: &str) -> bool {
    let class = Syscall::named(call).class;
    matches!(
        class,
        CallClass::Transfer | CallClass::Message | CallClass::Poll
    ) || matches!(call, "io_uring_enter" | "socketcall" | "restart_syscall")
}

/// Reading can send an acknowledgement, and whatever closes a descriptor can end a connection.
fn can_send_packet(call: &str) -> bool {
    const OTHERS: &str = "close close_range dup2 dup3 execve exit exit_group shutdown setsockopt io_uring_enter socketcall";
    let class = Syscall::named(call).class;
    matches!(class, CallClass::Transfer | CallClass::Message)
        || OTHERS.split(' ').any(|other| other == call)
}
