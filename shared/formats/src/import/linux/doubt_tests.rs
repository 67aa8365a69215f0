//! What a trace does not show must stay unknown.

use super::tests::ftrace;
use crate::model::Trace;
use tracewell_testing::{import_bytes, ints, table, warnings};

/// In microseconds: running, runnable, sleeping and unsplit.
fn states(trace: &Trace, tid: i64) -> [Option<i64>; 4] {
    let columns = ["running_ns", "runnable_ns", "sleeping_ns", "unsplit_ns"];
    ints(&table(trace, "tasks"), ("tid", tid), columns).map(|ns| ns.map(|ns| ns / 1000))
}

fn calls(trace: &Trace, name: &str) -> Option<i64> {
    ints(&table(trace, "syscalls"), ("name", name), ["calls"])[0]
}

#[test]
fn a_wait_is_unknown_from_the_moment_that_any_cpu_loses_events() {
    let trace = ftrace(
        "0 0 0 sched_switch: idle:0 [120] R ==> a:7 [120]
         7 0 10 sched_switch: a:7 [120] S ==> b:8 [120]
         8 0 20 sched_switch: b:8 [120] R ==> c:9 [120]
         0 1 30 cpu_idle: state=1 cpu_id=1
         9 0 50 sched_switch: c:9 [120] S ==> b:8 [120]
         CPU:1 [LOST 12 EVENTS]
         0 1 60 cpu_idle: state=1 cpu_id=1
         8 0 70 sched_waking: comm=a pid=7 prio=120 target_cpu=000
         8 0 75 sched_switch: b:8 [120] S ==> a:7 [120]
         7 0 80 sched_switch: a:7 [120] S ==> idle:0 [120]",
    );
    assert_eq!(states(&trace, 7), [15, 5, 20, 40].map(Some));
    // Its wait for a CPU ended before the loss was reported, and its last wait has no wakeup.
    assert_eq!(states(&trace, 8), [35, 10, 0, 20 + 5].map(Some));
}

#[test]
fn a_wait_is_unknown_until_every_overwritten_cpu_has_begun() {
    let trace = import_bytes(
        "# entries-in-buffer/entries-written: 4/9   #P:2
         a-7 [000] 1.000000: sched_switch: a:7 [120] S ==> idle:0 [120]
         b-8 [001] 1.000040: cpu_frequency: state=1 cpu_id=1
         b-8 [001] 1.000050: sched_waking: comm=a pid=7 prio=120 target_cpu=000
         <idle>-0 [000] 1.000060: sched_switch: idle:0 [120] R ==> a:7 [120]\n",
    );
    assert_eq!(states(&trace, 7), [0, 10, 0, 50].map(Some));
}

#[test]
fn a_call_that_is_open_during_a_loss_on_another_cpu_has_no_result() {
    let trace = ftrace(
        "7 0 0 sys_read(fd: 3)
         8 1 10 sys_close(fd: 3)
         CPU:1 [LOST 12 EVENTS]
         8 1 50 sys_close(fd: 3)
         8 1 55 sys_close -> 0x0
         7 0 90 sys_read -> 0x1",
    );
    let read = ints(
        &table(&trace, "syscalls"),
        ("name", "read"),
        ["calls", "never_returned"],
    );
    assert_eq!(read, [0, 1].map(Some));
    assert_eq!(calls(&trace, "close"), Some(1));
}

#[test]
fn one_missing_switch_is_no_sign_of_a_filter() {
    let trace = ftrace(
        "0 0 0 sched_switch: idle:0 [120] R ==> a:7 [120]
         7 0 10 sched_switch: a:7 [120] S ==> b:8 [120]
         8 0 30 sched_switch: b:8 [120] S ==> idle:0 [120]
         8 0 70 sched_switch: b:8 [120] S ==> idle:0 [120]",
    );
    assert_eq!(states(&trace, 8)[0], Some(20));
}

#[test]
fn a_woken_task_that_never_runs_shows_a_filter() {
    let trace = ftrace(
        "0 0 0 sched_switch: idle:0 [120] R ==> a:7 [120]
         0 1 0 sched_switch: idle:0 [120] R ==> b:8 [120]
         7 0 5 sched_waking: comm=sshd pid=60 prio=120 target_cpu=001
         8 1 10 sched_switch: b:8 [120] S ==> kworker:50 [120]
         7 0 900000 sched_switch: a:7 [120] S ==> idle:0 [120]",
    );
    assert_eq!(
        [7, 8].map(|tid| states(&trace, tid)[0]),
        [900_000, 10].map(Some)
    );
    assert_eq!(trace.catalog().tasks.len(), 2);
}

fn perf_switch(us: i64, prev: i64, next: i64) -> String {
    format!(
        "t{prev} {prev} [000] 1.{us:06}: sched:sched_switch: prev_comm=t{prev} prev_pid={prev} prev_prio=120 \
         prev_state=S ==> next_comm=t{next} next_pid={next} next_prio=120\n"
    )
}

#[test]
fn the_tasks_of_one_command_that_hand_over_a_cpu_give_others_no_time() {
    let switches = [(0, 7, 8), (10, 8, 7), (30, 7, 8), (40, 8, 50)];
    let text = switches
        .map(|(us, prev, next)| perf_switch(us, prev, next))
        .concat();
    let last = "t7 7 [001] 1.900000: sched:sched_process_exit: comm=t7 pid=7 prio=120\n";
    let trace = import_bytes(text + last);

    assert_eq!([7, 8].map(|tid| states(&trace, tid)[0]), [Some(20); 2]);
    assert_eq!(trace.catalog().tasks.len(), 2);
}

#[test]
fn switches_count_however_much_comes_before_them() {
    let record = "perf 0 [000] 0.000000: PERF_RECORD_COMM: idler:5/5\n";
    let other = "t5 5 [001] 0.500000: irq:softirq_raise: vec=1 [action=TIMER]\n";
    for before in [record, other] {
        let switches = perf_switch(0, 0, 7) + &perf_switch(30, 7, 0);
        let trace = import_bytes(before.repeat(25_000) + &switches);
        assert_eq!(states(&trace, 7)[0], Some(30), "{before}");
    }
}

#[test]
fn no_run_reaches_into_the_time_in_which_perf_had_only_its_own_records() {
    let record = |seconds: &str| format!("t5 5 [001] {seconds}: PERF_RECORD_COMM: t5:5/5\n");
    let text = [
        record("0.100000"),
        "t7 7 [000] 1.000000: sched:sched_stat_runtime: comm=t7 pid=7 runtime=5 [ns]\n".to_owned(),
        perf_switch(10, 7, 0),
        perf_switch(20, 0, 8),
        perf_switch(50, 8, 9),
        record("2.000000"),
    ];
    let trace = import_bytes(text.concat());
    assert_eq!(
        [7, 8, 9].map(|tid| states(&trace, tid)[0]),
        [10, 30, 0].map(Some)
    );
}

#[test]
fn a_cpu_without_events_is_idle_unless_a_task_ran_there() {
    let waits = |event: &str| {
        let trace = ftrace(&format!(
            "0 0 0 sched_switch: idle:0 [120] R ==> a:7 [120]
             7 0 10 sched_switch: a:7 [120] R ==> b:8 [120]
             8 0 20 {event}
             8 0 30 sched_switch: b:8 [120] S ==> a:7 [120]
             7 0 40 sched_switch: a:7 [120] S ==> idle:0 [120]
             0 0 50 sched_switch: idle:0 [120] R ==> c:9 [120]
             9 0 60 sched_switch: c:9 [120] S ==> idle:0 [120]
             0 0 900000 cpu_idle: state=1 cpu_id=0"
        ));
        states(&trace, 7)[1]
    };
    // This names the CPU on which the task ran before the trace.
    assert_eq!(
        waits("sched_waking: comm=c pid=9 prio=120 target_cpu=001"),
        Some(20)
    );
    for sign in [
        "sched_waking: comm=a pid=7 prio=120 target_cpu=001",
        "sched_wakeup: comm=c pid=9 prio=120 target_cpu=001",
        "sched_migrate_task: comm=a pid=7 prio=120 orig_cpu=0 dest_cpu=1",
    ] {
        assert_eq!(waits(sign), Some(0), "{sign}");
    }
}

/// Task 9 makes the trace one of arm64. There, 3 and 4 are `io_cancel` and `io_getevents`; on arm, `read` and `write`.
const ON_ARM64: &str = "9 1 0 sys_enter: NR 63 (3, 7fe0001000, 1, 0, 0, 0)
    9 1 1 sys_exit: NR 63 = 1
    9 1 2 sys_enter: NR 98 (7fe0001000, 0, 1, 0, 0, 0)
    9 1 3 sys_exit: NR 98 = 0
    9 1 4 sys_enter: NR 57 (3, 7fe0001000, 1, 0, 0, 0)
    9 1 5 sys_exit: NR 57 = 0
    9 1 6 sys_enter: NR 29 (3, 7fe0001000, 1, 0, 0, 0)
    9 1 7 sys_exit: NR 29 = 0";

#[test]
fn a_sign_of_a_programs_word_size_names_its_earlier_calls_too() {
    let trace = ftrace(&format!(
        "{ON_ARM64}
         7 0 10 sys_enter: NR 4 (1, 0, 0, 0, 0, 0)
         7 0 11 sys_exit: NR 4 = 0
         7 0 12 sys_enter: NR 4 (1, ffd01230, 1, 0, 0, 0)
         7 0 13 sys_exit: NR 4 = 1
         8 0 20 sys_enter: NR 172 (0, 0, 0, 0, 0, 0)
         8 0 21 sys_exit: NR 172 = 8
         8 0 22 sys_enter: NR 172 (0, 7fe0001000, 0, 0, 0, 0)
         8 0 23 sys_exit: NR 172 = 8"
    ));
    assert_eq!(
        ["write", "getpid"].map(|name| calls(&trace, name)),
        [Some(2); 2]
    );
    assert_eq!(warnings(&trace), [""; 0]);
}

#[test]
fn an_exec_on_arm64_may_change_the_word_size() {
    let trace = ftrace(&format!(
        "{ON_ARM64}
         9 1 10 sys_enter: NR 221 (7fe0001000, 7fe0002000, 0, 0, 0, 0)
         9 1 11 sys_exit: NR 221 = 0
         9 1 12 sys_enter: NR 4 (1, ffd01230, 1, 0, 0, 0)
         9 1 13 sys_exit: NR 4 = 1
         9 1 14 sys_enter: NR 11 (ffd01230, ffd01330, 0, 0, 0, 0)
         9 1 15 sys_exit: NR 11 = 0
         9 1 16 sys_enter: NR 64 (1, 7fe0001000, 1, 0, 0, 0)
         9 1 17 sys_exit: NR 64 = 1"
    ));
    assert_eq!(
        ["execve", "write"].map(|name| calls(&trace, name)),
        [Some(2); 2]
    );
}

#[test]
fn without_a_sign_of_the_word_size_a_call_goes_by_number() {
    let trace = ftrace(&format!(
        "{ON_ARM64}
         7 0 10 sys_enter: NR 20 (0, 0, 0, 0, 0, 0)
         7 0 11 sys_exit: NR 20 = 7"
    ));
    assert_eq!(calls(&trace, "syscall_20"), Some(1));
    assert!(warnings(&trace)[0].contains("32 or 64 bits"));
}
