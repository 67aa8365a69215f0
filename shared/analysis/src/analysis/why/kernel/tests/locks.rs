//! Which waits are for a lock, and who held it.

use super::script::{MS, Script, findings, first};
use crate::build::Outcome;
use crate::model::{Actor, Args, ArgsWriter, TaskId, Trace};
use crate::testing::{build, table};

const MUTEX_WAIT: (&str, i64) = ("FUTEX_WAIT_PRIVATE", 2);
const CONDITION_WAIT: (&str, i64) = ("FUTEX_WAIT_BITSET_PRIVATE", 0);

impl Script<'_> {
    fn wait_on_futex(&mut self, at: i64, task: TaskId, (op, value): (&str, i64)) {
        let mut args = ArgsWriter::default();
        args.text("address", "0x40").text("symbol", "cache");
        self.wait_on(at, task, "futex", args.text("op", op).int("value", value));
    }

    /// Wakes the futex's waiter just before `at`, if there is one.
    fn release(&mut self, at: i64, task: TaskId, waiter: Option<TaskId>) {
        let mut args = ArgsWriter::default();
        args.text("address", "0x40")
            .text("op", "FUTEX_WAKE_PRIVATE");
        let name = self.0.string("futex");
        self.0.syscall_enter(task, at * MS - 10, name, args.args());
        if let Some(waiter) = waiter {
            self.finish(at, waiter, Actor::Task(task), Outcome::Returned(0));
        }
        let woken = Outcome::Returned(waiter.is_some().into());
        self.0.syscall_exit(task, at * MS, woken, Args::NONE);
    }
}

/// `worker` waits on a futex from 10 to 90 while `main` computes, and then wakes that futex itself.
fn idle_worker(wait: (&str, i64), library_function: Option<&str>) -> Trace {
    build(|trace| {
        let mut script = Script(trace);
        let worker = script.start(0, "worker", None);
        let main = script.start(0, "main", Some(worker));
        script.wait_on_futex(10, worker, wait);
        if let Some(function) = library_function {
            script.stack(10, 90, worker, ["take_job", function]);
        }
        script.release(90, main, Some(worker));
        script.release(95, worker, None);
        script.0.exit(100 * MS, worker);
    })
}

#[test]
fn a_condition_variable_is_no_lock_even_if_its_waiters_signal_it() {
    assert_eq!(
        findings(&idle_worker(CONDITION_WAIT, None))[0],
        "cpu main 90"
    );
    assert_eq!(findings(&idle_worker(MUTEX_WAIT, None))[0], "lock main 80");
}

#[test]
fn the_stack_of_a_wait_outweighs_the_value_of_its_futex() {
    let reader = idle_worker(CONDITION_WAIT, Some("pthread_rwlock_rdlock"));
    let idler = idle_worker(MUTEX_WAIT, Some("pthread_cond_wait"));

    assert_eq!(findings(&reader)[0], "lock main 80");
    assert_eq!(findings(&idler)[0], "cpu main 90");
}

#[test]
fn a_holder_that_sleeps_is_a_lock_finding_whichever_thread_ends_last() {
    for is_holder_last in [false, true] {
        let trace = build(|trace| {
            let mut script = Script(trace);
            let janitor = script.start(0, "janitor", None);
            let worker = script.start(0, "worker", None);
            script.wait_on_futex(2, worker, MUTEX_WAIT);
            script.stack(2, 91, worker, ["serve", "pthread_mutex_lock"]);
            script.sleep(2, 90, janitor);
            script.stack(2, 90, janitor, ["compact", "nanosleep"]);
            script.release(91, janitor, Some(worker));
            script.release(92, worker, None);
            let last = if is_holder_last { janitor } else { worker };
            script.0.exit(93 * MS, last);
        });

        assert_eq!(findings(&trace), ["lock janitor 89"]);
        assert_eq!(
            first(&trace, "summary").unwrap(),
            "janitor held the lock cache for 89.0 ms while worker waited for it in serve. Meanwhile it slept in compact."
        );
        assert_eq!(first(&trace, "function").unwrap(), "compact");
        assert_eq!(first(&trace, "object").unwrap(), "cache");
    }
}

#[test]
fn a_holder_is_charged_only_from_the_release_before_its_own() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let main = script.start(0, "main", None);
        let slow = script.start(0, "slow", None);
        let late = script.start(0, "late", None);
        script.wait_on_futex(10, main, MUTEX_WAIT);
        script.sleep(1, 85, late);
        let queued = script.start(0, "queued", None);
        script.wait_on_futex(20, queued, MUTEX_WAIT);
        script.release(86, slow, Some(queued));
        script.release(90, late, Some(main));
        script.release(95, main, None);
        script.0.exit(100 * MS, main);
    });

    assert_eq!(findings(&trace), ["lock slow 80", "cpu main 20"]);
    assert!(
        first(&trace, "summary")
            .unwrap()
            .ends_with("Meanwhile it ran on a CPU.")
    );
}

#[test]
fn a_brief_wait_for_a_lock_does_not_put_the_holders_past_on_the_path() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let main = script.start(0, "main", None);
        let background = script.start(0, "background", Some(main));
        script.wait_on_futex(97, main, MUTEX_WAIT);
        script.release(98, background, Some(main));
        script.release(99, main, None);
        script.0.exit(100 * MS, main);
    });

    assert_eq!(findings(&trace), ["cpu main 99"]);
}

#[test]
fn a_task_is_never_said_to_hold_the_lock_that_it_waited_for() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let flock = script.start(0, "flock", None);
        script.wait_on(
            1,
            flock,
            "flock",
            ArgsWriter::default().text("file", "/run/job"),
        );
        script.finish(91, flock, Actor::Other, Outcome::Returned(0));
        script.0.exit(92 * MS, flock);
    });

    assert_eq!(
        first(&trace, "summary").unwrap(),
        "flock waited 90.0 ms for the lock on /run/job: one flock call. The trace does not show who held it."
    );
}

#[test]
fn a_lock_that_only_its_stack_shows_is_found_off_the_path_with_all_its_waiters() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let writer = script.start(0, "writer", None);
        let readers = [(); 3].map(|()| script.start(0, "reader", None));
        for reader in readers {
            script.wait_on_futex(2, reader, CONDITION_WAIT);
            script.stack(2, 91, reader, ["query", "<RwLock>::read_contended"]);
        }
        script.sleep(2, 90, writer);
        for (at, reader) in (91..).zip(readers) {
            script.release(at, writer, Some(reader));
        }
        script.0.exit(94 * MS, writer);
    });

    assert_eq!(findings(&trace), ["lock writer 91"]);
    assert!(
        first(&trace, "summary")
            .unwrap()
            .contains("while 3 reader threads waited for it in query")
    );
}

/// `first` waits for a job under a lock that `second` waits for. `main` has one ready at 90, and another soon after.
fn pool_that_shares_a_receiver(has_stacks: bool) -> Trace {
    build(|trace| {
        let mut script = Script(trace);
        let main = script.start(0, "main", None);
        let first = script.start(0, "first", Some(main));
        let second = script.start(0, "second", Some(main));
        let mut park = ArgsWriter::default();
        park.text("address", "0x80")
            .text("op", "FUTEX_WAIT_PRIVATE");
        script.wait_on(1, first, "futex", park.int("value", 0));
        script.wait_on_futex(2, second, MUTEX_WAIT);
        if has_stacks {
            script.stack(1, 90, first, ["next_job", "syscall"]);
            script.stack(2, 91, second, ["next_job", "pthread_mutex_lock"]);
        }
        script.finish(90, first, Actor::Task(main), Outcome::Returned(0));
        script.release(91, first, Some(second));
        script.release(92, second, None);
        script.0.exit(93 * MS, second);
    })
}

#[test]
fn a_lock_under_which_a_pool_waits_for_work_is_in_nobodys_way() {
    for has_stacks in [false, true] {
        assert_eq!(
            findings(&pool_that_shares_a_receiver(has_stacks)),
            ["cpu main 90"]
        );
    }
    let waits = table(&pool_that_shares_a_receiver(true), "waits");
    let causes = (0..waits.rows.len()).map(|row| waits.cell(row, "cause").as_str());
    assert_eq!(causes.filter(|&cause| cause == Some("ipc")).count(), 2);
}

#[test]
fn a_wait_for_a_java_monitor_that_times_out_is_no_sleep_and_names_no_address() {
    let trace = build(|trace| {
        let mut script = Script(trace);
        let worker = script.start(0, "worker", None);
        script.wait_on_futex(1, worker, CONDITION_WAIT);
        script.stack(
            1,
            91,
            worker,
            ["ObjectMonitor::EnterI", "pthread_cond_timedwait"],
        );
        let error = script.0.string("ETIMEDOUT");
        let timed_out = Outcome::Failed { result: -1, error };
        script.finish(91, worker, Actor::Interrupt, timed_out);
        script.0.exit(92 * MS, worker);
    });

    assert_eq!(findings(&trace), ["lock worker 90"]);
    assert_eq!(first(&trace, "object"), None);
}

#[test]
fn an_idle_thread_that_the_end_of_its_process_wakes_waited_for_no_child() {
    for (call, cause) in [("exit", "child"), ("exit_group", "ipc")] {
        let trace = build(|trace| {
            let mut script = Script(trace);
            let ending = script.start(0, "ending", None);
            let waiter = script.start(0, "waiter", None);
            script.wait_on_futex(1, waiter, CONDITION_WAIT);
            script.call(90, ending, call, 0);
            script.finish(91, waiter, Actor::Task(ending), Outcome::Returned(0));
            script.0.exit(92 * MS, waiter);
        });

        assert_eq!(
            table(&trace, "waits").cell(0, "cause").as_str(),
            Some(cause)
        );
    }
}
