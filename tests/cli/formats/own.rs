//! The formats that only Tracewell writes.

use std::path::{Path, PathBuf};

use serde_json::json;
use tracewell::import::journal::{Entries, Left, MAGIC, Record, Setup, Who};

use super::{assert_info, assert_row};
use crate::support::{Sandbox, repository};

const MS: i64 = 1_000_000;

pub fn twl(_: &Sandbox) -> PathBuf {
    let input = repository().join("tests/samples/v1.twl");
    assert_is_the_frozen_sample(&input);
    input
}

pub fn report(_: &Sandbox) -> PathBuf {
    let input = repository().join("tests/samples/v1.html");
    assert_is_the_frozen_sample(&input);
    input
}

/// `tests/samples/make` shows what the sample holds, and `compatibility.rs` checks all of it.
fn assert_is_the_frozen_sample(input: &Path) {
    assert_row(
        "tasks",
        input,
        json!({"tid": 11}),
        json!({"running_ns": 500 * MS, "blocked_ns": 400 * MS}),
    );
}

/// One thread runs, blocks in `fsync`, and exits.
pub fn journal(sandbox: &Sandbox) -> PathBuf {
    const TID: u32 = 7;
    const FSYNC: i32 = 74;
    let setup = Setup {
        machine: "x86_64".to_owned(),
        has_switches: true,
        has_wakeups: true,
        ..Setup::default()
    };
    let gets_cpu = || Record::Switch {
        cpu: 0,
        from: Who::Idle,
        left: Left::Runnable,
        to: Who::Task(TID),
    };
    let leaves_cpu = |left| Record::Switch {
        cpu: 0,
        from: Who::Task(TID),
        left,
        to: Who::Idle,
    };
    let records_by_ms = [
        (0, Record::Setup(Box::new(setup))),
        (
            0,
            Record::Fork {
                pid: TID,
                tid: TID,
                parent_pid: 1,
                parent_tid: 1,
            },
        ),
        (1, gets_cpu()),
        (
            2,
            Record::Name {
                tid: TID,
                name: "writer",
            },
        ),
        (
            9,
            Record::Enter {
                tid: TID,
                number: FSYNC,
                arguments: [3, 0, 0],
            },
        ),
        (10, leaves_cpu(Left::Blocked)),
        (
            30,
            Record::Wake {
                cpu: 0,
                tid: TID,
                by: Who::Interrupt,
            },
        ),
        (32, gets_cpu()),
        (
            33,
            Record::Return {
                tid: TID,
                number: FSYNC,
                result: 0,
            },
        ),
        (35, leaves_cpu(Left::Dead)),
        (35, Record::End),
    ];
    let mut entries = Entries::default();
    for (ms, record) in &records_by_ms {
        entries.push(ms * MS, record);
    }
    let input = sandbox.write(
        "trace.twl.partial",
        [MAGIC.as_slice(), &entries.seal()].concat(),
    );

    assert_info(&input, json!({"syscalls": 1}));
    let states = json!({"name": "writer", "running_ns": (9 + 3) * MS, "runnable_ns": (1 + 2) * MS, "blocked_ns": 20 * MS});
    assert_row("tasks", &input, json!({"tid": TID}), states);
    assert_row(
        "syscalls",
        &input,
        json!({"name": "fsync"}),
        json!({"calls": 1, "total_ns": (33 - 9) * MS}),
    );
    input
}
