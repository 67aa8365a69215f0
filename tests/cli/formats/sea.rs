//! A recording folder as the collector of Intel's Single Event API writes it.

use std::path::PathBuf;

use serde_json::json;

use super::{assert_info, assert_row};
use crate::support::Sandbox;

// The types of record.
const BEGIN_TASK: u8 = 0;
const END_TASK: u8 = 1;
const COUNTER: u8 = 6;
// A record has an eight-byte field for each of these flags that is set.
const HAS_NAME: u8 = 0x04;
const HAS_VALUE: u8 = 0x20;
// The handles of the strings.
const FRAME: u64 = 101;
const DRAW: u64 = 102;
const QUEUE: u64 = 103;

fn record(ts_ns: u64, kind: u8, flags: u8, fields: &[u64]) -> Vec<u8> {
    let mut bytes = ts_ns.to_le_bytes().to_vec();
    bytes.extend([kind, flags]);
    for field in fields {
        bytes.extend(field.to_le_bytes());
    }
    bytes
}

/// Thread 7 has a `draw` inside a `frame`. Thread 8 has a `draw` of its own, and sets a counter.
pub fn recording(sandbox: &Sandbox) -> PathBuf {
    let begin = |ts_ns, name| record(ts_ns, BEGIN_TASK, HAS_NAME, &[name]);
    let end = |ts_ns| record(ts_ns, END_TASK, 0, &[]);
    let queue = |ts_ns, value: f64| {
        record(
            ts_ns,
            COUNTER,
            HAS_NAME | HAS_VALUE,
            &[QUEUE, value.to_bits()],
        )
    };
    for (handle, text) in [(FRAME, "frame"), (DRAW, "draw"), (QUEUE, "queue")] {
        sandbox.write(&format!("run/pid-7/{handle}.str"), text);
    }
    sandbox.write("run/pid-7/7,8.tid", "painter");
    sandbox.write(
        "run/pid-7/app/7.sea",
        [begin(1000, FRAME), begin(1200, DRAW), end(1500), end(2000)].concat(),
    );
    sandbox.write(
        "run/pid-7/app/8.sea",
        [
            begin(1100, DRAW),
            queue(1110, 9.0),
            queue(1120, 2.5),
            end(1150),
        ]
        .concat(),
    );

    let input = sandbox.path("run");
    assert_info(
        &input,
        json!({"threads": 2, "start_ns": 1000, "end_ns": 2000}),
    );
    assert_row(
        "slices",
        &input,
        json!({"name": "frame"}),
        json!({"total_ns": 1000, "self_ns": 1000 - 300}),
    );
    assert_row(
        "slices",
        &input,
        json!({"name": "draw"}),
        json!({"count": 2, "min_ns": 50, "max_ns": 300}),
    );
    assert_row(
        "tasks",
        &input,
        json!({"tid": 8}),
        json!({"pid": 7, "name": "painter"}),
    );
    assert_row(
        "counters",
        &input,
        json!({"name": "queue"}),
        json!({"max": 9, "last": 2.5}),
    );
    input
}
