//! Writes the events of a small trace. Times here are milliseconds.

use crate::build::{Builder, Leaving, Outcome, WakePhase};
use crate::model::{Actor, Args, ArgsWriter, StackId, TaskId, Trace};
use crate::table::Table;
use crate::testing::table;

pub const MS: i64 = 1_000_000;

/// Each task has a CPU of its own.
pub struct Script<'a>(pub &'a mut Builder);

impl Script<'_> {
    pub fn start(&mut self, at: i64, name: &str, parent: Option<TaskId>) -> TaskId {
        self.start_in(1, at, name, parent)
    }

    pub fn start_in(&mut self, pid: i64, at: i64, name: &str, parent: Option<TaskId>) -> TaskId {
        let tid = i64::from(self.0.task_count()) + 1;
        let task = self.0.fork(at * MS, parent, tid);
        self.0.name_task(task, name);
        self.0.set_pid(task, pid);
        self.0.switch_in(at * MS, Some(task.0), Actor::Task(task));
        task
    }

    pub fn call(&mut self, at: i64, task: TaskId, name: &str, futex_op: i64) {
        let name = self.0.string(name);
        self.0.syscall_enter(
            task,
            at * MS,
            name,
            ArgsWriter::default()
                .int("address", 0x10)
                .int("op", futex_op)
                .args(),
        );
    }

    pub fn wait(&mut self, at: i64, task: TaskId, call: &str) {
        self.call(at, task, call, 0);
        self.0.switch_out(at * MS, None, task, Leaving::Sleeping);
    }

    /// Begins to wait in a call that has these arguments.
    pub fn wait_on(&mut self, at: i64, task: TaskId, call: &str, args: &mut ArgsWriter) {
        let name = self.0.string(call);
        self.0.syscall_enter(task, at * MS, name, args.args());
        self.0.switch_out(at * MS, None, task, Leaving::Sleeping);
    }

    /// Ends a wait, and the call that it was in.
    pub fn finish(&mut self, at: i64, task: TaskId, waker: Actor, outcome: Outcome) {
        self.0.wakeup(at * MS - 2, task, waker, WakePhase::Done);
        self.0
            .switch_in(at * MS - 2, Some(task.0), Actor::Task(task));
        self.0.syscall_exit(task, at * MS - 1, outcome, Args::NONE);
    }

    pub fn sleep(&mut self, from: i64, to: i64, task: TaskId) {
        self.wait_on(from, task, "nanosleep", &mut ArgsWriter::default());
        self.finish(to, task, Actor::Interrupt, Outcome::Returned(0));
    }

    /// Gives the stack of a wait: the program's function, and the C library's that it called.
    pub fn stack(&mut self, from: i64, to: i64, task: TaskId, [own, library]: [&str; 2]) {
        let mut stack = StackId::EMPTY;
        for (function, module) in [(own, "app"), (library, "libc.so.6")] {
            let function = self.0.string(function);
            let module = self.0.string(module);
            stack = self.0.frame(stack, function, module);
        }
        self.0
            .off_cpu_sample(task, from * MS, (to - from) * MS - 2, stack);
    }

    pub fn wake(&mut self, at: i64, task: TaskId, waker: Actor) {
        if waker != Actor::Unknown {
            self.0.wakeup(at * MS, task, waker, WakePhase::Done);
        }
        self.0
            .switch_in(at * MS + 1, Some(task.0), Actor::Task(task));
        self.0
            .syscall_exit(task, at * MS + 1, Outcome::Unknown, Args::NONE);
    }
}

pub fn texts(table: &Table, columns: [&str; 3]) -> Vec<String> {
    let rows = (0..table.rows.len()).map(|row| {
        (
            table.cell(row, columns[0]),
            table.cell(row, columns[1]),
            table.cell(row, columns[2]),
        )
    });
    let rounded = rows.map(|(what, who, ns)| {
        (
            what.as_str().unwrap(),
            who.as_str().unwrap_or_default(),
            (ns.as_i64().unwrap() + MS / 2) / MS,
        )
    });
    rounded
        .filter(|&(.., ms)| ms > 0)
        .map(|(what, who, ms)| format!("{what} {who} {ms}"))
        .collect()
}

pub fn findings(trace: &Trace) -> Vec<String> {
    texts(&table(trace, "why"), ["kind", "name", "cost_ns"])
}

/// The value of a text column in the first finding.
pub fn first(trace: &Trace, column: &str) -> Option<String> {
    table(trace, "why")
        .cell(0, column)
        .as_str()
        .map(str::to_owned)
}
