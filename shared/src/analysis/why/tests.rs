//! Times here are milliseconds.

use crate::analysis::Query;
use crate::build::{Builder, Leaving, Outcome, WakePhase};
use crate::model::{Actor, Args, ArgsWriter, TaskId, Trace, TrackKind};
use crate::table::Table;
use crate::testing::{answer, build, table};

const MS: i64 = 1_000_000;

/// Each task has a CPU of its own.
struct Script<'a>(&'a mut Builder);

impl Script<'_> {
    fn start(&mut self, at: i64, name: &str, parent: Option<TaskId>) -> TaskId {
        let tid = i64::from(self.0.task_count()) + 1;
        let task = self.0.fork(at * MS, parent, tid);
        self.0.name_task(task, name);
        self.0.set_pid(task, 1);
        self.0.switch_in(at * MS, Some(task.0), Actor::Task(task));
        task
    }

    fn call(&mut self, at: i64, task: TaskId, name: &str, futex_op: i64) {
        let name = self.0.string(name);
        self.0.syscall_enter(
            task,
            at * MS,
            name,
            ArgsWriter::default().int("address", 0x10).int("op", futex_op).args(),
        );
    }

    fn wait(&mut self, at: i64, task: TaskId, call: &str) {
        self.call(at, task, call, 0);
        self.0.switch_out(at * MS, None, task, Leaving::Sleeping);
    }

    fn wake(&mut self, at: i64, task: TaskId, waker: Actor) {
        if waker != Actor::Unknown {
            self.0.wakeup(at * MS, task, waker, WakePhase::Done);
        }
        self.0.switch_in(at * MS + 1, Some(task.0), Actor::Task(task));
        self.0.syscall_exit(task, at * MS + 1, Outcome::Unknown, Args::NONE);
    }
}

fn texts(table: &Table, columns: [&str; 3]) -> Vec<String> {
    let rows = (0..table.rows.len())
        .map(|row| (table.cell(row, columns[0]), table.cell(row, columns[1]), table.cell(row, columns[2])));
    let rounded = rows.map(|(what, who, ns)| {
        (what.as_str().unwrap(), who.as_str().unwrap_or_default(), (ns.as_i64().unwrap() + MS / 2) / MS)
    });
    rounded.filter(|&(.., ms)| ms > 0).map(|(what, who, ms)| format!("{what} {who} {ms}")).collect()
}

fn findings(trace: &Trace) -> Vec<String> {
    texts(&table(trace, "why"), ["kind", "name", "cost_ns"])
}

/// `make` starts two jobs. The short one ends first, and the long one sleeps for 60 and then runs for 30.
fn two_jobs(has_wakeups: bool) -> Trace {
    build(|trace| {
        let (mut script, by) = (Script(trace), |actor| if has_wakeups { actor } else { Actor::Unknown });
        let make = script.start(0, "make", None);
        let (short, long) = (script.start(10, "short", Some(make)), script.start(10, "long", Some(make)));
        script.wait(10, make, "wait4");
        script.wait(10, long, "nanosleep");
        script.0.exit(50 * MS, short);
        script.wake(50, make, by(Actor::Task(short)));
        script.wait(51, make, "wait4");
        script.wake(70, long, by(Actor::Interrupt));
        script.0.exit(100 * MS, long);
        script.wake(100, make, by(Actor::Task(long)));
        script.0.exit(102 * MS, make);
    })
}

#[test]
fn the_path_follows_the_job_that_ended_last_and_adds_up_exactly() {
    for has_wakeups in [true, false] {
        let path = answer(Query::new(&two_jobs(has_wakeups)).with("path", "on"), "why");

        assert_eq!(
            texts(&path, ["cause", "name", "dur_ns"]),
            ["running make 10", "timer long 60", "running long 30", "running make 2"]
        );
        assert_eq!((0..path.rows.len()).filter_map(|row| path.cell(row, "dur_ns").as_i64()).sum::<i64>(), 102 * MS);
        assert_eq!(path.notes.is_empty(), has_wakeups);
    }
}

#[test]
fn findings_leave_out_the_busiest_task_when_it_is_off_the_path() {
    assert_eq!(findings(&two_jobs(true)), ["sleep long 60", "cpu long 30", "cpu make 12"]);
}

/// `main` waits on a futex from 10 to 90 while `worker` runs.
fn futex_wait(unlocks_too: bool, ends: bool) -> Trace {
    build(|trace| {
        let mut script = Script(trace);
        let main = script.start(0, "main", None);
        let worker = script.start(0, "worker", Some(main));
        script.wait(10, main, "futex");
        script.call(89, worker, "futex", 1);
        script.wake(90, main, Actor::Task(worker));
        script.0.syscall_exit(worker, 90 * MS, Outcome::Returned(1), Args::NONE);
        if unlocks_too {
            script.call(100, main, "futex", 1);
        }
        if ends { script.0.exit(100 * MS, main) } else { script.0.include_time(100 * MS) }
    })
}

#[test]
fn work_under_a_mutex_is_a_lock_finding_and_work_behind_a_condition_is_not() {
    assert_eq!(findings(&futex_wait(true, true))[0], "lock worker 80");
    assert_eq!(findings(&futex_wait(false, true))[0], "cpu worker 89");
}

#[test]
fn a_server_gets_its_stalls_ranked_and_its_idle_waits_left_out() {
    assert_eq!(findings(&futex_wait(true, false)), ["lock worker 80"]);
    assert_eq!(findings(&futex_wait(false, false)), [""; 0]);
    assert_eq!(texts(&table(&futex_wait(true, false), "waits"), ["waiters", "wakers", "total_ns"]), ["main worker 80"]);
}

#[test]
fn one_slow_instance_of_a_steady_slice_is_an_outlier() {
    let frames = |slowest: i64| {
        build(|trace| {
            let (task, name) = (trace.task(1), trace.string("frame"));
            trace.name_task(task, "ui");
            let track = trace.task_track(task, TrackKind::Slices);
            (0..20).for_each(|index| {
                trace.slice(
                    track,
                    index * 20 * MS,
                    if index == 19 { slowest } else { 10 } * MS,
                    name.into(),
                    Args::NONE,
                )
            });
        })
    };

    assert_eq!(findings(&frames(200)), ["outlier ui 190"]);
    assert_eq!(findings(&frames(15)), [""; 0]);
}
