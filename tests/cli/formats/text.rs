//! The small text formats. The numbers in each check are those in its file.

use std::path::PathBuf;

use serde_json::json;

use super::{assert_info, assert_row};
use crate::support::{Sandbox, fixture};

const US: i64 = 1000;
const MS: i64 = 1_000_000;

pub fn bpftrace(_: &Sandbox) -> PathBuf {
    let input = fixture("text/bpftrace.txt");
    assert_row(
        "maps",
        &input,
        json!({"map": "calls", "key": "shell"}),
        json!({"value": 310}),
    );
    assert_row(
        "stacks",
        &input,
        json!({"name": "draw"}),
        json!({"self_samples": 47}),
    );
    assert_row(
        "stacks",
        &input,
        json!({"name": "main"}),
        json!({"self_samples": 0, "total_samples": 12 + 47}),
    );
    input
}

pub fn btf(_: &Sandbox) -> PathBuf {
    let input = fixture("text/sample.btf");
    assert_row(
        "slices",
        &input,
        json!({"name": "decode"}),
        json!({"count": 1, "total_ns": (45 - 12) * US}),
    );
    assert_row(
        "tasks",
        &input,
        json!({"name": "player"}),
        json!({"runnable_ns": 10 * US, "running_ns": (50 - 10) * US}),
    );
    assert_row(
        "counters",
        &input,
        json!({"name": "level"}),
        json!({"last": 88}),
    );
    input
}

pub fn chrome(_: &Sandbox) -> PathBuf {
    let input = fixture("export/app.json");
    assert_info(
        &input,
        json!({"threads": 2, "slices": 7, "instants": 1, "flows": 1, "samples": 3}),
    );
    let frames_ns = (1000 + 5000) * US;
    let draws_ns = 300_001 + 4000 * US;
    let expected = json!({"count": 2, "total_ns": frames_ns, "self_ns": frames_ns - draws_ns});
    assert_row("slices", &input, json!({"name": "frame"}), expected);
    assert_row(
        "counters",
        &input,
        json!({"name": "queue"}),
        json!({"samples": 3, "min": 0.5, "max": 9}),
    );
    input
}

pub fn cpuprofile(_: &Sandbox) -> PathBuf {
    let input = fixture("text/sample.cpuprofile");
    assert_row(
        "stacks",
        &input,
        json!({"name": "player"}),
        json!({"self_samples": 1, "total_samples": 3}),
    );
    assert_row(
        "stacks",
        &input,
        json!({"name": "decode"}),
        json!({"self_samples": 2, "total_samples": 2}),
    );
    input
}

/// The plainest CTF. `ctf/flavours.rs` and `ctf/meanings.rs` have the traces of each tracer.
pub fn ctf(sandbox: &Sandbox) -> PathBuf {
    sandbox.write(
        "trace/metadata",
        std::fs::read(fixture("text/ctf/metadata")).unwrap(),
    );
    // An event is one byte of time, one byte of level, and a text that ends in a zero.
    sandbox.write("trace/stream", b"\x05\x01hall\0\x09\x07attic\0");
    let input = sandbox.path("trace");
    assert_info(&input, json!({"events": 2}));
    assert_row(
        "events",
        &input,
        json!({"ts_ns": 9}),
        json!({"name": "player", "fields": {"level": 7, "room": "attic"}}),
    );
    input
}

pub fn dmesg(_: &Sandbox) -> PathBuf {
    let input = fixture("text/dmesg.txt");
    assert_info(
        &input,
        json!({"start_ns": 512_000 * US, "end_ns": 1_204_117 * US}),
    );
    assert_row(
        "slices",
        &input,
        json!({"name": "ahci_init"}),
        json!({"count": 1, "total_ns": 350 * US}),
    );
    input
}

/// The script prints times and thread ids in hexadecimal.
pub fn dtrace(_: &Sandbox) -> PathBuf {
    let input = fixture("text/sample.dtrace");
    assert_row(
        "slices",
        &input,
        json!({"name": "decode"}),
        json!({"count": 1, "total_ns": 0x130 - 0x110}),
    );
    assert_row(
        "tasks",
        &input,
        json!({"tid": 0x1a}),
        json!({"running_ns": 0x300 - 0x100}),
    );
    assert_info(&input, json!({"switches": 2, "samples": 1}));
    input
}

pub fn folded(_: &Sandbox) -> PathBuf {
    let input = fixture("text/stacks.folded");
    assert_row(
        "stacks",
        &input,
        json!({"name": "main"}),
        json!({"self_samples": 14, "total_samples": 31 + 120 + 14}),
    );
    input
}

pub fn futuresdr(_: &Sandbox) -> PathBuf {
    let input = fixture("text/futuresdr.csv");
    assert_row(
        "latency",
        &input,
        json!({"count": 2}),
        json!({"min_ns": 2380 - 2000, "max_ns": 1450 - 1000}),
    );
    input
}

pub fn ninja(_: &Sandbox) -> PathBuf {
    let input = fixture("text/ninja_log");
    assert_info(&input, json!({"slices": 3, "end_ns": 415 * MS}));
    assert_row(
        "slices",
        &input,
        json!({"name": "parser.o"}),
        json!({"total_ns": (340 - 2) * MS}),
    );
    input
}

pub fn perf_stat(_: &Sandbox) -> PathBuf {
    assert_row(
        "counters",
        &fixture("text/perf-stat.txt"),
        json!({"name": "page-faults"}),
        json!({"last": 213}),
    );

    // Three of the five intervals are `<not counted>`.
    let input = fixture("text/perf-stat.csv");
    assert_row(
        "counters",
        &input,
        json!({"name": "task-clock"}),
        json!({"samples": 2, "max": 2.05, "last": 0.08}),
    );
    assert_info(&input, json!({"end_ns": 48_179_703}));
    input
}
