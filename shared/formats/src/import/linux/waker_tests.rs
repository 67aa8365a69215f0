//! A wakeup in a soft interrupt belongs to a task only if that task sent the packet.
//!
//! In every trace, task 7 runs on CPU 0 and task 9 is woken.

use crate::model::{Actor, Owner, Trace, TrackKind};
use crate::time::Span;
use tracewell_testing::import_bytes;

const WAKING: &str = "sched_waking: comm=b pid=9 prio=120 target_cpu=001";
const SENDTO: &str = "7 0 .... sys_sendto(fd: 3, buff: 1000, len: 1)";
const WRITE: &str = "7 0 .... sys_write(fd: 3, buf: 1000, count: 1)";
const RECVFROM: &str = "9 1 .... sys_recvfrom(fd: 4, ubuf: 1000, size: 1)";
const QUEUE: &str = "netif_rx: dev=lo skbaddr=00000000aaaa0001 len=53";
const RECEIVE: &str = "netif_receive_skb: dev=lo skbaddr=00000000aaaa0001 len=53";
const DISK_INTERRUPT: &str = "0 2 d.h. irq_handler_entry: irq=30 name=disk
                              0 2 d.h. irq_handler_exit: irq=30 ret=handled";

/// Each line is `TID CPU FLAGS EVENT`, and comes a microsecond after the one before. Task 3 is `ksoftirqd`.
fn trace_of(lines: &str) -> Trace {
    let mut text = String::new();
    for (us, line) in lines.lines().enumerate() {
        let [tid, cpu, flags, event] = line.trim().splitn(4, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let name = if tid == "3" { "ksoftirqd/0" } else { "task" };
        text += &format!("{name}-{tid} [{cpu}] {flags} 1.{us:06}: {event}\n");
        // The second half of a wakeup lets the next one begin.
        if let Some(fields) = event.strip_prefix("sched_waking") {
            text += &format!("<idle>-0 [5] d.h. 1.{us:06}: sched_wakeup{fields}\n");
        }
    }
    import_bytes(text)
}

/// The thread id of each waker of task 9, or `None` for an interrupt.
fn wakers_in(trace: &Trace) -> Vec<Option<i64>> {
    let catalog = trace.catalog();
    let mut tracks = catalog.tracks_of_kind(TrackKind::Wakeups);
    let (id, track) = tracks
        .find(|(_, track)| catalog.tid_of(track.owner) == Some(9))
        .unwrap();
    let mut rows = trace.rows(track.lane_ids(id).next().unwrap(), Span::ALL);
    let mut wakers = Vec::new();
    while let Some(row) = rows.next_row().unwrap() {
        wakers.push(match row.as_wakeup().waker() {
            Actor::Interrupt => None,
            waker => catalog.tid_of(Owner::Task(waker.task().unwrap())),
        });
    }
    wakers
}

fn wakers(lines: &str) -> Vec<Option<i64>> {
    wakers_in(&trace_of(lines))
}

fn notes(trace: &Trace) -> String {
    trace.catalog().sources[0].notes.join("\n")
}

#[test]
fn a_packet_is_followed_into_ksoftirqd_and_ends_where_the_next_begins() {
    let trace = trace_of(&format!(
        "7 0 b... {QUEUE}
         3 0 ..s. softirq_entry: vec=3 [action=NET_RX]
         3 0 ..s. {RECEIVE}
         3 0 d.s. {WAKING}
         3 0 d.H. {WAKING}
         3 0 ..s. netif_receive_skb: dev=eth0 skbaddr=00000000bbbb0002 len=53
         3 0 d.s. {WAKING}"
    ));
    assert_eq!(wakers_in(&trace), [Some(7), None, None]);
    assert!(!notes(&trace).contains("soft interrupts"));
}

#[test]
fn a_packet_keeps_its_sender_across_a_bridge_and_to_another_cpu() {
    let found = wakers(&format!(
        "7 0 b... {QUEUE}
         7 0 ..s. softirq_entry: vec=3 [action=NET_RX]
         7 0 ..s. {RECEIVE}
         7 0 ..s. netif_rx: dev=eth0 skbaddr=00000000cccc0003 len=60
         7 0 ..s. softirq_exit: vec=3 [action=NET_RX]
         8 1 ..s. softirq_entry: vec=3 [action=NET_RX]
         8 1 ..s. netif_receive_skb: dev=eth0 skbaddr=00000000cccc0003 len=60
         8 1 d.s. {WAKING}"
    ));
    assert_eq!(found, [Some(7)]);
}

#[test]
fn a_timer_that_follows_a_packet_is_not_the_senders_nor_is_a_packet_that_it_sends() {
    let found = wakers(&format!(
        "7 0 b... {QUEUE}
         7 0 ..s. softirq_entry: vec=3 [action=NET_RX]
         7 0 ..s. {RECEIVE}
         7 0 ..s. softirq_exit: vec=3 [action=NET_RX]
         7 0 ..s. softirq_entry: vec=1 [action=TIMER]
         7 0 d.s. {WAKING}
         7 0 ..s. {QUEUE}
         7 0 ..s. softirq_exit: vec=1 [action=TIMER]
         7 0 ..s. softirq_entry: vec=3 [action=NET_RX]
         7 0 ..s. {RECEIVE}
         7 0 d.s. {WAKING}"
    ));
    assert_eq!(found, [None, None]);
}

#[test]
fn the_transmit_event_of_perfetto_stands_for_the_queueing() {
    let found = wakers(&format!(
        "7 0 b... net_dev_xmit: dev=lo skbaddr=00000000aaaa0001 len=67 rc=0
         3 0 ..s. {RECEIVE}
         3 0 d.s. {WAKING}"
    ));
    assert_eq!(found, [Some(7)]);
}

#[test]
fn a_soft_interrupt_belongs_to_the_task_that_alone_raised_it() {
    let by_task = "7 0 D... softirq_raise: vec=3 [action=NET_RX]";
    let by_card = "7 0 D.h. softirq_raise: vec=3 [action=NET_RX]";
    let rest = format!("3 0 ..s. softirq_entry: vec=3 [action=NET_RX]\n3 0 d.s. {WAKING}");
    assert_eq!(wakers(&format!("{by_task}\n{rest}")), [Some(7)]);
    assert_eq!(wakers(&format!("{by_card}\n{rest}")), [None]);
    assert_eq!(wakers(&format!("{by_card}\n{by_task}\n{rest}")), [None]);
}

#[test]
fn a_network_card_that_interrupts_a_sender_is_not_its_doing() {
    let card = "7 0 d.h. irq_handler_entry: irq=31 name=eth0
                7 0 d.h. irq_handler_exit: irq=31 ret=handled
                7 0 ..s. softirq_entry: vec=1 [action=TIMER]
                7 0 ..s. softirq_exit: vec=1 [action=TIMER]";
    let rest = format!("7 0 ..s. softirq_entry: vec=3 [action=NET_RX]\n7 0 d.s. {WAKING}");
    assert_eq!(wakers(&format!("{SENDTO}\n{card}\n{rest}")), [None]);
    assert_eq!(wakers(&format!("{SENDTO}\n{rest}")), [Some(7)]);
    // `write` may be to a file, so it takes a trace that would have shown the card's interrupt.
    assert_eq!(wakers(&format!("{WRITE}\n{rest}")), [None]);
    assert_eq!(
        wakers(&format!("{DISK_INTERRUPT}\n{WRITE}\n{rest}")),
        [Some(7)]
    );
}

#[test]
fn with_calls_alone_a_socket_call_must_wake_a_wait_for_a_socket() {
    let wake = format!("7 0 d.s. {WAKING}");
    let trace = trace_of(&format!("{RECVFROM}\n{SENDTO}\n{wake}"));
    assert_eq!(wakers_in(&trace), [Some(7)]);
    assert!(notes(&trace).contains("For 1 of the wakeups in soft interrupts, it is inferred"));

    let read_from_disk = "9 1 .... sys_read(fd: 4, buf: 1000, count: 1)
                          9 1 d... sched_switch: b:9 [120] D ==> idle:0 [120]";
    assert_eq!(
        wakers(&format!("{read_from_disk}\n{SENDTO}\n{wake}")),
        [None]
    );
    // A kernel thread, which a timer wakes, is in no call.
    assert_eq!(wakers(&format!("{SENDTO}\n{wake}")), [None]);
}

#[test]
fn with_scheduling_events_alone_two_tasks_must_take_turns() {
    let request = format!("7 0 d.s. {WAKING}");
    let answer = "9 1 d.s. sched_waking: comm=a pid=7 prio=120 target_cpu=000";
    let talk = format!("{request}\n{answer}\n{request}");
    assert_eq!(wakers(&talk), [None, Some(7)]);
    assert_eq!(wakers(&format!("0 0 d.s. {WAKING}\n{talk}")), [None; 3]);

    // Whatever interrupts a busy task lands on it again and again.
    let trace = trace_of(&[request.as_str(); 4].join("\n"));
    assert_eq!(wakers_in(&trace), [None; 4]);
    assert!(
        notes(&trace).contains("For 4 of the wakeups in soft interrupts, the trace does not show")
    );
}
