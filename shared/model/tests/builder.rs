use tracewell_analysis::analysis::Query;
use tracewell_model::build::*;
use tracewell_model::model::Actor::{Idle, Interrupt, Task};
use tracewell_model::model::{Args, Owner, TrackKind};
use tracewell_model::time::Span;
use tracewell_testing::{answer, build, ints, table, warnings};

const STATES: [&str; 5] = [
    "running_ns",
    "runnable_ns",
    "sleeping_ns",
    "blocked_ns",
    "unsplit_ns",
];

/// Task 7 runs 0–10, sleeps to 30, waits to 35, runs to 40, is preempted to 42, runs on another CPU to 50,
/// is blocked to 70, waits to 71, and runs to the end at 100.
fn worker(trace: &mut Builder) {
    let task = trace.task(7);
    trace.switch(0, 0, Idle, Leaving::Preempted, Task(task));
    trace.switch(10, 0, Task(task), Leaving::Sleeping, Idle);
    trace.wakeup(30, task, Interrupt, WakePhase::Begun);
    trace.wakeup(32, task, Idle, WakePhase::Done);
    trace.switch(35, 0, Idle, Leaving::Preempted, Task(task));
    trace.switch(40, 0, Task(task), Leaving::Preempted, Idle);
    trace.switch(42, 1, Idle, Leaving::Preempted, Task(task));
    trace.switch(50, 1, Task(task), Leaving::Blocked, Idle);
    trace.wakeup(70, task, Interrupt, WakePhase::Done);
    trace.switch(71, 1, Idle, Leaving::Preempted, Task(task));
    trace.include_time(100);
}

#[test]
fn the_five_states_add_up_to_a_tasks_time() {
    let tasks = table(&build(worker), "tasks");

    assert_eq!(
        ints(&tasks, ("tid", 7), STATES),
        [10 + 5 + 8 + 29, 5 + 2 + 1, 20, 20, 0].map(Some)
    );
    let counts = [
        "switches",
        "involuntary_switches",
        "migrations",
        "wakeups",
        "wait_max_ns",
        "avg_atom_ns",
    ];
    assert_eq!(
        ints(&tasks, ("tid", 7), counts),
        [3, 1, 1, 2, 5, 52 / 3].map(Some)
    );
    assert_eq!(ints(&tasks, ("tid", 7), ["syscalls", "pid"]), [None, None]);
}

#[test]
fn a_range_clips_states_and_counts_only_its_own_switches() {
    let tasks = answer(Query::new(&build(worker)).within(Span::new(5, 38)), "tasks");

    assert_eq!(
        ints(&tasks, ("tid", 7), STATES),
        [5 + 3, 5, 20, 0, 0].map(Some)
    );
    assert_eq!(
        ints(&tasks, ("tid", 7), ["switches", "wakeups"]),
        [Some(1), Some(1)]
    );
}

#[test]
fn a_wait_whose_wakeup_is_missing_is_unsplit_not_sleep() {
    let trace = build(|trace| {
        let task = trace.task(7);
        trace.include_time(0);
        trace.switch(10, 0, Task(task), Leaving::Sleeping, Idle);
        trace.switch(50, 0, Idle, Leaving::Preempted, Task(task));
        trace.switch(60, 0, Task(task), Leaving::Dead, Idle);
        trace.include_time(90);
    });

    assert_eq!(
        ints(&table(&trace, "tasks"), ("tid", 7), STATES),
        [20, 0, 0, 0, 40].map(Some)
    );
    assert_eq!(
        ints(&table(&trace, "tasks"), ("tid", 7), ["wakeups", "end_ns"]),
        [None, Some(60)]
    );
}

#[test]
fn a_run_with_a_missing_switch_is_not_counted_as_running() {
    let trace = build(|trace| {
        let first = trace.task(1);
        let second = trace.task(2);
        trace.switch(0, 0, Idle, Leaving::Preempted, Task(first));
        trace.switch(80, 0, Task(second), Leaving::Dead, Idle);
    });

    assert_eq!(
        ints(&table(&trace, "tasks"), ("tid", 1), STATES),
        [0, 0, 0, 0, 80].map(Some)
    );
    assert_eq!(warnings(&trace).len(), 1);
}

#[test]
fn a_reused_id_is_a_new_task_in_a_new_process() {
    let trace = build(|trace| {
        let shell = trace.task(1);
        trace.set_pid(shell, 1);
        for (ts_ns, name) in [(10, "first"), (30, "second")] {
            let child = trace.fork(ts_ns, Some(shell), 2);
            trace.set_pid(child, 2);
            trace.name_task(child, name);
            trace.exit(ts_ns + 5, child);
        }
    });

    assert_eq!(trace.catalog().processes.len(), 3);
    assert_eq!(
        ints(
            &table(&trace, "tasks"),
            ("name", "second"),
            ["ppid", "start_ns", "end_ns"]
        ),
        [1, 30, 35].map(Some)
    );
}

#[test]
fn a_range_clips_self_time_with_the_children() {
    let trace = build(|trace| {
        let track = trace.track(Owner::Global, TrackKind::Slices, "");
        for (name, start_ns, dur_ns) in [("child", 10, 20), ("child", 60, 20), ("parent", 0, 100)] {
            let name = trace.string(name);
            trace.slice(track, start_ns, dur_ns, name.into(), Args::NONE);
        }
    });

    let slices = answer(Query::new(&trace).within(Span::new(20, 65)), "slices");
    assert_eq!(
        ints(&slices, ("name", "parent"), ["total_ns", "self_ns"]),
        [Some(45), Some(30)]
    );
    assert_eq!(
        ints(&slices, ("name", "child"), ["count", "total_ns"]),
        [Some(2), Some(15)]
    );
}

#[test]
fn a_call_that_never_returns_is_drawn_but_not_counted() {
    let trace = build(|trace| {
        let task = trace.task(1);
        let name = trace.string("read");
        let error = trace.string("EINTR");
        trace.syscall_exit(task, 1, Outcome::Returned(0), Args::NONE);
        trace.syscall_enter(task, 10, name, Args::NONE);
        trace.syscall_exit(task, 14, Outcome::Failed { result: -4, error }, Args::NONE);
        trace.syscall_enter(task, 20, name, Args::NONE);
        trace.exit(90, task);
    });

    let columns = ["calls", "errors", "total_ns", "never_returned"];
    assert_eq!(
        ints(&table(&trace, "syscalls"), ("name", "read"), columns),
        [1, 1, 4, 1].map(Some)
    );
}
