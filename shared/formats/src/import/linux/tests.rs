use super::*;
use crate::event::Value;
use crate::model::Trace;
use tracewell_testing::{build, import_bytes, ints, table, warnings};

/// Each line is `TID CPU MICROSECONDS EVENT`.
pub(super) fn ftrace(lines: &str) -> Trace {
    let line = |line: &str| {
        let [tid, cpu, us, event] = line.trim().splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return format!("{line}\n");
        };
        if tid.starts_with("CPU:") {
            format!("{line}\n")
        } else {
            format!("<...>-{tid} [{cpu}] .... 1.{us:0>6}: {event}\n")
        }
    };
    import_bytes(lines.lines().map(line).collect::<String>())
}

/// Events that name no task, one a microsecond, on CPU 0.
fn lttng(release: &str, events: &[(&str, &[(&str, i64)])]) -> Trace {
    build(|trace| {
        let mut kernel = Kernel::default();
        kernel.describe("", release, "armv7l", trace);
        for (us, (name, fields)) in (0..).zip(events) {
            let fields: Vec<_> = fields
                .iter()
                .map(|&(key, value)| (key, Value::Int(value)))
                .collect();
            kernel.event(
                &Event {
                    cpu: Some(0),
                    fields: &fields,
                    ..Event::new(Some(us * 1000), name)
                },
                trace,
            );
        }
        kernel.finish(trace);
    })
}

#[test]
fn a_numeric_state_is_read_as_its_kernel_meant_it() {
    let states = ["runnable_ns", "sleeping_ns", "blocked_ns"];
    let spent = |release, state| {
        let trace = lttng(
            release,
            &[
                (
                    "sched_switch",
                    &[("prev_tid", 7), ("prev_state", state), ("next_tid", 0)],
                ),
                ("sched_waking", &[("tid", 7)]),
                (
                    "sched_switch",
                    &[("prev_tid", 0), ("prev_state", 0), ("next_tid", 7)],
                ),
            ],
        );
        ints(&table(&trace, "tasks"), ("tid", 7), states).map(|ns| ns.unwrap() / 1000)
    };
    let preempted = [2, 0, 0];
    let sleeping = [1, 1, 0];
    let blocked = [1, 0, 1];
    assert_eq!(
        [2048, 130, 1026].map(|state| spent("4.4.0-116", state)),
        [preempted, blocked, sleeping]
    );
    assert_eq!(
        [1024, 1026].map(|state| spent("3.10", state)),
        [preempted, preempted]
    );
    assert_eq!(
        [256, 2, 64, 128].map(|state| spent("6.1", state)),
        [preempted, blocked, sleeping, sleeping]
    );
}

#[test]
fn every_lttng_form_of_a_call_belongs_to_the_task_on_the_cpu() {
    let trace = lttng(
        "3.10",
        &[
            (
                "sched_switch",
                &[("prev_tid", 0), ("prev_state", 0), ("next_tid", 7)],
            ),
            ("exit_syscall", &[("ret", 0)]),
            ("sys_read", &[("fd", 3)]),
            ("exit_syscall", &[("ret", -11)]),
            ("syscall_entry_read", &[("fd", 3)]),
            ("syscall_exit_read", &[("ret", 1)]),
            ("syscall_entry_unknown", &[("id", 3)]),
            ("syscall_exit_unknown", &[("id", 3), ("ret", 0xb6f0_0000)]),
            ("sys_exit_group", &[("error_code", 2)]),
        ],
    );
    assert_eq!(
        ints(
            &table(&trace, "syscalls"),
            ("name", "read"),
            ["calls", "errors", "total_ns"]
        ),
        [3, 1, 3000].map(Some)
    );
    assert_eq!(
        ints(
            &table(&trace, "tasks"),
            ("tid", 7),
            ["syscalls", "exit_status"]
        ),
        [3, 2].map(Some)
    );
}

#[test]
fn a_call_that_both_kinds_of_event_report_counts_once() {
    let trace = ftrace(
        "7 0 10 sys_enter: NR 5 (3, 7ffc00000000)
         7 0 11 sys_newfstat(fd: 3, statbuf: 7ffc00000000)
         7 0 20 sys_exit: NR 5 = 0
         7 0 21 sys_newfstat -> 0x0
         7 0 30 sys_enter: NR 202 (1, 0)
         7 0 35 sys_exit: NR 0 = 1",
    );
    let syscalls = table(&trace, "syscalls");
    assert_eq!(
        ints(&syscalls, ("name", "fstat"), ["calls", "total_ns"]),
        [1, 10_000].map(Some)
    );
    // The entry of futex and the return of read are two calls, of which the trace has half each.
    assert_eq!(
        ints(&table(&trace, "tasks"), ("tid", 7), ["syscalls"]),
        [Some(1)]
    );
}

#[test]
fn nothing_is_paired_across_lost_events() {
    let trace = ftrace(
        "0 0 0 sched_switch: idle:0 [120] R ==> a:7 [120]
         7 0 10 sys_read(fd: 3)
         CPU:0 [LOST 12 EVENTS]
         7 0 90 sys_read -> 0x1
         7 0 100 sched_switch: a:7 [120] S ==> idle:0 [120]",
    );
    assert_eq!(
        ints(
            &table(&trace, "tasks"),
            ("tid", 7),
            ["running_ns", "unsplit_ns", "syscalls"]
        ),
        [0, 100_000, 0].map(Some)
    );
    assert_eq!(
        trace.catalog().losses[0].span,
        Some(Span::new(1_000_010_000, 1_000_090_000))
    );
}

#[test]
fn an_id_that_runs_again_after_its_death_is_another_task() {
    let trace = ftrace(
        "0 0 0 sched_switch: idle:0 [120] R ==> old:7 [120]
         7 0 10 sched_switch: old:7 [120] X ==> idle:0 [120]
         0 0 20 sched_switch: idle:0 [120] R ==> new:7 [120]
         7 0 50 sched_switch: new:7 [120] S ==> idle:0 [120]",
    );
    let running = |name| ints(&table(&trace, "tasks"), ("name", name), ["running_ns"]);
    assert_eq!(
        [running("old"), running("new")],
        [[Some(10_000)], [Some(30_000)]]
    );
}

#[test]
fn interrupts_nest_and_disk_requests_do_not() {
    let trace = ftrace(
        "7 0 0 block_rq_issue: 8,0 W 4096 () 64 + 8 [a]
         7 0 5 block_rq_issue: 8,0 R 4096 () 128 + 8 [a]
         0 0 10 softirq_entry: vec=4 [action=BLOCK]
         0 0 12 irq_handler_entry: irq=27 name=disk
         0 0 15 irq_handler_exit: irq=27 ret=handled
         0 0 16 block_rq_complete: 8,0 R () 128 + 8 [0]
         0 0 18 block_rq_complete: 8,0 W () 64 + 8 [0]
         0 0 20 softirq_exit: vec=4 [action=BLOCK]
         9 0 30 workqueue_execute_start: work struct 00000000c0ffee00: function flush_to_ldisc
         9 0 34 workqueue_execute_end: work struct 00000000c0ffee00: function flush_to_ldisc",
    );
    let times = |name| {
        ints(
            &table(&trace, "slices"),
            ("name", name),
            ["total_ns", "self_ns"],
        )
        .map(|ns| ns.unwrap() / 1000)
    };
    let names = [
        "softirq: BLOCK",
        "irq 27: disk",
        "disk write",
        "disk read",
        "flush_to_ldisc",
    ];
    assert_eq!(
        names.map(times),
        [[10, 7], [3, 3], [18, 18], [11, 11], [4, 4]]
    );
    assert_eq!(warnings(&trace), [""; 0]);
}

#[test]
fn markers_give_async_slices_counters_and_clocks() {
    let trace = ftrace(
        "7 0 0 tracing_mark_write: trace_event_clock_sync: parent_ts=5.5
         7 0 10 tracing_mark_write: S|7|load|1
         7 0 20 tracing_mark_write: S|7|load|2
         8 0 40 tracing_mark_write: F|7|load|1
         8 0 70 tracing_mark_write: F|7|load|2
         8 0 71 cpu_idle: state=4294967295 cpu_id=3
         8 0 72 cpu_frequency: state=800000 cpu_id=3",
    );
    assert_eq!(
        ints(
            &table(&trace, "slices"),
            ("name", "load"),
            ["min_ns", "max_ns"]
        ),
        [30_000, 50_000].map(Some)
    );
    let last = |name| ints(&table(&trace, "counters"), ("name", name), ["cpu", "last"]);
    assert_eq!(
        [last("idle_state"), last("frequency_khz")],
        [[3, -1].map(Some), [3, 800_000].map(Some)]
    );
    assert_eq!(
        trace.catalog().offset_to(model::clocks::MONOTONIC),
        Some(4_500_000_000)
    );
}

#[test]
fn function_graph_without_a_clock_or_a_task_column_keeps_its_durations() {
    let trace = import_bytes(
        " 0)               |  outer() {
 0)   1.500 us    |    inner();
 ------------------------------------------
 0)   sh-7    =>   cat-8
 ------------------------------------------
 0)   9.000 us    |  other();
 0)   cat-8    =>   sh-7
 0)   0.250 us    |    inner();
 0) + 12.000 us   |  }
",
    );
    assert_eq!(
        ints(
            &table(&trace, "slices"),
            ("name", "outer"),
            ["total_ns", "self_ns"]
        ),
        [12_000, 10_250].map(Some)
    );
    assert_eq!(
        ints(&table(&trace, "tasks"), ("name", "cat"), ["slice_ns"]),
        [Some(9000)]
    );
    assert_eq!(trace.catalog().span, None);
}

#[test]
fn trailing_spaces_change_nothing_and_a_missing_field_is_reported() {
    let trace = import_bytes(
        "a-7 [0] 1.0: sys_enter: NR 0 (3, 7ffc00000000)  \na-7 [0] 1.5: sys_exit: NR 0 = 1 \na-7 [0] 2.0: sched_switch: ?\n",
    );
    assert_eq!(
        ints(&table(&trace, "syscalls"), ("name", "read"), ["total_ns"]),
        [Some(500_000_000)]
    );
    assert_eq!(
        warnings(&trace),
        ["input: a switch, wakeup or system call lacks a field, and is shown as an instant"]
    );
}

#[test]
fn the_return_of_a_function_in_a_module_matches_its_call() {
    let trace = import_bytes(
        "# tracer: function_graph
         0)               |  sync [xfs]() {
         0)   1.000 us    |    lock [xfs](); /* = 0x0 */
         0)   9.000 us    |  } /* sync [xfs] = 0x0 */\n",
    );
    let slice = ints(
        &table(&trace, "slices"),
        ("name", "sync [xfs]"),
        ["count", "total_ns", "unfinished"],
    );
    assert_eq!((slice, warnings(&trace)), ([1, 9000, 0].map(Some), vec![]));
}

#[test]
fn an_interrupt_is_the_waker_in_either_layout_of_flags() {
    for flags in ["d.h2.", "d..h2..", "d.Z2."] {
        let trace = import_bytes(format!(
            "a-10 [000] d... 1.0: sched_switch: a:10 [120] S ==> b:11 [120]
             b-11 [000] {flags} 1.1: sched_waking: comm=a pid=10 prio=120 target_cpu=000
             b-11 [000] d... 1.2: sched_switch: b:11 [120] S ==> a:10 [120]\n"
        ));
        let wakers = tracewell_testing::answer(
            tracewell_analysis::analysis::Query::new(&trace).with("by", "waker"),
            "sched",
        );
        assert!(
            format!("{:?}", wakers.rows).contains("[interrupt]"),
            "{flags}: {wakers:?}"
        );
    }
}

#[test]
fn on_a_kernel_with_an_idle_state_x_is_parked() {
    let trace = ftrace(
        "9 0 0 sched_switch: kworker:9 [120] W ==> cpuhp:7 [120]
         7 0 10 sched_switch: cpuhp:7 [120] x ==> idle:0 [120]
         0 0 30 sched_switch: idle:0 [120] R ==> cpuhp:7 [120]
         7 0 35 sched_switch: cpuhp:7 [120] S ==> idle:0 [120]",
    );
    assert_eq!(
        ints(&table(&trace, "tasks"), ("tid", 7), ["running_ns"]),
        [Some(15_000)]
    );
}
