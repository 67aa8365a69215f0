use crate::analysis::Query;
use crate::build::{Leaving, WakePhase};
use crate::model::{Actor, Trace};
use crate::table::Cell;
use crate::testing::{answer, build, ints};

/// Task 1 runs on CPU 0 throughout. Task 2 runs on CPU 1 until 30, and after 1 wakes it, on CPU 2 from 60 to 100.
fn two_tasks() -> Trace {
    build(|trace| {
        let [first, second] = [1, 2].map(|tid| trace.task(tid));
        trace.name_task(first, "first");
        trace.switch(0, 0, Actor::Idle, Leaving::Preempted, Actor::Task(first));
        trace.switch(0, 1, Actor::Idle, Leaving::Preempted, Actor::Task(second));
        trace.switch(30, 1, Actor::Task(second), Leaving::Sleeping, Actor::Idle);
        trace.wakeup(50, second, Actor::Task(first), WakePhase::Done);
        trace.switch(60, 2, Actor::Idle, Leaving::Preempted, Actor::Task(second));
        trace.include_time(100);
    })
}

#[test]
fn a_cpu_has_its_busy_time_and_top_tasks() {
    let cpus = answer(Query::new(&two_tasks()).with("cpus", "0-1"), "sched");

    assert_eq!(cpus.rows.len(), 2);
    assert_eq!(
        ints(&cpus, ("cpu", 1), ["busy_ns", "idle_ns", "unseen_ns"]),
        [30, 70, 0].map(Some)
    );
    assert_eq!(
        [cpus.cell(1, "busy_share"), cpus.cell(0, "top_tasks")],
        [&0.3.into(), &"first [1] 100 ns".into()]
    );
}

#[test]
fn a_wakeup_names_its_waker_and_belongs_to_the_cpu_where_the_task_then_ran() {
    let wakers = |cpus| {
        answer(
            Query::new(&two_tasks())
                .with("by", "waker")
                .with("cpus", cpus),
            "sched",
        )
    };

    assert_eq!(
        ints(&wakers("2"), ("waker", "first"), ["tid", "wakeups"]),
        [2, 1].map(Some)
    );
    assert_eq!(wakers("0,1").rows, []);
}

#[test]
fn a_migration_has_both_its_cpus() {
    let migrations = answer(Query::new(&two_tasks()).with("by", "migration"), "sched");

    assert_eq!(
        ints(
            &migrations,
            ("tid", 2),
            ["from_cpu", "to_cpu", "migrations"]
        ),
        [1, 2, 1].map(Some)
    );
    assert_eq!(migrations.cell(0, "on_wakeup"), &Cell::Bool(true));
}
